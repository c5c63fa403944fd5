//! create. [`insert`] lists its steps; a PUT or an apply that finds no object takes them too.

use futures::future::BoxFuture;
use skiff_kinds::Editor;
use skiff_meta::{Status, names, time};
use skiff_value::Value;

use super::admission::{self, AdmissionOperation};
use super::commit::{self, ManagedFields, Outcome};
use super::decode::{ensure_namespace, metadata};
use super::versions::Converter;
use super::{RequestScope, validation};
use crate::allocation::Reservation;
use crate::present::Answer;
use crate::storage::{self, Entry, WriteError};

/// A generated name, an address or a port can be taken by someone else between choosing and storing it.
const ATTEMPTS: usize = 32;

/// The whole of a create. `decode` gives the canonical, defaulted object.
pub(super) async fn insert(
    scope: &RequestScope<'_>,
    decode: impl Future<Output = Result<Value, Status>>,
    managed_fields: ManagedFields,
) -> Result<Outcome<Answer>, WriteError> {
    let mut object = decode.await?;
    refuse_if_terminating(scope, &object)?;

    admission::mutate(scope, AdmissionOperation::Create, &mut object).await?;

    managed_fields.apply(scope, &mut object);
    let is_name_generated = fill_system_fields(scope, &mut object);
    let reservation = validate(scope, &mut object).await?;

    let name = metadata(scope, &object).get("name").str().to_owned();
    admission::validate(scope, AdmissionOperation::Create, &name, Some(&object)).await?;

    store(scope, object, &name, is_name_generated, reservation).await
}

/// Runs [`insert`] until nothing gets in between.
pub(super) async fn create(
    scope: &RequestScope<'_>,
    decode: impl Fn() -> Result<Value, Status>,
) -> Result<Answer, Status> {
    let mut managed_fields = ManagedFields::Kept;
    for _ in 0..ATTEMPTS {
        match insert(scope, decode_new(scope, &decode), managed_fields).await {
            Ok(Outcome::Written(answer) | Outcome::Unwritten(answer)) => return Ok(answer),
            Err(WriteError::Stale) => {}
            Err(WriteError::Final(status)) if managed_fields.are_in_the_way(&status) => {
                managed_fields = ManagedFields::Shed
            }
            Err(
                WriteError::Refused(status)
                | WriteError::Final(status)
                | WriteError::Unknown(status),
            ) => return Err(status),
        }
    }

    let why = "other requests kept taking the name or address that was chosen";
    Err(Status::conflict(scope.served.qualified(), scope.name, why).retry_after(1))
}

async fn decode_new(
    scope: &RequestScope<'_>,
    decode: &impl Fn() -> Result<Value, Status>,
) -> Result<Value, Status> {
    let object = Converter::run(scope, |versions| {
        with_managed_fields(scope, decode()?, versions)
    })
    .await?;

    if metadata(scope, &object).get("resourceVersion").is_set() && !scope.options.dry_run {
        return Err(Status::new(
            500,
            "",
            "resourceVersion should not be set on objects to be created",
        ));
    }
    Ok(object)
}

fn with_managed_fields(
    scope: &RequestScope,
    mut object: Value,
    versions: &Converter,
) -> Result<Value, Status> {
    ensure_namespace(scope, &mut object)?;
    let mut editor = Editor::new(&mut object, &scope.served.kind.ty);
    for path in [
        "metadata.uid",
        "metadata.creationTimestamp",
        "metadata.deletionTimestamp",
        "metadata.deletionGracePeriodSeconds",
    ] {
        editor.clear(path);
    }

    // An object that begins without managers stays so.
    let is_pod = scope.served.kind.group.is_empty() && &*scope.served.plural == "pods";
    if scope.rest.tracks_pod_fields || !is_pod {
        scope.track_update(versions, &scope.served.kind.empty(), &mut object);
    }
    Ok(object)
}

/// [`create`] for a canonical object of the server's own. Boxed, because storing one object may create another.
pub(crate) fn create_boxed<'a>(
    scope: &'a RequestScope<'a>,
    object: &'a Value,
) -> BoxFuture<'a, Result<(), Status>> {
    Box::pin(async move { create(scope, || Ok(object.clone())).await.map(drop) })
}

