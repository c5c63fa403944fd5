//! Checks a value against its type and brings it to canonical form, in place.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use skiff_meta::{Quantity, time};
use skiff_value::{Map, Text, Value};

use crate::field_path::FieldPath;
use crate::types::{Field, Opaque, Scalar, Struct, Type, is_always_written};
use crate::{DecodeError, Findings, empties, facts, raw};

/// Leaves room for field owners and list envelopes below the 128 levels that the JSON parser reads.
const MAX_DEPTH: usize = 116;

pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// Drops unknown fields into `findings`, drops and adds zero values as Go's encoder would, and rewrites quantities and
/// times. On an error the value is left half done.
pub fn conform(value: &mut Value, ty: &Type, findings: &mut Findings) -> Result<(), DecodeError> {
    conform_at(value, ty, &FieldPath::Root, findings)
}

/// [`conform`] for a part of an object.
pub fn conform_at(
    value: &mut Value,
    ty: &Type,
    path: &FieldPath,
    findings: &mut Findings,
) -> Result<(), DecodeError> {
    let root = ty
        .as_struct()
        .and_then(|def| def.name.rsplit('.').next())
        .unwrap_or_default();
    Walk {
        root,
        findings,
        in_typed_schema: false,
    }
    .value(value, ty, path)
}

/// [`conform`] for callers that do not care about unknown fields.
pub fn canonicalize(value: &mut Value, ty: &Type) -> Result<(), DecodeError> {
    conform(value, ty, &mut Findings::default())
}

/// The zero value of a type, in canonical form.
pub fn empty(ty: &Type) -> Value {
    match ty {
        Type::Scalar(Scalar::String | Scalar::Bytes) => "".into(),
        Type::Scalar(Scalar::Bool) => false.into(),
        Type::Scalar(Scalar::Int32 | Scalar::Int64 | Scalar::Double | Scalar::IntOrString) => {
            0.into()
        }
        Type::Scalar(Scalar::Quantity) => "0".into(),
        Type::Struct { def, .. } => {
            let mut object = Map::new();
            add_zeros(&mut object, def);
            object.into()
        }
        _ => Value::Null,
    }
}

/// Sets a field of a canonical struct and keeps it canonical; null unsets it. The value must have the field's type.
pub fn set_field(object: &mut Map, field: &Field, mut value: Value) {
    let mut walk = Walk {
        root: "",
        findings: &mut Findings::default(),
        in_typed_schema: false,
    };
    let kept = walk.field(&mut value, field, &FieldPath::Root);
    debug_assert!(kept.is_ok(), "{}: {kept:?}", field.name);
    match (kept, object.get_mut(&field.name)) {
        (Ok(true), Some(present)) => *present = value,
        (Ok(true), None) => drop(object.insert(Text::new(&field.name), value)),
        _ => drop(object.remove(&field.name)),
    }
}

fn unset(field: &Field) -> Value {
    if field.pointer || matches!(field.ty, Type::Scalar(Scalar::Bytes)) {
        Value::Null
    } else {
        empty(&field.ty)
    }
}

fn add_zeros(object: &mut Map, def: &Struct) {
    let members = def.members();
    for field in members
        .always_written
        .iter()
        .map(|index| &members.fields[*index])
    {
        if !object.contains_key(&field.name) {
            object.insert(Text::new(&field.name), unset(field));
        }
    }
}

/// Whether decoding and encoding would give the same text, which for a large Secret takes most of a write's time.
fn is_canonical_base64(text: &[u8]) -> bool {
    let Some((body, last)) = text.split_last_chunk::<4>() else {
        return text.is_empty();
    };

    // Without an early exit, the compiler looks at many bytes at once.
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() | (*byte == b'+') | (*byte == b'/');
    body.len() % 4 == 0
        && body.iter().fold(true, |all, byte| all & is_digit(byte))
        && base64::prelude::BASE64_STANDARD.decode(last).is_ok()
}

fn nests_within(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => {
            levels > 0 && items.iter().all(|item| nests_within(item, levels - 1))
        }
        Value::Object(entries) => match entries.text() {
            Some(text) => raw::depth(text) <= levels,
            None => {
                levels > 0
                    && entries
                        .values()
                        .all(|entry| nests_within(entry, levels - 1))
            }
        },
        _ => true,
    }
}

