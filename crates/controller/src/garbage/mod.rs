//! Deletes objects whose owners are gone, and carries out foreground and orphaning deletions.

mod decision;
mod graph;
mod monitors;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use skiff_runtime::{
    Api, ApiError, Connection, Event, Meta, Next, OwnerReference, Queue, Recorder, Text, if_found,
};
use tokio::sync::Notify;

use self::decision::{Action, FOREGROUND, ORPHAN, OwnerState};
use self::graph::{Graph, GraphNode, Lookup};
use crate::Manager;
use crate::ownership::set_owners;

/// An owner that the server has and no watch has shown yet is asked for again after this long.
const UNSEEN_OWNER_RECHECK: Duration = Duration::from_secs(5);
/// A dependent made just before its owner's deletion may still be on its way, on another watch.
const ORPHAN_DELAY: Duration = Duration::from_millis(100);
const IN_FLIGHT: usize = 32;

pub(crate) fn start(manager: &mut Manager) {
    let collector = Arc::new(Collector {
        connection: manager.connection.clone(),
        recorder: manager.recorder.named("garbage-collector-controller"),
        graph: Mutex::default(),
        queue: Queue::default(),
        rediscover: Notify::new(),
        is_watching: AtomicBool::new(false),
        began_watching: Notify::new(),
        on_removed: std::mem::replace(&mut manager.on_removed, Box::new(|_| {})),
    });
    manager.measure(&collector.queue, "garbage collection of");

    manager.tasks.spawn(monitors::run(collector.clone()));
    manager.tasks.spawn(async move {
        collector
            .queue
            .work("garbage collection of", IN_FLIGHT, |uid| {
                collector.reconcile(uid)
            })
            .await;
    });
}

struct Collector {
    connection: Connection,
    recorder: Recorder,
    graph: Mutex<Graph>,
    /// Of uids.
    queue: Queue<Text>,
    rediscover: Notify,
    /// False while a resource is being listed for the first time: the graph may lack dependents.
    is_watching: AtomicBool,
    began_watching: Notify,
    on_removed: crate::manager::RemovalHook,
}

impl Collector {
    fn observe(&self, item: GraphNode) {
        let uid = item.meta().uid.clone();
        let orphans = decision::is_finalizing(item.meta(), ORPHAN);
        let affected = self.graph.lock().put(item);
        for other in affected {
            if orphans && other == uid {
                self.queue.add_after(other, ORPHAN_DELAY)
            } else {
                self.queue.add(other)
            }
        }
    }

    fn observe_removal(&self, object: &Meta) {
        let affected = self.graph.lock().remove(&object.uid);
        for uid in affected {
            self.queue.add(uid);
        }
        (self.on_removed)(object);
    }

    async fn reconcile(&self, uid: Text) -> Result<Next, ApiError> {
        let began_watching = self.began_watching.notified();
        if !self.is_watching.load(Ordering::SeqCst) {
            began_watching.await;
        }

        let Some(item) = self.graph.lock().get(&uid) else {
            return Ok(Next::OnChange);
        };

        let object = item.meta();

        let mut owners = Vec::new();
        if !object.is_deleting() {
            for reference in &object.owner_references {
                owners.push(self.owner_state(&item, reference).await?);
            }
        }

        let action = decision::decide(
            object,
            &owners,
            self.graph.lock().dependents(&uid).map(GraphNode::meta),
        );
        self.execute(&item, action).await?;

        Ok(owners
            .contains(&OwnerState::Unseen)
            .then_some(UNSEEN_OWNER_RECHECK)
            .into())
    }

    async fn execute(&self, item: &GraphNode, action: Action) -> Result<(), ApiError> {
        let object = item.meta();
        let api = self.api(item);
        match action {
            Action::Leave => {}
            Action::KeepOwners(kept) => set_owners(&api, object, kept).await?,
            Action::Unblock(references) => set_owners(&api, object, references).await?,
            Action::Delete(policy) => {
                // The version makes sure that nobody has adopted the object meanwhile.
                let preconditions = json!({"resourceVersion": object.resource_version});
                let options = json!({"propagationPolicy": policy, "preconditions": preconditions});
                if_found(api.delete(object, options).await)?;
            }
            Action::FinishForeground => remove_finalizer(&api, object, FOREGROUND).await?,
            Action::OrphanDependents => {
                self.orphan_dependents(&object.uid).await?;
                remove_finalizer(&api, object, ORPHAN).await?;
            }
        }

        Ok(())
    }

    /// An owner counts as gone only if the server says so: by its deletion event, or in answer to a
    /// get.
    async fn owner_state(
        &self,
        item: &GraphNode,
        reference: &OwnerReference,
    ) -> Result<OwnerState, ApiError> {
        let lookup = self.graph.lock().look_up(item.meta(), reference);
        let warn_of_namespace = || {
            let OwnerReference { kind, name, .. } = reference;
            let message = format!(
                "ownerRef {kind} {name:?} does not exist in namespace {:?}",
                item.meta().namespace
            );
            self.recorder.record(
                &item.served.resource,
                item.meta(),
                Event::warning("OwnerRefInvalidNamespace", message),
            );
        };

        match lookup {
            Lookup::Known(state) => Ok(state),
            Lookup::UnknownKind => {
                self.rediscover.notify_one();
                Ok(OwnerState::Unresolvable)
            }
            Lookup::OutOfScope => {
                warn_of_namespace();
                Ok(OwnerState::Unresolvable)
            }
            Lookup::Ask(served, key) => {
                let owner = if_found(
                    Api::new(&self.connection, served.resource.clone())
                        .get_metadata(&key)
                        .await,
                )?;
                if owner.is_some_and(|owner| owner.uid == reference.uid) {
                    return Ok(OwnerState::Unseen);
                }

                let mut graph = self.graph.lock();
                if graph
                    .get(&reference.uid)
                    .is_some_and(|elsewhere| elsewhere.meta().namespace != key.namespace)
                {
                    warn_of_namespace();
                }

                graph.note_absent(reference, key);
                Ok(OwnerState::Gone)
            }
        }
    }

    async fn orphan_dependents(&self, owner: &Text) -> Result<(), ApiError> {
        let dependents: Vec<GraphNode> = self.graph.lock().dependents(owner).cloned().collect();
        let mut outcome = Ok(());
        for batch in dependents.chunks(IN_FLIGHT) {
            let released = join_all(batch.iter().map(|dependent| async {
                let others = dependent
                    .meta()
                    .owner_references
                    .iter()
                    .filter(|other| other.uid != *owner);
                set_owners(
                    &self.api(dependent),
                    dependent.meta(),
                    others.cloned().collect(),
                )
                .await
            }));
            outcome = released.await.into_iter().fold(outcome, Result::and);
        }

        outcome
    }

    fn api(&self, item: &GraphNode) -> Api {
        Api::new(&self.connection, item.served.resource.clone())
    }
}

async fn remove_finalizer(api: &Api, object: &Meta, finalizer: &str) -> Result<(), ApiError> {
    let others: Vec<_> = object
        .finalizers
        .iter()
        .filter(|other| ***other != *finalizer)
        .collect();
    let patch =
        json!({"metadata": {"resourceVersion": object.resource_version, "finalizers": others}});
    if_found(api.patch(&object.key(), &patch).await).map(drop)
}
