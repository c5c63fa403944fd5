//! The scheduler's whole state, without I/O: which pods wait, in what order, and when one is worth
//! another try.

mod binding;
mod devices;
mod gang_preemption;
mod gangs;
mod nominations;
mod observe;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_clock::Instant;
use skiff_release::Gate;
use skiff_runtime::{ApiError, Backoff, Key, Text, Time};

use crate::config::{Options, Plugin};
use crate::cycle::{self, Attempt, FitError, NominationChange, ScheduleResult, Verdict};
use crate::metrics::SchedulerMetrics;
use crate::model::{Pod, PodGroup};
use crate::plugins::{self, Cleanup, Dependencies, Subject};
use crate::preemption::Nomination;
use crate::snapshot::{Candidate, Index, Snapshot};

/// Explanations follow pods that leave only while that takes no more looks at a node than this.
const REFRESH_BUDGET: usize = 10_000;

/// Where an unbound pod stands.
#[derive(Clone)]
pub(crate) enum PodState {
    Queued,
    /// Its ResourceClaims or its PodGroup are not there yet. As in Kubernetes, the pod is not told.
    Gated,
    Unschedulable(Text),
    /// Counted on this node, and to be bound to it.
    Assumed(ScheduleResult),
    /// Still counted on its node. Its volumes and devices have until then to be ready.
    AwaitingClaims(Instant),
    /// The server has taken the binding; the watch has yet to show it.
    Bound,
    /// Still counted on its node.
    BindFailed(ApiError),
    /// Backing off after a failed binding.
    BackingOff(Instant),
}

impl PodState {
    fn awaits_attempt(&self) -> bool {
        matches!(self, Self::Queued | Self::Gated | Self::Unschedulable(_))
    }
}

/// What goes with the message of an unschedulable pod.
#[derive(Clone, Default)]
pub(crate) struct Refusal {
    pub(crate) verdict: Verdict,
    pub(crate) cleanup: Option<Cleanup>,
    /// The message for its PodGroup, if that differs.
    pub(crate) of_group: Option<Text>,
    /// After a costly attempt, no change has it tried again before this.
    pub(crate) rests_until: Option<Instant>,
}

/// What the server has to be told about a pod.
pub(crate) struct Decision {
    pub(crate) pod: Arc<Pod>,
    pub(crate) state: PodState,
    pub(crate) refusal: Refusal,
    pub(crate) nominated: Option<Text>,
    pub(crate) group: Option<Arc<PodGroup>>,
    /// Those that have yet to be deleted.
    pub(crate) victims: Vec<Arc<Pod>>,
}

/// Highest priority first, then first come.
type Rank = (Reverse<i32>, Option<Time>, u64);

/// A pod from when it is first seen without a node until the watch shows it bound.
struct QueuedPod {
    pod: Arc<Pod>,
    rank: Rank,
    state: PodState,
    /// What is held for it in the snapshot.
    placement: Option<ScheduleResult>,
    nomination: Option<Nomination>,
    /// The victims of the nomination that have yet to be deleted.
    evictions: Vec<Arc<Pod>>,
    /// The snapshot's clock when it last fitted nowhere: only nodes loosened since then need a
    /// look.
    refused_at: Option<u64>,
    /// What else had a say in that.
    dependencies: Dependencies,
    refusal: Refusal,
    bind_failures: u32,
}

impl QueuedPod {
    /// Whether it has fitted nowhere, and no node that has changed since is worth a full attempt.
    fn still_fits_nowhere(&self, snapshot: &Snapshot) -> bool {
        self.refused_at.is_some_and(|since| {
            !snapshot
                .loosened_since(since)
                .any(|candidate| self.may_fit_on(candidate, snapshot))
        })
    }

    /// Whether a change to this node is worth a full attempt.
    fn may_fit_on(&self, candidate: Candidate<'_>, snapshot: &Snapshot) -> bool {
        let nominated = self.nomination.as_ref().map(|nomination| &nomination.node);
        let preempts = nominated.is_none() && !self.pod.unbound().never_preempts;
        let evicts_below = if preempts {
            self.pod.needs.priority
        } else {
            i32::MIN
        };

        nominated == Some(&candidate.node.metadata.name)
            || Subject::new(&self.pod, snapshot)
                .is_some_and(|it| plugins::might_fit(it, candidate, evicts_below))
    }
}

/// What has changed. The unschedulable pods that it concerns are due a full attempt, which also
/// updates their explanations.
#[derive(Clone, Copy, Default, PartialEq)]
struct ClusterChanges {
    nodes: bool,
    pods: bool,
    storage: bool,
    devices: bool,
    /// Those that this lets in have been tried at once; only the others' explanations may be out of
    /// date.
    room: bool,
}

