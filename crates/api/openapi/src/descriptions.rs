//! The prose for `kubectl explain`, which the k8s-openapi crate carries.

use std::collections::HashMap;
use std::sync::LazyLock;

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

/// By definition name and field name; a type's own text is under the empty field name.
static TEXTS: LazyLock<HashMap<String, HashMap<String, Box<str>>>> = LazyLock::new(|| {
    let mut generator = SchemaGenerator::default();
    add!(generator:
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
        apiextensions::v1::{CustomResourceDefinition},
        apiregistration::v1::{APIService},
        apps::v1::{ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet},
        authentication::v1::{SelfSubjectReview, TokenRequest, TokenReview},
        authorization::v1::{LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview},
        autoscaling::v1::{HorizontalPodAutoscaler, Scale},
        autoscaling::v2::{HorizontalPodAutoscaler},
        batch::v1::{CronJob, Job},
        certificates::v1::{CertificateSigningRequest},
        coordination::v1::{Lease},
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
        resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice},
        scheduling::v1::{PriorityClass},
        storage::v1::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment, VolumeAttributesClass},
    );

    let texts = generator
        .take_definitions(false)
        .into_iter()
        .map(|(name, schema)| {
            let fields = schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(field, schema)| (field.as_str(), schema));
            let described = fields.chain([("", &schema)]).filter_map(|(field, schema)| {
                Some((field.into(), schema["description"].as_str()?.into()))
            });
            (name, described.collect())
        });
    texts.collect()
});

pub(crate) fn find(definition: &str, field: &str) -> Option<&'static str> {
    TEXTS.get(definition)?.get(field).map(|text| &**text)
}
