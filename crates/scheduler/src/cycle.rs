//! One attempt to place one pod: filter the nodes and score those that pass, or else make room or explain.

use std::cmp::Reverse;
use std::sync::Arc;

use skiff_runtime::Text;

use crate::model::Pod;
use crate::plugins::{CycleState, Dependencies, Diagnosis, Reason};
use crate::preemption;
use crate::snapshot::{Binding, Candidate, Snapshot};

/// The search stops at this many fitting nodes, unless the pod has preferences.
const SAMPLE: usize = 100;
/// The chosen node and its runners-up.
const RANKED: usize = 4;

#[derive(Clone)]
pub(crate) struct ScheduleResult {
    pub(crate) node: Text,
    pub(crate) bindings: Vec<Binding>,
    /// For the journal: how many of the nodes were found to fit, and the best with their scores. Such as `2/3 a=420 b=400`.
    pub(crate) remark: Option<Text>,
}

/// A node on which room is being made, and the pods that must leave for that.
#[derive(Clone)]
pub(crate) struct Nomination {
    pub(crate) node: Text,
    pub(crate) victims: Vec<Arc<Pod>>,
}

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

/// `start` is where in the snapshot's order the search begins. With `explains`, a placement has a remark.
pub(crate) fn place(
    pod: &Pod,
    nomination: Option<&Nomination>,
    snapshot: &Snapshot,
    start: usize,
    explains: bool,
) -> Result<ScheduleResult, FitError> {
    let total = snapshot.node_count();
    let fit_error = |message| FitError {
        message,
        dependencies: Dependencies {
            pods: false,
            storage: true,
        },
        nomination_change: NominationChange::Clear,
    };
    // The ending is an accident in Kubernetes 1.34, but part of the message that people know.
    let refuse_all =
        |why: &str| fit_error(format!("0/{total} nodes are available: {why}. not found"));
    if total == 0 {
        return Err(fit_error("no nodes available to schedule pods".into()));
    }
    if pod.unbound().has_resource_claims {
        let why = "pod uses ResourceClaims, which skiff does not schedule";
        return Err(fit_error(format!("0/{total} nodes are available: {why}.")));
    }
    let names = pod
        .needs
        .rules()
        .required_nodes
        .as_ref()
        .and_then(|selector| selector.names());
    if names.as_ref().is_some_and(|names| names.is_empty()) {
        return Err(refuse_all("pod affinity terms conflict"));
    }
    let cycle = CycleState::new(pod, snapshot).map_err(|why| refuse_all(&why))?;
    let choose = |candidate: Candidate<'_>| ScheduleResult {
        node: candidate.node.metadata.name.clone(),
        bindings: cycle.bindings(candidate.node),
        remark: None,
    };
    let nominated = nomination.and_then(|nomination| snapshot.named(&nomination.node));
    if let Some(candidate) = nominated.filter(|candidate| cycle.fits(*candidate, &[], &mut |_| {}))
    {
        return Ok(choose(candidate));
    }

    let mut search = Search::default();
    match names {
        Some(names) => {
            let named: Vec<_> = names
                .into_iter()
                .filter_map(|name| snapshot.named(name))
                .collect();
            search.diagnosis.add(Reason::NotNamed, total - named.len());
            search.run(&cycle, named.into_iter(), total);
        }
        None if cycle.has_preferences() => {
            search.run(&cycle, snapshot.candidates(start), wide_sample(total))
        }
        None => search.run(&cycle, snapshot.candidates(start), SAMPLE),
    }
    let Search {
        feasible,
        preemptible,
        diagnosis,
    } = search;
    // Of equals the last wins, and the order is random.
    let scores = cycle.score(&feasible);
    if let Some((best, _)) = feasible.iter().zip(&scores).max_by_key(|(_, score)| *score) {
        return Ok(ScheduleResult {
            remark: explains.then(|| remark(&feasible, &scores, total)),
            ..choose(*best)
        });
    }

    let mut dependencies = Dependencies::default();
    diagnosis.note_in(&mut dependencies);
    let not_eligible = |why| {
        (
            NominationChange::Keep,
            Some(format!("not eligible due to {why}.")),
        )
    };
    let is_being_cleared = |(candidate, nomination): (Candidate<'_>, &Nomination)| {
        preemptible
            .iter()
            .any(|other| other.info.slot == candidate.info.slot)
            && (nomination
                .victims
                .iter()
                .any(|victim| snapshot.is_placed(victim))
                || candidate
                    .info
                    .pods_below(pod.needs.priority)
                    .iter()
                    .any(|other| other.is_preempted))
    };
    let (nomination_change, obstacle) = if pod.unbound().never_preempts {
        not_eligible("preemptionPolicy=Never")
    } else if nominated.zip(nomination).is_some_and(is_being_cleared) {
        not_eligible("a terminating pod on the nominated node")
    } else {
        match preemption::plan(&cycle, &preemptible) {
            Ok(nomination) => (NominationChange::Nominate(nomination), None),
            Err(diagnosis) => {
                diagnosis.note_in(&mut dependencies);
                (NominationChange::Clear, Some(diagnosis.explain(total)))
            }
        }
    };
    let suffix =
        obstacle.map(|obstacle| format!(" no new claims to deallocate, preemption: {obstacle}"));
    let message = diagnosis.explain(total) + suffix.as_deref().unwrap_or_default();
    Err(FitError {
        message,
        dependencies,
        nomination_change,
    })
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
