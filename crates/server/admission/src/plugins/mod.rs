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

use skiff_auth::json::items;
use skiff_meta::{GroupResource, Status};
use skiff_value::Value;

use crate::chain::Config;
use crate::request::Request;

pub(crate) static ALL: [Plugin; 17] = [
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

pub(crate) const NAMESPACES: GroupResource = GroupResource("", "namespaces");
const PODS: GroupResource = GroupResource("", "pods");
const CLAIMS: GroupResource = GroupResource("", "persistentvolumeclaims");
const SIGNING_REQUESTS: GroupResource =
    GroupResource("certificates.k8s.io", "certificatesigningrequests");

type Verdict = Result<(), Status>;
type Warnings = Result<Vec<String>, Status>;

/// Both halves get a null object for a delete. They may run again on their own output, also after a refusal.
pub(crate) struct Plugin {
    pub(crate) name: &'static str,
    pub(crate) by_default: bool,
    /// What it looks at; everything, if empty.
    pub(crate) resources: &'static [GroupResource<'static>],
    /// Must keep the object canonical.
    pub(crate) mutate: Option<fn(&Request, &mut Value, &Config) -> Verdict>,
    pub(crate) validate: Option<fn(&Request, &Value) -> Verdict>,
    /// Validates, and may warn.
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

/// Adds to a list field, which may be absent.
fn append(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = Value::Array(vec![item]),
    }
}

/// The items of a list field, without creating it.
fn items_mut<'a>(parent: &'a mut Value, field: &str) -> &'a mut [Value] {
    parent
        .get_mut(field)
        .and_then(Value::as_array_mut)
        .map_or(&mut [], Vec::as_mut_slice)
}

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    CONTAINER_LISTS
        .into_iter()
        .flat_map(|list| items(&pod["spec"][list]))
}

/// An absent or malformed quantity is nothing.
fn quantity(value: &Value) -> Option<skiff_meta::BigQuantity> {
    value.as_str()?.parse().ok()
}
