//! The functions that take a regular expression.

use super::call::{Call, Table, ok};
use super::strings::limit;
use crate::error::{Outcome, failure};
use crate::pattern::Compiled;
use crate::value::Value;

pub(super) const TABLE: Table = &[
    ("matches(string, string) bool", |c| {
        with_pattern(c, |pattern| ok(pattern.is_match(c.text(0))))
    }),
    ("string::matches(string) bool", |c| {
        with_pattern(c, |pattern| ok(pattern.is_match(c.text(0))))
    }),
    ("string::find(string) string", |c| {
        with_pattern(c, |p| ok(p.find(c.text(0), 1).pop().unwrap_or_default()))
    }),
    ("string::findAll(string) list<string>", find_all),
    ("string::findAll(string, int) list<string>", find_all),
];

fn find_all<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    with_pattern(call, |pattern| {
        call.texts(pattern.find(call.text(0), limit(call, 2)).into_iter())
    })
}

fn with_pattern<'a>(
    call: &Call<'a, '_>,
    run: impl FnOnce(&Compiled) -> Outcome<Value<'a>>,
) -> Outcome<Value<'a>> {
    if let Some(literal) = call.pattern {
        return run(literal.compiled().map_err(failure)?);
    }

    call.patterns.with_compiled(call.text(1), call.meter, run)
}
