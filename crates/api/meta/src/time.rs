//! Times as the API writes them, durations as Go writes them, and ages as kubectl shows them.

use std::sync::OnceLock;

pub use jiff::Timestamp;
use jiff::tz::Offset;

/// The start of the year 0. An offset can name an earlier time, but RFC 3339 cannot write that one in UTC.
const EARLIEST: Timestamp = Timestamp::constant(-62_167_219_200, 0);

/// The start of the year 1.
const ZERO: Timestamp = Timestamp::constant(-62_135_596_800, 0);

static SOURCE: OnceLock<fn() -> Timestamp> = OnceLock::new();

/// Says where [`now`] gets the time, so that defaults have the cluster's. Until then it is the system's.
pub fn read_from(source: fn() -> Timestamp) {
    SOURCE.get_or_init(|| source);
}

/// The time now, in whole seconds.
pub fn now() -> String {
    format(SOURCE.get().map_or_else(Timestamp::now, |source| source()))
}

/// RFC 3339 in UTC and whole seconds.
pub fn format(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// RFC 3339 in UTC and microseconds.
pub fn format_micro(time: Timestamp) -> String {
    format!("{time:.6}")
}

/// Reads strict RFC 3339: a `T`, seconds, and `Z` or an offset.
pub fn parse(text: &str) -> Option<Timestamp> {
    parse_usual(text.as_bytes()).or_else(|| parse_any(text))
}

/// The form that [`format`] writes. A pod has a dozen such times, and each component reads them at each change.
fn parse_usual(text: &[u8]) -> Option<Timestamp> {
    let &[
        y1,
        y2,
        y3,
        y4,
        b'-',
        m1,
        m2,
        b'-',
        d1,
        d2,
        b'T',
        h1,
        h2,
        b':',
        n1,
        n2,
        b':',
        s1,
        s2,
        b'Z',
    ] = text
    else {
        return None;
    };
    let pair = |tens: u8, ones: u8| {
        (tens.is_ascii_digit() && ones.is_ascii_digit())
            .then(|| ((tens - b'0') * 10 + ones - b'0') as i8)
    };

    let year = i16::from(pair(y1, y2)?) * 100 + i16::from(pair(y3, y4)?);
    let date = jiff::civil::Date::new(year, pair(m1, m2)?, pair(d1, d2)?).ok()?;
    let time = jiff::civil::Time::new(pair(h1, h2)?, pair(n1, n2)?, pair(s1, s2)?, 0).ok()?;
    Offset::UTC.to_timestamp(date.to_datetime(time)).ok()
}

fn parse_any(text: &str) -> Option<Timestamp> {
    let (clock, rest) = text.split_at_checked(19)?;
    let fits = |text: &str, pattern: &str| {
        let fits_byte = |(byte, want): (u8, u8)| {
            if want == b'0' {
                byte.is_ascii_digit()
            } else {
                byte == want
            }
        };
        text.len() == pattern.len() && text.bytes().zip(pattern.bytes()).all(fits_byte)
    };

    let (fraction, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let digits = fraction
        .strip_prefix(['.', ','])
        .filter(|digits| !digits.is_empty())
        .unwrap_or(fraction);
    let well_formed = fits(clock, "0000-00-00T00:00:00")
        && !clock.ends_with("60")
        && (fraction.is_empty()
            || digits != fraction && digits.bytes().all(|byte| byte.is_ascii_digit()))
        && (zone == "Z" || fits(zone, "+00:00") || fits(zone, "-00:00"));
    if !well_formed {
        return None;
    }

    let time = if digits.len() <= 9 {
        text.parse()
    } else {
        format!("{clock}.{}{zone}", &digits[..9]).parse()
    };
    time.ok().filter(|time| *time >= EARLIEST)
}

/// Whether this is Go's zero time, which the API writes as `null`.
pub fn is_zero(time: Timestamp) -> bool {
    time == ZERO
}

/// Reads a duration in Go's form, such as `1h30m`, `-1.5s` or `0`. Like Go's, it is at most about 292 years long.
pub fn parse_duration(text: &str) -> Option<jiff::SignedDuration> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(jiff::SignedDuration::ZERO);
    }

    let mut nanoseconds = 0_i128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let unit: i64 = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => 1_000_000_000,
            "m" => 60_000_000_000,
            "h" => 3_600_000_000_000,
            _ => return None,
        };

        // The whole part is read apart from the fraction, because a float would round a long one.
        number.parse::<f64>().ok()?;
        let (whole, fraction) = number.split_at(number.find('.').unwrap_or(number.len()));
        let whole: i64 = if whole.is_empty() {
            0
        } else {
            whole.parse().ok()?
        };
        let fraction = fraction.parse::<f64>().unwrap_or(0.0) * unit as f64;
        let part = i128::from(whole) * i128::from(unit) + fraction.round() as i128;
        nanoseconds = nanoseconds.saturating_add(part);

        rest = tail;
        if rest.is_empty() {
            break;
        }
    }

    let sign = if text.starts_with('-') { -1 } else { 1 };
    let nanoseconds = i64::try_from(sign * nanoseconds).ok()?;
    Some(jiff::SignedDuration::from_nanos(nanoseconds))
}

