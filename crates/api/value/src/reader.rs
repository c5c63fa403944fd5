//! Reads JSON text into Rust types, with jiter as the parser.
//!
//! serde_json, like jiter's own serde support, is compiled anew for each type that it reads, and skiff's clients read
//! hundreds. Here the parsing is in a few functions that are not generic, so it is built once, and for speed.

use jiter::{Jiter, JiterError, Peek};
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, Expected, MapAccess, SeqAccess,
    Unexpected, Visitor,
};
use serde_json::{Error, Number, Result};

/// As in serde_json.
pub(crate) const MAX_DEPTH: usize = 127;

/// Reads one JSON document. A struct must be written as an object.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let mut reader = Reader {
        parser: Jiter::new(json),
        depth: 0,
        is_first: false,
    };
    let value = T::deserialize(&mut reader)?;
    reader.finish()?;
    Ok(value)
}

/// [`from_json`] for a value in memory.
pub fn from_serde<T: DeserializeOwned>(value: &serde_json::Value) -> Result<T> {
    from_json(&to_json(value)?)
}

fn to_json(value: &serde_json::Value) -> Result<Vec<u8>> {
    serde_json::to_vec(value)
}

struct Reader<'j> {
    parser: Jiter<'j>,
    depth: usize,
    /// Whether the parser stands before the opening bracket of the current array or object.
    is_first: bool,
}

/// The start of a value, which for all but an array and an object is the whole of it.
enum Token<'t> {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(&'t str),
    Array,
    Object,
}

#[cold]
fn malformed(error: JiterError) -> Error {
    Error::custom(error)
}

/// Nearly all numbers are small counts.
pub(crate) fn number(digits: &[u8]) -> Result<Number> {
    if digits.len() > 18 || !digits.iter().all(u8::is_ascii_digit) {
        return serde_json::from_slice(digits);
    }
    let add = |sum: u64, digit: &u8| sum * 10 + u64::from(digit - b'0');
    Ok(digits.iter().fold(0, add).into())
}

