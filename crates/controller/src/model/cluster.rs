//! Namespaces and Nodes.

use serde::Deserialize;
use skiff_runtime::{Condition, Meta, NoAnnotations, Object, Taint};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Namespace {
    pub(crate) metadata: Meta,
    pub(crate) spec: NamespaceSpec,
    pub(crate) status: Conditions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NamespaceSpec {
    pub(crate) finalizers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    pub(crate) metadata: Meta,
    pub(crate) spec: NodeSpec,
    pub(crate) status: Conditions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSpec {
    pub(crate) unschedulable: bool,
    pub(crate) taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Conditions {
    pub(crate) conditions: Box<[Condition]>,
}

impl Object for Namespace {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

impl Object for Node {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}
