//! The cluster as the scheduler sees it: nodes, with the bound and assumed pods on each. Kept event
//! by event.

mod devices;
mod index;
mod pod_groups;
mod pod_index;
mod storage;

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_release::Release;
use skiff_runtime::{Text, Time};

use self::devices::Devices;
pub(crate) use self::devices::{Reservation, Source};
pub(crate) use self::index::{Index, set};
use self::index::{edit, tally};
use self::pod_groups::PodGroups;
pub(crate) use self::pod_index::{Domains, PodCounts, PodIndex};
pub(crate) use self::storage::{Binding, Storage};
use crate::config::{Options, Plugin, Profile};
use crate::model::{Budget, HostPort, Node, Pod, Resources};

/// A position in the table of nodes.
pub(crate) type Slot = usize;

/// A node name, with what runs there. Pods may name a node that does not exist.
#[derive(Default)]
pub(crate) struct NodeInfo {
    pub(crate) slot: Slot,
    name: Text,
    node: Option<Arc<Node>>,
    /// By uid.
    pub(crate) pods: HashMap<Text, Arc<Pod>>,
    /// The waiting pods for which room is being made here, by uid.
    pub(crate) nominated_pods: HashMap<Text, Arc<Pod>>,
    /// How many of its pods have each priority.
    priorities: HashMap<i32, i64>,
    /// Its place in the snapshot's order, if its node exists.
    position: usize,
    pub(crate) requested: Resources,
    /// Processor and memory, with a default for containers that ask for none.
    pub(crate) estimated: [i64; 2],
    pub(crate) ports: Vec<HostPort>,
    loosened_at: u64,
}

/// A `NodeInfo` whose node exists.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub(crate) node: &'a Node,
    pub(crate) info: &'a NodeInfo,
}

impl NodeInfo {
    /// The pods that one of this priority could preempt.
    pub(crate) fn pods_below(&self, priority: i32) -> Vec<&Arc<Pod>> {
        if self.priorities.keys().all(|other| *other >= priority) {
            return Vec::new();
        }
        self.pods
            .values()
            .filter(|pod| pod.needs.priority < priority)
            .collect()
    }

    fn candidate(&self) -> Option<Candidate<'_>> {
        Some(Candidate {
            node: self.node.as_deref()?,
            info: self,
        })
    }
}

#[derive(Default)]
pub(crate) struct Snapshot {
    /// Whose scheduler this is.
    pub(crate) release: Release,
    profiles: Arc<[Profile]>,
    /// When the running cycle began.
    pub(crate) now: Time,
    infos: Vec<NodeInfo>,
    free: Vec<Slot>,
    slots: HashMap<Text, Slot>,
    /// The slots of existing nodes, shuffled, so that any stretch of it is a fair sample.
    order: Vec<Slot>,
    /// By pod uid.
    placed: HashMap<Text, Slot>,
    /// The pods on nodes that exist.
    pub(crate) pod_index: PodIndex,
    pub(crate) storage: Storage,
    pub(crate) devices: Devices,
    pub(crate) groups: PodGroups,
    /// By namespace and name.
    pub(crate) budgets: Index<Text, Text, Arc<Budget>>,
    /// How many nodes hold an image, and its size as the first of them gave it.
    pub(crate) images: HashMap<Text, (i64, i64)>,
    /// The nodes in the order in which they last changed in a way that may let a pod in.
    loosened: BTreeMap<u64, Slot>,
    clock: u64,
    random: fastrand::Rng,
}

impl Snapshot {
    pub(crate) fn new(options: &Options, seed: u64) -> Self {
        Self {
            release: options.release,
            profiles: options.profiles.clone(),
            devices: Devices::new(options.release),
            random: fastrand::Rng::with_seed(seed),
            ..Self::default()
        }
    }

    /// `None` for a pod that is bound, or that names another scheduler.
    pub(crate) fn profile_of(&self, pod: &Pod) -> Option<&Profile> {
        let name = &pod.unbound().scheduler_name;
        self.profiles.iter().find(|profile| *profile.name == **name)
    }

    pub(crate) fn is_ours_to_place(&self, pod: &Pod) -> bool {
        let is_gated = |it: &Profile| {
            pod.unbound().has_gates && it.pre_enqueue.contains(&Plugin::SchedulingGates)
        };
        !pod.metadata.is_deleting() && self.profile_of(pod).is_some_and(|it| !is_gated(it))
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
        after
            .iter()
            .chain(before)
            .filter_map(|slot| self.candidate(*slot))
    }

