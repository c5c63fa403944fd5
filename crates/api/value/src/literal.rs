//! JSON literals.

use serde::Serialize;

use crate::{Map, Text, Value};

/// A value written as JSON. A key is one token, or an expression in brackets; a value may be any expression whose type
/// can be serialized, and is not moved.
#[macro_export]
macro_rules! json {
    (null) => { $crate::Value::Null };
    ([$($items:tt)*]) => { $crate::Value::Array($crate::json!(@items [] $($items)*)) };
    ({$($entries:tt)*}) => { $crate::Value::Object($crate::json!(@entries [] $($entries)*)) };

    (@items [$($done:expr),*]) => { ::std::vec![$($done),*] };
    (@items [$($done:expr),*] $item:tt $(, $($rest:tt)*)?) => {
        $crate::json!(@items [$($done,)* $crate::json!($item)] $($($rest)*)?)
    };
    (@items [$($done:expr),*] $item:expr $(, $($rest:tt)*)?) => {
        $crate::json!(@items [$($done,)* $crate::json!($item)] $($($rest)*)?)
    };

    (@entries [$($done:expr),*]) => { <$crate::Map as ::std::iter::FromIterator<_>>::from_iter([$($done),*]) };
    (@entries [$($done:expr),*] $key:tt: $value:tt $(, $($rest:tt)*)?) => {
        $crate::json!(@entries [$($done,)* ($crate::Text::new(&$key), $crate::json!($value))] $($($rest)*)?)
    };
    (@entries [$($done:expr),*] $key:tt: $value:expr $(, $($rest:tt)*)?) => {
        $crate::json!(@entries [$($done,)* ($crate::Text::new(&$key), $crate::json!($value))] $($($rest)*)?)
    };

    ($other:expr) => {{
        #[allow(unused_imports)]
        use $crate::{ViaClone as _, ViaSerde as _};
        (&$crate::Interpolated(&$other)).to_json()
    }};
}

/// Method look-up tries [`ViaClone`] on it first, and falls back on [`ViaSerde`] for the other types.
pub struct Interpolated<'a, T: ?Sized>(pub &'a T);

/// For the types that are nearly values already.
pub trait ViaClone {
    /// The value.
    fn to_json(&self) -> Value;
}

/// For any other type.
pub trait ViaSerde {
    /// The value, or null if the type has no JSON form.
    fn to_json(&self) -> Value;
}

macro_rules! via_clone {
    ($($($ty:ty),*: $given:ident => $value:expr;)*) => {$($(
        impl ViaClone for Interpolated<'_, $ty> {
            fn to_json(&self) -> Value {
                let $given = self.0;
                $value
            }
        }
    )*)*};
}

via_clone! {
    str, &str, String, &String, Text, &Text: text => text[..].into();
    bool, i32, i64, u64, usize: copy => (*copy).into();
    Value, &Value: value => Value::clone(value);
    Map, &Map: entries => Map::clone(entries).into();
    Vec<Value>: items => Value::Array(items.clone());
}

impl<T: Serialize + ?Sized> ViaSerde for &Interpolated<'_, T> {
    fn to_json(&self) -> Value {
        serde_json::to_value(self.0)
            .map(Value::from)
            .unwrap_or_default()
    }
}
