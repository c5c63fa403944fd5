//! Checks a pod spec against each node, and picks the node that takes the least change to reach.

mod remedies;

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use skiff_meta::Quantity;
use skiff_rules::node_affinity::NodeSelector;
use skiff_rules::taints::{Taint, Toleration};

pub(super) use self::remedies::soften_spread;
use super::model::{Amounts, Object, items, quantity, text};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// What the pods of each node request.
pub(super) type Usage<'u> = HashMap<&'u str, Amounts>;

/// One thing that keeps a pod off a node.
#[derive(Clone, PartialEq)]
pub(super) enum Miss<'m> {
    Label {
        key: &'m str,
        wanted: &'m str,
    },
    Affinity,
    /// The pod names another node, as a DaemonSet's does.
    Elsewhere,
    /// The node lacks this `topologyKey`.
    Spread(&'m str),
    /// The volume of this claim cannot be reached from the node.
    Volume(&'m str),
    Cordon,
    Down,
    /// A taint that stands for a condition of the node, such as memory pressure.
    Condition(Taint),
    Taint(Taint),
    Room {
        resource: &'m str,
        wanted: i64,
        free: i64,
        all: i64,
    },
}

/// What a pod asks of a node.
pub(super) struct Placement<'p> {
    spec: &'p Value,
    affinity: Option<NodeSelector>,
    pub(super) tolerations: Vec<Toleration>,
    pub(super) requests: Vec<(&'p str, i64)>,
    /// By claim, the nodes that can reach its volume.
    pub(super) volumes: Vec<(String, NodeSelector)>,
}

/// Each node with what keeps the pod off it.
pub(super) struct Survey<'s> {
    spec: &'s Value,
    nodes: Vec<(&'s Object, Vec<Miss<'s>>)>,
    /// The selectors that no node meets, and that may therefore be mistyped.
    unmet: Vec<Miss<'s>>,
    /// The same for tolerations that match no taint.
    idle_tolerations: Vec<&'s Value>,
    /// Some node is meant for such a pod, though it may be full or down. A taint on another node
    /// is then there to keep the pod away.
    has_home: bool,
}

impl<'p> Placement<'p> {
    pub(super) fn new(spec: &'p Value) -> Self {
        Self {
            spec,
            affinity: skiff_runtime::from_serde::<NodeSelector>(
                &spec["affinity"]["nodeAffinity"][REQUIRED],
            )
            .ok(),
            tolerations: skiff_runtime::from_serde(&spec["tolerations"]).unwrap_or_default(),
            requests: Vec::new(),
            volumes: Vec::new(),
        }
    }

    pub(super) fn survey(&'p self, nodes: &'p [Object], usage: &Usage) -> Survey<'p> {
        let written = skiff_runtime::from_serde::<Vec<Toleration>>(&self.spec["tolerations"])
            .unwrap_or_default();
        let mut matched = HashSet::new();
        let mut judged = Vec::new();
        for node in nodes {
            let taints = skiff_runtime::from_serde::<Vec<Taint>>(&node["spec"]["taints"])
                .unwrap_or_default();
            for (index, toleration) in written.iter().enumerate() {
                if taints.iter().any(|taint| toleration.tolerates(taint)) {
                    matched.insert(index);
                }
            }

            let mut misses = self.selector_misses(node);
            misses.extend(self.taint_misses(node, taints));
            misses.extend(self.room_misses(node, usage.get(&*node.metadata.name)));
            judged.push((node, misses));
        }

        let mut unmet = judged
            .first()
            .map(|(_, misses)| misses.clone())
            .unwrap_or_default();
        unmet.retain(|miss| judged.iter().all(|(_, misses)| misses.contains(miss)));

