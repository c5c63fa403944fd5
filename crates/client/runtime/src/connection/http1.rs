//! Requests to a server that does not speak HTTP/2, each on a connection of its own that is kept for the next.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::PROXY_AUTHORIZATION;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tower::BoxError;

use crate::ApiError;
use crate::connection::dialer::{Dialer, Socket};
use crate::connection::transport::{Spawner, root_cause};

pub(crate) struct Http1 {
    client: Client<Connector, Full<Bytes>>,
    dialer: Arc<Dialer>,
}

impl Http1 {
    pub(crate) fn new(dialer: Arc<Dialer>, spawner: Spawner) -> Self {
        let client = Client::builder(spawner)
            .pool_timer(TokioTimer::new())
            .build(Connector(dialer.clone()));
        Self { client, dialer }
    }

    pub(crate) async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, ApiError> {
        if let Some(password) = self.dialer.forwarding_password() {
            request
                .headers_mut()
                .insert(PROXY_AUTHORIZATION, password.clone());
        }
        self.client
            .request(request)
            .await
            .map_err(|error| match error.is_connect() {
                true => ApiError::Unreachable(format!(
                    "{}: {}",
                    self.dialer.address(),
                    root_cause(&error)
                )),
                false => ApiError::Interrupted(root_cause(&error)),
            })
    }
}

#[derive(Clone)]
struct Connector(Arc<Dialer>);

impl tower::Service<Uri> for Connector {
    type Response = TokioIo<Dialled>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let dialer = self.0.clone();
        Box::pin(async move {
            Ok(TokioIo::new(Dialled {
                socket: dialer.dial().await?,
                is_forwarded: dialer.is_forwarded(),
            }))
        })
    }
}

/// A socket that tells hyper how to write requests on it.
struct Dialled {
    socket: Socket,
    is_forwarded: bool,
}

impl Connection for Dialled {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_forwarded);
        // Another server behind the same address may offer it.
        if self.socket.is_http2 {
            connected.negotiated_h2()
        } else {
            connected
        }
    }
}

impl AsyncRead for Dialled {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket.io).poll_read(context, buffer)
    }
}

impl AsyncWrite for Dialled {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket.io).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket.io).poll_shutdown(context)
    }
}
