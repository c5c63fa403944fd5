//! One server, and the connections that are kept open to it.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::Uri;
use http::header::HOST;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use skiff_clock::pipes::{self, Io};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::{Address, Credentials, Error, client_config, failure, urls};

/// Room for a patch that rewrites the largest object, in base64. A longer reply is a failed call.
const MAX_REPLY_BYTES: usize = 8 * 1024 * 1024;
/// Connections beyond these are closed after their call.
const MAX_IDLE_CONNECTIONS: usize = 32;

type Sender = SendRequest<Full<Bytes>>;

/// One URL.
pub struct Endpoint {
    pub(crate) url: Uri,
    /// The URL's own address. The certificate must name its host, whatever is dialled.
    pub(crate) address: Address,
    pub(crate) credentials: Arc<Credentials>,
    /// `None` for an `http://` URL.
    tls: Option<TlsConnector>,
    connect_timeout: Duration,
    idle: Mutex<Vec<(Address, Sender)>>,
}

impl Endpoint {
    /// Dials nothing yet.
    pub fn new(url: &str, credentials: &Credentials) -> Result<Self, Error> {
        let unusable =
            || Error::Configuration(format!("{url:?} is not an http:// or https:// URL"));
        let url = urls::parse(url).ok_or_else(unusable)?;
        let (tls, default_port) = match url.scheme_str() {
            Some("https") => (Some(Arc::new(client_config(credentials)?).into()), 443),
            Some("http") => (None, 80),
            _ => return Err(unusable()),
        };

        let address = (
            url.host()
                .ok_or_else(unusable)?
                .trim_matches(['[', ']'])
                .into(),
            url.port_u16().unwrap_or(default_port),
        );

        Ok(Self {
            url,
            address,
            credentials: Arc::new(credentials.clone()),
            tls,
            connect_timeout: Duration::MAX,
            idle: Mutex::default(),
        })
    }

    /// Another server, with the same scheme and credentials. Dials nothing yet.
    pub fn at(&self, address: Address, connect_timeout: Duration) -> Result<Self, Error> {
        let scheme = self.url.scheme_str().unwrap_or_default();
        let (host, port) = &address;
        let url = if host.contains(':') {
            format!("{scheme}://[{host}]:{port}")
        } else {
            format!("{scheme}://{host}:{port}")
        };
        let url = url
            .parse()
            .map_err(|_| Error::Configuration(format!("{host:?} is no host")))?;

        Ok(Self {
            url,
            address,
            credentials: self.credentials.clone(),
            tls: self.tls.clone(),
            connect_timeout,
            idle: Mutex::default(),
        })
    }

    /// Its host and port.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Sends a request, whose URI is a path, to `address`. Any answer is returned, with its body still to come.
    pub async fn forward(
        &self,
        request: http::Request<Bytes>,
        address: &Address,
    ) -> Result<http::Response<Incoming>, Error> {
        let mut request = self.addressed(request);
        // Only a request that never left is sent again, since it may be a write.
        while let Some(mut sender) = self.take_idle(address, Sender::is_ready) {
            match sender.try_send_request(request).await {
                Ok(response) => return Ok(self.keep(address, sender, response)),
                Err(mut error) => {
                    request = error
                        .take_message()
                        .ok_or_else(|| self.transport_error(&error.into_error()))?
                }
            }
        }

        let connected = tokio::time::timeout(self.connect_timeout, self.connect(address)).await;
        let connected = connected.map_err(|_| Error::Timeout(self.connect_timeout))?;
        let mut sender = connected.map_err(|error| self.transport_error(&*error))?;
        let response = sender
            .send_request(request)
            .await
            .map_err(|error| self.transport_error(&error))?;
        Ok(self.keep(address, sender, response))
    }

    fn addressed(&self, mut request: http::Request<Bytes>) -> http::Request<Full<Bytes>> {
        if let Some(host) = self
            .url
            .authority()
            .and_then(|authority| authority.as_str().parse().ok())
        {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        request.map(Full::new)
    }

    /// One request, and its whole answer.
    pub(crate) async fn exchange(
        &self,
        address: &Address,
        request: impl Fn() -> Result<http::Request<Bytes>, Error>,
    ) -> Result<http::Response<Bytes>, Error> {
        let request = || request().map(|request| self.addressed(request));
        let broken = |error: &(dyn StdError + 'static)| Error::Transport(failure::cause(error));

        // The server may have closed an idle connection just now, so a failure on one is not its last word.
        let mut answered = None;
        if let Some(mut sender) = self.take_idle(address, |_| true)
            && sender.ready().await.is_ok()
        {
            answered = sender
                .send_request(request()?)
                .await
                .ok()
                .map(|response| (sender, response));
        }

        let (sender, response) = match answered {
            Some(answered) => answered,
            None => {
                let mut sender = self
                    .connect(address)
                    .await
                    .map_err(|error| broken(&*error))?;
                let response = sender
                    .send_request(request()?)
                    .await
                    .map_err(|error| broken(&error))?;
                (sender, response)
            }
        };

        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES)
            .collect()
            .await
            .map_err(|error| broken(&*error))?;
        Ok(self.keep(
            address,
            sender,
            http::Response::from_parts(head, body.to_bytes()),
        ))
    }

    /// Keeps the connection that gave `answer` for another call.
    fn keep<T>(&self, address: &Address, sender: Sender, answer: T) -> T {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push((address.clone(), sender));
        }
        answer
    }

    fn take_idle(&self, address: &Address, is_free: fn(&Sender) -> bool) -> Option<Sender> {
        let mut idle = self.idle.lock();
        idle.retain(|(dialled, sender)| dialled == address && !sender.is_closed());
        let position = idle.iter().rposition(|(_, sender)| is_free(sender))?;
        Some(idle.remove(position).1)
    }

    /// Boxed, so that each crate that makes calls does not compile an HTTP client of its own.
    fn connect<'a>(
        &'a self,
        (host, port): &'a Address,
    ) -> BoxFuture<'a, Result<Sender, Box<dyn StdError + Send + Sync>>> {
        Box::pin(async move {
            let io = dial(host, *port)
                .await
                .map_err(|why| failure::dial(host, *port, &why))?;

            Ok(match &self.tls {
                Some(tls) => {
                    handshake(
                        tls.connect(ServerName::try_from(self.address.0.clone())?, io)
                            .await?,
                    )
                    .await?
                }
                None => handshake(io).await?,
            })
        })
    }

    fn transport_error(&self, error: &(dyn StdError + 'static)) -> Error {
        Error::Transport(format!(
            "{:?}: {}",
            self.url.to_string(),
            failure::cause(error)
        ))
    }
}

async fn dial(host: &str, port: u16) -> std::io::Result<Box<dyn Io>> {
    if let Some(pipe) = pipes::connect(host, port)? {
        return Ok(Box::new(pipe));
    }

    let socket = TcpStream::connect((host, port)).await?;
    socket.set_nodelay(true)?;
    Ok(Box::new(socket))
}

/// Joins two connections that have switched protocols.
pub async fn tunnel(client: OnUpgrade, server: OnUpgrade) {
    if let Ok((client, server)) = tokio::try_join!(client, server) {
        // Either side's leaving ends it, and nobody is left to tell.
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server))
            .await;
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> hyper::Result<Sender> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    // The task ends when its sender is dropped, which a time-out or a new configuration does.
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}
