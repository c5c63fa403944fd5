//! Values through serde, and straight to JSON text.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Map, Value};

impl Value {
    /// Reads it as a Rust type.
    pub fn parse_as<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        crate::from_json(&self.to_bytes())
    }

    /// Compact JSON.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(128);
        self.write(&mut json);
        json
    }

    /// Appends compact JSON.
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Value::String(text) => write_text(text, out),
            Value::Array(items) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        out.push(b',');
                    }
                    item.write(out);
                }
                out.push(b']');
            }
            Value::Object(entries) => {
                out.push(b'{');
                for (index, (key, value)) in entries.iter().enumerate() {
                    if index > 0 {
                        out.push(b',');
                    }
                    write_text(key, out);
                    out.push(b':');
                    value.write(out);
                }
                out.push(b'}');
            }
            other => match other.as_i64() {
                Some(integer) => {
                    out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes())
                }
                None => through_serde(other, out),
            },
        }
    }
}

/// Appends a JSON string.
pub fn write_text(text: &str, out: &mut Vec<u8>) {
    if needs_escapes(text.as_bytes()) {
        return through_serde(text, out);
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Looks at eight bytes at a time.
fn needs_escapes(text: &[u8]) -> bool {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let has_below = |word: u64, limit: u8| {
        word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7) != 0
    };
    let has = |word: u64, byte: u8| has_below(word ^ (ONES * u64::from(byte)), 1);
    let in_word = |bytes: &[u8; 8]| {
        let word = u64::from_ne_bytes(*bytes);
        has_below(word, b' ') | has(word, b'"') | has(word, b'\\')
    };
    match (text.last_chunk(), text.first_chunk().zip(text.last_chunk())) {
        (Some(last), _) => in_word(last) || text.as_chunks().0.iter().any(in_word),
        (_, Some((&[a, b, c, d], &[e, f, g, h]))) => in_word(&[a, b, c, d, e, f, g, h]),
        _ => text
            .iter()
            .any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')),
    }
}

#[inline(never)]
fn through_serde(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("JSON values can be written to memory");
}

/// Compact JSON, or with `{:#}` indented.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = if out.alternate() {
            serde_json::to_string_pretty(self).ok()
        } else {
            String::from_utf8(self.to_bytes()).ok()
        };
        out.write_str(&text.ok_or(fmt::Error)?)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Null => out.serialize_unit(),
            Value::Bool(truth) => out.serialize_bool(*truth),
            Value::Number(number) => number.serialize(out),
            Value::String(text) => out.serialize_str(text),
            Value::Array(items) => out.collect_seq(items),
            Value::Object(entries) => entries.serialize(out),
        }
    }
}

impl Serialize for Map {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(AnyValue)
    }
}

impl<'de> Deserialize<'de> for Map {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Map, D::Error> {
        match Value::deserialize(reader)? {
            Value::Object(entries) => Ok(entries),
            _ => Err(serde::de::Error::custom("expected an object")),
        }
    }
}

struct AnyValue;

/// The methods of a [`Visitor`] of values that need no state.
#[macro_export]
macro_rules! visit_leaves {
    () => {
        $crate::visit_leaves!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str, visit_string: String);

        fn expecting(&self, out: &mut ::std::fmt::Formatter) -> ::std::fmt::Result {
            out.write_str("a JSON value")
        }

        fn visit_unit<E>(self) -> Result<$crate::Value, E> {
            Ok($crate::Value::Null)
        }

        fn visit_none<E>(self) -> Result<$crate::Value, E> {
            Ok($crate::Value::Null)
        }
    };
    ($($method:ident: $ty:ty),+) => {
        $(fn $method<E>(self, leaf: $ty) -> Result<$crate::Value, E> {
            Ok(leaf.into())
        })+
    };
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    visit_leaves!();

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = source.next_element()? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut entries = Map::new();
        while let Some((key, value)) = source.next_entry()? {
            entries.insert(key, value);
        }
        Ok(Value::Object(entries))
    }
}
