//! Makes values of Rust's types, and compares them with those.

use std::borrow::Cow;

use crate::{Map, Number, Text, Value};

macro_rules! from {
    ($($($ty:ty),*: $given:ident => $value:expr;)*) => {$($(
        impl From<$ty> for Value {
            #[inline]
            fn from($given: $ty) -> Value {
                $value
            }
        }
    )*)*};
}

from! {
    bool: truth => Value::Bool(truth);
    i8, i16, i32, i64, isize, u8, u16, u32, u64, usize: integer => Value::Number(integer.into());
    f64: float => Number::from_f64(float).map_or(Value::Null, Value::Number);
    Number: number => Value::Number(number);
    &str, String, Cow<'_, str>: text => Value::String(text.into());
    Text: text => Value::String(text);
    Map: entries => Value::Object(entries);
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Value {
        option.map_or(Value::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Value {
        items.into_iter().collect()
    }
}

impl<T: Into<Value> + Clone> From<&[T]> for Value {
    fn from(items: &[T]) -> Value {
        items.iter().cloned().collect()
    }
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Value {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Value::Array(items.into_iter().map(Into::into).collect())
    }
}

impl<K: Into<Text>, V: Into<Value>> FromIterator<(K, V)> for Value {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Value {
        Value::Object(
            entries
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }
}

impl From<serde_json::Value> for Value {
    fn from(value: serde_json::Value) -> Value {
        match value {
            serde_json::Value::Null => Value::Null,
            serde_json::Value::Bool(truth) => truth.into(),
            serde_json::Value::Number(number) => number.into(),
            serde_json::Value::String(text) => text.into(),
            serde_json::Value::Array(items) => items.into(),
            serde_json::Value::Object(entries) => entries.into_iter().collect(),
        }
    }
}

macro_rules! equals {
    ($($($ty:ty),*: ($value:ident, $other:ident) => $is_equal:expr;)*) => {$($(
        impl PartialEq<$ty> for Value {
            #[inline]
            fn eq(&self, $other: &$ty) -> bool {
                let $value = self;
                $is_equal
            }
        }

        impl PartialEq<Value> for $ty {
            #[inline]
            fn eq(&self, value: &Value) -> bool {
                value == self
            }
        }
    )*)*};
}

equals! {
    str, &str, String, Text: (value, text) => value.as_str() == Some(AsRef::<str>::as_ref(text));
    bool: (value, truth) => value.as_bool() == Some(*truth);
    i32, i64: (value, integer) => value.as_i64() == Some(*integer as _);
    u16, u32, u64, usize: (value, integer) => value.as_u64() == Some(*integer as _);
}

impl PartialEq<bool> for &Value {
    #[inline]
    fn eq(&self, truth: &bool) -> bool {
        **self == *truth
    }
}
