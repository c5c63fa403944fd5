//! String functions. Positions count code points.

use super::call::{Call, Table, ok};
use crate::error::{Outcome, failure, no_overload};
use crate::value::Value;

pub(super) const TABLE: Table = &[
    ("string::contains(string) bool", |c| {
        ok(c.text(0).contains(c.text(1)))
    }),
    ("string::startsWith(string) bool", |c| {
        ok(c.text(0).starts_with(c.text(1)))
    }),
    ("string::endsWith(string) bool", |c| {
        ok(c.text(0).ends_with(c.text(1)))
    }),
    ("string::lowerAscii() string", |c| {
        ok(c.text(0).to_ascii_lowercase())
    }),
    ("string::upperAscii() string", |c| {
        ok(c.text(0).to_ascii_uppercase())
    }),
    ("string::trim() string", |c| ok(c.text(0).trim())),
    ("string::charAt(int) string", |c| {
        ok(c.text(0)[offset(c, 1, 0)?..]
            .chars()
            .take(1)
            .collect::<String>())
    }),
    ("string::indexOf|lastIndexOf(string) int", search),
    ("string::indexOf|lastIndexOf(string, int) int", search),
    ("string::substring(int) string", substring),
    ("string::substring(int, int) string", substring),
    ("string::replace(string, string) string", replace),
    ("string::replace(string, string, int) string", replace),
    ("string::split(string) list<string>", split),
    ("string::split(string, int) list<string>", split),
    ("list<string>::join() string", join),
    ("list<string>::join(string) string", join),
    ("strings.quote(string) string", |c| ok(quote(c.text(0)))),
];

pub(super) const JSON_PATCH: Table = &[("jsonpatch.escapeKey(string) string", |c| {
    ok(c.text(0).replace('~', "~0").replace('/', "~1"))
})];

/// The byte offset in the receiver of the position that an argument gives.
fn offset(call: &Call, argument: usize, default: usize) -> Outcome<usize> {
    let Some(position) = call.int(argument) else {
        return Ok(default);
    };
    let mut offsets = call
        .text(0)
        .char_indices()
        .map(|(offset, _)| offset)
        .chain([call.text(0).len()]);
    let found = usize::try_from(position)
        .ok()
        .and_then(|position| offsets.nth(position));
    found.ok_or_else(|| failure(format_args!("index out of range: {position}")))
}

/// A count that is missing or negative sets no limit.
pub(super) fn limit(call: &Call, argument: usize) -> usize {
    call.int(argument)
        .and_then(|count| count.try_into().ok())
        .unwrap_or(usize::MAX)
}

fn search<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let text = call.text(0);
    let needle = call.text(1);
    match call.int(2) {
        // Kubernetes finds nothing but the empty string at or beyond the end, and that anywhere.
        Some(position) if needle.is_empty() => return ok(position),
        Some(position) if position >= text.chars().count() as i64 => return ok(-1_i64),
        _ => {}
    }

    let found = if call.name() == "indexOf" {
        let start = offset(call, 2, 0)?;
        text[start..].find(needle).map(|found| start + found)
    } else {
        text[..text.floor_char_boundary(offset(call, 2, text.len())? + needle.len())].rfind(needle)
    };
    ok(found.map_or(-1, |found| text[..found].chars().count() as i64))
}

fn substring<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let part = call
        .text(0)
        .get(offset(call, 1, 0)?..offset(call, 2, call.text(0).len())?);
    ok(part.ok_or_else(|| failure("invalid substring range: the start is after the end"))?)
}

fn replace<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let count = call
        .text(0)
        .matches(call.text(1))
        .take(limit(call, 3))
        .count();
    call.meter
        .build_text(count.saturating_mul(call.text(2).len()))?;
    ok(call.text(0).replacen(call.text(1), call.text(2), count))
}

fn split<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let text = call.text(0);
    let separator = call.text(1);
    let most = limit(call, 2);
    if !separator.is_empty() {
        return call.texts(text.splitn(most, separator));
    }
    let characters = text.char_indices().take(most).enumerate();
    call.texts(characters.map(|(n, (at, c))| {
        if n + 1 == most {
            &text[at..]
        } else {
            &text[at..at + c.len_utf8()]
        }
    }))
}

fn join<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let mut joined = String::new();
    for (index, item) in call.at(0).items().enumerate() {
        let parts = [
            if index == 0 { "" } else { call.text(1) },
            item.as_str().ok_or_else(no_overload)?,
        ];
        call.meter
            .build_text(10 + parts[0].len() + parts[1].len())?;
        joined.extend(parts);
    }
    ok(joined)
}

pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match "\x07\x08\x0c\n\r\t\x0b\\\"".find(character) {
            Some(index) => quoted.extend(['\\', char::from(b"abfnrtv\\\""[index])]),
            None => quoted.push(character),
        }
    }
    quoted + "\""
}
