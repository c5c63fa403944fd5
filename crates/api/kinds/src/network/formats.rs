//! Addresses, ranges, ports and host names as text.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use skiff_meta::names::{self, Flaws, Rule};
use skiff_release::{Gate, Release};

use crate::Cursor;
use crate::engine::flaws::flaws_of;

pub(crate) const PROTOCOLS: &[&str] = &["SCTP", "TCP", "UDP"];

/// Reads an address as old fields do: leading zeros pass, and an IPv4-mapped address counts as IPv4.
pub(crate) fn parse_ip(text: &str) -> Option<IpAddr> {
    parse_as_written(text).map(|address| address.to_canonical())
}

fn parse_as_written(text: &str) -> Option<IpAddr> {
    text.parse().ok().or_else(|| {
        let Some((groups, tail)) = text.rsplit_once(':') else {
            return parse_dotted(text).map(IpAddr::V4);
        };
        let tail = parse_dotted(tail)
            .map_or_else(|| trim_zeros(tail).to_owned(), |dotted| dotted.to_string());
        let groups: Vec<_> = groups.splitn(9, ':').map(trim_zeros).collect();
        format!("{}:{tail}", groups.join(":")).parse().ok()
    })
}

fn trim_zeros(group: &str) -> &str {
    match group.trim_start_matches('0') {
        "" if !group.is_empty() => "0",
        digits => digits,
    }
}

fn parse_dotted(text: &str) -> Option<Ipv4Addr> {
    let mut parts = text.split('.').map(parse_byte);
    let address = Ipv4Addr::new(
        parts.next()??,
        parts.next()??,
        parts.next()??,
        parts.next()??,
    );
    parts.next().is_none().then_some(address)
}

fn parse_byte(text: &str) -> Option<u8> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// Reads a range with the leniency of [`parse_ip`]. Bits beyond the prefix are kept.
pub(crate) fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let range = IpNet::new(parse_as_written(address)?, parse_byte(length)?).ok()?;
    match (
        range.addr().to_canonical(),
        range.prefix_len().checked_sub(96),
    ) {
        (address @ IpAddr::V4(_), Some(length)) => IpNet::new(address, length).ok(),
        _ => Some(range),
    }
}

pub(crate) fn ip(text: &str) -> Flaws {
    unless(
        parse_ip(text).is_some(),
        "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)",
    )
}

pub(crate) fn cidr(text: &str) -> Flaws {
    unless(
        parse_cidr(text).is_some(),
        "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)",
    )
}

/// The rule for an address in a field that is older than strict parsing.
pub(crate) fn legacy_ip(release: Release) -> Rule {
    if release.on(Gate::StrictIPCIDRValidation) {
        strict_ip
    } else {
        ip
    }
}

/// The same for a range.
pub(crate) fn legacy_cidr(release: Release) -> Rule {
    if release.on(Gate::StrictIPCIDRValidation) {
        strict_cidr
    } else {
        cidr
    }
}

/// Refuses the spellings that programs read in different ways.
fn strict_ip(text: &str) -> Flaws {
    match text.parse::<IpAddr>() {
        Ok(address) => unless(
            address == address.to_canonical(),
            "must not be an IPv4-mapped IPv6 address",
        ),
        Err(_) if parse_ip(text).is_some() => vec!["must not have leading 0s".into()],
        Err(_) => ip(text),
    }
}

fn strict_cidr(text: &str) -> Flaws {
    let Some((range, (address, length))) = parse_cidr(text).zip(text.split_once('/')) else {
        return cidr(text);
    };

    let is_padded = length.len() > 1 && length.starts_with('0');
    match address.parse::<IpAddr>().ok().filter(|_| !is_padded) {
        None => vec!["must not have leading 0s in IP or prefix length".into()],
        Some(address) if address != address.to_canonical() => {
            vec!["must not have an IPv4-mapped IPv6 address".into()]
        }
        Some(_) => unless(
            range == range.trunc(),
            "must not have bits set beyond the prefix length",
        ),
    }
}

/// Checks the fields whose text is not among the `old` ones, which a laxer rule may have let in.
pub(crate) fn check_new<'a, 'o>(
    fields: impl Iterator<Item = Cursor<'a>>,
    old: impl Iterator<Item = &'o str>,
    rule: impl Fn(&str) -> Flaws,
) {
    let mut flawed = fields
        .filter(|field| !rule(field.str()).is_empty())
        .peekable();
    if flawed.peek().is_none() {
        return;
    }

    let old: HashSet<_> = old.collect();
    for field in flawed.filter(|field| !old.contains(field.str())) {
        field.check(&rule);
    }
}

/// An address in the one way that newer fields accept.
pub(crate) fn canonical_ip(text: &str) -> Flaws {
    parse_ip(text).map_or_else(|| ip(text), |address| canonical(text, address.to_string()))
}

/// The same for a range.
pub(crate) fn canonical_cidr(text: &str) -> Flaws {
    parse_cidr(text).map_or_else(
        || cidr(text),
        |range| canonical(text, range.trunc().to_string()),
    )
}

fn canonical(text: &str, wanted: String) -> Flaws {
    if text == wanted {
        Flaws::new()
    } else {
        vec![format!("must be in canonical form ({wanted:?})").into()]
    }
}

