//! The built-in plugins, in the order in which Kubernetes runs them.

mod always_pull_images;
mod certificate_subject;
mod claim_resize;
mod default_class;
mod default_tolerations;
mod limit_ranger;
mod namespace_lifecycle;
mod node_features;
mod node_restriction;
mod node_taint;
mod pod_groups;
mod pod_resize;
mod pod_security;
mod priority;
mod runtime_class;
mod service_account;
mod signer_permission;
mod storage_protection;
mod topology_labels;
mod trust_bundle_attest;

use std::sync::Arc;

use skiff_meta::{GroupResource, Status};
use skiff_release::{Gate, Release, Span};
use skiff_schema::Cursor;
use skiff_value::Value;

use crate::config::Config;
use crate::request::{NAMESPACES, Request};
use crate::types::POD;

/// A new plugin goes here; the crate's documentation has the steps.
pub(crate) static ALL: &[Plugin] = &[
    namespace_lifecycle::PLUGIN,
    limit_ranger::PLUGIN,
    service_account::PLUGIN,
    node_restriction::PLUGIN,
    node_taint::PLUGIN,
    always_pull_images::PLUGIN,
    pod_security::PLUGIN,
    priority::PLUGIN,
    default_tolerations::PLUGIN,
    default_class::STORAGE,
    storage_protection::PLUGIN,
    pod_groups::PROTECTION,
    claim_resize::PLUGIN,
    runtime_class::PLUGIN,
    signer_permission::APPROVAL,
    signer_permission::SIGNING,
    trust_bundle_attest::PLUGIN,
    certificate_subject::PLUGIN,
    default_class::INGRESS,
    topology_labels::PLUGIN,
    node_features::PLUGIN,
    pod_resize::PLUGIN,
];

const PODS: GroupResource = GroupResource("", "pods");
const CLAIMS: GroupResource = GroupResource("", "persistentvolumeclaims");
const SIGNING_REQUESTS: GroupResource =
    GroupResource("certificates.k8s.io", "certificatesigningrequests");

type AdmissionResult = Result<(), Status>;
type Warnings = Result<Vec<String>, Status>;

/// A built-in plugin.
///
/// Its functions get a null object for a delete. They may run again on their own output, also after
/// a refusal, so a second run must change nothing.
pub(crate) struct Plugin {
    /// As the admission flags spell it.
    pub(crate) name: &'static str,
    /// Whether it runs without `--enable-admission-plugins`.
    pub(crate) by_default: bool,
    /// The releases that know its name.
    pub(crate) span: Span,
    /// Without this it does nothing.
    pub(crate) gate: Option<Gate>,
    /// What it looks at; everything, if empty.
    pub(crate) resources: &'static [GroupResource<'static>],
    /// Must keep the object canonical.
    pub(crate) mutate: Option<fn(&Request, &mut Value, &Config) -> AdmissionResult>,
    pub(crate) validate: Option<fn(&Request, &Value) -> AdmissionResult>,
    /// Takes the place of `validate` in a plugin that also warns.
    pub(crate) review: Option<fn(&Request, &Value) -> Warnings>,
}

impl Plugin {
    const fn new(name: &'static str, resources: &'static [GroupResource<'static>]) -> Plugin {
        Plugin {
            name,
            by_default: true,
            span: Span::ALL,
            gate: None,
            resources,
            mutate: None,
            validate: None,
            review: None,
        }
    }

    pub(crate) fn runs_in(&self, release: Release) -> bool {
        release.has(self.span) && self.gate.is_none_or(|gate| release.on(gate))
    }
}

/// Whether a write changes the spec of a pod that is on a node.
fn changes_bound_pod(request: &Request, pod: Cursor) -> bool {
    let generation = |pod: Cursor| pod.at("metadata.generation").int();
    !pod.at("spec.nodeName").is_zero()
        && request
            .old
            .is_some_and(|old| generation(Cursor::of(old, POD)) != generation(pod))
}

/// The node of a pod, without which its write is refused.
fn node_of(request: &Request, pod: Cursor) -> Result<Arc<Value>, Status> {
    let name = pod.at("spec.nodeName").str();
    let node = request.cluster.try_get("", "nodes", "", name)?;
    node.ok_or_else(|| request.forbidden(pod.value(), format_args!("node {name:?} not found")))
}

/// An absent or malformed quantity is nothing.
fn quantity(field: Cursor) -> Option<skiff_meta::BigQuantity> {
    field.opt_str()?.parse().ok()
}
