//! Multiplexes requests over as few HTTP/2 connections as will do.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::rt::Executor;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::ApiError;

/// The least that HTTP/2 servers allow by custom. Staying under it keeps requests from queueing behind watches.
const MAX_STREAMS: usize = 100;
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// Requests that come this soon after a failed dial share its error.
const REDIAL_PAUSE: Duration = Duration::from_millis(20);
/// A shorter outage, such as a restart, is not worth a log line.
const QUIET_OUTAGE: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 1 << 30;

pub(crate) struct Transport {
    host: String,
    port: u16,
    server_name: ServerName<'static>,
    tls: TlsConnector,
    pool: Mutex<Pool>,
    spawner: Spawner,
    _end_tasks: DropGuard,
}

#[derive(Default)]
struct Pool {
    links: Vec<Link>,
    outage: Option<Outage>,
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
    /// `None` unless `server` is an `https://` address with a usable name.
    pub(crate) fn new(server: &Uri, server_name: Option<&str>, mut tls: rustls::ClientConfig) -> Option<Self> {
        let host = server.host().filter(|_| server.scheme_str() == Some("https"))?.trim_matches(['[', ']']);
        tls.alpn_protocols = vec![b"h2".to_vec()];
        let dropped = CancellationToken::new();
        Some(Self {
            host: host.to_owned(),
            port: server.port_u16().unwrap_or(443),
            server_name: server_name.unwrap_or(host).to_owned().try_into().ok()?,
            tls: Arc::new(tls).into(),
            pool: Mutex::default(),
            spawner: Spawner(dropped.clone()),
            _end_tasks: dropped.drop_guard(),
        })
    }

    pub(crate) async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Body>, ApiError> {
        let Link { mut sender, streams } = self.link().await?;
        match sender.try_send_request(request).await {
            Ok(response) => Ok(response.map(|incoming| Body { incoming, _stream: streams })),
            Err(error) if error.message().is_some() => Err(ApiError::Unreachable(error.into_error().to_string())),
            Err(error) => Err(ApiError::Interrupted(error.into_error().to_string())),
        }
    }

    async fn link(&self) -> Result<Link, ApiError> {
        let mut pool = self.pool.lock().await;
        pool.links.retain(|link| !link.sender.is_closed());
        let has_room = |link: &&Link| Arc::strong_count(&link.streams) <= MAX_STREAMS;
        if let Some(link) = pool.links.iter().find(has_room) {
            return Ok(link.clone());
        }
        if let Some(outage) = pool.outage.as_ref().filter(|outage| outage.last_dial.elapsed() < REDIAL_PAUSE) {
            return Err(ApiError::Unreachable(outage.cause.clone()));
        }
        match tokio::time::timeout(DIAL_TIMEOUT, self.dial()).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(link) => {
                if pool.outage.take().is_some_and(|outage| outage.logged) {
                    tracing::info!("reached the apiserver at {}:{}", self.host, self.port);
                }
                pool.links.push(link.clone());
                Ok(link)
            }
            Err(error) => {
                let (now, cause) = (Instant::now(), format!("{}:{}: {error}", self.host, self.port));
                let (since, was_logged) = pool.outage.take().map_or((now, false), |old| (old.since, old.logged));
                let logged = now - since >= QUIET_OUTAGE;
                if logged && !was_logged {
                    tracing::warn!("cannot reach the apiserver at {cause}; still trying");
                }
                pool.outage = Some(Outage { since, last_dial: now, cause: cause.clone(), logged });
                Err(ApiError::Unreachable(cause))
            }
        }
    }

    async fn dial(&self) -> io::Result<Link> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        let socket = self.tls.connect(self.server_name.clone(), socket).await?;
        if socket.get_ref().1.alpn_protocol() != Some(b"h2") {
            return Err(io::Error::other("the server does not offer HTTP/2"));
        }
        let mut builder = Builder::new(self.spawner.clone());
        builder.timer(TokioTimer::new()).keep_alive_interval(Duration::from_secs(30));
        let (sender, connection) = builder.handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
        self.spawner.execute(connection);
        Ok(Link { sender, streams: Arc::default() })
    }
}

/// The body of an answer, which occupies a stream until it is dropped.
pub struct Body {
    incoming: Incoming,
    _stream: Arc<()>,
}

impl Body {
    /// The next piece; `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, ApiError> {
        while let Some(frame) = self.incoming.frame().await {
            if let Ok(data) = frame.map_err(|error| ApiError::Interrupted(error.to_string()))?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// The rest, up to 1 GiB.
    pub async fn read_all(mut self) -> Result<Vec<u8>, ApiError> {
        let mut all = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            all.extend_from_slice(&chunk);
            if all.len() > MAX_ANSWER_BYTES {
                return Err(ApiError::Malformed("the answer is larger than 1 GiB".into()));
            }
        }
        Ok(all)
    }
}

/// Runs hyper's tasks for no longer than the transport lives.
#[derive(Clone)]
struct Spawner(CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for Spawner {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}