/// An address that traffic from another machine can be sent to.
pub(super) fn routable_ip(text: &str) -> Flaws {
    let Some(address) = parse_ip(text) else {
        return ip(text);
    };

    let (link_local, local_multicast) = match address {
        IpAddr::V4(address) => (
            address.is_link_local(),
            address.octets().starts_with(&[224, 0, 0]),
        ),
        IpAddr::V6(address) => (
            address.is_unicast_link_local(),
            address.segments()[0] & 0xff0f == 0xff02,
        ),
    };

    let flaws = [
        (address.is_unspecified(), "may not be unspecified"),
        (
            address.is_loopback(),
            "may not be in the loopback range (127.0.0.0/8, ::1/128)",
        ),
        (
            link_local,
            "may not be in the link-local range (169.254.0.0/16, fe80::/10)",
        ),
        (
            local_multicast,
            "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)",
        ),
    ];
    flaws_of(flaws)
}

/// Whether these are exactly one IPv4 and one IPv6 address.
pub(crate) fn one_of_each_family(addresses: impl Iterator<Item = Option<IpAddr>>) -> bool {
    matches!(addresses.take(3).collect::<Vec<_>>()[..], [Some(first), Some(second)] if first.is_ipv6() != second.is_ipv6())
}

/// An IANA service name.
pub(crate) fn port_name(text: &str) -> Flaws {
    let flaws = [
        (text.len() > 15, "must be no more than 15 characters"),
        (
            !text
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-'),
            "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)",
        ),
        (
            !text.bytes().any(|byte| byte.is_ascii_lowercase()),
            "must contain at least one letter (a-z)",
        ),
        (text.contains("--"), "must not contain consecutive hyphens"),
        (
            text.starts_with('-') || text.ends_with('-'),
            "must not begin or end with a hyphen",
        ),
    ];
    flaws_of(flaws)
}

/// A port given by number or by name.
pub(crate) fn validate_port_reference(port: Cursor) {
    _ = if port.value().is_string() {
        port.check(port_name)
    } else {
        port.between(1, 65535)
    };
}

/// A DNS name that is not an address as well.
pub(super) fn host_name(text: &str) -> Flaws {
    [
        names::dns_subdomain(text),
        unless(
            parse_ip(text).is_none(),
            "must be a DNS name, not an IP address",
        ),
    ]
    .concat()
}

fn unless(fine: bool, flaw: &'static str) -> Flaws {
    if fine {
        Flaws::new()
    } else {
        vec![flaw.into()]
    }
}

/// Advice about an address that only the lenient parser takes, or that is not written the usual way.
pub(crate) fn ip_warnings(field: Cursor, warnings: &mut Vec<String>) {
    if let Some(usual) = parse_ip(field.str())
        .map(|address| address.to_string())
        .filter(|usual| usual != field.str())
    {
        warnings.push(format!(
            "{}: non-standard IP address {:?}: use {usual:?}",
            field.path(),
            field.str()
        ));
    }
}

/// The same for a range.
pub(crate) fn cidr_warnings(field: Cursor, warnings: &mut Vec<String>) {
    let text = field.str().trim();
    if let Some(range) = parse_cidr(text).filter(|range| range.trunc().to_string() != text) {
        let flaw = if range == range.trunc() {
            "is non-standard"
        } else {
            "is ambiguous in this context"
        };
        warnings.push(format!(
            "{}: CIDR value {text:?} {flaw}: use \"{}\"",
            field.path(),
            range.trunc()
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_fields_are_lenient_and_new_ones_are_not() {
        let cases: [(Rule, &[&str], &[&str]); 8] = [
            (
                strict_ip,
                &["10.0.0.1", "FD00:0::1"],
                &["", "010.0.0.1", "::ffff:1.2.3.4"],
            ),
            (
                strict_cidr,
                &["10.0.0.0/8", "::/0", "FD00::/8"],
                &[
                    "10.0.0.1/8",
                    "10.0.0.0/08",
                    "010.0.0.0/8",
                    "::ffff:10.0.0.0/104",
                ],
            ),
            (
                ip,
                &["010.0.0.1", "::ffff:1.2.3.04", "00001::"],
                &["", "1.2.3", "1.2.3.+4", "1.2.3.256", "fe80::1%a"],
            ),
            (
                cidr,
                &["10.0.0.1/08", "::/0"],
                &["10.0.0.0", "10.0.0.0/33", "10.0.0.0/+8"],
            ),
            (
                canonical_ip,
                &["10.0.0.1", "fd00::1"],
                &["010.0.0.1", "FD00::1", "::ffff:1.2.3.4"],
            ),
            (
                canonical_cidr,
                &["10.0.0.0/8"],
                &["10.0.0.1/8", "::ffff:10.0.0.0/104"],
            ),
            (
                routable_ip,
                &["192.0.2.1"],
                &["0.0.0.0", "::1", "fe80::1", "224.0.0.5"],
            ),
            (port_name, &["http-2"], &["", "80", "a--b", "-a", "A"]),
        ];
        for (rule, good, bad) in cases {
            good.iter()
                .for_each(|text| assert_eq!(rule(text), Flaws::new(), "{text}"));
            bad.iter()
                .for_each(|text| assert!(!rule(text).is_empty(), "{text}"));
        }
    }
}
