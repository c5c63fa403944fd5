//! Empties a namespace that is being deleted, and then lets it go.

mod remaining;

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use skiff_runtime::resources::PODS;
use skiff_runtime::{
    Api, ApiError, Catalog, Connection, Informer, Key, Meta, Next, Queue, Served, Time, if_found,
};

use self::remaining::RemainingContent;
use crate::manager::{DONE, Outcome, Reconcile};
use crate::model::Namespace;
use crate::{Manager, writes};

const FINALIZER: &str = "kubernetes";
/// Kubernetes waits five seconds. That lets creates which were admitted just before the deletion reach the store, and
/// tests rely on it to see even an empty namespace Terminating.
const DELETION_DELAY: Duration = Duration::from_secs(1);
/// Objects that leave together share one check.
const RECHECK_DELAY: Duration = Duration::from_millis(250);
/// For content that no watch covers.
const POLL_PERIOD: Duration = Duration::from_secs(30);
/// The same without the garbage collector, whose watches tell when content leaves.
const POLL_PERIOD_WITHOUT_COLLECTOR: Duration = Duration::from_secs(2);

pub(crate) fn start(manager: &mut Manager, has_garbage_collector: bool) {
    let queue = Queue::default();
    let namespaces = manager.informer::<Namespace>();
    let handler_queue = queue.clone();
    manager
        .shared_informer::<Namespace>()
        .on_change(move |old, new| {
            if let Some(new) = new.filter(|new| {
                awaits_finalization(new) && !old.is_some_and(|old| awaits_finalization(old))
            }) {
                handler_queue.add_after(new.metadata.key(), DELETION_DELAY);
            }
        });

    let recheck = if has_garbage_collector {
        POLL_PERIOD
    } else {
        POLL_PERIOD_WITHOUT_COLLECTOR
    };
    let controller = Controller {
        recheck,
        connection: manager.connection.clone(),
        namespaces: namespaces.clone(),
    };

    let handler_queue = queue.clone();
    manager.run_workers("deletion of namespace", 4, queue, controller);

    manager.on_removed = Box::new(move |removed| {
        let key = Key::cluster(removed.namespace.clone());
        if namespaces
            .get(&key)
            .is_some_and(|namespace| awaits_finalization(&namespace))
        {
            handler_queue.add_after(key, RECHECK_DELAY);
        }
    });
}

fn awaits_finalization(namespace: &Namespace) -> bool {
    namespace.metadata.is_deleting()
        && namespace
            .spec
            .finalizers
            .iter()
            .any(|finalizer| finalizer == FINALIZER)
}

struct Controller {
    recheck: Duration,
    connection: Connection,
    namespaces: Informer<Namespace>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        // From the server: a cached namespace may since have been replaced by a living one of the
        // same name.
        let api = self.namespaces.api();
        let Some(namespace) = if_found(api.get(&key).await)?.filter(awaits_finalization) else {
            return DONE;
        };

        let remaining = self.delete_content(&key.name).await?;
        let conditions = remaining.conditions(&namespace.status.conditions, Time::now());
        if *conditions != *namespace.status.conditions {
            writes::status_by_uid(api, &namespace.metadata, &json!({"conditions": conditions}))
                .await?;
        }
        if let Some((_, error)) = remaining.failures.first() {
            return Err(error.clone());
        }

        if !remaining.is_clean() {
            return Ok(Next::After(self.recheck));
        }

        finalize(api, &namespace).await?;
        DONE
    }
}

impl Controller {
    /// Pods go first, so that none outlives the policies and secrets that it runs under.
    async fn delete_content(&self, namespace: &str) -> Result<RemainingContent, ApiError> {
        let Catalog {
            mut served,
            unavailable,
        } = Catalog::discover(&self.connection).await?;
        served.retain(|served| served.namespaced && served.offers(&["list", "delete"]));

        let mut remaining = RemainingContent {
            unavailable,
            ..RemainingContent::default()
        };

        let (pods, others): (Vec<_>, Vec<_>) =
            served.iter().partition(|served| served.resource == PODS);
        for stage in [pods, others] {
            let outcomes = join_all(
                stage
                    .iter()
                    .map(|served| self.delete_all(served, namespace)),
            )
            .await;

            for (served, outcome) in stage.into_iter().zip(outcomes) {
                match if_found(outcome) {
                    Err(error) if matches!(error, ApiError::Unreachable(_)) => return Err(error),
                    outcome => {
                        remaining.add(&served.resource, outcome.map(Option::unwrap_or_default))
                    }
                }
            }
            if remaining.has_content() {
                break;
            }
        }

        Ok(remaining)
    }

    /// Returns what is left.
    async fn delete_all(&self, served: &Served, namespace: &str) -> Result<Vec<Meta>, ApiError> {
        let api = Api::new(&self.connection, served.resource.clone());
        let content = api.list_metadata(namespace).await?;
        if content.iter().all(Meta::is_deleting) {
            return Ok(content);
        }

        let options = json!({"propagationPolicy": "Background"});
        if served.offers(&["deletecollection"]) {
            api.delete_collection(namespace, &options).await?;
        } else {
            for object in &content {
                if_found(api.delete(object, options.clone()).await)?;
            }
        }

        api.list_metadata(namespace).await
    }
}

/// Removes our entry from `spec.finalizers`, which only the `finalize` subresource can change.
async fn finalize(api: &Api, namespace: &Namespace) -> Result<(), ApiError> {
    let key = namespace.metadata.key();
    let mut whole: Value = api.get(&key).await?;
    if whole["metadata"]["uid"] == *namespace.metadata.uid
        && let Some(Value::Array(finalizers)) = whole.pointer_mut("/spec/finalizers")
    {
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        if_found(api.finalize(&key, &whole).await)?;
    }
    Ok(())
}
