//! One scheduling cycle for one pod: filter the nodes and score those that pass, or else preempt or
//! explain.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use skiff_release::Gate;
use skiff_runtime::Text;

use crate::changes;
use crate::model::Pod;
use crate::plugins::{CycleState, Dependencies, Diagnosis, Reason};
use crate::preemption;
use crate::preemption::Nomination;
use crate::snapshot::{Binding, Candidate, Snapshot};

/// The search stops at this many fitting nodes, unless the pod has preferences.
const SAMPLE: usize = 100;
/// The chosen node and its runners-up.
const RANKED: usize = 4;

/// The node that a pod is to go to, and the volumes that its claims get there.
#[derive(Clone)]
pub(crate) struct ScheduleResult {
    pub(crate) node: Text,
    pub(crate) bindings: Vec<Binding>,
    /// For the journal: how many of the nodes were found to fit, and the best with their scores.
    /// Such as `2/3 a=420 b=400`.
    pub(crate) remark: Option<Text>,
}

/// Why a pod fits on no node.
pub(crate) struct FitError {
    pub(crate) message: String,
    pub(crate) dependencies: Dependencies,
    pub(crate) nomination_change: NominationChange,
}

/// What becomes of the pod's nomination.
pub(crate) enum NominationChange {
    Clear,
    Keep,
    Nominate(Nomination),
}

/// `start` is where in the snapshot's order the search begins. With `explains`, a placement has a
/// remark.
pub(crate) fn place(
    pod: &Pod,
    nomination: Option<&Nomination>,
    snapshot: &Snapshot,
    start: usize,
    explains: bool,
) -> Result<ScheduleResult, FitError> {
    let required_nodes = pod.needs.rules().required_nodes.as_ref();
    let names = required_nodes.and_then(|selector| selector.names());
    let cycle = pre_filter(pod, names.as_ref(), snapshot).map_err(|message| FitError {
        message,
        dependencies: Dependencies {
            pods: false,
            storage: true,
        },
        nomination_change: NominationChange::Clear,
    })?;

    let choose = |candidate: Candidate<'_>| ScheduleResult {
        node: candidate.node.metadata.name.clone(),
        bindings: cycle.bindings(candidate.node),
        remark: None,
    };

    // A pod that has preempted others takes the room that it has made, without a look at other
    // nodes.
    if let Some(nomination) = nomination
        && let Some(candidate) = snapshot.named(&nomination.node)
        && cycle.fits(candidate, &[], &mut |_| {})
    {
        return Ok(choose(candidate));
    }

    let search = filter(&cycle, names, start);

    // Of equals the last wins, and the order is random.
    let scores = cycle.score(&search.feasible);
    let best = search
        .feasible
        .iter()
        .zip(&scores)
        .max_by_key(|(_, score)| *score);
    match best {
        Some((best, _)) => Ok(ScheduleResult {
            remark: explains.then(|| remark(&search.feasible, &scores, snapshot.node_count())),
            ..choose(*best)
        }),
        None => Err(post_filter(&cycle, nomination, &search)),
    }
}

/// The error says why no node at all can take the pod. `names` are the only nodes that its affinity
/// allows.
fn pre_filter<'a>(
    pod: &'a Pod,
    names: Option<&BTreeSet<&str>>,
    snapshot: &'a Snapshot,
) -> Result<CycleState<'a>, String> {
    let total = snapshot.node_count();
    if total == 0 {
        return Err("no nodes available to schedule pods".into());
    }
    if pod.unbound().has_resource_claims {
        let why = "pod uses ResourceClaims, which skiff does not schedule";
        return Err(format!("0/{total} nodes are available: {why}."));
    }
    if pod.unbound().has_workload_ref && snapshot.release.on(Gate::GenericWorkload) {
        let why = "pod has a workloadRef, which skiff does not schedule";
        return Err(format!("0/{total} nodes are available: {why}."));
    }

    // The ending is an accident in Kubernetes, but part of the message that people know.
    let refuse_all = |why: &str| format!("0/{total} nodes are available: {why}. not found");
    if names.is_some_and(BTreeSet::is_empty) {
        return Err(refuse_all("pod affinity terms conflict"));
    }

    CycleState::new(pod, snapshot).map_err(|why| refuse_all(&why))
}

