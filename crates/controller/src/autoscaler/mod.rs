//! Scales workloads by what the metrics APIs say.

mod behavior;
mod client;
mod memo;
mod metrics;
mod model;
mod proposal;
mod reading;

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use skiff_chance::HashMap;
use skiff_release::{Gate, Release};
use skiff_runtime::{
    Api, ApiError, Condition, Event, Informer, Key, Next, Queue, Recorder, Text, Time,
};

use self::behavior::ScaleHistory;
use self::client::MetricsClient;
use self::memo::{Memo, Memos};
use self::model::{Autoscaler, Reference, Status};
use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched};
use crate::scale::{Scale, Scales};
use crate::{Autoscaling, changes, writes};

const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";
const SCALED_TO_ZERO: &str = "ScaledToZero";
const BELOW_MINIMUM: &str = "Current number of replicas below Spec.MinReplicas";

pub(crate) fn start(manager: &mut Manager, settings: Autoscaling) {
    let queue = Queue::default();
    manager.watch_if(
        &queue,
        |old: &Autoscaler, new| old.spec != new.spec,
        |it| Some(it.metadata.key()),
    );

    let controller = Controller {
        release: manager.release,
        autoscalers: manager.informer(),
        scales: Scales::new(&manager.connection),
        client: MetricsClient::new(&manager.connection),
        memos: Memos::start(manager),
        pods: manager.informer(),
        recorder: manager.recorder.named("horizontal-pod-autoscaler"),
        settings,
        histories: Mutex::default(),
    };
    manager.run_workers("HorizontalPodAutoscaler", 5, queue, controller);
}

struct Controller {
    release: Release,
    autoscalers: Informer<Autoscaler>,
    scales: Scales,
    client: MetricsClient,
    memos: Arc<Memos>,
    /// Until it is synced, a memo could miss a change.
    pods: Informer<crate::model::Pod>,
    recorder: Recorder,
    settings: Autoscaling,
    /// Each with its autoscaler's uid.
    histories: Mutex<HashMap<Key, (Text, ScaleHistory)>>,
}

/// Why a sync went no further.
struct Failure {
    /// The type of the condition that is false.
    condition: &'static str,
    reason: &'static str,
    message: String,
    event_reason: &'static str,
}

impl Failure {
    fn new(condition: &'static str, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            condition,
            reason,
            message: message.into(),
            event_reason: reason,
        }
    }

    fn event(&self) -> Event {
        Event::warning(self.event_reason, self.message.clone())
    }
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.autoscalers.caught_up().await?;
        let Some(autoscaler) = self.autoscalers.get(&key) else {
            self.histories.lock().remove(&key);
            self.memos.remove(&key);
            return DONE;
        };

        self.pods.synced().await;
        let mut memo = self.memos.take(&autoscaler);
        if !self.is_at_rest(&autoscaler, &mut memo).await {
            self.sync(&autoscaler, &mut memo).await?;
        }

        self.memos.put_back(&key, memo);
        Ok(Next::After(self.settings.period))
    }
}

impl Controller {
    async fn sync(&self, autoscaler: &Autoscaler, memo: &mut Memo) -> Result<(), ApiError> {
        let mut status = autoscaler.status.clone();
        memo.proposal = None;

        let now = Time::now();
        if let Err(failure) = self.autoscale(autoscaler, &mut status, memo, now).await {
            status.set(Condition::new(
                failure.condition,
                false,
                failure.reason,
                &failure.message,
            ));
            self.record(autoscaler, failure.event());
        }

        status.conditions = status
            .conditions
            .into_iter()
            .map(|it| it.following(&autoscaler.status.conditions, now))
            .collect();

        // A sync that has scaled, or has tried to, is not one to repeat.
        memo.proposal.take_if(|last| {
            status.desired_replicas != last.current || !Condition::holds(&status.conditions, ABLE)
        });

        memo.resource_version = autoscaler.metadata.resource_version.to_string();
        if status != autoscaler.status {
            let api = self.autoscalers.api();
            let written = writes::status_by_uid(api, &autoscaler.metadata, &status).await?;
            memo.resource_version = written.resource_version;
        }
        Ok(())
    }

    fn record(&self, autoscaler: &Autoscaler, event: Event) {
        self.recorder
            .record(&Autoscaler::RESOURCE, &autoscaler.metadata, event);
    }

    fn with_history<T>(
        &self,
        autoscaler: &Autoscaler,
        current: i64,
        now: Time,
        with: impl FnOnce(&mut ScaleHistory) -> T,
    ) -> T {
        let mut histories = self.histories.lock();
        let fresh = || {
            (
                autoscaler.metadata.uid.clone(),
                ScaleHistory::new(current, now),
            )
        };

        let entry = histories
            .entry(autoscaler.metadata.key())
            .or_insert_with(fresh);
        if entry.0 != autoscaler.metadata.uid {
            *entry = fresh();
        }

        with(&mut entry.1)
    }

