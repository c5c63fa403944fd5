//! What decoding does to a custom object: pruning, dropping nulls, and canonical metadata.

use skiff_schema::{DecodeError, FieldPath, Findings, Opaque, Type};
use skiff_value::{Map, Value};

use crate::node::{Node, is_resource_field};
use crate::typing::object_meta;

pub(crate) fn conform(
    root: &Node,
    object: &mut Value,
    findings: &mut Findings,
) -> Result<(), DecodeError> {
    conform_root(object, findings)?;
    prune(root, object, &mut |at| findings.unknown(at));
    drop_nulls(root, object);
    conform_embedded(root, object, &FieldPath::Root, findings)
}

/// The part that needs no schema.
pub(crate) fn conform_root(object: &mut Value, findings: &mut Findings) -> Result<(), DecodeError> {
    // This bounds the depth.
    skiff_schema::canonicalize(object, &Type::Opaque(Opaque::Json))?;
    let Value::Object(fields) = object else {
        return Err(DecodeError::Json(
            "a custom object must be a JSON object".into(),
        ));
    };

    if !fields.contains_key("metadata") {
        fields.insert("metadata".into(), Value::Null);
    }
    conform_resource(fields, &FieldPath::Root, findings)?;
    respell_numbers(object);
    Ok(())
}

/// Kubernetes holds a number as a 64-bit integer if it can, and else as a double.
fn respell_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(respell_numbers),
        Value::Object(fields) => fields.values_mut().for_each(respell_numbers),
        Value::Number(number) if number.is_u64() && !number.is_i64() => {
            *value = number.as_f64().into()
        }
        _ => skiff_schema::json::make_floats_whole(value),
    }
}

/// A default may hold unknown fields in embedded metadata, which objects must not get.
pub(crate) fn conform_default(node: &Node, default: &mut Value) {
    respell_numbers(default);
    // A malformed default is refused when the definition is written.
    let _ = conform_embedded(node, default, &FieldPath::Root, &mut Findings::default());
}

fn conform_embedded(
    node: &Node,
    value: &mut Value,
    at: &FieldPath,
    findings: &mut Findings,
) -> Result<(), DecodeError> {
    match (value, &node.items) {
        _ if !node.holds.resources => Ok(()),
        (Value::Object(fields), _) => {
            if node.embedded {
                conform_resource(fields, at, findings)?;
            }
            fields.iter_mut().try_for_each(|(name, value)| {
                node.entry(name).map_or(Ok(()), |entry| {
                    conform_embedded(entry, value, &node.step(at, name), findings)
                })
            })
        }
        (Value::Array(items), Some(node)) => {
            let mut items = items.iter_mut().enumerate();
            items.try_for_each(|(index, item)| {
                conform_embedded(node, item, &FieldPath::Index(at, index), findings)
            })
        }
        _ => Ok(()),
    }
}

/// Brings the fields that every resource has to canonical form.
pub(crate) fn conform_resource(
    fields: &mut Map,
    at: &FieldPath,
    findings: &mut Findings,
) -> Result<(), DecodeError> {
    for name in ["apiVersion", "kind"] {
        if fields.get(name).is_some_and(|value| !value.is_string()) {
            let path = FieldPath::Key(at, name).to_string();
            return Err(DecodeError::Malformed {
                path,
                why: "must be a string".into(),
            });
        }
    }

    let Some(metadata) = fields.get_mut("metadata") else {
        return Ok(());
    };
    skiff_schema::conform_at(
        metadata,
        object_meta(),
        &FieldPath::Key(at, "metadata"),
        findings,
    )
}

/// Removes what the schema neither declares nor preserves.
pub(crate) fn prune(node: &Node, value: &mut Value, unknown: &mut dyn FnMut(&FieldPath)) {
    prune_at(Some(node), value, false, &FieldPath::Root, unknown);
}

/// A list that preserves unknown fields does so for its items.
fn prune_at(
    node: Option<&Node>,
    value: &mut Value,
    preserves: bool,
    at: &FieldPath,
    unknown: &mut dyn FnMut(&FieldPath),
) {
    let preserves = preserves || node.is_some_and(|node| node.preserves);
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            let at = FieldPath::Key(at, name);
            match node.map(|node| (node, node.entry(name))) {
                Some((node, _)) if node.is_resource && is_resource_field(name) => {}
                Some((node, entry)) if entry.is_some() || node.allows_others.is_some() => {
                    prune_at(entry, value, false, &at, unknown);
                }
                _ if preserves => {}
                _ => {
                    unknown(&at);
                    return false;
                }
            }

            true
        }),
        Value::Array(items) => {
            let node = node.and_then(|node| node.items.as_deref());
            for (index, item) in items
                .iter_mut()
                .enumerate()
                .filter(|_| node.is_some() || !preserves)
            {
                prune_at(node, item, preserves, &FieldPath::Index(at, index), unknown);
            }
        }
        _ => {}
    }
}

fn drop_nulls(node: &Node, value: &mut Value) {
    match (value, &node.items) {
        (Value::Object(fields), _) => fields.retain(|name, value| {
            let Some(entry) = node.entry(name) else {
                return true;
            };
            drop_nulls(entry, value);
            !value.is_null() || entry.nullable || entry.default_value().is_some()
        }),
        (Value::Array(items), Some(node)) => {
            items.iter_mut().for_each(|item| drop_nulls(node, item))
        }
        _ => {}
    }
}
