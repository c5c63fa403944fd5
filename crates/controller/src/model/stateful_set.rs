//! StatefulSets.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use skiff_runtime::resources::STATEFUL_SETS;
use skiff_runtime::{Meta, Selector, Term, Text};

use super::workloads::WrittenSelector;
use super::{Annotations, Template, UpdateStrategy};
use crate::manager::watched;
use crate::matching::Selects;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct StatefulSet {
    pub(crate) metadata: Meta<Annotations>,
    pub(crate) spec: Spec,
    pub(crate) status: StatefulSetStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) replicas: i64,
    pub(crate) min_ready_seconds: i64,
    pub(crate) revision_history_limit: i64,
    pub(crate) service_name: Box<str>,
    pub(crate) pod_management_policy: Box<str>,
    pub(crate) selector: WrittenSelector,
    pub(crate) template: Template,
    pub(crate) update_strategy: UpdateStrategy,
    pub(crate) volume_claim_templates: Vec<Value>,
    #[serde(rename = "persistentVolumeClaimRetentionPolicy")]
    pub(crate) retention: Retention,
    pub(crate) ordinals: Ordinals,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Retention {
    pub(crate) when_deleted: Box<str>,
    pub(crate) when_scaled: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Ordinals {
    pub(crate) start: i64,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StatefulSetStatus {
    pub(crate) observed_generation: i64,
    pub(crate) replicas: i64,
    pub(crate) ready_replicas: i64,
    pub(crate) available_replicas: i64,
    pub(crate) current_replicas: i64,
    pub(crate) updated_replicas: i64,
    pub(crate) current_revision: Text,
    pub(crate) update_revision: Text,
    pub(crate) collision_count: u32,
}

watched!(StatefulSet, Annotations, STATEFUL_SETS, terms: stateful_set_terms);

fn stateful_set_terms(set: &StatefulSet) -> Vec<Term> {
    vec![set.selector_term()]
}

impl Selects for StatefulSet {
    fn selector(&self) -> &Selector {
        &self.spec.selector.parsed
    }
}
