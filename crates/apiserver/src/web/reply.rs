//! Builds responses. This is the one place where a `Status` becomes one.

use std::collections::HashSet;

use bytes::Bytes;
use futures::stream::{BoxStream, Stream, StreamExt};
use http::header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH, RETRY_AFTER, VARY, WARNING};
use http::{HeaderValue, StatusCode};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::Frame;
use skiff_meta::Status;
use skiff_schema::{Type, json, protobuf};
use skiff_value::Value;

use super::media::{self, Encoding, Shape};
use super::readable::{Indenter, to_yaml};
use super::{Request, reply};

/// If a reply's warnings have more characters than this, each is cut short, and those that still do not fit are dropped.
const MAX_WARNING_CHARS: usize = 4096;
const CUT_WARNING_CHARS: usize = 256;

type Frames = BoxStream<'static, Result<Frame<Bytes>, BrokenOff>>;
type Body = Either<Full<Bytes>, StreamBody<Frames>>;
pub(crate) type Response = http::Response<Body>;

/// Ends a body so that its client sees that it is not whole: the stream is reset, or the connection closed.
#[derive(Debug, thiserror::Error)]
#[error("the answer broke off")]
pub(crate) struct BrokenOff;

pub(crate) fn bytes(code: u16, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    with_status(code, content_type, Either::Left(Full::new(body.into())))
}

pub(crate) fn stream(
    content_type: &'static str,
    chunks: impl Stream<Item: Into<Bytes>> + Send + 'static,
) -> Response {
    with_status(200, content_type, streamed(chunks.map(Into::into)))
}

pub(crate) fn streamed(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Body {
    try_streamed(chunks.map(Ok::<_, BrokenOff>))
}

/// The body breaks off at the first error.
pub(crate) fn try_streamed<E>(
    chunks: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
) -> Body {
    Either::Right(StreamBody::new(
        chunks
            .map(|chunk| chunk.map(Frame::data).map_err(|_| BrokenOff))
            .boxed(),
    ))
}

pub(crate) fn text(code: u16, body: impl Into<Bytes>) -> Response {
    bytes(code, "text/plain; charset=utf-8", body)
}

fn with_status<B>(code: u16, content_type: &'static str, body: B) -> http::Response<B> {
    let mut response = http::Response::new(body);
    response.headers_mut().reserve(8);
    *response.status_mut() =
        StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// A value of a known type.
pub(crate) fn value(code: u16, encoding: Encoding, value: &Value, ty: &Type) -> Response {
    let mut body = Vec::new();
    match encoding {
        Encoding::Protobuf => protobuf::write(value, ty, &mut body),
        _ => json::write(value, ty, &mut body),
    }
    encoded(code, encoding, body)
}

/// `body` is protobuf if that is the encoding, else compact JSON.
pub(crate) fn encoded(code: u16, encoding: Encoding, mut body: Vec<u8>) -> Response {
    match encoding {
        Encoding::Protobuf => {}
        Encoding::Json => body.push(b'\n'),
        Encoding::Pretty => body = Indenter::default().indent(&body),
        Encoding::Yaml => match to_yaml(&body) {
            Some(text) => body = text.into(),
            None => return no_yaml(),
        },
    }
    bytes(code, encoding.content_type(), body)
}

pub(crate) fn no_yaml() -> Response {
    text(500, "the reply cannot be written as YAML\n")
}

pub(crate) fn failure(status: &Status, request: &Request) -> Response {
    let offered = |format: &media::Format| format.shape != Shape::AggregatedDiscovery;
    let encoding = media::negotiate(request, offered)
        .unwrap_or_default()
        .encoding;
    let mut response = value(
        status.code,
        encoding,
        &status.to_value(),
        meta_type("Status"),
    );

    if let Some(seconds) = status
        .details
        .as_ref()
        .and_then(|details| details.retry_after_seconds)
    {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

/// A document with an entity tag, or 304 if the client has it.
pub(crate) fn tagged(
    request: &Request,
    content_type: &'static str,
    hash: &str,
    body: Bytes,
) -> Response {
    let tag = format!("\"{hash}\"");
    let mut response = if request.header(IF_NONE_MATCH) == tag {
        bytes(304, content_type, "")
    } else {
        bytes(200, content_type, body)
    };

    response
        .headers_mut()
        .extend(HeaderValue::from_str(&tag).ok().map(|tag| (ETAG, tag)));
    response
        .headers_mut()
        .insert(VARY, HeaderValue::from_static("Accept"));
    response
}

pub(crate) fn no_such_path() -> Status {
    generic(
        404,
        "NotFound",
        "the server could not find the requested resource",
    )
}

pub(crate) fn method_not_allowed() -> Status {
    generic(
        405,
        "MethodNotAllowed",
        "the server does not allow this method on the requested resource",
    )
}

fn generic(code: u16, reason: &str, message: &str) -> Status {
    Status {
        details: Some(Box::default()),
        ..Status::new(code, reason, message)
    }
}

/// One of the `meta.k8s.io` types.
pub(crate) fn meta_type(name: &str) -> &'static Type {
    skiff_schema::builtin(&["meta.v1.", name].concat()).expect("the facts table has the meta types")
}

pub(crate) fn add_warnings(response: &mut Response, warnings: &[String]) {
    let mut seen = HashSet::new();
    let fits_a_header = |warning: &str| !warning.is_empty() && !warning.contains(char::is_control);
    let warnings: Vec<_> = warnings
        .iter()
        .filter(|warning| fits_a_header(warning) && seen.insert(*warning))
        .collect();
    let total: usize = warnings.iter().map(|warning| warning.chars().count()).sum();
    let limit = if total > MAX_WARNING_CHARS {
        CUT_WARNING_CHARS
    } else {
        total
    };

    let mut written = 0;
    for warning in warnings {
        if written >= MAX_WARNING_CHARS {
            break;
        }
        let text: String = warning.chars().take(limit).collect();
        written += text.chars().count();

        let quoted = text.replace('\\', "\\\\").replace('"', "\\\"");
        if let Ok(header) = HeaderValue::from_bytes(format!("299 - \"{quoted}\"").as_bytes()) {
            response.headers_mut().append(WARNING, header);
        }
    }
}

pub(crate) fn not_found() -> Response {
    reply::text(404, "404 page not found\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(warnings: &[String]) -> Vec<String> {
        let mut response = text(200, "");
        add_warnings(&mut response, warnings);
        response
            .headers()
            .get_all(WARNING)
            .iter()
            .map(|it| String::from_utf8_lossy(it.as_bytes()).into())
            .collect()
    }

    #[test]
    fn warnings_are_quoted_text_and_come_once() {
        let warnings = ["a \"b\"", "a \"b\"", "c\r\nX: y", ""].map(String::from);
        assert_eq!(headers(&warnings), [r#"299 - "a \"b\"""#]);
    }

    #[test]
    fn warnings_are_cut_only_when_there_is_too_much_of_them() {
        let cases: [(&[usize], &[usize]); 3] = [
            (&[4000, 96], &[4000, 96]),
            (&[4000, 97], &[256, 97]),
            (&[300; 40], &[256; 16]),
        ];

        for (sent, kept) in cases {
            let warning = |(number, length): (usize, &usize)| {
                format!("{number:02}{}", "é".repeat(length - 2))
            };
            let warnings: Vec<_> = sent.iter().enumerate().map(warning).collect();
            let lengths: Vec<_> = headers(&warnings)
                .iter()
                .map(|it| it.chars().count() - r#"299 - """#.len())
                .collect();
            assert_eq!(lengths, kept);
        }
    }
}
