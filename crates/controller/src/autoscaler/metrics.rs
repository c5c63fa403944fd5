//! Reads one metric of any type, and says what it proposes and how the status shows it.

use serde_json::{Value, json};

use super::client::MetricsClient;
use super::model::{Metric, Milli, NamedSource, Source};
use super::proposal::ReplicaCalculator;
use crate::scale::{Scale, Scales};

pub(super) struct Proposal {
    pub(super) replicas: i64,
    /// As Events and conditions name the metric.
    pub(super) name: String,
    /// An entry of `status.currentMetrics`.
    pub(super) status: Value,
}

/// The metrics of one sync of one autoscaler.
pub(super) struct Reader<'a> {
    pub(super) client: &'a MetricsClient,
    pub(super) scales: &'a Scales,
    pub(super) namespace: &'a str,
    pub(super) scale: &'a Scale,
    pub(super) calculator: ReplicaCalculator<'a>,
    /// Why the calculator has no samples.
    pub(super) usage_failure: Option<&'a String>,
}

impl Reader<'_> {
    pub(super) async fn propose(&self, metric: &Metric) -> Result<Proposal, String> {
        if let Some(source) = &metric.resource {
            return self.of_resource(source);
        }

        let (proposal, source) = match (&metric.pods, &metric.object, &metric.external) {
            (Some(source), ..) => (self.of_pods(source).await, source),
            (_, Some(source), _) => (self.of_object(source).await, source),
            (.., Some(source)) => (self.of_external(source).await, source),
            _ => return Err(format!("unknown metric source type {:?}", metric.r#type)),
        };

        let kind = if metric.external.is_some() {
            "external "
        } else {
            ""
        };
        proposal.map_err(|why| format!("unable to get {kind}metric {}: {why}", source.metric.name))
    }

    fn of_resource(&self, source: &Source) -> Result<Proposal, String> {
        if let Some(failure) = self.usage_failure {
            return Err(failure.clone());
        }
        let (replicas, current) = self.calculator.propose(source, self.scale.spec.replicas)?;

        let mut entry = json!({"name": source.name, "current": current});
        let (kind, status) = match &source.container {
            None => ("resource", json!({"type": "Resource", "resource": entry})),
            Some(container) => {
                entry["container"] = json!(container);
                let status = json!({"type": "ContainerResource", "containerResource": entry});
                ("container resource", status)
            }
        };
        let unit = match source.target.average_value {
            Some(_) => "",
            None => " utilization (percentage of request)",
        };

        Ok(Proposal {
            replicas,
            name: format!("{} {kind}{unit}", source.name),
            status,
        })
    }

    async fn of_pods(&self, source: &NamedSource) -> Result<Proposal, String> {
        let selector = &self.scale.status.selector;
        let values = self
            .client
            .of_pods(self.namespace, selector, source)
            .await?;
        let by_pod = values
            .iter()
            .map(|it| (&*it.described_object.name, it.value.0));

        let (replicas, current) = self.calculator.propose_per_pod(
            &by_pod.collect(),
            &source.target,
            self.scale.spec.replicas,
        )?;
        Ok(Proposal {
            replicas,
            name: format!("pods metric {}", source.metric.name),
            status: json!({"type": "Pods", "pods": {"metric": source.metric, "current": current}}),
        })
    }

    async fn of_object(&self, source: &NamedSource) -> Result<Proposal, String> {
        let object = &source.described_object;
        let resource = self
            .scales
            .resource(&object.api_version, &object.kind)
            .await;
        let resource = resource
            .map_err(|error| error.to_string())?
            .ok_or_else(|| format!("no matches for kind {:?}", object.kind))?;

        let total = self
            .client
            .of_object(self.namespace, &resource, source)
            .await?;
        let is_average = source.target.r#type == "AverageValue";
        let (replicas, current) = self.share(total, source, is_average)?;

        let entry = json!({"describedObject": object, "metric": source.metric, "current": current});
        Ok(Proposal {
            replicas,
            name: format!("{} metric {}", object.kind, source.metric.name),
            status: json!({"type": "Object", "object": entry}),
        })
    }

    async fn of_external(&self, source: &NamedSource) -> Result<Proposal, String> {
        let total = self.client.external(self.namespace, source).await?;

        // Kubernetes does not look at the type of an external metric's target.
        let is_average = source.target.average_value.is_some();
        let (replicas, current) = self.share(total, source, is_average)?;

        let selector = match source.metric.selector()? {
            selector if selector.is_empty() => "nil".into(),
            selector => selector,
        };
        let entry = json!({"metric": source.metric, "current": current});
        Ok(Proposal {
            replicas,
            name: format!("external metric {}({selector})", source.metric.name),
            status: json!({"type": "External", "external": entry}),
        })
    }

    /// For a metric that has one value for the whole target.
    fn share(
        &self,
        total: Milli,
        source: &NamedSource,
        is_average: bool,
    ) -> Result<(i64, Value), String> {
        let calculator = &self.calculator;
        match (source.target.average_value, source.target.value) {
            (Some(target), _) if is_average => {
                Ok(calculator.propose_for_average(total, target, self.scale.status.replicas))
            }
            (_, Some(target)) if !is_average => {
                calculator.propose_for_value(total, target, self.scale.spec.replicas)
            }
            _ => Err("the target has no value that suits its type".into()),
        }
    }
}

pub(super) fn failure_reason(metric: &Metric) -> &'static str {
    match metric.r#type.as_str() {
        "Resource" => "FailedGetResourceMetric",
        "ContainerResource" => "FailedGetContainerResourceMetric",
        "Pods" => "FailedGetPodsMetric",
        "Object" => "FailedGetObjectMetric",
        "External" => "FailedGetExternalMetric",
        _ => "InvalidMetricSourceType",
    }
}
