//! What a node offers.

use serde::Deserialize;
use skiff_runtime::{Meta, NoAnnotations, Object, Taint, Text};

use super::Resources;

#[derive(Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Node {
    pub(crate) metadata: Meta,
    pub(crate) zone: Option<Text>,
    pub(crate) unschedulable: bool,
    pub(crate) taints: Box<[Taint]>,
    pub(crate) allocatable: Resources,
}

impl Node {
    /// Whether the two are the same to any pod, as they are after a heartbeat.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (&self.metadata.labels, self.unschedulable, &self.taints, &self.allocatable)
            == (&other.metadata.labels, other.unschedulable, &other.taints, &other.allocatable)
    }
}

impl Object for Node {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Box<[Taint]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: Resources,
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let zone = metadata.labels.get("topology.kubernetes.io/zone").map(Text::from);
        Self { metadata, zone, unschedulable: spec.unschedulable, taints: spec.taints, allocatable: status.allocatable }
    }
}
