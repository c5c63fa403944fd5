//! All devices of a cluster, indexed by node, and kept change by change.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use skiff_chance::HashMap;
use skiff_release::{Gate, Release};
use skiff_rules::node_affinity::Node;

use crate::allocation::Allocation;
use crate::pool::{Pool, PoolId};
use crate::selectors::{Selector, Selectors};
use crate::slice::SliceSpec;
use crate::spec::{ClassSpec, SelectorSpec};
use crate::taints::TaintRuleSpec;
use crate::text::Text;

/// Every class serves the extended resource of this prefix and its name.
const CLASS_RESOURCE_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// The classes, the devices and their allocations.
#[derive(Default)]
pub struct Inventory {
    pub(crate) release: Release,
    /// With when each was created.
    classes: BTreeMap<Text, (i64, Arc<ClassSpec>)>,
    /// The class behind each extended resource that has one.
    extended: HashMap<Text, Text>,
    rules: BTreeMap<Text, Arc<TaintRuleSpec>>,
    pools: HashMap<PoolId, Pool>,
    pool_of_slice: HashMap<Text, PoolId>,
    /// The pools that name their nodes, by node.
    local: HashMap<Text, BTreeSet<PoolId>>,
    /// The other pools.
    shared: BTreeSet<PoolId>,
    /// By claim.
    allocations: HashMap<Text, Arc<Allocation>>,
    selectors: RefCell<Selectors>,
}

/// Where devices have become free.
#[derive(Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Freed {
    OnNodes(BTreeSet<Text>),
    Anywhere,
}

impl Inventory {
    /// An empty one, with the rules of a release.
    pub fn new(release: Release) -> Self {
        Self {
            release,
            ..Self::default()
        }
    }

    /// Adds, replaces or removes a DeviceClass. It comes with its time of creation, since the newest
    /// class serves an extended resource that several name.
    pub fn set_class(&mut self, name: &Text, class: Option<(i64, Arc<ClassSpec>)>) {
        match class {
            Some(class) => self.classes.insert(name.clone(), class),
            None => self.classes.remove(name),
        };

        self.extended.clear();
        if !self.release.on(Gate::DRAExtendedResource) {
            return;
        }

        let mut classes: Vec<_> = self.classes.iter().collect();
        classes.sort_by_key(|(name, (created, _))| (*created, Reverse(*name)));
        for (name, (_, class)) in classes {
            let implicit = format!("{CLASS_RESOURCE_PREFIX}{name}").into();
            for resource in class
                .extended_resource_name
                .clone()
                .into_iter()
                .chain([implicit])
            {
                self.extended.insert(resource, name.clone());
            }
        }
    }

    /// Adds, replaces or removes a ResourceSlice.
    pub fn set_slice(&mut self, name: &Text, slice: Option<Arc<SliceSpec>>) {
        if let Some(id) = self.pool_of_slice.remove(name) {
            self.change_slices(&id, |pool| drop(pool.slices.remove(name)));
        }

        if let Some(slice) = slice {
            let id = (slice.driver.clone(), slice.pool.name.clone());
            self.change_slices(&id, |pool| drop(pool.slices.insert(name.clone(), slice)));
            self.pool_of_slice.insert(name.clone(), id);
        }
    }

    /// Adds, replaces or removes a DeviceTaintRule.
    pub fn set_taint_rule(&mut self, name: &Text, rule: Option<Arc<TaintRuleSpec>>) {
        match rule {
            Some(rule) => self.rules.insert(name.clone(), rule),
            None => self.rules.remove(name),
        };

        for pool in self.pools.values_mut() {
            pool.retaint(&self.rules);
        }
    }

