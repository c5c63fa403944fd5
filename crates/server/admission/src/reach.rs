//! Which nodes and pods are real. Only their addresses may be dialled.

use std::net::IpAddr;

use skiff_schema::Cursor;
use skiff_value::Value;

use crate::request::Cluster;
use crate::types::{NODE, POD};

/// What runs a node's pods.
#[derive(Debug, PartialEq)]
pub enum Kubelet<'a> {
    /// A real one, on this port of the node's addresses.
    Real(u16),
    /// A simulation, with the `HOST:PORT` of its process if that has one.
    Simulated(Option<&'a str>),
    /// Nothing has said that it serves this node.
    Absent,
}

/// Why a pod has no address to dial.
#[derive(Debug, PartialEq)]
pub enum Unreachable {
    /// It is on no node that a real kubelet serves.
    Simulated,
    /// It has no address, or one that would lead to the caller's own machine or link.
    Address,
}

impl<'a> Kubelet<'a> {
    /// That of a Node.
    pub fn of(node: &'a Value) -> Self {
        let node = Cursor::of(node, NODE);
        let endpoint = node
            .at("metadata.annotations")
            .key("skiff/kubelet-endpoint")
            .opt_str();
        if endpoint.is_some() || node.at("metadata.labels").key("skiff/simulated").is_set() {
            return Self::Simulated(endpoint);
        }

        let port = node
            .at("status.daemonEndpoints.kubeletEndpoint.Port")
            .opt_int();
        port.and_then(|port| port.try_into().ok())
            .filter(|port| *port > 0)
            .map_or(Self::Absent, Self::Real)
    }
}

/// What a simulated node's profile can have the apiserver stand in for.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum StandIn {
    Webhooks,
    ApiServices,
    Exec,
}

impl StandIn {
    /// Whether a Node asks for it. The setting travels on the node, so that it also reaches an
    /// apiserver in another process.
    pub fn is_on(self, node: &Value) -> bool {
        let word = match self {
            Self::Webhooks => "webhooks",
            Self::ApiServices => "apiServices",
            Self::Exec => "exec",
        };

        let listed = Cursor::metadata(node)
            .get("annotations")
            .key("skiff/stand-ins");
        matches!(Kubelet::of(node), Kubelet::Simulated(_))
            && listed.str().split(',').any(|it| it == word)
    }
}

/// The port of a Pod that a port of a Service leads to, if the Service selects that pod.
pub fn target_port(service: Cursor, port: Cursor, pod: Cursor) -> Option<u16> {
    let labels = pod.at("metadata.labels");
    let mut selector = service.at("spec.selector").entries().peekable();
    selector.peek()?;
    if !selector.all(|(key, value)| labels.key(key).opt_str() == Some(value.str())) {
        return None;
    }

    let target = port.get("targetPort").value();
    let named = || {
        let mut ports = pod
            .at("spec.containers")
            .items()
            .chain(pod.at("spec.initContainers").items())
            .flat_map(|container| container.get("ports").items());
        ports
            .find(|port| port.get("name").value() == target)?
            .get("containerPort")
            .opt_int()
    };
    target.as_i64().or_else(named)?.try_into().ok()
}

/// The address of a Pod on a real node.
pub fn pod_address(cluster: &dyn Cluster, pod: &Value) -> Result<IpAddr, Unreachable> {
    let pod = Cursor::of(pod, POD);
    let name = Some(pod.at("spec.nodeName").str())
        .filter(|name| !name.is_empty())
        .ok_or(Unreachable::Address)?;
    let node = cluster
        .get("", "nodes", "", name)
        .ok_or(Unreachable::Address)?;
    if !matches!(Kubelet::of(&node), Kubelet::Real(_)) {
        return Err(Unreachable::Simulated);
    }

    pod.at("status.podIP")
        .str()
        .parse()
        .ok()
        .filter(|address| is_routable(*address))
        .ok_or(Unreachable::Address)
}

/// Whether an address is another machine's: not loopback, link-local, multicast or unspecified.
pub fn is_routable(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_local = match address {
        IpAddr::V4(four) => four.is_link_local() || four.is_broadcast(),
        IpAddr::V6(six) => six.is_unicast_link_local(),
    };
    !(is_local || address.is_loopback() || address.is_multicast() || address.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_of_other_machines_are_routable() {
        for local in [
            "127.0.0.2",
            "::1",
            "::ffff:127.0.0.1",
            "169.254.1.1",
            "fe80::1",
            "0.0.0.0",
            "224.0.0.1",
        ] {
            assert!(!is_routable(local.parse().unwrap()), "{local}");
        }
        assert!(
            ["10.244.0.2", "fd00::2"]
                .iter()
                .all(|address| is_routable(address.parse().unwrap()))
        );
    }
}
