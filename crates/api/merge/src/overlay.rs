//! Lays an applied configuration over the live object. Nothing is removed here.

use std::collections::BTreeMap;

use skiff_schema::Type;
use skiff_value::{Text, Value};

use crate::shape::{Shape, identify};

pub(crate) fn overlay(live: &mut Value, applied: Value, shape: Shape) {
    match (live, applied, shape) {
        (Value::Object(live), Value::Object(applied), _) if shape.has_fields() => {
            for (name, value) in applied {
                match live.get_mut(&name) {
                    Some(slot) => overlay(slot, value, shape.field(&name)),
                    None => drop(live.insert(name, value)),
                }
            }
        }
        (Value::Array(live), Value::Array(applied), Shape::Items { item, keys }) => {
            *live = overlay_items(std::mem::take(live), applied, item, keys);
        }
        // A null says nothing about parts, which others may own.
        (Value::Object(live), Value::Null, _) if shape.has_fields() && !live.is_empty() => {}
        (Value::Array(live), Value::Null, Shape::Items { .. }) if !live.is_empty() => {}
        (live, applied, _) => *live = applied,
    }
}

/// Applied items come out in the applied order. The others keep theirs, and stay ahead of the next shared item
/// that is still in its turn.
fn overlay_items(
    live: Vec<Value>,
    applied: Vec<Value>,
    item: &Type,
    keys: &[String],
) -> Vec<Value> {
    let positions: BTreeMap<Text, usize> = applied
        .iter()
        .enumerate()
        .filter_map(|(at, value)| Some((identify(value, item, keys).ok()?, at)))
        .collect();
    let position = |value: &Value| positions.get(&identify(value, item, keys).ok()?).copied();

    // For each applied position that the live list has too, the live item; null if it has several.
    let mut shared: BTreeMap<usize, Value> = BTreeMap::new();
    let mut layout = Vec::with_capacity(live.len());
    for value in live {
        match position(&value) {
            Some(at) => {
                shared
                    .entry(at)
                    .and_modify(|twin| *twin = Value::Null)
                    .or_insert(value);
                layout.push(Ok(at));
            }
            None => layout.push(Err(value)),
        }
    }

    let mut merged = Vec::with_capacity(layout.len().max(applied.len()));
    let mut applied = applied.into_iter().enumerate().peekable();
    let combine = |shared: &mut BTreeMap<usize, Value>, (at, value)| {
        let mut base = shared.remove(&at).unwrap_or_default();
        overlay(&mut base, value, Shape::of(item));
        base
    };

    for place in layout {
        match place {
            Err(unshared) => merged.push(unshared),
            Ok(at) if shared.keys().next() == Some(&at) => {
                while let Some(next) = applied.next_if(|(next, _)| *next <= at) {
                    merged.push(combine(&mut shared, next));
                }
            }
            Ok(_) => {}
        }
    }

    merged.extend(applied.map(|next| combine(&mut shared, next)));
    merged
}
