//! A value of the wrong JSON type, told in the words of Go's decoder, which clients match on.

use std::fmt;

use skiff_value::Value;

use crate::{DecodeError, FieldPath, Scalar, Struct, Type};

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

impl Mismatch {
    /// A whole document that is not of the Go type `wanted`.
    pub fn new(value: &Value, wanted: impl Into<String>) -> Self {
        let found = match value {
            Value::Number(_) => "number",
            Value::Null => "null",
            Value::Bool(_) => "bool",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };

        Self {
            found: found.into(),
            wanted: wanted.into(),
            owner: String::new(),
            fields: Vec::new(),
            path: String::new(),
        }
    }
}

impl DecodeError {
    pub(crate) fn mismatch(value: &Value, ty: &Type, path: &FieldPath) -> Self {
        let mut mismatch = Mismatch {
            path: path.to_string(),
            ..Mismatch::new(value, describe(ty))
        };
        if let (Value::Number(number), Type::Scalar(Scalar::Int32 | Scalar::Int64)) = (value, ty) {
            mismatch.found = format!("number {number}");
        }
        Self::Mismatch(Box::new(mismatch))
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
        let Self {
            found,
            wanted,
            owner,
            fields,
            path,
        } = self;
        let fields = fields
            .iter()
            .rev()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(".");
        let target = if fields.is_empty() {
            "value".into()
        } else {
            format!("struct field {owner}.{fields}")
        };

        write!(
            out,
            "json: cannot unmarshal {found} into Go {target} of type {wanted}"
        )?;
        if *path == fields {
            Ok(())
        } else {
            write!(out, " (at {path})")
        }
    }
}

fn describe(ty: &Type) -> String {
    match ty {
        Type::Scalar(scalar) => format!("{scalar:?}").to_lowercase(),
        Type::Struct { def, .. } => def
            .name
            .split_once('.')
            .map_or(&*def.name, |parts| parts.1)
            .into(),
        Type::List(list) => format!("[]{}", describe(&list.item)),
        Type::Map(map) => format!("map[string]{}", describe(&map.value)),
        Type::Opaque(opaque) => format!("{opaque:?}"),
    }
}