/// The scheduling queue, and the cluster that it schedules onto.
pub(crate) struct Scheduler {
    snapshot: Snapshot,
    /// Boxed, since the table keeps the size of the largest backlog.
    waiting: HashMap<Key, Box<QueuedPod>>,
    /// The waiting pods, by claim.
    pods_by_claim: Index<Key, Key>,
    /// The same by ResourceClaim.
    pods_by_device_claim: Index<Key, Key>,
    /// After a failed binding.
    backoff: Backoff,
    active: BTreeMap<Rank, Key>,
    /// Those that fitted nowhere.
    unschedulable: BTreeMap<Rank, Key>,
    /// Those that have a new decision.
    decided: BTreeSet<Key>,
    /// The snapshot's clock when the unschedulable pods were last woken.
    woken_at: u64,
    review: ClusterChanges,
    arrivals: u64,
    pub(crate) metrics: Option<SchedulerMetrics>,
    /// Whether anyone keeps the reasons for its choices.
    pub(crate) explains: bool,
}

impl Scheduler {
    pub(crate) fn new(options: &Options, seed: u64) -> Self {
        Self {
            snapshot: Snapshot::new(options, seed),
            waiting: HashMap::default(),
            pods_by_claim: Index::default(),
            pods_by_device_claim: Index::default(),
            backoff: options.backoff,
            active: BTreeMap::new(),
            unschedulable: BTreeMap::new(),
            decided: BTreeSet::new(),
            woken_at: 0,
            review: ClusterChanges::default(),
            arrivals: 0,
            metrics: None,
            explains: false,
        }
    }

    /// For the attempts that follow.
    pub(crate) fn set_time(&mut self, now: Time) {
        self.snapshot.now = now;
    }

    /// Makes up to `budget` full attempts, and returns the pods that have a new decision.
    pub(crate) fn attempt(&mut self, mut budget: usize) -> Vec<Key> {
        // Some node has changed in a way that may let a pod in.
        if self.woken_at != self.snapshot.clock() {
            self.woken_at = self.snapshot.clock();
            self.active.append(&mut self.unschedulable);
        }

        let mut decided = Vec::new();
        while budget > 0
            && let Some((rank, key)) = self.active.pop_first()
        {
            let Some(waiting) = self.waiting.get_mut(&key) else {
                continue;
            };
            if waiting.still_fits_nowhere(&self.snapshot) {
                waiting.refused_at = Some(self.snapshot.clock());
                self.unschedulable.insert(rank, key);
                continue;
            }

            budget -= 1;
            let pod = waiting.pod.clone();
            if self.is_gated(&pod) {
                self.waiting
                    .entry(key)
                    .and_modify(|it| it.state = PodState::Gated);
            } else if self.is_in_group(&pod) {
                self.schedule_group(&pod);
            } else {
                self.schedule_one(&key, &pod);
                decided.push(key);
            }
        }

        decided.extend(std::mem::take(&mut self.decided));
        decided
    }

    /// Runs a scheduling cycle for a waiting pod, and takes its outcome into the state.
    fn schedule_one(&mut self, key: &Key, pod: &Arc<Pod>) {
        let attempt = Attempt {
            start: self.snapshot.random_start(),
            nomination: self.waiting.get(key).and_then(|it| it.nomination.as_ref()),
            explains: self.explains,
            group: None,
        };

        let began = Instant::now();
        let outcome = cycle::place(pod, &self.snapshot, attempt);
        if let Some(metrics) = &self.metrics {
            let verdict = outcome.as_ref().err().map(|error| error.verdict);
            metrics.attempted(&pod.unbound().scheduler_name, verdict, began.elapsed());
        }

        match outcome {
            Ok(placement) => {
                self.snapshot.assume(
                    pod,
                    &placement.node,
                    &placement.bindings,
                    &placement.reservations,
                );
                self.note_placement(key, placement);
            }
            Err(mut error) => {
                let change =
                    std::mem::replace(&mut error.nomination_change, NominationChange::Keep);
                self.note_refusal(key, error);
                match change {
                    NominationChange::Clear => self.nominate(key, None),
                    NominationChange::Keep => {}
                    NominationChange::Nominate(nomination) => {
                        self.preempt(key, pod.needs.priority, nomination)
                    }
                }
            }
        }
    }

    fn is_in_group(&self, pod: &Pod) -> bool {
        pod.group.is_some() && self.snapshot.release.on(Gate::GenericWorkload)
    }

    /// Whether an attempt is pointless until its claims or its group have come.
    fn is_gated(&self, pod: &Pod) -> bool {
        let lacks_claims = pod.unbound().devices.is_some()
            && (self.snapshot.profile_of(pod))
                .is_some_and(|it| it.pre_enqueue.contains(&Plugin::DynamicResources))
            && plugins::claims_of(pod, &self.snapshot).is_err();
        lacks_claims || self.is_in_group(pod) && !self.has_complete_group(pod)
    }

