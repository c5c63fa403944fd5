//! Runs one pod of each DaemonSet on every node that fits: carries out what `plan` decides.

mod model;
mod plan;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_chance::HashMap;
use skiff_clock::Instant;
use skiff_release::Release;
use skiff_runtime::{ApiError, Backoff, Event, Informer, Key, Recent, Text, Time};

use self::model::DaemonSet;
use self::plan::{NodePods, Plan, Planner};
use crate::history::{History, REVISION_LABEL, Revision, Revisions};
use crate::manager::{DONE, Manager, Outcome, Reconcile, keys};
use crate::model::{Node, Phase, Pod};
use crate::pod_control::{self, BURST, PodControl};
use crate::{ownership, writes};

/// Between two replacements of a failed pod on one node.
const RETRY: Backoff = Backoff {
    first: Duration::from_secs(1),
    limit: Duration::from_secs(900),
};

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<DaemonSet>();
    let sets = manager.informer::<DaemonSet>();
    ownership::watch::<DaemonSet, Pod>(manager, &queue);

    let lookup = sets.clone();
    let moves_pods = |old: &Node, new: &Node| {
        old.metadata.labels != new.metadata.labels || old.spec.taints != new.spec.taints
    };
    manager.watch_if(&queue, moves_pods, move |_| keys(lookup.all()));

    let history = History::new::<DaemonSet>(manager, &queue);
    let pods = PodControl::new(manager, "daemonset-controller");
    let controller = Controller {
        release: manager.release,
        sets,
        nodes: manager.informer(),
        history,
        pods,
        failures: Mutex::new(Recent::new(8192)),
    };
    manager.run_workers("DaemonSet", 8, queue, controller);
}

struct Controller {
    release: Release,
    sets: Informer<DaemonSet>,
    nodes: Informer<Node>,
    history: History,
    pods: PodControl,
    failures: Mutex<Recent<BackoffKey, (u32, Instant)>>,
}

/// A set's uid and generation, and a node.
type BackoffKey = (Text, i64, Text);

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.nodes.synced().await;
        self.pods.cache.caught_up().await?;
        self.sets.caught_up().await?;
        let Some(set) = self.sets.get(&key) else {
            return DONE;
        };

        let set = &*set;
        let Some(Revisions { latest, older }) = self.history.revisions(set, &self.sets).await?
        else {
            return DONE;
        };
        let Some(pods) = ownership::claim(set, &self.sets, &self.pods.cache, |_| true).await?
        else {
            return DONE;
        };

        let hash = latest
            .metadata
            .labels
            .get(REVISION_LABEL)
            .unwrap_or_default();
        let now = Time::now();

        let (nodes, without_node) = self.group_by_node(set, &pods);
        let planner = Planner {
            set,
            hash,
            nodes: &nodes,
            now,
        };
        let Plan {
            create,
            mut delete,
            replace,
        } = planner.plan();

        delete.extend(without_node);
        let mut waits: Vec<_> = pods
            .iter()
            .filter_map(|pod| now.until(pod.available_at(set.spec.min_ready_seconds, now)?))
            .collect();
        for (node, pod) in replace {
            match self.wait_to_replace(set, node, &pod) {
                Some(wait) => waits.push(wait),
                None => delete.push(pod),
            }
        }

        delete.truncate(BURST);
        let manifests: Vec<_> = create
            .iter()
            .take(BURST)
            .map(|node| set.pod(hash, node))
            .collect();
        let created = self.pods.create(set, &manifests).await;

        let deleted = self.pods.delete(set, &delete).await;

        // The status is written even if some of that has failed.
        let status = planner.status();
        if status != set.status {
            writes::status_by_uid(self.sets.api(), &set.metadata, &status).await?;
        }

        created.and(deleted)?;

        self.trim_history(set, &older, &pods).await?;
        pod_control::throttle(nodes.len()).await;
        Ok(waits.into_iter().min().into())
    }
}

impl Controller {
    /// Every node, and the unbound pods whose node is gone. The pod garbage collector takes care of
    /// bound ones.
    fn group_by_node(&self, set: &DaemonSet, pods: &[Arc<Pod>]) -> (Vec<NodePods>, Vec<Arc<Pod>>) {
        let mut by_node = HashMap::<_, Vec<_>>::default();
        for pod in pods {
            if let Some(node) = pod.node.as_ref().or(pod.pinned_to.as_ref()) {
                by_node.entry(node).or_default().push(pod.clone());
            }
        }

        let placement = set.placement(self.release);
        let on_node = |node: &Arc<Node>| {
            let mut pods = by_node.remove(&node.metadata.name).unwrap_or_default();
            pods.sort_by_key(|pod| {
                (
                    pod.node.is_none(),
                    pod.metadata.creation_timestamp,
                    pod.metadata.name.clone(),
                )
            });
            NodePods {
                node: node.metadata.name.clone(),
                eligibility: placement.eligibility(node),
                pods,
            }
        };

        let nodes = self.nodes.all().iter().map(on_node).collect();
        (
            nodes,
            by_node
                .into_values()
                .flatten()
                .filter(|pod| pod.node.is_none() && !pod.metadata.is_deleting())
                .collect(),
        )
    }

    async fn trim_history(
        &self,
        set: &DaemonSet,
        older: &[Arc<Revision>],
        pods: &[Arc<Pod>],
    ) -> Result<(), ApiError> {
        let is_used = |hash| {
            pods.iter()
                .any(|pod| pod.metadata.labels.get(REVISION_LABEL) == hash)
        };
        let unused: Vec<_> = older
            .iter()
            .map(|it| &**it)
            .filter(|it| !is_used(it.metadata.labels.get(REVISION_LABEL)))
            .collect();

        // Unlike a StatefulSet's, the revisions that pods still use count against the limit.
        let limit = set
            .spec
            .revision_history_limit
            .saturating_sub(older.len() - unused.len());
        self.history.trim(unused, limit).await
    }

    /// `None` if the ended pod may go now.
    fn wait_to_replace(&self, set: &DaemonSet, node: Text, pod: &Pod) -> Option<Duration> {
        let subject = format!("daemon pod {} on node {node}", pod.metadata.key());
        if pod.phase == Phase::Succeeded {
            self.pods.record(
                set,
                Event::normal(
                    "SucceededDaemonPod",
                    format!("Found succeeded {subject}, will try to delete it"),
                ),
            );
            return None;
        }

        let now = Instant::now();
        let mut failures = self.failures.lock();
        let (count, due) = failures.entry(
            (set.metadata.uid.clone(), set.metadata.generation, node),
            || (0, now),
        );
        if *due > now {
            return Some(*due - now);
        }

        *count = if now - *due > RETRY.limit {
            1
        } else {
            count.saturating_add(1)
        };
        *due = now + RETRY.after(*count);

        self.pods.record(
            set,
            Event::warning(
                "FailedDaemonPod",
                format!("Found failed {subject}, will try to kill it"),
            ),
        );

        None
    }
}
