//! The built-in plugins, in the order in which Kubernetes runs them.

mod always_pull_images;
mod certificate_subject;
mod claim_resize;
mod default_class;
mod default_tolerations;
mod limit_ranger;
mod namespace_lifecycle;
mod node_restriction;
mod node_taint;
mod pod_security;
mod priority;
mod runtime_class;
mod service_account;
mod signer_permission;
mod storage_protection;

use skiff_meta::{GroupResource, Status};
use skiff_schema::Cursor;
use skiff_value::Value;

use crate::config::Config;
use crate::request::{NAMESPACES, Request};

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
    claim_resize::PLUGIN,
    runtime_class::PLUGIN,
    signer_permission::APPROVAL,
    signer_permission::SIGNING,
    certificate_subject::PLUGIN,
    default_class::INGRESS,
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
            resources,
            mutate: None,
            validate: None,
            review: None,
        }
    }
}

/// An absent or malformed quantity is nothing.
fn quantity(field: Cursor) -> Option<skiff_meta::BigQuantity> {
    field.opt_str()?.parse().ok()
}
