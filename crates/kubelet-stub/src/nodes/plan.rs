//! Decides what to do about one node.

use std::time::Duration;

use skiff_runtime::{Condition, Time};

use super::{Membership, Node, NodeSet, NodeTemplate, manifest};

/// Between two of these, only the Lease is renewed.
const STATUS_PERIOD_SECONDS: i64 = 300;

#[derive(Debug, PartialEq)]
pub(super) enum NodeAction {
    None,
    Register,
    /// Its pool, or this process's endpoint, has changed.
    ApplyTemplate,
    PostStatus,
    /// Its status is right, and due again after this long.
    Wait(Duration),
    KeepSilent,
    Remove,
    NameTaken,
}

pub(super) fn template(node_set: &NodeSet, name: &str) -> NodeTemplate {
    match node_set.member(name) {
        Some(Membership::Wanted(Some(position))) => position.template(),
        _ => NodeTemplate::default(),
    }
}

/// What to do about the node of this name.
pub(super) fn action(
    node_set: &NodeSet,
    name: &str,
    node: Option<&Node>,
    is_ready: bool,
    now: Time,
) -> NodeAction {
    let is_outdated = |node: &Node| {
        node.metadata.annotations.endpoint != node_set.endpoint
            || node.metadata.annotations.stand_ins != node_set.stand_ins
            || node.metadata.annotations.service_routes != node_set.service_routes
            || manifest::template_of(node) != template(node_set, name)
    };
    match (node_set.member(name), node) {
        // Nothing is known from which to make it again.
        (_, None) if node_set.imported.contains(name) => NodeAction::None,
        (Some(Membership::Wanted(_)), None) => NodeAction::Register,
        (Some(Membership::Wanted(_)), Some(node)) if !node_set.made(node) => NodeAction::NameTaken,
        (Some(Membership::Wanted(_)), Some(node)) if !node_set.is_real() && is_outdated(node) => {
            NodeAction::ApplyTemplate
        }
        (Some(Membership::Wanted(_)), Some(node)) if node.is_silent() => NodeAction::KeepSilent,
        (Some(Membership::Wanted(_)), Some(node)) => {
            let ready = Condition::find(&node.status.conditions, "Ready")
                .filter(|ready| ready.status == is_ready.into());
            let rest = ready.and_then(|ready| {
                now.until(ready.last_heartbeat_time?.plus(STATUS_PERIOD_SECONDS))
            });
            rest.map_or(NodeAction::PostStatus, NodeAction::Wait)
        }
        (_, Some(node))
            if node.is_simulated() && node_set.made(node) && !node.metadata.is_deleting() =>
        {
            NodeAction::Remove
        }
        _ => NodeAction::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nodes::model::SILENT;
    use crate::nodes::{Pool, addresses};
    use crate::runtime::MachineInfo;

    #[test]
    fn only_its_own_nodes_are_kept_up_or_removed() {
        let pool = Pool {
            name: "far".into(),
            count: 1,
            zones: vec!["a".into()],
            ..Pool::default()
        };
        let node_set = NodeSet::simulated("node", 2, &[pool]);
        let machine = MachineInfo {
            address: addresses::preferred("node", 1),
            capacity: Default::default(),
            info: [("architecture", "amd64".into())].into(),
        };

        let made = |name, at| {
            serde_json::from_value::<Node>(manifest::node(
                &node_set,
                name,
                &NodeTemplate::default(),
                &machine,
                Time(at),
            ))
            .ok()
        };

        let unknown = made("node-1", 1000).map(|node| Node {
            status: Default::default(),
            ..node
        });
        let mut silent = made("node-1", 0);
        silent
            .iter_mut()
            .for_each(|node| node.metadata.annotations.simulate = Some(SILENT.into()));

        for (name, node, expected) in [
            ("node-2", None, NodeAction::Register),
            (
                "node-1",
                made("node-1", 900),
                NodeAction::Wait(Duration::from_secs(200)),
            ),
            ("node-1", made("node-1", 700), NodeAction::PostStatus),
            ("node-1", unknown, NodeAction::PostStatus),
            ("node-1", silent, NodeAction::KeepSilent),
            ("node-1", Some(Node::default()), NodeAction::NameTaken),
            ("far-1", made("far-1", 1000), NodeAction::ApplyTemplate),
            ("node-3", made("node-3", 1000), NodeAction::Remove),
            ("gone-1", made("gone-1", 1000), NodeAction::Remove),
            ("node-3", Some(Node::default()), NodeAction::None),
            ("node-01", None, NodeAction::None),
            ("node-0", None, NodeAction::None),
            ("other-1", None, NodeAction::None),
        ] {
            assert_eq!(
                action(&node_set, name, node.as_ref(), true, Time(1000)),
                expected,
                "{name}"
            );
        }
    }
}
