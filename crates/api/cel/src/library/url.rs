//! The functions on URLs.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::call::{Call, Table, ok};
use crate::error::{Outcome, failure, no_overload};
use crate::url::{Url, host_and_port};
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
