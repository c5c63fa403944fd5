//! Addresses for simulated pods. They are only ever written down; nothing dials them.
//!
//! A pod's address comes from its node's `podCIDR`. Where there is none, or it is full, the address
//! comes from a spare range that this process has claimed for all its nodes.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::Ipv4Net;
use parking_lot::Mutex;
use serde_json::json;
use skiff_chance::{HashMap, HashSet};
use skiff_runtime::{ApiError, Informer, Key, Text};

use crate::nodes::{Node, NodeSet, SPARE_RANGES_ANNOTATION};
use crate::runtime::RuntimeError;
use crate::sharing::fingerprint;

/// The spare ranges reach to 10.255.255.255, and keep clear of 10.244.0.0/16, which many clusters
/// use.
const FIRST_SPARE: u32 = Ipv4Addr::new(10, 245, 0, 0).to_bits();
const SPARE_PREFIX_LENGTH: u8 = 20;
const SPARE_RANGES: u64 = 11 * 16;
const CLAIM_ATTEMPTS: u64 = 8;

pub(super) struct Network {
    node_set: NodeSet,
    nodes: Informer<Node>,
    state: Mutex<State>,
    /// Held while a spare range is being claimed.
    claiming: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// By the pods of all kubelets.
    taken: HashSet<Ipv4Addr>,
    /// Each range hands out its addresses in turn, so that a freed one is not used again soon.
    cursors: HashMap<Ipv4Net, u32>,
    /// Each with the node whose annotation claims it.
    spares: VecDeque<(Ipv4Net, Key)>,
}

impl State {
    fn take_from(&mut self, range: Ipv4Net) -> Option<IpAddr> {
        let cursor = self.cursors.entry(range).or_default();
        let mask = range.hostmask().to_bits();

        (0..=mask).find_map(|_| {
            *cursor = cursor.wrapping_add(1) & mask;
            let address = Ipv4Addr::from_bits(range.network().to_bits() + *cursor);
            let is_special =
                [0, mask].contains(cursor) || matches!(address.octets(), [.., 0 | 255]);
            (!is_special && self.taken.insert(address)).then_some(address.into())
        })
    }
}

impl Network {
    pub(super) fn new(node_set: &NodeSet, nodes: Informer<Node>) -> Self {
        Self {
            node_set: node_set.clone(),
            nodes,
            state: Mutex::default(),
            claiming: Default::default(),
        }
    }

    /// Frees one address and takes another.
    pub(super) fn exchange(&self, old: Option<IpAddr>, new: Option<IpAddr>) {
        let taken = &mut self.state.lock().taken;
        if let Some(IpAddr::V4(old)) = old {
            taken.remove(&old);
        }
        if let Some(IpAddr::V4(new)) = new {
            taken.insert(new);
        }
    }

    pub(super) async fn allocate(
        &self,
        node: &Text,
        range: Option<Ipv4Net>,
    ) -> Result<IpAddr, RuntimeError> {
        let own = range.and_then(|range| self.state.lock().take_from(range));
        match own.or_else(|| self.take_spare()) {
            Some(address) => Ok(address),
            // Boxed, so that the future of every other pod stays small.
            None => Box::pin(self.allocate_in_new_range(node)).await,
        }
    }

    fn take_spare(&self) -> Option<IpAddr> {
        let mut state = self.state.lock();

        // A claim ends with the node that holds it.
        state.spares.retain(|(range, holder)| {
            let holder = self.nodes.get(holder);
            holder.is_some_and(|holder| holder.spare_ranges().any(|held| held == *range))
        });

        (0..state.spares.len()).find_map(|_| {
            let (range, _) = *state.spares.front()?;
            let address = state.take_from(range);
            if address.is_none() {
                state.spares.rotate_left(1);
            }
            address
        })
    }

    /// A claim is first written, and counts only if no other node has it once the cache shows the
    /// write. Of two kubelets that claim one range, the later therefore always sees the earlier.
    async fn allocate_in_new_range(&self, node: &Text) -> Result<IpAddr, RuntimeError> {
        let failed =
            |error: ApiError| RuntimeError::Failed(format!("cannot claim addresses: {error}"));
        let _claiming = self.claiming.lock().await;

        for attempt in 0..CLAIM_ATTEMPTS {
            // Those that waited for the lock need not look at every node again.
            if let Some(address) = self.take_spare() {
                return Ok(address);
            }

            self.nodes.caught_up().await.map_err(failed)?;
            self.confirm_claims();
            if let Some(address) = self.take_spare() {
                return Ok(address);
            }

            let Some(range) = self.free_range(attempt) else {
                break;
            };
            self.claim(node, range).await.map_err(failed)?;
        }

        Err(RuntimeError::Failed("no pod address is free".into()))
    }

    fn confirm_claims(&self) {
        let mut nodes = self.nodes.all();
        nodes.retain(|node| node.spare_ranges().next().is_some());
        nodes.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));

        let (own, foreign): (Vec<_>, Vec<_>) =
            nodes.iter().partition(|node| self.node_set.manages(node));
        let contested: Vec<_> = foreign
            .iter()
            .flat_map(|node| node.spare_ranges())
            .collect();

        let spares = &mut self.state.lock().spares;
        for node in own {
            for range in node.spare_ranges() {
                if !contested.contains(&range) && spares.iter().all(|(known, _)| *known != range) {
                    spares.push_front((range, node.metadata.key()));
                }
            }
        }
    }

    fn free_range(&self, attempt: u64) -> Option<Ipv4Net> {
        let nodes = self.nodes.all();
        let used = nodes
            .iter()
            .flat_map(|node| node.spare_ranges().chain(node.pod_range()));
        let used: Vec<_> = used.collect();

        // Two kubelets that have both given way must not pick the same range again.
        let start = fingerprint((&self.node_set.name, attempt)) % SPARE_RANGES;
        let mut ranges = (start..start + SPARE_RANGES).map(|place| {
            let offset = ((place % SPARE_RANGES) as u32) << (32 - SPARE_PREFIX_LENGTH);
            Ipv4Net::new_assert(
                Ipv4Addr::from_bits(FIRST_SPARE + offset),
                SPARE_PREFIX_LENGTH,
            )
        });
        ranges.find(|range| {
            !used
                .iter()
                .any(|it| it.contains(range) || range.contains(it))
        })
    }

    /// Claims of the node that were contested are given up.
    async fn claim(&self, node: &Text, range: Ipv4Net) -> Result<(), ApiError> {
        let key = Key::cluster(node.clone());
        let ranges: Vec<_> = {
            let spares = &self.state.lock().spares;
            let held = spares.iter().filter(|(_, holder)| *holder == key);
            held.map(|(range, _)| *range)
                .chain([range])
                .map(|range| range.to_string())
                .collect()
        };

        let patch =
            json!({"metadata": {"annotations": {SPARE_RANGES_ANNOTATION: ranges.join(",")}}});
        self.nodes.api().patch(&key, &patch).await.map(drop)
    }
}
