//! HorizontalPodAutoscalers, and what one reads about pods.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use skiff_meta::{LabelSelector, Quantity};
use skiff_runtime::{Condition, Meta, NoAnnotations, Resource, Term, Text, Time};

use crate::manager::watched;
use crate::model::Phase;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Autoscaler {
    pub(super) metadata: Meta,
    pub(super) spec: Spec,
    pub(super) status: Status,
}

watched!(
    Autoscaler,
    NoAnnotations,
    Resource::new("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
    terms: autoscaler_terms,
);

fn autoscaler_terms(autoscaler: &Autoscaler) -> Vec<Term> {
    vec![autoscaler.target_term()]
}

impl Autoscaler {
    pub(super) fn target_term(&self) -> Term {
        let Reference { kind, name, .. } = &self.spec.scale_target_ref;
        Term::Refers(
            "target",
            skiff_runtime::Key::new(self.metadata.namespace.clone(), format!("{kind}/{name}")),
        )
    }
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) scale_target_ref: Reference,
    pub(super) min_replicas: i64,
    pub(super) max_replicas: i64,
    pub(super) metrics: Vec<Metric>,
    pub(super) behavior: Option<Behavior>,
}

impl Spec {
    /// Whether a metric can be read while there are no pods.
    pub(super) fn has_metric_without_pods(&self) -> bool {
        let mut metrics = self.metrics.iter();
        metrics.any(|metric| metric.object.is_some() || metric.external.is_some())
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Reference {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub(super) api_version: Text,
    pub(super) kind: Text,
    pub(super) name: Text,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Metric {
    pub(super) r#type: String,
    #[serde(alias = "containerResource")]
    pub(super) resource: Option<Source>,
    pub(super) pods: Option<NamedSource>,
    pub(super) object: Option<NamedSource>,
    pub(super) external: Option<NamedSource>,
}

/// A `Pods`, `Object` or `External` metric.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NamedSource {
    pub(super) metric: MetricIdentifier,
    pub(super) described_object: Reference,
    pub(super) target: Target,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct MetricIdentifier {
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<skiff_value::Value>,
}

impl MetricIdentifier {
    /// As a query writes it; empty if there is none.
    pub(super) fn selector(&self) -> Result<String, String> {
        match self.selector.as_ref().map(LabelSelector::from_value) {
            None => Ok(String::new()),
            Some(Ok(selector)) => Ok(selector.to_string()),
            Some(Err(error)) => Err(format!("its selector is invalid: {error}")),
        }
    }
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Source {
    pub(super) name: String,
    pub(super) container: Option<String>,
    pub(super) target: Target,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Target {
    pub(super) r#type: String,
    pub(super) value: Option<Milli>,
    pub(super) average_value: Option<Milli>,
    pub(super) average_utilization: Option<i64>,
}

/// A quantity, in thousandths.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Milli(pub(super) f64);

impl<'de> Deserialize<'de> for Milli {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        // A metrics server may write a quantity as a bare number.
        let text = match Value::deserialize(input)? {
            Value::String(text) => text,
            other => other.to_string(),
        };

        let quantity: Quantity = text.parse().map_err(serde::de::Error::custom)?;
        Ok(Self(quantity.milli() as f64))
    }
}

impl Serialize for Milli {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&Quantity::from_milli(self.0 as i64))
    }
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Behavior {
    pub(super) scale_up: Rules,
    pub(super) scale_down: Rules,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Rules {
    pub(super) stabilization_window_seconds: Option<i64>,
    pub(super) tolerance: Option<Milli>,
    pub(super) select_policy: String,
    pub(super) policies: Vec<Policy>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Policy {
    pub(super) r#type: String,
    pub(super) value: i64,
    pub(super) period_seconds: i64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) observed_generation: Option<i64>,
    pub(super) last_scale_time: Option<Time>,
    pub(super) current_replicas: i64,
    pub(super) desired_replicas: i64,
    pub(super) current_metrics: Option<Vec<Value>>,
    pub(super) conditions: Vec<Condition>,
}

impl Status {
    pub(super) fn set(&mut self, new: Condition) {
        match self.conditions.iter_mut().find(|old| old.kind == new.kind) {
            Some(old) => *old = new,
            None => self.conditions.push(new),
        }
    }
}

pub(super) type Amounts = std::collections::BTreeMap<String, Milli>;

/// Read from the server, so that the cache of all pods need not hold requests.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub(super) metadata: Meta,
    pub(super) spec: PodSpec,
    pub(super) status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub(super) containers: Vec<Container>,
    pub(super) init_containers: Vec<Container>,
    pub(super) resources: Resources,
    pub(super) overhead: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    pub(super) phase: Phase,
    pub(super) start_time: Option<Time>,
    pub(super) conditions: Vec<Condition>,
}

/// Of a pod, or of its sample.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) name: String,
    pub(super) restart_policy: String,
    pub(super) resources: Resources,
    pub(super) usage: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Resources {
    pub(super) requests: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    pub(super) name: Text,
}

/// A PodMetrics object.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodMetrics {
    pub(super) metadata: Named,
    pub(super) timestamp: Option<Time>,
    pub(super) window: String,
    pub(super) containers: Option<Vec<Container>>,
}
