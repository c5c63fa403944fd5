//! Scales workloads by what the resource metrics API says about their pods.

mod behavior;
mod model;
mod proposal;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::json;
use skiff_runtime::resources::PODS;
use skiff_runtime::{
    Api, Condition, Event, Informer, Key, Next, Queue, Recorder, Resource, Text, Time,
};

use self::behavior::ScaleHistory;
use self::model::{Autoscaler, Metric, Status};
use self::proposal::ReplicaCalculator;
use crate::Autoscaling;
use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched};
use crate::scale::{Scale, Scales};

const POD_METRICS: Resource = Resource::new("metrics.k8s.io/v1beta1", "PodMetrics", "pods");
const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";

pub(crate) fn start(manager: &mut Manager, settings: Autoscaling) {
    let queue = Queue::default();
    manager.watch_if(
        &queue,
        |old: &Autoscaler, new| old.spec != new.spec,
        |it| Some(it.metadata.key()),
    );
    let controller = Controller {
        autoscalers: manager.informer(),
        scales: Scales::new(&manager.connection),
        pods: Api::new(&manager.connection, PODS),
        metrics: Api::new(&manager.connection, POD_METRICS),
        recorder: manager.recorder.named("horizontal-pod-autoscaler"),
        settings,
        histories: Mutex::default(),
    };
    manager.run_workers("HorizontalPodAutoscaler", 5, queue, controller);
}

struct Controller {
    autoscalers: Informer<Autoscaler>,
    scales: Scales,
    pods: Api,
    metrics: Api,
    recorder: Recorder,
    settings: Autoscaling,
    /// Each with its autoscaler's uid.
    histories: Mutex<HashMap<Key, (Text, ScaleHistory)>>,
}

/// Why a sync went no further: the condition that is false, its reason and its message.
struct Failure(&'static str, &'static str, String);

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.autoscalers.caught_up().await?;
        let Some(autoscaler) = self.autoscalers.get(&key) else {
            self.histories.lock().remove(&key);
            return DONE;
        };
        let mut status = autoscaler.status.clone();
        let now = Time::now();
        if let Err(Failure(kind, reason, message)) =
            self.autoscale(&autoscaler, &mut status, now).await
        {
            status.set(Condition::new(kind, false, reason, &message));
            self.record(&autoscaler, Event::warning(reason, message));
        }
        status.conditions = status
            .conditions
            .into_iter()
            .map(|it| it.following(&autoscaler.status.conditions, now))
            .collect();
        if status != autoscaler.status {
            let patch = json!({"metadata": {"uid": autoscaler.metadata.uid}, "status": status});
            self.autoscalers.api().patch_status(&key, &patch).await?;
        }
        Ok(Next::After(self.settings.period))
    }
}

impl Controller {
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

    async fn autoscale(
        &self,
        autoscaler: &Autoscaler,
        status: &mut Status,
        now: Time,
    ) -> Result<(), Failure> {
        let spec = &autoscaler.spec;
        let target = &autoscaler.spec.scale_target_ref;
        let key = Key::new(autoscaler.metadata.namespace.clone(), target.name.clone());
        let found = self
            .scales
            .get(&target.api_version, &target.kind, &key)
            .await
            .map_err(|error| error.to_string());
        let found = found.and_then(|found| {
            found.ok_or_else(|| {
                format!(
                    "{} {:?} not found, or it has no scale subresource",
                    target.kind, target.name
                )
            })
        });
        let (scale, api) = found.map_err(|why| {
            Failure(
                ABLE,
                "FailedGetScale",
                format!("cannot get the target's current scale: {why}"),
            )
        })?;
        let current = scale.spec.replicas;
        status.set(Condition::new(
            ABLE,
            true,
            "SucceededGetScale",
            "the target's current scale is known",
        ));
        status.current_replicas = current;
        status.current_metrics = None;
        self.with_history(autoscaler, current, now, |_| ());
        let (desired, why) = if current == 0 && spec.min_replicas != 0 {
            status.set(Condition::new(
                ACTIVE,
                false,
                "ScalingDisabled",
                "scaling is disabled since the replica count of the target is zero",
            ));
            (0, String::new())
        } else if current > spec.max_replicas {
            (
                spec.max_replicas,
                "Current number of replicas above Spec.MaxReplicas".into(),
            )
        } else if current < spec.min_replicas {
            (
                spec.min_replicas,
                "Current number of replicas below Spec.MinReplicas".into(),
            )
        } else {
            let (proposed, metric) = self.propose(autoscaler, &scale, status, now).await?;
            let window =
                i64::try_from(self.settings.downscale_stabilization.as_secs()).unwrap_or(i64::MAX);
            let (desired, conditions) = self.with_history(autoscaler, current, now, |history| {
                history.normalize(spec, window, current, proposed, now)
            });
            conditions
                .into_iter()
                .for_each(|condition| status.set(condition));
            (
                desired,
                if desired > current {
                    format!("{metric} above target")
                } else {
                    "All metrics below target".into()
                },
            )
        };
        if desired != current {
            // Unguarded: a busy target changes its status all the time.
            let patch = json!({"spec": {"replicas": desired}});
            if let Err(error) = api.patch_subresource(&key, "scale", &patch).await {
                return Err(Failure(
                    ABLE,
                    "FailedUpdateScale",
                    format!("cannot update the target's scale: {error}"),
                ));
            }
            status.set(Condition::new(
                ABLE,
                true,
                "SucceededRescale",
                &format!("the target's scale was updated to {desired}"),
            ));
            status.last_scale_time = Some(now);
            self.with_history(autoscaler, current, now, |history| {
                history.record_scaling(desired - current, now)
            });
            self.record(
                autoscaler,
                Event::normal(
                    "SuccessfulRescale",
                    format!("New size: {desired}; reason: {why}"),
                ),
            );
        }
        status.desired_replicas = desired;
        Ok(())
    }

