//! Keeps the room that a preemption makes for the pod that it is made for.

use skiff_runtime::Key;

use super::Scheduler;
use crate::preemption::Nomination;

impl Scheduler {
    /// Nominated pods of lower priority have to think again: the room that they were waiting for
    /// may be this pod's now.
    pub(super) fn preempt(&mut self, key: &Key, priority: i32, nomination: Nomination) {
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

    pub(super) fn nominate(&mut self, key: &Key, nomination: Option<Nomination>) {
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
}
