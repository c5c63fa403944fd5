//! Sets of field paths, kept in the `FieldsV1` form in which objects carry them, so that none is ever decoded.
//!
//! A set is a tree of JSON objects keyed by path step. A node is a member if it is empty or has the key `.`.

use skiff_value::{Map, Text, Value};

use crate::step;

/// The children of one node, by step.
pub(crate) type FieldSet = Map;

const SELF: &str = ".";

/// Builds a node, or nothing if it would hold no member.
pub(crate) fn node(is_member: bool, children: FieldSet) -> Option<Value> {
    if is_member {
        Some(member(children))
    } else {
        (!children.is_empty()).then_some(Value::Object(children))
    }
}

/// The node of a member.
#[inline]
pub(crate) fn member(mut children: FieldSet) -> Value {
    if !children.is_empty() {
        children.insert(Text::const_new(SELF), Value::Object(Map::new()));
    }
    Value::Object(children)
}

pub(crate) fn is_member(node: &FieldSet) -> bool {
    node.is_empty() || node.contains_key(SELF)
}

/// The steps below a node, with their nodes.
pub(crate) fn children(set: &FieldSet) -> impl Iterator<Item = (&str, &FieldSet)> {
    set.iter()
        .filter(|(step, _)| *step != SELF)
        .filter_map(|(step, node)| Some((step.as_str(), node.as_object()?)))
}

pub(crate) fn child<'a>(set: &'a FieldSet, step: &str) -> Option<&'a FieldSet> {
    set.get(step)?.as_object()
}

/// Rewrites one node in place. `change` gets its membership and children, and returns the new membership.
/// Returns whether the node still holds anything.
fn edit(node: &mut Value, change: impl FnOnce(bool, &mut FieldSet) -> bool) -> bool {
    let Value::Object(below) = node else {
        return false;
    };
    let member = change(is_member(below), below);

    let marked = below.contains_key(SELF);
    let has_children = below.len() > usize::from(marked);
    if marked && !(member && has_children) {
        below.remove(SELF);
    } else if !marked && member && has_children {
        below.insert(SELF.into(), Value::Object(Map::new()));
    }
    member || has_children
}

/// Rewrites every child of `set`, as [`edit`] does, and drops those left empty.
pub(crate) fn edit_children(
    set: &mut FieldSet,
    mut change: impl FnMut(&str, bool, &mut FieldSet) -> bool,
) {
    set.retain(|step, node| {
        step == SELF || edit(node, |member, below| change(step, member, below))
    });
}

pub(crate) fn add(set: &mut FieldSet, other: FieldSet) {
    for (step, mut theirs) in other {
        match (set.get_mut(&step), &mut theirs) {
            (None, _) => drop(set.insert(step, theirs)),
            (Some(ours), Value::Object(theirs)) => {
                let their_member = is_member(theirs);
                edit(ours, |member, below| {
                    add(below, std::mem::take(theirs));
                    member || their_member
                });
            }
            _ => {}
        }
    }
}

/// Removes the members of `other`. What lies below a removed member stays.
pub(crate) fn subtract(set: &mut FieldSet, other: &FieldSet) {
    for (step, theirs) in children(other) {
        let Some(ours) = set.get_mut(step) else {
            continue;
        };
        let kept = edit(ours, |member, below| {
            subtract(below, theirs);
            member && !is_member(theirs)
        });
        if !kept {
            set.remove(step);
        }
    }
}

pub(crate) fn intersection(set: &FieldSet, other: &FieldSet) -> FieldSet {
    let shared = |(step, ours): (&str, &FieldSet)| {
        let theirs = child(other, step)?;
        let both = node(
            is_member(ours) && is_member(theirs),
            intersection(ours, theirs),
        )?;
        Some((step.into(), both))
    };
    children(set).filter_map(shared).collect()
}

pub(crate) fn is_subset(set: &FieldSet, other: &FieldSet) -> bool {
    children(set).all(|(step, ours)| {
        child(other, step).is_some_and(|theirs| {
            (!is_member(ours) || is_member(theirs)) && is_subset(ours, theirs)
        })
    })
}

/// The set whose only member is this path of field names.
pub(crate) fn of_path(path: &[&str]) -> FieldSet {
    path.iter().rev().fold(Map::new(), |below, name| {
        Map::from_iter([(step::field(name), Value::Object(below))])
    })
}

/// The members as people read them, such as `.spec.containers[name="app"].image`.
pub(crate) fn paths(set: &FieldSet) -> Vec<String> {
    fn collect(set: &FieldSet, prefix: &str, out: &mut Vec<String>) {
        let below: Vec<_> = children(set)
            .map(|(key, node)| (format!("{prefix}{}", step::display(key)), node))
            .collect();
        out.extend(
            below
                .iter()
                .filter(|(_, node)| is_member(node))
                .map(|(path, _)| path.clone()),
        );
        for (path, node) in below {
            collect(node, &path, out);
        }
    }
    let mut out = Vec::new();
    collect(set, "", &mut out);
    out
}

/// Whether a client's `FieldsV1` can be read as a set.
pub(crate) fn is_well_formed(fields: &Value) -> bool {
    fields.as_object().is_some_and(|set| {
        set.iter()
            .all(|(key, below)| key == SELF || (step::is_well_formed(key) && is_well_formed(below)))
    })
}

/// Respells a client's well-formed set so that equal paths have equal keys.
pub(crate) fn normalized(set: &FieldSet) -> FieldSet {
    let mut out = Map::new();
    for (key, below) in children(set) {
        if let (Some(key), Some(below)) = (
            step::normalized(key),
            node(is_member(below), normalized(below)),
        ) {
            add(&mut out, Map::from_iter([(key, below)]));
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn random_set(random: &mut fastrand::Rng, depth: u32) -> FieldSet {
        let mut set = Map::new();
        for key in ["f:a", "f:b", r#"k:{"name":"x"}"#, "v:1"] {
            let below = if depth > 0 && random.bool() {
                random_set(random, depth - 1)
            } else {
                Map::new()
            };
            set.extend(node(random.bool(), below).map(|node| (key.into(), node)));
        }
        set
    }

    fn members(set: &FieldSet) -> BTreeSet<String> {
        assert_eq!(&normalized(set), set, "a set reads back as it was written");
        paths(set).into_iter().collect()
    }

    #[test]
    fn operations_agree_with_plain_sets_and_round_trip() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let a = random_set(&mut random, 2);
            let b = random_set(&mut random, 2);
            let plain_a = members(&a);
            let plain_b = members(&b);
            let mut sum = a.clone();
            let mut rest = a.clone();
            add(&mut sum, b.clone());
            subtract(&mut rest, &b);
            assert_eq!(members(&sum), &plain_a | &plain_b);
            assert_eq!(members(&rest), &plain_a - &plain_b);
            assert_eq!(members(&intersection(&a, &b)), &plain_a & &plain_b);
            assert_eq!(is_subset(&a, &b), plain_a.is_subset(&plain_b));
            assert!(is_subset(&rest, &sum));
        }
    }
}
