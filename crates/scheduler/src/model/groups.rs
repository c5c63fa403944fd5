//! Objects that pick pods: those whose pods are spread by default, and disruption budgets.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use skiff_meta::LabelSelector;
use skiff_runtime::{Meta, Selector, Text};
use skiff_value::{Value, json};

use super::Pod;

/// A Service, ReplicationController, ReplicaSet or StatefulSet.
#[derive(Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Group {
    pub(crate) metadata: Meta,
    /// Never empty.
    pub(crate) selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: Spec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec<S> {
    selector: S,
}

impl From<Wire> for Group {
    fn from(
        Wire {
            metadata,
            spec: Spec { selector },
        }: Wire,
    ) -> Self {
        let is_plain = selector
            .as_object()
            .is_some_and(|fields| fields.values().all(Value::is_string));
        let selector = if is_plain {
            json!({"matchLabels": selector})
        } else {
            selector
        };
        let selector = LabelSelector::from_value(&selector)
            .ok()
            .filter(|selector| !selector.is_empty());

        Self {
            metadata,
            selector: Selector(selector),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Budget {
    pub(crate) metadata: Meta,
    spec: Spec<Selector>,
    pub(crate) status: BudgetStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BudgetStatus {
    pub(crate) disruptions_allowed: i64,
    disrupted_pods: BTreeMap<Text, IgnoredAny>,
}

impl Budget {
    /// Whether removing a pod of its namespace would use up one of its disruptions.
    pub(crate) fn is_charged_for(&self, pod: &Pod) -> bool {
        self.spec
            .selector
            .0
            .as_ref()
            .is_some_and(|selector| !selector.is_empty())
            && self.spec.selector.matches(&pod.metadata.labels)
            && pod.metadata.labels.iter().next().is_some()
            && !self.status.disrupted_pods.contains_key(&pod.metadata.name)
    }
}
