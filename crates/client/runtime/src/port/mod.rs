//! The port of the controller, the scheduler or the kubelet: health, metrics and a node's routes.

mod guard;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use rustls::server::NoClientAuth;
use rustls::server::danger::ClientCertVerifier;
use skiff_identity::{ClientCa, ClientCaError, ClientCertificate};
use skiff_serving::{Certificate, Listener, Stop};
use tokio_util::sync::CancellationToken;

use self::guard::Guard;
use crate::Connection;

/// How long the apiserver may take over a review or a readiness check.
const APISERVER_TIMEOUT: Duration = Duration::from_secs(5);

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
    Authentication(#[from] ClientCaError),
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
    client_ca: Option<Arc<ClientCa>>,
    guard: Guard,
}

struct Handler<R> {
    guard: Guard,
    routes: R,
    own: Connection,
    stopping: CancellationToken,
}

impl Port {
    /// Callers wait until it serves.
    pub fn bind(config: Config) -> BoxFuture<'static, Result<Self, Error>> {
        Box::pin(async move {
            let client_ca = config.client_ca_pem.as_deref().map(ClientCa::new);
            let client_ca = client_ca.transpose()?.map(Arc::new);
            let verifier: Arc<dyn ClientCertVerifier> = match &client_ca {
                Some(client_ca) => client_ca.clone(),
                None => Arc::new(NoClientAuth),
            };

            let guard = Guard::new(
                &config.authentication,
                &config.authorization,
                config.open_paths,
            );
            let listener = Listener::bind(config.bind, config.certificate, verifier).await?;
            Ok(Self {
                listener,
                client_ca,
                guard,
            })
        })
    }

    /// With the port that was taken.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Serves until it is dropped. It is ready while `own` reaches the apiserver and `stopping` is not cancelled.
    pub fn serve(
        self,
        routes: impl Routes,
        own: Connection,
        stopping: CancellationToken,
    ) -> BoxFuture<'static, ()> {
        let handler = Arc::new(Handler {
            guard: self.guard,
            routes,
            own: own.unthrottled(),
            stopping,
        });
        let answer = move |peer, request| handler.clone().answer(peer, request).boxed();
        listen(self.listener, self.client_ca, Arc::new(answer))
    }
}

type Answer =
    dyn Fn(ClientCertificate, Request<Incoming>) -> BoxFuture<'static, Response> + Send + Sync;

/// Not generic, because each type of handler would get an HTTP server of its own.
fn listen(
    listener: Listener,
    client_ca: Option<Arc<ClientCa>>,
    answer: Arc<Answer>,
) -> BoxFuture<'static, ()> {
    let never = Stop {
        token: CancellationToken::new(),
        timeout: Duration::ZERO,
    };

    Box::pin(listener.serve(never, move |chain, _| {
        let peer = client_ca
            .as_ref()
            .map(|client_ca| client_ca.identify(chain))
            .unwrap_or_default();
        let answer = answer.clone();
        move |request| answer(peer.clone(), request)
    }))
}

impl<R: Routes> Handler<R> {
    async fn answer(
        self: Arc<Self>,
        peer: ClientCertificate,
        request: Request<Incoming>,
    ) -> Response {
        let (parts, body) = request.into_parts();
        let of_node = self.routes.guarded_as(parts.uri.path());
        match tokio::time::timeout(
            APISERVER_TIMEOUT,
            self.guard.refusal(&peer, &parts, of_node),
        )
        .await
        {
            Ok(Ok(None)) => {}
            Ok(Ok(Some(code))) => return text(code, code.canonical_reason().unwrap_or_default()),
            Ok(Err(_)) | Err(_) => {
                return text(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the apiserver did not review this request",
                );
            }
        }

        match parts.uri.path() {
            _ if of_node.is_some() => self.routes.serve(Request::from_parts(parts, body)).await,
            _ if !parts.method.is_safe() => {
                text(StatusCode::METHOD_NOT_ALLOWED, "Method Not Allowed")
            }
            "/healthz" | "/livez" => text(StatusCode::OK, "ok"),
            "/readyz" if self.stopping.is_cancelled() => {
                text(StatusCode::INTERNAL_SERVER_ERROR, "[-]shutdown failed")
            }
            "/readyz" => match tokio::time::timeout(APISERVER_TIMEOUT, self.own.ping()).await {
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
