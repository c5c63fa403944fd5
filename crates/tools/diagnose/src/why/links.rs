//! The fields in which one object names another, and the check that the other is there.

use serde_json::{Value, json};
use skiff_runtime::{Resource, group_of};

use super::advice::{meant, set_field};
use super::analyzer::Analyzer;
use super::cache::{Read, ReadError};
use super::diagnosis::{Cause, Phase};
use super::model::{Object, text};
use super::paths::walk;
use crate::kinds::{GATEWAY_GROUP, is_built_in};

/// What it means if the other object is missing.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// The object cannot work.
    Always,
    /// Nothing may depend on it.
    Perhaps,
    /// As `Always`, and the other's faults are this one's too.
    Healthy,
}

const RBAC: &str = "RoleBinding ClusterRoleBinding";
const ROUTES: &str = "HTTPRoute GRPCRoute";
const DEVICE_CLASS: &str = "DeviceClass.resource.k8s.io";
const ATTRIBUTES: &str = "VolumeAttributesClass.storage.k8s.io";

/// The kinds, the path, the kind that is named unless the reference says otherwise, and the need.
/// Pod specs, Services behind a port and Gateway API's grants have rules of their own.
#[rustfmt::skip]
const LINKS: &[(&str, &str, &str, Need)] = &[
    ("Ingress", "spec.tls[].secretName", "Secret", Need::Always),
    ("Ingress", "spec.defaultBackend.resource", "", Need::Always),
    ("Ingress", "spec.rules[].http.paths[].backend.resource", "", Need::Always),
    ("IngressClass", "spec.parameters", "", Need::Always),
    ("StatefulSet", "spec.serviceName", "Service", Need::Always),
    ("HorizontalPodAutoscaler", "spec.scaleTargetRef", "", Need::Healthy),
    ("HorizontalPodAutoscaler", "spec.metrics[].object.describedObject", "", Need::Perhaps),
    (RBAC, "roleRef", "", Need::Always),
    (RBAC, "subjects[]", "ServiceAccount", Need::Always),
    ("ServiceAccount", "imagePullSecrets[]", "Secret", Need::Perhaps),
    ("ServiceAccount", "secrets[]", "Secret", Need::Perhaps),
    ("PersistentVolumeClaim", "spec.volumeAttributesClassName", ATTRIBUTES, Need::Always),
    ("PersistentVolume", "spec.volumeAttributesClassName", ATTRIBUTES, Need::Perhaps),
    ("PersistentVolume", "spec.csi.controllerPublishSecretRef", "Secret", Need::Always),
    ("PersistentVolume", "spec.csi.nodeStageSecretRef", "Secret", Need::Always),
    ("PersistentVolume", "spec.csi.nodePublishSecretRef", "Secret", Need::Always),
    ("PersistentVolume", "spec.csi.controllerExpandSecretRef", "Secret", Need::Perhaps),
    ("PersistentVolume", "spec.csi.nodeExpandSecretRef", "Secret", Need::Perhaps),
    ("VolumeAttachment", "spec.nodeName", "Node", Need::Always),
    ("VolumeAttachment", "spec.source.persistentVolumeName", "PersistentVolume", Need::Always),
    ("CSINode", "metadata.name", "Node", Need::Perhaps),
    ("CSIStorageCapacity", "storageClassName", "StorageClass.storage.k8s.io", Need::Perhaps),
    ("EndpointSlice", "endpoints[].targetRef", "Pod", Need::Perhaps),
    ("Endpoints", "subsets[].addresses[].targetRef", "Pod", Need::Perhaps),
    ("ResourceSlice", "spec.nodeName", "Node", Need::Perhaps),
    ("ResourceClaim", "spec.devices.requests[].exactly.deviceClassName", DEVICE_CLASS, Need::Always),
    ("ResourceClaim", "spec.devices.requests[].firstAvailable[].deviceClassName", DEVICE_CLASS, Need::Always),
    ("ResourceClaimTemplate", "spec.spec.devices.requests[].exactly.deviceClassName", DEVICE_CLASS, Need::Always),
    ("ResourceClaimTemplate", "spec.spec.devices.requests[].firstAvailable[].deviceClassName", DEVICE_CLASS, Need::Always),
    ("FlowSchema", "spec.priorityLevelConfiguration", "PriorityLevelConfiguration.flowcontrol.apiserver.k8s.io", Need::Always),
    ("ValidatingAdmissionPolicyBinding", "spec.policyName", "ValidatingAdmissionPolicy.admissionregistration.k8s.io", Need::Healthy),
    ("MutatingAdmissionPolicyBinding", "spec.policyName", "MutatingAdmissionPolicy.admissionregistration.k8s.io", Need::Healthy),
    ("GatewayClass", "spec.parametersRef", "", Need::Always),
    ("Gateway", "spec.gatewayClassName", "GatewayClass.gateway.networking.k8s.io", Need::Healthy),
    ("Gateway", "spec.infrastructure.parametersRef", "", Need::Always),
    ("ListenerSet", "spec.parentRef", "Gateway.gateway.networking.k8s.io", Need::Healthy),
    (ROUTES, "spec.rules[].filters[].extensionRef", "", Need::Always),
    ("BackendTLSPolicy", "spec.targetRefs[]", "Service", Need::Always),
    ("BackendTLSPolicy", "spec.validation.caCertificateRefs[]", "ConfigMap", Need::Always),
    ("ReferenceGrant", "spec.from[].namespace", "Namespace", Need::Perhaps),
];

