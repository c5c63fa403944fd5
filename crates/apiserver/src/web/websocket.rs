//! Watches and logs over WebSockets, as browsers and fabric8's informers ask for them, and the token in a subprotocol.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::{Buf, Bytes};
use futures::{SinkExt, StreamExt};
use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_TYPE, ORIGIN, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::{BodyDataStream, Either, Full};
use hyper::body::Body;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use skiff_auth::Unauthenticated;
use skiff_meta::Status;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_util::sync::CancellationToken;

use super::Request;
use super::reply::Response;

/// Browsers cannot set headers on a WebSocket, so they offer their token as a subprotocol that starts with this.
const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";
const BINARY: &str = "binary.k8s.io";
const BASE64: &str = "base64.binary.k8s.io";
/// A client has nothing to say but pings and its close frame.
const MAX_INCOMING_BYTES: usize = 64 * 1024;
const BUFFER_BYTES: usize = 4096;

pub(crate) fn is_requested(request: &Request) -> bool {
    request.header(UPGRADE).eq_ignore_ascii_case("websocket")
        && request
            .header(CONNECTION)
            .split(',')
            .any(|option| option.trim().eq_ignore_ascii_case("upgrade"))
}

fn protocols<'h>(request: &'h Request) -> impl Iterator<Item = &'h str> {
    let headers = request.parts.headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter();
    let lists = headers.filter_map(|header| header.to_str().ok());
    lists
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|protocol| !protocol.is_empty())
}

/// The subprotocols that are no credential.
pub(crate) fn public_protocols<'h>(request: &'h Request) -> impl Iterator<Item = &'h str> {
    protocols(request).filter(|protocol| !protocol.starts_with(TOKEN_PROTOCOL))
}

/// The token among the subprotocols, in the form of an `Authorization` header.
pub(crate) fn credential(request: &Request) -> Option<Result<Vec<u8>, Unauthenticated>> {
    if !is_requested(request) {
        return None;
    }
    let mut tokens =
        protocols(request).filter_map(|protocol| protocol.strip_prefix(TOKEN_PROTOCOL));
    let token = BASE64_URL_SAFE_NO_PAD.decode(tokens.next()?);

    // The server must answer with one of the offered subprotocols, and never repeats the token.
    Some(match token {
        Ok(token) if tokens.next().is_none() && public_protocols(request).next().is_some() => {
            Ok([b"Bearer ", &token[..]].concat())
        }
        _ => Err(Unauthenticated::UnknownToken),
    })
}

/// An accepted request to switch to a WebSocket. It travels among the response's extensions.
#[derive(Clone)]
pub(crate) struct Handshake {
    connection: OnUpgrade,
    headers: HeaderMap,
    /// That of a watch follows from its media type.
    framing: Option<Framing>,
}

impl Handshake {
    /// `None` for a plain watch.
    pub(crate) fn for_watch(request: &Request) -> Result<Option<Self>, Status> {
        let Some(mut handshake) = Self::of(request)? else {
            return Ok(None);
        };

        if !request.header(ORIGIN).contains([':', '/']) {
            return Err(Status::new(
                403,
                "Forbidden",
                "a watch over a WebSocket needs a URL in its Origin header",
            ));
        }

        // Kubernetes takes the token out of the offer only if it needed it.
        let offered = if request.parts.headers.contains_key(AUTHORIZATION) {
            protocols(request).count()
        } else {
            public_protocols(request).count()
        };

        if offered > 1 {
            return Err(Status::bad_request(
                "a watch over a WebSocket takes one subprotocol at most",
            ));
        }

        handshake.choose(public_protocols(request).next())?;
        Ok(Some(handshake))
    }

    /// `None` for a plain request.
    pub(crate) fn for_log(request: &Request) -> Result<Option<Self>, Status> {
        let Some(mut handshake) = Self::of(request)? else {
            return Ok(None);
        };

        let chosen = public_protocols(request).find(|it| [BINARY, BASE64].contains(it));
        if chosen.is_none() && public_protocols(request).next().is_some() {
            let why = format!("a log over a WebSocket takes the subprotocol {BINARY} or {BASE64}");
            return Err(Status::new(403, "Forbidden", why));
        }

        handshake.choose(chosen)?;
        handshake.framing = Some(match chosen {
            Some(BASE64) => Framing::Base64,
            _ => Framing::Bytes,
        });
        Ok(Some(handshake))
    }

