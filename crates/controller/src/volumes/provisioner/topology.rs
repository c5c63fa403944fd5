//! Decides from which nodes a simulated volume can be reached, as terms of its node affinity.
//!
//! A volume is a disk in one zone. One that several nodes may share is a file server, which only
//! its class can confine.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use serde_json::{Value, json};
use skiff_meta::well_known::{HOSTNAME_LABEL, ZONE_LABEL};

use crate::model::{Claim, Class, Node};

/// The labels that a node must have.
type Place<'a> = BTreeMap<&'a str, &'a str>;

/// For a claim whose first pod has been given a node. Without a zone, the volume stays on that
/// node, as a local disk would.
pub(super) fn near(claim: &Claim, class: &Class, node: &Node) -> Vec<Value> {
    let Some(mut place) = place_of(node, class).filter(|_| !is_shared(claim)) else {
        return allowed(class);
    };

    if place.is_empty() {
        place.extend(label(node, HOSTNAME_LABEL));
    }
    terms(&place)
}

/// For a claim that is bound before any pod needs it.
pub(super) fn anywhere(claim: &Claim, class: &Class, nodes: &[Arc<Node>]) -> Vec<Value> {
    let places = |is_wanted: fn(&Node) -> bool| -> BTreeSet<_> {
        let wanted = nodes.iter().filter(|node| is_wanted(node));
        wanted.filter_map(|node| place_of(node, class)).collect()
    };

    // A zone in which every node is tainted is of no use to most pods.
    let usable = places(|node| {
        !node
            .spec
            .taints
            .iter()
            .any(|taint| taint.forbids_scheduling(&[]))
    });
    let places = if usable.is_empty() {
        places(|_| true)
    } else {
        usable
    };

    let turn = turn(&claim.metadata.name).checked_rem(places.len() as u64);
    match turn.and_then(|turn| places.iter().nth(turn as usize)) {
        Some(place) if !is_shared(claim) => terms(place),
        _ => allowed(class),
    }
}

/// The claims of a StatefulSet, `TEMPLATE-SET-ORDINAL`, take the zones in turn, and those of one pod
/// get the same. Only the last word of the set's name counts, since the template's may have dashes.
fn turn(claim: &str) -> u64 {
    let hash =
        |text: &str| u64::from(foldhash::quality::FixedState::default().hash_one(text) as u32);

    let mut words = claim.rsplit('-');
    match (words.next().map(str::parse::<u32>), words.next()) {
        (Some(Ok(ordinal)), Some(set)) => hash(set) + u64::from(ordinal),
        _ => hash(claim),
    }
}

fn is_shared(claim: &Claim) -> bool {
    let mut modes = claim.spec.access_modes.iter();
    modes.any(|mode| mode.ends_with("Many"))
}

/// The node's zone, and its values of the labels that the class names. `None` if the class does
/// not allow the node.
fn place_of<'a>(node: &'a Node, class: &'a Class) -> Option<Place<'a>> {
    let within = |topology: &'a Value| -> Option<Place<'a>> {
        let met = |rule: &'a Value| {
            let (key, value) = label(node, rule["key"].as_str()?)?;
            let mut values = rule["values"].as_array()?.iter();
            values
                .any(|allowed| allowed == value)
                .then_some((key, value))
        };
        rules(topology).map(met).collect()
    };

    let mut place = match &class.allowed_topologies[..] {
        [] => Place::new(),
        topologies => topologies.iter().find_map(within)?,
    };
    place.extend(label(node, ZONE_LABEL));
    Some(place)
}

fn label<'a>(node: &'a Node, key: &'a str) -> Option<(&'a str, &'a str)> {
    Some((key, node.metadata.labels.get(key)?))
}

fn rules(topology: &Value) -> impl Iterator<Item = &Value> {
    topology["matchLabelExpressions"]
        .as_array()
        .into_iter()
        .flatten()
}

fn terms(place: &Place) -> Vec<Value> {
    let rule = |(key, value)| json!({"key": key, "operator": "In", "values": [value]});
    let term = json!({"matchExpressions": place.iter().map(rule).collect::<Value>()});
    Vec::from_iter((!place.is_empty()).then_some(term))
}

/// Wherever the class allows.
fn allowed(class: &Class) -> Vec<Value> {
    let rule =
        |rule: &Value| json!({"key": rule["key"], "operator": "In", "values": rule["values"]});
    let term = |topology| json!({"matchExpressions": rules(topology).map(rule).collect::<Value>()});
    class.allowed_topologies.iter().map(term).collect()
}