fn links_of(resource: &Resource) -> impl Iterator<Item = (&'static str, &'static str, Need)> {
    let is_known = is_built_in(resource.group()) || resource.group() == GATEWAY_GROUP;
    let own = LINKS
        .iter()
        .filter(move |(kinds, ..)| is_known && kinds.split(' ').any(|kind| kind == resource.kind));
    own.map(|&(_, path, default, need)| (path, default, need))
}

pub(super) fn has_any(resource: &Resource) -> bool {
    links_of(resource).next().is_some()
}

/// One field that names another object.
#[derive(Clone)]
pub(super) struct Reference<'r> {
    /// Of the name.
    pub(super) pointer: String,
    /// The name, or the structure around it.
    pub(super) value: &'r Value,
    pub(super) group: &'r str,
    pub(super) kind: &'r str,
    pub(super) namespace: &'r str,
    pub(super) name: &'r str,
}

impl<'r> Reference<'r> {
    /// Those at `path`. `default` is a kind with its group, such as `Role.rbac.authorization.k8s.io`.
    pub(super) fn all(
        root: &'r Value,
        path: &str,
        default: &'r str,
        namespace: &'r str,
    ) -> Vec<Self> {
        let (default_kind, default_group) = default.split_once('.').unwrap_or((default, ""));
        let read = |(pointer, value): (String, &'r Value)| {
            let field = |name: &str| value[name].as_str();
            let group = field("group")
                .or(field("apiGroup"))
                .or(field("apiVersion").map(group_of));

            Some(Self {
                pointer: if value.is_string() {
                    pointer
                } else {
                    pointer + "/name"
                },
                value,
                group: group.unwrap_or(default_group),
                kind: field("kind").unwrap_or(default_kind),
                namespace: field("namespace")
                    .filter(|it| !it.is_empty())
                    .unwrap_or(namespace),
                name: value
                    .as_str()
                    .or(field("name"))
                    .filter(|it| !it.is_empty())?,
            })
        };
        walk(root, path).into_iter().filter_map(read).collect()
    }

    pub(super) fn within(object: &'r Object, path: &str, default: &'r str) -> Vec<Self> {
        Self::all(&object.value, path, default, &object.metadata.namespace)
    }

    /// As in `spec.tls[0].secretName`.
    pub(super) fn field(&self) -> String {
        let step = |step: &str| match step.parse::<usize>() {
            Ok(index) => format!("[{index}]"),
            Err(_) => format!(".{step}"),
        };
        let field: String = self.pointer.split('/').skip(1).map(step).collect();
        field
            .trim_start_matches('.')
            .trim_end_matches(".name")
            .into()
    }
}

impl<'f> Analyzer<'f> {
    /// Checks the references that the table has for the object's kind.
    pub(super) fn links(&mut self, object: &'f Object) {
        // Kubernetes' default bindings name accounts that only some clusters have.
        if object
            .metadata
            .labels
            .get("kubernetes.io/bootstrapping")
            .is_some()
        {
            return;
        }

        for (path, default, need) in links_of(&object.resource) {
            for reference in Reference::within(object, path, default) {
                let is_subject = path == "subjects[]";
                if is_subject && reference.kind != "ServiceAccount" {
                    continue;
                }

                // The same goes for the accounts of controllers, which add-ons grant rights to.
                if need == Need::Perhaps || is_subject && reference.namespace == "kube-system" {
                    let cause = self.dangling(object, &reference);
                    cause
                        .into_iter()
                        .for_each(|cause| self.report_if_named(cause));
                } else if self.require(object, &reference) && need == Need::Healthy {
                    self.fetch(&reference)
                        .into_iter()
                        .for_each(|other| self.examine(other));
                }
            }
        }
    }