    /// Has a claim, named as `NAMESPACE/NAME`, hold these devices in place of those that it held.
    pub fn set_allocation(&mut self, claim: &Text, allocation: Option<Arc<Allocation>>) -> Freed {
        let old = self.allocations.remove(claim);
        let old_devices = old.iter().flat_map(|it| &it.devices.results);
        let new_devices = || allocation.iter().flat_map(|it| &it.devices.results);

        let mut nodes = Some(BTreeSet::new());
        for device in old_devices {
            let id = (device.driver.clone(), device.pool.clone());
            let Some(pool) = self.pools.get_mut(&id) else {
                continue;
            };
            pool.give_back(claim, &device.device);

            let is_kept = new_devices().any(|it| {
                it.device == device.device && it.pool == device.pool && it.driver == device.driver
            });
            if !is_kept {
                nodes = nodes
                    .zip(pool.named_nodes())
                    .map(|(some, more)| &some | &more);
            }
            if pool.is_unused() {
                self.pools.remove(&id);
            }
        }

        // Admin access leaves a device free for others.
        for device in new_devices().filter(|it| it.admin_access != Some(true)) {
            let id = (device.driver.clone(), device.pool.clone());
            let pool = self
                .pools
                .entry(id.clone())
                .or_insert_with(|| Pool::new(id));
            pool.hold(claim, device, self.release);
        }

        self.allocations
            .extend(allocation.map(|it| (claim.clone(), it)));
        nodes.map_or(Freed::Anywhere, Freed::OnNodes)
    }

    /// The name of the class whose devices serve an extended resource.
    pub fn class_behind(&self, resource: &str) -> Option<&Text> {
        self.extended.get(resource)
    }

    /// How many devices of a class the node has, and how many of those are allocated.
    pub fn count_on(&self, node: &impl Node, class: &str) -> (i64, i64) {
        let Some(class) = self.class(class) else {
            return (0, 0);
        };
        let selectors = self.compile(&class.selectors);

        let mut total = 0;
        let mut allocated = 0;
        for pool in self.pools_on(node) {
            for offer in pool.offers.iter().filter(|it| it.reach().includes(node)) {
                let picks = |it: &Arc<Selector>| {
                    offer.verdicts.of(it, &pool.id.0, offer.device()) == Ok(true)
                };
                if selectors.iter().all(picks) {
                    total += 1;
                    allocated += i64::from(!offer.holders.is_empty());
                }
            }
        }
        (total, allocated)
    }

    /// Whether it keeps nothing about any slice or claim.
    pub fn is_empty(&self) -> bool {
        self.pools.len() + self.local.len() + self.shared.len() + self.allocations.len() == 0
    }

    pub(crate) fn class(&self, name: &str) -> Option<&ClassSpec> {
        self.classes.get(name).map(|(_, class)| &**class)
    }

    pub(crate) fn compile(&self, selectors: &[SelectorSpec]) -> Vec<Arc<Selector>> {
        let mut known = self.selectors.borrow_mut();
        let compile = |it: &SelectorSpec| known.compile(&it.cel.expression, self.release);
        selectors.iter().map(compile).collect()
    }

    /// In the order in which they are tried: devices that need no preparing first, then by name.
    pub(crate) fn pools_on(&self, node: &impl Node) -> Vec<&Pool> {
        let local = self.local.get(node.name()).into_iter().flatten();
        let shared = self.shared.iter().map(|id| &self.pools[id]);

        let mut pools: Vec<_> = local
            .map(|id| &self.pools[id])
            .chain(shared.filter(|pool| pool.serves(node)))
            .collect();
        pools.sort_by_key(|pool| (pool.has_binding_conditions, &pool.id));
        pools
    }

    fn change_slices(&mut self, id: &PoolId, change: impl FnOnce(&mut Pool)) {
        let mut pool = self
            .pools
            .remove(id)
            .unwrap_or_else(|| Pool::new(id.clone()));

        self.shared.remove(id);
        for node in pool.named_nodes().into_iter().flatten() {
            let pools = self.local.entry(node.clone()).or_default();
            pools.remove(id);
            if pools.is_empty() {
                self.local.remove(&node);
            }
        }

        change(&mut pool);
        pool.rebuild(self.release);
        pool.retaint(&self.rules);

        match pool.named_nodes() {
            Some(nodes) => {
                for node in nodes {
                    self.local.entry(node).or_default().insert(id.clone());
                }
            }
            None => drop(self.shared.insert(id.clone())),
        }
        if !pool.is_unused() {
            self.pools.insert(id.clone(), pool);
        }
    }
}
