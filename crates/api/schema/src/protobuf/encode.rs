//! JSON values to protobuf messages.

use base64::Engine;
use skiff_meta::{Quantity, time};
use skiff_value::{Map, Value};

use super::wire::{write_bytes, write_double, write_integer, write_nested};
use crate::canonical::BASE64;
use crate::types::{Member, Opaque, Scalar, Struct, Type};

/// Appends the fields of a canonical struct, without an envelope.
pub fn write_message(value: &Value, ty: &Type, out: &mut Vec<u8>) {
    if let (Some(object), Some(def)) = (value.as_object(), ty.as_struct()) {
        write_fields(object, def, out);
    }
}

/// Appends the inside of an object's metadata (field 1), then its other fields, and returns where those start.
/// The caller can then add a resource version to the metadata without encoding anything again.
pub fn write_unversioned(mut object: Value, ty: &Type, out: &mut Vec<u8>) -> usize {
    if let (Some(metadata), Some(ty)) = (object.get_mut("metadata"), ty.child("metadata")) {
        write_message(&metadata.take(), ty, out);
    }
    let seam = out.len();
    write_message(&object, ty, out);
    seam
}

fn write_fields(object: &Map, def: &Struct, out: &mut Vec<u8>) {
    let members = def.members();
    for (number, member) in &members.wire {
        match member {
            Member::Inline(inner) => {
                write_nested(*number, out, |out| write_fields(object, inner, out))
            }
            Member::Field(index) => {
                let field = &members.fields[*index];
                if let Some(value) = object.get(&field.name).filter(|value| !value.is_null()) {
                    write_field(*number, value, &field.ty, out);
                }
            }
        }
    }
}

fn write_field(number: u32, value: &Value, ty: &Type, out: &mut Vec<u8>) {
    match ty {
        Type::Scalar(scalar) => write_scalar(number, value, *scalar, out),
        Type::Struct { .. } => write_nested(number, out, |out| write_message(value, ty, out)),
        Type::List(list) if list.wrapped => {
            write_nested(number, out, |out| write_items(1, value, &list.item, out))
        }
        Type::List(list) => write_items(number, value, &list.item, out),
        Type::Map(map) => {
            for (key, entry) in value.as_object().into_iter().flatten() {
                write_nested(number, out, |out| {
                    write_bytes(1, key.as_bytes(), out);
                    write_field(2, entry, &map.value, out);
                });
            }
        }
        Type::Opaque(opaque) => write_nested(number, out, |out| write_opaque(value, *opaque, out)),
    }
}

fn write_items(number: u32, items: &Value, ty: &Type, out: &mut Vec<u8>) {
    items
        .as_array()
        .into_iter()
        .flatten()
        .for_each(|item| write_field(number, item, ty, out));
}

fn write_scalar(number: u32, value: &Value, scalar: Scalar, out: &mut Vec<u8>) {
    let text = value.as_str().unwrap_or_default();
    let integer = value.as_i64().unwrap_or_default();

    match scalar {
        Scalar::String => write_bytes(number, text.as_bytes(), out),
        Scalar::Bool => write_integer(number, (*value == true).into(), out),
        Scalar::Int32 | Scalar::Int64 => write_integer(number, integer, out),
        Scalar::Double => write_double(number, value.as_f64().unwrap_or_default(), out),
        Scalar::Bytes => write_bytes(number, &BASE64.decode(text).unwrap_or_default(), out),
        Scalar::Quantity => write_nested(number, out, |out| {
            write_bytes(1, Quantity::encoded(text).as_bytes(), out)
        }),
        Scalar::IntOrString => write_nested(number, out, |out| {
            write_integer(1, value.is_string().into(), out);
            write_integer(2, integer, out);
            write_bytes(3, text.as_bytes(), out);
        }),
        Scalar::Time | Scalar::MicroTime => write_nested(number, out, |out| {
            if let Some(nanos) = time::parse(text).map(|time| time.as_nanosecond()) {
                write_integer(1, nanos.div_euclid(1_000_000_000) as i64, out);
                write_integer(2, nanos.rem_euclid(1_000_000_000) as i64, out);
            }
        }),
    }
}

fn write_opaque(value: &Value, opaque: Opaque, out: &mut Vec<u8>) {
    let schema = crate::facts::schema_props();
    match (opaque, value) {
        (_, Value::Null) => {}
        (Opaque::Fields | Opaque::Raw | Opaque::Json, _) => {
            match value.as_object().and_then(Map::text) {
                Some(text) => write_bytes(1, text.as_bytes(), out),
                None => write_bytes(1, value.to_string().as_bytes(), out),
            }
        }
        (Opaque::SchemaOrBool, _) => {
            write_integer(1, (*value != false).into(), out);
            if value.is_object() {
                write_field(2, value, schema, out);
            }
        }
        (Opaque::SchemaOrArray, Value::Array(_)) => write_items(2, value, schema, out),
        (Opaque::SchemaOrStrings, Value::Array(_)) => {
            write_items(2, value, &Type::Scalar(Scalar::String), out)
        }
        (Opaque::SchemaOrArray | Opaque::SchemaOrStrings, _) => write_field(1, value, schema, out),
    }
}
