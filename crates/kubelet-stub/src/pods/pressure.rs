//! Watches the memory of simulated nodes: keeps their `MemoryPressure` condition, and has pods
//! evicted one at a time.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use skiff_chance::HashMap;
use skiff_runtime::resources::NODES;
use skiff_runtime::{ApiError, Condition, Event, Key, Next, Queue, Recorder, Term, Text, Time};

use super::eviction::{self, Candidate, EVICTED};
use super::{Kubelet, amount};
use crate::clock::Moment;
use crate::nodes::{Node, memory_pressure};
use crate::runtime::Runtime;

/// While a node is short of memory.
const RECHECK: Duration = Duration::from_secs(1);

pub(super) struct Pressure {
    /// Of nodes. One is looked at when a pod of it that has a set use of memory changes.
    pub(super) queue: Queue<Key>,
    recorder: Recorder,
    /// When each node under pressure was last short of memory.
    last_short: Mutex<HashMap<Text, Moment>>,
}

impl Pressure {
    pub(super) fn new(recorder: Recorder) -> Self {
        Self {
            queue: Queue::default(),
            recorder,
            last_short: Mutex::default(),
        }
    }
}

impl<R: Runtime> Kubelet<R> {
    pub(super) async fn check_memory(&self, key: Key) -> Result<Next, ApiError> {
        self.nodes.caught_up().await?;
        self.pods.caught_up().await?;
        let Some(node) = self
            .nodes
            .get(&key)
            .filter(|node| self.node_set.manages(node))
        else {
            self.pressure.last_short.lock().remove(&key.name);
            return Ok(Next::OnChange);
        };

        let now = (self.dependencies.clock)();
        let candidates = self.candidates(&node).await;
        let allocatable = node.status.allocatable.get("memory");
        let shortage =
            allocatable.and_then(|size| eviction::shortage(&candidates, amount("memory", size)));

        let Some(shortage) = shortage else {
            return self.relax(&node, now).await;
        };

        self.pressure.last_short.lock().insert(key.name, now);
        if !node.has_memory_pressure() {
            self.report_pressure(&node, true, now.time()).await?;
        }
        self.evict(&node, &candidates, shortage);
        Ok(Next::After(RECHECK))
    }

    /// There are none unless some pod's use is set. The default use is only a guess, for which no
    /// pod should be evicted.
    async fn candidates(&self, node: &Node) -> Vec<Candidate> {
        let runtime = &self.dependencies.runtime;
        let mut pods = self.pods.find(&Term::Node(node.metadata.name.clone()));
        pods.retain(|pod| !pod.has_ended());
        if !pods.iter().any(|pod| runtime.has_set_memory(pod)) {
            return Vec::new();
        }

        let mut candidates = Vec::new();
        for pod in pods {
            let usage = runtime.usage(&pod).await.unwrap_or_default().into_iter();
            let usage =
                usage.map(|(name, used)| (name, used.memory.try_into().unwrap_or(i64::MAX)));
            candidates.push(Candidate {
                pod: pod.0.clone(),
                usage: usage.collect(),
            });
        }
        candidates
    }

    /// The condition outlasts the shortage, so that it does not flap.
    async fn relax(&self, node: &Node, now: Moment) -> Result<Next, ApiError> {
        let name = &node.metadata.name;
        if node.has_memory_pressure() {
            let since = *self
                .pressure
                .last_short
                .lock()
                .entry(name.clone())
                .or_insert(now);
            let left = now.until(since + self.node_set.pressure_transition_period(name));
            if !left.is_zero() {
                return Ok(Next::After(left));
            }
            self.report_pressure(node, false, now.time()).await?;
        }

        self.pressure.last_short.lock().remove(name);
        Ok(Next::OnChange)
    }

    async fn report_pressure(&self, node: &Node, holds: bool, now: Time) -> Result<(), ApiError> {
        let condition = Condition {
            last_heartbeat_time: Some(now),
            last_transition_time: Some(now),
            ..memory_pressure(holds)
        };
        let patch =
            json!({"metadata": {"uid": node.metadata.uid}, "status": {"conditions": [condition]}});
        self.nodes
            .api()
            .merge_status(&node.metadata.key(), &patch)
            .await?;

        let reason = if holds {
            "NodeHasInsufficientMemory"
        } else {
            "NodeHasSufficientMemory"
        };
        let message = format!("Node {} status is now: {reason}", node.metadata.name);
        self.pressure
            .recorder
            .record(&NODES, &node.metadata, Event::normal(reason, message));
        Ok(())
    }

    /// The next pod is picked only once the last has ended, and its memory is free.
    fn evict(&self, node: &Node, candidates: &[Candidate], shortage: i64) {
        let mut records = self.records.lock();
        let is_evicted = |it: &Candidate| {
            let record = records.get(&it.pod.metadata.uid);
            record.is_some_and(|record| record.eviction.is_some())
        };
        if candidates.iter().any(is_evicted) {
            return;
        }

        let Some(victim) = eviction::victim(candidates) else {
            return;
        };
        let uid = &victim.pod.metadata.uid;
        let reason = eviction::reason(victim, shortage);

        let event = Event::warning("EvictionThresholdMet", "Attempting to reclaim memory");
        self.pressure.recorder.record(&NODES, &node.metadata, event);
        self.dependencies.record_event(
            &victim.pod,
            None,
            Event::warning(EVICTED, &*reason.message),
        );

        if let Some(record) = records.get_mut(uid) {
            record.eviction = Some(Box::new(reason));
        }
        self.queue.add(uid.clone());
    }
}