    /// The most replicas that any metric asks for, and that metric. While one cannot be read, nothing scales down.
    async fn propose(
        &self,
        autoscaler: &Autoscaler,
        scale: &Scale,
        status: &mut Status,
        now: Time,
    ) -> Result<(i64, String), Failure> {
        let namespace = &autoscaler.metadata.namespace;
        let selector = &scale.status.selector;
        if selector.is_empty() {
            return Err(Failure(
                ACTIVE,
                "InvalidSelector",
                "the target's scale is missing a selector".into(),
            ));
        }
        if self.autoscalers.count(&autoscaler.target_term()) > 1 {
            return Err(Failure(
                ACTIVE,
                "AmbiguousSelector",
                format!("pods by selector {selector} are controlled by multiple HPAs"),
            ));
        }
        let read = async {
            let samples = self.metrics.list(namespace, selector).await?;
            Ok::<_, skiff_runtime::ApiError>((samples, self.pods.list(namespace, selector).await?))
        };
        let read = read
            .await
            .map_err(|error| format!("unable to fetch metrics from resource metrics API: {error}"));
        let mut best = None::<(i64, String)>;
        let mut failures = Vec::new();
        let mut shown = Vec::new();
        for metric in &autoscaler.spec.metrics {
            let outcome = match (&metric.resource, &read) {
                (None, _) => Err(format!(
                    "metrics of type {} are not supported; only Resource and ContainerResource are",
                    metric.r#type
                )),
                (_, Err(why)) => Err(why.clone()),
                (Some(source), Ok((samples, pods))) => ReplicaCalculator {
                    pods,
                    samples,
                    settings: &self.settings,
                    now,
                }
                .propose(source, scale.spec.replicas)
                .map(|proposal| (source, proposal)),
            };
            shown.push(match outcome {
                Ok((source, (replicas, current))) => {
let kind = source.container.as_ref().map_or("resource", |_| "container resource");
let unit = source.target.average_value.is_none();
                    let name = format!("{} {kind}{}", source.name, if unit { " utilization (percentage of request)" } else { "" });
                    best = best.max(Some((replicas, name)));
                    match &source.container {
                        None => json!({"type": metric.r#type, "resource": {"name": source.name, "current": current}}),
                        Some(name) => json!({"type": metric.r#type, "containerResource": {"name": source.name, "container": name, "current": current}}),
                    }
                }
                Err(why) => {
                    failures.push(Failure(ACTIVE, failure_reason(metric), format!("the HPA was unable to compute the replica count: {why}")));
                    json!({"type": ""})
                }
            });
        }
        status.current_metrics = Some(shown);
        match (best, failures.into_iter().next()) {
            (best, Some(failure))
                if best
                    .as_ref()
                    .is_none_or(|(replicas, _)| *replicas < scale.spec.replicas) =>
            {
                self.record(
                    autoscaler,
                    Event::warning(
                        "FailedComputeMetricsReplicas",
                        format!("invalid metrics, first error is: {}", failure.2),
                    ),
                );
                Err(failure)
            }
            (best, failure) => {
                failure.into_iter().for_each(|Failure(_, reason, message)| {
                    self.record(autoscaler, Event::warning(reason, message))
                });
                let (replicas, name) = best.unwrap_or((scale.spec.replicas, "no metric".into()));
                status.set(Condition::new(
                    ACTIVE,
                    true,
                    "ValidMetricFound",
                    &format!("the replica count was calculated from {name}"),
                ));
                Ok((replicas, name))
            }
        }
    }
}

fn failure_reason(metric: &Metric) -> &'static str {
    match metric.r#type.as_str() {
        "Resource" => "FailedGetResourceMetric",
        "ContainerResource" => "FailedGetContainerResourceMetric",
        "Pods" => "FailedGetPodsMetric",
        "Object" => "FailedGetObjectMetric",
        "External" => "FailedGetExternalMetric",
        _ => "InvalidMetricSourceType",
    }
}
