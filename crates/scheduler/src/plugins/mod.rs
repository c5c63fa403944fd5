//! The filter and score plugins, their order and their weights.

mod affinity;
mod attachments;
mod filters;
mod reason;
mod scores;
mod simulation;
mod spread;
mod volumes;

use self::affinity::Affinity;
pub(crate) use self::reason::{Dependencies, Diagnosis, Reason};
pub(crate) use self::simulation::Change;
use self::simulation::{Report, Simulation, passes};
use self::spread::Skews;
use self::volumes::Volumes;
use crate::model::{Node, Pod};
use crate::snapshot::{Binding, Candidate, Snapshot};

/// Returns whether the node passes.
type Filter = for<'a> fn(&'a Pod, Simulation<'_>, Report<'_, 'a>) -> bool;

/// Those that look at one node alone. The first that fails explains the node, as in Kubernetes.
const FILTERS: [Filter; 6] = [
    filters::schedulable,
    filters::taints,
    filters::node_affinity,
    filters::host_ports,
    filters::resources,
    filters::disks,
];

/// What the plugins work out about one pod before any node is looked at.
pub(crate) struct CycleState<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) snapshot: &'a Snapshot,
    volumes: Volumes<'a>,
    skews: Skews<'a>,
    affinity: Affinity<'a>,
}

impl<'a> CycleState<'a> {
    /// The error says why no node at all can take the pod.
    pub(crate) fn new(pod: &'a Pod, snapshot: &'a Snapshot) -> Result<Self, String> {
        let volumes = Volumes::pre_filter(pod, &snapshot.storage, snapshot.release)?;
        Ok(Self {
            pod,
            snapshot,
            volumes,
            skews: Skews::pre_filter(pod, snapshot),
            affinity: Affinity::pre_filter(pod, snapshot),
        })
    }

    /// Whether the pod fits after `changes`.
    ///
    /// It must fit with the pods that are nominated for the node, which take room, and without them
    /// too, because its affinity cannot rely on pods that may never come.
    pub(crate) fn fits(
        &self,
        candidate: Candidate<'_>,
        changes: &[Change<'_>],
        report: Report<'_, 'a>,
    ) -> bool {
        if candidate.info.nominated_pods.is_empty() {
            return self.passes(Simulation { candidate, changes }, report);
        }

        let goes_first = |other: &&Pod| {
            other.needs.priority >= self.pod.needs.priority
                && other.metadata.uid != self.pod.metadata.uid
        };
        let nominated_pods = candidate
            .info
            .nominated_pods
            .values()
            .map(|other| &**other)
            .filter(goes_first);

        let with_nominated: Vec<_> = nominated_pods
            .map(|other| (other, 1))
            .chain(changes.iter().copied())
            .collect();

        self.passes(
            Simulation {
                candidate,
                changes: &with_nominated,
            },
            report,
        ) && self.passes(Simulation { candidate, changes }, report)
    }

    fn passes(&self, simulation: Simulation<'_>, report: Report<'_, 'a>) -> bool {
        FILTERS
            .iter()
            .all(|filter| filter(self.pod, simulation, report))
            && self.volumes.pass(simulation, report)
            && passes(
                self.skews
                    .filter(simulation)
                    .or_else(|| self.affinity.filter(simulation))
                    .or_else(|| {
                        filters::declared_features(
                            self.pod,
                            simulation.candidate.node,
                            self.snapshot.release,
                        )
                    }),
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

    /// The weighted sum of the score plugins for each candidate, with Kubernetes' default weights.
    pub(crate) fn score(&self, candidates: &[Candidate<'_>]) -> Vec<i64> {
        let Self { pod, snapshot, .. } = *self;
        let mut totals = vec![0; candidates.len()];

        // A plugin gives each candidate 0 to 100 points, or returns nothing if it has no
        // preference.
        let mut add = |weight: i64, points: Vec<i64>| {
            for (total, points) in totals.iter_mut().zip(points) {
                *total += weight * points;
            }
        };
        add(3, scores::taint_toleration(pod, candidates));

        add(2, scores::preferred_nodes(pod, candidates));
        add(2, spread::score(pod, snapshot, candidates));
        add(
            2,
            affinity::score(pod, snapshot, &self.affinity, candidates),
        );

        add(1, scores::least_allocated(pod, candidates));
        add(
            1,
            scores::balanced_allocation(pod, candidates, snapshot.release),
        );
        add(1, scores::image_locality(pod, snapshot, candidates));

        totals
    }

    /// What the pod's unbound claims get if it goes to this node, on which it fits.
    pub(crate) fn bindings(&self, node: &Node) -> Vec<Binding> {
        self.volumes.bindings(node).unwrap_or_default()
    }
}

/// False only if the pod cannot go there, whatever runs elsewhere and even without the pods below
/// `priority`.
pub(crate) fn might_fit(pod: &Pod, candidate: Candidate<'_>, priority: i32) -> bool {
    let changes: Vec<_> = candidate
        .info
        .pods_below(priority)
        .into_iter()
        .map(|other| (&**other, -1))
        .collect();

    FILTERS.iter().all(|filter| {
        filter(
            pod,
            Simulation {
                candidate,
                changes: &changes,
            },
            &mut |_| {},
        )
    })
}
