//! Creates an object that the server owns, or brings it up to date.

use skiff_meta::Status;
use skiff_value::Value;

use crate::registry::ServedResource;
use crate::storage;
use crate::verbs::{self, Change, RequestScope, RestStorage};

pub(super) struct SystemObject {
    /// With `apiVersion` and `kind`.
    pub(super) object: Value,
    /// Changes a stored object, given the wanted one.
    pub(super) refresh: fn(&mut Value, &Value),
}

impl SystemObject {
    /// Once it exists, it is left alone.
    pub(super) fn once(object: Value) -> Self {
        Self {
            object,
            refresh: |_, _| {},
        }
    }

    /// All but its metadata and status is put back.
    pub(super) fn enforced(object: Value) -> Self {
        Self {
            object,
            refresh: |stored, wanted| {
                stored.as_object_mut().into_iter().for_each(|fields| {
                    fields.retain(|name, _| matches!(name.as_str(), "metadata" | "status"))
                });
                let fields = wanted.as_object().into_iter().flatten();
                fields
                    .filter(|(name, _)| !matches!(name.as_str(), "metadata" | "status"))
                    .for_each(|(name, value)| stored[name] = value.clone());
            },
        }
    }
}

/// Side by side, so that the store commits them together. One that is refused is logged: users may have put something
/// in its way, and the server must still start.
pub(super) async fn ensure_all(rest: &RestStorage, objects: &[SystemObject]) -> Result<(), Status> {
    for (desired, outcome) in objects
        .iter()
        .zip(futures::future::join_all(objects.iter().map(|desired| ensure(rest, desired))).await)
    {
        match outcome {
            Err(status) if status.code >= 500 => return Err(status),
            Err(status) => {
                tracing::warn!(
                    "cannot set up {} {}: {status}",
                    desired.object["kind"],
                    desired.object["metadata"]["name"]
                )
            }
            Ok(()) => {}
        }
    }
    Ok(())
}

async fn ensure(rest: &RestStorage, desired: &SystemObject) -> Result<(), Status> {
    let is_it = |served: &&ServedResource| {
        desired.object["kind"] == *served.kind.name
            && desired.object["apiVersion"] == *served.kind.api_version
    };
    let served = rest
        .cache
        .registry
        .all()
        .iter()
        .map(|served| &**served)
        .find(is_it)
        .ok_or_else(|| Status::bad_request("its kind is not served"))?;

    let text = |field: &str| {
        desired.object["metadata"][field]
            .as_str()
            .unwrap_or_default()
    };
    let namespace = text("namespace");
    let name = text("name");
    let mut wanted = desired.object.clone();
    served.kind.settle(&mut wanted).map_err(Status::internal)?;

    if let Some(status) = storage::unreadable(&rest.cache.store, &served.key(namespace, name)) {
        // Like anything else that is in the object's way, it must not stop the server.
        return Err(Status::conflict(served.qualified(), name, status.message));
    }

    let Some(entry) = rest.cache.store.get(&served.key(namespace, name)) else {
        let created = verbs::create_boxed(
            &RequestScope::internal(rest, served, namespace, ""),
            &wanted,
        )
        .await;
        // Another apiserver may have been quicker.
        return created.or_else(|status| {
            rest.cache
                .store
                .get(&served.key(namespace, name))
                .map(drop)
                .ok_or(status)
        });
    };

    let refresh = |stored: &mut Value| (desired.refresh)(stored, &wanted);
    let stored = served.read(&entry);
    let mut refreshed = stored.clone();
    refresh(&mut refreshed);

    if refreshed != stored {
        Box::pin(verbs::update(
            &RequestScope::internal(rest, served, namespace, name),
            &Change::Edit(&refresh),
        ))
        .await?;
    }
    Ok(())
}
