//! Works out a ReplicaSet's status from its pods.

use std::sync::Arc;
use std::time::Duration;

use skiff_runtime::{ApiError, Condition, Time};

use crate::model::{Pod, ReplicaSet, ReplicaSetStatus};

/// Why this sync could not make or delete a pod.
pub(super) struct Failure {
    pub(super) reason: &'static str,
    pub(super) error: ApiError,
}

/// The status, and how long it is until the next ready pod becomes available.
pub(super) fn observe(
    set: &ReplicaSet,
    pods: &[Arc<Pod>],
    failure: Option<&Failure>,
    now: Time,
) -> (ReplicaSetStatus, Option<Duration>) {
    let wait = set.spec.min_ready_seconds;
    let ready = || pods.iter().filter_map(|pod| pod.ready_since);
    let maturing = || {
        pods.iter()
            .filter_map(|pod| now.until(pod.available_at(wait, now)?))
    };

    let labelled = pods
        .iter()
        .filter(|pod| pod.metadata.labels.contains_all(&set.spec.template.labels));

    let mut conditions = set.status.conditions.clone();
    match failure {
        None => conditions.retain(|condition| &*condition.kind != "ReplicaFailure"),
        // Each refusal names another pod. Keeping the first keeps a status write from undoing the
        // back-off.
        Some(_) if Condition::holds(&conditions, "ReplicaFailure") => {}
        Some(Failure { reason, error }) => {
            conditions.push(
                Condition::new("ReplicaFailure", true, reason, &error.to_string())
                    .following(&[], now),
            );
        }
    }

    let status = ReplicaSetStatus {
        observed_generation: set.metadata.generation,
        replicas: pods.len() as i64,
        fully_labeled_replicas: labelled.count() as i64,
        ready_replicas: ready().count() as i64,
        available_replicas: (ready().count() - maturing().count()) as i64,
        terminating_replicas: None,
        conditions,
    };
    (status, maturing().min())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn pods_become_available_after_min_ready_seconds() {
        let pod = |status, since| {
            let ready =
                json!({"type": "Ready", "status": status, "lastTransitionTime": Time(since)});
            Arc::new(fixture(
                json!({}),
                json!({"status": {"conditions": [ready]}}),
            ))
        };
        let pods = [
            pod("True", 90),
            pod("True", 97),
            pod("True", 101),
            pod("False", 0),
        ];

        for (wait, available, recheck) in [(0, 3, None), (10, 1, Some(7)), (11, 0, Some(1))] {
            let set = fixture(json!({}), json!({"spec": {"minReadySeconds": wait}}));
            let (status, next) = observe(&set, &pods, None, Time(100));
            assert_eq!(
                (
                    status.replicas,
                    status.ready_replicas,
                    status.available_replicas
                ),
                (4, 3, available)
            );
            assert_eq!(next, recheck.map(Duration::from_secs));
        }
    }

    #[test]
    fn replica_failure_comes_stays_and_goes() {
        let failure = |text: &str| Failure {
            reason: "FailedCreate",
            error: ApiError::Malformed(text.into()),
        };
        let mut set = ReplicaSet::default();
        set.status = observe(&set, &[], Some(&failure("first")), Time(1)).0;

        assert!(Condition::holds(&set.status.conditions, "ReplicaFailure"));
        assert_eq!(
            observe(&set, &[], Some(&failure("second")), Time(2)).0,
            set.status
        );
        assert_eq!(observe(&set, &[], None, Time(3)).0.conditions, []);
    }
}
