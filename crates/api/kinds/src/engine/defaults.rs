//! Applies defaults by type, wherever in an object that type occurs.

use std::sync::LazyLock;

use skiff_schema::{Editor, Type, is_zero};
use skiff_value::Value;

/// One default of one struct type, which is named as in the facts table.
pub(crate) enum Defaulter {
    /// The type, a field, and the JSON that the field gets when it is unset.
    Value(&'static str, &'static str, &'static str),
    /// The type and a function, for defaults that depend on other fields.
    Rule(&'static str, fn(&mut Editor)),
}

enum Compiled {
    Value(&'static str, Value),
    Rule(fn(&mut Editor)),
}

/// By struct id, in the order given.
static DEFAULTERS: LazyLock<Vec<Vec<Compiled>>> = LazyLock::new(|| {
    let mut table: Vec<_> = skiff_schema::builtin_structs()
        .map(|_| Vec::new())
        .collect();
    for defaulter in crate::FAMILIES
        .iter()
        .flat_map(|family| family.defaults)
        .copied()
        .flatten()
    {
        let (name, compiled) = match *defaulter {
            Defaulter::Value(name, field, json) => (
                name,
                Compiled::Value(
                    field,
                    serde_json::from_str(json).expect("defaults are written as JSON"),
                ),
            ),
            Defaulter::Rule(name, rule) => (name, Compiled::Rule(rule)),
        };
        table[crate::builtin(name).as_struct().map_or(0, |def| def.id)].push(compiled);
    }
    table
});

/// Fills in the defaults of a canonical value, each struct before the structs inside it. Applying them again changes
/// nothing.
pub fn apply_defaults(value: &mut Value, ty: &Type) {
    match ty {
        Type::Struct { def, .. } if value.is_object() => {
            for defaulter in DEFAULTERS.get(def.id).into_iter().flatten() {
                match defaulter {
                    Compiled::Value(field, default) if is_zero(&value[field]) => {
                        Editor::new(value, ty).default(field, default.clone())
                    }
                    Compiled::Value(..) => {}
                    Compiled::Rule(rule) => rule(&mut Editor::new(value, ty)),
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

            let could_hold_structs =
                |child: &Value| child.is_object() || child[0].is_object() || child[0].is_array();
            for (name, child) in object
                .iter_mut()
                .filter(|(_, child)| could_hold_structs(child))
            {
                if let Some(field) = def.field(name) {
                    apply_defaults(child, &field.ty);
                }
            }
        }
        Type::List(list) => value
            .as_array_mut()
            .into_iter()
            .flatten()
            .for_each(|item| apply_defaults(item, &list.item)),
        Type::Map(map) if !matches!(map.value, Type::Scalar(_)) => value
            .as_object_mut()
            .into_iter()
            .flatten()
            .for_each(|entry| apply_defaults(entry.1, &map.value)),
        _ => {}
    }
}
