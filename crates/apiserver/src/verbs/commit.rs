//! What all writes share: the retry loop around the cache, and the compare-and-swap.

use std::sync::Arc;

use futures::future::BoxFuture;
use skiff_kinds::Editor;
use skiff_meta::Status;
use skiff_store::{Guard, Unreadable};
use skiff_value::Value;

use super::RequestScope;
use super::charges::Charges;
use crate::allocation::Reservation;
use crate::storage::{Entry, Stored, TOO_LARGE, WriteError};

/// What a write does with `metadata.managedFields`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ManagedFields {
    Kept,
    /// They can be as large as the rest, so an object that the store finds too large is tried again without them.
    Shed,
}

impl ManagedFields {
    /// Whether a write that ended in `status` is worth another try with [`Self::Shed`].
    pub(super) fn are_in_the_way(self, status: &Status) -> bool {
        self == Self::Kept && status.message == TOO_LARGE
    }

    pub(super) fn apply(self, scope: &RequestScope, object: &mut Value) {
        if self == Self::Shed {
            Editor::new(object, &scope.served.kind.ty).clear("metadata.managedFields");
        }
    }
}

/// How an attempt succeeded.
pub(super) enum Outcome<T> {
    /// Through the store's compare-and-swap, which proves that the object was current.
    Written(T),
    /// Without reaching the store: a dry run, or a write that changes nothing.
    Unwritten(T),
}

impl<T> Outcome<T> {
    pub(super) fn map<U>(self, change: impl FnOnce(T) -> U) -> Outcome<U> {
        match self {
            Outcome::Written(value) => Outcome::Written(change(value)),
            Outcome::Unwritten(value) => Outcome::Unwritten(change(value)),
        }
    }
}

/// Runs `attempt` on the cached object until its result is known to rest on the current one. The request's time-out
/// bounds the retries.
pub(super) async fn retry_until_current<T, F>(
    scope: &RequestScope<'_>,
    attempt: impl Fn(Option<Arc<Entry>>) -> F,
) -> Result<T, Status>
where
    F: Future<Output = Result<Outcome<T>, WriteError>>,
{
    let store = scope.store();
    let key = scope.key();
    let mut behind_barrier = false;

    // A value that cannot be read has no entry, but is not the same as none.
    let state = |cached: &Result<Option<Arc<Entry>>, Unreadable>| {
        let revision = |entry: &Option<Arc<Entry>>| entry.as_ref().map(|entry| entry.revision);
        cached.as_ref().ok().map(revision)
    };

    loop {
        let cached = store.try_get(&key);
        let seen = state(&cached);
        let unconfirmed = match attempt(cached.ok().flatten()).await {
            Ok(Outcome::Written(answer)) => return Ok(answer),
            Ok(Outcome::Unwritten(answer)) => Ok(answer),
            Err(WriteError::Refused(status)) => Err(status),
            Err(WriteError::Final(status) | WriteError::Unknown(status)) => return Err(status),
            Err(WriteError::Stale) => {
                tokio::task::yield_now().await;
                continue;
            }
        };

        if behind_barrier {
            return unconfirmed;
        }
        scope.cache().barrier().await?;
        if state(&store.try_get(&key)) == seen {
            return unconfirmed;
        }
        behind_barrier = true;
    }
}

/// Stores `object` in place of `current`, or as a new key, together with its reservation. It is stale unless
/// `guard` holds and the quotas still have the write's charges.
pub(super) async fn store(
    scope: &RequestScope<'_>,
    key: &str,
    current: Option<&Entry>,
    object: Stored,
    guard: Option<Guard>,
    reservation: Reservation<'_>,
) -> Result<Arc<Entry>, WriteError> {
    let mut guards = scope.charges.map(Charges::take_guards).unwrap_or_default();
    guards.extend(guard);

    // Boxed, or each layer around it would hold a copy of its state.
    let expected = current.map(|current| current.revision);
    let write: BoxFuture<_> = Box::pin(scope.store().put(key, expected, object, guards));
    reservation.around(key, write).await
}

/// Stores a change that the server worked out itself, and that needs no validation.
pub(super) async fn replace(
    scope: &RequestScope<'_>,
    current: &Entry,
    object: Value,
) -> Result<Arc<Entry>, WriteError> {
    let stored = scope.served.to_stored(scope.rest, object).await?;
    Ok(scope
        .store()
        .update(&current.key, current.revision, stored)
        .await?)
}

/// Takes the object out of the store, and frees what it held. Returns the revision of its removal.
pub(super) async fn remove(
    scope: &RequestScope<'_>,
    current: &Entry,
    object: &Value,
) -> Result<u64, WriteError> {
    let mut reservation = Reservation::new(scope.rest.allocator(), scope.served, false);
    reservation.note_holdings(None, Some(object));
    let revision = reservation
        .around(
            &current.key,
            scope.store().delete(&current.key, current.revision),
        )
        .await?;

    if let Some(plural) = scope.served.deleted_with_it {
        remove_namesake(scope, plural).await;
    }
    Ok(revision)
}

/// The delete has succeeded whatever becomes of this. One with finalizers stays.
async fn remove_namesake(scope: &RequestScope<'_>, plural: &str) {
    let Some(served) = scope
        .cache()
        .registry
        .find_stored(&scope.served.kind.group, plural)
    else {
        return;
    };

    let entry = scope.store().get(&served.key(scope.namespace, scope.name));
    let is_free = |entry: &Arc<Entry>| served.read(entry)["metadata"]["finalizers"].is_null();
    if let Some(entry) = entry.filter(is_free) {
        let _ = scope.store().delete(&entry.key, entry.revision).await;
    }
}
