//! Pods, reduced to what counting and ranking them needs.

use serde::Deserialize;
use skiff_runtime::{Meta, Object, Term, Text, Time, Truth};

use crate::ownership;

#[derive(Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Pod {
    pub(crate) metadata: Meta<PodAnnotations>,
    pub(crate) node: Option<Text>,
    pub(crate) phase: Phase,
    /// `None` while it is not ready.
    pub(crate) ready_since: Option<Time>,
    /// Of the container that restarted most.
    pub(crate) restarts: u32,
}

#[derive(Default, Deserialize)]
pub(crate) struct PodAnnotations {
    #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")]
    deletion_cost: Option<Box<str>>,
}

/// The first three are in the order in which surplus pods are deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Pending,
    Unknown,
    Running,
    Succeeded,
    Failed,
}

impl Pod {
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it counts as a replica.
    pub(crate) fn is_active(&self) -> bool {
        !self.has_ended() && !self.metadata.is_deleting()
    }

    pub(crate) fn deletion_cost(&self) -> i32 {
        self.metadata.annotations.deletion_cost.as_deref().and_then(|cost| cost.parse().ok()).unwrap_or(0)
    }
}

impl Object for Pod {
    type Annotations = PodAnnotations;

    fn meta(&self) -> &Meta<PodAnnotations> {
        &self.metadata
    }

    fn terms(&self) -> Vec<Term> {
        ownership::child_terms(&self.metadata)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta<PodAnnotations>,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Phase,
    conditions: Vec<skiff_runtime::Condition>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    restart_count: u32,
}

impl From<Wire> for Pod {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let ready = skiff_runtime::Condition::find(&status.conditions, "Ready");
        let ready = ready.filter(|ready| ready.status == Truth::True);
        Self {
            ready_since: ready.map(|ready| ready.last_transition_time.unwrap_or_default()),
            restarts: status.container_statuses.iter().map(|container| container.restart_count).max().unwrap_or(0),
            node: spec.node_name,
            phase: status.phase,
            metadata,
        }
    }
}
