//! Run-time values, which borrow JSON in place of copying it, and how they are ordered.

mod containers;
mod map;
mod typed;

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use skiff_value::Value as Json;

pub(crate) use self::map::{Key, MapValue};
use crate::amount::Amount;
use crate::authorization::{Attributes, Decision};
use crate::lexer::Literal;
use crate::schema::Schema;
use crate::url::Url;

/// What an expression reads or yields.
#[derive(Clone, Debug)]
pub struct Value<'a>(pub(crate) Data<'a>);

/// The forms that a value takes. One type of the language may have several, which [`Value::kind`] names alike.
#[derive(Clone, Debug)]
pub(crate) enum Data<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    /// Text of the JSON or of the source.
    Str(&'a str),
    /// Text that a function has built.
    String(Rc<str>),
    Bytes(Rc<[u8]>),
    /// Since 1970, with the offset that it was written in, which only its text shows.
    Timestamp(jiff::SignedDuration, jiff::tz::Offset),
    /// In nanoseconds.
    Duration(i64),
    Type(&'static str),
    /// A list and a map of the JSON, with the schema by which their parts are read.
    Array(&'a Vec<Json>, Option<&'a dyn Schema>),
    Object(&'a skiff_value::Map, Option<&'a dyn Schema>),
    /// JSON that does not fit its schema.
    Invalid,
    /// A list that began as a set or a keyed list of this schema.
    Joined(Rc<(Value<'a>, &'a dyn Schema)>),
    /// The containers that an expression builds carry their depth.
    List(u8, Rc<[Value<'a>]>),
    Chain(u8, Rc<Chain<'a>>),
    Map(u8, Rc<MapValue<'a>>),
    Struct(u8, Rc<Struct<'a>>),
    Optional(u8, Option<Rc<Value<'a>>>),
    Library(Rc<Opaque>),
}

/// The sum of two long lists, which is not copied since Kubernetes charges one unit for it.
#[derive(Debug)]
pub(crate) struct Chain<'a> {
    first: Value<'a>,
    second: Value<'a>,
    length: usize,
}

/// An `Object` or a `JSONPatch`, as a mutation builds them.
#[derive(Debug)]
pub(crate) struct Struct<'a> {
    pub(crate) type_name: &'a str,
    pub(crate) fields: BTreeMap<&'a str, Value<'a>>,
}

/// The values of Kubernetes' libraries.
#[derive(Debug, PartialEq)]
pub(crate) enum Opaque {
    Quantity(Amount),
    Semver(semver::Version),
    Ip(IpAddr),
    Cidr(ipnet::IpNet),
    Url(Url),
    Format(&'static str),
    /// The type that the builder has reached, and what it has gathered.
    Check(&'static str, Box<Attributes>),
    Decision(Decision),
    /// `google.protobuf.Empty{}`
    Empty,
    /// A policy's `variables` as a whole. The scope has its fields.
    Variables,
}

impl<'a> From<&'a Json> for Value<'a> {
    fn from(json: &'a Json) -> Self {
        Value(match json {
            Json::Null => Data::Null,
            Json::Bool(flag) => Data::Bool(*flag),
            Json::Number(number) => number
                .as_i64()
                .map_or(Data::Double(number.as_f64().unwrap_or(0.0)), Data::Int),
            Json::String(text) => Data::Str(text),
            Json::Array(items) => Data::Array(items, None),
            Json::Object(fields) => Data::Object(fields, None),
        })
    }
}

impl<'a> From<&'a Literal> for Value<'a> {
    fn from(literal: &'a Literal) -> Self {
        Value(match literal {
            Literal::Null => Data::Null,
            Literal::Bool(flag) => Data::Bool(*flag),
            Literal::Int(number) => Data::Int(*number),
            Literal::Uint(number) => Data::Uint(*number),
            Literal::Double(number) => Data::Double(*number),
            Literal::String(text) => Data::Str(text),
            Literal::Bytes(bytes) => Data::Bytes(bytes.as_slice().into()),
            Literal::Type(name) => Data::Type(name),
        })
    }
}

macro_rules! convert {
    ($($from:ty: $make:expr;)*) => {$(
        impl From<$from> for Value<'_> {
            fn from(value: $from) -> Self {
                Value($make(value))
            }
        }
    )*};
}

convert! {
    bool: Data::Bool;
    i32: |number: i32| Data::Int(number.into());
    i64: Data::Int;
    u32: |number: u32| Data::Uint(number.into());
    u64: Data::Uint;
    f64: Data::Double;
    usize: |count: usize| Data::Int(count as i64);
    &str: |text: &str| Data::String(text.into());
    String: |text: String| Data::String(text.into());
    Opaque: |opaque| Data::Library(Rc::new(opaque));
}

impl<'a> Value<'a> {
    /// The value, if it is a `bool`.
    pub fn as_bool(&self) -> Option<bool> {
        if let Data::Bool(flag) = self.0 {
            Some(flag)
        } else {
            None
        }
    }

    /// The value, if it is a `string`.
    pub fn as_str(&self) -> Option<&str> {
        match &self.0 {
            Data::Str(text) => Some(text),
            Data::String(text) => Some(text),
            _ => None,
        }
    }

    /// The name of its type, as [`Type::name`](crate::Type::name) has it.
    pub(crate) fn kind(&self) -> &'static str {
        match &self.0 {
            Data::Null => "null_type",
            Data::Bool(_) => "bool",
            Data::Int(_) => "int",
            Data::Uint(_) => "uint",
            Data::Double(_) => "double",
            Data::Str(_) | Data::String(_) => "string",
            Data::Bytes(_) => "bytes",
            Data::Timestamp(..) => "timestamp",
            Data::Duration(_) => "duration",
            Data::Type(_) => "type",
            Data::Invalid => "error",
            Data::Array(..) | Data::List(..) | Data::Chain(..) | Data::Joined(_) => "list",
            Data::Struct(..) => "object",
            Data::Object(..) | Data::Map(..) => "map",
            Data::Optional(..) => "optional",
            Data::Library(opaque) => match **opaque {
                Opaque::Quantity(_) => "Quantity",
                Opaque::Semver(_) => "Semver",
                Opaque::Ip(_) => "IP",
                Opaque::Cidr(_) => "CIDR",
                Opaque::Url(_) => "URL",
                Opaque::Format(_) => "Format",
                Opaque::Check(stage, _) => stage,
                Opaque::Decision(_) => "Decision",
                Opaque::Empty => "Empty",
                Opaque::Variables => "Variables",
            },
        }
    }

    /// Of a string or of bytes; otherwise none.
    pub(crate) fn bytes(&self) -> &[u8] {
        if let Data::Bytes(bytes) = &self.0 {
            bytes
        } else {
            self.as_str().unwrap_or_default().as_bytes()
        }
    }

    /// A number without a fraction.
    pub(crate) fn whole(&self) -> Option<i128> {
        match self.0 {
            Data::Int(number) => Some(number.into()),
            Data::Uint(number) => Some(number.into()),
            Data::Double(number) if number.fract() == 0.0 && number.abs() < 1e30 => {
                Some(number as i128)
            }
            _ => None,
        }
    }

    /// Any number.
    pub(crate) fn double(&self) -> Option<f64> {
        if let Data::Double(number) = self.0 {
            Some(number)
        } else {
            self.whole().map(|number| number as f64)
        }
    }

    pub(crate) fn is_variables(&self) -> bool {
        matches!(&self.0, Data::Library(opaque) if matches!(**opaque, Opaque::Variables))
    }

    /// Nothing if the two have no order.
    pub(crate) fn compare(&self, other: &Value) -> Option<Ordering> {
        match (&self.0, &other.0) {
            (Data::Bool(ours), Data::Bool(theirs)) => Some(ours.cmp(theirs)),
            (Data::Timestamp(ours, _), Data::Timestamp(theirs, _)) => Some(ours.cmp(theirs)),
            (Data::Duration(ours), Data::Duration(theirs)) => Some(ours.cmp(theirs)),
            (Data::Str(_) | Data::String(_) | Data::Bytes(_), _) => {
                (self.kind() == other.kind()).then(|| self.bytes().cmp(other.bytes()))
            }
            // Beside a double, an integer is rounded to one.
            (Data::Double(_), _) | (_, Data::Double(_)) => {
                self.double()?.partial_cmp(&other.double()?)
            }
            _ => Some(self.whole()?.cmp(&other.whole()?)),
        }
    }
}
