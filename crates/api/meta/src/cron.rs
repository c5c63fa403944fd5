//! Reads a cron schedule and finds the times at which it is due, in seconds since 1970.

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// For minute, hour, day, month and weekday: the lowest and the highest value, and the names of those from the lowest on.
const FIELDS: [(u8, u8, &str); 5] = [
    (0, 59, ""),
    (0, 23, ""),
    (1, 31, ""),
    (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    (0, 6, "sun mon tue wed thu fri sat"),
];
const DESCRIPTORS: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];
/// A schedule that is not due within this many seconds never is. Leap days can be eight years apart.
const HORIZON: i64 = 9 * 366 * 86_400;

/// Five fields, or a descriptor such as `@daily`.
pub struct Schedule {
    rule: Rule,
    /// Whose clock it goes by.
    pub zone: TimeZone,
}

enum Rule {
    /// In seconds.
    Every(i64),
    /// Minute, hour, day, month and weekday.
    Calendar([Field; 5]),
}

#[derive(Clone, Copy, Default)]
struct Field {
    bits: u64,
    is_star: bool,
}

impl Field {
    /// The errors are those of the cron library that Kubernetes and many operators share.
    fn parse(text: &str, lowest: u8, highest: u8, names: &str) -> Result<Self, String> {
        let number = |text: &str| {
            text.parse::<usize>()
                .map_err(|why| format!("failed to parse int from {text}: {why}"))
        };
        let value = |text: &str| {
            let position = names
                .split_whitespace()
                .position(|name| name.eq_ignore_ascii_case(text));
            position.map_or_else(
                || number(text),
                |position| Ok(usize::from(lowest) + position),
            )
        };

        let mut field = Self::default();
        for item in text.split(',').filter(|item| !item.is_empty()) {
            let (range, step) = item
                .split_once('/')
                .map_or((item, None), |(range, step)| (range, Some(step)));
            let stride = step.map_or(Ok(1), number)?;
            let is_star = matches!(range.split('-').next(), Some("*" | "?"));
            let (first, last) = match range.split_once('-') {
                _ if is_star => (lowest.into(), highest.into()),
                Some((first, last)) => (value(first)?, value(last)?),
                None => (
                    value(range)?,
                    if step.is_some() {
                        highest.into()
                    } else {
                        value(range)?
                    },
                ),
            };

            if first < lowest.into() {
                return Err(format!(
                    "beginning of range ({first}) below minimum ({lowest}): {item}"
                ));
            } else if last > highest.into() {
                return Err(format!(
                    "end of range ({last}) above maximum ({highest}): {item}"
                ));
            } else if first > last {
                return Err(format!(
                    "beginning of range ({first}) beyond end of range ({last}): {item}"
                ));
            } else if stride == 0 {
                return Err(format!("step of range should be a positive number: {item}"));
            }

            field.bits |= (first..=last)
                .step_by(stride)
                .fold(0, |bits, value| bits | 1 << value);
            field.is_star |= is_star && stride == 1;
        }
        Ok(field)
    }

    fn has(self, value: i8) -> bool {
        self.bits >> value & 1 == 1
    }
}

impl Schedule {
    /// A zone in the text comes before `zone`.
    pub fn parse(mut text: &str, mut zone: TimeZone) -> Result<Self, String> {
        if let Some((name, rest)) = text
            .strip_prefix("TZ=")
            .or(text.strip_prefix("CRON_TZ="))
            .and_then(|it| it.split_once(' '))
        {
            zone = time_zone(name).ok_or(format!("unknown time zone {name}"))?;
            text = rest.trim();
        }

        if let Some(span) = text
            .strip_prefix("@every ")
            .and_then(crate::time::parse_duration)
        {
            return Ok(Self {
                rule: Rule::Every(span.as_secs().max(1)),
                zone,
            });
        }

        let text = match DESCRIPTORS.iter().find(|(name, _)| *name == text) {
            Some((_, fields)) => fields,
            None if text.starts_with('@') => {
                return Err(format!("unrecognized descriptor: {text}"));
            }
            None => text,
        };
        let parts: Vec<_> = text.split_whitespace().collect();
        if parts.len() != FIELDS.len() {
            return Err(format!(
                "expected exactly 5 fields, found {}: [{}]",
                parts.len(),
                parts.join(" ")
            ));
        }

        let mut fields = [Field::default(); 5];
        for ((field, text), (lowest, highest, names)) in fields.iter_mut().zip(parts).zip(FIELDS) {
            *field = Field::parse(text, lowest, highest, names)?;
        }
        Ok(Self {
            rule: Rule::Calendar(fields),
            zone,
        })
    }

