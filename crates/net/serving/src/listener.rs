//! Accepts connections, and ends them in good order.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use rustls::pki_types::CertificateDer;
use rustls::server::danger::ClientCertVerifier;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::connection::{serve_http1, serve_http2};
use crate::port::Port;
use crate::{Certificate, Error, tls};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the last answers get to reach their clients.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

/// A bound port.
pub struct Listener {
    port: Port,
    tls: tls::Acceptor,
}

/// When and how a listener ends.
pub struct Stop {
    /// From then on it takes no connection and no request.
    pub token: CancellationToken,
    /// How long requests in flight get for their answers.
    pub timeout: Duration,
}

impl Listener {
    /// `clients` says which certificates to ask for.
    pub async fn bind(
        address: SocketAddr,
        certificate: Certificate,
        clients: Arc<dyn ClientCertVerifier>,
    ) -> Result<Self, Error> {
        let tls = tls::Acceptor::new(certificate, clients)?;
        let port = Port::bind(address).await;
        Ok(Self {
            port: port.map_err(|why| Error::Listen(address, why))?,
            tls,
        })
    }

    /// With the port that was taken.
    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Calls `connect` with each client's certificates and address, for the function that answers its requests.
    pub async fn serve<H, F, B>(
        mut self,
        stop: Stop,
        connect: impl Fn(&[CertificateDer], IpAddr) -> H + Clone + Send + 'static,
    ) where
        H: Fn(Request<Incoming>) -> F + Send + 'static,
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    {
        let mut connections = JoinSet::new();
        let requests = TaskTracker::new();

        loop {
            let (socket, from) = tokio::select! {
                biased;
                () = stop.token.cancelled() => break,
                Some(_) = connections.join_next() => continue,
                accepted = self.port.accept() => match accepted {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        // Usually out of file descriptors: give other connections time to close.
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                        continue;
                    }
                },
            };

            let handshake = timeout(HANDSHAKE_TIMEOUT, self.tls.clone().accept(socket));
            let stop = stop.token.child_token();
            let connect = connect.clone();
            let requests = requests.clone();

            connections.spawn(async move {
                let Some(Ok(Ok(stream))) = stop.run_until_cancelled(handshake).await else {
                    return;
                };

                let (_, session) = stream.get_ref();
                let handler = connect(session.peer_certificates().unwrap_or_default(), from);
                // Boxed, because each layer between here and the task would copy the state of an answer.
                let handler = move |request| requests.track_future(Box::pin(handler(request)));
                match session.alpn_protocol() {
                    Some(b"h2") => Box::pin(serve_http2(stream, handler, stop)).await,
                    _ => Box::pin(serve_http1(stream, handler, stop)).await,
                }
            });
        }

        drop(self.port);
        requests.close();
        let _ = timeout(stop.timeout, requests.wait()).await;
        let _ = timeout(FLUSH_TIMEOUT, async {
            while connections.join_next().await.is_some() {}
        })
        .await;
        connections.shutdown().await;
    }
}
