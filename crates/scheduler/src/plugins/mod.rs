//! The filter and score plugins, their order and their weights.

mod affinity;
mod attachments;
mod filters;
mod misfit;
mod scores;
mod spread;
mod volumes;

use self::affinity::Affinity;
pub(crate) use self::misfit::{Influences, Misfit, Misfits};
use self::spread::Skews;
use self::volumes::Volumes;
use crate::model::{Node, Pod};
use crate::snapshot::{Binding, Candidate, Snapshot};

/// Takes each reason for which a node does not suit a pod.
type Report<'r, 'a> = &'r mut dyn FnMut(Misfit<'a>);
/// Returns whether the node passes.
type Filter = for<'a> fn(&'a Pod, Trial<'_>, Report<'_, 'a>) -> bool;
/// Gives each candidate 0 to 100 points, or none of them any.
type Score = fn(&Survey<'_>, &[Candidate<'_>]) -> Vec<i64>;
/// A pod that is imagined onto a node (1) or off it (-1).
pub(crate) type Change<'a> = (&'a Pod, i64);

/// Those that look at one node alone. The first that fails explains the node, as in Kubernetes.
const FILTERS: [Filter; 6] = [
    filters::schedulable,
    filters::taints,
    filters::node_affinity,
    filters::host_ports,
    filters::resources,
    filters::disks,
];

/// With Kubernetes' default weights.
const SCORES: [(Score, i64); 7] = [
    (scores::few_taints, 3),
    (scores::preferred_nodes, 2),
    (spread::score, 2),
    (affinity::score, 2),
    (scores::least_allocated, 1),
    (scores::balanced_allocation, 1),
    (scores::image_locality, 1),
];

/// A node as it would be after some changes.
#[derive(Clone, Copy)]
struct Trial<'t> {
    at: Candidate<'t>,
    changes: &'t [Change<'t>],
}

impl<'t> Trial<'t> {
    /// The pods that are there and the changes, whose signs add up to those that would be there.
    fn pods(self) -> impl Iterator<Item = Change<'t>> {
        self.at
            .site
            .pods
            .values()
            .map(|pod| (&**pod, 1))
            .chain(self.changes.iter().copied())
    }

    /// By how much the changes move a count, to which each pod contributes its `share`.
    fn shift(self, share: impl Fn(&Pod) -> i64) -> i64 {
        self.changes
            .iter()
            .map(|(pod, sign)| share(pod) * sign)
            .sum()
    }
}

/// What can be worked out about one pod before any node is looked at.
pub(crate) struct Survey<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) snapshot: &'a Snapshot,
    volumes: Volumes<'a>,
    skews: Skews<'a>,
    affinity: Affinity<'a>,
}

impl<'a> Survey<'a> {
    /// The error says why no node at all can take the pod.
    pub(crate) fn new(pod: &'a Pod, snapshot: &'a Snapshot) -> Result<Self, String> {
        let volumes = Volumes::survey(pod, &snapshot.storage)?;
        Ok(Self {
            pod,
            snapshot,
            volumes,
            skews: Skews::survey(pod, snapshot),
            affinity: Affinity::survey(pod, snapshot),
        })
    }

    /// Whether the pod fits after `changes`, both before and after the node's nominees have come.
    pub(crate) fn fits(
        &self,
        at: Candidate<'_>,
        changes: &[Change<'_>],
        report: Report<'_, 'a>,
    ) -> bool {
        if at.site.nominees.is_empty() {
            return self.passes(Trial { at, changes }, report);
        }
        let goes_first = |other: &&Pod| {
            other.needs.priority >= self.pod.needs.priority
                && other.metadata.uid != self.pod.metadata.uid
        };
        let nominees = at
            .site
            .nominees
            .values()
            .map(|other| &**other)
            .filter(goes_first);
        let crowded: Vec<_> = nominees
            .map(|other| (other, 1))
            .chain(changes.iter().copied())
            .collect();
        self.passes(
            Trial {
                at,
                changes: &crowded,
            },
            report,
        ) && self.passes(Trial { at, changes }, report)
    }

    fn passes(&self, trial: Trial<'_>, report: Report<'_, 'a>) -> bool {
        FILTERS.iter().all(|filter| filter(self.pod, trial, report))
            && self.volumes.pass(trial, report)
            && passes(
                self.skews
                    .objection(trial)
                    .or_else(|| self.affinity.objection(trial)),
                report,
            )
    }

    /// Whether the pod would much rather be on some nodes than on others.
    pub(crate) fn has_preferences(&self) -> bool {
        let rules = self.pod.needs.rules();
        !rules.preferred_nodes.is_empty()
            || !rules.preferred_spread.is_empty()
            || self.affinity.has_preferences()
    }

    pub(crate) fn score(&self, candidates: &[Candidate<'_>]) -> Vec<i64> {
        let mut totals = vec![0; candidates.len()];
        for (score, weight) in SCORES {
            for (total, points) in totals.iter_mut().zip(score(self, candidates)) {
                *total += weight * points;
            }
        }
        totals
    }

    /// What the pod's unbound claims get if it goes to this node, on which it fits.
    pub(crate) fn bindings(&self, node: &Node) -> Vec<Binding> {
        self.volumes.bindings(node).unwrap_or_default()
    }
}

/// False only if the pod cannot go there, whatever runs elsewhere and even without the pods below `priority`.
pub(crate) fn might_fit(pod: &Pod, at: Candidate<'_>, priority: i32) -> bool {
    let changes: Vec<_> = at
        .site
        .pods_below(priority)
        .into_iter()
        .map(|other| (&**other, -1))
        .collect();
    FILTERS.iter().all(|filter| {
        filter(
            pod,
            Trial {
                at,
                changes: &changes,
            },
            &mut |_| {},
        )
    })
}

fn passes<'a>(misfit: Option<Misfit<'a>>, report: Report<'_, 'a>) -> bool {
    misfit.map(report).is_none()
}