    /// The first due time after `start`.
    pub fn next(&self, start: i64) -> Option<i64> {
        match self.rule {
            Rule::Every(seconds) => Some(start.saturating_add(seconds)),
            Rule::Calendar(fields) => self.search(fields, (start.div_euclid(60) + 1) * 60, 1),
        }
    }

    /// The last due time after `start` that is not after `end`.
    pub fn latest(&self, start: i64, end: i64) -> Option<i64> {
        let latest = match self.rule {
            Rule::Every(seconds) => {
                Some(end.saturating_sub(end.saturating_sub(start).rem_euclid(seconds)))
            }
            Rule::Calendar(fields) => self.search(fields, end.div_euclid(60) * 60, -1),
        };
        latest.filter(|latest| *latest > start)
    }

    /// Walks real time and reads the local clock, so an hour that a clock change skips has no run, and a repeated one has two.
    fn search(
        &self,
        [minutes, hours, days, months, weekdays]: [Field; 5],
        from: i64,
        direction: i64,
    ) -> Option<i64> {
        let mut time = from;
        while (time - from).abs() < HORIZON && minutes.bits != 0 {
            let local = self.zone.to_datetime(Timestamp::from_second(time).ok()?);
            let by_date = days.has(local.day());
            let by_weekday = weekdays.has(local.weekday().to_sunday_zero_offset());
            // If both kinds of day are restricted, either one will do.
            let is_day = if days.is_star || weekdays.is_star {
                by_date && by_weekday
            } else {
                by_date || by_weekday
            };

            let minute = i64::from(local.minute());
            time += 60
                * match is_day && months.has(local.month()) && hours.has(local.hour()) {
                    true if minutes.has(local.minute()) => return Some(time),
                    true => direction,
                    false if direction > 0 => 60 - minute,
                    false => -minute - 1,
                };
        }
        None
    }
}

/// The zone with this IANA name, in its exact case.
pub fn time_zone(name: &str) -> Option<TimeZone> {
    TimeZone::get(name)
        .ok()
        .filter(|zone| zone.iana_name() == Some(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_are_due_when_cron_says() {
        let time = |text: &str| {
            format!("{text}:00Z")
                .parse::<Timestamp>()
                .unwrap()
                .as_second()
        };
        for (text, zone, after, expected) in [
            (
                "*/15 * * * *",
                "UTC",
                "2030-01-01T10:15",
                Some("2030-01-01T10:30"),
            ),
            (
                "5/20 9-17 * * MON-fri",
                "UTC",
                "2030-01-04T17:45",
                Some("2030-01-07T09:05"),
            ),
            (
                "0 0 13 * 5",
                "UTC",
                "2030-01-01T00:00",
                Some("2030-01-04T00:00"),
            ),
            (
                "0 0 29 feb ?",
                "UTC",
                "2030-01-01T00:00",
                Some("2032-02-29T00:00"),
            ),
            ("0 0 30 2 *", "UTC", "2030-01-01T00:00", None),
            (
                "@daily",
                "Asia/Kolkata",
                "2030-01-01T00:00",
                Some("2030-01-01T18:30"),
            ),
            (
                "CRON_TZ=Asia/Tokyo @daily",
                "UTC",
                "2030-01-01T00:00",
                Some("2030-01-01T15:00"),
            ),
            (
                "30 2 * * *",
                "Europe/Berlin",
                "2030-03-30T12:00",
                Some("2030-04-01T00:30"),
            ),
            (
                "30 2 * * *",
                "Europe/Berlin",
                "2030-10-27T00:30",
                Some("2030-10-27T01:30"),
            ),
            (
                "@every 0.5h60m",
                "UTC",
                "2030-01-01T00:07",
                Some("2030-01-01T01:37"),
            ),
            (
                "@every 1h30m",
                "UTC",
                "2030-01-01T00:07",
                Some("2030-01-01T01:37"),
            ),
        ] {
            let schedule = Schedule::parse(text, TimeZone::get(zone).unwrap()).unwrap();
            let after = time(after);
            let expected = expected.map(time);
            assert_eq!(schedule.next(after), expected, "{text}");
            let due = expected.unwrap_or(after);
            assert_eq!(
                [-1, 0, 59].map(|late| schedule.latest(after, due + late)),
                [None, expected, expected],
                "{text}"
            );
        }
        for bad in [
            "* * * *",
            "60 * * * *",
            "*/0 * * * *",
            "* * * * 7",
            "3-1 * * * *",
            "@every 5",
            "@never",
            "TZ=UTC",
            "TZ=Nowhere * * * * *",
        ] {
            assert!(Schedule::parse(bad, TimeZone::UTC).is_err(), "{bad}");
        }
    }
}
