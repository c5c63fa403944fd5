//! A PodGroup, reduced to its scheduling policy and conditions.

use serde::Deserialize;
use skiff_runtime::{Condition, Meta};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodGroup {
    pub(crate) metadata: Meta,
    spec: Spec,
    pub(crate) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scheduling_policy: Policy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    gang: Gang,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Gang {
    min_count: usize,
}

impl PodGroup {
    /// How many of its pods must have a node for any to get one. Zero unless it is a gang.
    pub(crate) fn min_count(&self) -> usize {
        self.spec.scheduling_policy.gang.min_count
    }
}
