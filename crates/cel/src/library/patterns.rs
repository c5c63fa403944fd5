//! Regular expressions, in Go's dialect.

use std::cell::RefCell;
use std::collections::HashMap;

use regex::{Regex, RegexBuilder};

use super::strings::limit;
use super::{Call, Table, ok};
use crate::error::{Outcome, failure};
use crate::lexer::skip;
use crate::value::Value;

const MAX_COMPILED_BYTES: usize = 2 << 20;
const MAX_REMEMBERED: usize = 32;
const COMPILE_COST: usize = 1000;

pub(super) const TABLE: Table = &[
    ("matches(string, string) bool", |c| with_pattern(c, |pattern| ok(pattern.is_match(c.text(0))))),
    ("string::matches(string) bool", |c| with_pattern(c, |pattern| ok(pattern.is_match(c.text(0))))),
    ("string::find(string) string", |c| with_pattern(c, |p| ok(p.find(c.text(0)).map_or("", |found| found.as_str())))),
    ("string::findAll(string) list<string>", find_all),
    ("string::findAll(string, int) list<string>", find_all),
];

/// The patterns that one scope has compiled at run time.
#[derive(Default)]
pub(crate) struct Patterns(RefCell<HashMap<String, Regex>>);

fn find_all<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    with_pattern(call, |pattern| call.texts(pattern.find_iter(call.text(0)).take(limit(call, 2)).map(|m| m.as_str())))
}

fn with_pattern<'a>(call: &Call<'a, '_>, run: impl FnOnce(&Regex) -> Outcome<Value<'a>>) -> Outcome<Value<'a>> {
    let source = call.text(1);
    call.meter.charge_bytes(call.text(0).len().saturating_mul(source.len() / 4))?;
    if let Some(pattern) = call.pattern {
        return run(pattern);
    }
    let mut known = call.patterns.0.borrow_mut();
    if let Some(pattern) = known.get(source) {
        return run(pattern);
    }
    call.meter.charge(COMPILE_COST + source.len())?;
    if known.len() >= MAX_REMEMBERED {
        known.clear();
    }
    run(known.entry(source.to_owned()).or_insert(compile(source)?))
}

pub(crate) fn compile(pattern: &str) -> Outcome<Regex> {
    RegexBuilder::new(&translate(pattern)).size_limit(MAX_COMPILED_BYTES).octal(true).build().map_err(|error| {
        let error = error.to_string();
        failure(format_args!("error parsing regexp: {}", error.rsplit("error: ").next().unwrap_or_default()))
    })
}

/// Go's classes are ASCII, and it takes as plain text some marks that have a meaning in the `regex` crate.
fn translate(mut rest: &str) -> String {
    let (mut out, mut in_class) = (String::new(), false);
    while let Some(next) = take(&mut rest) {
        match (next, in_class) {
            ('\\', _) => escape(&mut rest, &mut out),
            ('[', false) => {
                in_class = true;
                out += if skip(&mut rest, "^") { "[^" } else { "[" };
                out += if skip(&mut rest, "]") { r"\]" } else { "" };
            }
            ('[', true) if rest.starts_with(':') && rest.bytes().take(10).any(|byte| byte == b']') => {
                out.push('[');
                copy_through(']', &mut rest, &mut out);
            }
            (']', true) => {
                in_class = false;
                out.push(']');
            }
            ('[' | '&' | '~', true) => out.extend(['\\', next]),
            ('-', true) if out.ends_with('-') || rest.starts_with(']') => out += r"\-",
            ('{', false) if !is_repetition(rest) => out += r"\{",
            _ => out.push(next),
        }
    }
    out
}

fn take(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    characters.next().inspect(|_| *rest = characters.as_str())
}

fn copy_through(end: char, rest: &mut &str, out: &mut String) {
    while take(rest).inspect(|next| out.push(*next)).is_some_and(|next| next != end) {}
}

fn is_repetition(after_brace: &str) -> bool {
    after_brace.starts_with(|c: char| c.is_ascii_digit())
        && after_brace.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',').starts_with('}')
}

fn escape(rest: &mut &str, out: &mut String) {
    match take(rest) {
        Some('d') => *out += "[0-9]",
        Some('D') => *out += "[^0-9]",
        Some('w') => *out += "[0-9A-Za-z_]",
        Some('W') => *out += "[^0-9A-Za-z_]",
        Some('s') => *out += r"[\t\n\f\r ]",
        Some('S') => *out += r"[^\t\n\f\r ]",
        Some('b') => *out += r"(?-u:\b)",
        Some('B') => *out += r"(?-u:\B)",
        Some(mark @ ('<' | '>')) => out.push(mark),
        // A back reference, which would otherwise pass as an octal escape. `\8` is refused too.
        Some('1'..='7') if !rest.starts_with(|c: char| c.is_digit(8)) => *out += r"\8",
        Some('Q') => {
            let (plain, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            *out += &regex::escape(plain);
            *rest = after;
        }
        Some(mark @ ('p' | 'P' | 'x')) if rest.starts_with('{') => {
            out.extend(['\\', mark]);
            copy_through('}', rest, out);
        }
        mark => out.extend(std::iter::once('\\').chain(mark)),
    }
}
