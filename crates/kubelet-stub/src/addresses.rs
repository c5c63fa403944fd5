//! Addresses for simulated nodes and pods. They are only ever written down; nothing dials them.

use std::net::Ipv4Addr;

use foldhash::HashSet;

pub(crate) const MAX_NODES: usize = 65_000;
const FIRST_NODE: u32 = Ipv4Addr::new(172, 30, 0, 0).to_bits();
const FIRST_POD: u32 = Ipv4Addr::new(10, 244, 0, 0).to_bits();
/// Up to 10.255.255.255.
const POD_RANGE: u32 = 12 << 16;

/// Nodes are numbered from 1.
pub(crate) fn of_node(number: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(FIRST_NODE + number.min(MAX_NODES) as u32)
}

/// Hands out pod addresses in turn, so that a freed one is not used again soon.
#[derive(Default)]
pub(crate) struct Pool {
    taken: HashSet<Ipv4Addr>,
    cursor: u32,
}

impl Pool {
    pub(crate) fn allocate(&mut self) -> Option<Ipv4Addr> {
        (0..POD_RANGE).find_map(|_| {
            self.cursor = (self.cursor + 1) % POD_RANGE;
            let address = Ipv4Addr::from_bits(FIRST_POD + self.cursor);
            (!matches!(address.octets(), [.., 0 | 255]) && self.taken.insert(address)).then_some(address)
        })
    }

    pub(crate) fn reserve(&mut self, address: Ipv4Addr) {
        self.taken.insert(address);
    }

    pub(crate) fn release(&mut self, address: Ipv4Addr) {
        self.taken.remove(&address);
    }
}