    /// Reports it if the object that is named is missing, and says whether it may be there.
    pub(super) fn require(&mut self, object: &Object, reference: &Reference) -> bool {
        let cause = self.dangling(object, reference);
        cause.map(|cause| self.report(cause)).is_none()
    }

    /// The whole of the object that is named.
    pub(super) fn fetch(&self, reference: &Reference) -> Read<&'f Object> {
        let kind = self.cache.kind(reference.group, reference.kind)?;
        self.cache.get(
            &kind.resource,
            kind.scope(reference.namespace),
            reference.name,
        )
    }

    fn dangling(&mut self, object: &Object, reference: &Reference) -> Option<Cause> {
        let correct = |words: &str, name: &str| match &*reference.pointer {
            // Neither can be changed.
            "/roleRef/name" => format!("{words}, and create the binding again"),
            _ if object.resource.kind == "ResourceClaim" => {
                format!("{words}, and create the claim again")
            }
            pointer => set_field(object, words, pointer, json!(name)),
        };

        let user = format!("its {} names", reference.field());
        match self.missing(Phase::Controller, reference, &user, &correct) {
            Ok(cause) => cause.map(|cause| match self.namespace_correction(object, reference) {
                Some(fix) => Cause { fix, ..cause },
                None => cause,
            }),
            Err(_) => {
                self.is_incomplete |= self.is_named();
                None
            }
        }
    }

    /// The fix for a manifest that was written for another namespace than it was applied to.
    fn namespace_correction(&self, object: &Object, reference: &Reference) -> Option<String> {
        let home = &*object.metadata.namespace;
        if home.is_empty() || reference.namespace == home {
            return None;
        }

        let kind = self.cache.kind(reference.group, reference.kind).ok()?;
        self.cache.find(&kind.resource, home, reference.name).ok()?;

        let words = format!("correct the namespace to {home}");
        let pointer = format!("{}space", reference.pointer);
        Some(set_field(object, &words, &pointer, json!(home)))
    }

    /// The cause, if the object is missing. `user` begins its detail, and `correct` turns words and
    /// a better name into a fix.
    pub(super) fn missing(
        &mut self,
        phase: Phase,
        reference: &Reference,
        user: &str,
        correct: &dyn Fn(&str, &str) -> String,
    ) -> Read<Option<Cause>> {
        let Reference {
            group, kind, name, ..
        } = *reference;
        let served = match self.cache.kind(group, kind) {
            Err(ReadError::NotFound) => {
                let kind = format!("{kind}.{group}");
                let kind = kind.trim_end_matches('.');
                let detail = format!("{user} {kind} {name}, and the cluster has no such kind");
                let fix = "correct the kind and its group, or install its definition";
                return Ok(Some(
                    phase.cause("KindMissing", detail, fix).shared_as(kind),
                ));
            }
            other => other?,
        };

        let namespace = served.scope(reference.namespace);
        match self.cache.find(&served.resource, namespace, name) {
            Err(ReadError::NotFound) => {}
            found => {
                self.note_stand_in(found?);
                return Ok(None);
            }
        }

        let fix = match self.meant_name(&served.resource, namespace, name) {
            Some(right) => correct(&format!("correct the name to {right}"), right),
            None => creation(&served.resource, namespace, name),
        };

        let is_far = !namespace.is_empty() && text(&reference.value["namespace"]) == namespace;
        let whole_name = if is_far {
            format!("{namespace}/{name}")
        } else {
            name.into()
        };
        let detail = format!("{user} {kind} {whole_name}, which does not exist");

        let reason = match kind {
            "PersistentVolumeClaim" => "ClaimMissing".into(),
            _ => format!("{kind}Missing"),
        };
        Ok(Some(
            phase
                .cause(&reason, detail, fix)
                .shared_as(format!("{namespace}/{name}")),
        ))
    }

    /// The object that a name which leads nowhere was probably meant for.
    pub(super) fn meant_name(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Option<&'f str> {
        let others = self.cache.list_metadata(resource, namespace).ok()?;
        meant(name, others.iter().map(|other| &*other.metadata.name))
    }
}

/// The fix for a name that is no slip of the pen.
fn creation(resource: &Resource, namespace: &str, name: &str) -> String {
    let place = match namespace {
        "" => String::new(),
        _ => format!(" -n {namespace}"),
    };

    match &*resource.plural {
        "serviceaccounts" => format!("kubectl create serviceaccount {name}{place}"),
        plural => format!("create it, or name one that `kubectl get {plural}{place}` lists"),
    }
}
