//! Protobuf's framing: keys, varints and length-delimited fields.

use prost::encoding::{
    WireType, decode_key, decode_varint, encode_key, encode_varint, encoded_len_varint,
};

use crate::DecodeError;

pub(super) const TRUNCATED: DecodeError =
    DecodeError::Protobuf("the message is truncated or damaged");

#[derive(Clone, Copy)]
pub(super) enum Raw<'a> {
    Varint(u64),
    Fixed(&'a [u8]),
    Bytes(&'a [u8]),
}

/// Takes the next field off `bytes`.
pub(super) fn next<'a>(bytes: &mut &'a [u8]) -> Result<Option<(u32, Raw<'a>)>, DecodeError> {
    if bytes.is_empty() {
        return Ok(None);
    }

    let (number, wire_type) = decode_key(bytes).map_err(|_| TRUNCATED)?;
    let take = |bytes: &mut &'a [u8], length: u64| {
        usize::try_from(length)
            .ok()
            .and_then(|length| bytes.split_off(..length))
            .ok_or(TRUNCATED)
    };

    let raw = match wire_type {
        WireType::Varint => Raw::Varint(varint(bytes)?),
        WireType::SixtyFourBit => Raw::Fixed(take(bytes, 8)?),
        WireType::ThirtyTwoBit => Raw::Fixed(take(bytes, 4)?),
        WireType::LengthDelimited => {
            Raw::Bytes(varint(bytes).and_then(|length| take(bytes, length))?)
        }
        WireType::StartGroup | WireType::EndGroup => {
            return Err(DecodeError::Protobuf("groups are not supported"));
        }
    };
    Ok(Some((number, raw)))
}

pub(super) fn varint(bytes: &mut &[u8]) -> Result<u64, DecodeError> {
    decode_varint(bytes).map_err(|_| TRUNCATED)
}

/// Every occurrence of one field.
pub(super) fn all(mut bytes: &[u8], wanted: u32) -> Result<Vec<Raw<'_>>, DecodeError> {
    let mut found = Vec::new();
    while let Some((number, raw)) = next(&mut bytes)? {
        found.extend((number == wanted).then_some(raw));
    }
    Ok(found)
}

/// A length-delimited field, empty if absent.
pub(super) fn find(bytes: &[u8], number: u32) -> Result<&[u8], DecodeError> {
    Ok(if let Some(Raw::Bytes(found)) = all(bytes, number)?.pop() {
        found
    } else {
        &[]
    })
}

/// A varint field, zero if absent.
pub(super) fn find_integer(bytes: &[u8], number: u32) -> Result<i64, DecodeError> {
    Ok(
        if let Some(Raw::Varint(found)) = all(bytes, number)?.pop() {
            found as i64
        } else {
            0
        },
    )
}

/// Appends the key and length of a field whose `length` bytes follow.
pub fn write_header(number: u32, length: usize, out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}

/// Appends a length-delimited field.
pub fn write_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    write_header(number, bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// The encoded size of a length-delimited field numbered below 16.
pub fn length_of_bytes(length: usize) -> usize {
    1 + encoded_len_varint(length as u64) + length
}

pub(super) fn write_integer(number: u32, value: i64, out: &mut Vec<u8>) {
    encode_key(number, WireType::Varint, out);
    encode_varint(value as u64, out);
}

pub(super) fn write_double(number: u32, value: f64, out: &mut Vec<u8>) {
    encode_key(number, WireType::SixtyFourBit, out);
    out.extend_from_slice(&value.to_le_bytes());
}

/// Appends a nested message, whose length is known only after `body` has written it.
pub(super) fn write_nested(number: u32, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    write_header(number, 0, out);
    let start = out.len();
    body(out);
    match out.len() - start {
        short @ ..0x80 => out[start - 1] = short as u8,
        long => {
            let mut length = Vec::new();
            encode_varint(long as u64, &mut length);
            out.splice(start - 1..start, length);
        }
    }
}
