//! Functions on lists, and on lists as sets.

use std::cmp::Ordering;

use super::call::{Call, Table, ok};
use super::standard::arithmetic;
use crate::error::{Outcome, failure, no_overload};
use crate::meter::Meter;
use crate::value::{Data, Value};

pub(super) const TABLE: Table = &[
    (
        "list<T>::isSorted() bool for int uint double bool duration timestamp string bytes",
        is_sorted,
    ),
    (
        "list<T>::min|max() T for int uint double bool duration timestamp string bytes",
        extreme,
    ),
    ("list<T>::sum() T for int uint double duration", sum),
    ("list<A>::indexOf(A) int", |c| {
        ok(position(c.at(0).items(), c.at(1), c.meter)?.map_or(-1, |at| at as i64))
    }),
    ("list<A>::lastIndexOf(A) int", |c| {
        ok(position(c.at(0).items().rev(), c.at(1), c.meter)?
            .map_or(-1, |at| (c.at(0).len() - 1 - at) as i64))
    }),
    ("list<A>::first() optional<A>", |c| {
        Value::optional(c.at(0).items().next())
    }),
    ("list<A>::last() optional<A>", |c| {
        Value::optional(c.at(0).items().next_back())
    }),
    ("sets.contains(list<A>, list<A>) bool", |c| {
        ok(!any(c, 1, false)?)
    }),
    ("sets.equivalent(list<A>, list<A>) bool", |c| {
        ok(!any(c, 1, false)? && !any(c, 0, false)?)
    }),
    ("sets.intersects(list<A>, list<A>) bool", |c| {
        ok(any(c, 0, true)?)
    }),
];

/// For values that may be one thing or a list of them.
pub(super) const INCLUDES: Table = &[("dyn::includes(dyn) bool", |c| match c.at(0).kind() {
    "list" => ok(position(c.at(0).items(), c.at(1), c.meter)?.is_some()),
    _ => ok(c.at(0).equals(c.at(1), c.meter)?),
})];

/// The receiver's elements.
pub(super) fn paid<'a>(call: &Call<'a, '_>) -> Outcome<std::vec::IntoIter<Value<'a>>> {
    call.meter.build_items(call.at(0).len())?;
    call.meter.work(
        call.at(0)
            .items()
            .map(|item| 1 + item.bytes().len() / 100)
            .sum(),
    )?;
    Ok(call.at(0).items().collect::<Vec<_>>().into_iter())
}

pub(super) fn position<'a>(
    items: impl Iterator<Item = Value<'a>>,
    wanted: &Value,
    meter: &Meter,
) -> Outcome<Option<usize>> {
    for (index, item) in items.enumerate() {
        meter.work(1)?;
        if item.equals(wanted, meter)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Whether one of the two arguments has an element that is in the other, or one that is not.
fn any(call: &Call, argument: usize, is_in_other: bool) -> Outcome<bool> {
    for item in call.at(argument).items() {
        call.meter.work(1)?;
        if position(call.at(1 - argument).items(), &item, call.meter)?.is_some() == is_in_other {
            return Ok(true);
        }
    }
    Ok(false)
}

fn order(left: &Value, right: &Value) -> Outcome<Ordering> {
    left.compare(right).ok_or_else(no_overload)
}

fn is_sorted<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let items = paid(call)?;
    ok(items.as_slice().windows(2).try_fold(true, |so_far, pair| {
        Ok(so_far && order(&pair[0], &pair[1])?.is_le())
    })?)
}

fn extreme<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let better = if call.name() == "min" {
        Ordering::Less
    } else {
        Ordering::Greater
    };
    let mut items = paid(call)?;
    let first = items
        .next()
        .ok_or_else(|| failure(format_args!("{} called on empty list", call.name())))?;
    items.try_fold(first, |best, item| {
        Ok(if order(&item, &best)? == better {
            item
        } else {
            best
        })
    })
}

fn sum<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let mut items = paid(call)?;
    let first = items.next();
    let zero = Value(
        match first
            .as_ref()
            .map_or(call.overload.result.parts().0, Value::kind)
        {
            "uint" => Data::Uint(0),
            "double" => Data::Double(0.0),
            "duration" => Data::Duration(0),
            _ => Data::Int(0),
        },
    );
    first
        .into_iter()
        .chain(items)
        .try_fold(zero, |sum, item| arithmetic("+", &sum, &item))
}
