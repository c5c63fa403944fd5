//! Chooses the node and the pods of lower priority whose removal lets a pod in with the least harm.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use skiff_runtime::Time;

use crate::model::Pod;
use crate::placement::Nomination;
use crate::plugins::{Change, Misfit, Misfits, Survey};
use crate::snapshot::{Candidate, Snapshot};

/// The search stops at a tenth of the crowded nodes, or this many if that is more, once one of them breaks no budget.
const SAMPLE: usize = 100;

struct Plan<'a> {
    at: Candidate<'a>,
    /// Most important first.
    victims: Vec<&'a Arc<Pod>>,
    /// How many of them a disruption budget would keep.
    violations: usize,
}

/// The error says why no node will do.
pub(crate) fn plan<'a>(
    survey: &Survey<'a>,
    crowded: &[Candidate<'a>],
) -> Result<Nomination, Misfits<'a>> {
    let mut misfits = Misfits::default();
    let mut plans = Vec::new();
    let mut has_harmless = false;
    misfits.add(
        Misfit::BeyondPreemption,
        survey.snapshot.node_count() - crowded.len(),
    );
    for at in crowded {
        let Some(plan) = plan_on(survey, *at, &mut misfits) else {
            continue;
        };
        has_harmless |= plan.violations == 0;
        plans.push(plan);
        if has_harmless && plans.len() >= SAMPLE.max(crowded.len() / 10) {
            break;
        }
    }
    let best = plans.into_iter().min_by_key(Plan::harm).ok_or(misfits)?;
    Ok(Nomination {
        node: best.at.node.metadata.name.clone(),
        victims: best.victims.into_iter().cloned().collect(),
    })
}

/// Takes all lower pods off the node, then lets back as many as leave room, the guarded and the important first.
fn plan_on<'a>(
    survey: &Survey<'a>,
    at: Candidate<'a>,
    misfits: &mut Misfits<'a>,
) -> Option<Plan<'a>> {
    let mut lower = at.site.pods_below(survey.pod.needs.priority);
    if lower.is_empty() {
        misfits.add(Misfit::NoVictims, 1);
        return None;
    }
    let gone: Vec<Change<'_>> = lower.iter().map(|pod| (&***pod, -1)).collect();
    if !survey.fits(at, &gone, &mut |misfit| misfits.add(misfit, 1)) {
        return None;
    }
    lower.sort_by_key(|pod| (importance(pod), &pod.metadata.name));
    let mut turns: Vec<_> = guarded(&lower, survey.snapshot)
        .into_iter()
        .zip(lower)
        .collect();
    turns.sort_by_key(|(is_guarded, _)| !is_guarded);
    let mut changes = gone;
    let mut plan = Plan {
        at,
        victims: Vec::new(),
        violations: 0,
    };
    for (is_guarded, pod) in turns {
        changes.retain(|(other, _)| !std::ptr::eq(*other, &**pod));
        if !survey.fits(at, &changes, &mut |_| {}) {
            changes.push((pod, -1));
            plan.victims.push(pod);
            plan.violations += usize::from(is_guarded);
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
fn guarded(pods: &[&Arc<Pod>], snapshot: &Snapshot) -> Vec<bool> {
    let mut charges = HashMap::<_, i64>::default();
    let overdraws = |pod: &&Arc<Pod>| {
        let mut overdraws = false;
        for (_, budget) in snapshot
            .budgets
            .under(&pod.metadata.namespace)
            .filter(|(_, it)| it.is_charged_for(pod))
        {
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
    fn harm(&self) -> impl Ord + use<> {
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
