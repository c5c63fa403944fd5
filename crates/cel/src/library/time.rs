//! Timestamps and durations.

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::standard::arithmetic;
use super::{Call, Table, ok};
use crate::error::{Outcome, failure, no_overload};
use crate::lexer::{skip, take_while};
use crate::value::{Data, Value};

const SECOND: i64 = 1_000_000_000;
/// The start of the year 1.
const EARLIEST_SECOND: i64 = -62_135_596_800;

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
    ("timestamp(string) timestamp", |c| parse_timestamp(c.text(0))),
    ("timestamp(int) timestamp", |c| timestamp(nanoseconds(c.at(0)) * i128::from(SECOND), Offset::UTC)),
    ("duration(duration) duration", |c| duration(nanoseconds(c.at(0)))),
    ("duration(string) duration", |c| parse_duration(c.text(0))),
    ("+|-(duration, duration) duration", |c| arithmetic(c.name(), c.at(0), c.at(1))),
    ("+(timestamp, duration) timestamp", |c| shifted(c.at(0), nanoseconds(c.at(1)))),
    ("+(duration, timestamp) timestamp", |c| shifted(c.at(1), nanoseconds(c.at(0)))),
    ("-(timestamp, duration) timestamp", |c| shifted(c.at(0), -nanoseconds(c.at(1)))),
    ("-(timestamp, timestamp) duration", |c| duration(nanoseconds(c.at(0)) - nanoseconds(c.at(1)))),
    (getters!("() int"), calendar),
    (getters!("(string) int"), calendar),
    ("duration::getHours|getMinutes|getSeconds|getMilliseconds() int", |c| {
        let unit = match c.name() {
            "getHours" => 3600 * SECOND,
            "getMinutes" => 60 * SECOND,
            "getSeconds" => SECOND,
            _ => SECOND / 1000,
        };
        ok(nanoseconds(c.at(0)) as i64 / unit)
    }),
];

fn nanoseconds(value: &Value) -> i128 {
    match value.0 {
        Data::Timestamp(time, _) => time.as_nanosecond(),
        Data::Duration(number) | Data::Int(number) => number.into(),
        _ => 0,
    }
}

pub(super) fn duration<'a>(nanoseconds: i128) -> Outcome<Value<'a>> {
    Ok(Value(Data::Duration(nanoseconds.try_into().map_err(|_| failure("integer overflow"))?)))
}

fn shifted<'a>(time: &Value, nanoseconds: i128) -> Outcome<Value<'a>> {
    let Data::Timestamp(time, offset) = time.0 else { return Err(no_overload()) };
    timestamp(time.as_nanosecond() + nanoseconds, offset)
}

fn timestamp<'a>(nanoseconds: i128, offset: Offset) -> Outcome<Value<'a>> {
    let range = i128::from(EARLIEST_SECOND) * i128::from(SECOND)..=Timestamp::MAX.as_nanosecond();
    let time = range.contains(&nanoseconds).then(|| Timestamp::from_nanosecond(nanoseconds).ok()).flatten();
    Ok(Value(Data::Timestamp(time.ok_or_else(|| failure("timestamp overflow"))?, offset)))
}

/// RFC 3339, of which the parser takes a superset.
pub(crate) fn parse_timestamp<'a>(text: &str) -> Outcome<Value<'a>> {
    let is_strict = matches!(text.as_bytes().get(10..17), Some([b'T', _, _, b':', _, _, b':'])) && !text.ends_with(']');
    let time = text.parse::<Timestamp>().ok().filter(|_| is_strict);
    let time = time.ok_or_else(|| failure("type conversion error from 'string' to 'google.protobuf.Timestamp'"))?;
    let offset = Pieces::parse(text).ok().and_then(|pieces| pieces.to_numeric_offset());
    timestamp(time.as_nanosecond(), offset.unwrap_or(Offset::UTC))
}

/// Go's form, such as `1h30m` or `-1.5s`.
pub(crate) fn parse_duration<'a>(mut text: &str) -> Outcome<Value<'a>> {
    let malformed = || failure("type conversion error from 'string' to 'google.protobuf.Duration'");
    let is_negative = !skip(&mut text, "+") && skip(&mut text, "-");
    if text == "0" {
        return duration(0);
    }
    let mut total = 0_i128;
    loop {
        let number = take_while(&mut text, |c| c.is_ascii_digit() || c == '.');
        let unit = match take_while(&mut text, |c| !c.is_ascii_digit() && c != '.') {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1000,
            "ms" => SECOND / 1000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return Err(malformed()),
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        number.parse::<f64>().map_err(|_| malformed())?;
        let whole: i64 = format!("0{whole}").parse().map_err(|_| malformed())?;
        let fraction = format!("0.{fraction}").parse::<f64>().map_err(|_| malformed())? * unit as f64;
        total = total.saturating_add(i128::from(whole) * i128::from(unit) + fraction.round() as i128);
        if text.is_empty() {
            return duration(if is_negative { -total } else { total });
        }
    }
}

fn zone(name: &str) -> Option<TimeZone> {
    let Some((hours, minutes)) = name.split_once(':') else {
        return if name.is_empty() { Some(TimeZone::UTC) } else { TimeZone::get(name).ok() };
    };
    let (hours, minutes) = (i32::from(hours.parse::<i8>().ok()?), i32::from(minutes.parse::<u8>().ok()?));
    let minutes = hours * 60 + if name.starts_with('-') { -minutes } else { minutes };
    Offset::from_seconds(minutes * 60).ok().map(TimeZone::fixed)
}

fn calendar<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let Data::Timestamp(time, _) = call.at(0).0 else { return Err(no_overload()) };
    let zone = zone(call.text(1)).ok_or_else(|| failure(format_args!("unknown time zone {}", call.text(1))))?;
    let time = zone.to_datetime(time);
    ok(i64::from(match call.name() {
        "getFullYear" => time.year(),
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
