//! HTTP/1.1 without TLS, for the small servers that listen on loopback.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub(crate) type Answer = Pin<Box<dyn Future<Output = Response<Bytes>> + Send>>;

/// Answers each request by its head, until it is dropped.
pub(crate) async fn serve(
    listener: TcpListener,
    handler: Arc<dyn Fn(Parts) -> Answer + Send + Sync>,
) {
    let service = service_fn(move |request: Request<_>| {
        let answer = handler(request.into_parts().0);
        async { Ok::<_, Infallible>(answer.await.map(Full::new)) }
    });

    let mut connections = JoinSet::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Usually out of file descriptors: give other connections time to close.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };

        while connections.try_join_next().is_some() {}
        connections.spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(socket), service.clone()),
        );
    }
}
