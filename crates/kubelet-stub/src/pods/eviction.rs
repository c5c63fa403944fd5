//! Decides whether a simulated node is short of memory, and which pod it evicts.

use std::cmp::Reverse;
use std::sync::Arc;

use skiff_meta::Quantity;
use skiff_runtime::Text;

use super::reported::Reason;
use super::{Pod, amount};

pub(super) const EVICTED: &str = "Evicted";

/// The kubelet's default for `memory.available`. What a node reserves includes it, so it is met
/// just when the pods use more than is allocatable.
const THRESHOLD: i64 = 100 << 20;

/// A pod that has not ended, with the bytes that each of its running containers uses.
pub(super) struct Candidate {
    pub(super) pod: Arc<Pod>,
    pub(super) usage: Vec<(Text, i64)>,
}

impl Candidate {
    fn used(&self) -> i64 {
        let each = self.usage.iter();
        each.fold(0, |sum, (_, bytes)| sum.saturating_add(*bytes))
    }

    fn excess(&self) -> i64 {
        let request = self
            .pod
            .spec
            .demand
            .iter()
            .find(|(name, _)| &**name == "memory");
        self.used()
            .saturating_sub(request.map_or(0, |(_, bytes)| *bytes))
    }
}

/// By how many bytes the pods use more than is allocatable, if they do.
pub(super) fn shortage(candidates: &[Candidate], allocatable: i64) -> Option<i64> {
    let used = candidates
        .iter()
        .map(Candidate::used)
        .fold(0, i64::saturating_add);
    Some(used.saturating_sub(allocatable)).filter(|shortage| *shortage > 0)
}

/// First those that use more than they request, then by priority, then by how much more they use.
pub(super) fn victim(candidates: &[Candidate]) -> Option<&Candidate> {
    let evictable = candidates
        .iter()
        .filter(|it| !it.pod.spec.is_critical() && !it.usage.is_empty());

    evictable.min_by_key(|it| {
        let excess = it.excess();
        (
            excess <= 0,
            it.pod.spec.priority,
            Reverse(excess),
            it.pod.metadata.key(),
        )
    })
}

/// What the pod's status and its Event say.
pub(super) fn reason(victim: &Candidate, shortage: i64) -> Reason {
    let available = kibibytes((THRESHOLD - shortage).max(0));
    let mut message = format!(
        "The node was low on resource: memory. Threshold quantity: {}, available: {available}. ",
        kibibytes(THRESHOLD)
    );

    for (name, used) in &victim.usage {
        let container = victim.pod.spec.container(name);
        let request = container.and_then(|it| it.resources.requests.get("memory"));
        let request = request.map_or("0", |request| request);

        if *used > amount("memory", request) {
            message += &format!(
                "Container {name} was using {}, request is {request}, has larger consumption of memory. ",
                kibibytes(*used)
            );
        }
    }

    Reason::new(EVICTED, message)
}

fn kibibytes(bytes: i64) -> String {
    let text = format!("{}Ki", bytes >> 10);
    Quantity::canonical(&text).map(String::from).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn candidate(name: &str, priority: i32, request: &str, gibibytes: i64) -> Candidate {
        let container = json!({"name": "main", "resources": {"requests": {"memory": request}}});
        let pod = json!({"metadata": {"name": name}, "spec": {"priority": priority, "containers": [container]}});
        Candidate {
            pod: Arc::new(serde_json::from_value(pod).unwrap()),
            usage: vec![("main".into(), gibibytes << 30)],
        }
    }

    #[test]
    fn pods_go_in_the_kubelets_order() {
        let mut left = vec![
            candidate("critical", 2_000_000_000, "0", 9),
            candidate("within", -5, "8Gi", 8),
            candidate("important", 10, "0", 7),
            candidate("little-over", 0, "4Gi", 5),
            candidate("far-over", 0, "1Gi", 3),
        ];
        assert_eq!(shortage(&left, 32 << 30), None);
        assert_eq!(shortage(&left, 31 << 30), Some(1 << 30));
        assert_eq!(
            &*reason(&left[4], 1 << 20).message,
            "The node was low on resource: memory. Threshold quantity: 100Mi, available: 99Mi. \
             Container main was using 3Gi, request is 1Gi, has larger consumption of memory. "
        );

        let mut order = Vec::new();
        while let Some(name) = victim(&left).map(|it| it.pod.metadata.name.clone()) {
            left.retain(|it| it.pod.metadata.name != name);
            order.push(name.to_string());
        }
        assert_eq!(order, ["far-over", "little-over", "important", "within"]);
    }
}
