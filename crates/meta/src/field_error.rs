//! What is wrong with one field of an object.

use std::fmt;

use skiff_value::Value;

/// One finding of validation.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldError {
    /// Such as `spec.containers[0].name`.
    pub path: String,
    /// The class of problem, which clients match on.
    pub problem: Problem,
    /// What the field must be, for people.
    pub detail: String,
}

/// Kubernetes' classes of field error, with the offending value where its message shows one.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Problem {
    Required,
    Invalid(Value),
    TypeInvalid(Value),
    NotSupported(Value),
    Duplicate(Value),
    NotFound(Value),
    Forbidden,
    TooLong,
    TooMany(usize),
    Internal,
}

impl FieldError {
    /// A finding at `path`.
    pub fn new(path: impl Into<String>, problem: Problem, detail: impl Into<String>) -> Self {
        Self { path: path.into(), problem, detail: detail.into() }
    }

    /// The `reason` of the matching `Status` cause.
    pub fn reason(&self) -> &'static str {
        match self.problem {
            Problem::Required => "FieldValueRequired",
            Problem::Invalid(_) => "FieldValueInvalid",
            Problem::TypeInvalid(_) => "FieldValueTypeInvalid",
            Problem::NotSupported(_) => "FieldValueNotSupported",
            Problem::Duplicate(_) => "FieldValueDuplicate",
            Problem::NotFound(_) => "FieldValueNotFound",
            Problem::Forbidden => "FieldValueForbidden",
            Problem::TooLong => "FieldValueTooLong",
            Problem::TooMany(_) => "FieldValueTooMany",
            Problem::Internal => "InternalError",
        }
    }

    /// The message without the path.
    pub fn message(&self) -> String {
        let head = match &self.problem {
            Problem::Required => "Required value".into(),
            Problem::Invalid(value) | Problem::TypeInvalid(value) => format!("Invalid value: {value}"),
            Problem::NotSupported(value) => format!("Unsupported value: {value}"),
            Problem::Duplicate(value) => format!("Duplicate value: {value}"),
            Problem::NotFound(value) => format!("Not found: {value}"),
            Problem::Forbidden => "Forbidden".into(),
            Problem::TooLong => "Too long".into(),
            Problem::TooMany(count) => format!("Too many: {count}"),
            Problem::Internal => "Internal error".into(),
        };
        if self.detail.is_empty() { head } else { format!("{head}: {}", self.detail) }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.path, self.message())
    }
}