    /// Scales the target if it needs that, and notes the outcome of each step in `status`.
    async fn autoscale(
        &self,
        autoscaler: &Autoscaler,
        status: &mut Status,
        memo: &mut Memo,
        now: Time,
    ) -> Result<(), Failure> {
        let target = &autoscaler.spec.scale_target_ref;
        let key = Key::new(autoscaler.metadata.namespace.clone(), target.name.clone());
        let (scale, api) = self.read_scale(target, &key).await?;
        let current = scale.spec.replicas;
        status.set(Condition::new(
            ABLE,
            true,
            "SucceededGetScale",
            "the target's current scale is known",
        ));

        status.current_replicas = current;
        status.current_metrics = None;
        status.observed_generation = self
            .release
            .on(Gate::HPAGeneration)
            .then_some(autoscaler.metadata.generation);

        // The history starts with the first scale that is seen, even if no metric can be read.
        self.with_history(autoscaler, current, now, |_| ());

        let (desired, why) = self
            .desired_replicas(autoscaler, &scale, status, memo, now)
            .await?;

        if desired != current {
            // Unguarded: a busy target changes its status all the time.
            let patch = json!({"spec": {"replicas": desired}});
            if let Err(error) = api.patch_subresource(&key, "scale", &patch).await {
                let message = format!("cannot update the target's scale: {error}");
                return Err(Failure {
                    event_reason: "FailedRescale",
                    ..Failure::new(ABLE, "FailedUpdateScale", message)
                });
            }

            let message = format!("the target's scale was updated to {desired}");
            status.set(Condition::new(ABLE, true, "SucceededRescale", &message));
            self.note_scaling(status, desired);
            status.last_scale_time = Some(now);
            self.with_history(autoscaler, current, now, |history| {
                history.record_scaling(desired - current, now)
            });

            let message = format!("New size: {desired}; reason: {why}");
            self.record(autoscaler, Event::normal("SuccessfulRescale", message));
        }

        status.desired_replicas = desired;
        Ok(())
    }

    /// The condition tells a target that the autoscaler took to zero from one that a user did.
    fn note_scaling(&self, status: &mut Status, replicas: i64) {
        if !self.release.has(changes::SCALED_TO_ZERO_CONDITION)
            || !self.release.on(Gate::HPAScaleToZero)
        {
            return status.conditions.retain(|it| *it.kind != *SCALED_TO_ZERO);
        }

        let (reason, message) = match replicas {
            0 => (SCALED_TO_ZERO, "the target was last scaled to zero"),
            _ => (
                "NotScaledToZero",
                "the target was last scaled to more than zero",
            ),
        };
        status.set(Condition::new(
            SCALED_TO_ZERO,
            replicas == 0,
            reason,
            message,
        ));
    }

    /// Whether a target without replicas is still the autoscaler's to scale, and not switched off.
    fn may_scale_from_zero(&self, autoscaler: &Autoscaler) -> bool {
        if !self.release.has(changes::SCALED_TO_ZERO_CONDITION) {
            return autoscaler.spec.min_replicas == 0;
        }
        self.release.on(Gate::HPAScaleToZero)
            && Condition::holds(&autoscaler.status.conditions, SCALED_TO_ZERO)
            && (autoscaler.spec.min_replicas > 0 || autoscaler.spec.has_metric_without_pods())
    }

    async fn read_scale(&self, target: &Reference, key: &Key) -> Result<(Scale, Api), Failure> {
        let why = match self
            .scales
            .get(&target.api_version, &target.kind, key)
            .await
        {
            Ok(Some(found)) => return Ok(found),
            Ok(None) => format!(
                "{} {:?} not found, or it has no scale subresource",
                target.kind, target.name
            ),
            Err(error) => error.to_string(),
        };

        let message = format!("cannot get the target's current scale: {why}");
        Err(Failure::new(ABLE, "FailedGetScale", message))
    }

    /// The replicas to have, and the reason for the Event. Metrics are read only while the target
    /// is within its bounds.
    async fn desired_replicas(
        &self,
        autoscaler: &Autoscaler,
        scale: &Scale,
        status: &mut Status,
        memo: &mut Memo,
        now: Time,
    ) -> Result<(i64, String), Failure> {
        let spec = &autoscaler.spec;
        let current = scale.spec.replicas;
        if current == 0 && !self.may_scale_from_zero(autoscaler) {
            let message = "scaling is disabled since the replica count of the target is zero";
            status.set(Condition::new(ACTIVE, false, "ScalingDisabled", message));
            if !self.release.on(Gate::HPAScaleToZero) {
                status.conditions.retain(|it| *it.kind != *SCALED_TO_ZERO);
            }
            return Ok((0, String::new()));
        }
        if current > spec.max_replicas {
            let why = "Current number of replicas above Spec.MaxReplicas";
            return Ok((spec.max_replicas, why.into()));
        }

        if (1..spec.min_replicas).contains(&current) {
            return Ok((spec.min_replicas, BELOW_MINIMUM.into()));
        }

        let (proposed, metric) = self.propose(autoscaler, scale, status, memo, now).await?;
        let (desired, conditions) = self.normalize(autoscaler, current, proposed, now);
        for condition in conditions {
            status.set(condition);
        }

        // From zero, a rate of change could otherwise keep the target below its minimum.
        let desired = desired.max(spec.min_replicas);
        let why = if desired < current {
            "All metrics below target".into()
        } else if proposed > 0 {
            format!("{metric} above target")
        } else {
            BELOW_MINIMUM.into()
        };
        Ok((desired, why))
    }

    fn normalize(
        &self,
        autoscaler: &Autoscaler,
        current: i64,
        proposed: i64,
        now: Time,
    ) -> (i64, [Condition; 2]) {
        let window = self.settings.downscale_stabilization.as_secs();
        let window = i64::try_from(window).unwrap_or(i64::MAX);

        self.with_history(autoscaler, current, now, |history| {
            history.normalize(&autoscaler.spec, window, current, proposed, now)
        })
    }
}
