//! Literals of Protocol Buffers' well-known types, such as `google.protobuf.Duration{seconds: 1}`.
//!
//! Each stands for a plain value of the language, and Kubernetes knows no other messages.

mod any;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use jiff::tz::Offset;

use crate::error::{Outcome, failure};
use crate::library::standard::{narrow, text_of};
use crate::meter::Meter;
use crate::types::Type;
use crate::value::{Data, Opaque, Value};

/// JSON holds a larger integer as text.
const MAX_JSON_INTEGER: u128 = (1 << 53) - 1;

pub(crate) struct Message {
    name: &'static str,
    pub(crate) fields: &'static [(&'static str, Field)],
}

/// The type of a field on the wire.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Bool,
    Bytes,
    Double,
    Float,
    Int32,
    Int64,
    Uint32,
    Uint64,
    String,
    Null,
    List,
    Struct,
}

const TIME_FIELDS: &[(&str, Field)] = &[("seconds", Field::Int64), ("nanos", Field::Int32)];
const VALUE_FIELDS: &[(&str, Field)] = &[
    ("null_value", Field::Null),
    ("number_value", Field::Double),
    ("string_value", Field::String),
    ("bool_value", Field::Bool),
    ("struct_value", Field::Struct),
    ("list_value", Field::List),
];

const MESSAGES: &[Message] = &[
    Message {
        name: "Any",
        fields: &[("type_url", Field::String), ("value", Field::Bytes)],
    },
    Message {
        name: "BoolValue",
        fields: &[("value", Field::Bool)],
    },
    Message {
        name: "BytesValue",
        fields: &[("value", Field::Bytes)],
    },
    Message {
        name: "DoubleValue",
        fields: &[("value", Field::Double)],
    },
    Message {
        name: "Duration",
        fields: TIME_FIELDS,
    },
    Message {
        name: "Empty",
        fields: &[],
    },
    Message {
        name: "FloatValue",
        fields: &[("value", Field::Float)],
    },
    Message {
        name: "Int32Value",
        fields: &[("value", Field::Int32)],
    },
    Message {
        name: "Int64Value",
        fields: &[("value", Field::Int64)],
    },
    Message {
        name: "ListValue",
        fields: &[("values", Field::List)],
    },
    Message {
        name: "StringValue",
        fields: &[("value", Field::String)],
    },
    Message {
        name: "Struct",
        fields: &[("fields", Field::Struct)],
    },
    Message {
        name: "Timestamp",
        fields: TIME_FIELDS,
    },
    Message {
        name: "UInt32Value",
        fields: &[("value", Field::Uint32)],
    },
    Message {
        name: "UInt64Value",
        fields: &[("value", Field::Uint64)],
    },
    Message {
        name: "Value",
        fields: VALUE_FIELDS,
    },
];

impl Message {
    pub(crate) fn named(name: &str) -> Option<&'static Message> {
        let name = name.strip_prefix("google.protobuf.")?;
        MESSAGES.iter().find(|message| message.name == name)
    }

    pub(crate) fn ty(&self) -> Type {
        match self.name {
            "Any" => Type::Any,
            "Value" => Type::Dyn,
            "Duration" => Type::Named("duration"),
            "Timestamp" => Type::Named("timestamp"),
            "Empty" => Type::Named("Empty"),
            "ListValue" | "Struct" => self.fields[0].1.ty(),
            _ => Type::Wrapper(self.fields[0].1.ty().parts().0),
        }
    }

    /// `given` has the number of each field that is set, with its value. Of two for one field, the last stays.
    pub(crate) fn build<'a>(
        &self,
        given: Vec<(usize, Value<'a>)>,
        meter: &Meter,
    ) -> Outcome<Value<'a>> {
        let mut values = vec![None; self.fields.len()];
        for (number, value) in given {
            let (name, field) = self.fields[number];
            let converted = field.convert(value, meter).map_err(|error| {
                error.within(format_args!(
                    "field type conversion error for google.protobuf.{}.{name}",
                    self.name
                ))
            });
            values[number] = Some(converted?);
        }

        let time = || {
            let whole =
                |number: usize| values[number].as_ref().and_then(Value::whole).unwrap_or(0) as i64;
            SignedDuration::from_secs(whole(0)).saturating_add(SignedDuration::from_nanos(whole(1)))
        };
        match self.name {
            "Any" => {
                let bytes = |number: usize| values[number].as_ref().map_or(&[][..], Value::bytes);
                any::unpack(bytes(0), bytes(1), meter)
            }
            "Duration" => Ok(Value(Data::Duration(
                time().as_nanos().clamp(i64::MIN.into(), i64::MAX.into()) as i64,
            ))),
            "Timestamp" => Ok(Value(Data::Timestamp(time(), Offset::UTC))),
            "Empty" => Ok(Opaque::Empty.into()),
            _ => values
                .into_iter()
                .flatten()
                .next()
                .map_or_else(|| self.fields[0].1.zero(meter), Ok),
        }
    }
}

