//! A PodGroup, reduced to its policies, claims and conditions.

use serde::Deserialize;
use serde::de::IgnoredAny;
use skiff_runtime::{Condition, Meta};

use super::ClaimEntry;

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
    priority: i32,
    disruption_mode: DisruptionMode,
    resource_claims: Vec<ClaimEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DisruptionMode {
    all: Option<IgnoredAny>,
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

    pub(crate) fn priority(&self) -> i32 {
        self.spec.priority
    }

    /// Whether its pods can only be preempted all at once.
    pub(crate) fn is_disrupted_whole(&self) -> bool {
        self.spec.disruption_mode.all.is_some()
    }

    pub(crate) fn lists(&self, entry: &ClaimEntry) -> bool {
        self.spec.resource_claims.contains(entry)
    }
}