    pub(crate) fn candidate(&self, slot: Slot) -> Option<Candidate<'_>> {
        self.infos.get(slot)?.candidate()
    }

    pub(crate) fn named(&self, name: &str) -> Option<Candidate<'_>> {
        self.candidate(*self.slots.get(name)?)
    }

    pub(crate) fn is_placed(&self, pod: &Pod) -> bool {
        self.placed.contains_key(&pod.metadata.uid)
    }

    /// The pod as it is counted, and its node.
    pub(crate) fn placed_as(&self, pod: &Pod) -> Option<(&Arc<Pod>, &Text)> {
        let info = &self.infos[*self.placed.get(&pod.metadata.uid)?];
        Some((info.pods.get(&pod.metadata.uid)?, &info.name))
    }

    /// Moves on whenever a node changes in a way that may let a pod in.
    pub(crate) fn clock(&self) -> u64 {
        self.clock
    }

    pub(crate) fn loosened_since(&self, clock: u64) -> impl Iterator<Item = Candidate<'_>> {
        self.loosened
            .range(clock + 1..)
            .filter_map(|(_, slot)| self.candidate(*slot))
    }

    /// Returns whether that can change where any pod fits.
    pub(crate) fn set_node(&mut self, name: &Text, node: Option<Arc<Node>>) -> bool {
        let slot = self.slot(name);
        let old = self.infos[slot].node.clone();
        if old.as_ref().map(|old| &old.images) != node.as_ref().map(|new| &new.images) {
            self.count_images(old.as_deref(), -1);
            self.count_images(node.as_deref(), 1);
        }

        match (&old, &node) {
            (Some(old), Some(new)) if old.is_like(new) => {
                self.infos[slot].node = node;
                return false;
            }
            (None, Some(_)) => {
                // A new node takes a random place, which keeps the order shuffled.
                self.order.push(slot);
                let last = self.order.len() - 1;
                let other = self.random.usize(..self.order.len());
                self.swap(last, other);
            }
            (Some(_), None) => {
                self.swap(self.infos[slot].position, self.order.len() - 1);
                self.order.pop();
            }
            _ => {}
        }

        // The node's labels are part of how its pods are counted.
        let pods: Vec<_> = self.infos[slot].pods.values().cloned().collect();
        for pod in pods.iter() {
            self.count(pod, slot, -1);
        }

        self.infos[slot].node = node;
        for pod in pods.iter() {
            self.count(pod, slot, 1);
        }

        self.loosen(slot);

        true
    }

    /// Adds a node's images, or with a `sign` of -1 takes them out.
    fn count_images(&mut self, node: Option<&Node>, sign: i64) {
        for (image, size) in node.iter().flat_map(|node| &node.images) {
            edit(&mut self.images, image.clone(), |(nodes, known_size)| {
                if *nodes == 0 {
                    *known_size = *size;
                }
                *nodes += sign;
                *nodes > 0
            });
        }
    }

    /// Keeps room on a node for a waiting pod, against those of no higher priority.
    pub(crate) fn nominate(&mut self, pod: &Arc<Pod>, node: &Text) {
        let slot = self.slot(node);
        self.infos[slot]
            .nominated_pods
            .insert(pod.metadata.uid.clone(), pod.clone());
    }

    pub(crate) fn end_nomination(&mut self, pod: &Pod, node: &Text) {
        self.retract_nomination(pod, node);
        self.loosen_node(node);
    }

    /// The same, but it wakes nobody.
    pub(crate) fn retract_nomination(&mut self, pod: &Pod, node: &Text) {
        let slot = self.slot(node);
        self.infos[slot].nominated_pods.remove(&pod.metadata.uid);
    }

    /// Notes that something has become free on a node.
    pub(crate) fn loosen_node(&mut self, node: &Text) {
        if let Some(&slot) = self.slots.get(node) {
            self.loosen(slot);
        }
    }

    /// Counts a pod on the node that it is to go to, with its volumes and devices.
    pub(crate) fn assume(
        &mut self,
        pod: &Arc<Pod>,
        node: &Text,
        bindings: &[Binding],
        reservations: &[Reservation],
    ) {
        self.place(pod, node);
        self.storage.assume(&pod.metadata.uid, node, bindings, 1);
        for reservation in reservations {
            self.devices.assume(reservation);
        }
    }

    /// Counts a pod on a node, in place of wherever it was counted. Returns whether that changes
    /// anything.
    pub(crate) fn place(&mut self, pod: &Arc<Pod>, node: &Text) -> bool {
        let uid = &pod.metadata.uid;
        let info = self
            .placed
            .get(uid)
            .map(|slot| &mut self.infos[*slot])
            .filter(|info| info.name == *node);

        if let Some(known) = info
            .and_then(|info| info.pods.get_mut(uid))
            .filter(|known| known.is_like(pod))
        {
            let old = std::mem::replace(known, pod.clone());

            // It holds its room until it is gone, and nobody is woken before that.
            if let Some(&slot) = self
                .placed
                .get(uid)
                .filter(|_| old.metadata.is_deleting() != pod.metadata.is_deleting())
            {
                self.count(&old, slot, -1);
                self.count(pod, slot, 1);
            }
            return false;
        }

        self.unplace(uid);
        let slot = self.slot(node);
        self.placed.insert(uid.clone(), slot);
        self.infos[slot].pods.insert(uid.clone(), pod.clone());
        self.count(pod, slot, 1);
        true
    }

    /// Returns whether the pod was counted.
    pub(crate) fn unplace(&mut self, uid: &Text) -> bool {
        let slot = self.retract(uid);
        if let Some(slot) = slot {
            self.loosen(slot);
        }
        slot.is_some()
    }

    /// Takes a pod off its node and wakes nobody, as is right for one that was only tried there.
    pub(crate) fn retract(&mut self, uid: &Text) -> Option<Slot> {
        let slot = self.placed.remove(uid)?;
        if let Some(pod) = self.infos[slot].pods.remove(uid) {
            self.count(&pod, slot, -1);
        }
        Some(slot)
    }

    fn swap(&mut self, first: usize, second: usize) {
        self.order.swap(first, second);
        for position in [first, second] {
            self.infos[self.order[position]].position = position;
        }
    }

    fn slot(&mut self, name: &Text) -> Slot {
        *self.slots.entry(name.clone()).or_insert_with(|| {
            let slot = self.free.pop().unwrap_or(self.infos.len());
            self.infos
                .resize_with(self.infos.len().max(slot + 1), NodeInfo::default);
            self.infos[slot] = NodeInfo {
                slot,
                name: name.clone(),
                ..NodeInfo::default()
            };
            slot
        })
    }

    /// Also lets go of an entry that has neither a node nor pods.
    fn loosen(&mut self, slot: Slot) {
        let info = &mut self.infos[slot];
        self.loosened.remove(&info.loosened_at);
        if info.node.is_some() {
            self.clock += 1;
            info.loosened_at = self.clock;
            self.loosened.insert(self.clock, slot);
        } else if info.pods.is_empty() && info.nominated_pods.is_empty() {
            self.slots.remove(&info.name);
            self.free.push(slot);
        }
    }

    /// Adds a pod to every tally, or with a `sign` of -1 takes it out.
    fn count(&mut self, pod: &Pod, slot: Slot, sign: i64) {
        let info = &mut self.infos[slot];
        let needs = &pod.needs;
        info.requested.add_signed(&needs.requests, sign);

        for (total, own) in info.estimated.iter_mut().zip(needs.estimated) {
            *total = total.saturating_add(own.saturating_mul(sign));
        }

        for port in &needs.ports {
            match info.ports.iter().position(|taken| taken == port) {
                Some(index) if sign < 0 => drop(info.ports.swap_remove(index)),
                _ => info.ports.push(port.clone()),
            }
        }

        tally(&mut info.priorities, needs.priority, sign);
        for mount in &needs.mounts().claims {
            tally(&mut self.storage.users, mount.claim.clone(), sign);
        }

        if let Some(node) = &info.node {
            self.pod_index.count(pod, slot, node, sign);
        }
    }

    #[cfg(test)]
    pub(crate) fn is_empty(&self) -> bool {
        let tallies = self.images.len() + self.storage.users.len();
        self.pod_index.is_empty()
            && self.devices.inventory.is_empty()
            && tallies
                + self.slots.len()
                + self.placed.len()
                + self.loosened.len()
                + self.order.len()
                == 0
    }
}
