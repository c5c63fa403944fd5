//! Namespaces and Nodes.

use serde::Deserialize;
pub(crate) use skiff_meta::well_known::NOT_READY_TAINT;
pub(crate) use skiff_meta::well_known::ZONE_LABEL;
use skiff_rules::taints::Taint;
use skiff_runtime::resources::{NAMESPACES, NODES};
use skiff_runtime::{Condition, ConditionStatus, Meta, NoAnnotations, Term};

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
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSpec {
    pub(crate) unschedulable: bool,
    pub(crate) taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeStatus {
    pub(crate) conditions: Box<[Condition]>,
    pub(crate) allocatable: Allocatable,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Allocatable {
    pub(crate) cpu: Box<str>,
}

watched!(Node, NodeAnnotations, NODES, terms: node_terms);

fn node_terms(_node: &Node) -> Vec<Term> {
    vec![Node::ANY]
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

    pub(crate) fn no_execute_taints(&self) -> impl Iterator<Item = &Taint> {
        self.spec
            .taints
            .iter()
            .filter(|taint| &*taint.effect == "NoExecute")
    }
}
