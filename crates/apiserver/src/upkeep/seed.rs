//! Creates an object that the server owns, or brings it up to date.

use skiff_meta::Status;
use skiff_value::Value;

use crate::api::Api;
use crate::notes::Notes;
use crate::registry::Served;
use crate::storage;
use crate::verbs::{self, Call, Change};

pub(super) struct Seed {
    /// With `apiVersion` and `kind`.
    pub(super) object: Value,
    /// Changes a stored object, given the wanted one.
    pub(super) refresh: fn(&mut Value, &Value),
}

impl Seed {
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
pub(super) async fn plant_all(api: &Api, seeds: &[Seed]) -> Result<(), Status> {
    for (seed, outcome) in seeds
        .iter()
        .zip(futures::future::join_all(seeds.iter().map(|seed| plant(api, seed))).await)
    {
        match outcome {
            Err(status) if status.code >= 500 => return Err(status),
            Err(status) => {
                tracing::warn!(
                    "cannot set up {} {}: {status}",
                    seed.object["kind"],
                    seed.object["metadata"]["name"]
                )
            }
            Ok(()) => {}
        }
    }
    Ok(())
}

async fn plant(api: &Api, seed: &Seed) -> Result<(), Status> {
    let is_it = |served: &&Served| {
        seed.object["kind"] == *served.kind.name
            && seed.object["apiVersion"] == *served.kind.api_version
    };
    let served = api
        .registry
        .all()
        .iter()
        .map(|served| &**served)
        .find(is_it)
        .ok_or_else(|| Status::bad_request("its kind is not served"))?;
    let text = |field: &str| seed.object["metadata"][field].as_str().unwrap_or_default();
    let namespace = text("namespace");
    let name = text("name");
    let notes = Notes::default();
    let mut wanted = seed.object.clone();
    served.kind.settle(&mut wanted).map_err(Status::internal)?;

    if let Some(status) = storage::unreadable(&api.store, &served.key(namespace, name)) {
        // Like anything else that is in a seed's way, it must not stop the server.
        return Err(Status::conflict(served.qualified(), name, status.message));
    }
    let Some(entry) = api.store.get(&served.key(namespace, name)) else {
        let created =
            verbs::create_boxed(&Call::internal(api, served, namespace, "", &notes), &wanted).await;
        // Another apiserver may have been quicker.
        return created.or_else(|status| {
            api.store
                .get(&served.key(namespace, name))
                .map(drop)
                .ok_or(status)
        });
    };
    let refresh = |stored: &mut Value| (seed.refresh)(stored, &wanted);
    let stored = served.read(&entry);
    let mut refreshed = stored.clone();
    refresh(&mut refreshed);
    if refreshed != stored {
        Box::pin(verbs::update(
            &Call::internal(api, served, namespace, name, &notes),
            &Change::Edit(&refresh),
        ))
        .await?;
    }
    Ok(())
}
