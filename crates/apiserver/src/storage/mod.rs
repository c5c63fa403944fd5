//! Objects as the store and its cache hold them.

mod codec;
mod forms;
mod legacy;
mod object;

use std::sync::Arc;

pub(crate) use codec::{ObjectCodec, RANGES, range_kind};
pub(crate) use forms::{Form, FormId};
pub(crate) use object::{Stored, field_term, label_term, parse, parse_shared};
use skiff_meta::Status;
use skiff_store::{Error, Page, Scope};

pub(crate) type Store = skiff_store::Store<ObjectCodec>;
pub(crate) type Entry = skiff_store::Entry<Stored>;

/// The reply for a failure of the store that the caller has no better words for.
pub(crate) fn store_failure(error: Error) -> Status {
    match error {
        Error::Expired { floor } => Status::expired(format!("too old resource version: the oldest kept is {floor}")),
        Error::TooLarge => Status::too_large("the object is too large to store"),
        Error::Unavailable(why) => Status::unavailable(format!("the store is unavailable: {why}")),
        Error::Unknown(why) => Status::timeout(format!("the write may or may not have been stored: {why}")),
        other => Status::internal(other),
    }
}

/// The reply for a request about `key`, if a value is stored there that cannot be decoded.
pub(crate) fn unreadable(store: &Store, key: &str) -> Option<Status> {
    store.first_unreadable(key).filter(|(found, _)| **found == *key).map(describe).map(Status::internal)
}

/// Names one of the values under `prefix` that cannot be decoded.
pub(crate) fn any_unreadable(store: &Store, prefix: &str) -> Option<String> {
    store.first_unreadable(prefix).map(describe)
}

/// A store without one readable namespace would be served as an empty cluster, and kubelets would end their pods.
pub(crate) fn why_all_is_unreadable(store: &Store) -> Option<String> {
    let why = any_unreadable(store, "namespaces/")?;
    let readable = store.list(&Scope::all("namespaces/"), Page::default(), |_| true).ok()?;
    readable.items.is_empty().then_some(why)
}

fn describe((key, cause): (Arc<str>, String)) -> String {
    format!("the value stored at {key:?} cannot be read: {cause}")
}
