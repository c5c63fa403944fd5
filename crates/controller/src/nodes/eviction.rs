//! Deletes the pods that do not tolerate, or no longer tolerate, a `NoExecute` taint of their node.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use skiff_chance::HashMap;
use skiff_clock::Instant;
use skiff_release::Release;
use skiff_runtime::resources::PODS;
use skiff_runtime::{Condition, Event, Informer, Key, Next, Queue, Recorder, Term, Text, if_found};

use crate::manager::{DONE, Manager, Outcome, Reconcile, keys};
use crate::model::{DISRUPTION_TARGET, Node, Pod};

pub(crate) fn start(manager: &mut Manager) {
    let queue = Queue::default();
    let pods = manager.informer::<Pod>();
    let nodes = manager.informer::<Node>();
    let lookup = pods.clone();
    let is_tainted = |node: &Node| node.no_execute_taints().next().is_some();
    manager.watch_if(
        &queue,
        |old: &Node, new| old.no_execute_taints().ne(new.no_execute_taints()),
        move |node| {
            if is_tainted(node) {
                keys(lookup.find(&Term::Node(node.metadata.name.clone())))
            } else {
                Vec::new()
            }
        },
    );

    let lookup = nodes.clone();
    manager.watch(&queue, move |pod: &Pod| {
        lookup
            .get(&Key::cluster(pod.node.clone()?))
            .filter(|node| is_tainted(node))
            .map(|_| pod.metadata.key())
    });

    let recorder = manager.recorder.named("taint-eviction-controller");
    manager.run_workers(
        "eviction of",
        32,
        queue,
        Controller {
            release: manager.release,
            pods,
            nodes,
            recorder,
            timers: Mutex::default(),
        },
    );
}

struct Controller {
    release: Release,
    pods: Informer<Pod>,
    nodes: Informer<Node>,
    recorder: Recorder,
    /// The uid of each pod whose time is running, and since when.
    timers: Mutex<HashMap<Key, (Text, Instant)>>,
}

/// For how long the pod may stay; `None` for ever.
fn toleration_time(pod: &Pod, node: &Node, release: Release) -> Option<Duration> {
    let seconds = |taint| {
        pod.tolerations
            .iter()
            .find(|toleration| toleration.works_in(release) && toleration.tolerates(taint))
            .map_or(Some(0), |it| it.seconds)
    };
    node.no_execute_taints()
        .filter_map(seconds)
        .min()
        .map(|seconds| Duration::from_secs(seconds.max(0).unsigned_abs()))
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.pods.caught_up().await?;
        let timer = self.timers.lock().remove(&key);
        let Some(pod) = self
            .pods
            .get(&key)
            .filter(|pod| !pod.metadata.is_deleting())
        else {
            return DONE;
        };

        let tainted_since = timer
            .filter(|(uid, _)| *uid == pod.metadata.uid)
            .map(|(_, since)| since);
        let record = |what| {
            self.recorder.record(
                &PODS,
                &pod.metadata,
                Event::normal("TaintManagerEviction", format!("{what} Pod {key}")),
            )
        };

        let node = pod
            .node
            .clone()
            .and_then(|name| self.nodes.get(&Key::cluster(name)));
        let Some(toleration_time) =
            node.and_then(|node| toleration_time(&pod, &node, self.release))
        else {
            if tainted_since.is_some() {
                record("Cancelling deletion of");
            }
            return DONE;
        };

        let since = tainted_since.unwrap_or_else(Instant::now);
        self.timers
            .lock()
            .insert(key.clone(), (pod.metadata.uid.clone(), since));
        if let Some(wait) = toleration_time
            .checked_sub(since.elapsed())
            .filter(|wait| !wait.is_zero())
        {
            return Ok(Next::After(wait));
        }

        let condition = Condition::new(
            DISRUPTION_TARGET,
            true,
            "DeletionByTaintManager",
            "Taint manager: deleting due to NoExecute taint",
        );
        super::set_pod_condition(self.pods.api(), &pod, condition, Value::Null).await?;

        if_found(self.pods.api().delete(&pod.metadata, json!({})).await)?;
        record("Marking for deletion");
        self.timers.lock().remove(&key);
        DONE
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn the_least_tolerated_taint_decides() {
        let taints = [("a", "NoExecute"), ("b", "NoExecute"), ("c", "NoSchedule")]
            .map(|(key, effect)| json!({"key": key, "effect": effect}));
        let node = fixture(json!({}), json!({"spec": {"taints": taints}}));
        for (tolerations, expected) in [
            (json!([{"key": "a"}]), Some(0)),
            (json!([{"key": "a"}, {"key": "b"}]), None),
            (
                json!([{"key": "a"}, {"key": "b", "tolerationSeconds": 7}]),
                Some(7),
            ),
            (
                json!([{"key": "a", "tolerationSeconds": 3}, {"operator": "Exists", "tolerationSeconds": 7}]),
                Some(3),
            ),
            (
                json!([{"operator": "Exists", "tolerationSeconds": -1}]),
                Some(0),
            ),
        ] {
            let pod = fixture(json!({}), json!({"spec": {"tolerations": tolerations}}));
            assert_eq!(
                toleration_time(&pod, &node, Release::default()),
                expected.map(Duration::from_secs),
                "{tolerations}"
            );
        }
    }

    #[test]
    fn a_comparison_tolerates_only_with_its_gate() {
        let taint = json!({"key": "level", "value": "5", "effect": "NoExecute"});
        let node = fixture(json!({"spec": {"taints": [taint]}}), json!({}));
        let toleration = json!({"key": "level", "operator": "Gt", "value": "3"});
        let pod = fixture(json!({"spec": {"tolerations": [toleration]}}), json!({}));

        for (is_on, expected) in [(true, None), (false, Some(Duration::ZERO))] {
            let release = Release::default().with(
                skiff_release::Gate::TaintTolerationComparisonOperators,
                is_on,
            );
            assert_eq!(toleration_time(&pod, &node, release), expected);
        }
    }
}
