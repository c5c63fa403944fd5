//! The HTTP side of a request: URLs, media types and replies.

mod body;
pub(crate) mod gzip;
pub(crate) mod media;
pub(crate) mod query;
pub(crate) mod readable;
pub(crate) mod relay;
pub(crate) mod reply;
pub(crate) mod route;
pub(crate) mod websocket;

use http::HeaderName;

pub(crate) use self::body::RequestBody;

/// A request without its body.
pub(crate) struct Head<'a> {
    pub(crate) parts: &'a http::request::Parts,
    /// Percent-decoded.
    pub(crate) path: &'a str,
    pub(crate) query: query::Query<'a>,
    pub(crate) audit_id: http::HeaderValue,
}

impl Head<'_> {
    /// Empty if it is missing or not text.
    pub(crate) fn header(&self, name: HeaderName) -> &str {
        self.parts
            .headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }
}