/// A span of seconds in two or three figures, such as `5m3s` or `12d`.
pub fn human_duration(seconds: i64) -> String {
    let minutes = seconds / 60;
    let hours = seconds / 3600;
    let days = seconds / 86_400;
    let pair = |large: i64, large_unit: char, small: i64, small_unit: char| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small}{small_unit}"),
    };

    match seconds {
        ..-1 => "<invalid>".into(),
        -1..120 => format!("{}s", seconds.max(0)),
        _ if minutes < 10 => pair(minutes, 'm', seconds % 60, 's'),
        _ if hours < 3 => format!("{minutes}m"),
        _ if hours < 8 => pair(hours, 'h', minutes % 60, 'm'),
        _ if hours < 48 => format!("{hours}h"),
        _ if days < 8 => pair(days, 'd', hours % 24, 'h'),
        _ if days < 2 * 365 => format!("{days}d"),
        _ if days < 8 * 365 => pair(days / 365, 'y', days % 365, 'd'),
        _ => format!("{}y", days / 365),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_form_is_read_as_any_other() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut text = *b"2024-02-28T23:59:59Z";
            for _ in 0..3 {
                text[rng.usize(..20)] = rng.u8(b'/'..=b':');
            }
            let text = std::str::from_utf8(&text).unwrap();
            assert_eq!(parse(text), parse_any(text), "{text}");
        }
        assert!(is_zero(parse("0001-01-01T00:00:00Z").unwrap()));
    }

    #[test]
    fn only_rfc_3339_is_read() {
        let cases = [
            ("2024-05-01T10:00:00Z", Some("2024-05-01T10:00:00.000000Z")),
            (
                "2024-05-01T12:00:00.1234567891+02:00",
                Some("2024-05-01T10:00:00.123456Z"),
            ),
            (
                "0000-01-01T01:30:00+01:30",
                Some("0000-01-01T00:00:00.000000Z"),
            ),
            ("0000-01-01T01:29:59+01:30", None),
            ("2024-05-01 10:00:00Z", None),
            ("2024-05-01T10:00:00", None),
            ("2024-05-01T10:00:00.Z", None),
            ("2024-02-30T10:00:00Z", None),
            ("2024-05-01T10:00:0é", None),
        ];
        for (text, want) in cases {
            assert_eq!(parse(text).map(format_micro).as_deref(), want, "{text}");
        }
    }

    #[test]
    fn durations_are_read_in_gos_form() {
        let cases = [
            ("0", 0.0),
            ("1h30m", 5400.0),
            ("-1.5s", -1.5),
            (".5s", 0.5),
            ("1.5h30m", 7200.0),
        ];
        for (text, seconds) in cases {
            let read = parse_duration(text).map(|span| span.as_secs_f64());
            assert_eq!(read, Some(seconds), "{text}");
        }

        for text in ["", "1", "1d", "1h 30m", "PT1H", ".s", "2562048h"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }

    #[test]
    fn ages_lose_precision_as_they_grow() {
        let cases = [
            (-5, "<invalid>"),
            (119, "119s"),
            (125, "2m5s"),
            (7200, "120m"),
            (176_400, "2d1h"),
            (63_158_400, "2y1d"),
        ];
        for (seconds, want) in cases {
            assert_eq!(human_duration(seconds), want);
        }
    }
}
