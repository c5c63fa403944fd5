//! Keeps each ReplicaSet and ReplicationController at its number of pods.

mod ranking;
mod status;

use std::sync::Arc;

use skiff_release::{Gate, Release};
use skiff_runtime::{Informer, Key, Term, Time};

use self::status::Failure;
use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::model::{Pod, ReplicaSet, ReplicationController};
use crate::ownership::{self, Owner};
use crate::pod_control::{self, BURST, PodControl};
use crate::writes;

pub(crate) trait Replicated: Owner {
    const COMPONENT: &str;
    /// Whether its status has `terminatingReplicas`.
    const COUNTS_TERMINATING: bool;

    fn set(&self) -> &ReplicaSet;
}

impl Replicated for ReplicaSet {
    const COMPONENT: &str = "replicaset-controller";
    const COUNTS_TERMINATING: bool = true;

    fn set(&self) -> &ReplicaSet {
        self
    }
}

impl Replicated for ReplicationController {
    const COMPONENT: &str = "replication-controller";
    const COUNTS_TERMINATING: bool = false;

    fn set(&self) -> &ReplicaSet {
        self
    }
}

pub(crate) fn start<S: Replicated>(manager: &mut Manager) {
    let queue = manager.queue_for::<S>();
    ownership::watch::<S, Pod>(manager, &queue);
    let controller = Controller::<S> {
        release: manager.release,
        sets: manager.informer(),
        pods: PodControl::new(manager, S::COMPONENT),
    };
    manager.run_workers(S::COMPONENT, 16, queue, controller);
}

struct Controller<S> {
    release: Release,
    sets: Informer<S>,
    pods: PodControl,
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

impl<S: Replicated> Reconcile for Controller<S> {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.pods.cache.caught_up().await?;
        self.sets.caught_up().await?;
        let Some(owner) = self.sets.get(&key) else {
            return DONE;
        };
        let Some(pods) =
            ownership::claim(&*owner, &self.sets, &self.pods.cache, Pod::is_active).await?
        else {
            return DONE;
        };

        let set = owner.set();
        // Counted before any deletion, so that no pod is both a replica and terminating.
        let terminating = self.count_terminating(set);
        let (reason, outcome) = match plan_scaling(set, pods.len()) {
            Scaling::Settled => ("", Ok(())),
            Scaling::Create(count) => {
                let pod = pod_control::pod_from_template(&*owner, &set.spec.template);
                (
                    "FailedCreate",
                    self.pods.create(&*owner, &vec![&pod; count]).await,
                )
            }
            Scaling::Delete(count) => {
                let related = self.related_pods(set);
                let victims =
                    ranking::least_valuable(&pods, &related, count, self.release, Time::now());
                ("FailedDelete", self.pods.delete(&*owner, &victims).await)
            }
        };

        let failure = match outcome {
            Err(error) if error.is_outage() => return Err(error),
            other => other.err().map(|error| Failure { reason, error }),
        };

        let (mut status, recheck) = status::observe(set, &pods, failure.as_ref(), Time::now());
        status.terminating_replicas = terminating;
        if status != set.status {
            writes::status_by_uid(self.sets.api(), &set.metadata, &status).await?;
        }
        if let Some(Failure { error, .. }) = failure {
            return Err(error);
        }

        if plan_scaling(set, pods.len()) == Scaling::Settled {
            pod_control::throttle(pods.len()).await;
        }
        Ok(recheck.into())
    }
}

impl<S: Replicated> Controller<S> {
    fn count_terminating(&self, set: &ReplicaSet) -> Option<i64> {
        let is_terminating = |pod: &Pod| {
            pod.metadata.is_deleting()
                && !pod.has_ended()
                && set.spec.selector.matches(&pod.metadata.labels)
        };

        let is_counted = S::COUNTS_TERMINATING
            && self
                .release
                .on(Gate::DeploymentReplicaSetTerminatingReplicas);
        is_counted.then(|| {
            let own = Term::Controller(set.metadata.uid.clone());
            self.pods.cache.count_if(&own, is_terminating) as i64
        })
    }

    /// The pods of this set and of the others under the same owner.
    fn related_pods(&self, set: &ReplicaSet) -> Vec<Arc<Pod>> {
        let siblings = set
            .metadata
            .controller()
            .map(|owner| self.sets.find(&Term::Controller(owner.uid.clone())));
        let siblings = siblings
            .into_iter()
            .flatten()
            .map(|sibling| sibling.meta().uid.clone());
        let uids = siblings
            .filter(|uid| *uid != set.metadata.uid)
            .chain([set.metadata.uid.clone()]);

        uids.flat_map(|uid| self.pods.cache.find(&Term::Controller(uid)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn scaling_closes_the_gap_in_bounded_turns() {
        let deleting = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
        for (changes, active, expected) in [
            (json!({}), 3, Scaling::Settled),
            (json!({}), 1, Scaling::Create(2)),
            (json!({}), 4, Scaling::Delete(1)),
            (
                json!({"spec": {"replicas": 9000}}),
                0,
                Scaling::Create(BURST),
            ),
            (deleting, 0, Scaling::Settled),
        ] {
            assert_eq!(
                plan_scaling(&fixture(json!({"spec": {"replicas": 3}}), changes), active),
                expected
            );
        }
    }
}
