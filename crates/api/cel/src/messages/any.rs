//! Unpacks a `google.protobuf.Any`, which holds another well-known type in the wire format.

use super::{Field, Message};
use crate::error::{EvalError, Outcome, failure};
use crate::meter::Meter;
use crate::value::{Data, Value};

/// Decoding recurses once for each message inside another.
const MAX_DEPTH: usize = 100;

/// One field on the wire.
#[derive(Clone, Copy)]
enum Wire<'b> {
    Varint(u64),
    Fixed64([u8; 8]),
    Bytes(&'b [u8]),
    Fixed32([u8; 4]),
}

fn malformed() -> EvalError {
    failure("unsupported conversion: the google.protobuf.Any cannot be unpacked")
}

pub(super) fn unpack<'a>(type_url: &[u8], bytes: &[u8], meter: &Meter) -> Outcome<Value<'a>> {
    Decoder { meter, depth: 0 }.any(type_url, bytes)
}

#[derive(Clone, Copy)]
struct Decoder<'m> {
    meter: &'m Meter,
    depth: usize,
}

impl Decoder<'_> {
    fn any<'a>(self, type_url: &[u8], bytes: &[u8]) -> Outcome<Value<'a>> {
        let type_url = str::from_utf8(type_url).map_err(|_| malformed())?;
        self.message(type_url.rsplit('/').next().unwrap_or_default(), bytes)
    }

    fn message<'a>(mut self, name: &str, bytes: &[u8]) -> Outcome<Value<'a>> {
        let message = Message::named(name).ok_or_else(malformed)?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(malformed());
        }

        let fields = self.fields(bytes)?;
        match message.name {
            "Any" => self.any(last_bytes(&fields, 1), last_bytes(&fields, 2)),
            "ListValue" => {
                let items = all_bytes(&fields, 1).map(|item| self.json_value(item));
                Value::list(items.collect::<Outcome<Vec<_>>>()?)
            }
            "Struct" => {
                let entries = all_bytes(&fields, 1).map(|entry| self.entry(entry));
                Value::map(entries.collect::<Outcome<_>>()?, self.meter)
            }
            _ => self.plain_message(message, &fields),
        }
    }

    /// One without repeated fields. They are numbered from 1, in the order in which [`Message`] lists them.
    fn plain_message<'a>(self, message: &Message, fields: &[(usize, Wire)]) -> Outcome<Value<'a>> {
        let mut given = Vec::new();
        for &(number, wire) in fields {
            if let Some((_, field)) = message.fields.get(number - 1)
                && let Some(value) = self.field(*field, wire)?
            {
                given.push((number - 1, value));
            }
        }

        // The fields of a `Value` are alternatives, of which the last holds.
        if message.name == "Value" {
            given = given.pop().into_iter().collect();
        }
        message.build(given, self.meter)
    }

    fn json_value<'a>(self, bytes: &[u8]) -> Outcome<Value<'a>> {
        self.message("google.protobuf.Value", bytes)
    }

    fn entry<'a>(self, bytes: &[u8]) -> Outcome<(Value<'a>, Value<'a>)> {
        let fields = self.fields(bytes)?;
        let key = text(last_bytes(&fields, 1))?;
        Ok((key, self.json_value(last_bytes(&fields, 2))?))
    }

    /// Nothing if it is sent in the form of another type, which makes it an unknown field.
    fn field<'a>(self, field: Field, wire: Wire) -> Outcome<Option<Value<'a>>> {
        Ok(Some(match (field, wire) {
            (Field::Bool, Wire::Varint(number)) => (number != 0).into(),
            (Field::Int32 | Field::Null, Wire::Varint(number)) => (number as i32).into(),
            (Field::Int64, Wire::Varint(number)) => (number as i64).into(),
            (Field::Uint32, Wire::Varint(number)) => (number as u32).into(),
            (Field::Uint64, Wire::Varint(number)) => number.into(),
            (Field::Double, Wire::Fixed64(bytes)) => f64::from_le_bytes(bytes).into(),
            (Field::Float, Wire::Fixed32(bytes)) => f64::from(f32::from_le_bytes(bytes)).into(),
            (Field::Bytes, Wire::Bytes(bytes)) => Value(Data::Bytes(bytes.into())),
            (Field::String, Wire::Bytes(bytes)) => text(bytes)?,
            (Field::List, Wire::Bytes(bytes)) => {
                self.message("google.protobuf.ListValue", bytes)?
            }
            (Field::Struct, Wire::Bytes(bytes)) => self.message("google.protobuf.Struct", bytes)?,
            _ => return Ok(None),
        }))
    }

    fn fields<'b>(self, mut bytes: &'b [u8]) -> Outcome<Vec<(usize, Wire<'b>)>> {
        self.meter.build_text(bytes.len())?;

        let mut fields = Vec::new();
        while !bytes.is_empty() {
            self.meter.build_items(1)?;
            fields.push(read_field(&mut bytes).ok_or_else(malformed)?);
        }
        Ok(fields)
    }
}

fn text<'a>(bytes: &[u8]) -> Outcome<Value<'a>> {
    str::from_utf8(bytes)
        .map(Value::from)
        .map_err(|_| malformed())
}

fn all_bytes<'b>(fields: &[(usize, Wire<'b>)], wanted: usize) -> impl Iterator<Item = &'b [u8]> {
    fields.iter().filter_map(move |field| match *field {
        (number, Wire::Bytes(bytes)) if number == wanted => Some(bytes),
        _ => None,
    })
}

fn last_bytes<'b>(fields: &[(usize, Wire<'b>)], wanted: usize) -> &'b [u8] {
    all_bytes(fields, wanted).last().unwrap_or_default()
}

fn read_field<'b>(bytes: &mut &'b [u8]) -> Option<(usize, Wire<'b>)> {
    let tag = read_varint(bytes)?;
    let number = usize::try_from(tag >> 3)
        .ok()
        .filter(|number| *number > 0)?;

    let wire = match tag & 7 {
        0 => Wire::Varint(read_varint(bytes)?),
        1 => Wire::Fixed64(bytes.split_off(..8)?.try_into().ok()?),
        2 => {
            let length = usize::try_from(read_varint(bytes)?).ok()?;
            Wire::Bytes(bytes.split_off(..length)?)
        }
        5 => Wire::Fixed32(bytes.split_off(..4)?.try_into().ok()?),
        _ => return None,
    };
    Some((number, wire))
}

fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
