//! The functions that take a regular expression.

use std::cell::RefCell;
use std::collections::HashMap;

use super::strings::limit;
use super::{Call, Table, ok};
use crate::error::{Outcome, failure};
use crate::meter::WORK_PER_COST;
use crate::pattern::{Checked, Compiled};
use crate::value::Value;

/// Kubernetes charges nothing for compiling, so it counts as work: little enough for thousands of patterns in one
/// expression, but it stops an object from keeping a thread busy with more.
const COMPILE_COST: usize = 50;
const WEIGHT_PER_UNIT: usize = 10;
/// A scope forgets its patterns once they have cost this much.
const MAX_REMEMBERED_COST: usize = 50_000;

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

/// The patterns that one scope has compiled at run time.
#[derive(Default)]
pub(crate) struct Patterns(RefCell<Remembered>);

#[derive(Default)]
struct Remembered {
    by_source: HashMap<String, Compiled>,
    cost: usize,
}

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

    let source = call.text(1);
    let mut remembered = call.patterns.0.borrow_mut();
    if let Some(pattern) = remembered.by_source.get(source) {
        return run(pattern);
    }

    call.meter.work(source.len())?;
    let checked = Checked::new(source).map_err(failure)?;
    let cost = COMPILE_COST + checked.weight() / WEIGHT_PER_UNIT;
    call.meter.work(cost * WORK_PER_COST)?;
    let pattern = checked.compile().map_err(failure)?;

    if remembered.cost + cost > MAX_REMEMBERED_COST {
        *remembered = Remembered::default();
    }
    remembered.cost += cost;
    run(remembered
        .by_source
        .entry(source.to_owned())
        .or_insert(pattern))
}
