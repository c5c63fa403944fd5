//! Chooses the node and the pods of lower priority whose removal lets a pod in with the least harm.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use skiff_runtime::{Text, Time};

use crate::model::Pod;
use crate::plugins::{Change, CycleState, Diagnosis, Reason};
use crate::snapshot::{Candidate, Snapshot};

/// The search stops at a tenth of the preemptible nodes, or this many if that is more, once one of
/// them breaks no budget.
const SAMPLE: usize = 100;

/// A node on which room is being made, and the pods that must leave for that.
#[derive(Clone)]
pub(crate) struct Nomination {
    pub(crate) node: Text,
    pub(crate) victims: Vec<Arc<Pod>>,
}

struct Plan<'a> {
    candidate: Candidate<'a>,
    /// Most important first.
    victims: Vec<&'a Arc<Pod>>,
    /// How many of them a disruption budget would keep.
    violations: usize,
}

/// The error says why no node will do.
pub(crate) fn plan<'a>(
    cycle: &CycleState<'a>,
    preemptible: &[Candidate<'a>],
) -> Result<Nomination, Diagnosis<'a>> {
    let mut diagnosis = Diagnosis::default();
    let mut plans = Vec::new();
    let mut has_harmless = false;
    diagnosis.add(
        Reason::PreemptionNotHelpful,
        cycle.snapshot.node_count() - preemptible.len(),
    );

    for candidate in preemptible {
        let Some(plan) = plan_on(cycle, *candidate, &mut diagnosis) else {
            continue;
        };
        has_harmless |= plan.violations == 0;
        plans.push(plan);
        if has_harmless && plans.len() >= SAMPLE.max(preemptible.len() / 10) {
            break;
        }
    }

    let best = plans.into_iter().min_by_key(Plan::cost).ok_or(diagnosis)?;
    Ok(Nomination {
        node: best.candidate.node.metadata.name.clone(),
        victims: best.victims.into_iter().cloned().collect(),
    })
}

/// Takes all lower pods off the node, then lets back as many as leave room, first those that a
/// budget protects, then the important ones.
fn plan_on<'a>(
    cycle: &CycleState<'a>,
    candidate: Candidate<'a>,
    diagnosis: &mut Diagnosis<'a>,
) -> Option<Plan<'a>> {
    let mut lower = candidate.info.pods_below(cycle.pod.needs.priority);
    if lower.is_empty() {
        diagnosis.add(Reason::NoVictims, 1);
        return None;
    }

    let gone: Vec<Change<'_>> = lower.iter().map(|pod| (&***pod, -1)).collect();
    if !cycle.fits(candidate, &gone, &mut |reason| diagnosis.add(reason, 1)) {
        return None;
    }

    lower.sort_by_key(|pod| (importance(pod), &pod.metadata.name));
    let mut candidates: Vec<_> = violates_budget(&lower, cycle.snapshot)
        .into_iter()
        .zip(lower)
        .collect();
    candidates.sort_by_key(|(violates, _)| !violates);

    let mut changes = gone;
    let mut plan = Plan {
        candidate,
        victims: Vec::new(),
        violations: 0,
    };
    for (violates, pod) in candidates {
        changes.retain(|(other, _)| !std::ptr::eq(*other, &**pod));
        if !cycle.fits(candidate, &changes, &mut |_| {}) {
            changes.push((pod, -1));
            plan.victims.push(pod);
            plan.violations += usize::from(violates);
        }
    }

    plan.victims.sort_by_key(|pod| importance(pod));
    Some(plan)
}

/// Sorts the highest priority first, and among equals the one that has run longest.
fn importance(pod: &Pod) -> (Reverse<i32>, Time) {
    (
        Reverse(pod.needs.priority),
        pod.started.unwrap_or(Time(i64::MAX)),
    )
}

/// For each pod, whether removing it after those before it would overdraw a budget.
fn violates_budget(pods: &[&Arc<Pod>], snapshot: &Snapshot) -> Vec<bool> {
    let mut charges = HashMap::<_, i64>::default();
    let overdraws = |pod: &&Arc<Pod>| {
        let mut overdraws = false;
        let budgets = snapshot
            .budgets
            .under(&pod.metadata.namespace)
            .filter(|(_, it)| it.is_charged_for(pod));
        for (_, budget) in budgets {
            let charged = charges.entry(Arc::as_ptr(budget)).or_default();
            *charged += 1;
            overdraws |= *charged > budget.status.disruptions_allowed;
        }
        overdraws
    };
    pods.iter().map(overdraws).collect()
}

impl Plan<'_> {
    /// Each part only breaks a tie in those before it.
    fn cost(&self) -> impl Ord + use<> {
        let first = self.victims.first();

        // Shifted, so that one more victim adds to the sum even if its priority is negative.
        let sum: i64 = self
            .victims
            .iter()
            .map(|pod| i64::from(pod.needs.priority) - i64::from(i32::MIN))
            .sum();

        let started = first.map(|pod| Reverse(importance(pod).1));
        (
            self.violations,
            first.map(|pod| pod.needs.priority),
            sum,
            self.victims.len(),
            started,
        )
    }
}
