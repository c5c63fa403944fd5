//! What the server answers, and whether it starts, when a stored value cannot be read. It is never taken for absent.

use skiff_meta::Status;
use skiff_store::{Page, Scope, Unreadable};

use super::Store;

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
