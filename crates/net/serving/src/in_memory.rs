//! A server as the clients on its own thread reach it, with no socket, TLS or framing in between.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::Full;
use http_body_util::combinators::UnsyncBoxBody;
use rustls::pki_types::CertificateDer;

/// The body of an answer in memory.
pub type InMemoryBody = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

/// Answers one client's requests. `None` stands for a broken connection.
pub type InMemoryConnection = Arc<
    dyn Fn(Request<Full<Bytes>>) -> BoxFuture<'static, Option<Response<InMemoryBody>>>
        + Send
        + Sync,
>;

/// Takes a client's certificates. No handshake proves that it has their key, so this must never leave the process.
pub type InMemoryServer = Arc<dyn Fn(&[CertificateDer]) -> InMemoryConnection + Send + Sync>;
