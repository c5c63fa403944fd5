//! Gives each simulated node an address that no other node has. Nothing ever dials it.

use std::net::{IpAddr, Ipv4Addr};

use skiff_chance::HashMap;
use skiff_runtime::{Informer, Text};

use super::Node;
use crate::sharing::fingerprint;

pub(crate) const MAX_NODES: usize = 65_000;
const FIRST: u32 = Ipv4Addr::new(172, 30, 0, 0).to_bits();

/// The address that a node gets if it is free. Nodes are numbered from 1. Each kubelet begins at a
/// place of its own, so that two which start together seldom pick the same.
pub(crate) fn preferred(prefix: &str, serial: usize) -> IpAddr {
    let start = match prefix {
        "node" => 0,
        _ => (fingerprint(prefix) as u16) << 8,
    };
    nth(start.wrapping_add(serial as u16))
}

fn nth(place: u16) -> IpAddr {
    Ipv4Addr::from_bits(FIRST + u32::from(place)).into()
}

#[derive(Default)]
pub(super) struct NodeAddresses {
    /// What this process has picked for which node, since the cache may not show it yet.
    picked: HashMap<IpAddr, Text>,
    /// Counts down from the end of the range, away from the preferred addresses of plain nodes.
    cursor: u16,
}

impl NodeAddresses {
    /// A node keeps its address, unless an older node has the same. So two kubelets that have picked
    /// one address at the same moment agree on who gives way.
    pub(super) fn choose(
        &mut self,
        nodes: &Informer<Node>,
        name: &Text,
        node: Option<&Node>,
        preferred: IpAddr,
    ) -> IpAddr {
        if let Some(node) = node.filter(|node| !node.address().is_unspecified()) {
            let is_older = |other: &Node| seniority(other) < seniority(node);
            if !nodes.any(&Node::with_address(node.address()), is_older) {
                return node.address();
            }
        }

        let is_free = |address: &IpAddr| {
            self.picked.get(address).is_none_or(|owner| owner == name)
                && nodes.count(&Node::with_address(*address)) == 0
        };
        let others = (0..=u16::MAX).map(|_| {
            self.cursor = self.cursor.wrapping_sub(1);
            nth(self.cursor)
        });

        let address = [preferred].into_iter().chain(others).find(is_free);
        let address = address.unwrap_or(preferred);
        self.picked.insert(address, name.clone());
        address
    }
}

fn seniority(node: &Node) -> impl Ord {
    (node.metadata.creation_timestamp, &node.metadata.name)
}
