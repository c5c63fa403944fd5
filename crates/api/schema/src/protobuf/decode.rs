//! Protobuf messages to JSON values.

use base64::Engine;
use skiff_meta::time::{self, Timestamp};
use skiff_value::{Map, Value};

use super::wire::{self, Raw};
use crate::DecodeError;
use crate::canonical::BASE64;
use crate::types::{Member, Opaque, Scalar, Struct, Type};

const WRONG_TYPE: DecodeError = DecodeError::Protobuf("a field has the wrong wire type");
/// Only schemas nest without end. A level here is at most two in JSON, whose parser stops at 128.
const MAX_DEPTH: usize = 60;

/// What to do about a field that a later version of Kubernetes has added.
#[derive(Clone, Copy, PartialEq)]
pub enum LaterFields {
    /// As with a request.
    Skip,
    /// Fail with [`DecodeError::Later`], unless it is unset.
    Refuse,
}

#[derive(Clone, Copy)]
struct Walk {
    depth: usize,
    later: LaterFields,
}

impl Walk {
    fn deeper(self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self
        }
    }
}

/// Reads a message without an envelope, skipping unknown fields. The result is not yet canonical.
pub fn decode_message(bytes: &[u8], ty: &Type) -> Result<Value, DecodeError> {
    decode(bytes, ty, LaterFields::Skip)
}

pub(super) fn decode(bytes: &[u8], ty: &Type, later: LaterFields) -> Result<Value, DecodeError> {
    let mut value = Value::Null;
    merge(&mut value, Raw::Bytes(bytes), ty, Walk { depth: 0, later })?;
    Ok(value)
}

/// Folds one occurrence of a field into `slot`: scalars replace, lists append, and messages merge.
fn merge(slot: &mut Value, raw: Raw, ty: &Type, walk: Walk) -> Result<(), DecodeError> {
    if walk.depth > MAX_DEPTH {
        return Err(DecodeError::Protobuf("the message is nested too deeply"));
    }

    match (ty, raw) {
        (Type::Scalar(scalar), _) => *slot = read_scalar(raw, *scalar)?,
        (Type::Struct { def, .. }, Raw::Bytes(bytes)) => {
            merge_fields(object(slot), bytes, def, walk.deeper())?
        }
        (Type::List(list), Raw::Bytes(bytes)) if list.wrapped => {
            append(slot, wire::all(bytes, 1)?, &list.item, walk)?
        }
        (Type::List(list), Raw::Bytes(mut packed))
            if matches!(list.item, Type::Scalar(Scalar::Int32 | Scalar::Int64)) =>
        {
            while !packed.is_empty() {
                append(
                    slot,
                    [Raw::Varint(wire::varint(&mut packed)?)],
                    &list.item,
                    walk,
                )?;
            }
        }
        (Type::List(list), _) => append(slot, [raw], &list.item, walk)?,
        (Type::Map(map), Raw::Bytes(bytes)) => {
            let mut entry = Value::Null;
            wire::all(bytes, 2)?
                .into_iter()
                .try_for_each(|raw| merge(&mut entry, raw, &map.value, walk))?;
            object(slot).insert(String::from_utf8_lossy(wire::find(bytes, 1)?).into(), entry);
        }
        (Type::Opaque(opaque), Raw::Bytes(bytes)) => merge_opaque(slot, bytes, *opaque, walk)?,
        _ => return Err(WRONG_TYPE),
    }
    Ok(())
}

fn merge_fields(
    object: &mut Map,
    mut bytes: &[u8],
    def: &Struct,
    walk: Walk,
) -> Result<(), DecodeError> {
    let members = def.members();
    while let Some((number, raw)) = wire::next(&mut bytes)? {
        let Ok(position) = members
            .wire
            .binary_search_by_key(&number, |member| member.0)
        else {
            // A new field takes the next number, so a lower one belongs to a field that is gone.
            let is_later = members.wire.last().is_none_or(|last| last.0 < number);
            let is_set = !matches!(raw, Raw::Bytes([]) | Raw::Varint(0));
            if walk.later == LaterFields::Refuse && is_later && is_set {
                return Err(DecodeError::Later(field_name(def, number)));
            }
            continue;
        };

        match (&members.wire[position].1, raw) {
            (Member::Inline(inner), Raw::Bytes(bytes)) => merge_fields(object, bytes, inner, walk)?,
            (Member::Inline(_), _) => return Err(WRONG_TYPE),
            (Member::Field(index), _) => {
                let field = &members.fields[*index];
                // Go writes every unset string and number; canonical form would only drop them again.
                if field.pointer || !is_zero(raw, &field.ty) {
                    merge(
                        object.get_or_insert_with(&field.name, Value::default),
                        raw,
                        &field.ty,
                        walk,
                    )?;
                }
            }
        }
    }
    Ok(())
}

