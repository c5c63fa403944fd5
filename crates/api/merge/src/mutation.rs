//! Merges the apply configuration of a MutatingAdmissionPolicy into an object. No manager owns the result.

use std::fmt;

use skiff_schema::Type;
use skiff_value::Value;

use crate::configuration::{misfits, problems};
use crate::error::list_problems;
use crate::overlay::overlay;
use crate::shape::Shape;

/// Further atomic parts of one configuration go unreported.
const MAX_ATOMIC_PARTS: usize = 50;

/// A configuration that cannot be merged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MutationError {
    /// It does not fit the schema.
    #[error("failed to convert patch object to typed object: {}", list_problems(.0))]
    Configuration(Vec<String>),
    /// It sets these parts, which would be replaced as a whole and lose what it leaves out.
    #[error("invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {}", .0.join(", "))]
    Atomic(Vec<String>),
    /// The object does not fit the schema.
    #[error("failed to convert original object to typed object: {}", list_problems(.0))]
    Object(Vec<String>),
}

/// Whether the object may have two items with one key, as a container's `env` can.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Duplicates {
    Allowed,
    Refused,
}

/// Lays a partial object over `object`, as server-side apply would, and removes nothing.
pub fn merge_configuration(
    object: &mut Value,
    configuration: Value,
    ty: &Type,
    duplicates: Duplicates,
) -> Result<(), MutationError> {
    let refuse_any = |found: Vec<String>, error: fn(Vec<String>) -> MutationError| {
        if found.is_empty() {
            Ok(())
        } else {
            Err(error(found))
        }
    };
    refuse_any(problems(&configuration, ty), MutationError::Configuration)?;

    let mut atomic = Vec::new();
    find_atomic(&configuration, ty, Shape::of(ty), &"", &mut atomic);
    refuse_any(atomic, MutationError::Atomic)?;

    let unfit = match duplicates {
        Duplicates::Allowed => misfits(object, ty),
        Duplicates::Refused => problems(object, ty),
    };
    refuse_any(unfit, MutationError::Object)?;

    overlay(object, configuration, Shape::of(ty));
    Ok(())
}

/// Like Kubernetes, this follows declared fields and items, but not the free keys of a map.
fn find_atomic(
    value: &Value,
    ty: &Type,
    shape: Shape,
    path: &dyn fmt::Display,
    found: &mut Vec<String>,
) {
    let is_atomic = match value {
        Value::Object(_) => !shape.has_fields(),
        Value::Array(_) => !matches!(shape, Shape::Items { .. }),
        _ => return,
    };
    if is_atomic && found.len() < MAX_ATOMIC_PARTS {
        found.push(path.to_string());
    }

    match (value, ty) {
        (Value::Object(fields), Type::Struct { def, .. }) => {
            for (name, value) in fields {
                if let Some(field) = def.field(name) {
                    find_atomic(
                        value,
                        &field.ty,
                        Shape::of_field(field),
                        &format_args!("{path}.{name}"),
                        found,
                    );
                }
            }
        }
        (Value::Array(items), Type::List(list)) => {
            for (index, item) in items.iter().enumerate() {
                find_atomic(
                    item,
                    &list.item,
                    Shape::of(&list.item),
                    &format_args!("{path}[{index}]"),
                    found,
                );
            }
        }
        _ => {}
    }
}
