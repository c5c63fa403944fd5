//! Pod affinity and anti-affinity: the pod's own, and that of the placed pods towards it.

use skiff_chance::HashMap;

use super::Reason;
use super::simulation::Simulation;
use super::subject::Subject;
use crate::model::{Node, Pod, PodTerm, TermKind};
use crate::snapshot::{Candidate, Domains, PodIndex, Snapshot};

pub(super) struct Affinity<'a> {
    pod: &'a Pod,
    pod_index: &'a PodIndex,
    /// For each required affinity term, the pods that match all such terms at once.
    affinity_counts: Vec<DomainCounts<'a>>,
    anti_affinity_counts: Vec<DomainCounts<'a>>,
    /// The terms of placed pods that pick this one, with where those pods are.
    existing_terms: Vec<(&'a PodTerm, &'a Domains)>,
}

/// How many pods there are in each domain of a term's topology key.
struct DomainCounts<'a> {
    term: &'a PodTerm,
    counts: HashMap<&'a str, i64>,
    total: i64,
}

impl<'a> DomainCounts<'a> {
    fn count(term: &'a PodTerm, by: &[&PodTerm], snapshot: &'a Snapshot) -> Self {
        let mut counts = HashMap::default();
        let by_slot = snapshot
            .pod_index
            .picked_by(by)
            .into_iter()
            .flat_map(|group| &group.by_slot);
        for (slot, pods) in by_slot {
            if let Some(domain) = snapshot
                .candidate(*slot)
                .and_then(|candidate| candidate.node.label(&term.topology_key))
            {
                *counts.entry(domain).or_default() += pods;
            }
        }

        Self {
            term,
            total: counts.values().sum(),
            counts,
        }
    }

    /// `None` if the node is in no domain.
    fn near(&self, node: &Node) -> Option<i64> {
        let domain = node.label(&self.term.topology_key)?;
        Some(self.counts.get(domain).copied().unwrap_or(0))
    }
}

impl<'a> Affinity<'a> {
    pub(super) fn pre_filter(pod: &'a Pod, snapshot: &'a Snapshot) -> Self {
        let rules = pod.needs.rules();
        let pod_index = &snapshot.pod_index;
        let needs: Vec<_> = rules.terms_that(TermKind::RequiredAffinity).collect();
        Self {
            pod,
            pod_index,
            affinity_counts: needs
                .iter()
                .map(|term| DomainCounts::count(term, &needs, snapshot))
                .collect(),
            anti_affinity_counts: rules
                .terms_that(TermKind::RequiredAntiAffinity)
                .map(|term| DomainCounts::count(term, &[term], snapshot))
                .collect(),
            existing_terms: pod_index.terms_picking(pod),
        }
    }

    pub(super) fn filter(&self, simulation: Simulation<'_>) -> Option<Reason<'static>> {
        if self.pod.needs.rules().terms.is_empty()
            && self.existing_terms.is_empty()
            && simulation.changes.is_empty()
        {
            return None;
        }

        let is_near = |counts: &DomainCounts<'_>| {
            let count_change =
                simulation.count_change(|other| self.pod_index.picks(counts.term, other).into());
            counts
                .near(simulation.candidate.node)
                .is_some_and(|count| count + count_change > 0)
        };

        if !self.affinity_counts.is_empty() && !self.satisfies_affinity(simulation) {
            Some(Reason::PodAffinity)
        } else if self.anti_affinity_counts.iter().any(is_near) {
            Some(Reason::PodAntiAffinity)
        } else {
            self.violates_existing_anti_affinity(simulation)
                .then_some(Reason::ExistingAntiAffinity)
        }
    }

    pub(super) fn has_preferences(&self) -> bool {
        self.pod
            .needs
            .rules()
            .terms
            .iter()
            .any(|term| matches!(term.kind, TermKind::Preferred(_)))
            || self
                .existing_terms
                .iter()
                .any(|(term, _)| term.kind != TermKind::RequiredAntiAffinity)
    }

    fn satisfies_affinity(&self, simulation: Simulation<'_>) -> bool {
        let matches_all_terms = |pod: &Pod| {
            self.affinity_counts
                .iter()
                .all(|it| self.pod_index.picks(it.term, pod))
        };
        let count_change = simulation.count_change(|other| matches_all_terms(other).into());

        // The first of a group that wants to be together may start anywhere.
        let is_first = self
            .affinity_counts
            .iter()
            .all(|it| it.total + count_change <= 0)
            && matches_all_terms(self.pod);

        self.affinity_counts.iter().all(|it| {
            it.near(simulation.candidate.node)
                .is_some_and(|count| is_first || count + count_change > 0)
        })
    }

    fn violates_existing_anti_affinity(&self, simulation: Simulation<'_>) -> bool {
        let node = simulation.candidate.node;
        let placed = self
            .existing_terms
            .iter()
            .filter(|(term, _)| term.kind == TermKind::RequiredAntiAffinity);
        let anti_affinity_terms = |other: &Pod| {
            let terms = other
                .needs
                .rules()
                .terms_that(TermKind::RequiredAntiAffinity);
            terms
                .filter(|term| {
                    node.label(&term.topology_key).is_some() && self.pod_index.picks(term, self.pod)
                })
                .count()
        };

        placed
            .map(|existing_term| owners_in_domain(existing_term, node))
            .sum::<i64>()
            + simulation.count_change(|it| anti_affinity_terms(it) as i64)
            > 0
    }
}

fn owners_in_domain((term, domains): &(&PodTerm, &Domains), node: &Node) -> i64 {
    node.label(&term.topology_key)
        .and_then(|domain| domains.get(domain))
        .copied()
        .unwrap_or(0)
}

pub(super) fn score(
    Subject {
        pod,
        profile,
        snapshot,
    }: Subject<'_>,
    affinity: &Affinity<'_>,
    candidates: &[Candidate<'_>],
) -> Vec<i64> {
    if !affinity.has_preferences() {
        return Vec::new();
    }

    let mut own = Vec::new();
    for term in &pod.needs.rules().terms {
        if let TermKind::Preferred(weight) = term.kind {
            own.push((weight, DomainCounts::count(term, &[term], snapshot)));
        }
    }

    if own.is_empty() && profile.args.ignores_existing_preferences {
        return Vec::new();
    }

    let weight = |term: &PodTerm| match term.kind {
        TermKind::Preferred(weight) => weight,
        TermKind::RequiredAffinity => profile.args.hard_affinity_weight,
        TermKind::RequiredAntiAffinity => 0,
    };
    let pull = |candidate: &Candidate<'_>| {
        let own = own
            .iter()
            .map(|(weight, picked)| weight * picked.near(candidate.node).unwrap_or(0));
        own.chain(
            affinity
                .existing_terms
                .iter()
                .map(|it| weight(it.0) * owners_in_domain(it, candidate.node)),
        )
        .sum()
    };

    let pulls: Vec<i64> = candidates.iter().map(pull).collect();
    let (Some(least), Some(most)) = (pulls.iter().min(), pulls.iter().max()) else {
        return Vec::new();
    };

    pulls
        .iter()
        .map(|pull| (100.0 * ((pull - least) as f64 / (most - least).max(1) as f64)) as i64)
        .collect()
}
