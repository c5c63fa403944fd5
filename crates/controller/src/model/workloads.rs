//! Deployments and their ReplicaSets, and ReplicationControllers. Counts are 32 bits on the wire
//! and 64 here, so that sums cannot overflow.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skiff_runtime::resources::{DEPLOYMENTS, REPLICA_SETS, REPLICATION_CONTROLLERS};
use skiff_runtime::{Condition, Labels, Meta, Selector, Term};

use super::{Template, UpdateStrategy};
use crate::manager::watched;
use crate::matching::Selects;
use crate::ownership;

pub(crate) type Annotations = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ReplicaSet<S: Default = Selector> {
    pub(crate) metadata: Meta<Annotations>,
    pub(crate) spec: ReplicaSetSpec<S>,
    pub(crate) status: ReplicaSetStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ReplicaSetSpec<S: Default> {
    pub(crate) replicas: i64,
    pub(crate) min_ready_seconds: i64,
    pub(crate) selector: S,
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
    pub(crate) terminating_replicas: Option<i64>,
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
    strategy: UpdateStrategy,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(crate) struct WrittenSelector {
    pub(crate) parsed: Selector,
    text: Box<str>,
}

impl WrittenSelector {
    pub(crate) fn to_value(&self) -> serde_json::Value {
        skiff_runtime::from_json(self.text.as_bytes()).unwrap_or_default()
    }
}

impl TryFrom<serde_json::Value> for WrittenSelector {
    type Error = serde_json::Error;

    fn try_from(written: serde_json::Value) -> Result<Self, Self::Error> {
        Ok(Self {
            parsed: skiff_runtime::from_serde::<Selector>(&written)?,
            text: written.to_string().into(),
        })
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
    pub(crate) terminating_replicas: Option<i64>,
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
        self.strategy.max_surge(self.replicas)
    }

    /// Percentages round down, but a rolling update always has room for one step.
    pub(crate) fn min_available(&self) -> i64 {
        let rolling = self.strategy.rolling_update.as_ref();
        let unavailable = rolling.map_or(0, |rolling| {
            rolling.max_unavailable.rounded_down(self.replicas)
        });
        let least = i64::from(!self.recreates() && self.max_surge() == 0);
        (self.replicas - unavailable.max(least)).max(0)
    }

    /// The largest value stands for "no deadline".
    pub(crate) fn progress_deadline(&self) -> Option<i64> {
        self.progress_deadline_seconds
            .filter(|seconds| *seconds != i32::MAX)
            .map(i64::from)
    }
}

watched!(ReplicaSet, Annotations, REPLICA_SETS, terms: replica_set_terms);

fn replica_set_terms(set: &ReplicaSet) -> Vec<Term> {
    let mut terms = ownership::child_terms(&set.metadata);
    terms.push(set.selector_term());
    terms
}

impl Selects for ReplicaSet {
    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}

watched!(Deployment, Annotations, DEPLOYMENTS, terms: deployment_terms);

fn deployment_terms(deployment: &Deployment) -> Vec<Term> {
    vec![deployment.selector_term()]
}

impl Selects for Deployment {
    fn selector(&self) -> &Selector {
        &self.spec.selector.parsed
    }
}

/// A ReplicaSet in all but the form of its selector.
#[derive(Deserialize)]
#[serde(from = "ReplicaSet<Labels>")]
pub(crate) struct ReplicationController(ReplicaSet);

impl From<ReplicaSet<Labels>> for ReplicationController {
    fn from(
        ReplicaSet {
            metadata,
            spec,
            status,
        }: ReplicaSet<Labels>,
    ) -> Self {
        let ReplicaSetSpec {
            replicas,
            min_ready_seconds,
            selector,
            template,
        } = spec;
        let spec = ReplicaSetSpec {
            replicas,
            min_ready_seconds,
            selector: selector.to_selector(),
            template,
        };

        Self(ReplicaSet {
            metadata,
            spec,
            status,
        })
    }
}

impl std::ops::Deref for ReplicationController {
    type Target = ReplicaSet;

    fn deref(&self) -> &ReplicaSet {
        &self.0
    }
}

watched!(
    ReplicationController,
    Annotations,
    REPLICATION_CONTROLLERS,
    terms: replication_controller_terms,
);

fn replication_controller_terms(controller: &ReplicationController) -> Vec<Term> {
    let owner = controller
        .metadata
        .controller()
        .map(|owner| Term::Controller(owner.uid.clone()));
    owner
        .into_iter()
        .chain([controller.selector_term()])
        .collect()
}

impl Selects for ReplicationController {
    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}
