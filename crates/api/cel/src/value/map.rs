//! The maps that an expression builds, and which keys find which entries.

use std::collections::BTreeMap;

use super::{Data, Value};

/// A value as far as it tells entries apart. Numbers that are equal have one key.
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

/// `1`, `1u` and `1.0` are three entries, so each is filed with the type of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum KeyType {
    Int,
    Uint,
    Other,
}

#[derive(Debug, Default)]
pub(crate) struct MapValue<'a> {
    entries: BTreeMap<(Key, KeyType), (Value<'a>, Value<'a>)>,
    /// What selecting a missing key yields, in place of an error.
    pub(crate) fallback: Option<Value<'a>>,
}

impl<'a> MapValue<'a> {
    /// Replaces the entry whose key has the same type and value.
    pub(crate) fn insert(&mut self, key: Value<'a>, value: Value<'a>) {
        let filed = key.key().unwrap_or(Key::Unique(self.entries.len()));
        self.entries.insert((filed, key.key_type()), (key, value));
    }

    /// A number finds an `int` or a `uint` of its value if there is none of its own type. Only a double finds a double.
    pub(crate) fn get(&self, key: &Value) -> Option<&Value<'a>> {
        let mut wanted = (key.key()?, key.key_type());
        if let Some((_, value)) = self.entries.get(&wanted) {
            return Some(value);
        }

        key.whole()?;
        [KeyType::Int, KeyType::Uint].into_iter().find_map(|other| {
            wanted.1 = other;
            self.entries.get(&wanted).map(|(_, value)| value)
        })
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &(Value<'a>, Value<'a>)> {
        self.entries.values()
    }
}

impl Value<'_> {
    /// Nothing for a value that no key finds.
    pub(crate) fn key(&self) -> Option<Key> {
        if let Some(number) = self.whole() {
            return Some(Key::Number(number));
        }

        match self.0 {
            Data::Null => Some(Key::Null),
            Data::Bool(flag) => Some(Key::Bool(flag)),
            Data::Duration(nanoseconds) => Some(Key::Duration(nanoseconds)),
            Data::Double(number) if !number.is_nan() => Some(Key::Fraction(number.to_bits())),
            _ => self.as_str().map(|text| Key::Text(text.into())),
        }
    }

    fn key_type(&self) -> KeyType {
        match self.0 {
            Data::Int(_) => KeyType::Int,
            Data::Uint(_) => KeyType::Uint,
            _ => KeyType::Other,
        }
    }
}
