//! The few changes that an update may make to a Pod's spec.

use std::collections::HashSet;

use super::scheduling::REQUIRED;
use crate::Cursor;

const MUTABLE: &str = "`spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,\
    `spec.tolerations` (only additions to existing tolerations),`spec.terminationGracePeriodSeconds` \
    (allow it to be set to 1 if it was previously negative)";

pub(super) fn validate(new: Cursor, old: Cursor) {
    if new.value() == old.value() {
        return;
    }

    for list in ["containers", "initContainers"] {
        if new.get(list).len() != old.get(list).len() {
            return new
                .get(list)
                .forbidden("pod updates may not add or remove containers");
        }
    }

    let deadline = new.get("activeDeadlineSeconds");
    let old_deadline = old.get("activeDeadlineSeconds");
    // A deadline that is out of range has been reported with the rest of the spec.
    if !(0..=i32::MAX.into()).contains(&deadline.int()) {
        return;
    } else if old_deadline.is_set() && deadline.int() > old_deadline.int() {
        return deadline.invalid("must be less than or equal to previous value");
    } else if old_deadline.is_set() && !deadline.is_set() {
        deadline.invalid("must not update from a positive integer to nil value");
    }

    validate_tolerations_kept(new.get("tolerations"), old.get("tolerations"));
    let gates: HashSet<_> = old
        .get("schedulingGates")
        .items()
        .map(|gate| gate.get("name").str())
        .collect();
    // A repeated gate is reported at its last place.
    let mut known = gates.clone();
    let names = new
        .get("schedulingGates")
        .items()
        .rev()
        .map(|gate| gate.get("name"));
    for name in names.filter(|name| known.insert(name.str())) {
        name.forbidden(format_args!(
            "only deletion is allowed, but found new scheduling gate '{}'",
            name.str()
        ));
    }

    validate_rest_unchanged(new, old, !gates.is_empty());
}

/// `was_gated` is whether the old pod had scheduling gates, under which its choice of nodes may shrink.
fn validate_rest_unchanged(new: Cursor, old: Cursor, was_gated: bool) {
    let mut free = vec![
        "containers",
        "initContainers",
        "activeDeadlineSeconds",
        "tolerations",
        "schedulingGates",
    ];
    let mut changed = Vec::new();
    if was_gated {
        validate_narrowing(new, old);
        free.extend(["nodeSelector", "affinity"]);
        changed.extend(changed_fields(
            new.get("affinity"),
            old.get("affinity"),
            &["nodeAffinity"],
        ));
    }

    changed.extend(changed_fields(new, old, &free));
    for list in ["containers", "initContainers"] {
        for (new, old) in new.get(list).items().zip(old.get(list).items()) {
            changed.extend(changed_fields(new, old, &["image"]));
        }
    }

    if !changed.is_empty() {
        new.forbidden(format_args!(
            "pod updates may not change fields other than {MUTABLE}; this one changes {}",
            changed.join(", ")
        ));
    }
}

/// The paths of the fields in which two structs differ, leaving aside those in `free`.
pub(super) fn changed_fields(new: Cursor, old: Cursor, free: &[&str]) -> Vec<String> {
    let removed = old.keys().filter(|field| new.value().get(field).is_none());
    let fields = new
        .keys()
        .chain(removed)
        .filter(|field| !free.contains(field) && !new.same_field(old, field));
    fields.map(|field| new.child(field).path()).collect()
}

fn validate_tolerations_kept(new: Cursor, old: Cursor) {
    fn identity(toleration: Cursor<'_>) -> [&str; 4] {
        ["key", "operator", "value", "effect"].map(|field| toleration.get(field).str())
    }
    let kept: HashSet<_> = new.items().map(identity).collect();
    if !old
        .items()
        .all(|toleration| kept.contains(&identity(toleration)))
    {
        new.forbidden("existing toleration can not be modified except its tolerationSeconds");
    }
}

/// While a pod is gated, the choice of nodes may only shrink.
fn validate_narrowing(new: Cursor, old: Cursor) {
    let selector = new.get("nodeSelector");
    if old
        .get("nodeSelector")
        .entries()
        .any(|(key, value)| !selector.key(key).same(value))
    {
        selector
            .invalid("only additions to spec.nodeSelector are allowed (no mutations or deletions)");
    }

    let [terms, old_terms] = [new, old].map(|spec| {
        spec.at("affinity.nodeAffinity")
            .get(REQUIRED)
            .get("nodeSelectorTerms")
    });
    if old_terms.is_set() && terms.len() != old_terms.len() {
        return terms
            .invalid("no additions/deletions to non-empty NodeSelectorTerms list are allowed");
    }

    for (term, old_term) in terms.items().zip(old_terms.items()) {
        let extends = |list| {
            old_term
                .get(list)
                .items()
                .enumerate()
                .all(|(index, old)| old.same(term.get(list).index(index)))
        };
        // An empty term matches no node, so anything added to it would widen the choice.
        if old_term.len() == 0 && term.len() > 0
            || !extends("matchExpressions")
            || !extends("matchFields")
        {
            term.invalid("only additions are allowed (no mutations or deletions)");
        }
    }
}
