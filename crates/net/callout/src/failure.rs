//! Why a call failed, in the words of Go and client-go. Tools look for them to decide whether to try again.

use std::error::Error as StdError;
use std::io;

use bytes::Bytes;
use http::Response;
use http::header::CONTENT_TYPE;
use skiff_schema::{Findings, json};

const MAX_QUOTED_BYTES: usize = 2048;

pub(crate) fn dial(host: &str, port: u16, error: &io::Error) -> String {
    let text = error.to_string().to_lowercase();
    match text.split_once(" (os error") {
        Some((why, _)) => format!("dial tcp {host}:{port}: connect: {why}"),
        // Only the resolver fails without an error number.
        None => format!("dial tcp: lookup {host}: no such host ({text})"),
    }
}

pub(crate) fn cause(error: &(dyn StdError + 'static)) -> String {
    let tls = error
        .downcast_ref::<io::Error>()
        .and_then(|error| error.get_ref()?.downcast_ref());
    if let Some(rustls::Error::Other(why)) = tls {
        return format!("tls: failed to verify certificate: {why}");
    }
    if error
        .downcast_ref()
        .is_some_and(hyper::Error::is_incomplete_message)
    {
        return format!("EOF ({error})");
    }

    error
        .source()
        .map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}

/// What an answer that is no success says: the message of its `Status`, or a phrase for its code.
pub(crate) fn refusal(response: &Response<Bytes>) -> String {
    let status = json::parse(response.body(), &mut Findings::default()).unwrap_or_default();
    if let Some(message) = status["message"]
        .as_str()
        .filter(|_| status["kind"] == "Status")
    {
        return message[..message.floor_char_boundary(MAX_QUOTED_BYTES)].into();
    }

    let is_text = response
        .headers()
        .get(CONTENT_TYPE)
        .is_none_or(|media| media.as_bytes().starts_with(b"text/"));
    let start = &response.body()[..response.body().len().min(MAX_QUOTED_BYTES)];
    let text = if is_text {
        String::from_utf8_lossy(start)
    } else {
        "unknown".into()
    };

    match response.status().as_u16() {
        400 => "the server rejected our request for an unknown reason".into(),
        401 => "the server has asked for the client to provide credentials".into(),
        403 => text.trim().into(),
        404 => "the server could not find the requested resource".into(),
        405 => "the server does not allow this method on the requested resource".into(),
        409 => "the server reported a conflict".into(),
        422 => "the server rejected our request due to an error in our request".into(),
        429 => {
            "the server has received too many requests and has asked us to try again later".into()
        }
        503 => "the server is currently unable to handle the request".into(),
        504 => "the server was unable to return a response in the time allotted".into(),
        500.. => format!(
            "an error on the server ({:?}) has prevented the request from succeeding",
            text.trim()
        ),
        code => format!("the server responded with the status code {code}"),
    }
}
