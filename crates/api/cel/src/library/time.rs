//! The functions on timestamps and durations.

use jiff::tz::{Offset, TimeZone};

use super::call::{Call, Table, ok};
use super::standard::arithmetic;
use crate::error::{Outcome, failure, no_overload};
use crate::time::{SECOND, civil, duration, parse_duration, parse_timestamp, timestamp};
use crate::value::{Data, Value};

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

fn shifted<'a>(time: &Value, nanoseconds: i128) -> Outcome<Value<'a>> {
    let Data::Timestamp(time, offset) = time.0 else {
        return Err(no_overload());
    };
    timestamp(time.as_nanos() + nanoseconds, offset)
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
