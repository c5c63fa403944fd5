//! How finely a value of some type can be owned, and what identifies its parts.

use skiff_schema::{Field, ListType, Opaque, Scalar, Struct, Type};
use skiff_value::{Text, Value};
use smallvec::SmallVec;

use crate::step;

#[derive(Clone, Copy)]
pub(crate) enum Shape<'a> {
    /// Owned and replaced as a whole.
    Atomic,
    Struct(&'a Struct),
    /// Free keys, with values of this type.
    Map(&'a Type),
    /// Undeclared JSON: objects are owned by key, everything else as a whole.
    Deduced,
    /// A list whose items are identified by `keys`, or by their value if there are none.
    Items {
        item: &'a Type,
        keys: &'a [String],
    },
}

/// Why a list item has no identity.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unidentified {
    #[error("an item of a list with keys must be an object")]
    NotAnObject,
    #[error("associative list with keys has an element that omits all key fields {0:?}")]
    NoKey(Vec<String>),
    #[error("an item of a set must be a string, a number or a boolean")]
    NotAScalar,
}

impl<'a> Shape<'a> {
    pub(crate) fn of(ty: &'a Type) -> Self {
        match ty {
            Type::Struct { def, atomic: false } => Shape::Struct(def),
            Type::Map(map) if !map.atomic => Shape::Map(&map.value),
            Type::List(list) => match &list.list_type {
                Some(ListType::Set) => Shape::Items {
                    item: &list.item,
                    keys: &[],
                },
                Some(ListType::Map(keys)) => Shape::Items {
                    item: &list.item,
                    keys,
                },
                Some(ListType::Atomic) | None => Shape::Atomic,
            },
            Type::Opaque(Opaque::Raw) | Type::Scalar(_) | Type::Struct { .. } | Type::Map(_) => {
                Shape::Atomic
            }
            Type::Opaque(_) => Shape::Deduced,
        }
    }

    /// A list without a list type goes by its field's patch strategy.
    pub(crate) fn of_field(field: &'a Field) -> Self {
        match &field.ty {
            Type::List(list) if list.list_type.is_none() && field.patch_merge => Shape::Items {
                item: &list.item,
                keys: field.patch_merge_key.as_slice(),
            },
            ty => Shape::of(ty),
        }
    }

    /// Whether an object of this shape is owned key by key.
    pub(crate) fn has_fields(self) -> bool {
        matches!(self, Shape::Struct(_) | Shape::Map(_) | Shape::Deduced)
    }

    /// The shape of the value under a key.
    pub(crate) fn field(self, name: &str) -> Shape<'a> {
        match self {
            Shape::Struct(def) => def.field(name).map_or(Shape::Deduced, Shape::of_field),
            Shape::Map(value) => Shape::of(value),
            _ => Shape::Deduced,
        }
    }

    /// The shape at the end of a step, and whether that step is a declared field.
    pub(crate) fn follow(self, key: &str) -> (Shape<'a>, bool) {
        match (self, step::field_name(key)) {
            (Shape::Items { item, .. }, None) => (Shape::of(item), false),
            (Shape::Struct(def), Some(name)) => {
                def.field(name).map_or((Shape::Deduced, false), |field| {
                    (Shape::of_field(field), true)
                })
            }
            (_, Some(name)) => (self.field(name), false),
            (_, None) => (Shape::Deduced, false),
        }
    }
}

/// The step that leads to `value` in a list of shape [`Shape::Items`].
pub(crate) fn identify(value: &Value, item: &Type, keys: &[String]) -> Result<Text, Unidentified> {
    if keys.is_empty() {
        let scalar = matches!(value, Value::String(_) | Value::Number(_) | Value::Bool(_));
        return if scalar {
            Ok(step::item(value))
        } else {
            Err(Unidentified::NotAScalar)
        };
    }

    let object = value.as_object().ok_or(Unidentified::NotAnObject)?;
    let mut found: SmallVec<[(&str, &Value); 2]> = keys
        .iter()
        .filter_map(|name| {
            Some((
                name.as_str(),
                object.get(name).or_else(|| key_default(item, name))?,
            ))
        })
        .collect();

    if found.is_empty() {
        return Err(Unidentified::NoKey(keys.to_vec()));
    }
    found.sort_unstable_by_key(|(name, _)| *name);
    Ok(step::keyed(&found))
}

/// A field that is always written defaults to its zero.
fn key_default<'a>(item: &'a Type, name: &str) -> Option<&'a Value> {
    static EMPTY: Value = Value::String(Text::const_new(""));
    static ZERO: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| Value::from(0));
    let field = item.as_struct()?.field(name)?;
    field.default.as_ref().or_else(|| match field.ty {
        _ if field.omit_empty || field.pointer => None,
        Type::Scalar(Scalar::String) => Some(&EMPTY),
        Type::Scalar(Scalar::Int32 | Scalar::Int64) => Some(&ZERO),
        _ => None,
    })
}