struct Walk<'a> {
    root: &'a str,
    findings: &'a mut Findings,
    /// Whether the innermost schema of a definition that is being walked has a `type`.
    in_typed_schema: bool,
}

impl Walk<'_> {
    fn value(&mut self, value: &mut Value, ty: &Type, path: &FieldPath) -> Result<(), DecodeError> {
        // Only undeclared JSON and schemas can nest without end.
        let is_open = matches!(
            ty,
            Type::Opaque(Opaque::Fields | Opaque::Raw | Opaque::Json)
        );
        let is_schema =
            matches!(ty, Type::Struct { def, .. } if def.name.ends_with("JSONSchemaProps"));
        if is_open && !nests_within(value, MAX_DEPTH.saturating_sub(path.depth()))
            || is_schema && path.depth() >= MAX_DEPTH
        {
            let why = format!("an object may nest at most {MAX_DEPTH} levels deep");
            return Err(DecodeError::Malformed {
                path: path.to_string(),
                why,
            });
        }

        match (ty, &mut *value) {
            (_, Value::Null) => *value = empty(ty),
            (Type::Scalar(scalar), _) => return self.scalar(value, *scalar, path),
            (Type::Struct { def, .. }, Value::Object(object)) if is_schema => {
                let outer =
                    std::mem::replace(&mut self.in_typed_schema, object.contains_key("type"));
                self.object(object, def, path)?;
                self.in_typed_schema = outer;
            }
            (Type::Struct { def, .. }, Value::Object(object)) => {
                return self.object(object, def, path);
            }
            (Type::List(_), Value::Array(items)) if items.is_empty() => {
                self.empty_collection(value, path)
            }
            (Type::Map(_), Value::Object(entries)) if entries.is_empty() => {
                self.empty_collection(value, path)
            }
            (Type::List(list), Value::Array(items)) => return self.items(items, &list.item, path),
            (Type::Map(map), Value::Object(entries)) => {
                for (key, entry) in entries {
                    self.value(entry, &map.value, &FieldPath::Key(path, key))?;
                }
            }
            (Type::Opaque(Opaque::Fields | Opaque::Raw | Opaque::Json), _)
            | (Type::Opaque(Opaque::SchemaOrBool), Value::Bool(_)) => {}
            (Type::Opaque(_), Value::Object(_)) => {
                return self.value(value, facts::schema_props(), path);
            }
            (Type::Opaque(Opaque::SchemaOrArray), Value::Array(items)) => {
                return self.items(items, facts::schema_props(), path);
            }
            (Type::Opaque(Opaque::SchemaOrStrings), Value::Array(items)) => {
                return self.items(items, &Type::Scalar(Scalar::String), path);
            }
            (Type::Opaque(Opaque::SchemaOrArray | Opaque::SchemaOrStrings), _) => {
                *value = Value::Null
            }
            _ => return Err(DecodeError::mismatch(value, ty, path)),
        }
        Ok(())
    }

    /// Storage keeps no difference between empty and unset collections.
    fn empty_collection(&mut self, value: &mut Value, path: &FieldPath) {
        self.findings.has_counted_empty |= empties::counts_as_change(self.root, path);
        if !empties::is_told_from_absent(self.root, path, self.in_typed_schema) {
            *value = Value::Null;
        }
    }

    fn items(
        &mut self,
        items: &mut [Value],
        ty: &Type,
        path: &FieldPath,
    ) -> Result<(), DecodeError> {
        items
            .iter_mut()
            .enumerate()
            .try_for_each(|(index, item)| self.value(item, ty, &FieldPath::Index(path, index)))
    }

    fn object(
        &mut self,
        object: &mut Map,
        def: &Struct,
        path: &FieldPath,
    ) -> Result<(), DecodeError> {
        let mut failure = None;
        object.retain(|name, value| {
            let path = FieldPath::Key(path, name);
            let Some(field) = def.field(name) else {
                self.findings.unknown(&path);
                return false;
            };
            self.field(value, field, &path).unwrap_or_else(|error| {
                failure.get_or_insert_with(|| error.within(def, name));
                true
            })
        });

        add_zeros(object, def);
        failure.map_or(Ok(()), Err)
    }

    /// Whether JSON shows the field.
    fn field(
        &mut self,
        value: &mut Value,
        field: &Field,
        path: &FieldPath,
    ) -> Result<bool, DecodeError> {
        if value.is_null() {
            *value = unset(field);
        } else {
            self.value(value, &field.ty, path)?;
        }

        let zero = match &*value {
            Value::Null => true,
            _ if field.pointer => false,
            Value::String(text) => text.is_empty(),
            Value::Bool(set) => !set,
            Value::Number(number) => number.as_f64() == Some(0.0),
            _ => false,
        };
        Ok(!zero || is_always_written(field))
    }

    fn scalar(
        &self,
        value: &mut Value,
        scalar: Scalar,
        path: &FieldPath,
    ) -> Result<(), DecodeError> {
        let malformed = |why: &dyn ToString| DecodeError::Malformed {
            path: path.to_string(),
            why: why.to_string(),
        };
        let is_int32 = |value: &Value| {
            value
                .as_i64()
                .is_some_and(|number| i32::try_from(number).is_ok())
        };

        match (scalar, &*value) {
            (Scalar::String | Scalar::IntOrString, Value::String(_))
            | (Scalar::Bool, Value::Bool(_)) => {}
            (Scalar::Int32 | Scalar::IntOrString, _) if is_int32(value) => {}
            (Scalar::Int64, _) if value.is_i64() => {}
            (Scalar::Double, Value::Number(number)) => {
                // Go writes the fewest digits that give the same double, and no fraction if it is whole.
                let shortest = number
                    .as_f64()
                    .and_then(|double| double.to_string().parse::<i128>().ok());
                if let Some(whole) = shortest.and_then(skiff_value::Number::from_i128) {
                    *value = whole.into();
                }
            }
            (Scalar::Quantity, Value::String(text)) => match Quantity::canonical(text.trim()) {
                Ok(Cow::Borrowed(same)) if same.len() == text.len() => {}
                Ok(canonical) => *value = canonical.into_owned().into(),
                Err(why) => return Err(malformed(&why)),
            },
            (Scalar::Quantity, _) => {
                *value = Quantity::canonical(&value.to_string())
                    .map_err(|why| malformed(&why))?
                    .into();
            }
            (Scalar::Time | Scalar::MicroTime, Value::String(text)) => {
                let micro = scalar == Scalar::MicroTime;
                let decimals = text
                    .get(20..)
                    .unwrap_or_default()
                    .bytes()
                    .take_while(u8::is_ascii_digit)
                    .count();
                let layout = if micro {
                    "2006-01-02T15:04:05.000000Z07:00"
                } else {
                    "2006-01-02T15:04:05Z07:00"
                };

                let parsed = time::parse(text).filter(|_| !micro || decimals == 6);
                let parsed = parsed.ok_or_else(|| {
                    malformed(&format!("parsing time {text:?} as {layout:?} failed"))
                })?;

                if time::is_zero(parsed) {
                    *value = Value::Null;
                } else if !text.ends_with('Z') || text.len() != if micro { 27 } else { 20 } {
                    *value = if micro {
                        time::format_micro(parsed)
                    } else {
                        time::format(parsed)
                    }
                    .into();
                }
            }
            (Scalar::Bytes, Value::String(text)) if is_canonical_base64(text.as_bytes()) => {}
            (Scalar::Bytes, Value::String(text)) => {
                let bytes = BASE64.decode(text.replace(['\r', '\n'], ""));
                *value = BASE64
                    .encode(bytes.map_err(|_| malformed(&"illegal base64 data"))?)
                    .into();
            }
            (Scalar::Bytes, Value::Array(items)) => {
                let bytes: Option<Vec<u8>> = items
                    .iter()
                    .map(|item| item.as_u64()?.try_into().ok())
                    .collect();
                *value = BASE64
                    .encode(bytes.ok_or_else(|| malformed(&"a list of bytes holds 0 to 255"))?)
                    .into();
            }
            _ => return Err(DecodeError::mismatch(value, &Type::Scalar(scalar), path)),
        }
        Ok(())
    }
}
