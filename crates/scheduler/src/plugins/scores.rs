//! The scores that need only the pod and the nodes, each from 0 to 100.

use super::subject::Subject;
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

pub(super) fn preferred_nodes(
    Subject { pod, profile, .. }: Subject<'_>,
    candidates: &[Candidate<'_>],
) -> Vec<i64> {
    let terms = || {
        pod.needs
            .rules()
            .preferred_nodes
            .iter()
            .chain(&profile.args.preferred_nodes)
    };
    if terms().next().is_none() {
        return Vec::new();
    }

    let weight = |candidate: &Candidate<'_>| {
        let met = terms().filter(|term| term.preference.matches(&candidate.node.metadata));
        met.map(|term| i64::from(term.weight)).sum()
    };
    percent_of_most(candidates.iter().map(weight).collect())
}

pub(super) fn percent_of_most(values: Vec<i64>) -> Vec<i64> {
    relative_to_most(values, |value, most| value * 100 / most)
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

fn relative_to_most(mut values: Vec<i64>, points: impl Fn(i64, i64) -> i64) -> Vec<i64> {
    let most = values.iter().copied().max().unwrap_or(0).max(1);
    for value in values.iter_mut() {
        *value = points(*value, most);
    }
    values
}
