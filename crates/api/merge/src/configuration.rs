//! An applied configuration: whether it fits the schema, and which fields it claims.

use std::collections::BTreeSet;
use std::fmt;

use skiff_schema::{Scalar, Type, Undeclared};
use skiff_value::Value;

use crate::field_set::{FieldSet, node};
use crate::shape::{Shape, identify};
use crate::step;

/// Further problems in one configuration go unreported.
const MAX_PROBLEMS: usize = 50;

/// What keeps a configuration from being merged, each with its path.
pub(crate) fn problems(configuration: &Value, ty: &Type) -> Vec<String> {
    Checker {
        allows_duplicates: false,
        problems: Vec::new(),
    }
    .run(configuration, ty)
}

/// The same for a whole object. A custom one may predate its schema, or have a set of objects.
pub(crate) fn misfits(object: &Value, ty: &Type) -> Vec<String> {
    let mut checker = Checker {
        allows_duplicates: true,
        problems: Vec::new(),
    };
    let Some(def) = ty.as_struct() else {
        return Vec::new();
    };
    if !def.is_builtin() {
        return checker.run(object, ty);
    }

    // A valid built-in object fits, except that an item may lack its key in a list at the top: a ServiceAccount's secret.
    for (name, list) in object
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| value.is_array())
    {
        if let Some(field) = def
            .field(name)
            .filter(|field| matches!(Shape::of_field(field), Shape::Items { .. }))
        {
            checker.check(
                list,
                &field.ty,
                Shape::of_field(field),
                &format_args!(".{name}"),
            );
        }
    }
    checker.problems
}

struct Checker {
    allows_duplicates: bool,
    problems: Vec<String>,
}

impl Checker {
    fn run(mut self, value: &Value, ty: &Type) -> Vec<String> {
        self.check(value, ty, Shape::of(ty), &"");
        self.problems
    }

    fn report(&mut self, path: &dyn fmt::Display, problem: impl fmt::Display) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(format!("{path}: {problem}"));
        }
    }

    fn check(&mut self, value: &Value, ty: &Type, shape: Shape, path: &dyn fmt::Display) {
        match (ty, value) {
            (_, Value::Null) | (Type::Opaque(_), _) => {}
            (Type::Struct { def, .. }, Value::Object(fields)) => {
                for (name, value) in fields {
                    let path = format_args!("{path}.{name}");
                    match def.field(name) {
                        Some(field) => self.check(value, &field.ty, Shape::of_field(field), &path),
                        None if def.undeclared == Undeclared::Nothing => {
                            self.report(&path, "field not declared in schema");
                        }
                        None => {}
                    }
                }
            }
            (Type::Map(map), Value::Object(fields)) => {
                for (name, value) in fields {
                    self.check(
                        value,
                        &map.value,
                        Shape::of(&map.value),
                        &format_args!("{path}.{name}"),
                    );
                }
            }
            (Type::List(list), Value::Array(items)) => {
                self.check_items(items, &list.item, shape, path)
            }
            (Type::Struct { def, .. }, _) if def.undeclared == Undeclared::Anything => {}
            (Type::Struct { .. } | Type::Map(_), _) => self.report(path, mismatch("map", value)),
            (Type::List(_), _) => self.report(path, mismatch("list", value)),
            (Type::Scalar(scalar), _) => {
                let (fits, expected) = match scalar {
                    Scalar::String | Scalar::Bytes => (value.is_string(), "string"),
                    Scalar::Bool => (value.is_boolean(), "boolean"),
                    Scalar::Int32 | Scalar::Int64 | Scalar::Double => {
                        (value.is_number(), "numeric (int or float)")
                    }
                    _ => (!value.is_object() && !value.is_array(), "any scalar"),
                };
                if !fits {
                    self.report(path, mismatch(expected, value));
                }
            }
        }
    }

    fn check_items(&mut self, items: &[Value], item: &Type, shape: Shape, path: &dyn fmt::Display) {
        let mut seen = BTreeSet::new();
        for (index, value) in items.iter().enumerate() {
            let Shape::Items { keys, .. } = shape else {
                self.check(
                    value,
                    item,
                    Shape::of(item),
                    &format_args!("{path}[{index}]"),
                );
                continue;
            };

            let key = match identify(value, item, keys) {
                Ok(key) => key,
                Err(problem) => {
                    return self.report(path, format_args!("element {index}: {problem}"));
                }
            };

            let shown = fmt::from_fn(|out| out.write_str(&step::display(&key)));
            if !self.allows_duplicates && seen.contains(&key) {
                self.report(path, format_args!("duplicate entries for key {shown}"));
            }
            self.check(value, item, Shape::of(item), &format_args!("{path}{shown}"));
            seen.insert(key);
        }
    }
}

/// Names the JSON type only: the value may be part of a Secret.
fn mismatch(expected: &str, value: &Value) -> String {
    let found = match value {
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "list",
        Value::Object(_) => "map",
    };
    format!("expected {expected}, got {found}")
}

fn is_leaf(value: &Value, shape: Shape) -> bool {
    let is_bare = value.is_null() || value.as_object().is_some_and(|fields| fields.is_empty());
    is_bare || matches!(shape, Shape::Atomic) || (shape.has_fields() && !value.is_object())
}

/// Whether a declared field with this value holds nothing that can be owned, as when it leads only to empty lists.
pub(crate) fn is_hollow(value: &Value, shape: Shape) -> bool {
    !is_leaf(value, shape) && claimed_fields(value, shape).is_empty()
}

/// The fields that a configuration without problems claims. A declared field that only leads to others is not one.
pub(crate) fn claimed_fields(value: &Value, shape: Shape) -> FieldSet {
    let mut set = FieldSet::new();
    match (value, shape) {
        (Value::Object(fields), _) if shape.has_fields() => {
            for (name, value) in fields {
                let key = step::field(name);
                let (shape, declared) = shape.follow(&key);
                set.extend(
                    node(
                        !declared || is_leaf(value, shape),
                        claimed_fields(value, shape),
                    )
                    .map(|node| (key, node)),
                );
            }
        }
        (Value::Array(items), Shape::Items { item, keys }) => {
            for value in items {
                set.extend(
                    identify(value, item, keys)
                        .ok()
                        .zip(node(true, claimed_fields(value, Shape::of(item)))),
                );
            }
        }
        _ => {}
    }

    set
}
