//! The scheduler's whole state, without I/O: which pods wait, in what order, and when one is worth
//! another try.

mod binding;
mod gangs;
mod observe;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use skiff_release::Release;
use skiff_runtime::{ApiError, Key, Text, Time};
use tokio::time::Instant;

use crate::cycle::{self, NominationChange, ScheduleResult};
use crate::metrics::SchedulerMetrics;
use crate::model::{Pod, PodGroup};
use crate::plugins::{self, Dependencies};
use crate::preemption::Nomination;
use crate::snapshot::{Candidate, Index, Snapshot};

/// Explanations follow pods that leave only while that takes no more looks at a node than this.
const REFRESH_BUDGET: usize = 10_000;

/// Where an unbound pod stands.
#[derive(Clone)]
pub(crate) enum PodState {
    Queued,
    Unschedulable(Text),
    /// Counted on this node, and to be bound to it.
    Assumed(ScheduleResult),
    /// Still counted on its node. Its claims have until then to be bound.
    AwaitingVolumes(Instant),
    /// The server has taken the binding; the watch has yet to show it.
    Bound,
    /// Still counted on its node.
    BindFailed(ApiError),
    /// Backing off after a failed binding.
    BackingOff(Instant),
}

/// What the server has to be told about a pod.
pub(crate) struct Decision {
    pub(crate) pod: Arc<Pod>,
    pub(crate) state: PodState,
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
    bind_failures: u32,
}

impl QueuedPod {
    /// Whether it has fitted nowhere, and no node that has changed since is worth a full attempt.
    fn still_fits_nowhere(&self, snapshot: &Snapshot) -> bool {
        self.refused_at.is_some_and(|since| {
            !snapshot
                .loosened_since(since)
                .any(|candidate| self.may_fit_on(candidate))
        })
    }

    /// Whether a change to this node is worth a full attempt.
    fn may_fit_on(&self, candidate: Candidate<'_>) -> bool {
        let nominated = self.nomination.as_ref().map(|nomination| &nomination.node);
        let preempts = nominated.is_none() && !self.pod.unbound().never_preempts;
        let evicts_below = if preempts {
            self.pod.needs.priority
        } else {
            i32::MIN
        };

        nominated == Some(&candidate.node.metadata.name)
            || plugins::might_fit(&self.pod, candidate, evicts_below)
    }
}

/// What has changed. The unschedulable pods that it concerns are due a full attempt, which also
/// updates their explanations.
#[derive(Clone, Copy, Default, PartialEq)]
struct ClusterChanges {
    nodes: bool,
    pods: bool,
    storage: bool,
    /// Those that this lets in have been tried at once; only the others' explanations may be out of
    /// date.
    room: bool,
}

/// The scheduling queue, and the cluster that it schedules onto.
#[derive(Default)]
pub(crate) struct Scheduler {
    snapshot: Snapshot,
    /// Boxed, since the table keeps the size of the largest backlog.
    waiting: HashMap<Key, Box<QueuedPod>>,
    /// The waiting pods, by claim.
    pods_by_claim: Index<Key, Key>,
    groups: gangs::PodGroups,
    active: BTreeMap<Rank, Key>,
    /// Those that fitted nowhere.
    unschedulable: BTreeMap<Rank, Key>,
    /// Those that have a new decision.
    decided: foldhash::HashSet<Key>,
    /// The snapshot's clock when the unschedulable pods were last woken.
    woken_at: u64,
    review: ClusterChanges,
    arrivals: u64,
    pub(crate) metrics: Option<SchedulerMetrics>,
    /// Whether anyone keeps the reasons for its choices.
    pub(crate) explains: bool,
}

impl Scheduler {
    pub(crate) fn new(release: Release, seed: u64) -> Self {
        Self {
            snapshot: Snapshot::new(release, seed),
            ..Self::default()
        }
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
            if !self.schedule_with_group(&key) {
                self.schedule_one(&key);
            }
            decided.push(key);
        }

