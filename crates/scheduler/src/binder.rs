//! Tells the server what the scheduler has decided: a binding, or why there is none.

use std::sync::Arc;

use serde_json::json;
use skiff_meta::time::Timestamp;
use skiff_runtime::resources::PODS;
use skiff_runtime::{Api, ApiError, Condition, Event, Key, Next, Queue, Recorder, Time, if_found};
use tokio::time::Instant;

use crate::Shared;
use crate::model::Pod;
use crate::scheduler::Fate;

const IN_FLIGHT: usize = 64;

pub(crate) struct Binder {
    pub(crate) shared: Arc<Shared>,
    pub(crate) pods: Api,
    pub(crate) recorder: Recorder,
}

impl Binder {
    pub(crate) async fn run(self, outbox: Queue) {
        outbox.work("scheduling of pod", IN_FLIGHT, |key| self.reconcile(key)).await;
    }

    async fn reconcile(&self, key: Key) -> Result<Next, ApiError> {
        let Some((pod, fate)) = self.shared.scheduler.lock().fate(&key) else { return Ok(Next::OnChange) };
        match fate {
            Fate::Queued | Fate::Bound => {}
            Fate::Unschedulable(message) => self.report(&pod, "Unschedulable", &message).await?,
            Fate::Assumed(node) => self.bind(&pod, &node).await?,
            // The binding may have been written all the same, so the room stays taken until the server denies that.
            Fate::BindFailed(error) => {
                let current: Option<Pod> = if_found(self.pods.get(&key).await)?;
                if current.is_some_and(|current| current.node.is_none()) {
                    let delay = self.shared.change(|scheduler| scheduler.give_up_placement(&pod, Instant::now()));
                    if !error.is_routine() {
                        // If this fails too, the next attempt reports again.
                        drop(self.report(&pod, "SchedulerError", &format!("binding rejected: {error}")).await);
                    }
                    return Ok(delay.into());
                }
            }
            Fate::Resting(until) if Instant::now() < until => return Ok(Next::After(until - Instant::now())),
            Fate::Resting(_) => self.shared.change(|scheduler| scheduler.end_rest(&key)),
        }
        Ok(Next::OnChange)
    }

    async fn bind(&self, pod: &Pod, node: &str) -> Result<(), ApiError> {
        let key = pod.metadata.key();
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": key.name, "uid": pod.metadata.uid},
            "target": {"kind": "Node", "name": node},
        });
        // The kubelet may report on the pod before the answer is here; the Event is to sort first all the same.
        let decided = Timestamp::now();
        let outcome = self.pods.bind(&key, &binding).await.map(drop);
        self.shared.scheduler.lock().bind_ended(pod, &outcome);
        outcome?;
        let event = Event::normal("Scheduled", format!("Successfully assigned {key} to {node}"));
        self.recorder.record_at(decided, &PODS, &pod.metadata, event.action("Binding"));
        Ok(())
    }

    async fn report(&self, pod: &Pod, reason: &str, message: &str) -> Result<(), ApiError> {
        let old = pod.scheduled.as_deref().map(std::slice::from_ref).unwrap_or_default();
        let new = Condition::new("PodScheduled", false, reason, message).following(old, Time::now());
        if old.iter().any(|old| (old.status, &old.reason, &old.message) == (new.status, &new.reason, &new.message)) {
            return Ok(());
        }
        let new = Condition { observed_generation: Some(pod.metadata.generation), ..new };
        // The version keeps this off a pod that someone has bound meanwhile.
        let metadata = json!({"resourceVersion": pod.metadata.resource_version});
        let patch = json!({"metadata": metadata, "status": {"conditions": [new]}});
        self.pods.merge_status(&pod.metadata.key(), &patch).await?;
        self.recorder.record(&PODS, &pod.metadata, Event::warning("FailedScheduling", message).action("Scheduling"));
        Ok(())
    }
}
