//! What all writes share: the retry loop around the cache, the steps before the store, and the compare-and-swap.

use std::sync::Arc;

use futures::future::BoxFuture;
use skiff_kinds::{Cursor, Editor, Trait};
use skiff_meta::Status;
use skiff_store::{Error, Guard};
use skiff_value::Value;

use super::Call;
use super::call::{Admitted, Stage};
use crate::allocation::Reservation;
use crate::storage::{Entry, Stored, store_failure};

/// etcd's words, which clients match on. They are used for every store.
const TOO_LARGE: &str = "etcdserver: request is too large";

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

    pub(super) fn apply(self, call: &Call, object: &mut Value) {
        if self == Self::Shed {
            Editor::new(object, &call.served.kind.ty).clear("metadata.managedFields");
        }
    }
}

/// Why an attempt at a write did not succeed.
pub(crate) enum Failure {
    /// The answer, if the cached object was current.
    Refused(Status),
    /// The object changed meanwhile. The cache has caught up, so the attempt can be made again.
    Stale,
    /// The answer in any case.
    Final(Status),
    /// The store did not say whether it wrote.
    Unknown(Status),
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Failure::Refused(status)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Exists | Error::NotFound | Error::Conflict => Failure::Stale,
            Error::Unknown(_) => Failure::Unknown(store_failure(error)),
            Error::TooLarge => Failure::Final(Status::new(500, "", TOO_LARGE)),
            _ => Failure::Final(store_failure(error)),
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
pub(super) async fn settle<T, F>(
    call: &Call<'_>,
    attempt: impl Fn(Option<Arc<Entry>>) -> F,
) -> Result<T, Status>
where
    F: Future<Output = Result<Outcome<T>, Failure>>,
{
    let store = &call.api.store;
    let key = call.key();
    let mut behind_barrier = false;
    loop {
        let current = store.get(&key);
        let seen = current.as_ref().map(|entry| entry.revision);
        let unconfirmed = match attempt(current).await {
            Ok(Outcome::Written(answer)) => return Ok(answer),
            Ok(Outcome::Unwritten(answer)) => Ok(answer),
            Err(Failure::Refused(status)) => Err(status),
            Err(Failure::Final(status) | Failure::Unknown(status)) => return Err(status),
            Err(Failure::Stale) => {
                tokio::task::yield_now().await;
                continue;
            }
        };
        if behind_barrier {
            return unconfirmed;
        }
        call.api.barrier().await?;
        if store.get(&key).map(|entry| entry.revision) == seen {
            return unconfirmed;
        }
        behind_barrier = true;
    }
}

/// Mutating admission. A webhook may change the object, but not its type or its namespace.
pub(super) async fn mutate(
    call: &Call<'_>,
    write: Admitted<'_>,
    object: &mut Value,
) -> Result<(), Status> {
    let name = object["metadata"]["name"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    let is_create = matches!(write, Admitted::Create) && call.subresource.is_none();
    match is_create
        .then(|| call.rules().strategy.with_deferred_defaults(object))
        .flatten()
    {
        None => {
            call.admit(write, &name, Stage::Mutate(Some(object)))
                .await?
        }
        Some(shown) => {
            let mut mutated = shown.clone();
            call.admit(write, &name, Stage::Mutate(Some(&mut mutated)))
                .await?;
            if mutated != shown {
                *object = mutated;
            }
        }
    }
    call.body_kind().stamp(object);
    super::body::settle_namespace(call, object)
}

/// Allocates, prepares and validates. Returns what must be reserved before the object is stored.
pub(super) async fn prepare<'a>(
    call: &Call<'a>,
    new: &mut Value,
    old: Option<&Value>,
) -> Result<Reservation<'a>, Status> {
    let served = call.served;
    let rules = call.rules();
    if let Some(user) = call.user {
        call.api
            .authorizer
            .check_escalation(user, served.qualified(), call.namespace, new, old)?;
    }
    if served.has(Trait::Allocates) {
        call.api.barrier().await?;
    }
    Editor::new(new, &served.kind.ty).clear("metadata.selfLink");
    let owners = |object: &Value| {
        object["metadata"]["ownerReferences"]
            .as_array()
            .map_or(0, Vec::len)
    };
    let owners_sent = owners(new);
    let mut reservation = Reservation::new(call.api, served, call.options.dry_run);
    let ty = &served.kind.ty;
    let warnings = call.with_context(|context| {
        let old_cursor = old.map(|old| Cursor::new(old, ty));
        rules.strategy.allocate(
            &mut Editor::new(new, ty),
            old_cursor,
            &mut reservation,
            context,
        )?;
        rules.admit(served, new, old, context).map_err(|errors| {
            call.notes.warn(rules.strategy.warnings_of_refusal(
                Cursor::new(new, ty),
                old_cursor,
                &errors,
            ));
            let name = new["metadata"]["name"].as_str().unwrap_or_default();
            Status::invalid(served.stored.kind.qualified(), name, &errors)
        })
    })?;
    call.notes.warn(warnings);
    if call.subresource.is_none() && owners(new) < owners_sent {
        call.notes.warn([
            ".metadata.ownerReferences contains duplicate entries; only the first of each is kept"
                .into(),
        ]);
    }
    reservation.note_holdings(Some(new), old);
    Ok(reservation)
}

/// Stores `object` in place of `current`, or as a new key, together with its reservation. It is stale unless
/// `guard` holds and the quotas still have the write's charges.
pub(super) async fn store(
    call: &Call<'_>,
    key: &str,
    current: Option<&Entry>,
    object: Stored,
    guard: Option<Guard>,
    reservation: Reservation<'_>,
) -> Result<Arc<Entry>, Failure> {
    let mut guards = call.notes.charges.take_guards();
    guards.extend(guard);

    // Boxed, or each layer around it would hold a copy of its state.
    let expected = current.map(|current| current.revision);
    let write: BoxFuture<_> = Box::pin(call.api.store.put(key, expected, object, guards));
    reservation.around(key, write).await
}

/// Stores a change that the server worked out itself, and that needs no validation.
pub(super) async fn replace(
    call: &Call<'_>,
    current: &Entry,
    object: Value,
) -> Result<Arc<Entry>, Failure> {
    let stored = call.served.store_form(call.api, object).await?;
    Ok(call
        .api
        .store
        .update(&current.key, current.revision, stored)
        .await?)
}

/// Takes the object out of the store, and frees what it held. Returns the revision of its removal.
pub(super) async fn remove(
    call: &Call<'_>,
    current: &Entry,
    object: &Value,
) -> Result<u64, Failure> {
    let mut reservation = Reservation::new(call.api, call.served, false);
    reservation.note_holdings(None, Some(object));
    reservation
        .around(
            &current.key,
            call.api.store.delete(&current.key, current.revision),
        )
        .await
}
