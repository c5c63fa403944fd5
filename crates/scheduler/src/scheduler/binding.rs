//! Follows a placement from the decision to the binding, or back into the queue.

use std::time::Duration;

use skiff_clock::Instant;
use skiff_runtime::{ApiError, Key};

use super::{PodState, QueuedPod, Scheduler};
use crate::cycle::ScheduleResult;
use crate::model::Pod;
use crate::snapshot::Reservation;

impl Scheduler {
    pub(crate) fn evicted(&mut self, pod: &Pod, victim: &Pod) {
        if let Some(waiting) = self.entry(pod) {
            waiting
                .evictions
                .retain(|other| other.metadata.uid != victim.metadata.uid);
        }
    }

    pub(crate) fn await_claims(&mut self, pod: &Pod, now: Instant) {
        let Some(args) = self.snapshot.profile_of(pod).map(|profile| &profile.args) else {
            return;
        };
        let for_volumes = args.volume_timeout;
        let for_devices = args.device_binding_timeout;

        if let Some(waiting) = self.entry(pod) {
            let has_volumes = waiting
                .placement
                .as_ref()
                .is_some_and(|it| !it.bindings.is_empty());
            waiting.state = PodState::AwaitingClaims(
                now + if has_volumes {
                    for_volumes
                } else {
                    for_devices
                },
            );
        }
    }

    /// The ResourceClaims that may have been written for the pod.
    pub(crate) fn reservations_of(&mut self, pod: &Pod) -> Vec<Reservation> {
        let placement = self
            .entry(pod)
            .and_then(|waiting| waiting.placement.as_ref());
        placement
            .map(|it| it.reservations.clone())
            .unwrap_or_default()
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
        let backoff = self.backoff;
        let waiting = self.entry(pod)?;
        waiting.bind_failures = waiting.bind_failures.saturating_add(1);
        let rest = backoff.after(waiting.bind_failures);
        waiting.state = PodState::BackingOff(now + rest);
        self.forget_claims(&pod.metadata.key());
        self.unplace(pod);
        Some(rest)
    }

    /// The pod is tried again if anything has changed while it rested.
    pub(crate) fn end_rest(&mut self, pod: &Pod) {
        let Some(waiting) = self.entry(pod) else {
            return;
        };
        if waiting.refusal.rests_until.take().is_some() {
            let rank = waiting.rank;
            self.active.insert(rank, pod.metadata.key());
        }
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

    pub(super) fn forget_claims(&mut self, key: &Key) {
        let Some(QueuedPod { pod, placement, .. }) = self.waiting.get_mut(key).map(Box::as_mut)
        else {
            return;
        };
        let Some(placement) = placement.take() else {
            return;
        };

        if !placement.bindings.is_empty() {
            self.snapshot.storage.assume(
                &pod.metadata.uid,
                &placement.node,
                &placement.bindings,
                -1,
            );
            self.ask_review(|changed| changed.storage = true);
        }
        for reservation in &placement.reservations {
            self.end_reserving(reservation, None);
        }
    }

    pub(super) fn unplace(&mut self, pod: &Pod) {
        if self.snapshot.unplace(&pod.metadata.uid) {
            self.ask_review(|changed| (changed.pods, changed.room) = (true, true));
        }
    }

    pub(super) fn entry(&mut self, pod: &Pod) -> Option<&mut QueuedPod> {
        let waiting = self.waiting.get_mut(&pod.metadata.key())?;
        (waiting.pod.metadata.uid == pod.metadata.uid).then_some(waiting)
    }
}
