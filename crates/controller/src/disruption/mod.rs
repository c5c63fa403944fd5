//! Keeps the status of each PodDisruptionBudget, which evictions draw on.

mod budget;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use skiff_chance::HashMap;
use skiff_runtime::{
    ApiError, Condition, Event, Informer, Key, Next, OwnerReference, Queue, Recorder, Text, Time,
};

use self::budget::{Budget, DELETION_TIMEOUT};
use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched};
use crate::model::{DISRUPTION_TARGET, Deployment, Pod, ReplicaSet, StatefulSet};
use crate::scale::Scales;
use crate::{matching, nodes, ownership, pod_control, writes};

/// An owner without a scale may get one, and nothing would tell.
const RETRY: Duration = Duration::from_secs(30);

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<Budget>();
    let budgets = manager.informer::<Budget>();
    let lookup = budgets.clone();
    manager.watch(&queue, move |pod: &Pod| {
        matching::selecting(&lookup, &pod.metadata)
    });

    let controller = Controller {
        budgets,
        pods: manager.informer(),
        replica_sets: manager.informer(),
        deployments: manager.informer(),
        stateful_sets: manager.informer(),
        scales: Scales::new(&manager.connection),
        recorder: manager.recorder.named("controllermanager"),
    };
    manager.run_workers("PodDisruptionBudget", 8, queue, controller);

    let queue = Queue::default();
    let pods = manager.informer();
    manager.watch(&queue, |pod: &Pod| {
        pod.disruption_target_since.map(|_| pod.metadata.key())
    });
    manager.run_workers("disruption of", 4, queue, StaleConditionCleaner(pods));
}

struct Controller {
    budgets: Informer<Budget>,
    pods: Informer<Pod>,
    replica_sets: Informer<ReplicaSet>,
    deployments: Informer<Deployment>,
    stateful_sets: Informer<StatefulSet>,
    scales: Scales,
    recorder: Recorder,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        tokio::join!(
            self.pods.synced(),
            self.replica_sets.synced(),
            self.deployments.synced()
        );
        self.budgets.caught_up().await?;
        let Some(budget) = self.budgets.get(&key) else {
            return DONE;
        };

        let pods = matching::selected(&self.pods, &*budget);
        let now = Time::now();
        let mut events = Vec::from_iter(
            pods.is_empty()
                .then(|| Event::normal("NoPods", "No matching pods found")),
        );
        if budget.needs_scale() && pods.iter().any(|pod| pod.metadata.controller().is_none()) {
            let advice = "Some selected pods have no controller, so the budget cannot count them; give spec.minAvailable as a number";
            events.push(Event::warning("UnmanagedPods", advice));
        }

        let scale = if budget.needs_scale() {
            self.total_scale(&pods).await
        } else {
            Ok(0)
        };
        let retry = scale.is_err().then_some(RETRY);

        let status = match scale {
            Ok(scale) => budget.observe(&pods, scale, now),
            Err(ScaleError::Outage(error)) => return Err(error),
            Err(ScaleError::Unknown(why)) => {
                events.push(Event::warning(
                    "CalculateExpectedPodCountFailed",
                    format!("Failed to calculate the number of expected pods: {why}"),
                ));
                budget.failed(&why, now)
            }
        };

        if status != budget.status {
            let mut patch = json!(status);
            patch["disruptedPods"] =
                writes::replacing(&budget.status.disrupted_pods, &status.disrupted_pods);
            // The guard keeps this from undoing an eviction that was granted meanwhile.
            writes::status(self.budgets.api(), &budget.metadata, &patch).await?;
            for event in events {
                self.recorder
                    .record(&Budget::RESOURCE, &budget.metadata, event)
            }
        }

        pod_control::throttle(pods.len()).await;
        let expiries = status
            .disrupted_pods
            .values()
            .filter_map(|time| now.until(time.plus(DELETION_TIMEOUT)));
        Ok(expiries.chain(retry).min().into())
    }
}

/// Why the expected number of pods is not known.
enum ScaleError {
    /// The server is away, so the budget stays as it is.
    Outage(ApiError),
    /// The budget allows no disruption, and says this.
    Unknown(String),
}

impl Controller {
    /// How many pods the controllers of these pods want.
    async fn total_scale(&self, pods: &[Arc<Pod>]) -> Result<i64, ScaleError> {
        let by_owner: HashMap<_, _> = pods
            .iter()
            .filter_map(|pod| {
                pod.metadata
                    .controller()
                    .map(|owner| (&owner.uid, (owner, pod)))
            })
            .collect();

        let mut scales = HashMap::default();
        for (owner, pod) in by_owner.into_values() {
            let key = Key::new(pod.metadata.namespace.clone(), owner.name.clone());
            let found = match self.cached_scale(owner, &key) {
                None => match self.scales.get(&owner.api_version, &owner.kind, &key).await {
                    Err(error) if error.is_outage() => return Err(ScaleError::Outage(error)),
                    Err(error) => return Err(ScaleError::Unknown(error.to_string())),
                    Ok(found) => found
                        .map(|(it, _)| (it.metadata.uid, it.spec.replicas))
                        .filter(|(uid, _)| *uid == owner.uid),
                },
                cached => cached,
            };

            let Some((uid, replicas)) = found else {
                return Err(ScaleError::Unknown(format!(
                    "{} {key} is gone, or does not implement the scale subresource",
                    owner.kind
                )));
            };

            scales.insert(uid, replicas);
        }

        Ok(scales.values().sum())
    }

    /// The sets of a Deployment count as that one Deployment.
    fn cached_scale(&self, owner: &OwnerReference, key: &Key) -> Option<(Text, i64)> {
        if let Some(set) = self
            .stateful_sets
            .get(key)
            .filter(|set| set.metadata.uid == owner.uid)
        {
            return Some((owner.uid.clone(), set.spec.replicas));
        }

        let set = self
            .replica_sets
            .get(key)
            .filter(|set| set.metadata.uid == owner.uid)?;
        let deployment = ownership::controller_key::<Deployment, _>(&set.metadata)
            .and_then(|key| self.deployments.get(&key));

        Some(
            deployment.map_or((owner.uid.clone(), set.spec.replicas), |it| {
                (it.metadata.uid.clone(), it.spec.replicas)
            }),
        )
    }
}

/// Withdraws the `DisruptionTarget` condition of a pod whose deletion never came.
struct StaleConditionCleaner(Informer<Pod>);

impl Reconcile for StaleConditionCleaner {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Some(pod) = self.0.get(&key).filter(|pod| pod.is_active()) else {
            return DONE;
        };
        let Some(since) = pod.disruption_target_since else {
            return DONE;
        };
        if let Some(wait) = Time::now().until(since.plus(DELETION_TIMEOUT)) {
            return Ok(Next::After(wait));
        }

        let condition = Condition::new(DISRUPTION_TARGET, false, "", "");
        nodes::set_pod_condition(self.0.api(), &pod, condition, Value::Null).await?;
        DONE
    }
}
