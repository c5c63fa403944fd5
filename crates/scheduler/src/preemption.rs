//! Chooses the node and the pods of lower priority whose removal lets a pod in with the least harm.

use std::cmp::Reverse;
use std::sync::Arc;

use skiff_runtime::Text;

use crate::model::Pod;
use crate::plugins::{Change, CycleState, Diagnosis, Reason};
use crate::snapshot::{Candidate, Snapshot};
use crate::victims::Victim;

/// A node on which room is being made, and the pods that must leave for that.
#[derive(Clone)]
pub(crate) struct Nomination {
    pub(crate) node: Text,
    pub(crate) victims: Vec<Arc<Pod>>,
}

impl Nomination {
    /// Whether pods below `priority` are still leaving for it, so that no more are needed.
    pub(crate) fn awaits_victims(&self, snapshot: &Snapshot, priority: i32) -> bool {
        // After a restart of the scheduler, only the victims' own condition says who they are.
        let has_preempted = |it: Candidate<'_>| {
            it.info
                .pods_below(priority)
                .iter()
                .any(|pod| pod.is_preempted)
        };

        self.victims.iter().any(|victim| snapshot.is_placed(victim))
            || snapshot.named(&self.node).is_some_and(has_preempted)
    }
}

struct Plan<'a> {
    candidate: Candidate<'a>,
    /// Most important first.
    victims: Vec<Victim<'a>>,
}

/// If there is none, `diagnosis` says why.
pub(crate) fn plan<'a>(
    cycle: &CycleState<'a>,
    preemptible: &[Candidate<'a>],
    diagnosis: &mut Diagnosis<'a>,
) -> Option<Nomination> {
    let args = &cycle.subject.profile.args;
    let enough = args
        .min_candidates
        .max(preemptible.len() * args.min_candidates_percent / 100);

    let mut plans = Vec::new();
    let mut has_harmless = false;
    for candidate in preemptible {
        let Some(plan) = plan_on(cycle, *candidate, diagnosis) else {
            continue;
        };
        has_harmless |= plan.violations() == 0;
        plans.push(plan);
        if has_harmless && plans.len() >= enough {
            break;
        }
    }

    let best = plans.into_iter().min_by_key(Plan::cost)?;
    Some(Nomination {
        node: best.candidate.node.metadata.name.clone(),
        victims: best.pods().cloned().collect(),
    })
}

/// Takes all lower pods off the node, then lets back as many as leave room.
fn plan_on<'a>(
    cycle: &CycleState<'a>,
    candidate: Candidate<'a>,
    diagnosis: &mut Diagnosis<'a>,
) -> Option<Plan<'a>> {
    let lower = candidate.info.pods_below(cycle.subject.pod.needs.priority);
    if lower.is_empty() {
        diagnosis.add(Reason::NoVictims, 1);
        return None;
    }

    let mut changes: Vec<Change<'_>> = lower.iter().map(|pod| (&***pod, -1)).collect();
    if !cycle.fits(candidate, &changes, &mut |reason| diagnosis.add(reason, 1)) {
        return None;
    }

    let mut victims = Vec::new();
    for victim in Victim::all_of(lower, cycle.subject.snapshot) {
        let is_its = |(other, _): &mut Change<'_>| {
            victim
                .pods()
                .any(|pod| pod.metadata.uid == other.metadata.uid)
        };
        let returned: Vec<_> = changes.extract_if(.., is_its).collect();

        if !cycle.fits(candidate, &changes, &mut |_| {}) {
            changes.extend(returned);
            victims.push(victim);
        }
    }

    victims.sort_by_key(Victim::importance);
    Some(Plan { candidate, victims })
}

impl<'a> Plan<'a> {
    fn pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.victims.iter().flat_map(Victim::pods)
    }

    fn violations(&self) -> usize {
        self.victims.iter().map(|victim| victim.violations).sum()
    }

    /// Each part only breaks a tie in those before it.
    fn cost(&self) -> impl Ord + use<> {
        let first = self.victims.first();

        // Shifted, so that one more victim adds to the sum even if its priority is negative.
        let sum: i64 = self
            .pods()
            .map(|pod| i64::from(pod.needs.priority) - i64::from(i32::MIN))
            .sum();

        (
            self.violations(),
            first.map(|victim| victim.first.needs.priority),
            sum,
            self.pods().count(),
            first.map(|victim| Reverse(victim.importance().2)),
        )
    }
}
