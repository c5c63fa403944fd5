//! Answers an `exec` with output that is known beforehand. What the client sends is dropped.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use http::HeaderMap;
use hyper::upgrade::OnUpgrade;
use serde_json::json;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use crate::handshake::{Connection, Handshake, websocket};
use crate::spdy::{self, Frame};
use crate::{Accepted, Unsupported};

const V4: &str = "v4.channel.k8s.io";
const V5: &str = "v5.channel.k8s.io";
/// For the whole exchange.
const TIMEOUT: Duration = Duration::from_secs(30);
/// kubectl reads a WebSocket before it has set up its streams, discards what comes early, and gives no sign when it is
/// ready. It relies on a real command taking a moment to start.
const START_DELAY: Duration = Duration::from_millis(200);

/// The streams that a client asks for.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Pipes {
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
    pub tty: bool,
}

/// What a command prints, and how it exits.
#[allow(missing_docs)]
pub struct Output {
    pub stdout: String,
    pub stderr: String,
    pub exit_code: u8,
}

/// What is sent on one stream, which SPDY knows by its type and a WebSocket by its number.
struct Part {
    stream_type: &'static str,
    channel: u8,
    text: String,
}

/// Accepts the upgrade of a request with these headers.
pub fn exec(
    request: &HeaderMap,
    upgrade: OnUpgrade,
    pipes: Pipes,
    output: Output,
) -> Result<Accepted, Unsupported> {
    let handshake = Handshake::negotiate(request, &[V4], &[V5, V4])?;
    let is_websocket = handshake.is_websocket;
    let parts = parts(pipes, output);

    Ok(handshake.accept(upgrade, move |connection| async move {
        if is_websocket {
            tokio::time::timeout(TIMEOUT, over_websocket(connection, parts)).await?
        } else {
            tokio::time::timeout(TIMEOUT, over_spdy(connection, pipes, parts)).await?
        }
    }))
}

fn parts(pipes: Pipes, mut output: Output) -> Vec<Part> {
    // A terminal has one output.
    if pipes.tty {
        output.stdout = (output.stdout + &output.stderr).replace('\n', "\r\n");
        output.stderr = String::new();
    }

    let status = match output.exit_code {
        0 => json!({"metadata": {}, "status": "Success"}),
        code => json!({
            "metadata": {},
            "status": "Failure",
            "message": format!("command terminated with non-zero exit code: exit code {code}"),
            "reason": "NonZeroExitCode",
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
    };

    let part = |stream_type, channel, text| Part {
        stream_type,
        channel,
        text,
    };
    let parts = [
        pipes.stdout.then(|| part("stdout", 1, output.stdout)),
        pipes.stderr.then(|| part("stderr", 2, output.stderr)),
        Some(part("error", 3, status.to_string())),
    ];
    parts.into_iter().flatten().collect()
}

async fn over_websocket(connection: Connection, parts: Vec<Part>) -> io::Result<()> {
    let mut socket = websocket(connection).await;
    tokio::time::sleep(START_DELAY).await;

    for Part { channel, text, .. } in parts.iter().filter(|part| !part.text.is_empty()) {
        let message = Message::binary([&[*channel], text.as_bytes()].concat());
        socket.send(message).await.map_err(io::Error::other)?;
    }

    let farewell = CloseFrame {
        code: CloseCode::Normal,
        reason: "".into(),
    };
    socket
        .close(Some(farewell))
        .await
        .map_err(io::Error::other)?;

    // To close with input unread would reset the connection, and the client could lose the output.
    while let Some(Ok(_)) = socket.next().await {}
    Ok(())
}

async fn over_spdy(connection: Connection, pipes: Pipes, parts: Vec<Part>) -> io::Result<()> {
    let (mut reader, writer) = spdy::split(connection);

    // With a terminal there is a stream for its size.
    let expected = parts.len() + usize::from(pipes.stdin) + usize::from(pipes.tty);
    let mut streams = BTreeMap::new();
    while streams.len() < expected {
        if let Frame::Open(stream, mut headers) = reader.next().await? {
            streams.insert(headers.remove("streamtype").unwrap_or_default(), stream);
        }
    }

    for part in parts {
        let stream = streams
            .get(part.stream_type)
            .ok_or(io::ErrorKind::InvalidData)?;
        writer.finish(*stream, part.text.as_bytes()).await?;
    }

    loop {
        reader.next().await?;
    }
}
