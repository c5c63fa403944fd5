//! Kubernetes' protobuf: messages driven by the field facts, inside the `k8s\0` envelope.

mod decode;
mod encode;
mod wire;

pub use decode::{LaterFields, decode_message};
pub use encode::{write_message, write_unversioned};
use skiff_value::Value;
pub use wire::{length_of_bytes, write_bytes, write_header};

use crate::{DecodeError, Type};

/// The first four bytes of every enveloped message.
pub const MAGIC: &[u8] = b"k8s\0";

/// The fields that close an envelope: an empty content encoding and content type.
pub const ENVELOPE_END: &[u8] = &[0x1a, 0, 0x22, 0];

/// A message and the name of its type.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct Envelope<'a> {
    pub api_version: String,
    pub kind: String,
    pub message: &'a [u8],
}

impl<'a> Envelope<'a> {
    /// Reads the envelope, not the message.
    pub fn open(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let bytes = bytes
            .strip_prefix(MAGIC)
            .ok_or(DecodeError::Protobuf("the k8s prefix is missing"))?;
        let type_meta = wire::find(bytes, 1)?;
        let text = |number| {
            wire::find(type_meta, number).map(|text| String::from_utf8_lossy(text).into_owned())
        };
        Ok(Self {
            api_version: text(1)?,
            kind: text(2)?,
            message: wire::find(bytes, 2)?,
        })
    }

    /// The message as JSON with its `apiVersion` and `kind`; not yet canonical.
    pub fn decode(self, ty: &Type) -> Result<Value, DecodeError> {
        self.decode_with(ty, LaterFields::Skip)
    }

    /// The same for a message that must lose nothing.
    pub fn decode_with(self, ty: &Type, later: LaterFields) -> Result<Value, DecodeError> {
        let mut value = decode::decode(self.message, ty, later)?;
        if let (Some(object), Some(_)) = (value.as_object_mut(), ty.child("apiVersion")) {
            object.insert("apiVersion".into(), self.api_version.into());
            object.insert("kind".into(), self.kind.into());
        }
        Ok(value)
    }
}

/// Appends an envelope up to its message, which is `length` bytes long and followed by [`ENVELOPE_END`].
pub fn write_envelope_start(api_version: &str, kind: &str, length: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(MAGIC);
    write_header(
        1,
        length_of_bytes(api_version.len()) + length_of_bytes(kind.len()),
        out,
    );
    write_bytes(1, api_version.as_bytes(), out);
    write_bytes(2, kind.as_bytes(), out);
    write_header(2, length, out);
}

/// Appends a canonical object in an envelope that bears its `apiVersion` and `kind`.
pub fn write(object: &Value, ty: &Type, out: &mut Vec<u8>) {
    let mut message = Vec::new();
    write_message(object, ty, &mut message);
    let text = |key| object[key].as_str().unwrap_or_default();
    write_envelope_start(text("apiVersion"), text("kind"), message.len(), out);
    out.extend_from_slice(&message);
    out.extend_from_slice(ENVELOPE_END);
}
