//! One scheduling cycle for one pod: filter the nodes and score those that pass, or else preempt or
//! explain.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use skiff_devices::Consumer;
use skiff_release::Gate;
use skiff_runtime::Text;

use crate::changes;
use crate::config::{Plugin, Sample};
use crate::model::{Pod, PodGroup};
use crate::plugins::{Cleanup, CycleState, Dependencies, Diagnosis, Reason, Refusal, Subject};
use crate::preemption;
use crate::preemption::Nomination;
use crate::snapshot::{Binding, Candidate, Reservation, Snapshot};

/// The search never stops at fewer fitting nodes.
const SAMPLE: usize = 100;
/// The chosen node and its runners-up.
const RANKED: usize = 4;

/// The circumstances of one cycle.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attempt<'a> {
    /// Where in the snapshot's order the search begins.
    pub(crate) start: usize,
    pub(crate) nomination: Option<&'a Nomination>,
    /// Whether a placement is to have a remark.
    pub(crate) explains: bool,
    /// The PodGroup that it is tried with, and how many of its pods have a node. Only the group as a
    /// whole preempts.
    pub(crate) group: Option<(&'a PodGroup, usize)>,
}

/// The node that a pod is to go to, and the volumes and devices that its claims get there.
#[derive(Clone)]
pub(crate) struct ScheduleResult {
    pub(crate) node: Text,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) reservations: Vec<Reservation>,
    /// For the journal: how many of the nodes were found to fit, and the best with their scores.
    /// Such as `2/3 a=420 b=400`.
    pub(crate) remark: Option<Text>,
}

/// Why a pod has got no node.
pub(crate) struct FitError {
    pub(crate) verdict: Verdict,
    pub(crate) message: String,
    pub(crate) dependencies: Dependencies,
    pub(crate) nomination_change: NominationChange,
    pub(crate) cleanup: Option<Cleanup>,
    pub(crate) was_costly: bool,
}

/// The reason in a `PodScheduled` condition that is False.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Verdict {
    #[default]
    Unschedulable,
    SchedulerError,
}

/// What becomes of the pod's nomination.
pub(crate) enum NominationChange {
    Clear,
    Keep,
    Nominate(Nomination),
}

impl Verdict {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Unschedulable => "Unschedulable",
            Self::SchedulerError => "SchedulerError",
        }
    }
}

impl FitError {
    pub(crate) fn new(verdict: Verdict, message: String, dependencies: Dependencies) -> Self {
        Self {
            verdict,
            message,
            dependencies,
            nomination_change: NominationChange::Clear,
            cleanup: None,
            was_costly: false,
        }
    }

    fn unschedulable(message: String) -> Self {
        Self::new(Verdict::Unschedulable, message, Dependencies::default())
    }
}

