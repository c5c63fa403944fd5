//! One pool: the devices of its newest slices, and which claims hold them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skiff_chance::{HashMap, HashSet};
use skiff_meta::Quantity;
use skiff_release::{Gate, Release};
use skiff_rules::node_affinity::Node;

use crate::allocation::AllocatedDevice;
use crate::capacity::Amount;
use crate::changes;
use crate::selectors::Verdicts;
use crate::slice::{Device, Reach, SliceSpec};
use crate::taints::{DeviceTaint, TaintRuleSpec};
use crate::text::Text;

/// The names of a driver and of one of its pools.
pub(crate) type PoolId = (Text, Text);

#[derive(Default)]
pub(crate) struct Pool {
    pub(crate) id: PoolId,
    /// Of any generation, by name.
    pub(crate) slices: BTreeMap<Text, Arc<SliceSpec>>,
    /// Those that count.
    current: Vec<Arc<SliceSpec>>,
    /// In the order in which they are given out.
    pub(crate) offers: Vec<Offer>,
    pub(crate) fault: Option<Fault>,
    pub(crate) counters: Vec<SharedCounter>,
    pub(crate) has_binding_conditions: bool,
    /// By device. It outlives the slices, since a driver may publish them again.
    holders: HashMap<Text, Vec<Holder>>,
}

pub(crate) enum Fault {
    /// Its driver has yet to publish some slices.
    Incomplete,
    Invalid(String),
}

pub(crate) struct SharedCounter {
    /// Its place among the current slices.
    slice: usize,
    pub(crate) set: Text,
    pub(crate) name: Text,
    total: Quantity,
    /// After the devices that are allocated.
    pub(crate) left: Quantity,
}

#[derive(Clone)]
pub(crate) struct Holder {
    pub(crate) claim: Text,
    /// What it has of a shared device. `None` if it has the whole.
    pub(crate) share: Option<BTreeMap<Text, Amount>>,
}

/// A device, with all that decides whether it can be had.
pub(crate) struct Offer {
    pub(crate) slice: Arc<SliceSpec>,
    index: usize,
    /// Its own, and those of rules.
    pub(crate) taints: Vec<DeviceTaint>,
    /// By place among the pool's counters.
    pub(crate) draws: Vec<(usize, Quantity)>,
    pub(crate) holders: Vec<Holder>,
    pub(crate) verdicts: Verdicts,
}

impl Offer {
    pub(crate) fn device(&self) -> &Device {
        &self.slice.devices[self.index]
    }

    pub(crate) fn reach(&self) -> Reach<'_> {
        self.slice.reach_of(self.device())
    }

    /// Whether a claim has the whole device.
    pub(crate) fn is_taken(&self) -> bool {
        self.holders.iter().any(|holder| holder.share.is_none())
    }

    /// What the shares of other claims add up to.
    pub(crate) fn shared_out(&self, capacity: &str) -> Quantity {
        let shares = self
            .holders
            .iter()
            .filter_map(|it| it.share.as_ref()?.get(capacity));
        shares.fold(Quantity::default(), |sum, share| sum + share.0)
    }
}

impl Pool {
    pub(crate) fn new(id: PoolId) -> Self {
        Self {
            id,
            ..Self::default()
        }
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.slices.is_empty() && self.holders.is_empty()
    }

