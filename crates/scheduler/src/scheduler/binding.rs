//! Follows a placement from the decision to the binding, or back into the queue.

use std::time::Duration;

use skiff_runtime::{ApiError, Backoff, Key};
use tokio::time::Instant;

use super::{Fate, Scheduler, Waiting};
use crate::model::Pod;
use crate::placement::Placement;

const BIND_BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(100),
    limit: Duration::from_secs(10),
};
/// As long as Kubernetes waits for a provisioner.
const VOLUME_TIMEOUT: Duration = Duration::from_secs(600);

impl Scheduler {
    pub(crate) fn evicted(&mut self, pod: &Pod, victim: &Pod) {
        if let Some(waiting) = self.entry(pod) {
            waiting
                .evictions
                .retain(|other| other.metadata.uid != victim.metadata.uid);
        }
    }

    pub(crate) fn await_volumes(&mut self, pod: &Pod, now: Instant) {
        if let Some(waiting) = self.entry(pod) {
            waiting.fate = Fate::AwaitingVolumes(now + VOLUME_TIMEOUT);
        }
    }

    /// The pod's placement once all its claims are bound, or why that will not happen.
    pub(crate) fn node_with_volumes(&self, key: &Key) -> Result<Option<Placement>, String> {
        let Some(placement) = self
            .waiting
            .get(key)
            .and_then(|waiting| waiting.placement.as_ref())
        else {
            return Ok(None);
        };
        let at = self
            .snapshot
            .named(&placement.node)
            .ok_or_else(|| format!("node {:?} not found", placement.node))?;
        let mut is_complete = true;
        for binding in &placement.bindings {
            is_complete &= self.snapshot.storage.is_complete(binding, at.node)?;
        }
        Ok(is_complete.then(|| placement.clone()))
    }

    pub(crate) fn bind_ended(&mut self, pod: &Pod, outcome: &Result<(), ApiError>) {
        if let Some(waiting) = self.entry(pod) {
            waiting.fate = outcome
                .clone()
                .map_or_else(Fate::BindFailed, |()| Fate::Bound);
        }
    }

    /// Frees the room of a pod that is known to be unbound. Returns how long it is to rest.
    pub(crate) fn give_up_placement(&mut self, pod: &Pod, now: Instant) -> Option<Duration> {
        let waiting = self.entry(pod)?;
        waiting.bind_failures = waiting.bind_failures.saturating_add(1);
        let rest = BIND_BACKOFF.after(waiting.bind_failures);
        waiting.fate = Fate::Resting(now + rest);
        self.end_promises(&pod.metadata.key());
        self.unplace(pod);
        Some(rest)
    }

    pub(crate) fn end_rest(&mut self, key: &Key) {
        if let Some(waiting) = self
            .waiting
            .get_mut(key)
            .filter(|waiting| matches!(waiting.fate, Fate::Resting(_)))
        {
            waiting.fate = Fate::Queued;
            self.wake(key);
        }
    }

    pub(super) fn end_promises(&mut self, key: &Key) {
        let Some(Waiting { pod, placement, .. }) = self.waiting.get_mut(key).map(Box::as_mut)
        else {
            return;
        };
        if let Some(placement) = placement
            .take()
            .filter(|placement| !placement.bindings.is_empty())
        {
            self.snapshot.storage.promise(
                &pod.metadata.uid,
                &placement.node,
                &placement.bindings,
                -1,
            );
            self.ask_review(|changed| changed.storage = true);
        }
    }

    pub(super) fn unplace(&mut self, pod: &Pod) {
        if self.snapshot.unplace(&pod.metadata.uid) {
            self.ask_review(|changed| (changed.pods, changed.room) = (true, true));
        }
    }

    fn entry(&mut self, pod: &Pod) -> Option<&mut Waiting> {
        let waiting = self.waiting.get_mut(&pod.metadata.key())?;
        (waiting.pod.metadata.uid == pod.metadata.uid).then_some(waiting)
    }
}
