//! The formats of integers and numbers.

use skiff_value::Value;

#[derive(Clone, Copy)]
pub(crate) enum NumberFormat {
    /// An integer without a format.
    Integer,
    Int32,
    Int64,
    Float,
    Double,
}

impl NumberFormat {
    /// In the order of the variants.
    pub(crate) const ALL: [Self; 5] = [
        Self::Integer,
        Self::Int32,
        Self::Int64,
        Self::Float,
        Self::Double,
    ];

    /// What a schema's numbers are held to.
    pub(crate) fn in_force(schema: &Value) -> Option<Self> {
        Self::of(schema).or((schema["type"] == "integer").then_some(Self::Integer))
    }

    pub(crate) fn is_integer(self) -> bool {
        !matches!(self, Self::Float | Self::Double)
    }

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

    /// As a schema names it.
    pub(crate) fn name(self) -> Option<&'static str> {
        self.description()
            .split_once(" with format ")
            .map(|(_, name)| name)
    }

    /// As findings name it.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Integer => "integer (default format)",
            Self::Int32 => "integer with format int32",
            Self::Int64 => "integer with format int64",
            Self::Float => "number with format float",
            Self::Double => "number with format double",
        }
    }

    pub(crate) fn admits_whole(self, number: i64) -> bool {
        !matches!(self, Self::Int32) || i32::try_from(number).is_ok()
    }

    pub(crate) fn admits(self, number: f64) -> bool {
        match self {
            Self::Double => true,
            Self::Float => (number as f32).is_finite(),
            _ => {
                let fits = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
                fits && self.admits_whole(number as i64)
            }
        }
    }
}

/// Whether the formats of strings apply to the schema.
pub(crate) fn takes_text(schema: &Value) -> bool {
    matches!(schema["type"].as_str(), None | Some("string"))
}
