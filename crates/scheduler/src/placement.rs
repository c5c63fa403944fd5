//! One attempt to place one pod: filter the nodes and score those that pass, or else make room or explain.

use std::cmp::Reverse;
use std::sync::Arc;

use skiff_runtime::Text;

use crate::model::Pod;
use crate::plugins::{Influences, Misfit, Misfits, Survey};
use crate::preemption;
use crate::snapshot::{Binding, Candidate, Snapshot};

/// The search stops at this many fitting nodes, unless the pod has preferences.
const SAMPLE: usize = 100;
/// The chosen node and its runners-up.
const RANKED: usize = 4;

#[derive(Clone)]
pub(crate) struct Placement {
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

pub(crate) struct Refusal {
    pub(crate) message: String,
    pub(crate) influences: Influences,
    pub(crate) room: Room,
}

/// What becomes of the pod's nomination.
pub(crate) enum Room {
    None,
    AsBefore,
    ToBeMade(Nomination),
}

/// `start` is where in the snapshot's order the search begins. With `explains`, a placement has a remark.
pub(crate) fn place(
    pod: &Pod,
    nomination: Option<&Nomination>,
    snapshot: &Snapshot,
    start: usize,
    explains: bool,
) -> Result<Placement, Refusal> {
    let total = snapshot.node_count();
    let refusal = |message| Refusal {
        message,
        influences: Influences {
            pods: false,
            storage: true,
        },
        room: Room::None,
    };
    // The ending is an accident in Kubernetes 1.34, but part of the message that people know.
    let refuse_all =
        |why: &str| refusal(format!("0/{total} nodes are available: {why}. not found"));
    if total == 0 {
        return Err(refusal("no nodes available to schedule pods".into()));
    }
    if pod.unbound().has_resource_claims {
        let why = "pod uses ResourceClaims, which skiff does not schedule";
        return Err(refusal(format!("0/{total} nodes are available: {why}.")));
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
    let survey = Survey::new(pod, snapshot).map_err(|why| refuse_all(&why))?;
    let choose = |at: Candidate<'_>| Placement {
        node: at.node.metadata.name.clone(),
        bindings: survey.bindings(at.node),
        remark: None,
    };
    let nominated = nomination.and_then(|nomination| snapshot.named(&nomination.node));
    if let Some(at) = nominated.filter(|at| survey.fits(*at, &[], &mut |_| {})) {
        return Ok(choose(at));
    }

    let mut search = Search::default();
    match names {
        Some(names) => {
            let named: Vec<_> = names
                .into_iter()
                .filter_map(|name| snapshot.named(name))
                .collect();
            search.misfits.add(Misfit::NotNamed, total - named.len());
            search.run(&survey, named.into_iter(), total);
        }
        None if survey.has_preferences() => {
            search.run(&survey, snapshot.candidates(start), wide_sample(total))
        }
        None => search.run(&survey, snapshot.candidates(start), SAMPLE),
    }
    let Search {
        fitting,
        crowded,
        misfits,
    } = search;
    // Of equals the last wins, and the order is random.
    let scores = survey.score(&fitting);
    if let Some((best, _)) = fitting.iter().zip(&scores).max_by_key(|(_, score)| *score) {
        return Ok(Placement {
            remark: explains.then(|| remark(&fitting, &scores, total)),
            ..choose(*best)
        });
    }

    let mut influences = Influences::default();
    misfits.note_in(&mut influences);
    let not_eligible = |why| (Room::AsBefore, Some(format!("not eligible due to {why}.")));
    let is_being_cleared = |(at, nomination): (Candidate<'_>, &Nomination)| {
        crowded.iter().any(|other| other.site.slot == at.site.slot)
            && (nomination
                .victims
                .iter()
                .any(|victim| snapshot.is_placed(victim))
                || at
                    .site
                    .pods_below(pod.needs.priority)
                    .iter()
                    .any(|other| other.is_preempted))
    };
    let (room, obstacle) = if pod.unbound().never_preempts {
        not_eligible("preemptionPolicy=Never")
    } else if nominated.zip(nomination).is_some_and(is_being_cleared) {
        not_eligible("a terminating pod on the nominated node")
    } else {
        match preemption::plan(&survey, &crowded) {
            Ok(nomination) => (Room::ToBeMade(nomination), None),
            Err(misfits) => {
                misfits.note_in(&mut influences);
                (Room::None, Some(misfits.explain(total)))
            }
        }
    };
    let suffix =
        obstacle.map(|obstacle| format!(" no new claims to deallocate, preemption: {obstacle}"));
    let message = misfits.explain(total) + suffix.as_deref().unwrap_or_default();
    Err(Refusal {
        message,
        influences,
        room,
    })
}

fn remark(fitting: &[Candidate<'_>], scores: &[i64], total: usize) -> Text {
    let mut ranks: Vec<_> = scores.iter().zip(0..).map(Reverse).collect();
    if ranks.len() > RANKED {
        ranks.select_nth_unstable(RANKED);
        ranks.truncate(RANKED);
    }
    ranks.sort_unstable();
    let best = ranks
        .iter()
        .map(|Reverse((score, index))| format!(" {}={score}", fitting[*index].node.metadata.name));
    format!("{}/{total}{}", fitting.len(), best.collect::<String>()).into()
}

/// Kubernetes' share of the nodes: from half of a small cluster down to a twentieth of a large one.
fn wide_sample(total: usize) -> usize {
    (total * 50usize.saturating_sub(total / 125).max(5) / 100).max(SAMPLE)
}

#[derive(Default)]
struct Search<'a> {
    fitting: Vec<Candidate<'a>>,
    /// The nodes on which only other pods are in the way.
    crowded: Vec<Candidate<'a>>,
    misfits: Misfits<'a>,
}

impl<'a> Search<'a> {
    fn run(
        &mut self,
        survey: &Survey<'a>,
        candidates: impl Iterator<Item = Candidate<'a>>,
        enough: usize,
    ) {
        for at in candidates {
            let mut is_crowded = true;
            let mut report = |misfit: Misfit<'a>| {
                is_crowded &= misfit.yields_to_preemption();
                self.misfits.add(misfit, 1);
            };
            if survey.fits(at, &[], &mut report) {
                self.fitting.push(at);
                if self.fitting.len() >= enough {
                    return;
                }
            } else if is_crowded {
                self.crowded.push(at);
            }
        }
    }
}
