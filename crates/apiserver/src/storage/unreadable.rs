//! What the server answers, and whether it starts, when a stored value cannot be read. It is never taken for absent.

use skiff_meta::Status;
use skiff_store::{Page, Scope, Unreadable};

use super::Store;
use crate::registry::Registry;

/// The server goes by what these say without looking them up, so it could not tell which requests one would concern.
/// kube-apiserver does not become ready without them either.
const NEEDED_TO_START: [(&str, &str); 6] = [
    ("apiextensions.k8s.io", "customresourcedefinitions"),
    ("apiregistration.k8s.io", "apiservices"),
    (
        "admissionregistration.k8s.io",
        "mutatingwebhookconfigurations",
    ),
    (
        "admissionregistration.k8s.io",
        "validatingwebhookconfigurations",
    ),
    (
        "admissionregistration.k8s.io",
        "validatingadmissionpolicies",
    ),
    (
        "admissionregistration.k8s.io",
        "validatingadmissionpolicybindings",
    ),
];

/// The reply for a request about `key`, if a value is stored there that cannot be decoded.
pub(crate) fn unreadable(store: &Store, key: &str) -> Option<Status> {
    store.try_get(key).err().map(Status::internal)
}

/// Names one of the values under `prefix` that cannot be decoded.
pub(crate) fn any_unreadable(store: &Store, prefix: &str) -> Option<String> {
    store
        .first_unreadable(prefix)
        .as_ref()
        .map(Unreadable::to_string)
}

/// A store without one readable namespace belongs to a server with other keys.
pub(crate) fn why_all_is_unreadable(store: &Store) -> Option<String> {
    let why = any_unreadable(store, "namespaces/")?;
    let page = Page {
        skip_unreadable: true,
        ..Page::default()
    };
    let readable = store
        .list(&Scope::all("namespaces/"), page, |_| true)
        .ok()?;
    readable.items.is_empty().then_some(why)
}

/// A value without which the server would serve a cluster other than the stored one.
pub(crate) fn unreadable_configuration(store: &Store, registry: &Registry) -> Option<Unreadable> {
    let mut needed = NEEDED_TO_START
        .into_iter()
        .filter_map(|(group, plural)| registry.find_stored(group, plural));
    needed.find_map(|served| store.first_unreadable(served.collection()))
}
