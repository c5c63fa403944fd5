//! The cluster as the scheduler sees it: nodes, with the bound and assumed pods on each. Kept event by event.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use skiff_runtime::{Labels, Text};

use crate::model::{HostPort, Node, Pod, Resources};

/// A position in the table of sites.
pub(crate) type Slot = usize;

/// A node name, with what runs there. Pods may name a node that does not exist.
#[derive(Default)]
pub(crate) struct Site {
    pub(crate) slot: Slot,
    name: Text,
    node: Option<Arc<Node>>,
    pods: HashMap<Text, Arc<Pod>>,
    pub(crate) requested: Resources,
    /// Processor and memory, with a default for containers that ask for none.
    pub(crate) estimated: [i64; 2],
    pub(crate) ports: Vec<HostPort>,
    loosened_at: u64,
}

/// A site whose node exists.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub(crate) node: &'a Node,
    pub(crate) site: &'a Site,
}

impl Site {
    fn candidate(&self) -> Option<Candidate<'_>> {
        Some(Candidate { node: self.node.as_deref()?, site: self })
    }
}

/// Pods that no selector can tell apart, as those of one ReplicaSet: a selector is tried once for all of them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Cohort {
    pub(crate) labels: Labels,
    pub(crate) terminating: bool,
}

/// Where the pods of one controller run.
#[derive(Default)]
pub(crate) struct Family {
    pub(crate) by_slot: HashMap<Slot, i64>,
    pub(crate) by_zone: HashMap<Text, i64>,
}

pub(crate) struct Snapshot {
    sites: Vec<Site>,
    free: Vec<Slot>,
    slots: HashMap<Text, Slot>,
    /// The slots of existing nodes, shuffled, so that any stretch of it is a fair sample.
    order: Vec<Slot>,
    /// By pod uid.
    placed: HashMap<Text, Slot>,
    /// By namespace.
    pub(crate) cohorts: HashMap<Text, HashMap<Cohort, HashMap<Slot, i64>>>,
    /// By the controller's uid.
    pub(crate) families: HashMap<Text, Family>,
    /// The pods with required anti-affinity, by uid.
    pub(crate) repellers: HashMap<Text, (Arc<Pod>, Slot)>,
    pub(crate) namespaces: HashMap<Text, Labels>,
    /// The sites in the order in which they last changed in a way that may let a pod in.
    loosened: BTreeMap<u64, Slot>,
    clock: u64,
    random: fastrand::Rng,
}

impl Snapshot {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            sites: Vec::new(),
            free: Vec::new(),
            slots: HashMap::default(),
            order: Vec::new(),
            placed: HashMap::default(),
            cohorts: HashMap::default(),
            families: HashMap::default(),
            repellers: HashMap::default(),
            namespaces: HashMap::default(),
            loosened: BTreeMap::new(),
            clock: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub(crate) fn node_count(&self) -> usize {
        self.order.len()
    }

    /// A position from which to go through [`Self::candidates`].
    pub(crate) fn random_start(&mut self) -> usize {
        self.random.usize(..self.order.len().max(1))
    }

