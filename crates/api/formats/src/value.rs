//! One object as a stored value: JSON as a rule, and otherwise Kubernetes protobuf.

use bytes::Bytes;
use skiff_kinds::{Editor, Kind};
use skiff_schema::json::{self, VersionOffsets};
use skiff_schema::protobuf::{self, Envelope};
use skiff_schema::{Type, raw};
use skiff_value::Value;

use crate::legacy;

/// Escapes can make JSON outgrow what etcd takes, so built-in objects above this size are stored as protobuf.
const MAX_JSON_BYTES: usize = 1 << 20;

/// The decoders' own messages could quote a Secret.
const DAMAGED: &str = "it is neither JSON nor Kubernetes protobuf of its kind";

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
) -> Result<Value, String> {
    let kind = |api_version: &str| {
        kind_in(api_version).ok_or(format!("version {api_version:?} is not served"))
    };

    let mut object = if bytes.starts_with(protobuf::MAGIC) {
        let envelope = Envelope::open(bytes).map_err(|_| DAMAGED)?;
        let ty = &kind(legacy::wire_version(&envelope.api_version))?.ty;
        envelope.decode(ty).map_err(|_| DAMAGED)?
    } else {
        serde_json::from_slice(bytes).map_err(|_| DAMAGED)?
    };

    legacy::upgrade(&mut object);
    let kind = kind(object["apiVersion"].as_str().unwrap_or_default())?;
    let ty = &kind.ty;
    if raw::is_in(ty) && !bytes.starts_with(protobuf::MAGIC) {
        // With a bare `<` or `&` in a raw field, the object would refuse every patch.
        raw::keep_text(
            &mut object,
            &raw::shown(&String::from_utf8_lossy(bytes)),
            ty,
        );
    }

    skiff_schema::canonicalize(&mut object, ty).map_err(|_| DAMAGED)?;
    // Kubernetes leaves some defaults to the reader.
    kind.apply_defaults(&mut object);
    Ok(object)
}

pub(crate) fn decode_custom(bytes: &[u8]) -> Result<Value, String> {
    let mut object: Value = serde_json::from_slice(bytes).map_err(|_| DAMAGED)?;
    let ty = Kind::custom_wire_type().child("metadata");
    let (metadata, ty) = object.get_mut("metadata").zip(ty).ok_or(DAMAGED)?;
    skiff_schema::canonicalize(metadata, ty).map_err(|_| DAMAGED)?;
    Ok(object)
}
