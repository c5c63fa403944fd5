//! What is left on the nodes, in all and for each pool and zone.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Node, NodeState, amounts};

/// Only nodes that are ready and not cordoned offer room.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Headroom {
    /// Of all nodes.
    pub cluster: Group,
    /// By pool. Nodes without one are under the empty name.
    pub pools: BTreeMap<String, Group>,
    /// By zone, likewise.
    pub zones: BTreeMap<String, Group>,
}

/// The room on some nodes.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    /// How many there are.
    pub nodes: usize,
    /// How many of them take pods.
    pub ready_nodes: usize,
    /// By resource.
    pub resources: BTreeMap<String, Room>,
}

/// The room for one resource, in the units of [`super::Amounts`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Room {
    /// What the nodes offer.
    pub allocatable: i64,
    /// What their pods request.
    pub requested: i64,
    /// What is left. A node that is overfull takes nothing from the others.
    pub free: i64,
    /// The most that is left on any one node, and so the largest request that may still fit.
    pub largest_free: i64,
}

impl Headroom {
    /// Adds up these nodes.
    pub fn of(nodes: &[Node]) -> Self {
        let mut headroom = Self::default();
        for node in nodes {
            let pool = headroom.pools.entry(node.pool.clone()).or_default();
            let zone = headroom.zones.entry(node.zone.clone()).or_default();
            for group in [&mut headroom.cluster, pool, zone] {
                group.add(node);
            }
        }
        headroom
    }

    /// The resources worth a column: the three of every node, and any other that is requested or
    /// is a device.
    pub fn resources(&self) -> Vec<&str> {
        let usual = ["cpu", "memory", "pods"];
        let others = self.cluster.resources.iter().filter(|(name, room)| {
            !usual.contains(&name.as_str()) && (room.requested > 0 || name.contains('/'))
        });
        let others = others.map(|(name, _)| name.as_str());
        usual.into_iter().chain(others).collect()
    }

    /// The rows of a table, each with its name. Pools or zones that are the whole cluster have none.
    pub(super) fn rows(&self) -> Vec<(String, &Group)> {
        let mut rows = vec![("cluster".into(), &self.cluster)];
        for (sort, groups) in [("pool", &self.pools), ("zone", &self.zones)] {
            if groups.len() > 1 {
                rows.extend(groups.iter().map(|(name, it)| (group_name(sort, name), it)));
            }
        }
        rows
    }
}

/// Such as `zone a` or `no zone`.
pub(super) fn group_name(sort: &str, name: &str) -> String {
    match name {
        "" => format!("no {sort}"),
        _ => format!("{sort} {name}"),
    }
}

impl Group {
    fn add(&mut self, node: &Node) {
        self.nodes += 1;
        if node.state != NodeState::Ready {
            return;
        }

        self.ready_nodes += 1;
        for (resource, allocatable) in &node.allocatable {
            let requested = amounts::of(&node.requested, resource);
            let free = allocatable.saturating_sub(requested).max(0);

            let room = self.resources.entry(resource.clone()).or_default();
            room.allocatable = room.allocatable.saturating_add(*allocatable);
            room.requested = room.requested.saturating_add(requested);
            room.free = room.free.saturating_add(free);
            room.largest_free = room.largest_free.max(free);
        }
    }
}

impl Room {
    /// How many percent are requested, rounded down.
    pub fn percent(&self) -> i64 {
        amounts::percent(self.requested, self.allocatable)
    }
}
