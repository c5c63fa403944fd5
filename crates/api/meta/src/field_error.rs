//! What is wrong with one field of an object.

use std::fmt::{self, Write};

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
    /// The message leaves out the value that its class of problem would show.
    pub omits_value: bool,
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
        Self {
            path: path.into(),
            problem,
            detail: detail.into(),
            omits_value: false,
        }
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
            Problem::Invalid(_) if self.omits_value => "Invalid value".into(),
            Problem::Duplicate(_) if self.omits_value => "Duplicate value".into(),
            Problem::Invalid(value) | Problem::TypeInvalid(value) => {
                format!("Invalid value: {}", shown(value))
            }
            Problem::NotSupported(value) => format!("Unsupported value: {}", shown(value)),
            Problem::Duplicate(value) => format!("Duplicate value: {}", shown(value)),
            Problem::NotFound(value) => format!("Not found: {}", shown(value)),
            Problem::Forbidden => "Forbidden".into(),
            Problem::TooLong => "Too long".into(),
            Problem::TooMany(count) => format!("Too many: {count}"),
            Problem::Internal => "Internal error".into(),
        };
        if self.detail.is_empty() {
            head
        } else {
            format!("{head}: {}", self.detail)
        }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.path, self.message())
    }
}

/// Text is quoted as Go quotes it, and anything else is JSON.
fn shown(value: &Value) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        let Some(text) = value.as_str() else {
            return write!(out, "{value}");
        };

        out.write_char('"')?;
        for character in text.chars() {
            let code = u32::from(character);
            match "\x07\x08\x0c\n\r\t\x0b\\\"".find(character) {
                Some(index) => write!(out, "\\{}", &"abfnrtv\\\""[index..=index])?,
                None if character.is_ascii_control() => write!(out, "\\x{code:02x}")?,
                None if character.is_control() || character.is_whitespace() && character != ' ' => {
                    write!(out, "\\u{code:04x}")?;
                }
                None => out.write_char(character)?,
            }
        }
        out.write_char('"')
    })
}
