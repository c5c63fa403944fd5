//! Joins each connection that a client forwards to the server that stands for its port.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use futures::{SinkExt, StreamExt, TryFutureExt};
use http::HeaderMap;
use hyper::upgrade::OnUpgrade;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::Message;

use crate::handshake::{Handshake, WebSocket, websocket};
use crate::spdy::{self, Frame, StreamId};
use crate::{Accepted, Unsupported};

const SPDY: &str = "portforward.k8s.io";
/// SPDY inside a WebSocket, which kubectl tries first.
const TUNNELLED: &str = "SPDY/3.1+portforward.k8s.io";
/// One connection for each port in the URL, as the Python client has it.
const CHANNELS: &str = "v4.channel.k8s.io";

/// A client that has more connections open than this is cut off.
const MAX_CONNECTIONS: usize = 1024;
/// When a server is this many chunks behind, reading from the client waits.
const BACKLOG: usize = 16;
const CHUNK_BYTES: usize = 32 << 10;

/// The host and port to dial, by the pod's port.
pub type Targets = BTreeMap<u16, (String, u16)>;

/// Accepts the upgrade of a request with these headers. `ports` are those in its URL.
pub fn port_forward(
    request: &HeaderMap,
    upgrade: OnUpgrade,
    ports: Vec<u16>,
    targets: Targets,
) -> Result<Accepted, Unsupported> {
    let handshake = Handshake::negotiate(request, &[SPDY], &[TUNNELLED, CHANNELS])?;
    let protocol = handshake.protocol;
    let targets = Arc::new(targets);

    Ok(handshake.accept(upgrade, move |connection| async move {
        match protocol {
            SPDY => over_spdy(connection, targets).await,
            TUNNELLED => over_tunnel(websocket(connection).await, targets).await,
            _ => over_channels(websocket(connection).await, &ports, &targets).await,
        }
    }))
}

/// Carries one connection until the server closes it. The error is what the client is told.
async fn forward<F: Future<Output = io::Result<()>>>(
    targets: &Targets,
    port: u16,
    mut from_client: mpsc::Receiver<Vec<u8>>,
    to_client: impl Fn(Vec<u8>) -> F,
) -> Result<(), String> {
    let failed = |why: &dyn std::fmt::Display| format!("error forwarding port {port}: {why}");
    let (host, target_port) = targets.get(&port).ok_or_else(|| {
        failed(&"the pod is simulated, and no Service with a --service-route leads to this port")
    })?;

    let server = TcpStream::connect((host.as_str(), *target_port)).await;
    let server =
        server.map_err(|why| failed(&format_args!("cannot reach {host}:{target_port}: {why}")))?;
    let (mut input, mut output) = server.into_split();

    let upstream = async {
        while let Some(chunk) = from_client.recv().await {
            output.write_all(&chunk).await?;
        }
        output.shutdown().await?;
        std::future::pending().await
    };
    let downstream = async {
        while let Some(chunk) = read_chunk(&mut input).await? {
            to_client(chunk).await?;
        }
        Ok(())
    };

    let outcome: io::Result<()> = tokio::select! {
        outcome = upstream => outcome,
        outcome = downstream => outcome,
    };
    outcome.map_err(|why| failed(&why))
}

async fn read_chunk(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    Ok((input.read_buf(&mut chunk).await? > 0).then_some(chunk))
}

/// One forwarded connection, as the loop that reads from the client knows it.
struct Forwarded {
    /// `None` once the client has no more to send.
    input: Option<mpsc::Sender<Vec<u8>>>,
    /// Dropping it ends the connection.
    alive: oneshot::Sender<()>,
}

/// For each connection the client opens a stream for errors, and then one for data.
async fn over_spdy(
    connection: impl AsyncRead + AsyncWrite + Send + 'static,
    targets: Arc<Targets>,
) -> io::Result<()> {
    let (mut reader, writer) = spdy::split(connection);
    let mut error_streams = BTreeMap::new();
    let mut open = BTreeMap::<StreamId, Forwarded>::new();
    let mut tasks = JoinSet::new();

    while open.len() + error_streams.len() <= MAX_CONNECTIONS {
        match reader.next().await? {
            Frame::Open(stream, headers) => {
                let header = |name| headers.get(name).cloned().unwrap_or_default();
                if header("streamtype") == "error" {
                    error_streams.insert(header("requestid"), stream);
                    continue;
                }

                let errors = error_streams.remove(&header("requestid"));
                let (Some(errors), Ok(port)) = (errors, header("port").parse()) else {
                    return Err(io::ErrorKind::InvalidData.into());
                };

                while tasks.try_join_next().is_some() {}
                open.retain(|_, forwarded| !forwarded.alive.is_closed());

                let (forwarded, task) =
                    start(targets.clone(), port, writer.clone(), stream, errors);
                open.insert(stream, forwarded);
                tasks.spawn(task);
            }
            Frame::Data {
                stream,
                bytes,
                is_last,
            } => {
                let Some(forwarded) = open.get_mut(&stream) else {
                    continue;
                };
                if let Some(input) = &forwarded.input {
                    // The server may have closed the connection already.
                    let _ = input.send(bytes).await;
                }
                forwarded.input.take_if(|_| is_last);
            }
            Frame::Reset(stream) => drop(open.remove(&stream)),
        }
    }
    Ok(())
}

