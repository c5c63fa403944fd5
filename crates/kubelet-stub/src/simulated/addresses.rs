//! Addresses for simulated nodes and pods. They are only ever written down; nothing dials them.

use std::net::{IpAddr, Ipv4Addr};

use foldhash::HashSet;

use crate::sharing::fingerprint;

pub(crate) const MAX_NODES: usize = 65_000;
const FIRST_NODE: u32 = Ipv4Addr::new(172, 30, 0, 0).to_bits();
const FIRST_POD: u32 = Ipv4Addr::new(10, 244, 0, 0).to_bits();
/// Up to 10.255.255.255.
const POD_RANGE: u32 = 12 << 16;

/// Where in each range a kubelet begins, so that those of one cluster keep out of each other's way.
fn offset(prefix: &str) -> u32 {
    if prefix == "node" {
        0
    } else {
        (fingerprint(prefix) as u32) << 8
    }
}

/// Nodes are numbered from 1.
pub(super) fn of_node(prefix: &str, serial: usize) -> IpAddr {
    Ipv4Addr::from_bits(FIRST_NODE + offset(prefix).wrapping_add(serial as u32) % (1 << 16)).into()
}

/// Hands out pod addresses in turn, so that a freed one is not used again soon.
pub(super) struct Pool {
    taken: HashSet<Ipv4Addr>,
    cursor: u32,
}

impl Pool {
    pub(super) fn new(prefix: &str) -> Self {
        Self {
            taken: HashSet::default(),
            cursor: offset(prefix) % POD_RANGE,
        }
    }

    pub(super) fn allocate(&mut self) -> Option<IpAddr> {
        (0..POD_RANGE).find_map(|_| {
            self.cursor = (self.cursor + 1) % POD_RANGE;
            let address = Ipv4Addr::from_bits(FIRST_POD + self.cursor);
            (!matches!(address.octets(), [.., 0 | 255]) && self.taken.insert(address))
                .then_some(address.into())
        })
    }

    /// Frees one address and takes another.
    pub(super) fn exchange(&mut self, old: Option<IpAddr>, new: Option<IpAddr>) {
        if let Some(IpAddr::V4(old)) = old {
            self.taken.remove(&old);
        }
        if let Some(IpAddr::V4(new)) = new {
            self.taken.insert(new);
        }
    }
}