impl<'j> Reader<'j> {
    #[inline(never)]
    fn token(&mut self) -> Result<Token<'_>> {
        let parser = &mut self.parser;
        Ok(match parser.peek().map_err(malformed)? {
            Peek::String => Token::Text(parser.known_str().map_err(malformed)?),
            Peek::Array => Token::Array,
            Peek::Object => Token::Object,
            Peek::Null => parser
                .known_null()
                .map(|()| Token::Null)
                .map_err(malformed)?,
            next @ (Peek::True | Peek::False) => {
                Token::Bool(parser.known_bool(next).map_err(malformed)?)
            }
            next => {
                let number = number(parser.known_number_bytes(next).map_err(malformed)?)?;
                let integer = number.as_u64().map(Token::Unsigned);
                let integer = integer.or(number.as_i64().map(Token::Signed));
                integer.unwrap_or(Token::Float(number.as_f64().unwrap_or_default()))
            }
        })
    }

    #[inline(never)]
    fn text(&mut self, expected: &dyn Expected) -> Result<&str> {
        if self.parser.peek().map_err(malformed)? != Peek::String {
            return Err(self.mismatch(expected));
        }
        self.parser.known_str().map_err(malformed)
    }

    /// Takes the next value if it is null.
    #[inline(never)]
    fn take_null(&mut self) -> Result<bool> {
        if self.parser.peek().map_err(malformed)? != Peek::Null {
            return Ok(false);
        }
        self.parser.known_null().map_err(malformed)?;
        Ok(true)
    }

    /// Passes over the next value, and returns its text.
    #[inline(never)]
    fn skip(&mut self) -> Result<&'j [u8]> {
        let next = self.parser.peek().map_err(malformed)?;
        let start = self.parser.current_index();
        self.parser.known_skip(next).map_err(malformed)?;
        Ok(self.parser.slice_to_current(start))
    }

    /// Goes into an array or an object, and returns the depth at which it will have ended.
    #[inline(never)]
    fn enter(&mut self, bracket: Peek, expected: &dyn Expected) -> Result<usize> {
        if self.parser.peek().map_err(malformed)? != bracket {
            return Err(self.mismatch(expected));
        }
        if self.depth == MAX_DEPTH {
            return Err(Error::custom("recursion limit exceeded"));
        }

        self.is_first = true;
        self.depth += 1;
        Ok(self.depth - 1)
    }

    /// The reader of a tuple or an enum stops when it has enough, without a look at the closing bracket.
    #[inline(never)]
    fn leave(&mut self, bracket: Peek, depth: usize) -> Result<()> {
        let has_more = match bracket {
            _ if self.depth == depth => false,
            Peek::Array => self.has_item()?,
            _ => self.key()?.is_some(),
        };
        if has_more {
            return Err(Error::custom("more entries than expected"));
        }
        Ok(())
    }

    #[inline(never)]
    fn has_item(&mut self) -> Result<bool> {
        let next = match std::mem::take(&mut self.is_first) {
            true => self.parser.known_array(),
            false => self.parser.array_step(),
        };
        let has_item = next.map_err(malformed)?.is_some();
        self.depth -= usize::from(!has_item);
        Ok(has_item)
    }

    #[inline(never)]
    fn key(&mut self) -> Result<Option<&str>> {
        let key = match std::mem::take(&mut self.is_first) {
            true => self.parser.known_object(),
            false => self.parser.next_key(),
        };
        let key = key.map_err(malformed)?;
        self.depth -= usize::from(key.is_none());
        Ok(key)
    }

    #[inline(never)]
    fn finish(&mut self) -> Result<()> {
        self.parser.finish().map_err(malformed)
    }

    #[cold]
    fn mismatch(&mut self, expected: &dyn Expected) -> Error {
        let found = match self.token() {
            Ok(Token::Null) => Unexpected::Unit,
            Ok(Token::Bool(truth)) => Unexpected::Bool(truth),
            Ok(Token::Unsigned(integer)) => Unexpected::Unsigned(integer),
            Ok(Token::Signed(integer)) => Unexpected::Signed(integer),
            Ok(Token::Float(float)) => Unexpected::Float(float),
            Ok(Token::Text(text)) => Unexpected::Str(text),
            Ok(Token::Array) => Unexpected::Seq,
            Ok(Token::Object) => Unexpected::Map,
            Err(error) => return error,
        };
        Error::invalid_type(found, expected)
    }
}

impl<'j> Deserializer<'j> for &mut Reader<'j> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'j>>(self, visitor: V) -> Result<V::Value> {
        match self.token()? {
            Token::Null => visitor.visit_unit(),
            Token::Bool(truth) => visitor.visit_bool(truth),
            Token::Unsigned(integer) => visitor.visit_u64(integer),
            Token::Signed(integer) => visitor.visit_i64(integer),
            Token::Float(float) => visitor.visit_f64(float),
            Token::Text(text) => visitor.visit_str(text),
            Token::Array => self.deserialize_seq(visitor),
            Token::Object => self.deserialize_map(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'j>>(self, visitor: V) -> Result<V::Value> {
        let text = self.text(&visitor)?;
        visitor.visit_str(text)
    }

    fn deserialize_string<V: Visitor<'j>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'j>>(self, visitor: V) -> Result<V::Value> {
        match self.take_null()? {
            true => visitor.visit_none(),
            false => visitor.visit_some(self),
        }
    }

    fn deserialize_seq<V: Visitor<'j>>(self, visitor: V) -> Result<V::Value> {
        let depth = self.enter(Peek::Array, &visitor)?;
        let value = visitor.visit_seq(&mut *self)?;
        self.leave(Peek::Array, depth).map(|()| value)
    }

