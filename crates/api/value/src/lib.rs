//! A JSON value that is used like `serde_json`'s, but takes a fraction of the allocations.
//!
//! An API object is hundreds of short strings in small maps. Here a string of up to 24 bytes lies in place, and a small
//! map is one sorted array.

mod codec;
mod convert;
mod index;
mod literal;
pub mod map;
mod parse;
mod reader;
#[cfg(test)]
mod tests;

pub use codec::write_text;
pub use compact_str::CompactString as Text;
pub use index::Index;
#[doc(hidden)]
pub use literal::{Interpolated, ViaClone, ViaSerde};
pub use map::Map;
pub use reader::{from_json, from_serde};
pub use serde_json::Number;

/// Any JSON. Indexing with a key or a position that it lacks gives null.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Text),
    Array(Vec<Value>),
    Object(Map),
}

/// Declares an `is_` method, and the `as_` method that it rests on.
macro_rules! views {
    ($($is:ident $as:ident -> $view:ty: $variant:ident($inner:ident) => $result:expr;)*) => {$(
        #[inline]
        pub fn $as(&self) -> Option<$view> {
            if let Value::$variant($inner) = self { $result } else { None }
        }

        #[inline]
        pub fn $is(&self) -> bool {
            self.$as().is_some()
        }
    )*};
}

#[allow(missing_docs)]
impl Value {
    views! {
        is_boolean as_bool -> bool: Bool(truth) => Some(*truth);
        is_number as_f64 -> f64: Number(number) => number.as_f64();
        is_i64 as_i64 -> i64: Number(number) => number.as_i64();
        is_u64 as_u64 -> u64: Number(number) => number.as_u64();
        is_string as_str -> &str: String(text) => Some(text);
        is_array as_array -> &Vec<Value>: Array(items) => Some(items);
        is_object as_object -> &Map: Object(entries) => Some(entries);
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    /// Whether it is a number with a fraction or an exponent.
    pub fn is_f64(&self) -> bool {
        matches!(self, Value::Number(number) if number.is_f64())
    }

    #[inline]
    pub fn as_array_mut(&mut self) -> Option<&mut Vec<Value>> {
        if let Value::Array(items) = self {
            Some(items)
        } else {
            None
        }
    }

    #[inline]
    pub fn as_object_mut(&mut self) -> Option<&mut Map> {
        if let Value::Object(entries) = self {
            Some(entries)
        } else {
            None
        }
    }

    /// Leaves null in its place.
    #[inline]
    pub fn take(&mut self) -> Value {
        std::mem::take(self)
    }
}
