//! URLs, which are absolute or an absolute path.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Call, Table, ok};
use crate::error::{Outcome, failure, no_overload};
use crate::value::{Opaque, Value};

const ESCAPED_IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

pub(super) const TABLE: Table = &[
    ("url(string) URL", |c| {
        let malformed = || {
            failure(format_args!(
                "URL parse error during conversion from string: parse {:?}: invalid URI for request",
                c.text(0)
            ))
        };
        ok(Opaque::Url(Url::parse(c.text(0)).ok_or_else(malformed)?))
    }),
    (
        "isURL(string) bool",
        |c| ok(Url::parse(c.text(0)).is_some()),
    ),
    ("URL::getScheme() string", |c| {
        ok(part(c, |url| &url.scheme)?)
    }),
    ("URL::getHost() string", |c| ok(part(c, |url| &url.host)?)),
    ("URL::getHostname() string", |c| {
        ok(host_and_port(part(c, |url| &url.host)?)
            .0
            .trim_matches(['[', ']']))
    }),
    ("URL::getPort() string", |c| {
        ok(host_and_port(part(c, |url| &url.host)?).1)
    }),
    ("URL::getEscapedPath() string", |c| {
        ok(utf8_percent_encode(part(c, |url| &url.path)?, ESCAPED_IN_PATH).to_string())
    }),
    ("URL::getQuery() map<string, list<string>>", query),
];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Url {
    scheme: String,
    host: String,
    path: String,
    query: String,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Option<Url> {
        let is_scheme = |scheme: &str| {
            scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && is_made_of(scheme, "+-.")
                && scheme.is_ascii()
        };
        let (scheme, rest) = text
            .split_once(':')
            .filter(|(scheme, _)| is_scheme(scheme))
            .unwrap_or(("", text));
        if text.contains(|c: char| c.is_ascii_control())
            || (scheme.is_empty() && !rest.starts_with('/'))
        {
            return None;
        }
        // A fragment is checked as part of what it follows, so none may follow the host.
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", if rest.starts_with('/') { rest } else { "" }),
        };
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (name, port) = host_and_port(host);
        let is_escape =
            |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let is_valid = port.bytes().all(|byte| byte.is_ascii_digit())
            && (!name.starts_with('[') || name[1..].strip_suffix(']').is_some_and(is_zoned_ipv6))
            && is_made_of(name, "-_.~!$&'()*+,;=:[]<>\"%")
            && is_made_of(user, "-_.~!$&'()*+,;=:%@")
            && [authority, path]
                .iter()
                .all(|part| part.split('%').skip(1).all(is_escape));
        is_valid.then(|| Url {
            scheme: scheme.to_lowercase(),
            host: host.into(),
            path: path.split('#').next().unwrap_or_default().into(),
            query: query
                .split('#')
                .next()
                .filter(|_| !path.contains('#'))
                .unwrap_or_default()
                .into(),
        })
    }
}

fn is_zoned_ipv6(text: &str) -> bool {
    text.split("%25")
        .next()
        .is_some_and(|address| address.parse::<std::net::Ipv6Addr>().is_ok())
}

fn is_made_of(text: &str, marks: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || !c.is_ascii() || marks.contains(c))
}

fn host_and_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .unwrap_or((host, ""))
}

fn part<'c>(call: &'c Call, pick: fn(&Url) -> &str) -> Outcome<&'c str> {
    let Opaque::Url(url) = call.opaque(0)? else {
        return Err(no_overload());
    };
    call.meter.build_text(pick(url).len()).map(|()| pick(url))
}

fn query<'a>(call: &Call<'a, '_>) -> Outcome<Value<'a>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in
        form_urlencoded::parse(part(call, |url| &url.query)?.as_bytes()).into_owned()
    {
        call.meter.build_items(2)?;
        values.entry(key).or_default().push(value);
    }
    let entries = values
        .into_iter()
        .map(|(key, values)| Ok((key.into(), Value::list(values)?)));
    Value::map(entries.collect::<Outcome<_>>()?, call.meter)
}
