//! A node as the kubelet caches it.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use serde::Deserialize;
use skiff_rules::taints::Taint;
use skiff_runtime::{Condition, Key, Meta, Object, Term, Text};

use crate::pods::Amounts;

/// Marks a node as simulated. Its value is the name prefix, or `imported`.
pub(super) const SIMULATED_LABEL: &str = "skiff/simulated";

/// Ranges of pod addresses, joined by commas, that the node's kubelet has claimed for all its nodes.
pub(crate) const SPARE_RANGES_ANNOTATION: &str = "skiff/spare-pod-ranges";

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
    #[serde(rename = "skiff/stand-ins")]
    pub(super) stand_ins: Option<String>,
    #[serde(rename = "skiff/service-routes")]
    pub(super) service_routes: Option<String>,
    #[serde(rename = "skiff/spare-pod-ranges")]
    spare_ranges: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Spec {
    pub(crate) taints: Vec<Taint>,
    #[serde(rename = "podCIDRs")]
    pub(crate) pod_ranges: Box<[Box<str>]>,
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

    pub(crate) fn has_memory_pressure(&self) -> bool {
        Condition::holds(&self.status.conditions, "MemoryPressure")
    }

    /// Simulated pods have only IPv4 addresses.
    pub(crate) fn pod_range(&self) -> Option<Ipv4Net> {
        self.spec.pod_ranges.iter().find_map(|it| it.parse().ok())
    }

    pub(crate) fn spare_ranges(&self) -> impl Iterator<Item = Ipv4Net> {
        let list = self.metadata.annotations.spare_ranges.as_deref();
        list.unwrap_or_default()
            .split(',')
            .filter_map(|it| it.parse().ok())
    }

    pub(super) fn with_address(address: IpAddr) -> Term {
        Term::Refers("address", Key::cluster(address.to_string()))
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

    fn terms(&self) -> Vec<Term> {
        vec![Self::with_address(self.address())]
    }
}
