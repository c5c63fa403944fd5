//! The formats of OpenAPI strings that Kubernetes checks, for schemas and for the `format` library.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::LazyLock;

use crate::Pattern;
use crate::lexer::take_while;
use crate::time::parse_duration;
use crate::url::Url;
use crate::value::Data;

/// A format that strings are held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StringFormat(u8);

macro_rules! fits {
    ($text:expr, $pattern:expr) => {{
        static PATTERN: LazyLock<Pattern> =
            LazyLock::new(|| Pattern::new(concat!("^(?:", $pattern, ")$")));
        PATTERN
            .is_match($text)
            .expect("the formats' patterns are valid")
    }};
}

type Test = fn(&str) -> bool;

const FORMATS: [(&str, Test); 24] = [
    ("bsonobjectid", |text| text.len() == 24 && is_hex(text)),
    ("byte", is_base64),
    ("cidr", is_cidr),
    ("creditcard", is_card_number),
    ("date", is_date),
    ("date-time", is_date_time),
    ("duration", |text| loose_duration(text).is_some()),
    ("email", is_email),
    ("hexcolor", |text| fits!(text, "#?(?:[[:xdigit:]]{3}){1,2}")),
    ("hostname", is_hostname),
    ("ipv4", |text| {
        text.contains('.') && padded_address(text).is_some()
    }),
    ("ipv6", |text| text.parse::<Ipv6Addr>().is_ok()),
    ("isbn", |text| is_isbn(text, 10) || is_isbn(text, 13)),
    ("isbn10", |text| is_isbn(text, 10)),
    ("isbn13", |text| is_isbn(text, 13)),
    ("mac", is_mac),
    ("password", |_| true),
    ("rgbcolor", is_rgb),
    ("ssn", |text| {
        fits!(text, "[0-9]{3}[- ][0-9]{2}[- ][0-9]{4}")
    }),
    ("uri", |text| text == "*" || Url::parse(text).is_some()),
    ("uuid", |text| uuid_marks(text).is_some()),
    ("uuid3", |text| matches!(uuid_marks(text), Some((b'3', _)))),
    ("uuid4", |text| {
        matches!(uuid_marks(text), Some((b'4', b'8' | b'9' | b'a' | b'b')))
    }),
    ("uuid5", |text| {
        matches!(uuid_marks(text), Some((b'5', b'8' | b'9' | b'a' | b'b')))
    }),
];

impl StringFormat {
    /// Dashes in the name do not count. `None` for a format that is not checked.
    pub fn named(name: &str) -> Option<StringFormat> {
        let letters = |name: &'static str| name.bytes().filter(|byte| *byte != b'-');
        let index = FORMATS
            .iter()
            .position(|known| letters(known.0).eq(name.bytes().filter(|byte| *byte != b'-')))?;
        Some(StringFormat(index as u8))
    }

    /// The usual spelling.
    pub fn name(self) -> &'static str {
        FORMATS[usize::from(self.0)].0
    }

    /// Whether the text has this format.
    pub fn admits(self, text: &str) -> bool {
        FORMATS[usize::from(self.0)].1(text)
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_base64(text: &str) -> bool {
    let digits = text
        .strip_suffix("==")
        .or_else(|| text.strip_suffix('='))
        .unwrap_or(text);
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/';
    !text.is_empty() && text.len().is_multiple_of(4) && digits.bytes().all(is_digit)
}

/// The digits that tell a UUID's version and variant. Each dash is optional.
fn uuid_marks(mut text: &str) -> Option<(u8, u8)> {
    let mut firsts = [0; 5];
    for (index, length) in [8, 4, 4, 4, 12].into_iter().enumerate() {
        let group;
        (group, text) = text
            .strip_prefix('-')
            .filter(|_| index > 0)
            .unwrap_or(text)
            .split_at_checked(length)?;
        firsts[index] = group
            .bytes()
            .next()
            .filter(|_| is_hex(group))?
            .to_ascii_lowercase();
    }
    text.is_empty().then_some((firsts[2], firsts[3]))
}

/// An address whose numbers may have leading zeros.
fn padded_address(text: &str) -> Option<IpAddr> {
    let trimmed = text.split_inclusive(['.', ':']).map(|part| {
        let digits = part.trim_end_matches(['.', ':']);
        &part[(digits.len() - digits.trim_start_matches('0').len())
            .min(digits.len().saturating_sub(1))..]
    });
    trimmed.collect::<String>().parse().ok()
}

fn is_cidr(text: &str) -> bool {
    let Some((address, bits)) = text
        .split_once('/')
        .filter(|(_, bits)| !bits.starts_with('+'))
    else {
        return false;
    };
    let address_and_bits = padded_address(address).zip(bits.parse().ok());
    address_and_bits.is_some_and(|(address, bits)| ipnet::IpNet::new(address, bits).is_ok())
}

fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)]
        .into_iter()
        .any(|(mark, width)| {
            text.split(mark)
                .all(|group| group.len() == width && is_hex(group))
                && [12, 16, 40].contains(&(text.split(mark).count() * width))
        })
}

