//! One object as a stored value: JSON as a rule, and otherwise Kubernetes protobuf.

use bytes::Bytes;
use skiff_kinds::{Editor, Kind};
use skiff_schema::json::{self, VersionOffsets};
use skiff_schema::protobuf::{self, Envelope, LaterFields};
use skiff_schema::{DecodeError, Findings, Type, raw};
use skiff_value::Value;

use crate::legacy;
use crate::unreadable::Unreadable;

/// Escapes can make JSON outgrow what etcd takes, so built-in objects above this size are stored as protobuf.
const MAX_JSON_BYTES: usize = 1 << 20;

/// An object without its resource version, which is unknown before the commit.
pub struct Encoded {
    /// What clients are sent.
    pub json: Bytes,
    /// Where the resource version goes in that.
    pub version_offsets: VersionOffsets,
    /// What is stored in place of the JSON, if that is too large or would respell a raw field.
    pub protobuf: Option<Bytes>,
}

impl Encoded {
    /// `builtin` is the object's type, unless it is a custom object.
    #[inline]
    pub fn new(object: &Value, builtin: Option<&Type>) -> Self {
        let ty = builtin.unwrap_or_else(|| Kind::custom_wire_type());
        let mut buffer = Vec::with_capacity(8192);
        let version_offsets = json::write_unversioned(object, ty, &mut buffer);
        let json = Bytes::copy_from_slice(&buffer);

        let needs_protobuf = builtin.is_some()
            && (json.len() > MAX_JSON_BYTES
                || raw::is_in(ty) && !raw::survives_json(&mut object.clone(), ty));
        let protobuf = needs_protobuf.then(|| {
            let mut object = object.clone();
            Editor::new(&mut object, ty).clear("metadata.resourceVersion");
            buffer.clear();
            protobuf::write(&object, ty, &mut buffer);
            buffer.into()
        });

        Self {
            json,
            version_offsets,
            protobuf,
        }
    }
}

/// A built-in object, canonical and defaulted. `kind_in` gives its kind in an API version.
pub(crate) fn decode<'k>(
    bytes: &[u8],
    kind_in: impl Fn(&str) -> Option<&'k Kind>,
) -> Result<Value, Unreadable> {
    let (mut object, kind) = parse(bytes, &kind_in)?;

    let mut findings = Findings::default();
    skiff_schema::conform(&mut object, &kind.ty, &mut findings).map_err(|_| Unreadable::Damaged)?;
    if !findings.into_messages().is_empty()
        && let Some(field) = later_field(&parse(bytes, &kind_in)?.0, &kind.ty)
    {
        return Err(Unreadable::LaterField(field));
    }

    // Kubernetes leaves some defaults to the reader.
    kind.apply_defaults(&mut object);
    Ok(object)
}

fn parse<'k>(
    bytes: &[u8],
    kind_in: impl Fn(&str) -> Option<&'k Kind>,
) -> Result<(Value, &'k Kind), Unreadable> {
    let kind = |api_version: &str| {
        kind_in(api_version).ok_or_else(|| Unreadable::UnknownVersion(api_version.into()))
    };

    let is_protobuf = bytes.starts_with(protobuf::MAGIC);
    let mut object = if is_protobuf {
        let envelope = Envelope::open(bytes).map_err(|_| Unreadable::Damaged)?;
        let ty = &kind(&envelope.api_version)?.ty;
        match envelope.decode_with(ty, LaterFields::Refuse) {
            Ok(object) => object,
            Err(DecodeError::Later(field)) => return Err(Unreadable::LaterField(field)),
            Err(_) => return Err(Unreadable::Damaged),
        }
    } else {
        serde_json::from_slice(bytes).map_err(|_| Unreadable::Damaged)?
    };

    legacy::upgrade_definition(&mut object);
    let kind = kind(object["apiVersion"].as_str().unwrap_or_default())?;
    kind.stamp(&mut object);

    if raw::is_in(&kind.ty) && !is_protobuf {
        // With a bare `<` or `&` in a raw field, the object would refuse every patch.
        let text = raw::shown(&String::from_utf8_lossy(bytes));
        raw::keep_text(&mut object, &text, &kind.ty);
    }
    Ok((object, kind))
}

/// A field that is set, and that its type has only in other releases. Fields that Kubernetes has retired do not count.
fn later_field(value: &Value, ty: &Type) -> Option<String> {
    match (value, ty) {
        (Value::Array(items), Type::List(list)) => {
            items.iter().find_map(|item| later_field(item, &list.item))
        }
        (Value::Object(entries), _) => entries.iter().find_map(|(name, entry)| {
            if let Some(ty) = ty.child(name) {
                return later_field(entry, ty);
            }
            let def = ty.as_struct()?;
            let is_set = !entry.is_null() && entry.as_object().is_none_or(|it| !it.is_empty());
            (is_set && def.first_version_with(name).is_some())
                .then(|| format!("{}.{name}", def.name))
        }),
        _ => None,
    }
}

pub(crate) fn decode_custom(bytes: &[u8]) -> Result<Value, Unreadable> {
    let mut object: Value = serde_json::from_slice(bytes).map_err(|_| Unreadable::Damaged)?;
    let ty = Kind::custom_wire_type().child("metadata");
    let (metadata, ty) = object
        .get_mut("metadata")
        .zip(ty)
        .ok_or(Unreadable::Damaged)?;
    skiff_schema::canonicalize(metadata, ty).map_err(|_| Unreadable::Damaged)?;
    Ok(object)
}
