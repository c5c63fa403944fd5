//! Raw JSON (`RawExtension`), which Kubernetes keeps and compares as the bytes that were sent.
//!
//! Such a field is an ordinary map that [remembers its text](Map::with_text). Only the kinds for which [`is_in`] holds
//! pay for that.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use serde_json::value::RawValue;
use skiff_value::{Map, Value};

use crate::{Opaque, Type, json};

/// Whether `ty` is a stored kind with a raw field.
pub fn is_in(ty: &Type) -> bool {
    let name = ty.as_struct().map_or("", |def| &def.name);
    let device_kind = name
        .strip_prefix("resource.")
        .and_then(|rest| rest.split_once('.'));
    match device_kind {
        Some((_, kind)) => matches!(
            kind,
            "DeviceClass" | "ResourceClaim" | "ResourceClaimTemplate"
        ),
        None => name == "apps.v1.ControllerRevision",
    }
}

/// Replaces each raw field of `value` with what stands in its place in the JSON `text`.
pub fn keep_text(value: &mut Value, text: &str, ty: &Type) {
    match (&mut *value, ty) {
        (Value::Object(_), Type::Opaque(Opaque::Raw)) => {
            if let Ok(exact) = parse(text.as_bytes()) {
                *value = exact;
            }
        }
        (Value::Array(items), Type::List(list)) => {
            let texts: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
            items
                .iter_mut()
                .zip(texts)
                .for_each(|(item, text)| keep_text(item, text.get(), &list.item));
        }
        (Value::Object(fields), Type::Struct { .. }) => {
            let texts: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
            for (name, text) in texts {
                if let Some((field, ty)) = fields.get_mut(&name).zip(ty.child(&name)) {
                    keep_text(field, text.get(), ty);
                }
            }
        }
        _ => {}
    }
}

/// Reads one raw field.
pub(crate) fn parse(text: &[u8]) -> serde_json::Result<Value> {
    Ok(match serde_json::from_slice(&with_plain_zeros(text))? {
        Value::Object(entries) => entries
            .with_text(String::from_utf8_lossy(text).into())
            .into(),
        // No kind accepts anything else.
        other => other,
    })
}

/// JSON with `0` for each `-0`. That is an integer to Kubernetes, but our parser cannot tell it from the double `-0.0`.
pub fn with_plain_zeros(json: &[u8]) -> Cow<'_, [u8]> {
    let Some(text) = str::from_utf8(json).ok().filter(|text| text.contains("-0")) else {
        return json.into();
    };

    let mut plain = String::with_capacity(text.len());
    for ((place, character), (_, is_quoted)) in text.char_indices().zip(characters(text)) {
        let is_integer = text[place..]
            .strip_prefix("-0")
            .is_some_and(|rest| !rest.starts_with(['.', 'e', 'E']));
        let is_exponent = plain.ends_with(['e', 'E']);
        plain.push(if is_integer && !is_quoted && !is_exponent {
            ' '
        } else {
            character
        });
    }
    plain.into_bytes().into()
}

/// [`json::make_floats_whole`], but in a raw field `-0.0` keeps its sign: Kubernetes writes it there as `-0`.
pub fn make_floats_whole(value: &mut Value, ty: &Type) {
    let is_raw = matches!(ty, Type::Opaque(Opaque::Raw));
    let below = |inner| if is_raw { Some(ty) } else { inner };
    let go_on = |value: &mut Value, ty: Option<&Type>| match ty {
        Some(ty) => make_floats_whole(value, ty),
        None => json::make_floats_whole(value),
    };

    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| go_on(item, below(ty.item()))),
        Value::Object(entries) => {
            for (name, entry) in entries {
                go_on(entry, below(ty.child(name)));
            }
        }
        _ if is_raw
            && value
                .as_f64()
                .is_some_and(|number| number == 0.0 && number.is_sign_negative()) => {}
        _ => json::make_floats_whole(value),
    }
}

/// Gives each raw field that has no text, as after YAML or an apply, the one that Go's encoder would write.
pub fn fill_in_text(object: &mut Value, ty: &Type) {
    visit(object, ty, &mut |raw| {
        if raw.text().is_none() {
            let mut text = Vec::new();
            raw.serialize(&mut Serializer::with_formatter(&mut text, GoNumbers))
                .expect("it is written to memory");

            let text = shown(&String::from_utf8_lossy(&text));
            if let Ok(Value::Object(spelt)) = parse(text.as_bytes()) {
                *raw = spelt;
            }
        }
    });
}

/// A copy whose raw fields compare by meaning, and will be spelt anew.
pub fn without_text(object: &Value, ty: &Type) -> Value {
    let mut copy = object.clone();
    visit(&mut copy, ty, &mut |raw| {
        *raw = std::mem::take(raw).into_iter().collect()
    });
    copy
}

/// Whether the object's JSON has each raw field byte for byte.
pub fn survives_json(object: &mut Value, ty: &Type) -> bool {
    let mut survives = true;
    visit(object, ty, &mut |raw| {
        survives &= raw.text().is_none_or(|text| shown(text) == text)
    });
    survives
}

/// JSON as Kubernetes shows it in a JSON reply: without blanks, and with the characters of HTML escaped.
pub fn shown(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for (character, is_quoted) in characters(text) {
        match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                out.push_str(&format!("\\u{:04x}", u32::from(character)))
            }
            ' ' | '\t' | '\n' | '\r' if !is_quoted => {}
            _ => out.push(character),
        }
    }
    out
}

/// How deep the text nests. A repeated key can hide levels from the parsed value.
pub(crate) fn depth(text: &str) -> usize {
    let mut depth = 0;
    let mut deepest = 0;
    for character in characters(text) {
        match character {
            ('{' | '[', false) => depth += 1,
            ('}' | ']', false) => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Each character of JSON, and whether it leaves a string open.
fn characters(text: &str) -> impl Iterator<Item = (char, bool)> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    text.chars().map(move |character| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        (character, is_quoted)
    })
}

fn visit(value: &mut Value, ty: &Type, each: &mut impl FnMut(&mut Map)) {
    match (value, ty) {
        (Value::Object(raw), Type::Opaque(Opaque::Raw)) => each(raw),
        (Value::Array(items), Type::List(list)) => items
            .iter_mut()
            .for_each(|item| visit(item, &list.item, each)),
        (Value::Object(fields), Type::Struct { def, .. }) => {
            for (name, value) in fields {
                if let Some(field) = def.field(name) {
                    visit(value, &field.ty, each);
                }
            }
        }
        _ => {}
    }
}

/// Go writes `1.0` as `1`, and an exponent only for very small and very large numbers.
struct GoNumbers;

impl Formatter for GoNumbers {
    fn write_u64<W: io::Write + ?Sized>(&mut self, out: &mut W, number: u64) -> io::Result<()> {
        // Kubernetes reads what is no 64-bit signed integer as a double.
        if i64::try_from(number).is_ok() {
            write!(out, "{number}")
        } else {
            self.write_f64(out, number as f64)
        }
    }

    fn write_f64<W: io::Write + ?Sized>(&mut self, out: &mut W, number: f64) -> io::Result<()> {
        match number.abs() {
            0.0 | 1e-6..1e21 => write!(out, "{number}"),
            ..1.0 => write!(out, "{number:e}"),
            _ => out.write_all(format!("{number:e}").replace('e', "e+").as_bytes()),
        }
    }
}