    fn of(request: &Request) -> Result<Option<Self>, Status> {
        let connection = request.parts.extensions.get::<OnUpgrade>();
        let Some(connection) = connection.filter(|_| is_requested(request)) else {
            return Ok(None);
        };

        let key = request.header(SEC_WEBSOCKET_KEY);
        if key.is_empty() || request.header(SEC_WEBSOCKET_VERSION) != "13" {
            return Err(Status::bad_request(
                "a WebSocket needs a Sec-WebSocket-Key and Sec-WebSocket-Version 13",
            ));
        }

        let accept = derive_accept_key(key.as_bytes()).parse();
        let mut headers = HeaderMap::new();
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
        headers.insert(SEC_WEBSOCKET_ACCEPT, accept.map_err(Status::internal)?);

        Ok(Some(Self {
            connection: connection.clone(),
            headers,
            framing: None,
        }))
    }

    fn choose(&mut self, protocol: Option<&str>) -> Result<(), Status> {
        if let Some(protocol) = protocol {
            let value = protocol.parse().map_err(Status::bad_request)?;
            self.headers.insert(SEC_WEBSOCKET_PROTOCOL, value);
        }
        Ok(())
    }
}

/// If the response carries a [`Handshake`], answers 101 and sends its events over the connection until `stopping`.
pub(crate) fn upgrade_if_accepted(
    mut response: Response,
    stopping: &CancellationToken,
) -> Response {
    let Some(handshake) = response.extensions_mut().remove::<Handshake>() else {
        return response;
    };
    let (mut parts, events) = response.into_parts();

    let media_type = parts.headers.remove(CONTENT_TYPE);
    let framing = handshake.framing.unwrap_or(match media_type {
        Some(media_type) if media_type == "application/json" => Framing::Lines,
        _ => Framing::Lengths,
    });
    let sending = send_events(handshake.connection, events, framing);
    tokio::spawn(stopping.child_token().run_until_cancelled_owned(sending));

    parts.status = StatusCode::SWITCHING_PROTOCOLS;
    parts.headers.extend(handshake.headers);
    Response::from_parts(parts, Either::Left(Full::default()))
}

/// An error means that the client has left.
async fn send_events(
    connection: OnUpgrade,
    events: impl Body<Data = Bytes, Error: Send> + Unpin,
    framing: Framing,
) -> Result<(), Error> {
    let Ok(connection) = connection.await else {
        return Ok(());
    };

    let config = WebSocketConfig::default()
        .read_buffer_size(BUFFER_BYTES)
        .write_buffer_size(BUFFER_BYTES)
        .max_message_size(Some(MAX_INCOMING_BYTES))
        .max_frame_size(Some(MAX_INCOMING_BYTES));
    let mut socket =
        WebSocketStream::from_raw_socket(TokioIo::new(connection), Role::Server, Some(config))
            .await;
    let mut events = BodyDataStream::new(events);

    // As in Kubernetes, a log starts with an empty message.
    if let Framing::Bytes | Framing::Base64 = framing {
        socket.send(framing.take_event(&mut Bytes::new())?).await?;
    }

    loop {
        tokio::select! {
            chunk = events.next() => {
                let Some(Ok(mut chunk)) = chunk else { break };
                while !chunk.is_empty() {
                    socket.feed(framing.take_event(&mut chunk)?).await?;
                }
                socket.flush().await?;
            }
            // Reading is what answers pings and close frames.
            incoming = socket.next() => {
                incoming.unwrap_or(Err(Error::ConnectionClosed))?;
            }
        }
    }

    socket
        .close(Some(CloseFrame {
            code: CloseCode::Normal,
            reason: "".into(),
        }))
        .await
}

/// How a plain answer is cut into messages. Each chunk of a watch holds whole events.
#[derive(Clone, Copy)]
enum Framing {
    Lines,
    Lengths,
    Bytes,
    Base64,
}

impl Framing {
    /// One event is one message.
    fn take_event(self, chunk: &mut Bytes) -> Result<Message, Error> {
        Ok(match self {
            Framing::Lines => {
                let length = chunk
                    .iter()
                    .position(|byte| *byte == b'\n')
                    .map_or(chunk.len(), |end| end + 1);
                Message::Text(chunk.split_to(length).try_into()?)
            }
            Framing::Lengths => {
                let length = chunk.get_u32() as usize;
                Message::Binary(chunk.split_to(length))
            }
            Framing::Bytes => Message::Binary(std::mem::take(chunk)),
            Framing::Base64 => Message::text(BASE64_STANDARD.encode(std::mem::take(chunk))),
        })
    }
}
