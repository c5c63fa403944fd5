//! Shows a migration of custom resources in the status of their definition.

use serde::Deserialize;
use serde_json::json;
use skiff_runtime::{Api, ApiError, Condition, Connection, Key, Meta, Resource, Time, if_found};

use crate::writes;

const DEFINITIONS: Resource = Resource::new(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
const MIGRATING: &str = "StorageMigrating";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    name: String,
    storage: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

impl Stored {
    fn conditions_with(&self, new: Condition) -> Vec<Condition> {
        let mut conditions = self.status.conditions.clone().unwrap_or_default();
        let new = Condition {
            observed_generation: Some(self.metadata.generation),
            ..new.following(&conditions, Time::now())
        };

        conditions.retain(|old| old.kind != new.kind);
        conditions.push(new);
        conditions
    }
}

/// A CustomResourceDefinition whose objects are being migrated.
pub(super) struct Definition {
    api: Api,
    /// As it was before the first object was rewritten.
    before: Meta,
}

impl Definition {
    /// `None` for a resource that is not a custom one.
    pub(super) async fn begin(
        connection: &Connection,
        resource: &Resource,
    ) -> Result<Option<Self>, ApiError> {
        let api = Api::new(connection, DEFINITIONS);
        let key = Key::cluster(format!("{}.{}", resource.plural, resource.group()));
        let Some(stored) = if_found(api.get::<Stored>(&key).await)? else {
            return Ok(None);
        };

        let running = Condition::new(
            MIGRATING,
            true,
            "MigrationRunning",
            "The objects are being rewritten",
        );
        let status = json!({"conditions": stored.conditions_with(running)});
        writes::status(&api, &stored.metadata, &status).await?;
        Ok(Some(Self {
            api,
            before: stored.metadata,
        }))
    }

    pub(super) async fn finish(self, has_succeeded: bool) -> Result<(), ApiError> {
        let Some(stored) = if_found(self.api.get::<Stored>(&self.before.key()).await)? else {
            return Ok(());
        };

        // If the spec has changed meanwhile, objects may be stored in yet another version.
        let is_same = stored.metadata.uid == self.before.uid
            && stored.metadata.generation == self.before.generation;
        let (reason, message) = match (has_succeeded, is_same) {
            (true, true) => (
                "MigrationSucceeded",
                "Every object is in the storage version",
            ),
            (true, false) => (
                "MigrationSucceeded",
                "The definition changed meanwhile, so storedVersions stays",
            ),
            (false, _) => ("MigrationFailed", "Some objects could not be rewritten"),
        };

        let ended = Condition::new(MIGRATING, false, reason, message);
        let mut status = json!({"conditions": stored.conditions_with(ended)});
        if has_succeeded && is_same {
            let storage = stored
                .spec
                .versions
                .iter()
                .filter(|version| version.storage);
            status["storedVersions"] = storage.map(|version| &*version.name).collect();
        }
        writes::status(&self.api, &stored.metadata, &status).await
    }
}