impl Field {
    pub(crate) fn ty(self) -> Type {
        match self {
            Field::Bool => Type::BOOL,
            Field::Bytes => Type::Named("bytes"),
            Field::Double | Field::Float => Type::Named("double"),
            Field::Int32 | Field::Int64 | Field::Null => Type::INT,
            Field::Uint32 | Field::Uint64 => Type::Named("uint"),
            Field::String => Type::STRING,
            Field::List => Type::list(Type::Dyn),
            Field::Struct => Type::map(Type::STRING, Type::Dyn),
        }
    }

    fn zero<'a>(self, meter: &Meter) -> Outcome<Value<'a>> {
        Ok(Value(match self {
            Field::Bool => Data::Bool(false),
            Field::Bytes => Data::Bytes([].into()),
            Field::Double | Field::Float => Data::Double(0.0),
            Field::Int32 | Field::Int64 => Data::Int(0),
            Field::Uint32 | Field::Uint64 => Data::Uint(0),
            Field::String => Data::Str(""),
            Field::Null => Data::Null,
            Field::List => Data::List(1, [].into()),
            Field::Struct => return Value::map(Vec::new(), meter),
        }))
    }

    fn convert<'a>(self, value: Value<'a>, meter: &Meter) -> Outcome<Value<'a>> {
        let wanted = self.ty().parts().0;
        if value.kind() != wanted {
            return Err(failure(format_args!(
                "type conversion error from '{}' to '{wanted}'",
                value.kind()
            )));
        }

        match (self, &value.0) {
            (Field::Float, &Data::Double(number)) => Ok(f64::from(number as f32).into()),
            (Field::Int32, &Data::Int(number)) => narrow::<i32>(number.into()).map(|_| value),
            (Field::Uint32, &Data::Uint(number)) => narrow::<u32>(number.into()).map(|_| value),
            (Field::Null, _) => Ok(Value(Data::Null)),
            (Field::List | Field::Struct, _) => as_json(value, meter),
            _ => Ok(value),
        }
    }
}

/// The value as Protocol Buffers map it to JSON.
pub(crate) fn as_json<'a>(value: Value<'a>, meter: &Meter) -> Outcome<Value<'a>> {
    meter.build_items(1)?;
    match value.kind() {
        "null_type" | "bool" | "double" | "string" => Ok(value),
        "int" | "uint"
            if value
                .whole()
                .is_some_and(|whole| whole.unsigned_abs() <= MAX_JSON_INTEGER) =>
        {
            Ok(value.double().unwrap_or_default().into())
        }
        "int" | "uint" | "duration" | "timestamp" => Ok(text_of(&value)?.into()),
        "bytes" => meter
            .build_text(2 * value.bytes().len())
            .map(|()| BASE64_STANDARD.encode(value.bytes()).into()),
        "optional" => as_json(
            value
                .held()?
                .ok_or_else(|| failure("optional.none() dereference"))?,
            meter,
        ),
        "object" => as_json(value.fields_as_map(meter)?, meter),
        "list" => {
            let mut items = Vec::new();
            for item in value.items() {
                items.push(as_json(item, meter)?);
            }
            Value::list(items)
        }
        "map" => {
            let mut entries = Vec::new();
            for (key, entry) in value.entries()? {
                entries.push((Field::String.convert(key, meter)?, as_json(entry, meter)?));
            }
            Value::map(entries, meter)
        }
        kind => Err(failure(format_args!(
            "type conversion not supported for '{kind}'"
        ))),
    }
}
