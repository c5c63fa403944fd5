//! Tells the server what the scheduler has decided: a binding, with its volumes, or why there is
//! none and who must go.

use std::sync::Arc;

use serde_json::json;
use skiff_meta::time::Timestamp;
use skiff_release::{Gate, Release};
use skiff_runtime::resources::PODS;
use skiff_runtime::{
    Api, ApiError, Condition, Connection, Event, Key, Next, Queue, Recorder, Text, Time, if_found,
};
use tokio::time::Instant;

use crate::cycle::ScheduleResult;
use crate::model::{Pod, SCHEDULER_NAME};
use crate::pod_groups;
use crate::scheduler::PodState;
use crate::shared::Shared;
use crate::snapshot::Binding;

const IN_FLIGHT: usize = 64;
const VOLUME_FAILURE: &str = "running PreBind plugin \"VolumeBinding\": binding volumes";

pub(crate) struct Binder {
    pub(crate) release: Release,
    pub(crate) shared: Arc<Shared>,
    pub(crate) connection: Connection,
    pub(crate) pods: Api,
    pub(crate) claims: Api,
    pub(crate) volumes: Api,
    pub(crate) recorder: Recorder,
}

impl Binder {
    pub(crate) async fn run(self, binding_queue: Queue) {
        binding_queue
            .work("scheduling of pod", IN_FLIGHT, |key| self.reconcile(key))
            .await;
    }

    async fn reconcile(&self, key: Key) -> Result<Next, ApiError> {
        let Some(decision) = self.shared.scheduler.lock().decision(&key) else {
            return Ok(Next::OnChange);
        };

        let pod = &decision.pod;
        if let Some(group) = &decision.group {
            // Boxed, so that the future of every other pod stays small.
            Box::pin(pod_groups::report(
                &self.connection,
                self.release,
                group,
                &decision.state,
            ))
            .await;
        }

        match decision.state {
            PodState::Queued | PodState::Bound => {}
            PodState::Unschedulable(message) => {
                // The nomination is written first, so that it outlives a restart in between.
                self.report(pod, "Unschedulable", &message, decision.nominated.clone())
                    .await?;
                let node = decision.nominated.as_deref().unwrap_or_default();
                self.evict_all(&decision.victims, pod, node).await?;
            }
            PodState::Assumed(placement) if placement.bindings.is_empty() => {
                self.bind(pod, &placement.node, placement.remark).await?;
            }
            PodState::Assumed(placement) => return Ok(self.pre_bind(pod, &placement).await),
            PodState::AwaitingVolumes(until) => return self.bind_after_volumes(pod, until).await,
            PodState::BindFailed(error) => return self.recover_from(pod, error).await,
            PodState::BackingOff(until) if Instant::now() < until => {
                return Ok(Next::After(until - Instant::now()));
            }
            PodState::BackingOff(_) => self.shared.change(|scheduler| scheduler.end_backoff(&key)),
        }

        Ok(Next::OnChange)
    }

    /// Asks for the pod's volumes, which must be bound before the pod is.
    async fn pre_bind(&self, pod: &Pod, placement: &ScheduleResult) -> Next {
        if let Err(error) = self.bind_volumes(placement).await {
            let complaint = (!error.is_routine()).then(|| format!("{VOLUME_FAILURE}: {error}"));
            return self.give_up(pod, complaint).await;
        }
        self.announce(pod, &placement.node).await;

        self.shared
            .scheduler
            .lock()
            .await_volumes(pod, Instant::now());
        Next::After(std::time::Duration::ZERO)
    }

    /// Tells others, such as an autoscaler, where a pod that waits for its volumes is going.
    async fn announce(&self, pod: &Pod, node: &Text) {
        if !self.release.on(Gate::NominatedNodeNameForExpectation)
            || pod.unbound().nominated.as_ref() == Some(node)
        {
            return;
        }

        let patch = json!({
            "metadata": {"uid": pod.metadata.uid},
            "status": {"nominatedNodeName": node},
        });
        // It is only a hint, so the binding goes on without it.
        drop(self.pods.merge_status(&pod.metadata.key(), &patch).await);
    }

    async fn bind_after_volumes(&self, pod: &Pod, until: Instant) -> Result<Next, ApiError> {
        let key = pod.metadata.key();
        let progress = self.shared.scheduler.lock().node_with_volumes(&key);
        let cause = match progress {
            Ok(Some(placement)) => {
                self.bind(pod, &placement.node, placement.remark).await?;
                return Ok(Next::OnChange);
            }
            Ok(None) if Instant::now() < until => return Ok(Next::After(until - Instant::now())),
            Ok(None) => "context deadline exceeded".into(),
            Err(cause) => cause,
        };

        let complaint = format!("{VOLUME_FAILURE}: {cause}");
        Ok(self.give_up(pod, Some(complaint)).await)
    }

    /// A binding that has failed may have been written all the same, so the room stays taken until
    /// the server denies that.
    async fn recover_from(&self, pod: &Pod, error: ApiError) -> Result<Next, ApiError> {
        let current: Option<Pod> = if_found(self.pods.get(&pod.metadata.key()).await)?;
        if current.is_none_or(|current| current.node.is_some()) {
            return Ok(Next::OnChange);
        }

        let complaint = (!error.is_routine())
            .then(|| format!("running Bind plugin \"DefaultBinder\": {error}"));
        Ok(self.give_up(pod, complaint).await)
    }

