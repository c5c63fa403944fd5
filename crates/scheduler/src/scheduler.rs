//! The scheduler's whole state, without I/O: which pods wait, in what order, and when one is worth another try.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use skiff_runtime::{ApiError, Backoff, Key, MetadataOnly, Text, Time};
use tokio::time::Instant;

use crate::model::{Node, Pod};
use crate::placement::{self, Refusal};
use crate::plugins;
use crate::snapshot::Snapshot;

const BIND_BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(10) };

/// Where an unbound pod stands.
#[derive(Clone, Debug)]
pub(crate) enum Fate {
    Queued,
    Unschedulable(Text),
    /// Counted on this node, and to be bound to it.
    Assumed(Text),
    /// The server has taken the binding; the watch has yet to show it.
    Bound,
    /// Still counted on its node.
    BindFailed(ApiError),
    /// Backing off after a failed binding.
    Resting(Instant),
}

/// Highest priority first, then first come.
type Rank = (Reverse<i32>, Option<Time>, u64);

struct Waiting {
    pod: Arc<Pod>,
    rank: Rank,
    fate: Fate,
    /// The snapshot's clock when it last fitted nowhere: only nodes loosened since then need a look.
    refused_at: Option<u64>,
    /// Whether where other pods run had a say in that.
    depends_on_pods: bool,
    bind_failures: u32,
}

/// Which of the parked pods are due a full attempt, which also brings their explanations up to date.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Review {
    None,
    DependingOnPods,
    All,
}

pub(crate) struct Scheduler {
    snapshot: Snapshot,
    waiting: HashMap<Key, Waiting>,
    active: BTreeMap<Rank, Key>,
    /// Those that fitted nowhere.
    parked: BTreeMap<Rank, Key>,
    /// The snapshot's clock when the parked pods were last woken.
    woken_at: u64,
    review: Review,
    arrivals: u64,
}

