//! Agrees on a protocol with a client that asks for an upgrade.

use std::io;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

const SPDY_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");
const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub(crate) type Connection = TokioIo<Upgraded>;
pub(crate) type WebSocket = WebSocketStream<Connection>;

/// An upgrade that has been agreed on.
pub struct Accepted {
    /// The 101 to answer with.
    pub response: Response<()>,
    /// Serves the connection once that has been sent. It ends when either side does.
    pub session: BoxFuture<'static, ()>,
}

/// The client speaks none of the protocols, which are listed.
#[derive(Debug, thiserror::Error)]
#[error("unable to negotiate protocol: a simulated pod speaks {0}")]
pub struct Unsupported(String);

pub(crate) struct Handshake {
    pub(crate) is_websocket: bool,
    pub(crate) protocol: &'static str,
    headers: HeaderMap,
}

impl Handshake {
    /// Picks the first of the client's protocols that is among those for its kind of connection.
    pub(crate) fn negotiate(
        request: &HeaderMap,
        over_spdy: &[&'static str],
        over_websocket: &[&'static str],
    ) -> Result<Self, Unsupported> {
        let key = request.get(SEC_WEBSOCKET_KEY);
        let (upgrade, header, known) = match key {
            Some(_) => ("websocket", SEC_WEBSOCKET_PROTOCOL, over_websocket),
            None => ("SPDY/3.1", SPDY_PROTOCOL, over_spdy),
        };

        let lists = request
            .get_all(&header)
            .iter()
            .filter_map(|list| list.to_str().ok());
        let mut offered = lists.flat_map(|list| list.split(','));
        let protocol = offered.find_map(|offer| known.iter().find(|known| **known == offer.trim()));
        let protocol = *protocol.ok_or_else(|| Unsupported(known.join(" and ")))?;

        let mut headers = HeaderMap::new();
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static(upgrade));
        headers.insert(header, HeaderValue::from_static(protocol));
        if let Some(Ok(accept)) = key.map(|key| derive_accept_key(key.as_bytes()).parse()) {
            headers.insert(SEC_WEBSOCKET_ACCEPT, accept);
        }

        Ok(Self {
            is_websocket: key.is_some(),
            protocol,
            headers,
        })
    }

    pub(crate) fn accept<F>(
        self,
        upgrade: OnUpgrade,
        serve: impl FnOnce(Connection) -> F + Send + 'static,
    ) -> Accepted
    where
        F: Future<Output = io::Result<()>> + Send,
    {
        let mut response = Response::new(());
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        *response.headers_mut() = self.headers;

        let session = async {
            if let Ok(connection) = upgrade.await {
                // An error means that the client has left, or makes no sense. Nobody is left to tell.
                let _ = serve(TokioIo::new(connection)).await;
            }
        };
        Accepted {
            response,
            session: session.boxed(),
        }
    }
}

pub(crate) async fn websocket(connection: Connection) -> WebSocket {
    let config = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE_BYTES));
    WebSocketStream::from_raw_socket(connection, Role::Server, Some(config)).await
}
