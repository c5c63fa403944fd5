//! Takes the prose for `kubectl explain` out of the k8s-openapi crate.
//!
//! A build script has features of its own, so it can read the newest release whichever one a user of the library builds.

use std::fmt::Write;
use std::path::Path;

use k8s_openapi::api::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use k8s_openapi::apimachinery::pkg::apis::meta;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration;
use schemars::SchemaGenerator;

/// Adds each type, and so every type inside it.
macro_rules! add {
    ($generator:ident: $($group:ident::$version:ident::{$($kind:ident),*}),* $(,)?) => {
        $($($generator.subschema_for::<$group::$version::$kind>();)*)*
    };
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut generator = SchemaGenerator::default();
    add!(generator:
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
        admissionregistration::v1::{MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding},
        apiextensions::v1::{CustomResourceDefinition},
        apiregistration::v1::{APIService},
        apps::v1::{ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet},
        authentication::v1::{SelfSubjectReview, TokenRequest, TokenReview},
        authorization::v1::{LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview},
        autoscaling::v1::{HorizontalPodAutoscaler, Scale},
        autoscaling::v2::{HorizontalPodAutoscaler},
        batch::v1::{CronJob, Job},
        certificates::v1::{CertificateSigningRequest, ClusterTrustBundle, PodCertificateRequest},
        coordination::v1::{Lease},
        coordination::v1beta1::{LeaseCandidate},
        core::v1::{Binding, ComponentStatus, ConfigMap, Endpoints, Event, LimitRange, Namespace, Node},
        core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, PodTemplate, ReplicationController},
        core::v1::{ResourceQuota, Secret, Service, ServiceAccount},
        discovery::v1::{EndpointSlice},
        events::v1::{Event},
        flowcontrol::v1::{FlowSchema, PriorityLevelConfiguration},
        meta::v1::{DeleteOptions, Patch, Status},
        networking::v1::{IPAddress, Ingress, IngressClass, NetworkPolicy, ServiceCIDR},
        node::v1::{RuntimeClass},
        policy::v1::{Eviction, PodDisruptionBudget},
        rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
        resource::v1::{DeviceClass, DeviceTaintRule, ResourceClaim, ResourceClaimTemplate, ResourceSlice},
        resource::v1beta1::{ResourceClaim, ResourceSlice},
        scheduling::v1::{PriorityClass},
        scheduling::v1beta1::{PodGroup, Workload},
        storage::v1::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment, VolumeAttributesClass},
        storagemigration::v1::{StorageVersionMigration},
    );

    // One text a line: its type, its field or nothing, and the text as JSON.
    let mut table = String::new();
    for (name, schema) in generator.take_definitions(false) {
        let fields = schema["properties"].as_object().into_iter().flatten();
        let fields = fields.map(|(field, schema)| (field.as_str(), schema));
        for (field, schema) in fields.chain([("", &schema)]) {
            if let Some(text) = schema.get("description") {
                writeln!(table, "{name}\t{field}\t{text}")?;
            }
        }
    }

    let path = Path::new(&std::env::var("OUT_DIR")?).join("descriptions.tsv");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(std::fs::write(path, table)?)
}
