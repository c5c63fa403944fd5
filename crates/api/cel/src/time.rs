//! Builds, parses and prints timestamps and durations.

use std::ops::Range;

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::error::{Outcome, failure};
use crate::lexer::{skip, take_while};
use crate::value::{Data, Value};

pub(crate) const SECOND: i64 = 1_000_000_000;
/// The seconds of the years 1 to 9999.
const VALID_SECONDS: Range<i128> = -62_135_596_800..253_402_300_800;
/// The calendar repeats itself after 400 years.
const SECONDS_PER_CYCLE: i64 = 146_097 * 86_400;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

pub(crate) fn duration<'a>(nanoseconds: i128) -> Outcome<Value<'a>> {
    Ok(Value(Data::Duration(
        nanoseconds
            .try_into()
            .map_err(|_| failure("integer overflow"))?,
    )))
}

pub(crate) fn timestamp<'a>(nanoseconds: i128, offset: Offset) -> Outcome<Value<'a>> {
    if !VALID_SECONDS.contains(&nanoseconds.div_euclid(SECOND.into())) {
        return Err(failure("timestamp overflow"));
    }
    Ok(Value(Data::Timestamp(
        SignedDuration::from_nanos_i128(nanoseconds),
        offset,
    )))
}

/// RFC 3339, as Go reads it.
pub(crate) fn parse_timestamp<'a>(text: &str) -> Outcome<Value<'a>> {
    let malformed =
        || failure("type conversion error from 'string' to 'google.protobuf.Timestamp'");
    let (local, offset) = read_timestamp(text).ok_or_else(malformed)?;
    timestamp(
        (local.duration_since(EPOCH) - offset.duration_since(Offset::UTC)).as_nanos(),
        offset,
    )
}

fn read_timestamp(mut text: &str) -> Option<(DateTime, Offset)> {
    let rest = &mut text;
    let year = digits(rest, "", 4..5)?;
    let month = digits(rest, "-", 2..3)?;
    let day = digits(rest, "-", 2..3)?;
    let hour = digits(rest, "T", 1..3)?;
    let minute = digits(rest, ":", 2..3)?;
    let second = digits(rest, ":", 2..3)?;

    let mut nanosecond = 0;
    if skip(rest, ".") || skip(rest, ",") {
        let fraction =
            Some(take_while(rest, |c| c.is_ascii_digit())).filter(|digits| !digits.is_empty())?;
        nanosecond = format!("{fraction:0<9.9}").parse().ok()?;
    }

    let mut minutes_east = 0;
    if !skip(rest, "Z") {
        let sign = if rest.starts_with('-') { "-" } else { "+" };
        let hours = digits(rest, sign, 2..3).filter(|hours| *hours <= 24)?;
        let minutes = digits(rest, ":", 2..3).filter(|minutes| *minutes <= 60)?;
        minutes_east = i32::from(hours * 60 + minutes) * if sign == "-" { -1 } else { 1 };
    }

    let local = DateTime::new(
        year,
        month as i8,
        day as i8,
        hour as i8,
        minute as i8,
        second as i8,
        nanosecond,
    );
    local
        .ok()
        .zip(Offset::from_seconds(minutes_east * 60).ok())
        .filter(|_| rest.is_empty())
}

fn digits(rest: &mut &str, after: &str, count: Range<usize>) -> Option<i16> {
    *rest = rest.strip_prefix(after)?;
    Some(take_while(rest, |c| c.is_ascii_digit()))
        .filter(|digits| count.contains(&digits.len()))?
        .parse()
        .ok()
}

/// The year, and a date and time that are right but for their year. The year is kept apart because jiff's
/// timestamps stop short of the end of the year 9999, which CEL allows.
pub(crate) fn civil(time: SignedDuration, zone: &TimeZone) -> (i64, DateTime) {
    // Whole cycles away from 1970, beyond the first, which holds all history of time zones.
    let cycles = time.as_secs() / SECONDS_PER_CYCLE;
    let cycles = cycles - cycles.signum();
    let nearer = time - SignedDuration::from_secs(cycles * SECONDS_PER_CYCLE);

    let local = zone.to_datetime(Timestamp::from_duration(nearer).unwrap_or_default());
    (i64::from(local.year()) + 400 * cycles, local)
}

pub(crate) fn rfc_3339(time: SignedDuration, offset: Offset) -> String {
    let (year, local) = civil(time, &TimeZone::fixed(offset));
    let text = format!(
        "{year:04}-{:02}-{:02}T{}",
        local.month(),
        local.day(),
        local.time()
    );

    let minutes = offset.seconds().abs() / 60;
    let sign = if offset.is_negative() { '-' } else { '+' };
    if offset.is_zero() {
        text + "Z"
    } else {
        format!("{text}{sign}{:02}:{:02}", minutes / 60, minutes % 60)
    }
}

/// Go's form, such as `1h30m` or `-1.5s`.
pub(crate) fn parse_duration<'a>(text: &str) -> Outcome<Value<'a>> {
    let malformed = || failure("type conversion error from 'string' to 'google.protobuf.Duration'");
    let span = skiff_meta::time::parse_duration(text).ok_or_else(malformed)?;
    duration(span.as_nanos())
}
