//! Times as the API writes them, and ages as kubectl shows them.

pub use jiff::Timestamp;
use jiff::tz::Offset;

/// The start of the year 0. An offset can name an earlier time, but RFC 3339 cannot write that one in UTC.
const EARLIEST: Timestamp = Timestamp::constant(-62_167_219_200, 0);

/// The time now, in whole seconds.
pub fn now() -> String {
    format(Timestamp::now())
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
    Offset::UTC.to_datetime(time) == jiff::civil::date(1, 1, 1).at(0, 0, 0, 0)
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