    pub(crate) fn candidates(&self, start: usize) -> impl Iterator<Item = Candidate<'_>> {
        let (before, after) = self.order.split_at(start);
        after.iter().chain(before).filter_map(|slot| self.candidate(*slot))
    }

    pub(crate) fn candidate(&self, slot: Slot) -> Option<Candidate<'_>> {
        self.sites.get(slot)?.candidate()
    }

    /// Moves on whenever a site is loosened.
    pub(crate) fn clock(&self) -> u64 {
        self.clock
    }

    pub(crate) fn loosened_since(&self, clock: u64) -> impl Iterator<Item = Candidate<'_>> {
        self.loosened.range(clock + 1..).filter_map(|(_, slot)| self.candidate(*slot))
    }

    pub(crate) fn set_node(&mut self, name: &Text, node: Option<Arc<Node>>) {
        let slot = self.slot(name);
        // The node's zone is part of how its pods are counted.
        let pods: Vec<_> = self.sites[slot].pods.values().cloned().collect();
        pods.iter().for_each(|pod| self.count(pod, slot, -1));
        match (self.sites[slot].node.is_some(), node.is_some()) {
            (false, true) => {
                let last = self.order.len();
                self.order.push(slot);
                self.order.swap(last, self.random.usize(..=last));
            }
            (true, false) => self.order.retain(|other| *other != slot),
            _ => {}
        }
        self.sites[slot].node = node;
        pods.iter().for_each(|pod| self.count(pod, slot, 1));
        self.loosen(slot);
    }

    /// Counts a pod on a node, in place of wherever it was counted. Returns whether that changes anything.
    pub(crate) fn place(&mut self, pod: &Arc<Pod>, node: &Text) -> bool {
        let uid = &pod.metadata.uid;
        let site = self.placed.get(uid).map(|slot| &mut self.sites[*slot]).filter(|site| site.name == *node);
        if let Some(known) = site.and_then(|site| site.pods.get_mut(uid)).filter(|known| known.is_like(pod)) {
            *known = pod.clone();
            return false;
        }
        self.unplace(uid);
        let slot = self.slot(node);
        self.placed.insert(uid.clone(), slot);
        self.sites[slot].pods.insert(uid.clone(), pod.clone());
        self.count(pod, slot, 1);
        true
    }

    /// Returns whether the pod was counted.
    pub(crate) fn unplace(&mut self, uid: &Text) -> bool {
        let Some(slot) = self.placed.remove(uid) else { return false };
        if let Some(pod) = self.sites[slot].pods.remove(uid) {
            self.count(&pod, slot, -1);
        }
        self.loosen(slot);
        true
    }

    fn slot(&mut self, name: &Text) -> Slot {
        *self.slots.entry(name.clone()).or_insert_with(|| {
            let slot = self.free.pop().unwrap_or(self.sites.len());
            self.sites.resize_with(self.sites.len().max(slot + 1), Site::default);
            self.sites[slot] = Site { slot, name: name.clone(), ..Site::default() };
            slot
        })
    }

    /// Also lets go of a site that has neither a node nor pods.
    fn loosen(&mut self, slot: Slot) {
        let site = &mut self.sites[slot];
        self.loosened.remove(&site.loosened_at);
        if site.node.is_some() {
            self.clock += 1;
            site.loosened_at = self.clock;
            self.loosened.insert(self.clock, slot);
        } else if site.pods.is_empty() {
            self.slots.remove(&site.name);
            self.free.push(slot);
        }
    }

    /// Adds a pod to every tally, or with a `sign` of -1 takes it out.
    fn count(&mut self, pod: &Arc<Pod>, slot: Slot, sign: i64) {
        let (site, Pod { metadata, needs, .. }) = (&mut self.sites[slot], &**pod);
        site.requested.add(&needs.requests, sign);
        for (total, own) in site.estimated.iter_mut().zip(needs.estimated) {
            *total = total.saturating_add(own.saturating_mul(sign));
        }
        for port in &needs.ports {
            match site.ports.iter().position(|taken| taken == port) {
                Some(index) if sign < 0 => drop(site.ports.swap_remove(index)),
                _ => site.ports.push(port.clone()),
            }
        }

        let cohort = Cohort { labels: metadata.labels.clone(), terminating: metadata.is_deleting() };
        edit(&mut self.cohorts, metadata.namespace.clone(), |cohorts| {
            edit(cohorts, cohort, |by_slot| tally(by_slot, slot, sign));
            !cohorts.is_empty()
        });
        if let Some(controller) = metadata.controller().filter(|_| !metadata.is_deleting()) {
            edit(&mut self.families, controller.uid.clone(), |family| {
                if let Some(zone) = site.node.as_ref().and_then(|node| node.zone.clone()) {
                    tally(&mut family.by_zone, zone, sign);
                }
                tally(&mut family.by_slot, slot, sign)
            });
        }
        if sign < 0 {
            self.repellers.remove(&metadata.uid);
        } else if !needs.rules().pod_anti_affinity.is_empty() {
            self.repellers.insert(metadata.uid.clone(), (pod.clone(), slot));
        }
    }

    #[cfg(test)]
    pub(crate) fn is_empty(&self) -> bool {
        let tallies = self.cohorts.len() + self.families.len() + self.repellers.len();
        tallies + self.slots.len() + self.placed.len() + self.loosened.len() + self.order.len() == 0
    }
}

/// Changes an entry, and keeps it only if `change` says that it still holds something.
fn edit<K: Eq + Hash, V: Default>(map: &mut HashMap<K, V>, key: K, change: impl FnOnce(&mut V) -> bool) {
    let mut value = map.remove(&key).unwrap_or_default();
    if change(&mut value) {
        map.insert(key, value);
    }
}

/// Returns whether any count is left.
fn tally<K: Eq + Hash>(counts: &mut HashMap<K, i64>, key: K, sign: i64) -> bool {
    edit(counts, key, |count| {
        *count += sign;
        *count != 0
    });
    !counts.is_empty()
}
