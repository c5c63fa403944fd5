//! Which fields differ between two versions of an object.

use std::collections::BTreeMap;

use skiff_schema::Type;
use skiff_value::{Map, Text, Value};
use smallvec::SmallVec;

use crate::field_set::{FieldSet, member, node};
use crate::shape::{Shape, identify};
use crate::step;

#[derive(Default)]
pub(crate) struct Changes {
    /// Added or modified.
    pub(crate) written: FieldSet,
    pub(crate) removed: FieldSet,
}

impl Changes {
    pub(crate) fn between(old: &Value, new: &Value, ty: &Type) -> Changes {
        Changes::below(Some(old), Some(new), Shape::of(ty))
    }

    fn below(old: Option<&Value>, new: Option<&Value>, shape: Shape) -> Changes {
        let mut changes = Changes::default();
        match shape {
            Shape::Atomic => {}
            _ if old.is_none_or(Value::is_null) => {
                changes.written = new.map(|new| parts(new, shape)).unwrap_or_default()
            }
            Shape::Items { item, keys } => {
                changes.compare_items(items(old), items(new), item, keys)
            }
            _ => changes.compare_fields(
                old.and_then(Value::as_object),
                new.and_then(Value::as_object),
                shape,
            ),
        }
        changes
    }

    fn compare_fields(&mut self, old: Option<&Map>, new: Option<&Map>, shape: Shape) {
        // Both maps iterate in key order, so one pass pairs them.
        let mut old = old.into_iter().flatten().peekable();
        for (name, value) in new.into_iter().flatten() {
            while let Some((gone, was)) = old.next_if(|(other, _)| *other < name) {
                self.compare(|| step::field(gone), Some(was), None, shape.field(gone));
            }
            let was = old.next_if(|(other, _)| *other == name).map(|(_, was)| was);
            if was != Some(value) {
                self.compare(|| step::field(name), was, Some(value), shape.field(name));
            }
        }
        for (gone, was) in old {
            self.compare(|| step::field(gone), Some(was), None, shape.field(gone));
        }
    }

    fn compare_items(&mut self, old: &[Value], new: &[Value], item: &Type, keys: &[String]) {
        let mut sides: BTreeMap<Text, [SmallVec<[&Value; 1]>; 2]> = BTreeMap::new();
        for (side, list) in [old, new].into_iter().enumerate() {
            for value in list {
                if let Ok(key) = identify(value, item, keys) {
                    sides.entry(key).or_default()[side].push(value);
                }
            }
        }

        for (key, [old, new]) in sides.into_iter().filter(|(_, [old, new])| old != new) {
            // Items that share a key cannot be told apart, so they count as one value without parts.
            let single_old = single(&old);
            let single_new = single(&new);
            if single_old.is_some() || single_new.is_some() {
                self.compare(|| key.clone(), single_old, single_new, Shape::of(item));
            }
            if new.len() > 1 {
                self.written.insert(key, Value::Object(Map::new()));
            } else if old.len() > 1 {
                self.removed.insert(key, Value::Object(Map::new()));
            }
        }
    }

    /// Records how two unequal values at the end of one step differ.
    fn compare(
        &mut self,
        step: impl Fn() -> Text,
        old: Option<&Value>,
        new: Option<&Value>,
        shape: Shape,
    ) {
        let below = Changes::below(old, new, shape);
        let written = match (old, new) {
            (None, _) => true,
            (_, None) => false,
            (Some(old), Some(new)) => is_replaced(old, new, shape),
        };
        if let Some(written) = node(written, below.written) {
            self.written.insert(step(), written);
        }
        if let Some(removed) = node(new.is_none(), below.removed) {
            self.removed.insert(step(), removed);
        }
    }
}

/// Every field below a value. A create is all of this, so it goes without the comparing.
fn parts(value: &Value, shape: Shape) -> FieldSet {
    let with_room_for_self =
        |count: usize| FieldSet::with_capacity(if count == 0 { 0 } else { count + 1 });

    match (value, shape) {
        (Value::Object(fields), _) if shape.has_fields() => {
            let mut set = with_room_for_self(fields.len());
            for (name, value) in fields {
                let below = if value.is_object() || value.is_array() {
                    parts(value, shape.field(name))
                } else {
                    Map::new()
                };
                set.insert(step::field(name), member(below));
            }
            set
        }
        (Value::Array(items), Shape::Items { item, keys }) => {
            let mut set = with_room_for_self(items.len());
            for (key, value) in items
                .iter()
                .filter_map(|value| Some((identify(value, item, keys).ok()?, value)))
            {
                match set.get_mut(&key) {
                    // Items that share a key count as one value without parts.
                    Some(twin) => *twin = member(Map::new()),
                    None => drop(set.insert(key, member(parts(value, Shape::of(item))))),
                }
            }
            set
        }
        _ => FieldSet::new(),
    }
}

/// Whether the value itself changed, and not only its parts.
fn is_replaced(old: &Value, new: &Value, shape: Shape) -> bool {
    let parts = |value: &Value| match (value, shape) {
        (Value::Null, _) => Some(0),
        (Value::Object(fields), _) if shape.has_fields() => Some(fields.len()),
        (Value::Array(items), Shape::Items { .. }) => Some(items.len()),
        _ => None,
    };
    matches!(
        (parts(old), parts(new)),
        (None, _) | (_, None) | (Some(0), Some(0))
    )
}

fn items(list: Option<&Value>) -> &[Value] {
    list.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn single<'a>(values: &[&'a Value]) -> Option<&'a Value> {
    if let [value] = values {
        Some(value)
    } else {
        None
    }
}
