//! Applies defaults by type, wherever in an object that type occurs.

use skiff_release::Release;
use skiff_schema::{Editor, Type, is_zero};
use skiff_value::Value;

use super::types::builtin;

/// One default of one struct type, which is named as in the facts table.
pub(crate) enum Defaulter {
    /// The type, a field, and the JSON that the field gets when it is unset.
    Value(&'static str, &'static str, &'static str),
    /// The type and a function, for defaults that depend on other fields.
    Rule(&'static str, fn(&mut Editor)),
    /// The same for defaults that differ between releases.
    ByRelease(&'static str, fn(&mut Editor, Release)),
}

enum Compiled {
    Value(&'static str, Value),
    Rule(fn(&mut Editor)),
    ByRelease(fn(&mut Editor, Release)),
}

/// Defaulters, ready to be applied.
pub(crate) struct Defaults {
    /// By struct id, in the order given.
    by_struct: Vec<Vec<Compiled>>,
}

impl Defaults {
    pub(crate) fn new<'d>(defaulters: impl IntoIterator<Item = &'d Defaulter>) -> Self {
        let mut by_struct = Vec::new();
        by_struct.resize_with(skiff_schema::builtin_structs().len(), Vec::new);

        for defaulter in defaulters {
            let (name, compiled) = match *defaulter {
                Defaulter::Value(name, field, json) => {
                    let value = serde_json::from_str(json).expect("defaults are written as JSON");
                    (name, Compiled::Value(field, value))
                }
                Defaulter::Rule(name, rule) => (name, Compiled::Rule(rule)),
                Defaulter::ByRelease(name, rule) => (name, Compiled::ByRelease(rule)),
            };
            by_struct[builtin(name).as_struct().map_or(0, |def| def.id)].push(compiled);
        }
        Self { by_struct }
    }

    /// Fills in the defaults of a canonical value, each struct before the structs inside it. Applying them again changes
    /// nothing.
    pub(crate) fn apply(&self, value: &mut Value, ty: &Type, release: Release) {
        match ty {
            Type::Struct { def, .. } if value.is_object() => {
                for defaulter in self.by_struct.get(def.id).into_iter().flatten() {
                    match defaulter {
                        Compiled::Value(field, default) if is_zero(&value[field]) => {
                            Editor::new(value, ty).default(field, default.clone())
                        }
                        Compiled::Value(..) => {}
                        Compiled::Rule(rule) => rule(&mut Editor::new(value, ty)),
                        Compiled::ByRelease(rule) => rule(&mut Editor::new(value, ty), release),
                    }
                }

                let Value::Object(object) = value else { return };
                for (field, default) in def.defaults() {
                    if object
                        .get(&field.name)
                        .is_none_or(|present| present.is_null() || !field.pointer && *present == "")
                    {
                        skiff_schema::set_field(object, field, default.clone());
                    }
                }

                let could_hold_structs = |child: &Value| {
                    child.is_object() || child[0].is_object() || child[0].is_array()
                };
                for (name, child) in object
                    .iter_mut()
                    .filter(|(_, child)| could_hold_structs(child))
                {
                    if let Some(field) = def.field(name) {
                        self.apply(child, &field.ty, release);
                    }
                }
            }
            Type::List(list) => value
                .as_array_mut()
                .into_iter()
                .flatten()
                .for_each(|item| self.apply(item, &list.item, release)),
            Type::Map(map) if !matches!(map.value, Type::Scalar(_)) => value
                .as_object_mut()
                .into_iter()
                .flatten()
                .for_each(|entry| self.apply(entry.1, &map.value, release)),
            _ => {}
        }
    }
}
