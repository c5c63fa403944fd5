//! The taints that stand for a node's conditions.

use skiff_meta::time::{self, Timestamp};
use skiff_rules::taints::Taint;
use skiff_runtime::{Condition, ConditionStatus, Time};

use crate::model::{NOT_READY_TAINT, Node, UNREACHABLE};

const TAINT_OF_CONDITION: [(&str, ConditionStatus, &str); 6] = [
    ("Ready", ConditionStatus::False, NOT_READY_TAINT),
    ("Ready", ConditionStatus::Unknown, UNREACHABLE),
    (
        "MemoryPressure",
        ConditionStatus::True,
        "node.kubernetes.io/memory-pressure",
    ),
    (
        "DiskPressure",
        ConditionStatus::True,
        "node.kubernetes.io/disk-pressure",
    ),
    (
        "PIDPressure",
        ConditionStatus::True,
        "node.kubernetes.io/pid-pressure",
    ),
    (
        "NetworkUnavailable",
        ConditionStatus::True,
        "node.kubernetes.io/network-unavailable",
    ),
];

/// Whether it has the taint that drives pods off a node that is not ready.
pub(super) fn has_eviction_taint(node: &Node) -> bool {
    node.no_execute_taints()
        .any(|taint| [NOT_READY_TAINT, UNREACHABLE].contains(&&*taint.key))
}

/// `None` if they are right as they are. A node that is not ready gets a `NoExecute` taint too if
/// it is to be `evicts`.
pub(super) fn corrected(node: &Node, evicts: bool, now: Time) -> Option<Vec<Taint>> {
    let has = |kind, status| {
        Condition::find(&node.status.conditions, kind).is_some_and(|found| found.status == status)
    };
    let no_schedule = TAINT_OF_CONDITION
        .iter()
        .map(|&(kind, status, key)| (key, "NoSchedule", has(kind, status)));

    let no_execute = TAINT_OF_CONDITION[..2]
        .iter()
        .map(|&(kind, status, key)| (key, "NoExecute", evicts && has(kind, status)));
    let mut taints = node.spec.taints.clone();

    let no_execute = no_execute.filter(|_| node.ready().is_some());
    let managed = no_schedule
        .chain([(Taint::UNSCHEDULABLE, "NoSchedule", node.spec.unschedulable)])
        .chain(no_execute);
    for (key, effect, wanted) in managed {
        let is_it = |taint: &Taint| *taint.key == *key && *taint.effect == *effect;
        if !wanted {
            taints.retain(|taint| !is_it(taint));
        } else if !taints.iter().any(is_it) {
            taints.push(Taint {
                key: key.into(),
                effect: effect.into(),
                time_added: Timestamp::from_second(now.0)
                    .ok()
                    .map(|now| time::format(now).into()),
                ..Taint::default()
            });
        }
    }

    (taints != node.spec.taints).then_some(taints)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn taints_follow_conditions() {
        let taints = ["mine", NOT_READY_TAINT].map(Taint::no_schedule);
        for (ready, cordoned, evicts, expected) in [
            ("False", false, false, None),
            ("True", false, true, Some("mine")),
            ("True", true, false, Some("mine unschedulable")),
            ("Unknown", false, false, Some("mine unreachable")),
            ("False", false, true, Some("mine not-ready not-ready!")),
        ] {
            let node = fixture(
                json!({"spec": {"taints": taints, "unschedulable": cordoned}}),
                json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}),
            );
            let word = |taint: &Taint| {
                taint.key.replace("node.kubernetes.io/", "")
                    + if &*taint.effect == "NoExecute" {
                        "!"
                    } else {
                        ""
                    }
            };

            let words = corrected(&node, evicts, Time(0))
                .map(|taints| taints.iter().map(word).collect::<Vec<_>>().join(" "));
            assert_eq!(words.as_deref(), expected, "{ready}");
        }
    }
}
