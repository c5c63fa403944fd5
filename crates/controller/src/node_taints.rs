//! Keeps a node's `NoSchedule` taints in step with its conditions, which opens a new node to pods once it is Ready.

use serde_json::json;
use skiff_runtime::{ApiError, Condition, Informer, Key, Next, Queue, Taint, Truth};

use crate::Manager;
use crate::model::Node;

const TAINT_OF_CONDITION: [(&str, Truth, &str); 6] = [
    ("Ready", Truth::False, "node.kubernetes.io/not-ready"),
    ("Ready", Truth::Unknown, "node.kubernetes.io/unreachable"),
    ("MemoryPressure", Truth::True, "node.kubernetes.io/memory-pressure"),
    ("DiskPressure", Truth::True, "node.kubernetes.io/disk-pressure"),
    ("PIDPressure", Truth::True, "node.kubernetes.io/pid-pressure"),
    ("NetworkUnavailable", Truth::True, "node.kubernetes.io/network-unavailable"),
];

pub(crate) fn start(manager: &mut Manager) {
    let (queue, nodes) = (Queue::default(), manager.nodes.informer());
    let wake = queue.clone();
    manager.nodes.on_touch(move |node| wake.add(node.metadata.key()));
    manager.tasks.spawn(async move { queue.work("taints of node", 32, |key| reconcile(key, &nodes)).await });
}

async fn reconcile(key: Key, nodes: &Informer<Node>) -> Result<Next, ApiError> {
    if let Some(node) = nodes.get(&key)
        && let Some(taints) = corrected_taints(&node)
    {
        let metadata = json!({"resourceVersion": node.metadata.resource_version});
        nodes.api().patch(&key, &json!({"metadata": metadata, "spec": {"taints": taints}})).await?;
    }
    Ok(Next::OnChange)
}

/// `None` if they are right as they are.
fn corrected_taints(node: &Node) -> Option<Vec<Taint>> {
    // A node that has not reported yet keeps the taint that admission gave it.
    Condition::find(&node.status.conditions, "Ready")?;
    let has = |kind, status| Condition::find(&node.status.conditions, kind).is_some_and(|found| found.status == status);
    let rules = TAINT_OF_CONDITION.iter().map(|&(kind, status, key)| (key, has(kind, status)));
    let mut taints = node.spec.taints.clone();
    for (key, wanted) in rules.chain([(Taint::UNSCHEDULABLE, node.spec.unschedulable)]) {
        let is_it = |taint: &Taint| *taint.key == *key && &*taint.effect == "NoSchedule";
        if !wanted {
            taints.retain(|taint| !is_it(taint));
        } else if !taints.iter().any(is_it) {
            taints.push(Taint::no_schedule(key));
        }
    }
    (taints != node.spec.taints).then_some(taints)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn taints_follow_conditions() {
        let ready = |status| json!({"conditions": [{"type": "Ready", "status": status}]});
        let taints = ["mine", "node.kubernetes.io/not-ready"].map(Taint::no_schedule);
        for (changes, expected) in [
            (json!({}), None),
            (json!({"status": ready("False")}), None),
            (json!({"status": ready("True")}), Some("mine")),
            (json!({"status": ready("Unknown")}), Some("mine node.kubernetes.io/unreachable")),
            (
                json!({"status": ready("True"), "spec": {"unschedulable": true}}),
                Some("mine node.kubernetes.io/unschedulable"),
            ),
        ] {
            let taints = corrected_taints(&fixture(json!({"spec": {"taints": taints}}), changes.clone()));
            let keys = taints.map(|taints| taints.iter().map(|taint| &*taint.key).collect::<Vec<_>>().join(" "));
            assert_eq!(keys.as_deref(), expected, "{changes}");
        }
    }
}
