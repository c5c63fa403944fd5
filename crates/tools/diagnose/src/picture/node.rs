//! A node in a picture, and which zone and pool it belongs to.

use serde::{Deserialize, Serialize};
use skiff_runtime::{Condition, Meta, NoAnnotations, Object};

use super::Pod;
use super::amounts::{self, Amounts};
use crate::why::model::{ResourceList, SIMULATED, thousandths};

const ZONE: &str = "topology.kubernetes.io/zone";
const ROLE: &str = "node-role.kubernetes.io/";
/// Kubernetes has no label for a pool, so each provider has its own.
const POOL_LABELS: [&str; 7] = [
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
];

/// A node with its pods.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Empty if it has none.
    pub zone: String,
    /// Empty if there is no telling.
    pub pool: String,
    /// Whether it takes pods.
    pub state: NodeState,
    /// What it offers.
    pub allocatable: Amounts,
    /// What its pods request.
    pub requested: Amounts,
    /// By namespace and name.
    #[serde(skip)]
    pub pods: Vec<Pod>,
}

/// Whether a node takes pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum NodeState {
    /// It does.
    Ready,
    /// It is ready, but marked as unschedulable.
    Cordoned,
    /// Its condition `Ready` does not hold.
    NotReady,
    /// Only its pods name it: it is gone, or may not be read.
    #[default]
    Unknown,
}

impl Node {
    /// How many percent of a resource are requested.
    pub(super) fn percent(&self, resource: &str) -> i64 {
        amounts::percent(
            amounts::of(&self.requested, resource),
            amounts::of(&self.allocatable, resource),
        )
    }

    /// The percentage of the resource that runs out first.
    pub(super) fn fullness(&self) -> i64 {
        let shares = self.requested.keys().map(|resource| self.percent(resource));
        shares.max().unwrap_or_default()
    }

    pub(super) fn order(&self) -> impl Ord + use<> {
        let stem = self.name.trim_end_matches(|c: char| c.is_ascii_digit());
        let place = [&self.zone, &self.pool, stem].map(String::from);
        (place, self.name.len(), self.name.clone())
    }
}

/// What an informer keeps of a node.
#[derive(Deserialize)]
#[serde(from = "Manifest")]
pub(super) struct CachedNode {
    metadata: Meta,
    /// Without pods.
    pub(super) node: Node,
}

impl Object for CachedNode {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: ResourceList,
    conditions: Vec<Condition>,
}

impl From<Manifest> for CachedNode {
    fn from(manifest: Manifest) -> Self {
        let metadata = manifest.metadata;
        let state = match Condition::holds(&manifest.status.conditions, "Ready") {
            false => NodeState::NotReady,
            true if manifest.spec.unschedulable => NodeState::Cordoned,
            true => NodeState::Ready,
        };

        let mut allocatable = amounts::from_thousandths(thousandths(&manifest.status.allocatable));
        allocatable.retain(|_, amount| *amount > 0);

        let node = Node {
            name: metadata.name.to_string(),
            zone: metadata.labels.get(ZONE).unwrap_or_default().into(),
            pool: pool(&metadata).unwrap_or_default().into(),
            state,
            allocatable,
            ..Node::default()
        };
        Self { metadata, node }
    }
}

/// A provider's label, else a profile's pool, else the node's role or its type of machine.
fn pool(node: &Meta) -> Option<&str> {
    let labels = &node.labels;
    let provided = POOL_LABELS.iter().find_map(|key| labels.get(key));

    // A profile's nodes are named `POOL-1`, `POOL-2` and so on.
    let of_profile = labels.get(SIMULATED).filter(|origin| *origin != "imported");
    let simulated = of_profile.and(node.name.rsplit_once('-'));
    let simulated = simulated.filter(|(_, number)| number.parse::<u32>().is_ok());

    provided
        .or(simulated.map(|(pool, _)| pool))
        .or_else(|| labels.iter().find_map(|(key, _)| key.strip_prefix(ROLE)))
        .or_else(|| labels.get("node.kubernetes.io/instance-type"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_belongs_to_the_pool_that_its_labels_or_its_name_give() {
        let machine = "node.kubernetes.io/instance-type";
        for (name, labels, expected) in [
            ("big-gpu-12", json!({SIMULATED: "true"}), "big-gpu"),
            ("ip-10-0-0-1", json!({SIMULATED: "imported"}), ""),
            ("ip-10-0-0-1", json!({machine: "m5.large"}), "m5.large"),
            (
                "ip-10-0-0-1",
                json!({SIMULATED: "true", "eks.amazonaws.com/nodegroup": "spot"}),
                "spot",
            ),
            (
                "kind-control-plane",
                json!({"node-role.kubernetes.io/control-plane": "", machine: "small"}),
                "control-plane",
            ),
        ] {
            let manifest = json!({"metadata": {"name": name, "labels": labels}});
            let cached: CachedNode = serde_json::from_value(manifest).unwrap();
            assert_eq!(cached.node.pool, expected, "{name} {labels}");
        }
    }
}