        let tolerations = items(&self.spec["tolerations"]).iter().enumerate();
        let idle = tolerations.filter(|(index, _)| !matched.contains(index));
        Survey {
            spec: self.spec,
            unmet,
            idle_tolerations: idle.map(|(_, toleration)| toleration).collect(),
            has_home: judged
                .iter()
                .any(|(_, misses)| misses.iter().all(Miss::is_passing)),
            nodes: judged,
        }
    }

    fn selector_misses(&'p self, node: &Object) -> Vec<Miss<'p>> {
        let labels = &node.metadata.labels;
        let mut misses = Vec::new();
        for (key, wanted) in self.spec["nodeSelector"].as_object().into_iter().flatten() {
            let wanted = text(wanted);
            misses.extend((labels.get(key) != Some(wanted)).then_some(Miss::Label { key, wanted }));
        }

        let unmatched = self
            .affinity
            .iter()
            .filter(|it| !it.matches(&node.metadata));
        misses.extend(unmatched.map(|affinity| match affinity.named_node() {
            Some(_) => Miss::Elsewhere,
            None => Miss::Affinity,
        }));

        let constraints = items(&self.spec["topologySpreadConstraints"]).iter();
        let keys = constraints
            .filter(|it| it["whenUnsatisfiable"] == "DoNotSchedule")
            .map(|it| text(&it["topologyKey"]));
        misses.extend(
            keys.filter(|key| labels.get(key).is_none())
                .map(Miss::Spread),
        );

        let far = self
            .volumes
            .iter()
            .filter(|(_, nodes)| !nodes.matches(&node.metadata));
        misses.extend(far.map(|(claim, _)| Miss::Volume(claim)));
        misses
    }

    fn taint_misses(&self, node: &Object, mut taints: Vec<Taint>) -> Vec<Miss<'p>> {
        let mut misses = Vec::new();
        if node["spec"]["unschedulable"] == true
            && !Taint::no_schedule(Taint::UNSCHEDULABLE).is_tolerated(&self.tolerations)
        {
            misses.push(Miss::Cordon);
        }

        taints.retain(|it| {
            &*it.key != Taint::UNSCHEDULABLE && it.forbids_scheduling(&self.tolerations)
        });
        for taint in taints {
            let is_automatic = ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/"]
                .iter()
                .any(|prefix| taint.key.starts_with(prefix));
            let miss = match is_automatic {
                false => Miss::Taint(taint),
                true if node.is_ready() => Miss::Condition(taint),
                true => Miss::Down,
            };
            misses.extend(Some(miss).filter(|miss| !misses.contains(miss)));
        }
        misses
    }

    fn room_misses(&self, node: &Object, used: Option<&Amounts>) -> Vec<Miss<'p>> {
        let miss = |&(resource, wanted): &(&'p str, i64)| {
            let all = quantity(&node["status"]["allocatable"][resource]).map_or(0, Quantity::milli);
            let used = used.and_then(|used| used.get(resource)).copied();
            let free = all.saturating_sub(used.unwrap_or(0)).max(0);
            (wanted > free).then_some(Miss::Room {
                resource,
                wanted,
                free,
                all,
            })
        };
        self.requests.iter().filter_map(miss).collect()
    }
}

impl Miss<'_> {
    /// Whether it is the node's state, as opposed to what the node is for.
    pub(super) fn is_passing(&self) -> bool {
        match self {
            Self::Cordon | Self::Down | Self::Condition(_) => true,
            Self::Room { all, .. } => *all > 0,
            _ => false,
        }
    }
}

impl<'s> Survey<'s> {
    /// The node whose misses are the cheapest to mend. Of equals, the first.
    pub(super) fn nearest(&self) -> Option<(&'s Object, &[Miss<'s>])> {
        let costed = self.nodes.iter().map(|(node, misses)| {
            let cost: f64 = misses.iter().map(|miss| self.cost(miss, node)).sum();
            (cost, (*node, &misses[..]))
        });
        let cheapest = costed.min_by(|(one, _), (other, _)| one.total_cmp(other));
        cheapest.map(|(_, nearest)| nearest)
    }

    /// A node that would take the pod if it were not down.
    pub(super) fn lost_node(&self) -> Option<&'s Object> {
        let found = self
            .nodes
            .iter()
            .find(|(_, misses)| *misses == [Miss::Down]);
        found.map(|(node, _)| *node)
    }

    /// How far a remedy strays from what the pod's author and the cluster's owner meant.
    fn cost(&self, miss: &Miss, node: &Object) -> f64 {
        match miss {
            _ if self.correction(miss, node).is_some() => 1.0,
            Miss::Down => 0.5,
            Miss::Cordon | Miss::Condition(_) => 2.5,
            Miss::Taint(_) if self.has_home => 40.0,
            Miss::Taint(_) => 2.0,
            Miss::Room { free: 0, .. } => 6.0,
            Miss::Room { wanted, free, .. } => 4.0 - *free as f64 / *wanted as f64,
            Miss::Volume(_) | Miss::Elsewhere => 1000.0,
            _ if self.unmet.contains(miss) => 10.0,
            _ => 30.0,
        }
    }
}
