//! Keeps each ReplicaSet at its number of pods.

mod ranking;
mod status;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use skiff_runtime::resources::REPLICA_SETS;
use skiff_runtime::{ApiError, Event, Informer, Key, Next, Queue, Recorder, Term, Time, Written, if_found};

use self::status::Failure;
use crate::model::{Pod, ReplicaSet};
use crate::{Manager, ownership};

/// The most pods made or deleted in one turn, so that a huge set heeds changes to its spec on the way.
const BURST: usize = 500;
const IN_FLIGHT: usize = 64;
/// A turn visits every pod of its set. Resting in proportion lets one turn cover many events of a large set.
const REST_PER_POD: Duration = Duration::from_micros(10);

pub(crate) fn start(manager: &mut Manager) {
    let queue = Queue::default();
    ownership::watch(&mut manager.replica_sets, &mut manager.pods, &queue);
    let controller = Controller {
        sets: manager.replica_sets.informer(),
        pods: manager.pods.informer(),
        recorder: manager.recorder.named("replicaset-controller"),
    };
    manager.tasks.spawn(async move { queue.work("ReplicaSet", 16, |key| controller.reconcile(key)).await });
}

struct Controller {
    sets: Informer<ReplicaSet>,
    pods: Informer<Pod>,
    recorder: Recorder,
}

#[derive(Debug, PartialEq)]
enum Scaling {
    Settled,
    Create(usize),
    Delete(usize),
}

fn plan_scaling(set: &ReplicaSet, active: usize) -> Scaling {
    let wanted = usize::try_from(set.spec.replicas).unwrap_or(0);
    match active.abs_diff(wanted).min(BURST) {
        _ if set.metadata.is_deleting() => Scaling::Settled,
        0 => Scaling::Settled,
        count if active < wanted => Scaling::Create(count),
        count => Scaling::Delete(count),
    }
}

/// Batches of 1, 2, 4 and so on: if pods are being refused, only the first is sent.
fn slow_start(mut left: usize) -> impl Iterator<Item = usize> {
    let sizes = std::iter::successors(Some(1), |size| Some(IN_FLIGHT.min(size * 2)));
    sizes.map_while(move |size| {
        let size = left.min(size);
        left -= size;
        (size > 0).then_some(size)
    })
}

impl Controller {
    async fn reconcile(&self, key: Key) -> Result<Next, ApiError> {
        self.pods.caught_up().await?;
        self.sets.caught_up().await?;
        let Some(set) = self.sets.get(&key) else { return Ok(Next::OnChange) };
        let Some(pods) = ownership::claim(&*set, &self.sets, &self.pods, Pod::is_active).await? else {
            return Ok(Next::OnChange);
        };
        let failure = match plan_scaling(&set, pods.len()) {
            Scaling::Settled => None,
            Scaling::Create(count) => self.create(&set, count).await.err().map(|error| ("FailedCreate", error)),
            Scaling::Delete(count) => self.delete(&set, &pods, count).await.err().map(|error| ("FailedDelete", error)),
        };
        let failure = match failure {
            Some((_, error)) if error.is_outage() => return Err(error),
            other => other.map(|(reason, error)| Failure { reason, error }),
        };
        let (status, recheck) = status::observe(&set, &pods, failure.as_ref(), Time::now());
        if status != set.status {
            let patch = json!({"metadata": {"uid": set.metadata.uid}, "status": status});
            self.sets.api().patch_status(&key, &patch).await?;
        }
        if let Some(Failure { error, .. }) = failure {
            return Err(error);
        }
        if pods.len() > BURST / 2 && plan_scaling(&set, pods.len()) == Scaling::Settled {
            tokio::time::sleep(REST_PER_POD.saturating_mul(pods.len() as u32)).await;
        }
        Ok(recheck.into())
    }

    async fn create(&self, set: &ReplicaSet, count: usize) -> Result<(), ApiError> {
        let pod = pod_of(set);
        for size in slow_start(count) {
            let batch = (0..size).map(|_| self.pods.api().create(&set.metadata.namespace, &pod));
            let outcomes = join_all(batch).await;
            if outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(ApiError::is_namespace_terminating)) {
                return Ok(());
            }
            self.record(set, outcomes, |outcome| match outcome {
                Ok(Written { name, .. }) => Event::normal("SuccessfulCreate", format!("Created pod: {name}")),
                Err(error) => Event::warning("FailedCreate", format!("Error creating: {error}")),
            })?;
        }
        Ok(())
    }

    async fn delete(&self, set: &ReplicaSet, pods: &[Arc<Pod>], count: usize) -> Result<(), ApiError> {
        let victims = ranking::least_valuable(pods, &self.kin(set), count, Time::now());
        for batch in victims.chunks(IN_FLIGHT) {
            let outcomes = join_all(batch.iter().map(|pod| async {
                if_found(self.pods.api().delete(&pod.metadata, json!({})).await).map(|_| &pod.metadata.name)
            }));
            self.record(set, outcomes.await, |outcome| match outcome {
                Ok(name) => Event::normal("SuccessfulDelete", format!("Deleted pod: {name}")),
                Err(error) => Event::warning("FailedDelete", format!("Error deleting: {error}")),
            })?;
        }
        Ok(())
    }

    /// The pods of this set and of the others under the same Deployment.
    fn kin(&self, set: &ReplicaSet) -> Vec<Arc<Pod>> {
        let siblings = set.metadata.controller().map(|owner| self.sets.find(&Term::Controller(owner.uid.clone())));
        let siblings = siblings.into_iter().flatten().map(|sibling| sibling.metadata.uid.clone());
        let uids = siblings.filter(|uid| *uid != set.metadata.uid).chain([set.metadata.uid.clone()]);
        uids.flat_map(|uid| self.pods.find(&Term::Controller(uid))).collect()
    }

    /// Returns the first error.
    fn record<T>(
        &self,
        set: &ReplicaSet,
        outcomes: Vec<Result<T, ApiError>>,
        event: impl Fn(&Result<T, ApiError>) -> Event,
    ) -> Result<(), ApiError> {
        for outcome in outcomes.iter().filter(|outcome| !outcome.as_ref().is_err_and(ApiError::is_outage)) {
            self.recorder.record(&REPLICA_SETS, &set.metadata, event(outcome));
        }
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
    }
}

fn pod_of(set: &ReplicaSet) -> Value {
    let template = set.spec.template.to_value();
    let name = &set.metadata.name;
    let metadata = json!({
        "generateName": if name.len() < 253 { format!("{name}-") } else { name.to_string() },
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        "finalizers": template["metadata"]["finalizers"],
        "ownerReferences": [set.metadata.as_controller(&REPLICA_SETS)],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn scaling_closes_the_gap_in_bounded_turns() {
        let deleting = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
        for (changes, active, expected) in [
            (json!({}), 3, Scaling::Settled),
            (json!({}), 1, Scaling::Create(2)),
            (json!({}), 4, Scaling::Delete(1)),
            (json!({"spec": {"replicas": 9000}}), 0, Scaling::Create(BURST)),
            (deleting, 0, Scaling::Settled),
        ] {
            assert_eq!(plan_scaling(&fixture(json!({"spec": {"replicas": 3}}), changes), active), expected);
        }
    }

    #[test]
    fn creation_starts_slowly() {
        assert_eq!(slow_start(200).collect::<Vec<_>>(), [1, 2, 4, 8, 16, 32, 64, 64, 9]);
    }
}
