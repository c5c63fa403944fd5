//! Namespaces and Nodes.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
pub(crate) use skiff_meta::well_known::NOT_READY_TAINT;
pub(crate) use skiff_meta::well_known::ZONE_LABEL;
use skiff_rules::taints::Taint;
use skiff_runtime::resources::{NAMESPACES, NODES};
use skiff_runtime::{Condition, ConditionStatus, Key, Meta, NoAnnotations, Term, Text};

use crate::manager::watched;

pub(crate) const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Namespace {
    pub(crate) metadata: Meta,
    pub(crate) spec: NamespaceSpec,
    pub(crate) status: NamespaceStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NamespaceSpec {
    pub(crate) finalizers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NamespaceStatus {
    pub(crate) conditions: Box<[Condition]>,
}

watched!(Namespace, NoAnnotations, NAMESPACES);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    pub(crate) metadata: Meta<NodeAnnotations>,
    pub(crate) spec: NodeSpec,
    pub(crate) status: NodeStatus,
}

#[derive(Default, Deserialize)]
pub(crate) struct NodeAnnotations {
    #[serde(rename = "node.alpha.kubernetes.io/ttl")]
    pub(crate) cache_ttl: Option<Box<str>>,
    #[serde(rename = "volumes.kubernetes.io/controller-managed-attach-detach")]
    managed_attachment: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSpec {
    pub(crate) unschedulable: bool,
    pub(crate) taints: Vec<Taint>,
    #[serde(rename = "podCIDRs")]
    pub(crate) pod_cidrs: Box<[Box<str>]>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeStatus {
    pub(crate) conditions: Box<[Condition]>,
    pub(crate) allocatable: Allocatable,
    pub(crate) volumes_attached: Box<[AttachedVolume]>,
    pub(crate) volumes_in_use: Box<[Text]>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AttachedVolume {
    pub(crate) name: Text,
    pub(crate) device_path: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Allocatable {
    pub(crate) cpu: Box<str>,
}

watched!(Node, NodeAnnotations, NODES, terms: node_terms);

fn node_terms(node: &Node) -> Vec<Term> {
    let attached = node.status.volumes_attached.iter();
    attached
        .filter(|_| node.leaves_attaching_to_controller())
        .map(|volume| Node::reporting(Key::cluster(volume.name.clone())))
        .chain([Node::ANY])
        .collect()
}

impl Node {
    pub(crate) const ANY: Term = Term::Is("a node");

    pub(crate) fn ready(&self) -> Option<&Condition> {
        Condition::find(&self.status.conditions, "Ready")
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready()
            .is_some_and(|ready| ready.status == ConditionStatus::True)
    }

    /// The nodes that have the volume with this unique name in `volumesAttached`.
    pub(crate) fn reporting(volume: Key) -> Term {
        Term::Refers("attached", volume)
    }

    pub(crate) fn reports(&self, volume: &str) -> bool {
        let mut attached = self.status.volumes_attached.iter();
        attached.any(|it| *it.name == *volume)
    }

    pub(crate) fn leaves_attaching_to_controller(&self) -> bool {
        // An imported node has the annotation of its original, but no driver behind it.
        self.metadata.annotations.managed_attachment.is_some()
            && self.metadata.labels.get("skiff/simulated") != Some("imported")
    }

    pub(crate) fn has_out_of_service_taint(&self) -> bool {
        let mut taints = self.spec.taints.iter();
        taints.any(|taint| &*taint.key == "node.kubernetes.io/out-of-service")
    }

    pub(crate) fn no_execute_taints(&self) -> impl Iterator<Item = &Taint> {
        self.spec
            .taints
            .iter()
            .filter(|taint| &*taint.effect == "NoExecute")
    }
}
