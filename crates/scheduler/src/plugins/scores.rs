//! The scores, each from 0 to 100.

use foldhash::HashSet;

use crate::model::Pod;
use crate::snapshot::{Candidate, Snapshot};

/// Kubernetes' default spread constraints allow these skews. A larger one makes each pod count for less.
const NODE_SKEW: f64 = 3.0;
const ZONE_SKEW: f64 = 5.0;

pub(super) fn few_taints(pod: &Pod, _: &Snapshot, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let count = |at: &Candidate<'_>| {
        at.node.taints.iter().filter(|taint| !taint.is_tolerated(&pod.needs.tolerations)).count() as i64
    };
    relative_to_most(candidates.iter().map(count).collect(), |count, most| 100 - count * 100 / most)
}

pub(super) fn preferred_nodes(pod: &Pod, _: &Snapshot, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let weight = |at: &Candidate<'_>| {
        let met = pod.needs.rules().preferred_nodes.iter().filter(|term| term.preference.matches(at.node));
        met.map(|term| i64::from(term.weight)).sum()
    };
    relative_to_most(candidates.iter().map(weight).collect(), |weight, most| weight * 100 / most)
}

/// Favours nodes and zones that hold few pods of the same controller.
pub(super) fn spread_of_family(pod: &Pod, snapshot: &Snapshot, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let Some(family) = pod.metadata.controller().and_then(|owner| snapshot.families.get(&owner.uid)) else {
        return Vec::new();
    };
    // Among many domains, one pod more weighs more.
    let weight = |domains: usize| (domains as f64 + 2.0).ln();
    let zones = candidates.iter().filter_map(|at| at.node.zone.as_ref()).collect::<HashSet<_>>().len();
    let (node_weight, zone_weight) = (weight(candidates.len()), weight(zones));
    let cost =
        |count: Option<&i64>, weight: f64, skew: f64| count.map_or(0.0, |count| *count as f64) * weight + skew - 1.0;
    let crowding = |at: &Candidate<'_>| {
        let zone = at.node.zone.as_ref().map_or(0.0, |zone| cost(family.by_zone.get(zone), zone_weight, ZONE_SKEW));
        (cost(family.by_slot.get(&at.site.slot), node_weight, NODE_SKEW) + zone).round() as i64
    };
    let crowding: Vec<_> = candidates.iter().map(crowding).collect();
    let least = crowding.iter().copied().min().unwrap_or(0);
    relative_to_most(crowding, |crowding, most| (most + least - crowding) * 100 / most)
}

pub(super) fn least_allocated(pod: &Pod, _: &Snapshot, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let free = |at: &Candidate<'_>| {
        let [cpu, memory] = shares(at, at.site.estimated, pod.needs.estimated);
        (100.0 - (cpu + memory) * 50.0) as i64
    };
    candidates.iter().map(free).collect()
}

/// Favours nodes whose processor and memory would be equally full.
pub(super) fn balanced_allocation(pod: &Pod, _: &Snapshot, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let requests = pod.needs.requests.cpu_and_memory();
    let balance = |at: &Candidate<'_>| {
        let [cpu, memory] = shares(at, at.site.requested.cpu_and_memory(), requests);
        (100.0 - (cpu - memory).abs() * 50.0) as i64
    };
    // A pod that asks for nothing cannot change the balance; scoring it would pile such pods on one node.
    if requests == [0, 0] { Vec::new() } else { candidates.iter().map(balance).collect() }
}

/// How full the node would be, from 0 to 1.
fn shares(at: &Candidate<'_>, used: [i64; 2], added: [i64; 2]) -> [f64; 2] {
    let size = at.node.allocatable.cpu_and_memory();
    [0, 1].map(|index| ((used[index] as f64 + added[index] as f64) / size[index].max(1) as f64).min(1.0))
}

fn relative_to_most(mut values: Vec<i64>, points: impl Fn(i64, i64) -> i64) -> Vec<i64> {
    let most = values.iter().copied().max().unwrap_or(0).max(1);
    values.iter_mut().for_each(|value| *value = points(*value, most));
    values
}
