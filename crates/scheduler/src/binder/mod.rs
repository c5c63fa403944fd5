//! Tells the server what the scheduler has decided: a binding, with its volumes and devices, or why
//! there is none and who must go.

mod devices;

use std::sync::Arc;

use serde_json::json;
use skiff_clock::Instant;
use skiff_release::{Gate, Release};
use skiff_runtime::resources::PODS;
use skiff_runtime::{
    Api, ApiError, Condition, Connection, Event, Key, Next, Queue, Recorder, Text, Time, if_found,
};

use self::devices::Failure;
use crate::cycle::ScheduleResult;
use crate::model::Pod;
use crate::pod_groups;
use crate::scheduler::{Decision, PodState};
use crate::shared::Shared;
use crate::snapshot::Binding;

const IN_FLIGHT: usize = 64;
const VOLUME_FAILURE: &str = "running PreBind plugin \"VolumeBinding\": binding volumes";
const DEVICE_FAILURE: &str = "running PreBind plugin \"DynamicResources\"";

pub(crate) struct Binder {
    pub(crate) release: Release,
    pub(crate) shared: Arc<Shared>,
    pub(crate) connection: Connection,
    pub(crate) pods: Api,
    pub(crate) claims: Api,
    pub(crate) volumes: Api,
    pub(crate) device_claims: Api,
    /// One for each profile, with its name. Never empty.
    pub(crate) recorders: Vec<(Text, Recorder)>,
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
                &decision.refusal,
            ))
            .await;
        }

        match decision.state {
            PodState::Queued | PodState::Gated | PodState::Bound => {}
            PodState::Unschedulable(ref message) => {
                return Box::pin(self.refuse(&decision, message)).await;
            }

            PodState::Assumed(placement)
                if placement.bindings.is_empty() && placement.reservations.is_empty() =>
            {
                self.bind(pod, &placement.node, placement.remark).await?;
            }
            PodState::Assumed(placement) => return Box::pin(self.pre_bind(pod, placement)).await,
            PodState::AwaitingClaims(until) => {
                return Box::pin(self.bind_after_claims(pod, until)).await;
            }
            PodState::BindFailed(error) => return Box::pin(self.recover_from(pod, error)).await,
            PodState::BackingOff(until) if Instant::now() < until => {
                return Ok(Next::After(until - Instant::now()));
            }
            PodState::BackingOff(_) => self.shared.change(|scheduler| scheduler.end_backoff(&key)),
        }

        Ok(Next::OnChange)
    }

    fn recorder(&self, pod: &Pod) -> &Recorder {
        let own = self
            .recorders
            .iter()
            .find(|(name, _)| **name == *pod.unbound().scheduler_name);
        &own.unwrap_or(&self.recorders[0]).1
    }

    async fn refuse(&self, decision: &Decision, message: &str) -> Result<Next, ApiError> {
        let Decision {
            pod,
            refusal,
            nominated,
            ..
        } = decision;

        // The nomination is written first, so that it outlives a restart in between.
        self.report(pod, refusal.verdict.reason(), message, nominated.clone())
            .await?;
        if let Some(cleanup) = &refusal.cleanup {
            self.clean_up(cleanup).await?;
        }

        // Every victim is tried, and the first error is returned.
        let mut outcome = Ok(());
        for victim in &decision.victims {
            outcome = outcome.and(self.evict(victim, decision).await);
        }
        outcome?;

        match refusal.rests_until {
            Some(until) if Instant::now() < until => {
                return Ok(Next::After(until - Instant::now()));
            }
            Some(_) => self.shared.change(|scheduler| scheduler.end_rest(pod)),
            None => {}
        }
        Ok(Next::OnChange)
    }

    /// Asks for the pod's volumes and devices, which must be ready before the pod is bound.
    async fn pre_bind(&self, pod: &Pod, placement: ScheduleResult) -> Result<Next, ApiError> {
        match self.reserve_all(pod, &placement.reservations).await {
            Ok(()) => {}
            // The write may have happened, so the devices stay taken and it is made again.
            Err(Failure { error, .. }) if error.is_outage() => return Err(error),
            Err(Failure { doing, error }) => {
                let complaint =
                    (!error.is_routine()).then(|| format!("{DEVICE_FAILURE}: {doing}: {error}"));
                return Ok(self.give_up(pod, complaint).await);
            }
        }
        if let Err(error) = self.bind_volumes(&placement).await {
            let complaint = (!error.is_routine()).then(|| format!("{VOLUME_FAILURE}: {error}"));
            return Ok(self.give_up(pod, complaint).await);
        }

        if placement
            .reservations
            .iter()
            .any(|it| it.allocation.has_binding_conditions())
        {
            let message = format!(
                "waiting for binding conditions for device on node {}",
                placement.node
            );
            let event = Event::normal("BindingConditionsPending", message).action("Scheduling");
            self.recorder(pod).record(&PODS, &pod.metadata, event);
        } else if placement.bindings.is_empty() {
            self.bind(pod, &placement.node, placement.remark).await?;
            return Ok(Next::OnChange);
        }

        self.announce(pod, &placement.node).await;
        self.shared
            .scheduler
            .lock()
            .await_claims(pod, Instant::now());
        Ok(Next::After(std::time::Duration::ZERO))
    }

    /// Tells others, such as an autoscaler, where a pod that waits for its claims is going.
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

    async fn bind_after_claims(&self, pod: &Pod, until: Instant) -> Result<Next, ApiError> {
        let key = pod.metadata.key();
        let volumes = self.shared.scheduler.lock().node_with_volumes(&key);
        let devices = self.shared.scheduler.lock().has_prepared_devices(&key);

        let complaint = match (volumes, devices) {
            (Ok(Some(placement)), Ok(true)) => {
                self.bind(pod, &placement.node, placement.remark).await?;
                return Ok(Next::OnChange);
            }
            (Err(cause), _) => format!("{VOLUME_FAILURE}: {cause}"),
            (_, Err(cause)) => format!("{DEVICE_FAILURE}: {cause}"),
            _ if Instant::now() < until => return Ok(Next::After(until - Instant::now())),
            (Ok(None), _) => format!("{VOLUME_FAILURE}: context deadline exceeded"),
            _ => format!("{DEVICE_FAILURE}: device binding timeout: context deadline exceeded"),
        };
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
        let decided = skiff_clock::now();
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
        self.recorder(pod)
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
        let reservations = self.shared.scheduler.lock().reservations_of(pod);
        self.unreserve_all(pod, &reservations).await;

        let delay = self
            .shared
            .change(|scheduler| scheduler.forget_placement(pod, Instant::now()));
        if let Some(complaint) = complaint {
            // If this fails too, the next attempt reports again.
            drop(self.report(pod, "SchedulerError", &complaint, None).await);
        }
        delay.into()
    }

    async fn evict(&self, victim: &Pod, decision: &Decision) -> Result<(), ApiError> {
        let Pod { metadata, .. } = victim;
        let preemptor = &decision.pod;
        let (kind, uid, node) = match &decision.group {
            Some(group) => ("podgroup", &group.metadata.uid, "cluster"),
            None => (
                "pod",
                &preemptor.metadata.uid,
                decision.nominated.as_deref().unwrap_or_default(),
            ),
        };

        if !metadata.is_deleting() {
            let message = format!(
                "{}: preempting to accommodate a higher priority {kind}",
                preemptor.unbound().scheduler_name
            );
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
                let message = format!("Preempted by {kind} {uid} on node {node}");
                self.recorder(preemptor).record(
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

        self.recorder(pod).record(
            &PODS,
            &pod.metadata,
            Event::warning("FailedScheduling", message).action("Scheduling"),
        );

        Ok(())
    }
}
