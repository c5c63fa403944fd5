//! The cluster's pod addresses, and which parts of them nodes hold.

use std::collections::BTreeMap;
use std::iter::successors;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use skiff_chance::HashMap;
use skiff_runtime::Text;

/// As in Kubernetes, an IPv6 range is split into at most 2^16 parts.
const MOST_IPV6_BITS: u8 = 16;

/// A range of pod addresses, and the size of each node's part of it.
#[derive(Clone, Copy, Debug)]
pub struct ClusterCidr {
    range: IpNet,
    node_mask: u8,
}

/// A node mask that does not suit its range.
#[derive(Debug, thiserror::Error)]
#[error("{range} cannot be split into ranges of /{node_mask}; the mask must be from {} to {most}", range.prefix_len())]
pub struct BadMask {
    range: IpNet,
    node_mask: u8,
    most: u8,
}

impl ClusterCidr {
    /// Without a mask, a node gets a /24 of IPv4 or a /64 of IPv6.
    pub fn new(range: IpNet, node_mask: Option<u8>) -> Result<Self, BadMask> {
        let (usual, most) = match range {
            IpNet::V4(_) => (24, 32),
            IpNet::V6(_) => (64, (range.prefix_len() + MOST_IPV6_BITS).min(128)),
        };

        let node_mask = node_mask.unwrap_or(usual);
        if !(range.prefix_len()..=most).contains(&node_mask) {
            return Err(BadMask {
                range,
                node_mask,
                most,
            });
        }
        Ok(Self {
            range: range.trunc(),
            node_mask,
        })
    }

    fn parts(self) -> u64 {
        1 << (self.node_mask - self.range.prefix_len())
    }

    fn part(self, index: u64) -> IpNet {
        let host_bits = self.range.max_prefix_len() - self.node_mask;
        let offset = u128::from(index).unbounded_shl(host_bits.into());

        let address: IpAddr = match self.range.addr() {
            IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() | offset as u32).into(),
            IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() | offset).into(),
        };
        IpNet::new_assert(address, self.node_mask)
    }
}

/// The settings of the node IPAM controller. By default it gives out nothing.
#[derive(Clone, Debug, Default)]
pub struct NodeCidrs {
    /// Each node gets a part of each: one range, or one of each IP family.
    pub cluster: Vec<ClusterCidr>,
    /// No node gets a part that overlaps one of these.
    pub services: Vec<IpNet>,
}

pub(super) struct Allocator {
    /// Each with the index at which the next search starts, so that a freed part is reused last.
    ranges: Vec<(ClusterCidr, u64)>,
    /// By node uid.
    held: HashMap<Text, Vec<IpNet>>,
    /// With the number of holders, since nodes that bring their own ranges may share one.
    taken: BTreeMap<IpNet, usize>,
    is_exhausted: bool,
}

impl Allocator {
    pub(super) fn new(settings: &NodeCidrs) -> Self {
        Self {
            ranges: settings.cluster.iter().map(|cidr| (*cidr, 0)).collect(),
            held: HashMap::default(),
            taken: settings.services.iter().map(|it| (it.trunc(), 1)).collect(),
            is_exhausted: false,
        }
    }

    /// Whether a node was refused, and nothing has been freed since.
    pub(super) fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }

    /// The node's ranges. It gets the same ones again, since a write that failed may have happened.
    pub(super) fn allocate(&mut self, node: &Text) -> Option<Vec<IpNet>> {
        if let Some(held) = self.held.get(node) {
            return Some(held.clone());
        }
        if self.is_exhausted {
            return None;
        }

        let first_free = |&(cidr, next): &(ClusterCidr, u64)| {
            (next..cidr.parts())
                .chain(0..next)
                .find(|index| self.is_free(cidr.part(*index)))
        };
        let indexes: Option<Vec<_>> = self.ranges.iter().map(first_free).collect();
        self.is_exhausted = indexes.is_none();

        let mut parts = Vec::new();
        for ((cidr, next), index) in self.ranges.iter_mut().zip(indexes?) {
            *next = index + 1;
            parts.push(cidr.part(index));
        }
        self.occupy(node, parts.clone());
        Some(parts)
    }

    /// Notes that the node has these ranges, in place of any that were set aside for it.
    pub(super) fn occupy(&mut self, node: &Text, parts: Vec<IpNet>) {
        if self.held.get(node) == Some(&parts) {
            return;
        }

        self.release(node);
        for part in &parts {
            *self.taken.entry(part.trunc()).or_default() += 1;
        }
        self.held.insert(node.clone(), parts);
    }

    pub(super) fn release(&mut self, node: &Text) {
        for part in self.held.remove(node).into_iter().flatten() {
            let holders = self.taken.remove(&part.trunc()).unwrap_or(0);
            if holders > 1 {
                self.taken.insert(part.trunc(), holders - 1);
            }
            self.is_exhausted = false;
        }
    }

    fn is_free(&self, part: IpNet) -> bool {
        let next = self.taken.range(part..).next();
        let has_taken_inside = next.is_some_and(|(taken, _)| part.contains(taken));

        !has_taken_inside
            && !successors(part.supernet(), IpNet::supernet).any(|it| self.taken.contains_key(&it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allocator(cluster: &[(&str, u8)], services: &[&str]) -> Allocator {
        let cidr = |(range, mask): &(&str, u8)| {
            ClusterCidr::new(range.parse().unwrap(), Some(*mask)).unwrap()
        };
        Allocator::new(&NodeCidrs {
            cluster: cluster.iter().map(cidr).collect(),
            services: services.iter().map(|it| it.parse().unwrap()).collect(),
        })
    }

    fn next(allocator: &mut Allocator, node: &str) -> String {
        format!("{:?}", allocator.allocate(&node.into()).unwrap_or_default())
    }

    #[test]
    fn no_part_overlaps_what_is_taken_whatever_its_size() {
        let mut allocator = allocator(&[("10.0.0.0/21", 24)], &["10.0.0.0/23"]);
        for (node, range) in [("narrow", "10.0.2.128/25"), ("outside", "192.0.2.0/24")] {
            allocator.occupy(&node.into(), vec![range.parse().unwrap()]);
        }
        for node in ["wide", "twin"] {
            allocator.occupy(&node.into(), vec!["10.0.4.0/22".parse().unwrap()]);
        }

        assert_eq!(next(&mut allocator, "a"), "[10.0.3.0/24]");
        assert_eq!(next(&mut allocator, "a"), "[10.0.3.0/24]");
        allocator.release(&"wide".into());
        assert_eq!(next(&mut allocator, "b"), "[]");
        allocator.release(&"twin".into());
        assert_eq!(next(&mut allocator, "b"), "[10.0.4.0/24]");
    }

    #[test]
    fn a_freed_part_is_reused_last_and_both_families_come_together() {
        let mut allocator = allocator(&[("fd00::/56", 64), ("10.0.0.0/23", 24)], &[]);
        assert_eq!(next(&mut allocator, "a"), "[fd00::/64, 10.0.0.0/24]");
        allocator.release(&"a".into());

        assert_eq!(next(&mut allocator, "b"), "[fd00:0:0:1::/64, 10.0.1.0/24]");
        assert_eq!(next(&mut allocator, "c"), "[fd00:0:0:2::/64, 10.0.0.0/24]");
        assert_eq!(next(&mut allocator, "d"), "[]");
    }
}