pub(crate) fn place(
    pod: &Pod,
    snapshot: &Snapshot,
    attempt: Attempt<'_>,
) -> Result<ScheduleResult, FitError> {
    let total = snapshot.node_count();
    let subject = Subject::new(pod, snapshot).filter(|_| total > 0);
    let subject = subject
        .ok_or_else(|| FitError::unschedulable("no nodes available to schedule pods".into()))?;
    if pod.unbound().has_workload_ref && snapshot.release.on(Gate::GenericWorkload) {
        let why = "pod has a workloadRef, which skiff does not schedule";
        return Err(FitError::unschedulable(format!(
            "0/{total} nodes are available: {why}."
        )));
    }

    let with_defaults = with_default_spread(subject);
    let subject = Subject {
        pod: with_defaults.as_deref().unwrap_or(pod),
        ..subject
    };

    let names = named_nodes(subject);
    let cycle = pre_filter(subject, names.as_ref())
        .map_err(|refusal| refuse_all(subject, &refusal, attempt))?;
    let choose = |candidate: Candidate<'_>| ScheduleResult {
        node: candidate.node.metadata.name.clone(),
        bindings: cycle.bindings(candidate.node),
        reservations: cycle.reservations(candidate.node),
        remark: None,
    };

    // A pod that has preempted others takes the room that it has made, without a look at other
    // nodes.
    if let Some(nomination) = attempt.nomination
        && let Some(candidate) = snapshot.named(&nomination.node)
        && cycle.fits(candidate, &[], &mut |_| {})
    {
        return Ok(choose(candidate));
    }

    let search = filter(&cycle, names, attempt.start);
    if let Some(error) = cycle.error() {
        return Err(FitError {
            was_costly: cycle.was_costly(),
            ..FitError::new(Verdict::SchedulerError, error, Dependencies::CLAIMS)
        });
    }

    // Of equals the last wins, and the order is random.
    let scores = cycle.score(&search.feasible);
    let best = search
        .feasible
        .iter()
        .zip(&scores)
        .max_by_key(|(_, score)| *score);
    match best {
        Some((best, _)) => Ok(ScheduleResult {
            remark: attempt
                .explains
                .then(|| remark(&search.feasible, &scores, total)),
            ..choose(*best)
        }),
        None => {
            let mut error = FitError::unschedulable(search.diagnosis.explain(total));
            error.was_costly = cycle.was_costly();
            search.diagnosis.note_in(&mut error.dependencies);
            Err(post_filter(
                subject,
                Some((&cycle, &search)),
                attempt,
                error,
            ))
        }
    }
}

/// Whether other pods leave this one room on a node where it has fitted without them.
pub(crate) fn has_room(pod: &Pod, node: &str, snapshot: &Snapshot) -> bool {
    let cycle = Subject::new(pod, snapshot).and_then(|subject| CycleState::new(subject).ok());
    let mut is_crowded = false;
    if let Some((cycle, candidate)) = cycle.zip(snapshot.named(node)) {
        cycle.fits(candidate, &[], &mut |reason| {
            is_crowded |= reason.yields_to_preemption()
        });
    }
    !is_crowded
}

/// The pod with its profile's list of default constraints, if they apply to it.
fn with_default_spread(
    Subject {
        pod,
        profile,
        snapshot,
    }: Subject<'_>,
) -> Option<Box<Pod>> {
    let defaults = profile.args.default_spread.as_ref()?;
    pod.with_spread(defaults, &snapshot.pod_index.default_spread_selector(pod))
        .map(Box::new)
}

/// The only nodes that the pod's affinity allows.
fn named_nodes(subject: Subject<'_>) -> Option<BTreeSet<&str>> {
    let selector = subject.pod.needs.rules().required_nodes.as_ref()?;
    selector
        .names()
        .filter(|_| subject.profile.pre_filters.contains(&Plugin::NodeAffinity))
}

fn pre_filter<'a>(
    subject: Subject<'a>,
    names: Option<&BTreeSet<&str>>,
) -> Result<CycleState<'a>, Refusal> {
    if names.is_some_and(BTreeSet::is_empty) {
        return Err(Refusal {
            plugin: Plugin::NodeAffinity,
            why: "pod affinity terms conflict".into(),
        });
    }
    CycleState::new(subject)
}

fn refuse_all(subject: Subject<'_>, refusal: &Refusal, attempt: Attempt<'_>) -> FitError {
    let total = subject.snapshot.node_count();
    let message = format!("0/{total} nodes are available: {}.", refusal.why);
    let mut error = FitError::new(Verdict::Unschedulable, message, Dependencies::CLAIMS);

    // This ending is an accident in Kubernetes, but part of the message that people know: its
    // DynamicResources plugin misses the state that it did not get to write.
    let has_devices = subject
        .profile
        .post_filters
        .contains(&Plugin::DynamicResources);
    if has_devices && refusal.plugin != Plugin::DynamicResources && attempt.group.is_none() {
        error.message += " not found";
        return error;
    }
    post_filter(subject, None, attempt, error)
}

