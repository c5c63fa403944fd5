//! Equality by meaning: `1Gi` equals `1073741824` where the type is a quantity.

use skiff_meta::BigQuantity;
use skiff_value::Value;

use crate::{Scalar, Type};

/// Whether two canonical values of type `ty` mean the same.
pub fn semantically_equal(a: &Value, b: &Value, ty: &Type) -> bool {
    match (a, b, ty) {
        (Value::String(a), Value::String(b), Type::Scalar(Scalar::Quantity)) => {
            a == b || a.parse::<BigQuantity>().is_ok_and(|a| b.parse() == Ok(a))
        }
        (Value::Array(a), Value::Array(b), Type::List(list)) => {
            a.len() == b.len()
                && a.iter()
                    .zip(b)
                    .all(|(a, b)| semantically_equal(a, b, &list.item))
        }
        (Value::Object(a), Value::Object(b), Type::Struct { .. } | Type::Map(_)) => {
            a.len() == b.len()
                && a.iter().zip(b).all(|((key, a), (other_key, b))| {
                    key == other_key
                        && ty
                            .child(key)
                            .map_or_else(|| a == b, |ty| semantically_equal(a, b, ty))
                })
        }
        _ => a == b,
    }
}
