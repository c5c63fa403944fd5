//! The functions that make one list of another: `sort`, `distinct`, `flatten`, `reverse` and `slice`, and `lists.range`.

use std::cmp::Ordering;

use super::call::{Call, Table};
use super::lists::{paid, position};
use crate::changes::BOUNDED_RANGE;
use crate::error::{Outcome, failure};
use crate::meter::{COST_LIMIT, Meter};
use crate::value::Value;

pub(super) const TABLE: Table = &[
    (
        "list<T>::sort() list<T> for int uint double bool duration timestamp string bytes",
        |c| sort(c, c.at(0)),
    ),
    // What the macro `sortBy` calls.
    (
        "list<A>::@sortByAssociatedKeys(list<T>) list<A> for int uint double bool duration timestamp string bytes",
        |c| sort(c, c.at(1)),
    ),
    ("list<A>::distinct() list<A>", distinct),
    ("list<list<A>>::flatten() list<A>", flatten),
    ("list<dyn>::flatten(int) list<dyn>", flatten),
    ("list<A>::reverse() list<A>", |c| {
        Value::list(paid(c)?.rev())
    }),
    ("list<A>::slice(int, int) list<A>", slice),
    ("lists.range(int) list<int>", range),
];

const MAX_RANGE: i64 = 1_000_000;

/// `keys` has one key for each item of the receiver.
fn sort<'a>(call: &Call<'a, '_>, keys: &Value<'a>) -> Outcome<Value<'a>> {
    call.meter.build_items(keys.len())?;
    let mut pairs: Vec<_> = keys.items().zip(paid(call)?).collect();
    let Some((first, _)) = pairs.first() else {
        return Ok(call.at(0).clone());
    };

    if first.kind() != "double" && first.compare(first).is_none() {
        return Err(failure("list elements must be comparable"));
    }
    if pairs.iter().any(|(key, _)| key.kind() != first.kind()) {
        return Err(failure("list elements must have the same type"));
    }

    let one_pass: usize = pairs
        .iter()
        .map(|(key, _)| 1 + key.bytes().len() / 100)
        .sum();
    call.meter
        .work(one_pass.saturating_mul(pairs.len().ilog2() as usize))?;
    pairs.sort_by(|(left, _), (right, _)| order(left, right));
    Value::list(pairs.into_iter().map(|(_, item)| item))
}

/// Of two keys of one type. Sorting needs a place for NaN too.
fn order(left: &Value, right: &Value) -> Ordering {
    let double = |value: &Value| value.double().unwrap_or_default();
    left.compare(right)
        .unwrap_or_else(|| double(left).total_cmp(&double(right)))
}

fn distinct<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let mut kept = Vec::new();
    for item in paid(call)? {
        if position(kept.iter().cloned(), &item, call.meter)?.is_none() {
            kept.push(item);
        }
    }
    Value::list(kept)
}

fn flatten<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let levels = call.int(1).unwrap_or(1);
    if levels < 0 {
        return Err(failure("level must be non-negative"));
    }

    let mut flat = Vec::new();
    flatten_into(&mut flat, call.at(0), levels, call.meter)?;
    Value::list(flat)
}

fn flatten_into<'a>(
    flat: &mut Vec<Value<'a>>,
    list: &Value<'a>,
    levels: i64,
    meter: &Meter,
) -> Outcome<()> {
    for item in list.items() {
        if levels > 0 && item.kind() == "list" {
            meter.work(1)?;
            flatten_into(flat, &item, levels - 1, meter)?;
        } else {
            meter.build_items(1)?;
            flat.push(item);
        }
    }
    Ok(())
}

fn slice<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let list = call.at(0);
    let start = call.int(1).unwrap_or_default();
    let end = call.int(2).unwrap_or_default();
    let refuse = |why: &str| Err(failure(format_args!("cannot slice({start}, {end}), {why}")));

    let (Ok(start), Ok(end)) = (usize::try_from(start), usize::try_from(end)) else {
        return refuse("negative indexes not supported");
    };
    if start > end {
        return refuse("start index must be less than or equal to end index");
    }
    if end > list.len() {
        return refuse(&format!("list is length {}", list.len()));
    }

    call.meter.build_items(end - start)?;
    Value::list((start..end).filter_map(|index| list.item(index)))
}

fn range<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let size = call.int(0).unwrap_or_default();
    if call.meter.has(BOUNDED_RANGE) && size < 0 {
        return Err(failure(format_args!(
            "lists.range: size must be non-negative, got {size}"
        )));
    }
    if call.meter.has(BOUNDED_RANGE) && size > MAX_RANGE {
        return Err(failure(format_args!(
            "lists.range: size {size} exceeds maximum allowed ({MAX_RANGE})"
        )));
    }

    // The result is charged for afterwards, but one that no expression can afford is not built.
    let length = usize::try_from(size).unwrap_or(0);
    if length > COST_LIMIT {
        call.meter.charge(length)?;
    }
    call.meter.build_items(length)?;
    Value::list(0..size)
}