fn start(
    targets: Arc<Targets>,
    port: u16,
    writer: spdy::Writer,
    data: StreamId,
    errors: StreamId,
) -> (Forwarded, impl Future<Output = io::Result<()>>) {
    let (input, from_client) = mpsc::channel(BACKLOG);
    let (alive, reset) = oneshot::channel();

    let task = async move {
        // Frames go through a queue, so that a reset never cuts one short.
        let (queue, mut chunks) = mpsc::channel::<Vec<u8>>(1);
        let carry = async move {
            let to_client = |chunk| queue.send(chunk).map_err(io::Error::other);
            tokio::select! {
                outcome = forward(&targets, port, from_client, to_client) => outcome,
                _ = reset => Ok(()),
            }
        };
        let output = writer.clone();
        let send = async move {
            while let Some(chunk) = chunks.recv().await {
                output.send(data, &chunk).await?;
            }
            output.finish(data, &[]).await
        };

        let (outcome, sent) = tokio::join!(carry, send);
        sent?;
        writer
            .finish(errors, outcome.err().unwrap_or_default().as_bytes())
            .await
    };

    let input = Some(input);
    (Forwarded { input, alive }, task)
}

async fn over_tunnel(socket: WebSocket, targets: Arc<Targets>) -> io::Result<()> {
    let (inner, outer) = tokio::io::duplex(CHUNK_BYTES);
    let (mut from_spdy, mut to_spdy) = tokio::io::split(outer);
    let (mut sink, mut messages) = socket.split();

    let inward = async {
        while let Some(Ok(message)) = messages.next().await {
            if let Message::Binary(bytes) = message {
                to_spdy.write_all(&bytes).await?;
            }
        }
        Ok(())
    };
    let outward = async {
        while let Some(chunk) = read_chunk(&mut from_spdy).await? {
            sink.send(Message::binary(chunk))
                .await
                .map_err(io::Error::other)?;
        }
        Ok(())
    };

    tokio::select! {
        outcome = over_spdy(inner, targets) => outcome,
        outcome = inward => outcome,
        outcome = outward => outcome,
    }
}

/// Each port has a channel for data and one for errors. The first message on each names the port.
async fn over_channels(socket: WebSocket, ports: &[u16], targets: &Targets) -> io::Result<()> {
    let (sink, mut messages) = socket.split();
    let sink = tokio::sync::Mutex::new(sink);
    let send = |channel: u8, bytes: Vec<u8>| {
        let message = Message::binary([vec![channel], bytes].concat());
        async {
            sink.lock()
                .await
                .send(message)
                .await
                .map_err(io::Error::other)
        }
    };

    let mut inputs = Vec::new();
    let mut connections = Vec::new();
    for (channel, &port) in (0..u8::MAX).step_by(2).zip(ports) {
        send(channel, port.to_le_bytes().into()).await?;
        send(channel + 1, port.to_le_bytes().into()).await?;

        let (input, from_client) = mpsc::channel(BACKLOG);
        inputs.push(input);
        connections.push(async move {
            match forward(targets, port, from_client, |chunk| send(channel, chunk)).await {
                Ok(()) => Ok(()),
                Err(why) => send(channel + 1, why.into()).await,
            }
        });
    }

    let inward = async {
        while let Some(Ok(message)) = messages.next().await {
            if let Message::Binary(message) = message
                && let Some((channel, bytes)) = message.split_first()
                && let Some(input) = inputs.get(usize::from(channel / 2))
            {
                // The server may have closed the connection already.
                let _ = input.send(bytes.into()).await;
            }
        }
    };

    tokio::select! {
        outcome = futures::future::try_join_all(connections) => drop(outcome?),
        () = inward => {}
    }
    sink.lock().await.close().await.map_err(io::Error::other)
}
