//! The functions that take a regular expression.

use std::cell::RefCell;
use std::collections::HashMap;

use regex::Regex;

use super::strings::limit;
use super::{Call, Table, ok};
use crate::Pattern;
use crate::error::{Outcome, failure};
use crate::value::Value;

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
pub(crate) struct Patterns(RefCell<HashMap<String, Pattern>>);

fn find_all<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    with_pattern(call, |pattern| call.texts(pattern.find_iter(call.text(0)).take(limit(call, 2)).map(|m| m.as_str())))
}

fn with_pattern<'a>(call: &Call<'a, '_>, run: impl FnOnce(&Regex) -> Outcome<Value<'a>>) -> Outcome<Value<'a>> {
    let source = call.text(1);
    let run = |pattern: &Pattern| run(pattern.compiled().map_err(failure)?);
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
    run(known.entry(source.to_owned()).or_insert(Pattern::computed(source)))
}
