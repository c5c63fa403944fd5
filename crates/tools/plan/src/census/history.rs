//! What happens to pods and autoscalers between two looks, and would leave no trace at the second.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use skiff_runtime::{Condition, ConditionStatus, Time};

use super::model::{Autoscaler, Pod};
use super::workloads::label;

#[derive(Default)]
pub(super) struct History {
    /// When a pod last came, got a node, started or went. Jobs' pods may do that all day, and do not count.
    pub(super) last_progress: Time,
    /// Since the last look.
    pub(super) losses: Vec<(Arc<Pod>, Loss)>,
    /// Whether a Job's pod has succeeded in the second in which it was made.
    pub(super) has_instant_jobs: bool,
    pub(super) autoscalers: BTreeMap<String, Scaling>,
}

/// How a pod has lost its place for good.
#[derive(Clone, Copy)]
pub(super) enum Loss {
    /// By its kubelet, for want of memory or of room.
    Evicted,
    /// Nothing replaces it, or its Job has given up waiting.
    Removed,
}

/// What an autoscaler has done.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Scaling {
    pub(crate) name: String,
    /// The fewest replicas that it has asked for.
    pub(crate) least: usize,
    pub(crate) most: usize,
    pub(crate) max_replicas: usize,
    /// Whether its metrics called for more than `max_replicas`.
    pub(crate) limited: bool,
    /// Why it does not work, if that is so at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failure: Option<String>,
}

impl History {
    pub(super) fn note_pod(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>, now: Time) {
        let Some(pod) = new.or(old) else { return };
        let is_task = pod.owner_kind() == "Job";

        let step = |pod: &Arc<Pod>| (pod.is_waiting(), pod.is_active(), pod.status.phase.clone());
        if !is_task && old.map(step) != new.map(step) {
            self.last_progress = now;
        }

        // The rest is about the change that ends a pod's active life.
        let was_active = old.is_some_and(|old| old.is_active());
        if !was_active || new.is_some_and(|new| new.is_active()) {
            return;
        }

        let is_new = pod.metadata.creation_timestamp == Some(now);
        let is_abandoned = is_task && pod.spec.node_name.is_none() && !is_new;
        let is_unreplaced = !pod.would_be_replaced() && !pod.belongs_to_its_node();

        self.has_instant_jobs |= is_task && is_new && pod.status.phase == "Succeeded";
        if pod.is_evicted() {
            self.losses.push((pod.clone(), Loss::Evicted));
        } else if is_abandoned || is_unreplaced && !pod.has_ended() {
            self.losses.push((pod.clone(), Loss::Removed));
        }
    }

    pub(super) fn note_autoscaler(&mut self, autoscaler: &Autoscaler) {
        let conditions = &autoscaler.status.conditions;
        if conditions.is_empty() {
            return;
        }

        let name = label(
            "hpa",
            &autoscaler.metadata.name,
            &autoscaler.metadata.namespace,
        );
        let scaling = self.autoscalers.entry(name.clone()).or_default();
        scaling.name = name;
        scaling.max_replicas = autoscaler.spec.max_replicas;
        scaling.limited |= autoscaler.has_reason("TooManyReplicas");

        let is_false = |it: &&Condition| it.status == ConditionStatus::False;
        let failure = ["AbleToScale", "ScalingActive"]
            .into_iter()
            .find_map(|kind| Condition::find(conditions, kind).filter(is_false));
        scaling.failure = failure.map(|condition| condition.message.to_string());

        // Until it has read a metric, it has asked for nothing.
        let desired = autoscaler.status.desired_replicas;
        if failure.is_none() {
            let is_first = scaling.most == 0;
            scaling.least = if is_first {
                desired
            } else {
                scaling.least.min(desired)
            };
            scaling.most = scaling.most.max(desired);
        }
    }
}
