//! Follows a placement from the decision to the binding, or back into the queue.

use std::time::Duration;

use skiff_runtime::{ApiError, Backoff, Key};
use tokio::time::Instant;

use super::{PodState, QueuedPod, Scheduler};
use crate::cycle::ScheduleResult;
use crate::model::Pod;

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
            waiting.state = PodState::AwaitingVolumes(now + VOLUME_TIMEOUT);
        }
    }

    /// The pod's placement once all its claims are bound, or why that will not happen.
    pub(crate) fn node_with_volumes(&self, key: &Key) -> Result<Option<ScheduleResult>, String> {
        let Some(placement) = self
            .waiting
            .get(key)
            .and_then(|waiting| waiting.placement.as_ref())
        else {
            return Ok(None);
        };

        let candidate = self
            .snapshot
            .named(&placement.node)
            .ok_or_else(|| format!("node {:?} not found", placement.node))?;

        let mut is_complete = true;
        for binding in &placement.bindings {
            is_complete &= self.snapshot.storage.is_complete(binding, candidate.node)?;
        }
        Ok(is_complete.then(|| placement.clone()))
    }

    pub(crate) fn bind_ended(&mut self, pod: &Pod, outcome: &Result<(), ApiError>) {
        if let Some(waiting) = self.entry(pod) {
            waiting.state = outcome
                .clone()
                .map_or_else(PodState::BindFailed, |()| PodState::Bound);
        }
    }

    /// Frees the room of a pod that is known to be unbound. Returns how long it is to back off.
    pub(crate) fn forget_placement(&mut self, pod: &Pod, now: Instant) -> Option<Duration> {
        let waiting = self.entry(pod)?;
        waiting.bind_failures = waiting.bind_failures.saturating_add(1);
        let rest = BIND_BACKOFF.after(waiting.bind_failures);
        waiting.state = PodState::BackingOff(now + rest);
        self.forget_volumes(&pod.metadata.key());
        self.unplace(pod);
        Some(rest)
    }

    pub(crate) fn end_backoff(&mut self, key: &Key) {
        if let Some(waiting) = self
            .waiting
            .get_mut(key)
            .filter(|waiting| matches!(waiting.state, PodState::BackingOff(_)))
        {
            waiting.state = PodState::Queued;
            self.wake(key);
        }
    }

    pub(super) fn forget_volumes(&mut self, key: &Key) {
        let Some(QueuedPod { pod, placement, .. }) = self.waiting.get_mut(key).map(Box::as_mut)
        else {
            return;
        };

        if let Some(placement) = placement
            .take()
            .filter(|placement| !placement.bindings.is_empty())
        {
            self.snapshot.storage.assume(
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

    fn entry(&mut self, pod: &Pod) -> Option<&mut QueuedPod> {
        let waiting = self.waiting.get_mut(&pod.metadata.key())?;
        (waiting.pod.metadata.uid == pod.metadata.uid).then_some(waiting)
    }
}
