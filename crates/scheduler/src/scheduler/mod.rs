//! The scheduler's whole state, without I/O: which pods wait, in what order, and when one is worth another try.

mod binding;
mod observe;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use skiff_runtime::{ApiError, Key, Text, Time};
use tokio::time::Instant;

use crate::measures::Measures;
use crate::model::Pod;
use crate::placement::{self, Nomination, Placement, Refusal, Room};
use crate::plugins::{self, Influences};
use crate::snapshot::{Candidate, Index, Snapshot};

/// Explanations follow pods that leave only while that takes no more looks at a node than this.
const REFRESH_BUDGET: usize = 10_000;

/// Where an unbound pod stands.
#[derive(Clone)]
pub(crate) enum Fate {
    Queued,
    Unschedulable(Text),
    /// Counted on this node, and to be bound to it.
    Assumed(Placement),
    /// Still counted on its node. Its claims have until then to be bound.
    AwaitingVolumes(Instant),
    /// The server has taken the binding; the watch has yet to show it.
    Bound,
    /// Still counted on its node.
    BindFailed(ApiError),
    /// Backing off after a failed binding.
    Resting(Instant),
}

/// What the server has to be told about a pod.
pub(crate) struct Errand {
    pub(crate) pod: Arc<Pod>,
    pub(crate) fate: Fate,
    pub(crate) nominated: Option<Text>,
    /// Those that have yet to be deleted.
    pub(crate) victims: Vec<Arc<Pod>>,
}

/// Highest priority first, then first come.
type Rank = (Reverse<i32>, Option<Time>, u64);

struct Waiting {
    pod: Arc<Pod>,
    rank: Rank,
    fate: Fate,
    /// What is held for it in the snapshot.
    placement: Option<Placement>,
    nomination: Option<Nomination>,
    /// The victims of the nomination that have yet to be deleted.
    evictions: Vec<Arc<Pod>>,
    /// The snapshot's clock when it last fitted nowhere: only nodes loosened since then need a look.
    refused_at: Option<u64>,
    /// What else had a say in that.
    influences: Influences,
    bind_failures: u32,
}

impl Waiting {
    /// Whether a change to this node is worth a full attempt.
    fn has_hope_in(&self, at: Candidate<'_>) -> bool {
        let nominated = self.nomination.as_ref().map(|nomination| &nomination.node);
        let preempts = nominated.is_none() && !self.pod.unbound().never_preempts;
        nominated == Some(&at.node.metadata.name)
            || plugins::might_fit(
                &self.pod,
                at,
                if preempts {
                    self.pod.needs.priority
                } else {
                    i32::MIN
                },
            )
    }
}

/// What has changed. The parked pods that it concerns are due a full attempt, which also updates their explanations.
#[derive(Clone, Copy, Default, PartialEq)]
struct Review {
    nodes: bool,
    pods: bool,
    storage: bool,
    /// Those that this lets in have been tried at once; only the others' explanations may be out of date.
    room: bool,
}

#[derive(Default)]
pub(crate) struct Scheduler {
    snapshot: Snapshot,
    /// Boxed, since the table keeps the size of the largest backlog.
    waiting: HashMap<Key, Box<Waiting>>,
    /// The waiting pods, by claim.
    claimants: Index<Key, Key>,
    active: BTreeMap<Rank, Key>,
    /// Those that fitted nowhere.
    parked: BTreeMap<Rank, Key>,
    /// Those that have a new errand.
    decided: foldhash::HashSet<Key>,
    /// The snapshot's clock when the parked pods were last woken.
    woken_at: u64,
    review: Review,
    arrivals: u64,
    pub(crate) measures: Option<Measures>,
    /// Whether anyone keeps the reasons for its choices.
    pub(crate) explains: bool,
}

