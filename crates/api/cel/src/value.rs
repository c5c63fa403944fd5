//! Run-time values, which borrow JSON in place of copying it, and how they are ordered.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use skiff_value::Value as Json;

use crate::amount::Amount;
use crate::authorization::{Attributes, Decision};
use crate::error::{EvalError, Outcome, failure, no_overload};
use crate::lexer::Literal;
use crate::meter::Meter;
use crate::schema::{Reading, Schema, escape, unescape};
use crate::url::Url;

/// Of the containers that an expression builds. Comparing and dropping them recurses.
const MAX_DEPTH: usize = 250;

/// What an expression reads or yields.
#[derive(Clone, Debug)]
pub struct Value<'a>(pub(crate) Data<'a>);

#[derive(Clone, Debug)]
pub(crate) enum Data<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(&'a str),
    String(Rc<str>),
    Bytes(Rc<[u8]>),
    /// Since 1970, with the offset that it was written in, which only its text shows.
    Timestamp(jiff::SignedDuration, jiff::tz::Offset),
    /// In nanoseconds.
    Duration(i64),
    Type(&'static str),
    Array(&'a Vec<Json>, Option<&'a dyn Schema>),
    Object(&'a skiff_value::Map, Option<&'a dyn Schema>),
    /// JSON that does not fit its schema.
    Invalid,
    /// A list that began as a set or a keyed list of this schema.
    Joined(Rc<(Value<'a>, &'a dyn Schema)>),
    /// Built containers carry their depth.
    List(u8, Rc<[Value<'a>]>),
    Map(u8, Rc<BTreeMap<Key, (Value<'a>, Value<'a>)>>),
    Optional(u8, Option<Rc<Value<'a>>>),
    Library(Rc<Opaque>),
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
}

/// Numbers that are equal are one key, whatever their types.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Bool(bool),
    Number(i128),
    Text(Box<str>),
    Null,
    /// The bits of a double that is not whole.
    Fraction(u64),
    Duration(i64),
    /// A key that equals no other, such as a list, by its place in the literal.
    Unique(usize),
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
            Data::Array(..) | Data::List(..) | Data::Joined(_) => "list",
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
            },
        }
    }

    /// Without the mark of a joined list.
    fn plain(&self) -> &Self {
        if let Data::Joined(joined) = &self.0 {
            &joined.0
        } else {
            self
        }
    }

    fn depth_around<'v>(values: impl Iterator<Item = &'v Value<'v>>) -> Outcome<u8> {
        let depth = |value: &Value| match value.plain().0 {
            Data::List(depth, _) | Data::Map(depth, _) | Data::Optional(depth, _) => depth,
            _ => 0,
        };
        let depth = values.map(depth).max().unwrap_or(0) + 1;
        if usize::from(depth) > MAX_DEPTH {
            Err(failure("the value is nested too deeply"))
        } else {
            Ok(depth)
        }
    }

    pub(crate) fn list(items: impl IntoIterator<Item = impl Into<Value<'a>>>) -> Outcome<Self> {
        let items: Rc<[Value]> = items.into_iter().map(Into::into).collect();
        Ok(Value(Data::List(
            Self::depth_around(items.iter().map(|item| item as &Value))?,
            items,
        )))
    }

    /// Of entries with one key, the last stays.
    pub(crate) fn map(entries: Vec<(Self, Self)>, meter: &Meter) -> Outcome<Self> {
        let mut map = BTreeMap::new();
        for (place, (key, value)) in entries.into_iter().enumerate() {
            if key.kind() == "bytes" {
                return Err(failure("unsupported key type: bytes"));
            }
            meter.build_text(key.bytes().len())?;
            map.insert(key.key().unwrap_or(Key::Unique(place)), (key, value));
        }

        let parts = map.values().flat_map(|(key, value)| [key as &Value, value]);
        Ok(Value(Data::Map(Self::depth_around(parts)?, Rc::new(map))))
    }

    /// `optional.of` or `optional.none`.
    pub fn optional(held: Option<Self>) -> Result<Self, EvalError> {
        Ok(Value(Data::Optional(
            Self::depth_around(held.iter().map(|held| held as &Value))?,
            held.map(Rc::new),
        )))
    }

    pub(crate) fn is_empty_optional(&self) -> bool {
        matches!(self.0, Data::Optional(_, None))
    }

    /// What an optional holds.
    pub(crate) fn held(&self) -> Outcome<Option<Self>> {
        if let Data::Optional(_, held) = &self.0 {
            Ok(held.as_deref().cloned())
        } else {
            Err(no_overload())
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

    /// Of a list or a map; otherwise 0.
    pub(crate) fn len(&self) -> usize {
        match &self.plain().0 {
            Data::Array(items, _) => items.len(),
            Data::List(_, items) => items.len(),
            Data::Object(fields, _) => fields.len(),
            Data::Map(_, entries) => entries.len(),
            _ => 0,
        }
    }

    pub(crate) fn items(&self) -> impl DoubleEndedIterator<Item = Self> {
        (0..self.len()).filter_map(|index| self.item(index))
    }

    fn item(&self, index: usize) -> Option<Self> {
        match &self.plain().0 {
            Data::Array(items, schema) => items.get(index).map(|item| Value::part(item, *schema)),
            Data::List(_, items) => items.get(index).cloned(),
            _ => None,
        }
    }

    /// A map's keys and values, or a list's indexes and elements.
    pub(crate) fn entries(&self) -> Outcome<Box<dyn Iterator<Item = (Self, Self)> + '_>> {
        Ok(match &self.plain().0 {
            Data::Object(fields, Some(schema)) if matches!(schema.reading(), Reading::Object) => {
                let field = |name| {
                    Some((
                        escape(name)?.as_ref().into(),
                        Value::property(fields, *schema, name)?,
                    ))
                };
                Box::new(
                    fields
                        .keys()
                        .map(skiff_value::Text::as_str)
                        .filter_map(field),
                )
            }
            Data::Object(fields, schema) => Box::new(
                fields
                    .iter()
                    .map(|(key, value)| (Value(Data::Str(key)), Value::part(value, *schema))),
            ),
            Data::Map(_, entries) => Box::new(entries.values().cloned()),
            Data::Array(..) | Data::List(..) => {
                Box::new((0_i64..).map(Value::from).zip(self.items()))
            }
            _ => return Err(no_overload()),
        })
    }

    /// The element at an index or a key. An optional passes the question on to what it holds.
    pub(crate) fn get(&self, key: &Value) -> Outcome<Option<Self>> {
        Ok(match &self.plain().0 {
            Data::Object(fields, Some(schema)) if matches!(schema.reading(), Reading::Object) => {
                key.as_str()
                    .and_then(unescape)
                    .and_then(|name| Value::property(fields, *schema, &name))
            }
            Data::Object(fields, schema) => key
                .as_str()
                .and_then(|key| fields.get(key))
                .map(|value| Value::part(value, *schema)),
            Data::Map(_, entries) => key
                .key()
                .and_then(|key| entries.get(&key))
                .map(|(_, value)| value.clone()),
            Data::Array(..) | Data::List(..) => self.item(
                key.whole()
                    .ok_or_else(no_overload)?
                    .try_into()
                    .unwrap_or(!0),
            ),
            Data::Optional(_, Some(held)) => held.get(key)?,
            _ => None,
        })
    }

    /// Whether this may stand between the brackets of an index.
    pub(crate) fn check_index(&self) -> Outcome<()> {
        match self.kind() {
            "bool" | "double" | "int" | "string" | "uint" => Ok(()),
            kind => Err(failure(format_args!("invalid qualifier type: {kind}"))),
        }
    }

    /// `a.b` and `a[b]`.
    pub(crate) fn select(&self, key: &Value) -> Outcome<Self> {
        let shown = || {
            key.whole().map_or_else(
                || format!("{:.256}", key.as_str().unwrap_or("?")),
                |n| n.to_string(),
            )
        };
        match (self.get(key)?, self.kind()) {
            (found, "optional") => Value::optional(found),
            (Some(found), _) => Ok(found),
            (None, "list") => Err(failure(format_args!("index out of bounds: {}", shown()))),
            (None, _) => Err(failure(format_args!("no such key: {}", shown()))),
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

    pub(crate) fn double(&self) -> Option<f64> {
        if let Data::Double(number) = self.0 {
            Some(number)
        } else {
            self.whole().map(|number| number as f64)
        }
    }

    pub(crate) fn key(&self) -> Option<Key> {
        match self.0 {
            Data::Null => Some(Key::Null),
            Data::Bool(flag) => Some(Key::Bool(flag)),
            Data::Duration(nanoseconds) => Some(Key::Duration(nanoseconds)),
            Data::Double(number) if self.whole().is_none() && !number.is_nan() => {
                Some(Key::Fraction(number.to_bits()))
            }
            _ => self
                .whole()
                .map(Key::Number)
                .or_else(|| self.as_str().map(|text| Key::Text(text.into()))),
        }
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