    /// For a placement that the snapshot counts already.
    fn note_placement(&mut self, key: &Key, placement: ScheduleResult) {
        let Some(waiting) = self.waiting.get_mut(key) else {
            return;
        };

        self.active.remove(&waiting.rank);
        self.unschedulable.remove(&waiting.rank);
        waiting.refusal = Refusal::default();
        waiting.state = PodState::Assumed(placement.clone());
        waiting.placement = Some(placement);

        self.nominate(key, None);
        self.ask_review(|changed| changed.pods = true);
    }

    fn note_refusal(&mut self, key: &Key, error: FitError) {
        let Some(waiting) = self.waiting.get_mut(key) else {
            return;
        };

        waiting.state = PodState::Unschedulable(error.message.into());
        waiting.refused_at = Some(self.snapshot.clock());
        waiting.dependencies = error.dependencies;
        waiting.refusal = Refusal {
            verdict: error.verdict,
            cleanup: error.cleanup,
            of_group: None,
            rests_until: error
                .was_costly
                .then(|| Instant::now() + self.backoff.limit),
        };

        self.active.remove(&waiting.rank);
        if error.was_costly {
            self.unschedulable.remove(&waiting.rank);
        } else {
            self.unschedulable.insert(waiting.rank, key.clone());
        }
    }

    /// How many pods wait, by the name of Kubernetes' queue for them.
    pub(crate) fn pending(&self) -> [(&'static str, usize); 3] {
        let backing_off = self
            .waiting
            .values()
            .filter(|waiting| matches!(waiting.state, PodState::BackingOff(_)));
        [
            ("active", self.active.len()),
            ("backoff", backing_off.count()),
            ("unschedulable", self.unschedulable.len()),
        ]
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.active.is_empty()
            || !self.decided.is_empty()
            || (!self.unschedulable.is_empty() && self.woken_at != self.snapshot.clock())
    }

    pub(crate) fn wants_review(&self) -> bool {
        self.review != ClusterChanges::default()
    }

    /// Requeues the unschedulable pods that the changes since the last review concern.
    pub(crate) fn review(&mut self) {
        let changed = std::mem::take(&mut self.review);
        let is_cheap = self
            .unschedulable
            .len()
            .saturating_mul(self.snapshot.node_count())
            <= REFRESH_BUDGET;
        let all = changed.nodes || (changed.room && is_cheap);
        let is_due = |waiting: &QueuedPod| {
            let Dependencies {
                pods,
                storage,
                devices,
            } = waiting.dependencies;
            matches!(waiting.state, PodState::Unschedulable(_))
                && (all
                    || (changed.pods && pods)
                    || (changed.storage && storage)
                    || (changed.devices && devices))
        };

        let due: Vec<_> = self
            .waiting
            .iter()
            .filter(|(_, waiting)| is_due(waiting))
            .map(|(key, _)| key.clone())
            .collect();

        for key in due.iter() {
            self.wake(key);
        }
    }

    pub(crate) fn decision(&self, key: &Key) -> Option<Decision> {
        let QueuedPod {
            pod,
            state,
            nomination,
            evictions,
            refusal,
            ..
        } = &**self.waiting.get(key)?;
        let nominated = nomination
            .as_ref()
            .map(|nomination| nomination.node.clone());

        let victims = evictions
            .iter()
            .filter(|victim| self.snapshot.is_placed(victim))
            .cloned()
            .collect();

        Some(Decision {
            pod: pod.clone(),
            state: state.clone(),
            refusal: refusal.clone(),
            nominated,
            group: self.snapshot.groups.group_of(pod).cloned(),
            victims,
        })
    }

    /// Has the pod tried again, or its claims looked at, if it waits for either.
    fn wake(&mut self, key: &Key) {
        let Some(waiting) = self.waiting.get_mut(key) else {
            return;
        };

        match waiting.state {
            _ if waiting.refusal.rests_until.is_some() => waiting.refused_at = None,
            PodState::Queued | PodState::Gated | PodState::Unschedulable(_) => {
                waiting.refused_at = None;
                self.unschedulable.remove(&waiting.rank);
                self.active.insert(waiting.rank, key.clone());
            }
            PodState::AwaitingClaims(_) => drop(self.decided.insert(key.clone())),
            _ => {}
        }
    }

    /// Notes a change for the next [`Self::review`].
    fn ask_review(&mut self, note: impl FnOnce(&mut ClusterChanges)) {
        if !self.waiting.is_empty() {
            note(&mut self.review);
        }
    }
}