    fn reaches(&self) -> impl Iterator<Item = Reach<'_>> {
        let of_devices = self
            .offers
            .iter()
            .filter(|it| it.slice.per_device_node_selection);
        let of_slices = self.current.iter().map(|slice| slice.reach());
        of_slices.chain(of_devices.map(Offer::reach))
    }

    pub(crate) fn serves(&self, node: &impl Node) -> bool {
        self.reaches().any(|reach| reach.includes(node))
    }

    /// The only nodes that it serves, if it names them all.
    pub(crate) fn named_nodes(&self) -> Option<BTreeSet<Text>> {
        let mut names = BTreeSet::new();
        for reach in self.reaches() {
            match reach {
                Reach::Node(name) => drop(names.insert(name.clone())),
                Reach::Nowhere => {}
                Reach::Selected(_) | Reach::AllNodes => return None,
            }
        }
        Some(names)
    }

    /// Works out everything that follows from the slices, but for the taints.
    pub(crate) fn rebuild(&mut self, release: Release) {
        let is_understood = |slice: &&Arc<SliceSpec>| {
            release.on(Gate::DRAPartitionableDevices)
                || !slice.per_device_node_selection && slice.shared_counters.is_empty()
        };
        let understood = || self.slices.values().filter(is_understood);
        let newest = understood().map(|slice| slice.generation()).max();
        self.current = understood()
            .filter(|slice| Some(slice.generation()) == newest)
            .cloned()
            .collect();

        let counter_flaw = self.list_counters(release);
        let device_flaw = self.list_offers(release);
        let expected = self
            .current
            .first()
            .map_or(0, |it| it.pool.resource_slice_count);
        let incomplete = (expected != self.current.len()).then_some(Fault::Incomplete);
        let invalid = device_flaw.or(counter_flaw).map(Fault::Invalid);

        // A missing slice may hold the counters that seem to be missing.
        self.fault = if release.has(changes::FAULTY_POOLS_ARE_SKIPPED) {
            incomplete.or(invalid)
        } else {
            invalid.or(incomplete)
        };

        let has_conditions = |offer: &Offer| !offer.device().binding_conditions.is_empty();
        self.has_binding_conditions = self.offers.iter().any(has_conditions);
        self.recount();
    }

    /// Returns what makes the pool invalid.
    fn list_counters(&mut self, release: Release) -> Option<String> {
        let mut flaw = None;
        let mut names = HashSet::default();
        self.counters.clear();

        for (slice, spec) in self.current.iter().enumerate() {
            for set in &spec.shared_counters {
                if !names.insert(&set.name) && release.has(changes::FAULTY_POOLS_ARE_SKIPPED) {
                    flaw = Some(format!("duplicate counter set name {}", set.name));
                }

                self.counters
                    .extend(set.counters.iter().map(|(name, counter)| SharedCounter {
                        slice,
                        set: set.name.clone(),
                        name: name.clone(),
                        total: counter.value.0,
                        left: counter.value.0,
                    }));
            }
        }
        flaw
    }

    /// Returns what makes the pool invalid.
    fn list_offers(&mut self, release: Release) -> Option<String> {
        let mut flaw = None;
        let mut names = HashSet::default();
        let mut offers = Vec::new();

        for (position, slice) in self.current.iter().enumerate() {
            for (index, device) in slice.devices.iter().enumerate() {
                if !names.insert(&device.name) {
                    flaw = flaw.or(Some(format!("duplicate device name {}", device.name)));
                }

                let draws = self.draws_of(device, position).unwrap_or_else(|missing| {
                    if release.on(Gate::DRAPartitionableDevices) {
                        flaw.get_or_insert(missing);
                    }
                    Vec::new()
                });

                offers.push(Offer {
                    slice: slice.clone(),
                    index,
                    taints: Vec::new(),
                    draws,
                    holders: self.holders.get(&device.name).cloned().unwrap_or_default(),
                    verdicts: Verdicts::default(),
                });
            }
        }

        self.offers = offers;
        flaw
    }

    fn draws_of(&self, device: &Device, slice: usize) -> Result<Vec<(usize, Quantity)>, String> {
        let mut draws = Vec::new();
        for set in &device.consumes_counters {
            for (name, counter) in &set.counters {
                // Where counters belong to a slice, others may have the same names.
                let (position, _) = (self.counters.iter().enumerate())
                    .filter(|(_, it)| it.set == set.name && it.name == *name)
                    .min_by_key(|(_, it)| it.slice != slice)
                    .ok_or_else(|| {
                        format!("counter {name} not found in counter set {}", set.name)
                    })?;
                draws.push((position, counter.value.0));
            }
        }
        Ok(draws)
    }

    pub(crate) fn retaint(&mut self, rules: &BTreeMap<Text, Arc<TaintRuleSpec>>) {
        let (driver, pool) = &self.id;
        for offer in &mut self.offers {
            let device = offer.device();
            let added = rules
                .values()
                .filter(|rule| rule.selects(driver, pool, &device.name))
                .map(|rule| &rule.taint);
            offer.taints = device.taints.iter().chain(added).cloned().collect();
        }
    }

    pub(crate) fn hold(&mut self, claim: &Text, device: &AllocatedDevice, release: Release) {
        let is_share = device.share_id.is_some() && release.on(Gate::DRAConsumableCapacity);
        self.holders
            .entry(device.device.clone())
            .or_default()
            .push(Holder {
                claim: claim.clone(),
                share: is_share.then(|| device.consumed_capacity.clone()),
            });
        self.show_holders(&device.device);
    }

    pub(crate) fn give_back(&mut self, claim: &Text, device: &Text) {
        if let Some(holders) = self.holders.get_mut(device) {
            holders.retain(|holder| holder.claim != *claim);
            if holders.is_empty() {
                self.holders.remove(device);
            }
        }
        self.show_holders(device);
    }

    fn show_holders(&mut self, device: &Text) {
        for offer in self
            .offers
            .iter_mut()
            .filter(|it| it.device().name == *device)
        {
            offer.holders = self.holders.get(device).cloned().unwrap_or_default();
        }
        self.recount();
    }

    fn recount(&mut self) {
        if self.counters.is_empty() {
            return;
        }

        for counter in &mut self.counters {
            counter.left = counter.total;
        }

        let held = self.offers.iter().filter(|offer| !offer.holders.is_empty());
        for (position, amount) in held.flat_map(|offer| &offer.draws) {
            let counter = &mut self.counters[*position];
            counter.left = counter.left - *amount;
        }
    }
}
