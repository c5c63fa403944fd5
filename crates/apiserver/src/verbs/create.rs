//! create.

use futures::future::BoxFuture;
use skiff_kinds::Editor;
use skiff_meta::{Status, names, time};
use skiff_value::Value;

use super::Call;
use super::body::{metadata, settle_namespace};
use super::call::{Admitted, Stage};
use super::commit::{self, Failure, ManagedFields, Outcome};
use super::versions::Converter;
use crate::present::Answer;
use crate::{extensions, storage};

/// A generated name, an address or a port can be taken by someone else between choosing and storing it.
const ATTEMPTS: usize = 32;

/// Creates the canonical, defaulted object that `decode` gives.
pub(super) async fn create(
    call: &Call<'_>,
    decode: impl Fn() -> Result<Value, Status>,
) -> Result<Answer, Status> {
    let mut managed_fields = ManagedFields::Kept;
    for _ in 0..ATTEMPTS {
        let object =
            Converter::run(call, |versions| with_owners(call, decode()?, versions)).await?;
        if metadata(call, &object).get("resourceVersion").is_set() && !call.options.dry_run {
            return Err(Status::new(
                500,
                "",
                "resourceVersion should not be set on objects to be created",
            ));
        }
        match insert(call, object, managed_fields).await {
            Ok(Outcome::Written(answer) | Outcome::Unwritten(answer)) => return Ok(answer),
            Err(Failure::Final(status)) if managed_fields.are_in_the_way(&status) => {
                managed_fields = ManagedFields::Shed
            }
            Err(Failure::Refused(status) | Failure::Final(status) | Failure::Unknown(status)) => {
                return Err(status);
            }
            Err(Failure::Stale) => {}
        }
    }
    let why = "other requests kept taking the name or address that was chosen";
    Err(Status::conflict(call.served.qualified(), call.name, why).retry_after(1))
}

fn with_owners(call: &Call, mut object: Value, versions: &Converter) -> Result<Value, Status> {
    settle_namespace(call, &mut object)?;
    let mut editor = Editor::new(&mut object, &call.served.kind.ty);
    for path in [
        "metadata.uid",
        "metadata.creationTimestamp",
        "metadata.deletionTimestamp",
        "metadata.deletionGracePeriodSeconds",
    ] {
        editor.clear(path);
    }
    call.track_update(versions, &call.served.kind.empty(), &mut object);
    Ok(object)
}

/// [`create`] for a canonical object of the server's own. Boxed, because storing one object may create another.
pub(crate) fn create_boxed<'a>(
    call: &'a Call<'a>,
    object: &'a Value,
) -> BoxFuture<'a, Result<(), Status>> {
    Box::pin(async move { create(call, || Ok(object.clone())).await.map(drop) })
}

/// From mutating admission to the store. Also the second half of a PUT or an apply that finds nothing.
pub(super) async fn insert(
    call: &Call<'_>,
    mut object: Value,
    managed_fields: ManagedFields,
) -> Result<Outcome<Answer>, Failure> {
    let api = call.api;
    let served = call.served;
    if api.extensions.is_withdrawn(served) {
        return Err(terminating(call, metadata(call, &object).get("name").str()));
    }
    commit::mutate(call, Admitted::Create, &mut object).await?;
    managed_fields.apply(call, &mut object);
    let generated = stamp_identity(call, &mut object);
    // The server's own objects start with their status: no controller would write it.
    let status = object
        .get("status")
        .filter(|_| call.user.is_none())
        .cloned();
    let reservation = commit::prepare(call, &mut object, None).await?;
    if let Some(status) = status {
        object["status"] = status;
    }
    let name = metadata(call, &object).get("name").str().to_owned();
    call.admit(Admitted::Create, &name, Stage::Validate(Some(&object)))
        .await?;
    let key = served.key(call.namespace, &name);
    let mut existing = api.store.get(&key);
    if call.options.dry_run || existing.is_some() {
        api.barrier().await?;
        existing = api.store.get(&key);
    }
    match existing {
        Some(_) if generated || !call.name.is_empty() => Err(Failure::Stale),
        Some(existing) => {
            let mut status = Status::already_exists(served.qualified(), &name);
            if storage::parse(&existing)["metadata"]
                .get("deletionTimestamp")
                .is_some()
            {
                status.message.insert_str(0, "object is being deleted: ");
            }
            Err(Failure::Final(status))
        }
        None if call.options.dry_run => match unreadable(call, &key, &name) {
            Some(status) => Err(Failure::Final(status)),
            None => Ok(Outcome::Unwritten(Answer::Value(
                served.rehearse(api, object).await?,
            ))),
        },
        None => {
            let stored = served.store_form(api, object).await?;
            let guard =
                extensions::creation_guard(api, served).map_err(|_| terminating(call, &name))?;
            let entry = commit::store(call, &key, None, stored, guard, reservation).await;
            let entry = entry
                .map_err(|failure| unreadable(call, &key, &name).map_or(failure, Failure::Final))?;
            Ok(Outcome::Written(entry.into()))
        }
    }
}

/// The answer if a value that cannot be read has the key. A POST only learns that the name is taken.
fn unreadable(call: &Call, key: &str, name: &str) -> Option<Status> {
    let status = storage::unreadable(&call.api.store, key)?;
    Some(if call.name.is_empty() {
        Status::already_exists(call.served.qualified(), name)
    } else {
        status
    })
}

fn terminating(call: &Call, name: &str) -> Failure {
    let why = "create not allowed while custom resource definition is terminating";
    Failure::Final(Status::forbidden(call.served.qualified(), name, why))
}

/// Sets what only the server may set. Says whether it generated the name.
fn stamp_identity(call: &Call, object: &mut Value) -> bool {
    let mut object = Editor::new(object, &call.served.kind.ty);
    object.set("metadata.uid", uuid::Uuid::new_v4().to_string());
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
