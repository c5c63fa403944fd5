//! Pod affinity and anti-affinity: the pod's own, and that of the placed pods towards it.

use foldhash::HashMap;

use super::{Misfit, Survey, Trial};
use crate::model::{Node, Pod, PodTerm, Stance};
use crate::snapshot::{Candidate, Census, Domains, Snapshot};

/// What a placed pod's required affinity counts for, beside preferences of 1 to 100.
const NEED_WEIGHT: i64 = 1;

pub(super) struct Affinity<'a> {
    pod: &'a Pod,
    census: &'a Census,
    /// For each term that needs some, the pods that match all such terms at once.
    partners: Vec<Picked<'a>>,
    rivals: Vec<Picked<'a>>,
    /// The terms of placed pods that pick this one, with where those pods are.
    opinions: Vec<(&'a PodTerm, &'a Domains)>,
}

/// How many pods there are in each domain of a term's topology key.
struct Picked<'a> {
    term: &'a PodTerm,
    counts: HashMap<&'a str, i64>,
    total: i64,
}

impl<'a> Picked<'a> {
    fn count(term: &'a PodTerm, by: &[&PodTerm], snapshot: &'a Snapshot) -> Self {
        let mut counts = HashMap::default();
        for (slot, pods) in snapshot
            .census
            .picked_by(by)
            .into_iter()
            .flat_map(|cohort| &cohort.by_slot)
        {
            if let Some(domain) = snapshot
                .candidate(*slot)
                .and_then(|at| at.node.label(&term.topology_key))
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
        Some(
            self.counts
                .get(node.label(&self.term.topology_key)?)
                .copied()
                .unwrap_or(0),
        )
    }
}

impl<'a> Affinity<'a> {
    pub(super) fn survey(pod: &'a Pod, snapshot: &'a Snapshot) -> Self {
        let rules = pod.needs.rules();
        let census = &snapshot.census;
        let needs: Vec<_> = rules.terms_that(Stance::Needs).collect();
        Self {
            pod,
            census,
            partners: needs
                .iter()
                .map(|term| Picked::count(term, &needs, snapshot))
                .collect(),
            rivals: rules
                .terms_that(Stance::Shuns)
                .map(|term| Picked::count(term, &[term], snapshot))
                .collect(),
            opinions: census.terms_picking(pod),
        }
    }

    pub(super) fn objection(&self, trial: Trial<'_>) -> Option<Misfit<'static>> {
        if self.pod.needs.rules().terms.is_empty()
            && self.opinions.is_empty()
            && trial.changes.is_empty()
        {
            return None;
        }
        let is_near = |rivals: &Picked<'_>| {
            let shift = trial.shift(|other| self.census.picks(rivals.term, other).into());
            rivals
                .near(trial.at.node)
                .is_some_and(|count| count + shift > 0)
        };
        if !self.partners.is_empty() && !self.has_partners(trial) {
            Some(Misfit::PodAffinity)
        } else if self.rivals.iter().any(is_near) {
            Some(Misfit::PodAntiAffinity)
        } else {
            self.is_repelled(trial).then_some(Misfit::Repelled)
        }
    }

    pub(super) fn has_preferences(&self) -> bool {
        self.pod
            .needs
            .rules()
            .terms
            .iter()
            .any(|term| matches!(term.stance, Stance::Prefers(_)))
            || self
                .opinions
                .iter()
                .any(|(term, _)| term.stance != Stance::Shuns)
    }

    fn has_partners(&self, trial: Trial<'_>) -> bool {
        let is_partner = |pod: &Pod| {
            self.partners
                .iter()
                .all(|it| self.census.picks(it.term, pod))
        };
        let shift = trial.shift(|other| is_partner(other).into());
        // The first of a group that wants to be together may start anywhere.
        let is_first = self.partners.iter().all(|it| it.total + shift <= 0) && is_partner(self.pod);
        self.partners.iter().all(|it| {
            it.near(trial.at.node)
                .is_some_and(|count| is_first || count + shift > 0)
        })
    }

    fn is_repelled(&self, trial: Trial<'_>) -> bool {
        let node = trial.at.node;
        let placed = self
            .opinions
            .iter()
            .filter(|(term, _)| term.stance == Stance::Shuns);
        let shunning = |other: &Pod| {
            let terms = other.needs.rules().terms_that(Stance::Shuns);
            terms
                .filter(|term| {
                    node.label(&term.topology_key).is_some() && self.census.picks(term, self.pod)
                })
                .count()
        };
        placed
            .map(|opinion| holders_near(opinion, node))
            .sum::<i64>()
            + trial.shift(|it| shunning(it) as i64)
            > 0
    }
}

fn holders_near((term, domains): &(&PodTerm, &Domains), node: &Node) -> i64 {
    node.label(&term.topology_key)
        .and_then(|domain| domains.get(domain))
        .copied()
        .unwrap_or(0)
}

pub(super) fn score(
    Survey {
        pod,
        snapshot,
        affinity,
        ..
    }: &Survey<'_>,
    candidates: &[Candidate<'_>],
) -> Vec<i64> {
    if !affinity.has_preferences() {
        return Vec::new();
    }
    let mut own = Vec::new();
    for term in &pod.needs.rules().terms {
        if let Stance::Prefers(weight) = term.stance {
            own.push((weight, Picked::count(term, &[term], snapshot)));
        }
    }
    let weight = |term: &PodTerm| match term.stance {
        Stance::Prefers(weight) => weight,
        Stance::Needs => NEED_WEIGHT,
        Stance::Shuns => 0,
    };
    let pull = |at: &Candidate<'_>| {
        let own = own
            .iter()
            .map(|(weight, picked)| weight * picked.near(at.node).unwrap_or(0));
        own.chain(
            affinity
                .opinions
                .iter()
                .map(|it| weight(it.0) * holders_near(it, at.node)),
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