fn refuse_if_terminating(scope: &RequestScope, object: &Value) -> Result<(), WriteError> {
    if scope.rest.extensions.is_terminating(scope.served) {
        return Err(terminating(
            scope,
            metadata(scope, object).get("name").str(),
        ));
    }
    Ok(())
}

async fn validate<'a>(
    scope: &RequestScope<'a>,
    object: &mut Value,
) -> Result<Reservation<'a>, Status> {
    // The server's own objects start with their status: no controller would write it.
    let status = object
        .get("status")
        .filter(|_| scope.user.is_none())
        .cloned();
    let reservation = validation::prepare_and_validate(scope, object, None).await?;
    if let Some(status) = status {
        object["status"] = status;
    }
    Ok(reservation)
}

async fn store(
    scope: &RequestScope<'_>,
    object: Value,
    name: &str,
    is_name_generated: bool,
    reservation: Reservation<'_>,
) -> Result<Outcome<Answer>, WriteError> {
    let RequestScope { rest, served, .. } = *scope;
    let key = served.key(scope.namespace, name);

    // An answer that does not come from the store's compare-and-swap needs a current cache.
    let mut existing = scope.store().get(&key);
    if scope.options.dry_run || existing.is_some() {
        scope.cache().barrier().await?;
        existing = scope.store().get(&key);
    }

    if let Some(existing) = existing {
        // The next attempt generates another name, or turns a PUT or an apply into an update.
        if is_name_generated || !scope.name.is_empty() {
            return Err(WriteError::Stale);
        }
        return Err(WriteError::Final(already_exists(scope, name, &existing)));
    }

    if scope.options.dry_run {
        return match unreadable(scope, &key, name) {
            Some(status) => Err(WriteError::Final(status)),
            None => Ok(Outcome::Unwritten(Answer::Value(
                served.dry_run_result(rest, object).await?,
            ))),
        };
    }

    let stored = served.to_stored(rest, object).await?;
    let guard = rest
        .extensions
        .creation_guard(scope.store(), served)
        .map_err(|_| terminating(scope, name))?;
    match commit::store(scope, &key, None, stored, guard, reservation).await {
        Ok(entry) => Ok(Outcome::Written(entry.into())),
        Err(error) => Err(unreadable(scope, &key, name).map_or(error, WriteError::Final)),
    }
}

fn already_exists(scope: &RequestScope, name: &str, existing: &Entry) -> Status {
    let mut status = Status::already_exists(scope.served.qualified(), name);
    if storage::parse(existing)["metadata"]
        .get("deletionTimestamp")
        .is_some()
    {
        status.message.insert_str(0, "object is being deleted: ");
    }
    status
}

/// The answer if a value that cannot be read has the key. A POST only learns that the name is taken.
fn unreadable(scope: &RequestScope, key: &str, name: &str) -> Option<Status> {
    let status = storage::unreadable(scope.store(), key)?;
    Some(if scope.name.is_empty() {
        Status::already_exists(scope.served.qualified(), name)
    } else {
        status
    })
}

fn terminating(scope: &RequestScope, name: &str) -> WriteError {
    let why = "create not allowed while custom resource definition is terminating";
    WriteError::Final(Status::forbidden(scope.served.qualified(), name, why))
}

/// Sets what only the server may set. Says whether it generated the name.
fn fill_system_fields(scope: &RequestScope, object: &mut Value) -> bool {
    let mut object = Editor::new(object, &scope.served.kind.ty);
    object.set("metadata.uid", skiff_chance::uid());
    object.set("metadata.creationTimestamp", time::now());
    object.clear("metadata.deletionTimestamp");
    object.clear("metadata.deletionGracePeriodSeconds");
    let prefix = object.at("metadata.generateName");
    let generates = prefix.is_set() && !object.at("metadata.name").is_set();
    if generates {
        let name = names::generate(prefix.str(), &mut fastrand::Rng::new());
        object.set("metadata.name", name);
    }
    generates
}
