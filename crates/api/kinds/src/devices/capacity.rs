//! The amounts of a device's capacity that one claim may take.

use std::collections::HashSet;

use skiff_meta::{BigQuantity, Quantity};
use skiff_release::{Gate, Release};

use super::changes;
use super::lists::bounded;
use crate::Cursor;

/// `is_shared` says whether the device may be allocated more than once.
pub(super) fn validate_policy(capacity: Cursor, is_shared: bool, release: Release) {
    let Some(policy) = capacity.get("requestPolicy").if_set() else {
        return;
    };
    if !is_shared {
        return policy.forbidden("allowMultipleAllocations must be true");
    }

    let values = policy.get("validValues");
    let range = policy.get("validRange");
    let default = policy.get("default");
    let whole = capacity.get("value");

    match (values.is_set(), range.is_set()) {
        (false, false) => {}
        (true, true) => policy.forbidden("may have only one of `validValues` and `validRange`"),
        _ if !default.is_set() => default.required("must be given with valid values or a range"),
        (true, false) => validate_values(values, default, whole, release),
        (false, true) => validate_range(range, default, whole, release),
    }
}

fn exceeds(amount: Cursor, bound: Cursor) -> bool {
    amount.compare_quantity(bound).is_gt()
}

fn require_within(amount: Cursor, whole: Cursor) {
    if exceeds(amount, whole) {
        amount.invalid(format_args!("is more than the capacity, {}", whole.str()));
    }
}

fn validate_values(values: Cursor, default: Cursor, whole: Cursor, release: Release) {
    for (before, value) in values.items().zip(values.items().skip(1)) {
        if exceeds(before, value) {
            value.invalid("values must be sorted in ascending order");
        }
    }

    let mut seen = HashSet::new();
    let mut has_default = false;
    for value in bounded(values, 10, release) {
        require_within(value, whole);
        has_default |= value.compare_quantity(default).is_eq();

        let mut amount = value.big_quantity();
        if !release.on(Gate::DRAFractionalCapacityRange) {
            amount = amount.rounded_to_whole();
        }
        if !seen.insert(amount.to_string()) {
            value.duplicate();
        }
    }

    if !has_default {
        values.invalid_as(default.str(), "must include the default");
    }
}

fn validate_range(range: Cursor, default: Cursor, whole: Cursor, release: Release) {
    let min = range.get("min");
    let max = range.get("max");
    if !min.is_set() {
        return min.required("must be given in a range");
    }

    let is_revised = release.has(changes::REVISED_CAPACITY_CHECKS);
    let default = default.placed(range.child("default"));
    let blamed = |bound| {
        if is_revised {
            default
        } else {
            default.placed(bound)
        }
    };

    require_within(min, whole);
    if exceeds(min, default) {
        blamed(min).invalid(format_args!("the default is less than {}", min.str()));
    }

    if max.is_set() {
        require_within(max, whole);
        if exceeds(min, max) {
            max.invalid(format_args!("is less than the minimum, {}", min.str()));
        }
        if exceeds(default, max) {
            blamed(max).invalid(format_args!("the default is more than {}", max.str()));
        }
    }

    validate_steps([default, min, max, range.get("step")], whole, release);
}

/// Steps are counted in 64-bit integers: of thousandths if any amount has a fraction, and else of units.
fn validate_steps(amounts: [Cursor; 4], whole: Cursor, release: Release) {
    let [default, min, max, step] = amounts;
    let given = || amounts.into_iter().filter(|amount| amount.is_set());

    let is_fractional = release.on(Gate::DRAFractionalCapacityRange)
        && given().any(|amount| !amount.quantity().is_whole());
    let count = |amount: Cursor| {
        if is_fractional {
            amount.quantity().milli()
        } else {
            amount.quantity().whole()
        }
    };

    if is_fractional {
        let is_exact = |it: Cursor| Quantity::from_milli(count(it)) == it.quantity();
        if !require_each(given(), is_exact, "must be a whole number of thousandths") {
            return;
        }
    }
    if !step.is_set() {
        return;
    }

    // Releases without this rule fail on a step of zero.
    let is_revised = release.has(changes::REVISED_CAPACITY_CHECKS);
    if count(step) == 0 || is_revised && count(step) < 0 {
        return step.invalid("must be greater than zero");
    }
    if &min.big_quantity() + &step.big_quantity() > whole.big_quantity() {
        step.invalid(format_args!("leads beyond the capacity, {}", whole.str()));
    }

    if is_revised && !is_fractional {
        let countable = BigQuantity::default()..=Quantity::from_whole(i64::MAX).into();
        let is_countable = |it: Cursor| countable.contains(&it.big_quantity());
        if !require_each(given(), is_countable, "must be from 0 to 2^63-1") {
            return;
        }
    }

    for amount in [default, max].into_iter().filter(|amount| amount.is_set()) {
        let distance = count(amount).wrapping_sub(count(min));
        if distance.wrapping_rem(count(step)) != 0 {
            step.invalid_as(
                amount.str(),
                "is not a whole number of steps from the minimum",
            );
        }
    }
}

fn require_each<'a>(
    amounts: impl Iterator<Item = Cursor<'a>>,
    holds: impl Fn(Cursor) -> bool,
    otherwise: &str,
) -> bool {
    let faulty = amounts.filter(|amount| !holds(*amount));
    faulty.inspect(|amount| amount.invalid(otherwise)).count() == 0
}