        decided.extend(std::mem::take(&mut self.decided));
        decided
    }

    /// Runs a scheduling cycle for a waiting pod, and takes its outcome into the state.
    fn schedule_one(&mut self, key: &Key) {
        let Some(waiting) = self.waiting.get_mut(key) else {
            return;
        };

        let pod = waiting.pod.clone();
        let snapshot = &mut self.snapshot;

        let start = snapshot.random_start();
        let began = Instant::now();
        let outcome = cycle::place(
            &pod,
            waiting.nomination.as_ref(),
            snapshot,
            start,
            self.explains,
        );

        if let Some(metrics) = &self.metrics {
            metrics.attempted(outcome.is_ok(), began.elapsed());
        }

        match outcome {
            Ok(placement) => {
                snapshot.place(&pod, &placement.node);
                snapshot
                    .storage
                    .assume(&pod.metadata.uid, &placement.node, &placement.bindings, 1);
                waiting.state = PodState::Assumed(placement.clone());
                waiting.placement = Some(placement);

                self.nominate(key, None);
                self.ask_review(|changed| changed.pods = true);
            }
            Err(error) => {
                waiting.state = PodState::Unschedulable(error.message.into());
                waiting.refused_at = Some(snapshot.clock());
                waiting.dependencies = error.dependencies;
                self.unschedulable.insert(waiting.rank, key.clone());

                match error.nomination_change {
                    NominationChange::Clear => self.nominate(key, None),
                    NominationChange::Keep => {}
                    NominationChange::Nominate(nomination) => {
                        self.preempt(key, pod.needs.priority, nomination)
                    }
                }
            }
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
            let Dependencies { pods, storage } = waiting.dependencies;
            matches!(waiting.state, PodState::Unschedulable(_))
                && (all || (changed.pods && pods) || (changed.storage && storage))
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
            nominated,
            group: self.groups.complete_group_of(pod),
            victims,
        })
    }

    /// Has the pod tried again, or its volumes looked at, if it waits for either.
    fn wake(&mut self, key: &Key) {
        let Some(waiting) = self.waiting.get_mut(key) else {
            return;
        };

        match waiting.state {
            PodState::Queued | PodState::Unschedulable(_) => {
                waiting.refused_at = None;
                self.unschedulable.remove(&waiting.rank);
                self.active.insert(waiting.rank, key.clone());
            }
            PodState::AwaitingVolumes(_) => drop(self.decided.insert(key.clone())),
            _ => {}
        }
    }

    /// Nominated pods of lower priority have to think again: the room that they were waiting for
    /// may be this pod's now.
    fn preempt(&mut self, key: &Key, priority: i32, nomination: Nomination) {
        let nominated_pods = self
            .snapshot
            .named(&nomination.node)
            .into_iter()
            .flat_map(|candidate| candidate.info.nominated_pods.values());
        let outbid: Vec<_> = nominated_pods
            .filter(|it| it.needs.priority < priority)
            .map(|it| it.metadata.key())
            .collect();

        if let Some(metrics) = &self.metrics {
            metrics.victims.observe(nomination.victims.len() as f64);
        }

        self.nominate(key, Some(nomination));
        for other in outbid {
            self.nominate(&other, None);
            self.wake(&other);
        }
    }

    fn nominate(&mut self, key: &Key, nomination: Option<Nomination>) {
        let Some(waiting) = self.waiting.get_mut(key) else {
            return;
        };

        let node = nomination.as_ref().map(|new| &new.node);
        if let Some(old) = waiting
            .nomination
            .take()
            .filter(|old| Some(&old.node) != node)
        {
            self.snapshot.end_nomination(&waiting.pod, &old.node);
        }

        if let Some(node) = node {
            self.snapshot.nominate(&waiting.pod, node);
        }

        waiting.evictions = nomination
            .iter()
            .flat_map(|new| new.victims.clone())
            .collect();
        waiting.nomination = nomination;
    }

    /// Notes a change for the next [`Self::review`].
    fn ask_review(&mut self, note: impl FnOnce(&mut ClusterChanges)) {
        if !self.waiting.is_empty() {
            note(&mut self.review);
        }
    }
}
