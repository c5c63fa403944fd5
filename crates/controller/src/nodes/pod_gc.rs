//! Removes the pods that no kubelet will remove, and the oldest ended ones once there are too many.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use skiff_chance::HashMap;
use skiff_clock::Instant;
use skiff_runtime::{ApiError, Condition, Informer, Key, Next, Queue, Term, Text, if_found};

use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::model::{DISRUPTION_TARGET, Node, Pod};
use crate::writes;

/// A node may be registering anew, or its pods may have been made just before it.
const QUARANTINE: Duration = Duration::from_secs(40);
/// Pods that end together share one round.
const BATCH_DELAY: Duration = Duration::from_secs(1);

pub(crate) fn start(manager: &mut Manager, threshold: usize) {
    let pods = manager.informer::<Pod>();
    let nodes = manager.informer::<Node>();
    let queue = manager.queue_for::<Node>();
    let lookup = nodes.clone();
    manager.watch(&queue, move |pod: &Pod| {
        let node = Key::cluster(pod.node.clone()?);
        lookup
            .get(&node)
            .is_none_or(|node| is_out_of_service(&node))
            .then_some(node)
    });

    manager.run_workers(
        "pods of node",
        4,
        queue,
        OrphanedPods {
            pods: pods.clone(),
            nodes,
            missing: Mutex::default(),
        },
    );

    let queue = Queue::default();
    manager.watch(&queue, |pod: &Pod| {
        is_stuck_unbound(pod).then(|| pod.metadata.key())
    });
    manager.run_workers("unbound pod", 8, queue, UnscheduledPods(pods.clone()));

    let queue = Queue::default();

    let handler_queue = queue.clone();
    let counter = pods.clone();
    manager.shared_informer::<Pod>().on_touch(move |pod| {
        if threshold > 0 && pod.has_ended() && counter.count(&Pod::ENDED) > threshold {
            handler_queue.add_after(Key::cluster("ended pods"), BATCH_DELAY);
        }
    });

    manager.run_workers(
        "collection of",
        1,
        queue,
        TerminatedPods { pods, threshold },
    );
}

fn is_out_of_service(node: &Node) -> bool {
    !node.is_ready() && node.has_out_of_service_taint()
}

/// Such a pod is held only by finalizers, whose owners wait for it to end.
fn is_stuck_unbound(pod: &Pod) -> bool {
    pod.node.is_none() && pod.metadata.is_deleting() && !pod.has_ended()
}

/// Declares the pod failed, unless it has ended, and deletes it at once.
async fn force_delete(
    pods: &Informer<Pod>,
    pod: &Pod,
    cause: Option<Condition>,
) -> Result<(), ApiError> {
    let failed = json!({"phase": "Failed", "observedGeneration": pod.metadata.generation});
    match cause {
        _ if pod.has_ended() => {}
        Some(cause) => super::set_pod_condition(pods.api(), pod, cause, failed).await?,
        None => writes::status(pods.api(), &pod.metadata, &failed).await?,
    }

    if pod.metadata.deletion_grace_period_seconds != Some(0) {
        if_found(
            pods.api()
                .delete(&pod.metadata, json!({"gracePeriodSeconds": 0}))
                .await,
        )?;
    }

    Ok(())
}

struct OrphanedPods {
    pods: Informer<Pod>,
    nodes: Informer<Node>,
    /// Since when each node that pods name has been missing.
    missing: Mutex<HashMap<Text, Instant>>,
}

impl Reconcile for OrphanedPods {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.nodes.synced().await;
        let node = self.nodes.get(&key);
        let mut pods = self.pods.find(&Term::Node(key.name.clone()));

        let mut cause = None;
        if node.is_some() || pods.is_empty() {
            self.missing.lock().remove(&key.name);
            pods.retain(|pod| {
                pod.metadata.is_deleting() && node.as_deref().is_some_and(is_out_of_service)
            });
        } else {
            let since = *self
                .missing
                .lock()
                .entry(key.name.clone())
                .or_insert_with(Instant::now);
            let wait = QUARANTINE.saturating_sub(since.elapsed());
            if !wait.is_zero() {
                return Ok(Next::After(wait));
            }

            if if_found(self.nodes.api().get_metadata(&key).await)?.is_some() {
                return Err(ApiError::Stale);
            }

            cause = Some(Condition::new(
                DISRUPTION_TARGET,
                true,
                "DeletionByPodGC",
                "PodGC: node no longer exists",
            ));
        }

        writes::all(
            pods.iter()
                .map(|pod| force_delete(&self.pods, pod, cause.clone()))
                .collect(),
        )
        .await
        .and(DONE)
    }
}

struct UnscheduledPods(Informer<Pod>);

impl Reconcile for UnscheduledPods {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Some(pod) = self.0.get(&key).filter(|pod| is_stuck_unbound(pod)) else {
            return DONE;
        };
        force_delete(&self.0, &pod, None).await.and(DONE)
    }
}

struct TerminatedPods {
    pods: Informer<Pod>,
    threshold: usize,
}

impl Reconcile for TerminatedPods {
    async fn reconcile(&self, _: Key) -> Outcome {
        self.pods.caught_up().await?;
        let mut ended = self.pods.find(&Pod::ENDED);
        ended.retain(|pod| !pod.metadata.is_deleting());

        // Evicted pods go first, then the oldest.
        ended.sort_by_key(|pod| {
            (
                !pod.termination.as_ref().is_some_and(|it| it.evicted),
                pod.metadata.creation_timestamp,
                pod.metadata.name.clone(),
            )
        });

        ended.truncate(ended.len().saturating_sub(self.threshold));
        writes::all(
            ended
                .iter()
                .map(|pod| force_delete(&self.pods, pod, None))
                .collect(),
        )
        .await
        .and(DONE)
    }
}
