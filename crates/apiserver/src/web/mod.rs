//! The HTTP side of a request: URLs, media types and replies.

pub(crate) mod media;
pub(crate) mod query;
pub(crate) mod readable;
pub(crate) mod relay;
pub(crate) mod reply;
pub(crate) mod route;

use bytes::Bytes;
use http::HeaderName;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use skiff_meta::Status;

const MAX_BODY_BYTES: usize = 3 * 1024 * 1024;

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
        self.parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

pub(crate) async fn read_body(mut body: Incoming) -> Result<Bytes, Status> {
    match Limited::new(&mut body, MAX_BODY_BYTES).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            // A client that is still sending would see a reset connection, not this answer.
            let mut rest = Limited::new(body, 4 * MAX_BODY_BYTES);
            while let Some(Ok(_)) = rest.frame().await {}
            Err(Status::too_large(format!("limit is {MAX_BODY_BYTES}")))
        }
        Err(error) => Err(Status::bad_request(format!("cannot read the request body: {error}"))),
    }
}