fn is_hostname(text: &str) -> bool {
    // A name without dots may have a dash as its second character only.
    text.len() <= 255
        && text.split('.').all(|label| label.len() <= 63)
        && fits!(
            text,
            r"[0-9\pS\pL]-?[0-9\pS\pL]*|(?:[0-9\pS\pL](?:-*[0-9\pS\pL])*\.)+\pL{2,}"
        )
}

fn is_email(text: &str) -> bool {
    let is_atom = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|c| !c.is_ascii() || c.is_ascii_graphic() && !"()<>[]:;@\\,\"".contains(c))
    };
    let is_quoted = |word: &str| fits!(word, r#""(?:[^"\\\x00-\x08\x0a-\x1f]|\\.)+""#);

    let text = text.trim_matches([' ', '\t']);
    let text = text
        .strip_suffix(')')
        .and_then(|text| text.split_once('('))
        .map_or(text, |parts| parts.0.trim_end());
    let (name, address) = text
        .strip_suffix('>')
        .and_then(|text| text.rsplit_once('<'))
        .unwrap_or(("", text));
    let Some((local, domain)) = address.rsplit_once('@') else {
        return false;
    };

    let literal = domain
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    (is_quoted(name.trim()) || name.split_whitespace().all(is_atom))
        && (is_quoted(local) || local.split('.').all(is_atom))
        && literal.map_or_else(
            || domain.trim_start().split('.').all(is_atom),
            |it| it.parse::<IpAddr>().is_ok(),
        )
}

fn is_rgb(text: &str) -> bool {
    let is_level = |part: &str| {
        part.trim_ascii()
            .parse::<u8>()
            .is_ok_and(|it| it.to_string() == part.trim_ascii())
    };
    let levels = text
        .strip_prefix("rgb(")
        .and_then(|rest| rest.strip_suffix(')'));
    levels.is_some_and(|levels| levels.split(',').count() == 3 && levels.split(',').all(is_level))
}

fn is_isbn(text: &str, length: usize) -> bool {
    let marks = text
        .chars()
        .filter(|c| *c != '-' && !c.is_ascii_whitespace())
        .enumerate();
    let weighted = marks.map(|(index, mark)| {
        let digit = mark
            .to_digit(10)
            .or((mark == 'X' && (index, length) == (9, 10)).then_some(10))?;
        let weight = if length == 10 {
            index % 10 + 1
        } else {
            1 + index % 2 * 2
        };
        Some(digit as usize * weight)
    });

    let modulus = if length == 10 { 11 } else { 10 };
    weighted.clone().count() == length
        && weighted
            .sum::<Option<usize>>()
            .is_some_and(|sum| sum % modulus == 0)
}

fn is_card_number(text: &str) -> bool {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let issuers: &[&str] = match digits.len() {
        13 => &["4"],
        14 => &["300", "301", "302", "303", "304", "305", "36", "38"],
        15 => &["34", "37", "2131", "1800"],
        16 => &["4", "51", "52", "53", "54", "55", "6011", "65", "35"],
        _ => &[],
    };
    let luhn = digits
        .bytes()
        .rev()
        .enumerate()
        .map(|(index, digit)| usize::from(digit - b'0') << (index % 2));
    issuers.iter().any(|issuer| digits.starts_with(issuer))
        && luhn.map(|n| n / 10 + n % 10).sum::<usize>() % 10 == 0
}

fn is_date(text: &str) -> bool {
    matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _])
        && text.parse::<jiff::civil::Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let mut parts = text.split(['t', 'T']);
    let clock = parts
        .next()
        .filter(|date| is_date(date))
        .and(parts.next())
        .unwrap_or_default();
    fits!(
        clock,
        r"(?:[01][0-9]|2[0-3])(?::[0-5][0-9]){2}(?:.[0-9]+)?(?:[zZ]|[+-][0-9]{2}:[0-9]{2})"
    )
}

/// Nanoseconds, from Go's form or from any text that holds amounts such as `3 days`.
pub(crate) fn loose_duration(mut text: &str) -> Option<i64> {
    const SECOND: i64 = 1_000_000_000;
    const UNITS: [(&[&str], &str, i64); 8] = [
        (&["ns"], "nano", 1),
        (&["us", "µs"], "micro", 1000),
        (&["ms"], "milli", 1_000_000),
        (&["s"], "sec", SECOND),
        (&["m"], "min", 60 * SECOND),
        (&["h", "hr"], "hour", 3600 * SECOND),
        (&["d"], "day", 86_400 * SECOND),
        (&["w", "wk"], "week", 604_800 * SECOND),
    ];

    if let Ok(Data::Duration(nanoseconds)) = parse_duration(text).map(|value| value.0) {
        return Some(nanoseconds);
    }

    let mut total = None::<i64>;
    while !text.is_empty() {
        take_while(&mut text, |c| !c.is_ascii_digit());
        let amount = take_while(&mut text, |c| c.is_ascii_digit());
        text = text.trim_ascii_start();

        let word =
            take_while(&mut text, |c| c.is_ascii_alphabetic() || c == 'µ').to_ascii_lowercase();
        if let Some(unit) = UNITS
            .iter()
            .find(|unit| unit.0.contains(&word.as_str()) || word.starts_with(unit.1))
        {
            total = Some(
                total
                    .unwrap_or(0)
                    .wrapping_add(amount.parse::<i64>().ok()?.wrapping_mul(unit.2)),
            );
        }
    }
    total
}
