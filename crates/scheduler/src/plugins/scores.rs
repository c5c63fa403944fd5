//! The scores that need only the pod and the nodes, each from 0 to 100.

use skiff_release::Release;

use crate::changes;
use crate::model::Pod;
use crate::snapshot::{Candidate, Snapshot};

/// Images below the first size make no difference; the second, for each container, gives full
/// points.
const IMAGE_BYTES: [f64; 2] = [(23 << 20) as f64, (1000 << 20) as f64];

pub(super) fn taint_toleration(pod: &Pod, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let count = |candidate: &Candidate<'_>| {
        candidate
            .node
            .taints
            .iter()
            .filter(|taint| !taint.is_tolerated(&pod.unbound().tolerations))
            .count() as i64
    };
    relative_to_most(candidates.iter().map(count).collect(), |count, most| {
        100 - count * 100 / most
    })
}

pub(super) fn preferred_nodes(pod: &Pod, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let weight = |candidate: &Candidate<'_>| {
        let met = pod
            .needs
            .rules()
            .preferred_nodes
            .iter()
            .filter(|term| term.preference.matches(&candidate.node.metadata));
        met.map(|term| i64::from(term.weight)).sum()
    };
    relative_to_most(candidates.iter().map(weight).collect(), |weight, most| {
        weight * 100 / most
    })
}

pub(super) fn least_allocated(pod: &Pod, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let percent = |(used, size): (f64, f64)| ((size - used) * 100.0 / size) as i64;
    let free = |candidate: &Candidate<'_>| match fill(
        candidate,
        candidate.info.estimated,
        pod.needs.estimated,
    ) {
        [Some(cpu), Some(memory)] => (percent(cpu) + percent(memory)) / 2,
        [cpu, memory] => cpu.or(memory).map_or(0, percent),
    };
    candidates.iter().map(free).collect()
}

/// Favours nodes whose processor and memory would be equally full.
pub(super) fn balanced_allocation(
    pod: &Pod,
    candidates: &[Candidate<'_>],
    release: Release,
) -> Vec<i64> {
    // A pod that asks for nothing cannot change the balance; scoring it would pile such pods on one
    // node.
    let requests = pod.needs.requests.cpu_and_memory();
    if requests == [0, 0] {
        return Vec::new();
    }

    let balance = |candidate: &Candidate<'_>, added| match fill(
        candidate,
        candidate.info.requested.cpu_and_memory(),
        added,
    ) {
        [Some(cpu), Some(memory)] => {
            ((1.0 - (cpu.0 / cpu.1 - memory.0 / memory.1).abs() / 2.0) * 100.0) as i64
        }
        _ => 100,
    };

    let scores_change = release.has(changes::BALANCE_SCORES_THE_CHANGE);
    let points = |candidate: &Candidate<'_>| {
        let after = balance(candidate, requests);
        if scores_change {
            // The change lies between -50 and 50, and is mapped onto 50 to 100 points.
            (150 + after - balance(candidate, [0, 0])) / 2
        } else {
            after
        }
    };
    candidates.iter().map(points).collect()
}

/// An image counts by its size and by the share of nodes that hold it, so that pods do not all
/// crowd onto the first.
pub(super) fn image_locality(
    pod: &Pod,
    snapshot: &Snapshot,
    candidates: &[Candidate<'_>],
) -> Vec<i64> {
    let images = &pod.unbound().images;
    let worth = |(nodes, size): &(i64, i64)| {
        (*size as f64 * (*nodes as f64 / snapshot.node_count() as f64)).trunc()
    };
    let held: Vec<_> = images
        .iter()
        .filter_map(|image| Some((&**image, worth(snapshot.images.get(&**image)?))))
        .collect();

    let least = IMAGE_BYTES[0];
    let most = IMAGE_BYTES[1] * images.len() as f64;
    let points = |candidate: &Candidate<'_>| {
        let sizes = held
            .iter()
            .filter(|(image, _)| candidate.node.images.contains_key(*image))
            .map(|(_, worth)| worth);
        (100.0 * (sizes.sum::<f64>().clamp(least, most) - least) / (most - least)) as i64
    };

    if held.is_empty() {
        Vec::new()
    } else {
        candidates.iter().map(points).collect()
    }
}

/// How much of its processor and memory the node would have in use, and has, if it has any.
fn fill(candidate: &Candidate<'_>, used: [i64; 2], added: [i64; 2]) -> [Option<(f64, f64)>; 2] {
    let size = candidate.node.allocatable.cpu_and_memory();
    let pair = |index: usize| {
        (
            used[index].saturating_add(added[index]).min(size[index]) as f64,
            size[index] as f64,
        )
    };
    [
        (size[0] > 0).then(|| pair(0)),
        (size[1] > 0).then(|| pair(1)),
    ]
}

fn relative_to_most(mut values: Vec<i64>, points: impl Fn(i64, i64) -> i64) -> Vec<i64> {
    let most = values.iter().copied().max().unwrap_or(0).max(1);
    for value in values.iter_mut() {
        *value = points(*value, most);
    }
    values
}
