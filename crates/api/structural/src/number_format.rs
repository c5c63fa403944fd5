//! The formats of integers and numbers.

use skiff_value::Value;

#[derive(Clone, Copy)]
pub(crate) enum NumberFormat {
    Int32,
    Int64,
    Float,
    Double,
}

impl NumberFormat {
    /// `None` unless the schema has a format that suits its type.
    pub(crate) fn of(schema: &Value) -> Option<Self> {
        match (schema["type"].as_str()?, schema["format"].as_str()?) {
            ("integer", "int32") => Some(Self::Int32),
            ("integer", "int64") => Some(Self::Int64),
            ("number", "float") => Some(Self::Float),
            ("number", "double") => Some(Self::Double),
            _ => None,
        }
    }

    /// As findings name it.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Int32 => "integer with format int32",
            Self::Int64 => "integer with format int64",
            Self::Float => "number with format float",
            Self::Double => "number with format double",
        }
    }

    /// Kubernetes decides this by printing the number and parsing it as the format's type.
    pub(crate) fn admits(self, number: impl ToString) -> bool {
        let text = number.to_string();
        match self {
            Self::Int32 => text.parse::<i32>().is_ok(),
            Self::Int64 => text.parse::<i64>().is_ok(),
            Self::Float => text.parse::<f32>().is_ok_and(f32::is_finite),
            Self::Double => true,
        }
    }
}

/// Whether the formats of strings apply to the schema.
pub(crate) fn takes_text(schema: &Value) -> bool {
    matches!(schema["type"].as_str(), None | Some("string"))
}