impl Scheduler {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            snapshot: Snapshot::new(seed),
            waiting: HashMap::default(),
            active: BTreeMap::new(),
            parked: BTreeMap::new(),
            woken_at: 0,
            review: Review::None,
            arrivals: 0,
        }
    }

    /// Makes up to `budget` full attempts, and returns the pods whose fate they changed.
    pub(crate) fn attempt(&mut self, mut budget: usize) -> Vec<Key> {
        if std::mem::replace(&mut self.woken_at, self.snapshot.clock()) != self.woken_at {
            self.active.append(&mut self.parked);
        }
        let mut decided = Vec::new();
        while budget > 0
            && let Some((rank, key)) = self.active.pop_first()
        {
            let Some(waiting) = self.waiting.get_mut(&key) else { continue };
            let (pod, snapshot) = (waiting.pod.clone(), &mut self.snapshot);
            let hopeless = |since| !snapshot.loosened_since(since).any(|site| plugins::fits_alone(&pod, site));
            if waiting.refused_at.is_some_and(hopeless) {
                waiting.refused_at = Some(snapshot.clock());
                self.parked.insert(rank, key);
                continue;
            }
            budget -= 1;
            match placement::place(&pod, snapshot) {
                Ok(node) => {
                    snapshot.place(&pod, &node);
                    waiting.fate = Fate::Assumed(node);
                    self.ask_review(Review::DependingOnPods);
                }
                Err(Refusal { message, depends_on_pods }) => {
                    waiting.fate = Fate::Unschedulable(message.into());
                    (waiting.refused_at, waiting.depends_on_pods) = (Some(snapshot.clock()), depends_on_pods);
                    self.parked.insert(rank, key.clone());
                }
            }
            decided.push(key);
        }
        decided
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.active.is_empty() || (!self.parked.is_empty() && self.woken_at != self.snapshot.clock())
    }

    pub(crate) fn wants_review(&self) -> bool {
        self.review != Review::None
    }

    pub(crate) fn review(&mut self) {
        let review = std::mem::replace(&mut self.review, Review::None);
        for (key, waiting) in &mut self.waiting {
            let is_due = review == Review::All || (review == Review::DependingOnPods && waiting.depends_on_pods);
            if is_due && matches!(waiting.fate, Fate::Unschedulable(_)) {
                waiting.refused_at = None;
                self.parked.remove(&waiting.rank);
                self.active.insert(waiting.rank, key.clone());
            }
        }
    }

    pub(crate) fn pod_changed(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let Some(pod) = new.or(old) else { return };
        let (key, is_same) = (pod.metadata.key(), old.zip(new).is_some_and(|(old, new)| old.is_like(new)));
        match (new, &pod.node) {
            (Some(_), None) if pod.is_ours_to_place() => self.enqueue(key, pod, is_same),
            (Some(_), Some(node)) => {
                self.dequeue(&key);
                if self.snapshot.place(pod, node) {
                    self.ask_review(Review::DependingOnPods);
                }
            }
            _ => {
                self.dequeue(&key);
                self.unplace(pod);
            }
        }
    }

    pub(crate) fn node_changed(&mut self, old: Option<&Arc<Node>>, new: Option<&Arc<Node>>) {
        if let Some(node) = new.or(old).filter(|_| !old.zip(new).is_some_and(|(old, new)| old.is_like(new))) {
            self.snapshot.set_node(&node.metadata.name, new.cloned());
            self.ask_review(Review::All);
        }
    }

    pub(crate) fn namespace_changed(&mut self, old: Option<&Arc<MetadataOnly>>, new: Option<&Arc<MetadataOnly>>) {
        match (old, new) {
            (_, Some(new)) => self.snapshot.namespaces.insert(new.metadata.name.clone(), new.metadata.labels.clone()),
            (old, None) => old.and_then(|old| self.snapshot.namespaces.remove(&old.metadata.name)),
        };
        self.ask_review(Review::DependingOnPods);
    }

    pub(crate) fn fate(&self, key: &Key) -> Option<(Arc<Pod>, Fate)> {
        self.waiting.get(key).map(|waiting| (waiting.pod.clone(), waiting.fate.clone()))
    }

    pub(crate) fn bind_ended(&mut self, pod: &Pod, outcome: &Result<(), ApiError>) {
        if let Some(waiting) = self.entry(pod) {
            waiting.fate = outcome.clone().map_or_else(Fate::BindFailed, |()| Fate::Bound);
        }
    }

    /// Frees the room of a pod that is known to be unbound. Returns how long it is to rest.
    pub(crate) fn give_up_placement(&mut self, pod: &Pod, now: Instant) -> Option<Duration> {
        let waiting = self.entry(pod)?;
        waiting.bind_failures = waiting.bind_failures.saturating_add(1);
        let rest = BIND_BACKOFF.after(waiting.bind_failures);
        waiting.fate = Fate::Resting(now + rest);
        self.unplace(pod);
        Some(rest)
    }

    pub(crate) fn end_rest(&mut self, key: &Key) {
        if let Some(waiting) = self.waiting.get_mut(key).filter(|waiting| matches!(waiting.fate, Fate::Resting(_))) {
            (waiting.fate, waiting.refused_at) = (Fate::Queued, None);
            self.active.insert(waiting.rank, key.clone());
        }
    }

    fn entry(&mut self, pod: &Pod) -> Option<&mut Waiting> {
        self.waiting.get_mut(&pod.metadata.key()).filter(|waiting| waiting.pod.metadata.uid == pod.metadata.uid)
    }

    fn enqueue(&mut self, key: Key, pod: &Arc<Pod>, is_same: bool) {
        self.arrivals += 1;
        let waiting = self.waiting.entry(key.clone()).or_insert_with(|| Waiting {
            pod: pod.clone(),
            rank: (Reverse(pod.needs.priority), pod.metadata.creation_timestamp, self.arrivals),
            fate: Fate::Queued,
            refused_at: None,
            depends_on_pods: false,
            bind_failures: 0,
        });
        waiting.pod = pod.clone();
        if matches!((&waiting.fate, is_same), (Fate::Queued, _) | (Fate::Unschedulable(_), false)) {
            waiting.refused_at = None;
            self.parked.remove(&waiting.rank);
            self.active.insert(waiting.rank, key);
        }
    }

    fn dequeue(&mut self, key: &Key) {
        if let Some(waiting) = self.waiting.remove(key) {
            self.active.remove(&waiting.rank);
            self.parked.remove(&waiting.rank);
        }
    }

    fn unplace(&mut self, pod: &Pod) {
        if self.snapshot.unplace(&pod.metadata.uid) {
            self.ask_review(Review::DependingOnPods);
        }
    }

    fn ask_review(&mut self, review: Review) {
        if !self.waiting.is_empty() {
            self.review = self.review.max(review);
        }
    }
}
