//! Which node names belong to this kubelet, and what each node is to be like.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skiff_meta::Quantity;
use skiff_release::Release;
use skiff_rules::taints::Taint;
use skiff_runtime::{Text, View};

use super::Node;
use super::model::SIMULATED_LABEL;
use crate::profile::Devices;

const DEFAULT_SIZE: [(&str, &str); 4] = [
    ("cpu", "32"),
    ("memory", "128Gi"),
    ("ephemeral-storage", "1Ti"),
    ("pods", "110"),
];
const DEFAULT_PRESSURE_TRANSITION_PERIOD: Duration = Duration::from_secs(300);

/// For the nodes that `skiff snapshot import` has copied.
pub(super) const IMPORTED: &str = "imported";

#[derive(Clone)]
pub(crate) struct NodeSet {
    /// The prefix of simulated nodes, or the name of the real one.
    pub(crate) name: Text,
    /// Empty for a real node.
    pools: Arc<[Pool]>,
    /// Nodes that are kept alive as they are. They go before a pool's of the same name.
    pub(crate) imported: Arc<BTreeSet<Text>>,
    /// The `HOST:PORT` at which this process answers for its nodes.
    pub(crate) endpoint: Option<String>,
    /// Whose kubelet the nodes say that they run.
    pub(crate) release: Release,
    /// Whether a controller is known to give each node a `podCIDR`.
    pub(crate) expects_pod_ranges: bool,
    /// What the nodes tell the apiserver and `skiff why` of their profile.
    pub(crate) stand_ins: Option<String>,
    /// What they tell `skiff why` of `--service-route`.
    pub(crate) service_routes: Option<String>,
}

/// Nodes that are named `<name>-1` and so on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pool {
    pub(crate) name: String,
    pub(crate) count: usize,
    /// Taken in turn.
    pub(crate) zones: Vec<String>,
    pub(crate) template: NodeTemplate,
    pub(crate) devices: Vec<Devices>,
    pub(crate) pressure_transition_period: Option<Duration>,
}

/// What a pool gives its nodes beyond the usual. A node carries it in an annotation, so that a
/// change can be undone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NodeTemplate {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) size: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) reserved: BTreeMap<String, String>,
}

impl NodeTemplate {
    pub(crate) fn capacity(&self) -> BTreeMap<String, String> {
        let defaults = DEFAULT_SIZE.map(|(name, amount)| (name.into(), amount.into()));
        defaults.into_iter().chain(self.size.clone()).collect()
    }

    /// What is left of `capacity` for pods.
    pub(super) fn allocatable(
        &self,
        capacity: &BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        let mut allocatable = capacity.clone();
        for (resource, size) in &mut allocatable {
            let reserved = self.reserved.get(resource).map(|it| it.parse::<Quantity>());
            if let (Ok(whole), Some(Ok(reserved))) = (size.parse::<Quantity>(), reserved) {
                *size = (whole - reserved).to_string();
            }
        }
        allocatable
    }
}

pub(crate) enum Membership<'a> {
    /// With its place, unless it is real or imported.
    Wanted(Option<PoolPosition<'a>>),
    /// A name that a larger pool would have.
    Surplus,
}

#[derive(Clone, Copy)]
pub(crate) struct PoolPosition<'a> {
    pool: &'a Pool,
    /// From 1, in its pool.
    number: usize,
    /// From 1, among all nodes of the set.
    pub(crate) serial: usize,
}

impl PoolPosition<'_> {
    pub(crate) fn template(&self) -> NodeTemplate {
        let mut template = self.pool.template.clone();
        let zone = (self.number - 1)
            .checked_rem(self.pool.zones.len())
            .map(|turn| self.pool.zones[turn].clone());
        template
            .labels
            .extend(zone.map(|zone| ("topology.kubernetes.io/zone".into(), zone)));
        template
    }
}

