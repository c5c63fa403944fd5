//! The port of the controller, the scheduler or the kubelet: health, metrics and a node's routes.

mod guard;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use skiff_auth::PeerIdentity;
use skiff_runtime::Connection;
use skiff_serving::{Certificate, Listener, Stop};
use tokio_util::sync::CancellationToken;

use crate::guard::Guard;

const PATIENCE: Duration = Duration::from_secs(5);

/// An answer, whose body may be a stream.
pub type Response = http::Response<UnsyncBoxBody<Bytes, std::io::Error>>;

/// Where a port listens, and whom it lets in.
#[derive(Clone)]
pub struct Config {
    /// Port 0 takes any free one.
    pub bind: SocketAddr,
    /// Its own certificate.
    pub certificate: Certificate,
    /// The authorities whose client certificates authenticate.
    pub client_ca_pem: Option<Vec<u8>>,
    /// Where bearer tokens are reviewed.
    pub authentication: Connection,
    /// Where access is reviewed.
    pub authorization: Connection,
    /// The paths that anybody may read; a final `*` stands for any rest. A node's routes are never among them.
    pub open_paths: Vec<String>,
}

impl std::fmt::Debug for Config {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Config")
            .field("bind", &self.bind)
            .finish_non_exhaustive()
    }
}

/// Why a port cannot be opened, in one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The address or the certificate is unusable.
    #[error(transparent)]
    Serving(#[from] skiff_serving::Error),
    /// The clients' authority is unusable.
    #[error(transparent)]
    Authentication(#[from] skiff_auth::ConfigError),
}

/// What a kubelet serves beside health and metrics.
pub trait Routes: Send + Sync + 'static {
    /// For a path of its own: the node, and the subresource of it, that the caller must have access to.
    /// An empty name stands for all nodes.
    fn guarded_as(&self, path: &str) -> Option<(&str, &'static str)>;

    /// Answers an authorized request for such a path.
    fn serve(&self, request: Request<Incoming>) -> impl Future<Output = Response> + Send;
}

/// No routes.
impl Routes for () {
    fn guarded_as(&self, _: &str) -> Option<(&str, &'static str)> {
        None
    }

    async fn serve(&self, _: Request<Incoming>) -> Response {
        not_found()
    }
}

/// A bound port.
pub struct Port {
    listener: Listener,
    guard: Guard,
}

struct Served<R> {
    guard: Guard,
    routes: R,
    own: Connection,
    stopping: CancellationToken,
}

impl Port {
    /// Callers wait until it serves.
    pub async fn bind(config: Config) -> Result<Self, Error> {
        let guard = Guard::new(&config)?;
        let listener = Listener::bind(
            config.bind,
            config.certificate,
            guard.authenticator.client_verifier(),
        )
        .await?;
        Ok(Self { listener, guard })
    }

    /// With the port that was taken.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Serves until it is dropped. It is ready while `own` reaches the apiserver and `stopping` is not cancelled.
    pub async fn serve(self, routes: impl Routes, own: Connection, stopping: CancellationToken) {
        let served = Arc::new(Served {
            guard: self.guard,
            routes,
            own: own.unthrottled(),
            stopping,
        });
        let never = Stop {
            token: CancellationToken::new(),
            patience: Duration::ZERO,
        };
        let serving = self.listener.serve(never, move |chain, _| {
            let peer = served.guard.authenticator.connection(chain);
            let served = served.clone();
            move |request| served.clone().answer(peer.clone(), request)
        });
        serving.await;
    }
}

impl<R: Routes> Served<R> {
    async fn answer(self: Arc<Self>, peer: PeerIdentity, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let of_node = self.routes.guarded_as(head.uri.path());
        match tokio::time::timeout(PATIENCE, self.guard.refusal(&peer, &head, of_node)).await {
            Ok(Ok(None)) => {}
            Ok(Ok(Some(code))) => return text(code, code.canonical_reason().unwrap_or_default()),
            Ok(Err(_)) | Err(_) => {
                return text(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the apiserver did not review this request",
                );
            }
        }
        match head.uri.path() {
            _ if of_node.is_some() => self.routes.serve(Request::from_parts(head, body)).await,
            _ if !head.method.is_safe() => {
                text(StatusCode::METHOD_NOT_ALLOWED, "Method Not Allowed")
            }
            "/healthz" | "/livez" => text(StatusCode::OK, "ok"),
            "/readyz" if self.stopping.is_cancelled() => {
                text(StatusCode::INTERNAL_SERVER_ERROR, "[-]shutdown failed")
            }
            "/readyz" => match tokio::time::timeout(PATIENCE, self.own.ping()).await {
                Ok(Ok(())) => text(StatusCode::OK, "ok"),
                _ => text(StatusCode::INTERNAL_SERVER_ERROR, "[-]apiserver failed"),
            },
            "/metrics" => document(skiff_metrics::CONTENT_TYPE, self.own.metrics().render()),
            _ => not_found(),
        }
    }
}

/// A successful answer.
pub fn document(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(
        Full::new(body.into())
            .map_err(|never| match never {})
            .boxed_unsync(),
    );
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// An answer in words.
pub fn text(code: StatusCode, body: impl Into<String>) -> Response {
    let mut response = document("text/plain; charset=utf-8", body.into());
    *response.status_mut() = code;
    response
}

/// The answer for a path that is not served.
pub fn not_found() -> Response {
    text(StatusCode::NOT_FOUND, "404 page not found")
}
