//! Multiplexes requests over as few HTTP/2 connections as will do, or falls back on HTTP/1.1.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::rt::Executor;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use skiff_serving::{InMemoryBody, InMemoryConnection};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tower::BoxError;

use crate::connection::credential::Certificate;
use crate::connection::dialer::Dialer;
use crate::connection::http1::Http1;
use crate::{ApiError, ClientConfig, ConnectError};

/// The least that HTTP/2 servers allow by custom. Staying under it keeps requests from queueing behind watches.
const MAX_STREAMS: usize = 100;
/// Requests that come this soon after a failed dial share its error.
const REDIAL_PAUSE: Duration = Duration::from_millis(20);
/// A shorter outage, such as a restart, is not worth a log line.
const QUIET_OUTAGE: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 1 << 30;

pub(crate) struct Transport {
    config: Arc<ClientConfig>,
    in_memory: Option<InMemoryConnection>,
    pool: Mutex<Pool>,
    spawner: Spawner,
    _end_tasks: DropGuard,
}

/// The connections that show one client certificate.
struct Pool {
    certificate: Option<Arc<Certificate>>,
    dialer: Arc<Dialer>,
    links: Vec<Link>,
    /// Once the server is known to lack HTTP/2.
    http1: Option<Arc<Http1>>,
    outage: Option<Outage>,
}

enum Route {
    Http2(Link),
    Http1(Arc<Http1>),
}

#[derive(Clone)]
struct Link {
    sender: SendRequest<Full<Bytes>>,
    /// Each open stream holds a clone, so the reference count tells the load.
    streams: Arc<()>,
}

struct Outage {
    since: Instant,
    last_dial: Instant,
    cause: String,
    logged: bool,
}

impl Transport {
    pub(crate) fn new(
        config: Arc<ClientConfig>,
        certificate: Option<Arc<Certificate>>,
    ) -> Result<Self, ConnectError> {
        let dropped = CancellationToken::new();
        let in_memory = config.in_memory.as_ref().map(|connect| {
            let pem = certificate.as_ref().map_or(&[][..], |it| &it.chain_pem);
            connect(&Vec::from_iter(
                CertificateDer::pem_slice_iter(pem).flatten(),
            ))
        });

        Ok(Self {
            in_memory,
            pool: Pool::new(&config, certificate)?.into(),
            config,
            spawner: Spawner(dropped.clone()),
            _end_tasks: dropped.drop_guard(),
        })
    }

    pub(crate) async fn send(
        &self,
        request: Request<Full<Bytes>>,
        certificate: &Option<Arc<Certificate>>,
    ) -> Result<Response<Body>, ApiError> {
        if let Some(call) = &self.in_memory {
            let response = call(request).await;
            let response =
                response.ok_or_else(|| ApiError::Interrupted("the server hung up".into()))?;
            return Ok(response.map(|body| Body {
                incoming: Either::Right(body),
                _stream: None,
            }));
        }

        let Link {
            mut sender,
            streams,
        } = match self.route(certificate).await? {
            Route::Http2(link) => link,
            Route::Http1(http1) => {
                return Ok(Box::pin(http1.send(request)).await?.map(|incoming| Body {
                    incoming: Either::Left(incoming),
                    _stream: None,
                }));
            }
        };

        match sender.try_send_request(request).await {
            Ok(response) => Ok(response.map(|incoming| Body {
                incoming: Either::Left(incoming),
                _stream: Some(streams),
            })),
            Err(error) if error.message().is_some() => {
                Err(ApiError::Unreachable(root_cause(&error.into_error())))
            }
            Err(error) => Err(ApiError::Interrupted(root_cause(&error.into_error()))),
        }
    }

