//! Accepts connections and serves HTTP/1.1 and HTTP/2 on them.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::api::Api;
use crate::pipeline;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long requests in flight get to finish once the server is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_STREAMS: u32 = 1000;

pub(crate) async fn serve(listener: TcpListener, tls: TlsAcceptor, api: Arc<Api>, stop: CancellationToken) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((socket, from)) => drop(connections.spawn(connection(socket, from.ip(), tls.clone(), api.clone(), stop.child_token()))),
                Err(error) => {
                    // Usually out of file descriptors: give other connections time to close.
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
    drop(listener);
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
    connections.shutdown().await;
}

async fn connection(socket: TcpStream, address: IpAddr, tls: TlsAcceptor, api: Arc<Api>, stop: CancellationToken) {
    let _ = socket.set_nodelay(true);
    let Some(Ok(Ok(stream))) =
        stop.run_until_cancelled(tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket))).await
    else {
        return;
    };
    let identity = api.authenticator.connection(stream.get_ref().1.peer_certificates().unwrap_or_default());
    let peer = Arc::new(pipeline::Peer { identity, address });
    let service = service_fn(move |request| {
        let (api, peer) = (api.clone(), peer.clone());
        async move { Ok::<_, Infallible>(pipeline::serve(&api, &peer, request).await) }
    });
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
