//! The syntax of a CronJob's schedule and time zone.

use std::ops::RangeInclusive;

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const DAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// Each field with its values, and the names of those from the first on.
const FIELDS: [(&str, RangeInclusive<i64>, &[&str]); 5] = [
    ("minute", 0..=59, &[]),
    ("hour", 0..=23, &[]),
    ("day of month", 1..=31, &[]),
    ("month", 1..=12, MONTHS),
    ("day of week", 0..=6, DAYS),
];

/// Five fields, or a descriptor such as `@daily`.
pub(super) fn check_schedule(text: &str) -> Result<(), String> {
    let text = match text.strip_prefix("TZ=").or(text.strip_prefix("CRON_TZ=")).and_then(|rest| rest.split_once(' ')) {
        Some((zone, rest)) if is_zone(zone) => rest.trim(),
        Some((zone, _)) => return Err(format!("unknown time zone {zone}")),
        None => text,
    };
    if let Some(descriptor) = text.strip_prefix('@') {
        let is_known = ["yearly", "annually", "monthly", "weekly", "daily", "midnight", "hourly"].contains(&descriptor)
            || descriptor.strip_prefix("every ").is_some_and(is_duration);
        return if is_known { Ok(()) } else { Err(format!("unrecognized descriptor: {text}")) };
    }
    let count = text.split_whitespace().count();
    if count != FIELDS.len() {
        return Err(format!("expected exactly 5 fields, found {count}"));
    }
    for (field, (name, values, names)) in text.split_whitespace().zip(&FIELDS) {
        if let Some(item) = field.split(',').find(|item| !item.is_empty() && !is_range(item, values, names)) {
            return Err(format!("{item:?} is no {name}: must lie between {} and {}", values.start(), values.end()));
        }
    }
    Ok(())
}

/// `*`, `3` or `1-5`, perhaps with a step such as `/2`.
fn is_range(item: &str, values: &RangeInclusive<i64>, names: &[&str]) -> bool {
    let (range, step) = item.split_once('/').unwrap_or((item, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let value = |text: &str| {
        let named = values.clone().zip(names).find(|(_, name)| name.eq_ignore_ascii_case(text));
        named.map(|(value, _)| value).or(text.parse().ok()).filter(|value| values.contains(value))
    };
    step.parse::<i64>().is_ok_and(|step| step > 0)
        && (matches!(first, "*" | "?") || value(first).zip(value(last)).is_some_and(|(first, last)| first <= last))
}

/// Go's syntax, such as `1h30m`.
fn is_duration(text: &str) -> bool {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let mut numbers = text.split(|c| !is_numeric(c)).filter(|number| !number.is_empty());
    let mut units = text.split(is_numeric).filter(|unit| !unit.is_empty());
    text == "0"
        || text.starts_with(is_numeric)
            && !text.ends_with(is_numeric)
            && numbers.all(|number| number.parse::<f64>().is_ok())
            && units.all(|unit| ["ns", "us", "µs", "μs", "ms", "s", "m", "h"].contains(&unit))
}

/// An IANA name, in its exact case.
pub(super) fn is_zone(name: &str) -> bool {
    jiff::tz::TimeZone::get(name).is_ok_and(|zone| zone.iana_name() == Some(name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn schedules_are_read_as_kubernetes_reads_them() {
        for good in ["*/5 1-3,7 ? JAN-mar sun", "5/15 * * * *", "@hourly", "@every 1h30.5m", "CRON_TZ=UTC 0 0 1 1 0"] {
            assert_eq!(super::check_schedule(good), Ok(()), "{good}");
        }
        for bad in ["* * * *", "60 * * * *", "* * * * 7", "*/0 * * * *", "3-1 * * * *", "@every 5", "@never", "TZ=UTC"]
        {
            assert!(super::check_schedule(bad).is_err(), "{bad}");
        }
    }
}