    async fn route(&self, certificate: &Option<Arc<Certificate>>) -> Result<Route, ApiError> {
        let mut pool = self.pool.lock().await;
        // A plugin has renewed it, and a connection cannot change the one that it has shown.
        if pool.certificate.as_ref().map(Arc::as_ptr) != certificate.as_ref().map(Arc::as_ptr) {
            let renewed = Pool::new(&self.config, certificate.clone());
            *pool = renewed.map_err(|why| ApiError::Credentials(why.to_string()))?;
        }

        if let Some(http1) = &pool.http1 {
            return Ok(Route::Http1(http1.clone()));
        }

        pool.links.retain(|link| !link.sender.is_closed());
        let has_room = |link: &&Link| Arc::strong_count(&link.streams) <= MAX_STREAMS;
        if let Some(link) = pool.links.iter().find(has_room) {
            return Ok(Route::Http2(link.clone()));
        }

        if let Some(outage) = pool
            .outage
            .as_ref()
            .filter(|outage| outage.last_dial.elapsed() < REDIAL_PAUSE)
        {
            return Err(ApiError::Unreachable(outage.cause.clone()));
        }

        // Boxed, so that the many requests that do not dial carry no state of a handshake.
        match Box::pin(pool.dial(&self.spawner)).await {
            Ok(route) => {
                if pool.outage.take().is_some_and(|outage| outage.logged) {
                    tracing::info!("reached the apiserver at {}", pool.dialer.address());
                }
                Ok(route)
            }
            Err(error) => Err(pool.note_outage(&root_cause(&*error))),
        }
    }
}

impl Pool {
    fn new(
        config: &ClientConfig,
        certificate: Option<Arc<Certificate>>,
    ) -> Result<Self, ConnectError> {
        let dialer = Arc::new(Dialer::new(config, certificate.as_deref())?);
        Ok(Self {
            certificate,
            dialer,
            links: Vec::new(),
            http1: None,
            outage: None,
        })
    }

    async fn dial(&mut self, spawner: &Spawner) -> Result<Route, BoxError> {
        let socket = if self.dialer.may_find_http2() {
            Some(self.dialer.dial().await?)
        } else {
            None
        };
        let Some(socket) = socket.filter(|socket| socket.is_http2) else {
            let http1 = Arc::new(Http1::new(self.dialer.clone(), spawner.clone()));
            return Ok(Route::Http1(self.http1.insert(http1).clone()));
        };

        let mut builder = Builder::new(spawner.clone());
        builder
            .timer(TokioTimer::new())
            .keep_alive_interval(Duration::from_secs(30));
        let (sender, connection) = builder.handshake(TokioIo::new(socket.io)).await?;
        spawner.execute(connection);

        let link = Link {
            sender,
            streams: Arc::default(),
        };
        self.links.push(link.clone());
        Ok(Route::Http2(link))
    }

    fn note_outage(&mut self, error: &str) -> ApiError {
        let now = Instant::now();
        let cause = format!("{}: {error}", self.dialer.address());
        let (since, was_logged) = self
            .outage
            .take()
            .map_or((now, false), |old| (old.since, old.logged));

        let logged = now - since >= QUIET_OUTAGE;
        if logged && !was_logged {
            tracing::warn!("cannot reach the apiserver at {cause}; still trying");
        }
        self.outage = Some(Outage {
            since,
            last_dial: now,
            cause: cause.clone(),
            logged,
        });
        ApiError::Unreachable(cause)
    }
}

/// hyper's own errors say little more than "connect error".
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}

/// The body of an answer, which occupies a stream until it is dropped.
pub struct Body {
    incoming: Either<Incoming, InMemoryBody>,
    /// Counts against an HTTP/2 connection.
    _stream: Option<Arc<()>>,
}

impl Body {
    /// The next piece; `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, ApiError> {
        while let Some(frame) = self.incoming.frame().await {
            if let Ok(data) = frame
                .map_err(|error| ApiError::Interrupted(error.to_string()))?
                .into_data()
            {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// The rest, up to 1 GiB.
    pub async fn read_all(mut self) -> Result<Vec<u8>, ApiError> {
        let mut all = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if all.is_empty() {
                all = chunk.into();
            } else {
                all.extend_from_slice(&chunk);
            }
            if all.len() > MAX_ANSWER_BYTES {
                return Err(ApiError::Malformed(
                    "the answer is larger than 1 GiB".into(),
                ));
            }
        }
        Ok(all)
    }
}

/// Runs hyper's tasks for no longer than the transport lives.
#[derive(Clone)]
pub(crate) struct Spawner(CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for Spawner {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}
