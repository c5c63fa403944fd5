//! Chooses which pods go when a set shrinks.

use std::cmp::Reverse;
use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_release::{Gate, Release};
use skiff_runtime::Time;

use crate::model::Pod;

/// The `count` pods whose loss matters least. `related_pods` are the pods that crowd a node, `pods`
/// among them.
pub(super) fn least_valuable(
    pods: &[Arc<Pod>],
    related_pods: &[Arc<Pod>],
    count: usize,
    release: Release,
    now: Time,
) -> Vec<Arc<Pod>> {
    let mut pods_per_node = HashMap::<_, usize>::default();
    for pod in related_pods.iter().filter(|pod| pod.is_active()) {
        *pods_per_node.entry(&pod.node).or_default() += 1;
    }

    // Ages count by order of magnitude, so that pods of about one age go in no particular order.
    let age = |since: Option<Time>| since.and_then(|since| (now.0 - since.0).checked_ilog2());
    let mut pods = pods.to_vec();
    pods.sort_by_cached_key(|pod| {
        (
            (pod.node.is_some(), pod.phase, pod.ready_since.is_some()),
            release
                .on(Gate::PodDeletionCost)
                .then(|| pod.deletion_cost()),
            Reverse(pods_per_node.get(&pod.node)),
            age(pod.ready_since),
            Reverse(pod.restarts),
            age(pod.metadata.creation_timestamp),
            pod.metadata.uid.clone(),
        )
    });

    pods.truncate(count);
    pods
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn the_least_valuable_pod_goes_first() {
        let ready =
            |since| json!([{"type": "Ready", "status": "True", "lastTransitionTime": Time(since)}]);
        let base = json!({"metadata": {"creationTimestamp": Time(0)}, "spec": {"nodeName": "a"},
            "status": {"phase": "Running", "conditions": ready(0)}});
        let pod = |uid, mut changes: serde_json::Value| {
            changes["metadata"]["uid"] = json!(uid);
            Arc::new(fixture::<Pod>(base.clone(), changes))
        };
        let ranked = [
            json!({"spec": {"nodeName": null}}),
            json!({"status": {"phase": "Pending"}}),
            json!({"status": {"conditions": []}}),
            json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}}),
            json!({"status": {"conditions": ready(990)}}),
            json!({"status": {"containerStatuses": [{"restartCount": 2}]}}),
            json!({"metadata": {"creationTimestamp": Time(900)}}),
            json!({}),
            json!({"spec": {"nodeName": "uncrowded"}}),
        ];

        let pods: Vec<_> = "987654321"
            .chars()
            .zip(ranked)
            .map(|(uid, changes)| pod(uid, changes))
            .collect();
        let chosen = least_valuable(&pods, &pods, 8, Release::default(), Time(1000));

        assert_eq!(
            chosen
                .iter()
                .map(|pod| &*pod.metadata.uid)
                .collect::<String>(),
            "98765432"
        );
    }

    #[test]
    fn the_deletion_cost_counts_only_with_its_gate() {
        let pods = [("a", "9"), ("b", "1")].map(|(uid, cost)| {
            let annotations = json!({"controller.kubernetes.io/pod-deletion-cost": cost});
            Arc::new(fixture::<Pod>(
                json!({"metadata": {"uid": uid, "annotations": annotations}}),
                json!({}),
            ))
        });

        for (is_on, expected) in [(true, "b"), (false, "a")] {
            let release = Release::default().with(Gate::PodDeletionCost, is_on);
            let victims = least_valuable(&pods, &pods, 1, release, Time(0));
            assert_eq!(&*victims[0].metadata.uid, expected);
        }
    }
}