    fn deserialize_map<V: Visitor<'j>>(self, visitor: V) -> Result<V::Value> {
        let depth = self.enter(Peek::Object, &visitor)?;
        let value = visitor.visit_map(&mut *self)?;
        self.leave(Peek::Object, depth).map(|()| value)
    }

    fn deserialize_struct<V: Visitor<'j>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'j>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.parser.peek().map_err(malformed)? == Peek::String {
            let variant = self.text(&visitor)?;
            return visitor.visit_enum(StrDeserializer::new(variant));
        }

        let depth = self.enter(Peek::Object, &visitor)?;
        let value = visitor.visit_enum(MapAccessDeserializer::new(&mut *self))?;
        self.leave(Peek::Object, depth).map(|()| value)
    }

    /// `RawValue` asks for one, and only serde_json can answer it.
    fn deserialize_newtype_struct<V: Visitor<'j>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        serde_json::Deserializer::from_slice(self.skip()?).deserialize_newtype_struct(name, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'j>>(self, visitor: V) -> Result<V::Value> {
        self.skip()?;
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'j>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

impl<'j> SeqAccess<'j> for Reader<'j> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'j>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match self.has_item()? {
            true => seed.deserialize(self).map(Some),
            false => Ok(None),
        }
    }
}

impl<'j> MapAccess<'j> for Reader<'j> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'j>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        match self.key()? {
            Some(key) => seed.deserialize(StrDeserializer::new(key)).map(Some),
            None => Ok(None),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'j>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde_json::value::RawValue;

    use super::*;

    #[derive(Debug, Default, Deserialize)]
    #[serde(default)]
    #[allow(dead_code, reason = "they are compared as they print")]
    struct Sample {
        count: Option<i32>,
        large: u64,
        ratio: f64,
        names: Vec<Box<str>>,
        pair: (bool, String),
        effects: BTreeMap<String, Effect>,
        raw: Option<Box<RawValue>>,
        any: serde_json::Value,
        inner: Option<Box<Sample>>,
    }

    #[derive(Debug, Deserialize)]
    #[allow(dead_code, reason = "they are compared as they print")]
    enum Effect {
        Drop,
        Delay(u32),
    }

    #[test]
    fn types_are_read_and_refused_as_serde_json_does_it() {
        let nested = |depth| format!(r#"{{"any":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        let cases = [
            r#" {"count": -3, "large": 18446744073709551615, "ratio": 1e-3, "names": ["a", "\u00e9\n"]} "#,
            r#"{"unknown": {"a": [1, {}]}, "count": null, "names": [], "inner": {"inner": {}, "ratio": 2}}"#,
            r#"{"pair": [true, "x"], "effects": {"a": "Drop", "b": {"Delay": 5}}, "raw": {"a": [1, 2.0]}}"#,
            r#"{"any": {"a": [null, false, -0, 0.5, "x", {}]}}"#,
            r#"{"count": 1.5}"#,
            r#"{"count": 3000000000}"#,
            r#"{"count": 01}"#,
            r#"{"count": 1, "count": 2}"#,
            r#"{"names": "a"}"#,
            r#"{"names": [1]}"#,
            r#"{"names": ["a",]}"#,
            r#"{"pair": [true]}"#,
            r#"{"pair": [true, "x", 1]}"#,
            r#"{"effects": {"a": {"Delay": 5, "Drop": null}}}"#,
            r#"{"effects": {"a": "Other"}}"#,
            r#"{"unknown": [}"#,
            "{} {}",
            "{",
            "null",
            "",
            &nested(126),
            &nested(127),
        ];

        for case in cases {
            let ours = from_json::<Sample>(case.as_bytes()).ok();
            let theirs = serde_json::from_str::<Sample>(case).ok();
            assert_eq!(format!("{ours:?}"), format!("{theirs:?}"), "{case}");
        }
    }

    #[test]
    fn an_error_says_what_was_found_and_what_was_expected() {
        let error = from_json::<Sample>(br#"{"names": "a"}"#).unwrap_err();
        assert_eq!(
            error.to_string(),
            r#"invalid type: string "a", expected a sequence"#
        );
    }
}
