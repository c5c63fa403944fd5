//! The fields that a PodGroup shares with its template.
//!
//! Kubernetes checks these declaratively. So a field that an update leaves alone is not checked,
//! and one that it must not change gets no other finding.

use std::collections::HashSet;

use skiff_meta::names;

use crate::Cursor;

const MAX_USER_PRIORITY: i64 = 1_000_000_000;
pub(super) const MAX_CLAIMS: usize = 4;

pub(super) fn validate(new: Cursor, old: Option<Cursor>) {
    validate_policy(
        new.get("schedulingPolicy"),
        old.map(|old| old.get("schedulingPolicy")),
    );

    fixed(new, old, "resourceClaims", |claims| {
        named_items(claims, MAX_CLAIMS).for_each(validate_claim);
    });
    fixed(new, old, "disruptionMode", |mode| {
        require_one(mode, ["single", "all"]);
    });
    fixed(new, old, "priorityClassName", |name| {
        name.check(names::dns_subdomain);
    });
    fixed(new, old, "priority", |priority| {
        if priority.int() > MAX_USER_PRIORITY {
            priority.invalid(format_args!(
                "must be less than or equal to {MAX_USER_PRIORITY}"
            ));
        }
    });
}

/// An optional field that is checked when it is created, and cannot change.
pub(super) fn fixed(new: Cursor, old: Option<Cursor>, field: &'static str, check: impl Fn(Cursor)) {
    let value = new.get(field);
    match old {
        Some(old) => _ = value.immutable(old.get(field)),
        None if value.is_set() => check(value),
        None => {}
    }
}

/// The items of a list whose names must differ; none if it has too many.
pub(super) fn named_items(list: Cursor<'_>, most: usize) -> impl Iterator<Item = Cursor<'_>> {
    let is_checked = list.at_most(most);
    let mut seen = HashSet::new();
    list.items()
        .filter(move |_| is_checked)
        .inspect(move |item| _ = item.get("name").placed(*item).unique(&mut seen))
}

fn require_one(union: Cursor, members: [&'static str; 2]) {
    let [first, second] = members;
    if union.get(first).is_set() == union.get(second).is_set() {
        union.invalid(format_args!(
            "must specify exactly one of `{first}` and `{second}`"
        ));
    }
}

/// A gang may change its size, but a group never changes its kind of policy.
fn validate_policy(new: Cursor, old: Option<Cursor>) {
    require_one(new, ["basic", "gang"]);

    let gang = new.get("gang");
    if let Some(old) = old {
        new.get("basic").immutable(old.get("basic"));
        if gang.is_set() != old.get("gang").is_set() {
            return gang.invalid("cannot be added or removed");
        }
    }

    let count = gang.get("minCount");
    if gang.is_set() && count.require() && count.int() < 1 {
        count.invalid("must be greater than or equal to 1");
    }
}

fn validate_claim(claim: Cursor) {
    claim.get("name").require_valid(names::dns_label);

    let sources = ["resourceClaimName", "resourceClaimTemplateName"];
    require_one(claim, sources);
    for source in sources.iter().filter_map(|it| claim.get(it).if_set()) {
        source.check(names::dns_subdomain);
    }
}
