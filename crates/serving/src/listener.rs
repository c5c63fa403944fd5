//! Accepts connections and serves HTTP/1.1 and HTTP/2 on them.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use rustls::pki_types::CertificateDer;
use rustls::server::danger::ClientCertVerifier;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::batching::Batched;
use crate::{Certificate, Error, tls};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the last answers get to reach their clients.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_STREAMS: u32 = 1000;

/// A bound port.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: TlsAcceptor,
}

/// When and how a listener ends.
pub struct Stop {
    /// From then on it takes no connection and no request.
    pub token: CancellationToken,
    /// How long requests in flight get for their answers.
    pub patience: Duration,
}

impl Listener {
    /// `clients` says which certificates to ask for.
    pub async fn bind(
        address: SocketAddr,
        certificate: Certificate,
        clients: Arc<dyn ClientCertVerifier>,
    ) -> Result<Self, Error> {
        let tls = tls::acceptor(certificate, clients)?;
        let bound =
            TcpListener::bind(address).await.and_then(|socket| Ok(Self { address: socket.local_addr()?, socket, tls }));
        bound.map_err(|why| Error::Listen(address, why))
    }

    /// With the port that was taken.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Calls `connect` with each client's certificates and address, for the function that answers its requests.
    pub async fn serve<H, F, B>(
        self,
        stop: Stop,
        connect: impl Fn(&[CertificateDer], IpAddr) -> H + Clone + Send + 'static,
    ) where
        H: Fn(Request<Incoming>) -> F + Send + 'static,
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    {
        let (mut connections, requests) = (JoinSet::new(), TaskTracker::new());
        loop {
            let (socket, from) = tokio::select! {
                () = stop.token.cancelled() => break,
                Some(_) = connections.join_next() => continue,
                accepted = self.socket.accept() => match accepted {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        // Usually out of file descriptors: give other connections time to close.
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                        continue;
                    }
                },
            };
            let _ = socket.set_nodelay(true);
            let (handshake, stop) = (timeout(HANDSHAKE_TIMEOUT, self.tls.accept(socket)), stop.token.child_token());
            let (connect, requests) = (connect.clone(), requests.clone());
            connections.spawn(async move {
                let Some(Ok(Ok(stream))) = stop.run_until_cancelled(handshake).await else { return };
                let answer = connect(stream.get_ref().1.peer_certificates().unwrap_or_default(), from.ip());
                // Boxed, because each layer between here and the task would copy the state of an answer.
                let service = service_fn(move |request| {
                    requests.track_future(Box::pin(answer(request))).map(Ok::<_, Infallible>)
                });
                if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
                    return converse(stream, service, stop).await;
                }
                let stream = Batched::new(stream);
                stream.drive(converse(stream.handle(), service, stop)).await;
            });
        }
        drop(self.socket);
        requests.close();
        let _ = timeout(stop.patience, requests.wait()).await;
        let _ = timeout(FLUSH_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
        connections.shutdown().await;
    }
}

async fn converse<S, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    service: S,
    stop: CancellationToken,
) where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send + 'static>,
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(90));
    builder.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(1 << 20);
    let mut served = std::pin::pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
    tokio::select! {
        _ = served.as_mut() => return,
        () = stop.cancelled() => served.as_mut().graceful_shutdown(),
    }
    let _ = served.await;
}