/// Such as `core.v1.PodSpec.schedulingGroup`, or with its number if no version that skiff knows has it.
fn field_name(def: &Struct, number: u32) -> String {
    let newest = crate::builtin(&def.name).and_then(Type::as_struct);
    let mut fields = newest.into_iter().flat_map(Struct::fields);
    match fields.find(|field| field.number == number) {
        Some(field) => format!("{}.{}", def.name, field.name),
        None => format!("number {number} of {}", def.name),
    }
}

fn is_zero(raw: Raw, ty: &Type) -> bool {
    matches!(
        (raw, ty),
        (Raw::Bytes([]), Type::Scalar(Scalar::String)) | (Raw::Varint(0), Type::Scalar(_))
    )
}

fn object(slot: &mut Value) -> &mut Map {
    if !slot.is_object() {
        *slot = Map::new().into();
    }
    slot.as_object_mut().expect("it was just made an object")
}

fn append<'a>(
    slot: &mut Value,
    raws: impl IntoIterator<Item = Raw<'a>>,
    ty: &Type,
    walk: Walk,
) -> Result<(), DecodeError> {
    for raw in raws {
        let mut item = Value::Null;
        merge(&mut item, raw, ty, walk)?;
        match slot {
            Value::Array(items) => items.push(item),
            _ => *slot = vec![item].into(),
        }
    }
    Ok(())
}

fn read_scalar(raw: Raw, scalar: Scalar) -> Result<Value, DecodeError> {
    let text = |bytes| Value::from(String::from_utf8_lossy(bytes));
    Ok(match (scalar, raw) {
        (Scalar::String, Raw::Bytes(bytes)) => text(bytes),
        (Scalar::Bytes, Raw::Bytes(bytes)) => BASE64.encode(bytes).into(),
        (Scalar::Bool, Raw::Varint(number)) => (number != 0).into(),
        (Scalar::Int32, Raw::Varint(number)) => (number as i32).into(),
        (Scalar::Int64, Raw::Varint(number)) => (number as i64).into(),
        (Scalar::Double, Raw::Fixed(bytes)) => {
            f64::from_le_bytes(bytes.try_into().map_err(|_| WRONG_TYPE)?).into()
        }
        (Scalar::Quantity | Scalar::Time | Scalar::MicroTime, Raw::Bytes([])) => Value::Null,
        (Scalar::Quantity, Raw::Bytes(bytes)) => text(wire::find(bytes, 1)?),
        (Scalar::IntOrString, Raw::Bytes(bytes)) => match wire::find_integer(bytes, 1)? {
            0 => (wire::find_integer(bytes, 2)? as i32).into(),
            _ => text(wire::find(bytes, 3)?),
        },
        (Scalar::Time | Scalar::MicroTime, Raw::Bytes(bytes)) => {
            let nanos = i128::from(wire::find_integer(bytes, 1)?) * 1_000_000_000
                + i128::from(wire::find_integer(bytes, 2)?);
            let in_range =
                (Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond()).contains(&nanos);
            let time = in_range
                .then(|| Timestamp::from_nanosecond(nanos).ok())
                .flatten();
            let time = time.ok_or(DecodeError::Protobuf("a time is out of range"))?;

            if scalar == Scalar::Time {
                time::format(time)
            } else {
                time::format_micro(time)
            }
            .into()
        }
        _ => return Err(WRONG_TYPE),
    })
}

fn merge_opaque(
    slot: &mut Value,
    bytes: &[u8],
    opaque: Opaque,
    walk: Walk,
) -> Result<(), DecodeError> {
    let schema = crate::facts::schema_props();
    let merge_schema = |slot: &mut Value, number| {
        wire::all(bytes, number)?
            .into_iter()
            .try_for_each(|raw| merge(slot, raw, schema, walk))
    };

    match opaque {
        Opaque::Fields | Opaque::Raw | Opaque::Json => {
            let parse = |json| {
                if opaque == Opaque::Raw {
                    crate::raw::parse(json)
                } else {
                    serde_json::from_slice(json)
                }
            };
            *slot = match wire::find(bytes, 1)? {
                [] => Value::Null,
                json => parse(json).map_err(|error| DecodeError::Json(error.to_string()))?,
            };
            Ok(())
        }
        Opaque::SchemaOrBool => {
            *slot = (wire::find_integer(bytes, 1)? != 0).into();
            merge_schema(slot, 2)
        }
        Opaque::SchemaOrArray => {
            merge_schema(slot, 1).and(append(slot, wire::all(bytes, 2)?, schema, walk))
        }
        Opaque::SchemaOrStrings => merge_schema(slot, 1).and(append(
            slot,
            wire::all(bytes, 2)?,
            &Type::Scalar(Scalar::String),
            walk,
        )),
    }
}