/// Runs the filters on the named nodes, or else on nodes from `start` on until enough have passed.
fn filter<'a>(cycle: &CycleState<'a>, names: Option<BTreeSet<&str>>, start: usize) -> Search<'a> {
    let snapshot = cycle.snapshot;
    let total = snapshot.node_count();
    let mut search = Search::default();

    if let Some(names) = names {
        let named: Vec<_> = names
            .into_iter()
            .filter_map(|name| snapshot.named(name))
            .collect();
        search.diagnosis.add(Reason::NotNamed, total - named.len());
        search.run(cycle, named.into_iter(), total);
    } else {
        let enough = if cycle.has_preferences() {
            wide_sample(total)
        } else {
            SAMPLE
        };
        search.run(cycle, snapshot.candidates(start), enough);
    }

    search
}

/// No node has passed: plans a preemption if one would help, and words the reasons.
fn post_filter<'a>(
    cycle: &CycleState<'a>,
    nomination: Option<&Nomination>,
    search: &Search<'a>,
) -> FitError {
    let total = cycle.snapshot.node_count();
    let mut dependencies = Dependencies::default();
    search.diagnosis.note_in(&mut dependencies);

    let not_eligible = |why| {
        (
            NominationChange::Keep,
            Some(format!("not eligible due to {why}.")),
        )
    };
    let (nomination_change, obstacle) = if cycle.pod.unbound().never_preempts {
        not_eligible("preemptionPolicy=Never")
    } else if nomination.is_some_and(|nomination| awaits_victims(cycle, nomination, search)) {
        not_eligible("a terminating pod on the nominated node")
    } else {
        match preemption::plan(cycle, &search.preemptible) {
            Ok(nomination) => (NominationChange::Nominate(nomination), None),
            Err(diagnosis) => {
                diagnosis.note_in(&mut dependencies);
                (NominationChange::Clear, Some(diagnosis.explain(total)))
            }
        }
    };

    let mut message = search.diagnosis.explain(total);
    if let Some(obstacle) = obstacle {
        let release = cycle.snapshot.release;
        if release.has(changes::NO_CLAIMS_REMARK) && release.on(Gate::DynamicResourceAllocation) {
            message += " no new claims to deallocate,";
        }
        message += &format!(" preemption: {obstacle}");
    }

    FitError {
        message,
        dependencies,
        nomination_change,
    }
}

/// Whether the victims of an earlier preemption are still leaving the nominated node, so that no
/// more are needed.
fn awaits_victims(cycle: &CycleState<'_>, nomination: &Nomination, search: &Search<'_>) -> bool {
    let Some(nominated) = search
        .preemptible
        .iter()
        .find(|candidate| candidate.node.metadata.name == nomination.node)
    else {
        return false;
    };

    // After a restart of the scheduler, only the victims' own condition says who they are.
    nomination
        .victims
        .iter()
        .any(|victim| cycle.snapshot.is_placed(victim))
        || nominated
            .info
            .pods_below(cycle.pod.needs.priority)
            .iter()
            .any(|other| other.is_preempted)
}

fn remark(feasible: &[Candidate<'_>], scores: &[i64], total: usize) -> Text {
    let mut ranks: Vec<_> = scores.iter().zip(0..).map(Reverse).collect();
    if ranks.len() > RANKED {
        ranks.select_nth_unstable(RANKED);
        ranks.truncate(RANKED);
    }
    ranks.sort_unstable();
    let best = ranks
        .iter()
        .map(|Reverse((score, index))| format!(" {}={score}", feasible[*index].node.metadata.name));
    format!("{}/{total}{}", feasible.len(), best.collect::<String>()).into()
}

/// Kubernetes' share of the nodes: from half of a small cluster down to a twentieth of a large one.
fn wide_sample(total: usize) -> usize {
    (total * 50usize.saturating_sub(total / 125).max(5) / 100).max(SAMPLE)
}

#[derive(Default)]
struct Search<'a> {
    feasible: Vec<Candidate<'a>>,
    /// The nodes on which only other pods are in the way.
    preemptible: Vec<Candidate<'a>>,
    diagnosis: Diagnosis<'a>,
}

impl<'a> Search<'a> {
    fn run(
        &mut self,
        cycle: &CycleState<'a>,
        candidates: impl Iterator<Item = Candidate<'a>>,
        enough: usize,
    ) {
        for candidate in candidates {
            let mut is_preemptible = true;
            let mut report = |reason: Reason<'a>| {
                is_preemptible &= reason.yields_to_preemption();
                self.diagnosis.add(reason, 1);
            };

            if cycle.fits(candidate, &[], &mut report) {
                self.feasible.push(candidate);
                if self.feasible.len() >= enough {
                    return;
                }
            } else if is_preemptible {
                self.preemptible.push(candidate);
            }
        }
    }
}
