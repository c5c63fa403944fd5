//! One attempt to place one pod: filter the nodes, score those that pass, or explain why none does.

use std::collections::BTreeMap;

use skiff_runtime::Text;

use crate::model::Pod;
use crate::plugins::{self, Misfit, Topology};
use crate::snapshot::Snapshot;

/// The search stops at this many fitting nodes, unless the pod prefers particular ones.
const SAMPLE: usize = 100;

pub(crate) struct Refusal {
    pub(crate) message: String,
    /// Whether a pod that comes or goes anywhere may change the answer.
    pub(crate) depends_on_pods: bool,
}

/// Returns the name of the best node.
pub(crate) fn place(pod: &Pod, snapshot: &mut Snapshot) -> Result<Text, Refusal> {
    let (start, total, rules) = (snapshot.random_start(), snapshot.node_count(), pod.needs.rules());
    if total == 0 {
        return Err(Refusal { message: "no nodes available to schedule pods".into(), depends_on_pods: false });
    }
    if let Some(feature) = pod.needs.unsupported {
        let message = format!("0/{total} nodes are available: pod uses {feature}, which skiff does not schedule yet.");
        return Err(Refusal { message, depends_on_pods: false });
    }
    let topology = Topology::survey(pod, snapshot);
    let mut misfits = BTreeMap::<Misfit<'_>, usize>::new();
    let fitting = snapshot.candidates(start).filter(|candidate| {
        plugins::filter(pod, &topology, *candidate, &mut |misfit| *misfits.entry(misfit).or_default() += 1)
    });
    let fitting: Vec<_> = fitting.take(if rules.preferred_nodes.is_empty() { SAMPLE } else { total }).collect();
    let scores = plugins::score(pod, snapshot, &fitting);
    // Of equals the last wins, and the order is random.
    if let Some((best, _)) = fitting.iter().zip(scores).max_by_key(|(_, score)| *score) {
        return Ok(best.node.metadata.name.clone());
    }
    let mut reasons: Vec<_> = misfits.iter().map(|(misfit, nodes)| format!("{nodes} {misfit}")).collect();
    reasons.sort();
    Err(Refusal {
        message: format!("0/{total} nodes are available: {}.", reasons.join(", ")),
        depends_on_pods: misfits.keys().any(Misfit::depends_on_pods),
    })
}
