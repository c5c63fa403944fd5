//! IP addresses and CIDR ranges.

use std::net::IpAddr;

use ipnet::IpNet;

use super::call::{Call, Table, ok};
use crate::error::{Outcome, failure, no_overload};
use crate::value::{Opaque, Value};

pub(super) const TABLE: Table = &[
    ("ip(string) IP", |c| ok(Opaque::Ip(ip(c, 0)?))),
    ("isIP(string) bool", |c| ok(ip(c, 0).is_ok())),
    ("ip.isCanonical(string) bool", |c| {
        ok(ip(c, 0)?.to_string() == c.text(0))
    }),
    ("string(IP) string", |c| ok(ip(c, 0)?.to_string())),
    ("IP::family() int", |c| {
        ok(if ip(c, 0)?.is_ipv4() { 4_i64 } else { 6 })
    }),
    (
        "IP::isUnspecified|isLoopback|isLinkLocalMulticast|isLinkLocalUnicast|isGlobalUnicast() bool",
        classify,
    ),
    ("cidr(string) CIDR", |c| ok(Opaque::Cidr(cidr(c, 0)?))),
    ("isCIDR(string) bool", |c| ok(cidr(c, 0).is_ok())),
    ("string(CIDR) string", |c| ok(cidr(c, 0)?.to_string())),
    ("CIDR::containsIP(T) bool for IP string", |c| {
        ok(cidr(c, 0)?.contains(&ip(c, 1)?))
    }),
    ("CIDR::containsCIDR(T) bool for CIDR string", |c| {
        ok(cidr(c, 0)?.contains(&cidr(c, 1)?))
    }),
    ("CIDR::ip() IP", |c| ok(Opaque::Ip(cidr(c, 0)?.addr()))),
    ("CIDR::masked() CIDR", |c| {
        ok(Opaque::Cidr(cidr(c, 0)?.trunc()))
    }),
    ("CIDR::prefixLength() int", |c| {
        ok(i64::from(cidr(c, 0)?.prefix_len()))
    }),
];

/// Zones, leading zeros and IPv4-mapped addresses are refused.
fn parse_ip(text: &str) -> Option<IpAddr> {
    text.parse()
        .ok()
        .filter(|ip: &IpAddr| ip.to_canonical() == *ip)
}

fn ip(call: &Call, argument: usize) -> Outcome<IpAddr> {
    match (call.at(argument).as_str(), call.opaque(argument)) {
        (Some(text), _) => parse_ip(text).ok_or_else(|| {
            failure(format_args!(
                "IP Address {text:?} parse error during conversion from string"
            ))
        }),
        (_, Ok(Opaque::Ip(ip))) => Ok(*ip),
        _ => Err(no_overload()),
    }
}

fn cidr(call: &Call, argument: usize) -> Outcome<IpNet> {
    let parse = |text: &str| {
        let (address, written) = text.split_once('/')?;
        let length = written
            .parse()
            .ok()
            .filter(|length: &u8| length.to_string() == written)?;
        IpNet::new(parse_ip(address)?, length).ok()
    };
    match (call.at(argument).as_str(), call.opaque(argument)) {
        (Some(text), _) => parse(text).ok_or_else(|| {
            failure(format_args!(
                "network address parse error during conversion from string {text:?}"
            ))
        }),
        (_, Ok(Opaque::Cidr(cidr))) => Ok(*cidr),
        _ => Err(no_overload()),
    }
}

fn classify<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let ip = ip(call, 0)?;
    let (is_link_local, is_link_multicast, is_broadcast) = match ip {
        IpAddr::V4(ip) => (
            ip.is_link_local(),
            matches!(ip.octets(), [224, 0, 0, _]),
            ip.is_broadcast(),
        ),
        IpAddr::V6(ip) => (
            ip.is_unicast_link_local(),
            ip.segments()[0] & 0xff0f == 0xff02,
            false,
        ),
    };
    ok(match call.name() {
        "isUnspecified" => ip.is_unspecified(),
        "isLoopback" => ip.is_loopback(),
        "isLinkLocalMulticast" => is_link_multicast,
        "isLinkLocalUnicast" => is_link_local,
        _ => {
            !(ip.is_unspecified()
                || ip.is_loopback()
                || ip.is_multicast()
                || is_link_local
                || is_broadcast)
        }
    })
}
