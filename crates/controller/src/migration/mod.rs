//! Carries out StorageVersionMigrations: has the server write every object of a resource again, in
//! today's storage version and under today's encryption key.

mod definition;

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use skiff_release::{Gate, Release};
use skiff_runtime::{
    Api, ApiError, Catalog, Condition, Connection, Informer, Key, Meta, Next, NoAnnotations,
    Resource, Time,
};

use self::definition::Definition;
use crate::manager::{DONE, Manager, Outcome, Reconcile, watched};
use crate::{changes, writes};

const RUNNING: &str = "Running";
const SUCCEEDED: &str = "Succeeded";
const FAILED: &str = "Failed";
/// How long a resource may take to appear, since its definition may be as new as the migration.
const DISCOVERY_SECONDS: i64 = 60;
const DISCOVERY_PERIOD: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Migration {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    resource: GroupResource,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupResource {
    group: String,
    resource: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    resource_version: Option<Box<str>>,
    conditions: Vec<Condition>,
}

watched!(
    Migration,
    NoAnnotations,
    Resource::new(
        "storagemigration.k8s.io/v1",
        "StorageVersionMigration",
        "storageversionmigrations"
    ),
);

impl Migration {
    fn is(&self, kind: &str) -> bool {
        Condition::holds(&self.status.conditions, kind)
    }
}

pub(crate) fn start(manager: &mut Manager) {
    if !manager.release.on(Gate::StorageVersionMigrator) {
        return;
    }

    manager.fall_back_to::<Migration>("storagemigration.k8s.io/v1beta1");
    let queue = manager.queue_for::<Migration>();
    let controller = Controller {
        release: manager.release,
        connection: manager.connection.clone(),
        migrations: manager.informer(),
    };

    // One at a time, so that two migrations of one resource never overlap.
    manager.run_workers("StorageVersionMigration", 1, queue, controller);
}

struct Controller {
    release: Release,
    connection: Connection,
    migrations: Informer<Migration>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.migrations.caught_up().await?;
        let Some(migration) = self
            .migrations
            .get(&key)
            .filter(|it| !it.is(SUCCEEDED) && !it.is(FAILED))
        else {
            return DONE;
        };

        if !migration.is(RUNNING) {
            let running = Condition::new(
                RUNNING,
                true,
                "MigrationRunning",
                "The objects are being rewritten",
            );
            return self.report(&migration, [running]).await;
        }

        let created = migration.metadata.creation_timestamp.unwrap_or_default();
        let outcome = match self.find(&migration.spec.resource).await? {
            Some(resource) => self.migrate(resource).await?,
            None if Time::now() < created.plus(DISCOVERY_SECONDS) => {
                return Ok(Next::After(DISCOVERY_PERIOD));
            }
            None => Err("the server has no such resource that can be listed and patched".into()),
        };

        let ended = Condition::new(
            RUNNING,
            false,
            "MigrationCompleted",
            "The migration has ended",
        );
        let verdict = match outcome {
            Ok(()) => Condition::new(
                SUCCEEDED,
                true,
                "StorageVersionMigrationSucceeded",
                "Every object was rewritten",
            ),
            Err(why) => Condition::new(FAILED, true, "StorageVersionMigrationFailed", &why),
        };
        self.report(&migration, [ended, verdict]).await
    }
}

impl Controller {
    async fn find(&self, target: &GroupResource) -> Result<Option<Resource>, ApiError> {
        let catalog = Catalog::discover(&self.connection).await?;
        Ok(catalog
            .served
            .into_iter()
            .filter(|served| served.offers(&["list", "patch"]))
            .map(|served| served.resource)
            .find(|resource| {
                resource.group() == target.group && resource.plural == target.resource
            }))
    }

    /// The outer error is worth another try. The inner one says why the migration has failed.
    async fn migrate(&self, resource: Resource) -> Result<Result<(), String>, ApiError> {
        let definition = if self.release.has(changes::MIGRATION_UPDATES_DEFINITION) {
            Definition::begin(&self.connection, &resource).await?
        } else {
            None
        };

        let outcome = match rewrite_all(&Api::new(&self.connection, resource)).await {
            Err(error) if is_transient(&error) => return Err(error),
            outcome => {
                outcome.map_err(|error| format!("an object could not be rewritten: {error}"))
            }
        };

        if let Some(definition) = definition {
            definition.finish(outcome.is_ok()).await?;
        }
        Ok(outcome)
    }

    async fn report<const N: usize>(
        &self,
        migration: &Migration,
        changed: [Condition; N],
    ) -> Outcome {
        let Migration {
            metadata, status, ..
        } = migration;
        let mut conditions = status.conditions.clone();
        conditions.retain(|old| Condition::find(&changed, &old.kind).is_none());
        conditions.extend(changed.map(|new| new.following(&status.conditions, Time::now())));

        // What was written after the migration itself needs no rewriting. The field may be set only once.
        let version = status
            .resource_version
            .as_ref()
            .unwrap_or(&metadata.resource_version);
        let status = json!({"resourceVersion": version, "conditions": conditions});
        writes::status_by_uid(self.migrations.api(), metadata, &status).await?;
        DONE
    }
}

/// An empty patch makes the server store an object again if what it holds is out of date.
async fn rewrite_all(api: &Api) -> Result<(), ApiError> {
    let objects = api.list_metadata("").await?;
    let rewrite = |object| async move {
        match writes::patch::<NoAnnotations>(api, object, json!({})).await {
            // Somebody else has just written it.
            Err(error) if error.code() == Some(409) => Ok(()),
            outcome => outcome,
        }
    };
    writes::slow_start(objects.iter().map(rewrite).collect()).await
}

/// A conversion webhook that is down shows as a 500.
fn is_transient(error: &ApiError) -> bool {
    error.is_routine() || error.code() == Some(500)
}
