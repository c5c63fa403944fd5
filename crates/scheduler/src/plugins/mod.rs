//! The filter and score plugins, their order and their weights.

mod filters;
mod scores;
mod topology;

use std::fmt;

pub(crate) use self::topology::Topology;
use crate::model::Pod;
use crate::snapshot::{Candidate, Snapshot};

/// Takes each reason for which a node does not suit a pod.
type Report<'r, 'a> = &'r mut dyn FnMut(Misfit<'a>);
/// Returns whether the node passes.
type Filter = for<'a> fn(&'a Pod, Candidate<'a>, Report<'_, 'a>) -> bool;
/// Gives each candidate 0 to 100 points.
type Score = fn(&Pod, &Snapshot, &[Candidate<'_>]) -> Vec<i64>;

/// Those that look at one node alone. The first that fails explains the node, as in Kubernetes.
const FILTERS: [Filter; 5] =
    [filters::schedulable, filters::taints, filters::node_affinity, filters::host_ports, filters::resources];

/// With Kubernetes' default weights.
const SCORES: [(Score, i64); 5] = [
    (scores::few_taints, 3),
    (scores::preferred_nodes, 2),
    (scores::spread_of_family, 2),
    (scores::least_allocated, 1),
    (scores::balanced_allocation, 1),
];

pub(crate) fn filter<'a>(pod: &'a Pod, topology: &Topology<'_>, at: Candidate<'a>, report: Report<'_, 'a>) -> bool {
    FILTERS.iter().all(|filter| filter(pod, at, report)) && topology.objection(at.node).map(report).is_none()
}

/// Whether the pod fits, leaving aside where other pods run.
pub(crate) fn fits_alone(pod: &Pod, at: Candidate<'_>) -> bool {
    FILTERS.iter().all(|filter| filter(pod, at, &mut |_| {}))
}

pub(crate) fn score(pod: &Pod, snapshot: &Snapshot, candidates: &[Candidate<'_>]) -> Vec<i64> {
    let mut totals = vec![0; candidates.len()];
    for (score, weight) in SCORES {
        for (total, points) in totals.iter_mut().zip(score(pod, snapshot, candidates)) {
            *total += weight * points;
        }
    }
    totals
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Misfit<'a> {
    Unschedulable,
    /// Its key and value.
    Taint(&'a str, &'a str),
    NodeAffinity,
    Ports,
    TooManyPods,
    Insufficient(&'a str),
    SpreadLabel,
    Spread,
    PodAffinity,
    PodAntiAffinity,
    Repelled,
}

impl Misfit<'_> {
    pub(crate) fn depends_on_pods(&self) -> bool {
        matches!(self, Self::Spread | Self::PodAffinity | Self::PodAntiAffinity | Self::Repelled)
    }
}

/// Kubernetes' phrases: tools and people search for them.
impl fmt::Display for Misfit<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Taint(key, value) => return write!(out, "node(s) had untolerated taint {{{key}: {value}}}"),
            Self::Insufficient(resource) => return write!(out, "Insufficient {resource}"),
            Self::Unschedulable => "node(s) were unschedulable",
            Self::NodeAffinity => "node(s) didn't match Pod's node affinity/selector",
            Self::Ports => "node(s) didn't have free ports for the requested pod ports",
            Self::TooManyPods => "Too many pods",
            Self::SpreadLabel => "node(s) didn't match pod topology spread constraints (missing required label)",
            Self::Spread => "node(s) didn't match pod topology spread constraints",
            Self::PodAffinity => "node(s) didn't match pod affinity rules",
            Self::PodAntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::Repelled => "node(s) didn't satisfy existing pods anti-affinity rules",
        })
    }
}
