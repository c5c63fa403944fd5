//! Deployments and ReplicaSets. Counts are 32 bits on the wire and 64 here, so that sums cannot overflow.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skiff_runtime::{Condition, Meta, Object, Selector, Term};

use super::Template;
use crate::ownership::{self, Owner};

pub(crate) type Annotations = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ReplicaSet {
    pub(crate) metadata: Meta<Annotations>,
    pub(crate) spec: ReplicaSetSpec,
    pub(crate) status: ReplicaSetStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ReplicaSetSpec {
    pub(crate) replicas: i64,
    pub(crate) min_ready_seconds: i64,
    pub(crate) selector: Selector,
    pub(crate) template: Template,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ReplicaSetStatus {
    pub(crate) observed_generation: i64,
    pub(crate) replicas: i64,
    pub(crate) fully_labeled_replicas: i64,
    pub(crate) ready_replicas: i64,
    pub(crate) available_replicas: i64,
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Deployment {
    pub(crate) metadata: Meta<Annotations>,
    pub(crate) spec: DeploymentSpec,
    pub(crate) status: DeploymentStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeploymentSpec {
    pub(crate) replicas: i64,
    pub(crate) min_ready_seconds: i64,
    pub(crate) paused: bool,
    pub(crate) revision_history_limit: Option<usize>,
    progress_deadline_seconds: Option<i32>,
    /// As it was written, for copying into ReplicaSets.
    pub(crate) selector: WrittenSelector,
    pub(crate) template: Template,
    strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(crate) struct WrittenSelector {
    pub(crate) parsed: Selector,
    text: Box<str>,
}

impl WrittenSelector {
    pub(crate) fn to_value(&self) -> serde_json::Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}

impl TryFrom<serde_json::Value> for WrittenSelector {
    type Error = serde_json::Error;

    fn try_from(written: serde_json::Value) -> Result<Self, Self::Error> {
        Ok(Self { parsed: Selector::deserialize(&written)?, text: written.to_string().into() })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: Box<str>,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<Share>,
    max_unavailable: Option<Share>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Share {
    Count(i32),
    Percent(String),
}

impl Share {
    fn hundredths_of(&self, whole: i64) -> i64 {
        match self {
            Self::Count(count) => i64::from(*count) * 100,
            Self::Percent(text) => i64::from(text.trim_end_matches('%').parse::<i32>().unwrap_or(0)) * whole,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeploymentStatus {
    pub(crate) observed_generation: i64,
    pub(crate) replicas: i64,
    pub(crate) updated_replicas: i64,
    pub(crate) ready_replicas: i64,
    pub(crate) available_replicas: i64,
    pub(crate) unavailable_replicas: i64,
    pub(crate) collision_count: Option<u32>,
    pub(crate) conditions: Vec<Condition>,
}

impl DeploymentSpec {
    pub(crate) fn recreates(&self) -> bool {
        &*self.strategy.r#type == "Recreate"
    }

    /// Percentages round up.
    pub(crate) fn max_surge(&self) -> i64 {
        let surge = self.strategy.rolling_update.max_surge.as_ref();
        surge.map_or(0, |surge| (surge.hundredths_of(self.replicas) + 99) / 100)
    }

    /// Percentages round down, but a rolling update always has room for one step.
    pub(crate) fn min_available(&self) -> i64 {
        let unavailable = self.strategy.rolling_update.max_unavailable.as_ref();
        let unavailable = unavailable.map_or(0, |share| share.hundredths_of(self.replicas) / 100);
        let least = i64::from(!self.recreates() && self.max_surge() == 0);
        (self.replicas - unavailable.max(least)).max(0)
    }

    /// The largest value stands for "no deadline".
    pub(crate) fn progress_deadline(&self) -> Option<i64> {
        self.progress_deadline_seconds.filter(|seconds| *seconds != i32::MAX).map(i64::from)
    }
}

impl Object for ReplicaSet {
    type Annotations = Annotations;

    fn meta(&self) -> &Meta<Annotations> {
        &self.metadata
    }

    fn terms(&self) -> Vec<Term> {
        let mut terms = ownership::child_terms(&self.metadata);
        terms.push(ownership::owner_term(self));
        terms
    }
}

impl Owner for ReplicaSet {
    const RESOURCE: skiff_runtime::Resource = skiff_runtime::resources::REPLICA_SETS;

    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}

impl Object for Deployment {
    type Annotations = Annotations;

    fn meta(&self) -> &Meta<Annotations> {
        &self.metadata
    }

    fn terms(&self) -> Vec<Term> {
        vec![ownership::owner_term(self)]
    }
}

impl Owner for Deployment {
    const RESOURCE: skiff_runtime::Resource = skiff_runtime::resources::DEPLOYMENTS;

    fn selector(&self) -> &Selector {
        &self.spec.selector.parsed
    }
}
