//! YAML in and out, with the YAML 1.1 booleans, octals and merge keys that Kubernetes reads.

mod dialect;
mod document;
mod scalar;

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use skiff_value::Value;

use self::dialect::{MAX_KEY_LENGTH, SEPARATORS};
use crate::{DecodeError, Findings, Type, json, raw};

const NEXT_LINE: char = '\u{85}';

/// Parses the first document of a request body. Aliases may add at most 100,000 nodes and 8 MiB of text.
pub fn parse(bytes: &[u8], findings: &mut Findings) -> Result<Value, DecodeError> {
    let mut value = read(bytes, findings)?;
    json::make_floats_whole(&mut value);
    Ok(value)
}

/// [`parse`] for a value of type `ty`, which may have raw fields.
pub fn parse_as(bytes: &[u8], ty: &Type, findings: &mut Findings) -> Result<Value, DecodeError> {
    if !raw::is_in(ty) {
        return parse(bytes, findings);
    }
    let mut value = read(bytes, findings)?;
    raw::make_floats_whole(&mut value, ty);
    Ok(value)
}

fn read(bytes: &[u8], findings: &mut Findings) -> Result<Value, DecodeError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(DecodeError::Yaml(
            "the text is neither UTF-8 nor UTF-16".into(),
        ));
    }

    let text = with_usual_characters(text)?;
    match parse_as_json(&text) {
        Some(value) => Ok(value),
        None => dialect::check(&text).and_then(|()| document::read(&text, findings)),
    }
}

/// Refuses what YAML calls unprintable, and respells the line breaks that only YAML 1.1 has.
fn with_usual_characters(text: Cow<str>) -> Result<Cow<str>, DecodeError> {
    let is_usual = |byte: u8| matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r');
    if text.bytes().fold(true, |all, byte| all & is_usual(byte)) {
        return Ok(text);
    }

    let is_unprintable = |c| match c {
        '\t' | '\n' | '\r' | NEXT_LINE => false,
        _ => char::is_control(c) || matches!(c, '\u{fffe}' | '\u{ffff}'),
    };
    if let Some((before, _)) = text.split_once(is_unprintable) {
        return Err(error_at(
            before.split('\n').count(),
            "control characters are not allowed",
        ));
    }

    let mut text = text.replace(NEXT_LINE, "\n");
    for separator in SEPARATORS {
        // As around any line break, blanks do not count.
        let mut lines: Vec<_> = text.split(separator).collect();
        for after in 1..lines.len() {
            lines[after - 1] = lines[after - 1].trim_end_matches([' ', '\t']);
            lines[after] = lines[after].trim_start_matches([' ', '\t']);
        }
        text = lines.join(&separator.to_string());
    }
    Ok(text.into())
}

/// Most bodies of an apply are JSON, which parses far faster as such. `None` unless it means the same as YAML.
fn parse_as_json(text: &str) -> Option<Value> {
    let has_lone_colon = || text.lines().any(|line| line.trim_start().starts_with(':'));
    if !text.trim_start_matches([' ', '\n', '\r']).starts_with('{')
        || dialect::has_json_only_escape(text)
        || has_lone_colon()
    {
        return None;
    }

    let mut repeats = Findings::default();
    let value = json::parse(&raw::with_plain_zeros(text.as_bytes()), &mut repeats).ok()?;
    (repeats.into_messages().is_empty() && !has_long_key(&value)).then_some(value)
}

/// An escape takes at most six characters for each byte.
fn has_long_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_long_key),
        Value::Object(entries) => entries
            .iter()
            .any(|(key, it)| key.len() >= MAX_KEY_LENGTH / 6 || has_long_key(it)),
        _ => false,
    }
}

fn options() -> granit_parser::Options {
    let mut options = granit_parser::Options::default();
    options.set_emit_comments(false);
    options.block_scalar_eof_without_line_feed = true;
    options.bom_inside_document_as_content = true;
    options
}

/// It quotes nothing of the text, which may be a Secret.
fn error_at(line: usize, why: &str) -> DecodeError {
    DecodeError::Yaml(format!("yaml: line {line}: {why}"))
}

/// Reads a file of settings: one document, among any empty ones. An error names the line and quotes no text around it.
pub fn parse_settings<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let text = std::str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")?;
    let documents = serde_saphyr::from_multiple(text).map_err(|error| {
        error
            .without_snippet()
            .render_with_formatter(&serde_saphyr::UserMessageFormatter)
    })?;
    <[T; 1]>::try_from(documents)
        .map(|[only]| only)
        .map_err(|all| format!("it has {} YAML documents, not one", all.len()))
}

/// The value as one YAML document, with keys in alphabetical order.
pub fn to_string(value: &Value) -> Result<String, DecodeError> {
    serde_saphyr::to_string(value).map_err(|error| DecodeError::Yaml(error.to_string()))
}
