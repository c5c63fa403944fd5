//! Chooses the proxy on the way to an apiserver, by the rules of Go's HTTP client.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use crate::ConnectError;

/// An HTTP, HTTPS or SOCKS 5 proxy, with the password from its URL.
#[derive(Clone)]
pub(crate) struct Proxy(pub(crate) Intercept);

impl Proxy {
    pub(crate) fn parse(url: &str) -> Option<Self> {
        let intercept = Matcher::builder()
            .all(url)
            .build()
            .intercept(&Uri::from_static("https://any"))?;
        matches!(
            intercept.uri().scheme_str()?,
            "http" | "https" | "socks5" | "socks5h"
        )
        .then_some(Self(intercept))
    }

    /// From `HTTPS_PROXY` or `HTTP_PROXY`, unless the server is on loopback or in `NO_PROXY`.
    pub(crate) fn from_variables(
        server: &Uri,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, ConnectError> {
        let in_either_case = |name: &str| {
            [variable(name), variable(&name.to_lowercase())]
                .into_iter()
                .flatten()
                .find(|value| !value.is_empty())
        };
        let name = if server.scheme_str() == Some("https") {
            "HTTPS_PROXY"
        } else {
            "HTTP_PROXY"
        };

        let Some(url) = in_either_case(name) else {
            return Ok(None);
        };
        if is_loopback(server) || is_exempt(server, &in_either_case("NO_PROXY").unwrap_or_default())
        {
            return Ok(None);
        }
        Self::parse(&url).map(Some).ok_or(ConnectError::Proxy(name))
    }

    pub(crate) fn is_socks(&self) -> bool {
        !matches!(self.0.uri().scheme_str(), Some("http" | "https"))
    }

    pub(crate) fn is_on_loopback(&self) -> bool {
        is_loopback(self.0.uri())
    }
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let own_port = format!(":{}", port(server));
    let entries: Vec<_> = no_proxy
        .split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
        .collect();
    if entries.contains(&"*") {
        return true;
    }

    // hyper's matcher knows names, addresses and ranges, but neither ports nor `*.example.com`.
    let hosts = entries.iter().map(|entry| {
        entry
            .strip_suffix(&own_port)
            .unwrap_or(entry)
            .trim_matches(['*', '[', ']'])
    });
    let hosts = hosts.collect::<Vec<_>>().join(",");
    Matcher::builder()
        .all("http://proxy")
        .no(hosts)
        .build()
        .intercept(server)
        .is_none()
}

/// Without the brackets of an IPv6 address.
pub(crate) fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub(crate) fn port(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(match url.scheme_str() {
        Some("https") => 443,
        Some("http") => 80,
        _ => 1080,
    })
}

/// `SCHEME://HOST:PORT`, with the port spelt out.
pub(crate) fn origin(url: &Uri) -> String {
    format!(
        "{}://{}:{}",
        url.scheme_str().unwrap_or_default(),
        url.host().unwrap_or_default(),
        port(url)
    )
}

/// Judged by the text alone: a name that resolves to loopback now may not when it is dialled.
pub(crate) fn is_loopback(url: &Uri) -> bool {
    let host = host(url);
    host.eq_ignore_ascii_case("localhost")
        || host
            .parse::<IpAddr>()
            .is_ok_and(|ip| ip.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variables_choose_the_proxy_that_kubectl_takes() {
        let cases = [
            (
                "https://a.test",
                "HTTPS_PROXY=http://p:1 https_proxy=http://q:1",
                "http://p:1/",
            ),
            (
                "https://a.test",
                "HTTPS_PROXY= https_proxy=q:1",
                "http://q:1/",
            ),
            (
                "https://a.test",
                "HTTPS_PROXY=socks5://me:secret@p",
                "socks5://p/",
            ),
            (
                "http://a.test",
                "HTTPS_PROXY=p:1 HTTP_PROXY=q:1",
                "http://q:1/",
            ),
            ("https://a.test", "HTTP_PROXY=p:1 ALL_PROXY=p:1", "direct"),
            ("https://127.0.0.1:6443", "HTTPS_PROXY=p:1", "direct"),
            (
                "https://a.test",
                "HTTPS_PROXY=p:1 NO_PROXY=,",
                "http://p:1/",
            ),
            ("https://192.0.2.1", "HTTPS_PROXY=p:1 NO_PROXY=*", "direct"),
            (
                "https://192.0.2.1",
                "HTTPS_PROXY=p:1 no_proxy=b.test,192.0.2.0/24",
                "direct",
            ),
            (
                "https://b.a.test",
                "HTTPS_PROXY=p:1 NO_PROXY=*.a.test",
                "direct",
            ),
            (
                "https://ba.test",
                "HTTPS_PROXY=p:1 NO_PROXY=a.test",
                "http://p:1/",
            ),
            (
                "https://a.test:6443",
                "HTTPS_PROXY=p:1 NO_PROXY=a.test:6443",
                "direct",
            ),
            (
                "https://a.test",
                "HTTPS_PROXY=p:1 NO_PROXY=a.test:6443",
                "http://p:1/",
            ),
            (
                "https://[2001:db8::1]:6443",
                "HTTPS_PROXY=p:1 NO_PROXY=[2001:db8::1]:6443",
                "direct",
            ),
            ("https://a.test", "HTTPS_PROXY=ftp://p", "refused"),
        ];
        for (server, variables, expected) in cases {
            let variable = |name: &str| {
                variables
                    .split(' ')
                    .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
            };
            let chosen = match Proxy::from_variables(&server.parse().unwrap(), variable) {
                Ok(Some(proxy)) => proxy.0.uri().to_string(),
                Ok(None) => "direct".into(),
                Err(_) => "refused".into(),
            };
            assert_eq!(chosen, expected, "{server} with {variables}");
        }
    }

    #[test]
    fn only_loopback_addresses_and_localhost_are_on_loopback() {
        for (url, expected) in [
            ("https://127.0.0.1:6443", true),
            ("https://127.8.9.1", true),
            ("https://[::1]:6443", true),
            ("https://[::ffff:127.0.0.1]", true),
            ("https://LocalHost:1/prefix", true),
            ("https://0.0.0.0:6443", false),
            ("https://192.0.2.1", false),
            ("https://localhost.invalid", false),
            ("https://127.0.0.1.invalid", false),
            ("https://127.0.0.1@cluster.invalid", false),
            ("/no/host", false),
        ] {
            assert_eq!(is_loopback(&url.parse().unwrap()), expected, "{url}");
        }
    }
}
