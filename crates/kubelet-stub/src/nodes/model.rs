//! A node as the kubelet caches it.

use std::net::{IpAddr, Ipv4Addr};

use serde::Deserialize;
use skiff_rules::taints::Taint;
use skiff_runtime::{Condition, Meta, Object, Text};

use crate::pods::Amounts;

/// Marks a node as simulated. Its value is the name prefix, or `imported`.
pub(super) const SIMULATED_LABEL: &str = "skiff/simulated";

/// The one value of `skiff/simulate` that a node takes.
pub(super) const SILENT: &str = "silent";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    pub(crate) metadata: Meta<Annotations>,
    pub(crate) spec: Spec,
    pub(crate) status: Status,
}

#[derive(Default, Deserialize)]
pub(crate) struct Annotations {
    #[serde(rename = "skiff/simulate")]
    pub(super) simulate: Option<Text>,
    #[serde(rename = "skiff/kubelet-endpoint")]
    pub(super) endpoint: Option<String>,
    #[serde(rename = "skiff/pool")]
    pub(super) template: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Spec {
    pub(crate) taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) allocatable: Amounts,
    pub(super) conditions: Box<[Condition]>,
    addresses: Box<[Address]>,
    pub(super) declared_features: Box<[Text]>,
    pub(super) node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeInfo {
    pub(super) kubelet_version: Text,
}

#[derive(Deserialize)]
struct Address {
    address: Box<str>,
}

impl Node {
    /// Only a simulated node can be.
    pub(crate) fn is_silent(&self) -> bool {
        self.metadata
            .annotations
            .simulate
            .as_deref()
            .is_some_and(|value| value.trim() == SILENT)
            && self.is_simulated()
    }

    pub(super) fn is_simulated(&self) -> bool {
        self.metadata.labels.get(SIMULATED_LABEL).is_some()
    }

    pub(crate) fn address(&self) -> IpAddr {
        self.status
            .addresses
            .iter()
            .find_map(|known| known.address.parse().ok())
            .unwrap_or(Ipv4Addr::UNSPECIFIED.into())
    }
}

impl Object for Node {
    type Annotations = Annotations;

    fn meta(&self) -> &Meta<Annotations> {
        &self.metadata
    }
}