impl Scheduler {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            snapshot: Snapshot::new(seed),
            ..Self::default()
        }
    }

    /// Makes up to `budget` full attempts, and returns the pods that have a new errand.
    pub(crate) fn attempt(&mut self, mut budget: usize) -> Vec<Key> {
        if std::mem::replace(&mut self.woken_at, self.snapshot.clock()) != self.woken_at {
            self.active.append(&mut self.parked);
        }
        let mut decided = Vec::new();
        while budget > 0
            && let Some((rank, key)) = self.active.pop_first()
        {
            let Some(waiting) = self.waiting.get_mut(&key) else {
                continue;
            };
            let pod = waiting.pod.clone();
            let snapshot = &mut self.snapshot;
            let hopeless = |since| {
                !snapshot
                    .loosened_since(since)
                    .any(|at| waiting.has_hope_in(at))
            };
            if waiting.refused_at.is_some_and(hopeless) {
                waiting.refused_at = Some(snapshot.clock());
                self.parked.insert(rank, key);
                continue;
            }
            budget -= 1;
            let start = snapshot.random_start();
            let began = Instant::now();
            let outcome = placement::place(
                &pod,
                waiting.nomination.as_ref(),
                snapshot,
                start,
                self.explains,
            );
            self.measures
                .iter()
                .for_each(|measures| measures.attempted(outcome.is_ok(), began.elapsed()));
            match outcome {
                Ok(placement) => {
                    snapshot.place(&pod, &placement.node);
                    snapshot.storage.promise(
                        &pod.metadata.uid,
                        &placement.node,
                        &placement.bindings,
                        1,
                    );
                    waiting.fate = Fate::Assumed(placement.clone());
                    waiting.placement = Some(placement);
                    self.nominate(&key, None);
                    self.ask_review(|changed| changed.pods = true);
                }
                Err(Refusal {
                    message,
                    influences,
                    room,
                }) => {
                    waiting.fate = Fate::Unschedulable(message.into());
                    waiting.refused_at = Some(snapshot.clock());
                    waiting.influences = influences;
                    self.parked.insert(rank, key.clone());
                    match room {
                        Room::None => self.nominate(&key, None),
                        Room::AsBefore => {}
                        Room::ToBeMade(nomination) => {
                            self.preempt(&key, pod.needs.priority, nomination)
                        }
                    }
                }
            }
            decided.push(key);
        }
        decided.extend(std::mem::take(&mut self.decided));
        decided
    }

    /// How many pods wait, by the name of Kubernetes' queue for them.
    pub(crate) fn pending(&self) -> [(&'static str, usize); 3] {
        let resting = self
            .waiting
            .values()
            .filter(|waiting| matches!(waiting.fate, Fate::Resting(_)));
        [
            ("active", self.active.len()),
            ("backoff", resting.count()),
            ("unschedulable", self.parked.len()),
        ]
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.active.is_empty()
            || !self.decided.is_empty()
            || (!self.parked.is_empty() && self.woken_at != self.snapshot.clock())
    }

    pub(crate) fn wants_review(&self) -> bool {
        self.review != Review::default()
    }

    pub(crate) fn review(&mut self) {
        let changed = std::mem::take(&mut self.review);
        let is_cheap =
            self.parked.len().saturating_mul(self.snapshot.node_count()) <= REFRESH_BUDGET;
        let all = changed.nodes || (changed.room && is_cheap);
        let is_due = |waiting: &Waiting| {
            let Influences { pods, storage } = waiting.influences;
            matches!(waiting.fate, Fate::Unschedulable(_))
                && (all || (changed.pods && pods) || (changed.storage && storage))
        };
        let due: Vec<_> = self
            .waiting
            .iter()
            .filter(|(_, waiting)| is_due(waiting))
            .map(|(key, _)| key.clone())
            .collect();
        due.iter().for_each(|key| self.wake(key));
    }

    pub(crate) fn errand(&self, key: &Key) -> Option<Errand> {
        let Waiting {
            pod,
            fate,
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
        Some(Errand {
            pod: pod.clone(),
            fate: fate.clone(),
            nominated,
            victims,
        })
    }

    /// Has the pod tried again, or its volumes looked at, if it waits for either.
    fn wake(&mut self, key: &Key) {
        let Some(waiting) = self.waiting.get_mut(key) else {
            return;
        };
        match waiting.fate {
            Fate::Queued | Fate::Unschedulable(_) => {
                waiting.refused_at = None;
                self.parked.remove(&waiting.rank);
                self.active.insert(waiting.rank, key.clone());
            }
            Fate::AwaitingVolumes(_) => drop(self.decided.insert(key.clone())),
            _ => {}
        }
    }

    /// Nominees of lower priority have to think again: the room that they were waiting for may be this pod's now.
    fn preempt(&mut self, key: &Key, priority: i32, nomination: Nomination) {
        let nominees = self
            .snapshot
            .named(&nomination.node)
            .into_iter()
            .flat_map(|at| at.site.nominees.values());
        let outbid: Vec<_> = nominees
            .filter(|it| it.needs.priority < priority)
            .map(|it| it.metadata.key())
            .collect();
        self.measures
            .iter()
            .for_each(|measures| measures.victims.observe(nomination.victims.len() as f64));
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

    fn ask_review(&mut self, note: impl FnOnce(&mut Review)) {
        if !self.waiting.is_empty() {
            note(&mut self.review);
        }
    }
}
