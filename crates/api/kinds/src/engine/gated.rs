//! Drops the fields of features that are off, unless the old object already uses the feature.

use std::sync::{Arc, OnceLock};

use skiff_release::{Gate, Release};
use skiff_schema::{Cursor, Editor, Field, Struct, Type};
use skiff_value::Value;

/// A struct of the facts table, one of its fields, and all the gates that the field needs.
pub(crate) struct GatedField(pub &'static str, pub &'static str, pub &'static [Gate]);

/// The fields of one kind that are off.
#[derive(Clone)]
pub(crate) struct GatedFields {
    release: Release,
    corrections: Arc<[&'static [GatedField]]>,
    /// Found at the first write, since most kinds never get one.
    places: OnceLock<Vec<Place>>,
}

/// A field that is off, or that leads to some which are. Lists and maps on the way are passed through.
#[derive(Clone)]
struct Place {
    field: Field,
    off: Option<Gate>,
    below: Vec<Place>,
}

impl GatedFields {
    pub(super) fn of(release: Release, corrections: Arc<[&'static [GatedField]]>) -> Self {
        Self {
            release,
            corrections,
            places: OnceLock::new(),
        }
    }

    /// `ty` must be the same in every call.
    pub(super) fn drop_from(&self, new: &mut Value, old: Option<&Value>, ty: &Type) {
        let places = self.places.get_or_init(|| self.find(ty, &mut Vec::new()));

        let mut unwanted = Vec::new();
        note_used(places, new, &mut unwanted);
        if unwanted.is_empty() {
            return;
        }

        let mut kept = Vec::new();
        note_used(places, old.unwrap_or(&Value::Null), &mut kept);
        unwanted.retain(|gate| !kept.contains(gate));
        clear(places, new, &unwanted);
    }

    /// `outer` has the ids of the structs that `ty` lies in, since some types contain themselves.
    fn find(&self, ty: &Type, outer: &mut Vec<usize>) -> Vec<Place> {
        let def = match ty {
            Type::Struct { def, .. } if !outer.contains(&def.id) => def,
            Type::List(list) => return self.find(&list.item, outer),
            Type::Map(map) => return self.find(&map.value, outer),
            _ => return Vec::new(),
        };

        outer.push(def.id);
        let mut places = Vec::new();
        for field in def.fields() {
            let mut gates = self.gates(def, field).iter().copied();
            let off = gates.find(|gate| !self.release.on(*gate));
            let below = self.find(&field.ty, outer);
            if off.is_some() || !below.is_empty() {
                let field = field.clone();
                places.push(Place { field, off, below });
            }
        }
        outer.pop();
        places
    }

    fn gates<'f>(&self, def: &Struct, field: &'f Field) -> &'f [Gate] {
        let mut corrections = self.corrections.iter().copied().flatten();
        corrections
            .find(|GatedField(owner, name, _)| *name == field.name && *owner == def.name)
            .map_or(&field.gates, |GatedField(.., gates)| gates)
    }
}

/// For a field that Kubernetes drops only in some of the places where its type occurs.
pub(crate) fn drop_unless_used(new: &mut Editor, old: Option<Cursor>, path: &'static str) {
    if !old.is_some_and(|old| old.at(path).is_set()) {
        new.clear(path);
    }
}

/// `value` is a struct, or a list of them.
fn note_used(places: &[Place], value: &Value, used: &mut Vec<Gate>) {
    if let Value::Array(items) = value {
        return items.iter().for_each(|item| note_used(places, item, used));
    }

    for place in places {
        let Some(child) = value.get(&*place.field.name).filter(|it| !it.is_null()) else {
            continue;
        };

        // Go writes a struct that is no pointer even when nothing in it is set.
        let is_set = || place.field.pointer || *child != skiff_schema::empty(&place.field.ty);
        if let Some(gate) = place.off.filter(|gate| !used.contains(gate) && is_set()) {
            used.push(gate);
        }

        match (&place.field.ty, child) {
            (Type::Map(_), Value::Object(entries)) => entries
                .values()
                .for_each(|entry| note_used(&place.below, entry, used)),
            _ => note_used(&place.below, child, used),
        }
    }
}

fn clear(places: &[Place], value: &mut Value, unwanted: &[Gate]) {
    let object = match value {
        Value::Array(items) => {
            return items.iter_mut().for_each(|it| clear(places, it, unwanted));
        }
        Value::Object(object) => object,
        _ => return,
    };

    for Place { field, off, below } in places {
        let is_unwanted = off.is_some_and(|gate| unwanted.contains(&gate));
        match (&field.ty, object.get_mut(&field.name)) {
            (_, None) => {}
            _ if is_unwanted => skiff_schema::set_field(object, field, Value::Null),
            (Type::Map(_), Some(Value::Object(entries))) => entries
                .into_iter()
                .for_each(|(_, entry)| clear(below, entry, unwanted)),
            (_, Some(child)) => clear(below, child, unwanted),
        }
    }
}