    /// Tries every victim, and returns the first error.
    async fn evict_all(
        &self,
        victims: &[Arc<Pod>],
        preemptor: &Pod,
        node: &str,
    ) -> Result<(), ApiError> {
        let mut outcome = Ok(());
        for victim in victims {
            outcome = outcome.and(self.evict(victim, preemptor, node).await);
        }
        outcome
    }

    async fn bind(&self, pod: &Pod, node: &str, remark: Option<Text>) -> Result<(), ApiError> {
        let key = pod.metadata.key();
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": key.name, "uid": pod.metadata.uid},
            "target": {"kind": "Node", "name": node},
        });

        // The kubelet may report on the pod before the answer is here; the Event is to sort first
        // all the same.
        let decided = Timestamp::now();
        let with_remark =
            remark.map(|remark| Api::new(&self.connection.with_remark(remark.to_string()), PODS));
        let outcome = with_remark
            .as_ref()
            .unwrap_or(&self.pods)
            .bind(&key, &binding)
            .await
            .map(drop);

        self.shared.scheduler.lock().bind_ended(pod, &outcome);
        outcome?;

        let event = Event::normal(
            "Scheduled",
            format!("Successfully assigned {key} to {node}"),
        );
        self.recorder
            .record_at(decided, &PODS, &pod.metadata, event.action("Binding"));

        Ok(())
    }

    /// Each write names the version that was decided on, so that it cannot undo another binder's.
    async fn bind_volumes(
        &self,
        ScheduleResult { node, bindings, .. }: &ScheduleResult,
    ) -> Result<(), ApiError> {
        for Binding { claim, volume } in bindings {
            let wanted = &claim.metadata;
            match volume {
                Some(volume) if !volume.is_reserved_for(claim) => {
                    let annotations = json!({"pv.kubernetes.io/bound-by-controller": "yes"});
                    let metadata = json!({
                        "resourceVersion": volume.metadata.resource_version,
                        "annotations": annotations,
                    });
                    let reference = json!({
                        "apiVersion": "v1",
                        "kind": "PersistentVolumeClaim",
                        "namespace": wanted.namespace,
                        "name": wanted.name,
                        "uid": wanted.uid,
                        "resourceVersion": wanted.resource_version,
                    });

                    let patch = json!({"metadata": metadata, "spec": {"claimRef": reference}});
                    self.volumes.patch(&volume.metadata.key(), &patch).await?;
                }
                None if wanted.annotations.selected_node.is_none() => {
                    let annotations = json!({"volume.kubernetes.io/selected-node": node});
                    let metadata = json!({
                        "resourceVersion": wanted.resource_version,
                        "annotations": annotations,
                    });
                    self.claims
                        .patch(&wanted.key(), &json!({"metadata": metadata}))
                        .await?;
                }
                _ => {}
            }
        }

        Ok(())
    }

    /// Frees the pod's room and backs off. A `complaint` goes into its `PodScheduled` condition.
    async fn give_up(&self, pod: &Pod, complaint: Option<String>) -> Next {
        let delay = self
            .shared
            .change(|scheduler| scheduler.forget_placement(pod, Instant::now()));
        if let Some(complaint) = complaint {
            // If this fails too, the next attempt reports again.
            drop(self.report(pod, "SchedulerError", &complaint, None).await);
        }
        delay.into()
    }

    async fn evict(&self, victim: &Pod, preemptor: &Pod, node: &str) -> Result<(), ApiError> {
        let Pod { metadata, .. } = victim;
        if !metadata.is_deleting() {
            let message =
                format!("{SCHEDULER_NAME}: preempting to accommodate a higher priority pod");
            let condition =
                Condition::new("DisruptionTarget", true, "PreemptionByScheduler", &message);
            let condition = Condition {
                observed_generation: Some(metadata.generation),
                ..condition.following(&[], Time::now())
            };
            let patch =
                json!({"metadata": {"uid": metadata.uid}, "status": {"conditions": [condition]}});

            let removal = async {
                self.pods.merge_status(&metadata.key(), &patch).await?;
                self.pods.delete(metadata, json!({})).await
            };
            if if_found(removal.await)?.is_some() {
                let message = format!("Preempted by pod {} on node {node}", preemptor.metadata.uid);
                self.recorder.record(
                    &PODS,
                    metadata,
                    Event::normal("Preempted", message)
                        .action("Preempting")
                        .related(&PODS, &preemptor.metadata),
                );
            }
        }

        self.shared.scheduler.lock().evicted(preemptor, victim);
        Ok(())
    }

    /// Sets `PodScheduled` to False and records an Event, unless the pod says as much already.
    async fn report(
        &self,
        pod: &Pod,
        reason: &str,
        message: &str,
        nominated: Option<Text>,
    ) -> Result<(), ApiError> {
        let old = pod.unbound().scheduled.as_slice();
        let new =
            Condition::new("PodScheduled", false, reason, message).following(old, Time::now());
        let is_known = |old: &Condition| {
            (old.status, &old.reason, &old.message) == (new.status, &new.reason, &new.message)
        };
        if old.iter().any(is_known) && pod.unbound().nominated == nominated {
            return Ok(());
        }

        let new = Condition {
            observed_generation: Some(pod.metadata.generation),
            ..new
        };

        // The version keeps this off a pod that someone has bound meanwhile.
        let metadata = json!({"resourceVersion": pod.metadata.resource_version});
        let patch = json!({
            "metadata": metadata,
            "status": {"conditions": [new], "nominatedNodeName": nominated},
        });
        self.pods.merge_status(&pod.metadata.key(), &patch).await?;

        self.recorder.record(
            &PODS,
            &pod.metadata,
            Event::warning("FailedScheduling", message).action("Scheduling"),
        );

        Ok(())
    }
}
