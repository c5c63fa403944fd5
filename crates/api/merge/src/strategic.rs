//! Strategic merge patch: objects and their directives. Lists are in `strategic_list`.

use std::collections::HashSet;

use skiff_schema::Type;
use skiff_value::{Map, Text, Value};

use crate::error::PatchError;
use crate::strategic_list::ListRules;

pub(crate) const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const SET_ORDER: &str = "$setElementOrder";
const DELETE_ITEMS: &str = "$deleteFromPrimitiveList";

type Object = Map;

/// Applies a strategic merge patch. After an error, `object` may be partly patched.
pub fn strategic_merge_patch(
    object: &mut Value,
    patch: Value,
    ty: &Type,
) -> Result<(), PatchError> {
    match (object, patch) {
        (Value::Object(object), Value::Object(patch)) => merge_object(object, patch, ty),
        (_, Value::Null) => Ok(()),
        _ => Err(PatchError::Malformed(
            "a strategic merge patch must be a JSON object".to_owned(),
        )),
    }
}

pub(crate) fn merge_object(
    object: &mut Object,
    mut patch: Object,
    ty: &Type,
) -> Result<(), PatchError> {
    if let Some(directive) = patch.remove(DIRECTIVE) {
        *object = match directive.as_str() {
            Some("replace") => patch,
            Some("delete") => Map::new(),
            _ => return Err(unknown_directive(&directive)),
        };
        return Ok(());
    }

    if let Some(keys) = patch.remove(RETAIN_KEYS) {
        retain_keys(object, &patch, &keys)?;
    }

    let orders: Vec<Text> = patch
        .keys()
        .filter(|key| key.starts_with(SET_ORDER))
        .cloned()
        .collect();
    for key in orders {
        let order = patch.remove(&key).unwrap_or_default();
        let name = list_name(&key, SET_ORDER)?;
        merge_ordered(object, name, patch.remove(name), order, ty)?;
    }

    for (key, value) in patch {
        if key.starts_with(DELETE_ITEMS) {
            delete_items(object, list_name(&key, DELETE_ITEMS)?, value, ty)?;
        } else {
            merge_field(object, key, value, ty)?;
        }
    }
    Ok(())
}

pub(crate) fn unknown_directive(directive: &Value) -> PatchError {
    PatchError::Unmergeable(format!("unknown patch type: {directive}"))
}

fn merge_field(object: &mut Object, name: Text, patch: Value, ty: &Type) -> Result<(), PatchError> {
    match (object.get_mut(&name), patch) {
        (Some(Value::Object(inner)), Value::Object(patch)) => {
            if ty
                .as_struct()
                .and_then(|def| def.field(&name))
                .is_some_and(|field| field.patch_replace)
            {
                *inner = patch;
            } else {
                merge_object(
                    inner,
                    patch,
                    ty.child(&name).ok_or_else(|| undeclared(&name))?,
                )?;
            }
        }
        (Some(Value::Array(items)), Value::Array(patch)) => {
            ListRules::of(ty, &name)
                .ok_or_else(|| undeclared(&name))?
                .merge(items, patch)?;
        }
        (_, mut patch) => {
            if !patch.is_null() && clean(&mut patch) {
                object.insert(name, patch);
            } else {
                object.remove(&name);
            }
        }
    }
    Ok(())
}

fn undeclared(name: &str) -> PatchError {
    PatchError::Unmergeable(format!(
        "cannot merge into {name:?}: the schema declares no such object or list"
    ))
}

/// Readies a part of the patch that has nothing to merge with: nulls go, and so does whatever carries a directive.
/// Returns whether the value itself stays.
fn clean(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) if fields.contains_key(DIRECTIVE) => return false,
        Value::Object(fields) => fields.retain(|_, value| !value.is_null() && clean(value)),
        Value::Array(items) => items.retain_mut(clean),
        _ => {}
    }
    true
}

fn list_name<'a>(key: &'a str, directive: &str) -> Result<&'a str, PatchError> {
    let name = key
        .strip_prefix(directive)
        .and_then(|rest| rest.strip_prefix('/'));
    name.ok_or_else(|| {
        PatchError::Malformed(format!("{key:?} must have the form {directive}/LIST"))
    })
}

fn retain_keys(object: &mut Object, patch: &Object, keys: &Value) -> Result<(), PatchError> {
    let keys = keys
        .as_array()
        .ok_or_else(|| PatchError::Malformed(format!("{RETAIN_KEYS} must be a list")))?;
    let keys: HashSet<&str> = keys.iter().filter_map(Value::as_str).collect();
    let is_set = |key: &str, value: &Value| {
        !value.is_null() && !key.starts_with(SET_ORDER) && !key.starts_with(DELETE_ITEMS)
    };
    if let Some((key, _)) = patch
        .iter()
        .find(|(key, value)| is_set(key, value) && !keys.contains(key.as_str()))
    {
        return Err(PatchError::Malformed(format!(
            "the patch sets {key:?}, which {RETAIN_KEYS} does not list"
        )));
    }

    object.retain(|key, _| keys.contains(key.as_str()));
    Ok(())
}

fn merge_ordered(
    object: &mut Object,
    name: &str,
    patch: Option<Value>,
    order: Value,
    ty: &Type,
) -> Result<(), PatchError> {
    let list = |value| match value {
        Value::Array(items) => Ok(items),
        _ => Err(PatchError::Unmergeable(format!(
            "{SET_ORDER}/{name} and {name} must be lists"
        ))),
    };
    let order = list(order)?;
    let items = object.remove(name).map(list).transpose()?;
    let patch = patch.map(list).transpose()?;

    let rules = ListRules::of(ty, name).ok_or_else(|| undeclared(name))?;
    let merged = match (items, patch) {
        (None, None) => return Ok(()),
        (Some(items), patch) => rules.merge_in_order(items, patch, &order)?,
        (None, Some(mut patch)) => {
            rules.check_order(&patch, &order)?;
            patch.retain_mut(clean);
            rules.merge_in_order(patch, None, &order)?
        }
    };
    object.insert(name.into(), Value::Array(merged));
    Ok(())
}

fn delete_items(
    object: &mut Object,
    name: &str,
    unwanted: Value,
    ty: &Type,
) -> Result<(), PatchError> {
    match (object.get_mut(name), unwanted) {
        (Some(Value::Array(items)), Value::Array(unwanted)) => {
            ListRules::of(ty, name)
                .ok_or_else(|| undeclared(name))?
                .delete(items, &unwanted)?;
        }
        (_, Value::Null) => drop(object.remove(name)),
        _ => {}
    }
    Ok(())
}
