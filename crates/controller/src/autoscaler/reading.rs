//! Reads what an autoscaler's metrics propose, but no more than has changed since its last sync.

use std::sync::Arc;

use serde_json::json;
use skiff_runtime::{ApiError, Condition, Event, Time};

use super::memo::{LastProposal, Memo, Memos};
use super::metrics::{Reader, failure_reason};
use super::model::{Autoscaler, Pod, PodMetrics, Status};
use super::proposal::ReplicaCalculator;
use super::{ACTIVE, Controller, Failure};
use crate::scale::Scale;

impl Controller {
    /// Whether a sync would come to what the last one did, and so write nothing.
    pub(super) async fn is_at_rest(&self, autoscaler: &Autoscaler, memo: &mut Memo) -> bool {
        let is_untouched = *memo.resource_version == *autoscaler.metadata.resource_version
            && self.autoscalers.count(&autoscaler.target_term()) == 1;
        let Some(last) = memo.proposal.filter(|_| is_untouched) else {
            return false;
        };

        let tag = |memo: &Memo| memo.usage.as_ref()?.tag.clone();
        let known = tag(memo);
        if known.is_none() || self.read_usage(autoscaler, memo).await.is_err() || tag(memo) != known
        {
            return false;
        }

        // The windows move on all the same.
        let (desired, conditions) =
            self.normalize(autoscaler, last.current, last.proposed, Time::now());
        let is_shown = |new: &Condition| {
            let old = Condition::find(&autoscaler.status.conditions, &new.kind);
            old.is_some_and(|old| old.reason == new.reason)
        };
        desired == last.current && conditions.iter().all(is_shown)
    }

    /// The most replicas that any metric asks for, and that metric. While one cannot be read,
    /// nothing scales down.
    pub(super) async fn propose(
        &self,
        autoscaler: &Autoscaler,
        scale: &Scale,
        status: &mut Status,
        memo: &mut Memo,
        now: Time,
    ) -> Result<(i64, String), Failure> {
        let namespace = &autoscaler.metadata.namespace;
        let selector = &scale.status.selector;
        self.check_selector(autoscaler, selector)?;

        self.memos
            .select(&autoscaler.metadata.key(), memo, selector);
        let pods = self.read_pods(namespace, memo).await;

        let metrics = &autoscaler.spec.metrics;
        let resource_metrics = metrics.iter().filter(|it| it.resource.is_some()).count();
        let samples = match resource_metrics {
            0 => Ok(Arc::default()),
            _ => self.read_usage(autoscaler, memo).await,
        };

        let reader = pods.as_deref().map(|pods| Reader {
            client: &self.client,
            scales: &self.scales,
            namespace,
            scale,
            calculator: ReplicaCalculator {
                pods,
                samples: samples.as_deref().unwrap_or_default(),
                settings: &self.settings,
                behavior: autoscaler.spec.behavior.as_ref(),
                release: self.release,
                now,
            },
            usage_failure: samples.as_ref().err(),
        });

        // An older sample says too little about a pod that is starting.
        if reader
            .as_ref()
            .is_ok_and(|it| it.calculator.has_initializing_pods())
        {
            memo.usage = None;
        }

        let mut best: Option<(i64, String)> = None;
        let mut first_failure = None;
        let mut current_metrics = Vec::new();
        for metric in metrics {
            let outcome = match &reader {
                Ok(reader) => reader.propose(metric).await,
                Err(error) => Err(format!("unable to get pods: {error}")),
            };

            match outcome {
                Ok(proposal) => {
                    best.take_if(|(replicas, _)| *replicas < proposal.replicas);
                    best.get_or_insert((proposal.replicas, proposal.name));
                    current_metrics.push(proposal.status);
                }
                Err(why) => {
                    self.record(autoscaler, Event::warning(failure_reason(metric), &why));
                    first_failure.get_or_insert((failure_reason(metric), why));
                    current_metrics.push(json!({"type": ""}));
                }
            }
        }
        status.current_metrics = Some(current_metrics);

        let is_repeatable = first_failure.is_none()
            && resource_metrics == metrics.len()
            && Memos::follows(&autoscaler.spec.scale_target_ref);
        memo.proposal = best
            .as_ref()
            .filter(|_| is_repeatable)
            .map(|(proposed, _)| LastProposal {
                current: scale.spec.replicas,
                proposed: *proposed,
            });

        let is_enough = |(replicas, _): &(i64, String)| *replicas >= scale.spec.replicas;
        if let Some((reason, why)) = first_failure.filter(|_| !best.as_ref().is_some_and(is_enough))
        {
            let message = format!("the HPA was unable to compute the replica count: {why}");
            return Err(Failure {
                event_reason: "FailedComputeMetricsReplicas",
                ..Failure::new(ACTIVE, reason, message)
            });
        }

        let (replicas, name) = best.unwrap_or((scale.spec.replicas, "no metric".into()));
        let message = format!("the replica count was calculated from {name}");
        status.set(Condition::new(ACTIVE, true, "ValidMetricFound", &message));
        Ok((replicas, name))
    }

    fn check_selector(&self, autoscaler: &Autoscaler, selector: &str) -> Result<(), Failure> {
        if selector.is_empty() {
            let message = "the target's scale is missing a selector";
            return Err(Failure::new(ACTIVE, "InvalidSelector", message));
        }
        if self.autoscalers.count(&autoscaler.target_term()) > 1 {
            let message = format!("pods by selector {selector} are controlled by multiple HPAs");
            return Err(Failure::new(ACTIVE, "AmbiguousSelector", message));
        }
        Ok(())
    }

    async fn read_pods(&self, namespace: &str, memo: &mut Memo) -> Result<Arc<[Pod]>, ApiError> {
        let pods = match memo.pods.take() {
            Some(pods) => pods,
            None => self.client.pods(namespace, &memo.selector).await?.into(),
        };
        Ok(memo.pods.insert(pods).clone())
    }

    /// One answer has all resources.
    async fn read_usage(
        &self,
        autoscaler: &Autoscaler,
        memo: &mut Memo,
    ) -> Result<Arc<[PodMetrics]>, String> {
        let namespace = &autoscaler.metadata.namespace;
        let known = memo.usage.take();
        let usage = self
            .client
            .resource_usage(namespace, &memo.selector, known)
            .await?;
        Ok(memo.usage.insert(usage).samples.clone())
    }
}