/// Runs the filters on the named nodes, or else on nodes from `start` on until enough have passed.
fn filter<'a>(cycle: &CycleState<'a>, names: Option<BTreeSet<&str>>, start: usize) -> Search<'a> {
    let Subject {
        profile, snapshot, ..
    } = cycle.subject;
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
        let enough = match profile.sample {
            _ if profile.scores.is_empty() => 1,
            Sample::Least if !cycle.has_preferences() => SAMPLE,
            Sample::Least | Sample::Adaptive => wide_sample(total),
            Sample::Percent(percent) => (total * percent / 100).max(SAMPLE),
        };
        search.run(cycle, snapshot.candidates(start), enough);
    }

    search
}

/// No node has passed: frees a claim or plans a preemption if that would help, and adds what was
/// found to the message. There is no search if the pod was refused before it.
fn post_filter<'a>(
    subject: Subject<'a>,
    searched: Option<(&CycleState<'a>, &Search<'a>)>,
    attempt: Attempt<'_>,
    mut error: FitError,
) -> FitError {
    let Subject {
        pod,
        profile,
        snapshot,
    } = subject;
    let cycle = searched.map(|(cycle, _)| cycle);
    let is_own = |consumer: &Consumer| {
        let is_idle_group =
            |(group, placed): (&PodGroup, _)| placed == 0 && consumer.uid == group.metadata.uid;
        consumer.uid == pod.metadata.uid || attempt.group.is_some_and(is_idle_group)
    };

    if attempt.group.is_some() {
        let frees_claims = profile
            .group_post_filters
            .contains(&Plugin::DynamicResources);
        error.cleanup = cycle
            .filter(|_| frees_claims)
            .and_then(|it| it.cleanup(is_own));
        return error;
    }

    let mut remarks = Vec::new();
    for plugin in &profile.post_filters {
        if *plugin == Plugin::DynamicResources {
            error.cleanup = cycle.and_then(|it| it.cleanup(is_own));
            remarks.extend(match &error.cleanup {
                Some(Cleanup::Deallocate(_)) => {
                    Some("deallocation of ResourceClaim completed".into())
                }
                Some(Cleanup::Delete(_)) => Some("deletion of ResourceClaim completed".into()),
                None if !snapshot.release.has(changes::NO_CLAIMS_REMARK) => None,
                None if cycle.is_some_and(CycleState::needs_devices) => {
                    Some("still not schedulable".into())
                }
                None => Some("no new claims to deallocate".to_owned()),
            });
        } else if let Err(obstacle) = preempt(subject, searched, attempt.nomination, &mut error) {
            remarks.push(format!("preemption: {obstacle}"));
        } else {
            return error;
        }
    }

    if !remarks.is_empty() {
        error.message += &format!(" {}", remarks.join(", "));
    }
    error
}

/// Notes a nomination in `error`, or says why there is none.
fn preempt<'a>(
    Subject { pod, snapshot, .. }: Subject<'a>,
    searched: Option<(&CycleState<'a>, &Search<'a>)>,
    nomination: Option<&Nomination>,
    error: &mut FitError,
) -> Result<(), String> {
    let preemptible = searched.map_or(&[][..], |(_, search)| &search.preemptible);
    let awaits_victims = |nomination: &Nomination| {
        preemptible
            .iter()
            .any(|it| it.node.metadata.name == nomination.node)
            && nomination.awaits_victims(snapshot, pod.needs.priority)
    };

    error.nomination_change = NominationChange::Keep;
    if pod.unbound().never_preempts {
        return Err("not eligible due to preemptionPolicy=Never.".into());
    }
    if nomination.is_some_and(awaits_victims) {
        return Err("not eligible due to a terminating pod on the nominated node.".into());
    }

    let mut diagnosis = Diagnosis::default();
    diagnosis.add(
        Reason::PreemptionNotHelpful,
        snapshot.node_count() - preemptible.len(),
    );
    if let Some(nomination) =
        searched.and_then(|(cycle, _)| preemption::plan(cycle, preemptible, &mut diagnosis))
    {
        error.nomination_change = NominationChange::Nominate(nomination);
        return Ok(());
    }

    error.nomination_change = NominationChange::Clear;
    diagnosis.note_in(&mut error.dependencies);
    Err(diagnosis.explain(snapshot.node_count()))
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
