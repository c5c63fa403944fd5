//! A value of the wrong JSON type, told in the words of Go's decoder, which clients match on.

use std::fmt;

use skiff_value::Value;

use crate::{DecodeError, Scalar, Struct, Trail, Type};

/// A value that has the wrong JSON type, or does not fit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Mismatch {
    found: String,
    wanted: String,
    /// The innermost struct around the value.
    owner: String,
    /// The fields that lead to the value, innermost first. Go leaves out keys and indexes.
    fields: Vec<String>,
    path: String,
}

impl DecodeError {
    pub(crate) fn mismatch(value: &Value, ty: &Type, trail: &Trail) -> Self {
        let found = match (value, ty) {
            (Value::Number(number), Type::Scalar(Scalar::Int32 | Scalar::Int64)) => format!("number {number}"),
            (Value::Number(_), _) => "number".into(),
            (Value::Null, _) => "null".into(),
            (Value::Bool(_), _) => "bool".into(),
            (Value::String(_), _) => "string".into(),
            (Value::Array(_), _) => "array".into(),
            (Value::Object(_), _) => "object".into(),
        };

        let path = trail.to_string();
        Self::Mismatch(Box::new(Mismatch {
            found,
            wanted: describe(ty),
            owner: String::new(),
            fields: Vec::new(),
            path,
        }))
    }

    /// Notes a field that the error passes on its way out.
    #[cold]
    pub(crate) fn within(mut self, owner: &Struct, field: &str) -> Self {
        if let Self::Mismatch(mismatch) = &mut self {
            if mismatch.fields.is_empty() {
                mismatch.owner = owner.name.rsplit('.').next().unwrap_or_default().into();
            }
            mismatch.fields.push(field.into());
        }
        self
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { found, wanted, owner, fields, path } = self;
        let fields = fields.iter().rev().map(String::as_str).collect::<Vec<_>>().join(".");
        let target = if fields.is_empty() { "value".into() } else { format!("struct field {owner}.{fields}") };

        write!(out, "json: cannot unmarshal {found} into Go {target} of type {wanted}")?;
        if *path == fields { Ok(()) } else { write!(out, " (at {path})") }
    }
}

fn describe(ty: &Type) -> String {
    match ty {
        Type::Scalar(scalar) => format!("{scalar:?}").to_lowercase(),
        Type::Struct { def, .. } => def.name.split_once('.').map_or(&*def.name, |parts| parts.1).into(),
        Type::List(list) => format!("[]{}", describe(&list.item)),
        Type::Map(map) => format!("map[string]{}", describe(&map.value)),
        Type::Opaque(opaque) => format!("{opaque:?}"),
    }
}
