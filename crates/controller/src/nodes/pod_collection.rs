//! Removes the pods that no kubelet will finish off, and the oldest ended ones once there are too many.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::json;
use skiff_runtime::{ApiError, Condition, Informer, Key, Next, Queue, Term, Text, if_found};
use tokio::time::Instant;

use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::model::{DISRUPTION_TARGET, Node, Pod};
use crate::writes;

/// A node may be registering anew, or its pods may have been made just before it.
const QUARANTINE: Duration = Duration::from_secs(40);
/// Pods that end together share one round.
const GATHER: Duration = Duration::from_secs(1);

pub(crate) fn start(manager: &mut Manager) {
    let pods = manager.informer::<Pod>();
    let nodes = manager.informer::<Node>();
    let queue = manager.queue_of::<Node>();
    let finder = nodes.clone();
    manager.wake(&queue, move |pod: &Pod| {
        let node = Key::cluster(pod.node.clone()?);
        finder
            .get(&node)
            .is_none_or(|node| is_out_of_service(&node))
            .then_some(node)
    });
    manager.work(
        "pods of node",
        4,
        queue,
        Abandoned {
            pods: pods.clone(),
            nodes,
            missing: Mutex::default(),
        },
    );

    let queue = Queue::default();
    manager.wake(&queue, |pod: &Pod| {
        is_stuck_unbound(pod).then(|| pod.metadata.key())
    });
    manager.work("unbound pod", 8, queue, Unbound(pods.clone()));

    let queue = Queue::default();
    let threshold = manager.options.terminated_pod_threshold;
    let wake = queue.clone();
    let counter = pods.clone();
    manager.feed::<Pod>().on_touch(move |pod| {
        if threshold > 0 && pod.has_ended() && counter.count(&Pod::ENDED) > threshold {
            wake.add_after(Key::cluster("ended pods"), GATHER);
        }
    });
    manager.work("collection of", 1, queue, Surplus { pods, threshold });
}

fn is_out_of_service(node: &Node) -> bool {
    !node.is_ready()
        && node
            .spec
            .taints
            .iter()
            .any(|taint| &*taint.key == "node.kubernetes.io/out-of-service")
}

/// Such a pod is held only by finalizers, whose owners wait for it to end.
fn is_stuck_unbound(pod: &Pod) -> bool {
    pod.node.is_none() && pod.metadata.is_deleting() && !pod.has_ended()
}

/// Declares the pod failed, unless it has ended, and deletes it at once.
async fn finish_off(
    pods: &Informer<Pod>,
    pod: &Pod,
    cause: Option<Condition>,
) -> Result<(), ApiError> {
    let failed = json!({"phase": "Failed", "observedGeneration": pod.metadata.generation});
    match cause {
        _ if pod.has_ended() => {}
        Some(cause) => super::mark_pod(pods.api(), pod, cause, failed).await?,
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

struct Abandoned {
    pods: Informer<Pod>,
    nodes: Informer<Node>,
    /// Since when each node that pods name has been missing.
    missing: Mutex<HashMap<Text, Instant>>,
}

impl Reconcile for Abandoned {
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
            if let Some(wait) = QUARANTINE.checked_sub(since.elapsed()) {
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
                .map(|pod| finish_off(&self.pods, pod, cause.clone()))
                .collect(),
        )
        .await
        .and(DONE)
    }
}

struct Unbound(Informer<Pod>);

impl Reconcile for Unbound {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Some(pod) = self.0.get(&key).filter(|pod| is_stuck_unbound(pod)) else {
            return DONE;
        };
        finish_off(&self.0, &pod, None).await.and(DONE)
    }
}

struct Surplus {
    pods: Informer<Pod>,
    threshold: usize,
}

impl Reconcile for Surplus {
    async fn reconcile(&self, _: Key) -> Outcome {
        self.pods.caught_up().await?;
        let mut ended = self.pods.find(&Pod::ENDED);
        ended.retain(|pod| !pod.metadata.is_deleting());
        ended.sort_by_key(|pod| {
            (
                !pod.ending.as_ref().is_some_and(|it| it.evicted),
                pod.metadata.creation_timestamp,
                pod.metadata.name.clone(),
            )
        });
        ended.truncate(ended.len().saturating_sub(self.threshold));
        writes::all(
            ended
                .iter()
                .map(|pod| finish_off(&self.pods, pod, None))
                .collect(),
        )
        .await
        .and(DONE)
    }
}