impl NodeSet {
    /// `count` plain nodes, then the pools.
    pub(crate) fn simulated(prefix: &str, count: usize, pools: &[Pool]) -> Self {
        let plain = Pool {
            name: prefix.into(),
            count,
            ..Pool::default()
        };

        // A pool may take the place of the plain nodes.
        let plain = pools
            .iter()
            .all(|pool| pool.name != prefix)
            .then_some(plain);

        Self {
            pools: plain.into_iter().chain(pools.iter().cloned()).collect(),
            ..Self::real(prefix)
        }
    }

    pub(crate) fn real(node_name: &str) -> Self {
        Self {
            name: node_name.into(),
            pools: Arc::default(),
            imported: Arc::default(),
            endpoint: None,
            release: Release::default(),
            expects_pod_ranges: false,
            stand_ins: None,
            service_routes: None,
        }
    }

    pub(super) fn is_real(&self) -> bool {
        self.pools.is_empty()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = Text> + Clone {
        let numbered = self.pools.iter().flat_map(|pool| {
            (1..=pool.count).map(|number| format!("{}-{number}", pool.name).into())
        });
        numbered
            .chain(self.imported.iter().cloned())
            .chain(self.is_real().then(|| self.name.clone()))
    }

    /// A real node sees only the objects whose `field` is its name.
    pub(crate) fn view(&self, field: &str, simulated: View) -> View {
        if self.is_real() {
            View::Fields(format!("{field}={}", self.name).leak())
        } else {
            simulated
        }
    }

    pub(crate) fn member(&self, name: &str) -> Option<Membership<'_>> {
        if self.is_real() {
            return (*self.name == *name).then_some(Membership::Wanted(None));
        }
        if self.imported.contains(name) {
            return Some(Membership::Wanted(None));
        }

        let (prefix, digits) = name.rsplit_once('-')?;
        let number = digits
            .parse()
            .ok()
            .filter(|_| !digits.starts_with(['0', '+']))?;
        let at = self.pools.iter().position(|pool| pool.name == prefix)?;
        let pool = &self.pools[at];
        let before: usize = self.pools[..at].iter().map(|pool| pool.count).sum();

        Some(if number <= pool.count {
            Membership::Wanted(Some(PoolPosition {
                pool,
                number,
                serial: before + number,
            }))
        } else {
            Membership::Surplus
        })
    }

    fn pool_of(&self, name: &str) -> Option<&Pool> {
        match self.member(name)? {
            Membership::Wanted(position) => Some(position?.pool),
            Membership::Surplus => None,
        }
    }

    pub(super) fn devices(&self, name: &str) -> &[Devices] {
        self.pool_of(name).map_or(&[], |pool| &pool.devices)
    }

    pub(super) fn all_devices(&self) -> impl Iterator<Item = &Devices> {
        self.pools.iter().flat_map(|pool| &pool.devices)
    }

    /// For how long a node's `MemoryPressure` outlasts its shortage.
    pub(crate) fn pressure_transition_period(&self, name: &str) -> Duration {
        let own = self
            .pool_of(name)
            .and_then(|pool| pool.pressure_transition_period);
        own.unwrap_or(DEFAULT_PRESSURE_TRANSITION_PERIOD)
    }

    /// Whether a kubelet like this one registered the node, or has it from an import.
    pub(crate) fn made(&self, node: &Node) -> bool {
        let mark = if self.imported.contains(&node.metadata.name) {
            IMPORTED
        } else {
            &*self.name
        };
        node.metadata.labels.get(SIMULATED_LABEL) == Some(mark).filter(|_| !self.is_real())
    }

    /// Whether another process with the same names has claimed the node.
    pub(super) fn has_other_kubelet(&self, node: &Node) -> bool {
        let theirs = &node.metadata.annotations.endpoint;
        theirs.is_some() && *theirs != self.endpoint
    }

    /// Whether the node is one of these, and neither silent nor another process's.
    pub(crate) fn manages(&self, node: &Node) -> bool {
        matches!(
            self.member(&node.metadata.name),
            Some(Membership::Wanted(_))
        ) && self.made(node)
            && !node.is_silent()
            && !self.has_other_kubelet(node)
    }
}
