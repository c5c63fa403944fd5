//! The HTTP side of a request: URLs, media types and replies.

mod body;
pub(crate) mod gzip;
pub(crate) mod media;
pub(crate) mod query;
pub(crate) mod readable;
pub(crate) mod relay;
pub(crate) mod reply;
mod request;
mod request_info;
pub(crate) mod websocket;

pub(crate) use self::body::{Incoming, RequestBody};
pub(crate) use self::request::{AUDIT_ID, Request};
pub(crate) use self::request_info::{RequestInfo, Verb};
