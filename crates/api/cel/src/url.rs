//! Parses URLs, which are absolute or an absolute path.

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Url {
    pub(crate) scheme: String,
    pub(crate) host: String,
    pub(crate) path: String,
    pub(crate) query: String,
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

pub(crate) fn host_and_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .unwrap_or((host, ""))
}
