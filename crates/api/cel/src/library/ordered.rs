//! Quantities and semantic versions, which share their comparison methods.

use semver::{BuildMetadata, Version};
use skiff_meta::Quantity;

use super::call::{Call, Table, ok};
use super::standard::narrow;
use crate::amount::Amount;
use crate::error::{Outcome, failure, no_overload};
use crate::value::{Data, Opaque, Value};

pub(super) const TABLE: Table = &[
    ("T::isGreaterThan(T) bool for Quantity Semver", |c| {
        ok(compare(c)? > 0)
    }),
    ("T::isLessThan(T) bool for Quantity Semver", |c| {
        ok(compare(c)? < 0)
    }),
    ("T::compareTo(T) int for Quantity Semver", |c| {
        ok(compare(c)?)
    }),
    ("quantity(string) Quantity", |c| {
        let quantity = c.text(0).parse().map_err(failure)?;
        ok(Opaque::Quantity(Amount {
            quantity,
            scale: Quantity::int64_scale(c.text(0)),
        }))
    }),
    ("isQuantity(string) bool", |c| {
        ok(c.text(0).parse::<Quantity>().is_ok())
    }),
    ("sign(Quantity) int", |c| {
        ok(i64::from(amount(c, 0)?.quantity.sign()))
    }),
    ("Quantity::isInteger() bool", |c| {
        ok(amount(c, 0)?.integer().is_some())
    }),
    ("Quantity::asInteger() int", |c| {
        ok(amount(c, 0)?
            .integer()
            .ok_or_else(|| failure("cannot convert value to integer"))?)
    }),
    ("Quantity::asApproximateFloat() double", |c| {
        ok(approximate(amount(c, 0)?.quantity.rounded()))
    }),
    ("Quantity::add(T) Quantity for Quantity int", |c| {
        ok(Opaque::Quantity(amount(c, 0)?.plus(&amount(c, 1)?)))
    }),
    ("Quantity::sub(T) Quantity for Quantity int", |c| {
        let other = amount(c, 1)?;
        ok(Opaque::Quantity(amount(c, 0)?.plus(&Amount {
            quantity: -&other.quantity,
            ..other
        })))
    }),
    ("semver(string) Semver", |c| ok(Opaque::Semver(version(c)?))),
    ("semver(string, bool) Semver", |c| {
        ok(Opaque::Semver(version(c)?))
    }),
    ("isSemver(string) bool", |c| ok(version(c).is_ok())),
    ("isSemver(string, bool) bool", |c| ok(version(c).is_ok())),
    ("Semver::major|minor|patch() int", |c| {
        match (c.opaque(0)?, c.name()) {
            (Opaque::Semver(version), "major") => narrow::<i64>(version.major.into()),
            (Opaque::Semver(version), "minor") => narrow::<i64>(version.minor.into()),
            (Opaque::Semver(version), _) => narrow::<i64>(version.patch.into()),
            _ => Err(no_overload()),
        }
    }),
];

fn compare(call: &Call) -> Outcome<i64> {
    match (call.opaque(0)?, call.opaque(1)?) {
        (Opaque::Quantity(_), Opaque::Quantity(_)) => {
            Ok(amount(call, 0)?.quantity.cmp(&amount(call, 1)?.quantity) as i64)
        }
        (Opaque::Semver(left), Opaque::Semver(right)) => call
            .meter
            .read(left.pre.len())
            .map(|()| left.cmp(right) as i64),
        _ => Err(no_overload()),
    }
}

fn amount(call: &Call, argument: usize) -> Outcome<Amount> {
    if let Some(number) = call.int(argument) {
        return Ok(Amount {
            quantity: Quantity::from_whole(number).into(),
            scale: Some(0),
        });
    }
    let Opaque::Quantity(amount) = call.opaque(argument)? else {
        return Err(no_overload());
    };
    call.meter.build_text(amount.quantity.heap_bytes())?;
    Ok(amount.clone())
}

fn approximate(quantity: Quantity) -> f64 {
    let text = quantity.to_string();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let step = |letters: &str| {
        letters
            .find(text[digits.len()..].trim_end_matches('i'))
            .unwrap_or(0) as i32
    };
    let number: f64 = digits.parse().unwrap_or(f64::NAN);
    match text.chars().last() {
        Some('i') => number * 1024_f64.powi(step(" KMGTPE")),
        Some('m' | 'u' | 'n') => number / 1000_f64.powi(step(" mun")),
        _ => number * 1000_f64.powi(step(" kMGTPE")),
    }
}

/// With `true` after it, the text may have a `v`, leading zeros, and no minor or patch number.
fn version(call: &Call) -> Outcome<Version> {
    let mut text = call.text(0).to_owned();
    if let Some(Value(Data::Bool(true))) = call.values.get(1) {
        let without_zeros = |part: &str| match part.trim_start_matches('0') {
            rest if part.starts_with('0') && !rest.starts_with(|c: char| c.is_ascii_digit()) => {
                format!("0{rest}")
            }
            rest => rest.to_owned(),
        };

        let mut parts: Vec<_> = text
            .strip_prefix('v')
            .unwrap_or(&text)
            .splitn(3, '.')
            .map(without_zeros)
            .collect();
        if !text.contains(['-', '+']) {
            parts.resize(3, "0".into());
        }
        text = parts.join(".");
    }

    // Build metadata has no part in order or equality.
    Version::parse(&text)
        .map(|version| Version {
            build: BuildMetadata::EMPTY,
            ..version
        })
        .map_err(failure)
}
