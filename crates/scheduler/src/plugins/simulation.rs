//! What a filter is given: a node as it would be with some pods added or removed, and where to
//! report.

use super::reason::Reason;
use crate::model::Pod;
use crate::snapshot::Candidate;

/// Takes each reason for which a node does not suit a pod.
pub(super) type Report<'r, 'a> = &'r mut dyn FnMut(Reason<'a>);

/// A pod that is imagined onto a node (1) or off it (-1).
pub(crate) type Change<'a> = (&'a Pod, i64);

/// A node as it would be after some changes.
#[derive(Clone, Copy)]
pub(super) struct Simulation<'t> {
    pub(super) candidate: Candidate<'t>,
    pub(super) changes: &'t [Change<'t>],
}

impl<'t> Simulation<'t> {
    /// The pods that are there and the changes, whose signs add up to those that would be there.
    pub(super) fn pods(self) -> impl Iterator<Item = Change<'t>> {
        self.candidate
            .info
            .pods
            .values()
            .map(|pod| (&**pod, 1))
            .chain(self.changes.iter().copied())
    }

    /// By how much the changes move a count, to which each pod contributes its `share`.
    pub(super) fn count_change(self, share: impl Fn(&Pod) -> i64) -> i64 {
        self.changes
            .iter()
            .map(|(pod, sign)| share(pod) * sign)
            .sum()
    }
}

pub(super) fn passes<'a>(reason: Option<Reason<'a>>, report: Report<'_, 'a>) -> bool {
    reason.map(report).is_none()
}
