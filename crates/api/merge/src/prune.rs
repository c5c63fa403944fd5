//! Removes what an applier applied last time and nobody owns any more.

use std::collections::BTreeSet;

use skiff_schema::Type;
use skiff_value::Value;

use crate::changes::Changes;
use crate::configuration::is_hollow;
use crate::field_set::{self, FieldSet, edit_children};
use crate::managers::Manager;
use crate::shape::{Shape, identify};
use crate::step;
use crate::writer::Writer;

/// `owners` includes the applier with its new fields. If a version is no longer served, nothing is removed.
pub(crate) fn prune(object: &mut Value, last: &Manager, owners: &[&Manager], writer: &Writer) {
    let still_owned = |owner: &&Manager| {
        owner.api_version == last.api_version && field_set::is_subset(&last.fields, &owner.fields)
    };
    if owners.iter().any(still_owned) {
        return;
    }

    if owners
        .iter()
        .all(|owner| owner.api_version == last.api_version)
    {
        let abandoned = unowned(
            with_declared_parents(&last.fields, writer.ty),
            owners,
            &last.api_version,
            writer.ty,
        );
        remove(object, &abandoned, Shape::of(writer.ty));
    } else if let Some(pruned) = prune_across_versions(object, last, owners, writer) {
        *object = pruned;
    }
}

/// A field has another path in each version, so its removal is tried out, and each version's owners may veto it.
fn prune_across_versions(
    object: &Value,
    last: &Manager,
    owners: &[&Manager],
    writer: &Writer,
) -> Option<Value> {
    let without = |whole: &Value, fields: &FieldSet, ty: &Type| {
        let mut rest = whole.clone();
        remove(&mut rest, fields, Shape::of(ty));
        rest
    };
    let convert = |object: Value, from: &str, to: &str| match from == to {
        true => Some(object),
        false => writer
            .convert(&object, from, to)
            .map(|(object, _)| object.into_owned()),
    };

    let home = last.api_version.as_str();
    let (whole, home_type) = writer.convert(object, writer.api_version, home)?;
    let candidates = with_declared_parents(&last.fields, home_type);
    let mut trial = (
        without(
            &whole,
            &unowned(candidates.clone(), owners, home, home_type),
            home_type,
        ),
        home,
    );

    let versions: BTreeSet<&str> = owners
        .iter()
        .map(|owner| owner.api_version.as_str())
        .collect();
    for version in versions.into_iter().filter(|version| *version != home) {
        let Some((whole, ty)) = writer.convert(object, writer.api_version, version) else {
            continue;
        };
        let gone = lost(&whole, &convert(trial.0, trial.1, version)?, ty);
        trial = (
            without(&whole, &unowned(gone, owners, version, ty), ty),
            version,
        );
    }

    let gone = lost(&whole, &convert(trial.0, trial.1, home)?, home_type);
    convert(
        without(
            &whole,
            &field_set::intersection(&gone, &candidates),
            home_type,
        ),
        home,
        writer.api_version,
    )
}

/// As in Kubernetes, a field is not lost if the conversion put a default in its place. It then keeps its value.
fn lost(whole: &Value, rest: &Value, ty: &Type) -> FieldSet {
    Changes::between(whole, rest, ty).removed
}

fn unowned(mut fields: FieldSet, owners: &[&Manager], version: &str, ty: &Type) -> FieldSet {
    for owner in owners.iter().filter(|owner| owner.api_version == version) {
        field_set::subtract(&mut fields, &with_declared_parents(&owner.fields, ty));
    }
    fields
}

/// Whoever owns something in a declared field holds that field too. It goes, defaults and all, with the last of them.
fn with_declared_parents(fields: &FieldSet, ty: &Type) -> FieldSet {
    fn mark(set: &mut FieldSet, shape: Shape) {
        edit_children(set, |key, member, below| {
            let (shape, declared) = shape.follow(key);
            mark(below, shape);
            member || declared
        });
    }
    let mut fields = fields.clone();
    mark(&mut fields, Shape::of(ty));
    fields
}

/// Removes the members of `set`. A map or list that this empties becomes null.
fn remove(value: &mut Value, set: &FieldSet, shape: Shape) {
    let keep = |key: &str, value: &mut Value, (shape, declared)| match field_set::child(set, key) {
        Some(node) if field_set::is_member(node) => declared && is_hollow(value, shape),
        Some(node) => {
            remove(value, node, shape);
            true
        }
        None => true,
    };

    let emptied = match (&mut *value, shape) {
        (Value::Object(fields), _) if shape.has_fields() && !fields.is_empty() => {
            fields.retain(|name, value| {
                let key = step::field(name);
                keep(&key, value, shape.follow(&key))
            });
            fields.is_empty()
        }
        (Value::Array(items), Shape::Items { item, keys }) if !items.is_empty() => {
            items.retain_mut(|value| {
                identify(value, item, keys)
                    .map_or(true, |key| keep(&key, value, (Shape::of(item), false)))
            });
            items.is_empty()
        }
        _ => false,
    };

    if emptied {
        *value = Value::Null;
    }
}
