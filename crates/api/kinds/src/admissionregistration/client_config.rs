//! Where a webhook is reached: a URL or a Service.

use skiff_meta::names;

use crate::Cursor;

pub(crate) fn validate(config: Cursor) {
    match (config.get("url"), config.get("service")) {
        (url, service) if url.is_set() == service.is_set() => {
            config.required("exactly one of url or service is required")
        }
        (url, _) if url.is_set() => validate_url(url),
        (_, service) => validate_service(service),
    }
}

fn validate_service(service: Cursor) {
    // Kubernetes blames each of these two for the absence of the other.
    service
        .get("name")
        .placed(service.get("namespace"))
        .require();
    service
        .get("namespace")
        .placed(service.get("name"))
        .require();
    service.get("port").between(1, 65535);

    let path = service.get("path");
    match path.str().strip_prefix('/') {
        _ if matches!(path.str(), "" | "/") => {}
        None => path.invalid("must start with a '/'"),
        Some(rest) => {
            _ = rest
                .strip_suffix('/')
                .unwrap_or(rest)
                .split('/')
                .all(|segment| path.check_text(segment, names::dns_subdomain))
        }
    }
}

fn validate_url(url: Cursor) {
    const FORM: &str = "desired format: https://host[/path]";
    let Some(parts) = Url::parse(url.str()) else {
        return url.required(format_args!("url must be a valid URL; {FORM}"));
    };

    let flaws = [
        (
            !parts.scheme.eq_ignore_ascii_case("https"),
            "'https' is the only allowed URL scheme",
        ),
        (parts.host.is_empty(), "host must be specified"),
        (
            parts.has_user,
            "user information is not permitted in the URL",
        ),
        (
            !parts.fragment.is_empty(),
            "fragments are not permitted in the URL",
        ),
        (
            !parts.query.is_empty(),
            "query parameters are not permitted in the URL",
        ),
    ];
    // The value is left out, since it may hold a password.
    flaws
        .iter()
        .filter(|flaw| flaw.0)
        .for_each(|flaw| url.invalid_as("", format_args!("{}; {FORM}", flaw.1)));
}

struct Url<'a> {
    scheme: &'a str,
    has_user: bool,
    host: &'a str,
    query: &'a str,
    fragment: &'a str,
}

impl<'a> Url<'a> {
    /// Takes what Go's parser takes, which includes relative references and spaces in the path.
    fn parse(text: &'a str) -> Option<Self> {
        let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let is_scheme = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphabetic()) && consists_of(text, "+-.")
        };

        let (scheme, rest) = rest
            .split_once(':')
            .filter(|(scheme, _)| is_scheme(scheme))
            .unwrap_or(("", rest));
        let authority = rest
            .strip_prefix("//")
            .and_then(|rest| rest.split('/').next())
            .unwrap_or_default();
        let (user, host) = authority
            .rsplit_once('@')
            .map_or((None, authority), |(user, host)| (Some(user), host));

        let port = match host.strip_prefix('[') {
            Some(bracketed) => bracketed
                .rsplit_once(']')
                .and_then(|(_, port)| port.strip_prefix(':').or(port.is_empty().then_some("")))?,
            None => host.rsplit_once(':').map_or("", |(_, port)| port),
        };

        let is_escape = |after: &str| {
            after
                .get(..2)
                .is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        let well_formed = !text.contains(|c: char| c.is_ascii_control())
            && (!scheme.is_empty() || !rest.split('/').next()?.contains(':'))
            && [rest, fragment]
                .iter()
                .all(|part| part.split('%').skip(1).all(is_escape))
            && consists_of(user.unwrap_or_default(), "-._~!$&'()*+,;=:%@")
            && host
                .split(|c: char| !c.is_ascii())
                .all(|run| consists_of(run, "-._~!$&'()*+,;=:%[]<>\""))
            && port.bytes().all(|byte| byte.is_ascii_digit());
        well_formed.then_some(Self {
            scheme,
            has_user: user.is_some(),
            host,
            query,
            fragment,
        })
    }
}

fn consists_of(text: &str, punctuation: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
