//! Timestamps and durations.

use std::ops::Range;

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::standard::arithmetic;
use super::{Call, Table, ok};
use crate::error::{Outcome, failure, no_overload};
use crate::lexer::{skip, take_while};
use crate::value::{Data, Value};

const SECOND: i64 = 1_000_000_000;
/// The seconds of the years 1 to 9999.
const VALID_SECONDS: Range<i128> = -62_135_596_800..253_402_300_800;
/// The calendar repeats itself after 400 years.
const SECONDS_PER_CYCLE: i64 = 146_097 * 86_400;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

macro_rules! getters {
    ($parameters:literal) => {
        concat!(
            "timestamp::getFullYear|getMonth|getDayOfYear|getDayOfMonth|getDate|getDayOfWeek|",
            "getHours|getMinutes|getSeconds|getMilliseconds",
            $parameters
        )
    };
}

pub(super) const TABLE: Table = &[
    ("timestamp(timestamp) timestamp", |c| ok(c.at(0).clone())),
    ("timestamp(string) timestamp", |c| {
        parse_timestamp(c.text(0))
    }),
    ("timestamp(int) timestamp", |c| {
        timestamp(nanoseconds(c.at(0)) * i128::from(SECOND), Offset::UTC)
    }),
    ("duration(duration) duration", |c| {
        duration(nanoseconds(c.at(0)))
    }),
    ("duration(string) duration", |c| parse_duration(c.text(0))),
    ("+|-(duration, duration) duration", |c| {
        arithmetic(c.name(), c.at(0), c.at(1))
    }),
    ("+(timestamp, duration) timestamp", |c| {
        shifted(c.at(0), nanoseconds(c.at(1)))
    }),
    ("+(duration, timestamp) timestamp", |c| {
        shifted(c.at(1), nanoseconds(c.at(0)))
    }),
    ("-(timestamp, duration) timestamp", |c| {
        shifted(c.at(0), -nanoseconds(c.at(1)))
    }),
    ("-(timestamp, timestamp) duration", |c| {
        duration(nanoseconds(c.at(0)) - nanoseconds(c.at(1)))
    }),
    (getters!("() int"), calendar),
    (getters!("(string) int"), calendar),
    (
        "duration::getHours|getMinutes|getSeconds|getMilliseconds() int",
        |c| {
            let unit = match c.name() {
                "getHours" => 3600 * SECOND,
                "getMinutes" => 60 * SECOND,
                "getSeconds" => SECOND,
                _ => SECOND / 1000,
            };
            ok(nanoseconds(c.at(0)) as i64 / unit)
        },
    ),
];

fn nanoseconds(value: &Value) -> i128 {
    match value.0 {
        Data::Timestamp(time, _) => time.as_nanos(),
        Data::Duration(number) | Data::Int(number) => number.into(),
        _ => 0,
    }
}

pub(super) fn duration<'a>(nanoseconds: i128) -> Outcome<Value<'a>> {
    Ok(Value(Data::Duration(
        nanoseconds
            .try_into()
            .map_err(|_| failure("integer overflow"))?,
    )))
}

fn shifted<'a>(time: &Value, nanoseconds: i128) -> Outcome<Value<'a>> {
    let Data::Timestamp(time, offset) = time.0 else {
        return Err(no_overload());
    };
    timestamp(time.as_nanos() + nanoseconds, offset)
}

fn timestamp<'a>(nanoseconds: i128, offset: Offset) -> Outcome<Value<'a>> {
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

/// The year, and a date and time that are right but for their year. jiff's own end before the year 9999 does.
fn civil(time: SignedDuration, zone: &TimeZone) -> (i64, DateTime) {
    // Whole cycles away from 1970, beyond the first, which holds all history of time zones.
    let cycles = time.as_secs() / SECONDS_PER_CYCLE;
    let cycles = cycles - cycles.signum();
    let nearer = time - SignedDuration::from_secs(cycles * SECONDS_PER_CYCLE);

    let local = zone.to_datetime(Timestamp::from_duration(nearer).unwrap_or_default());
    (i64::from(local.year()) + 400 * cycles, local)
}

pub(super) fn rfc_3339(time: SignedDuration, offset: Offset) -> String {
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

fn zone(name: &str) -> Option<TimeZone> {
    let Some((hours, minutes)) = name.split_once(':') else {
        return if name.is_empty() {
            Some(TimeZone::UTC)
        } else {
            TimeZone::get(name).ok()
        };
    };
    let hours = i32::from(hours.parse::<i8>().ok()?);
    let minutes = i32::from(minutes.parse::<u8>().ok()?);
    let minutes = hours * 60
        + if name.starts_with('-') {
            -minutes
        } else {
            minutes
        };
    Offset::from_seconds(minutes * 60).ok().map(TimeZone::fixed)
}

fn calendar<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let Data::Timestamp(time, _) = call.at(0).0 else {
        return Err(no_overload());
    };
    let zone = zone(call.text(1))
        .ok_or_else(|| failure(format_args!("unknown time zone {}", call.text(1))))?;
    let (year, time) = civil(time, &zone);
    ok(i64::from(match call.name() {
        "getFullYear" => return ok(year),
        "getMonth" => i16::from(time.month()) - 1,
        "getDayOfYear" => time.day_of_year() - 1,
        "getDayOfMonth" => i16::from(time.day()) - 1,
        "getDate" => time.day().into(),
        "getDayOfWeek" => time.weekday().to_sunday_zero_offset().into(),
        "getHours" => time.hour().into(),
        "getMinutes" => time.minute().into(),
        "getSeconds" => time.second().into(),
        _ => time.millisecond(),
    }))
}
