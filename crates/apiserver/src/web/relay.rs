//! Passes a request on to another server without the caller's credentials, and its answer or its upgrade back.

use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use skiff_auth::FrontProxyConfig;
use skiff_callout::tunnel;
use skiff_meta::Status;
use tokio_util::sync::CancellationToken;

use super::reply::{self, BrokenOff, Response};
use super::{Request, websocket};

/// These concern one connection, not the request.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// What passing a request on needs to know of this server.
#[derive(Clone)]
pub(crate) struct Relay {
    /// Its headers name a user, so they are not passed on.
    pub(crate) front_proxy: Option<FrontProxyConfig>,
    /// Whether extension servers are told the user's UID.
    pub(crate) sends_uid: bool,
    pub(crate) stopping: CancellationToken,
}

impl Relay {
    /// The client's request, for `target`, which is a path and a query.
    pub(crate) fn outgoing(
        &self,
        request: &Request,
        target: &str,
        body: Bytes,
    ) -> Result<http::Request<Bytes>, Status> {
        // The other server might resolve these, and so serve another path than was authorized.
        if request
            .path
            .split('/')
            .any(|segment| matches!(segment, "." | ".."))
        {
            return Err(Status::bad_request(
                "a path may not have the segments . and ..",
            ));
        }

        let mut outgoing = http::Request::builder()
            .method(&request.parts.method)
            .uri(target)
            .body(body)
            .map_err(Status::bad_request)?;
        *outgoing.headers_mut() = self.headers(request);
        Ok(outgoing)
    }

    /// The other server's answer. If that switches protocols, the two connections are joined.
    pub(crate) fn response(
        &self,
        request: &Request,
        mut response: http::Response<Incoming>,
    ) -> Response {
        match request
            .parts
            .extensions
            .get::<OnUpgrade>()
            .filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            Some(client) => {
                let tunnel = tunnel(client.clone(), hyper::upgrade::on(&mut response));
                let stopping = self.stopping.clone();
                tokio::spawn(stopping.run_until_cancelled_owned(tunnel));
            }
            None => HOP_BY_HOP
                .into_iter()
                .for_each(|name| drop(response.headers_mut().remove(name))),
        }

        response.map(|body| reply::try_streamed(chunks(body, self.stopping.child_token())))
    }

    /// The client's headers, without its credentials or any claim about who it is.
    fn headers(&self, request: &Request) -> HeaderMap {
        let is_private = |name: &HeaderName| {
            [AUTHORIZATION, HOST, CONTENT_LENGTH, SEC_WEBSOCKET_PROTOCOL].contains(name)
                || HOP_BY_HOP.contains(&name.as_str())
                || ["x-remote-", "impersonate-"]
                    .iter()
                    .any(|prefix| name.as_str().starts_with(prefix))
                || self
                    .front_proxy
                    .as_ref()
                    .is_some_and(|proxy| proxy.reads(name))
        };

        let given = &request.parts.headers;
        let mut headers: HeaderMap = given
            .iter()
            .filter(|(name, _)| !is_private(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();

        if let Some(protocol) = given.get(UPGRADE) {
            headers.extend([
                (CONNECTION, HeaderValue::from_static("Upgrade")),
                (UPGRADE, protocol.clone()),
            ]);
        }

        let protocols = websocket::public_protocols(request)
            .collect::<Vec<_>>()
            .join(", ");
        if let Some(protocols) = protocols.parse().ok().filter(|_| !protocols.is_empty()) {
            headers.insert(SEC_WEBSOCKET_PROTOCOL, protocols);
        }
        headers.insert("audit-id", request.audit_id.clone());
        headers
    }
}

/// An answer that the other server does not finish, or that outlasts this one, must not look whole.
fn chunks(
    body: Incoming,
    stopping: CancellationToken,
) -> impl Stream<Item = Result<Bytes, BrokenOff>> {
    futures::stream::try_unfold(
        (body.into_data_stream(), stopping),
        async |(mut rest, stopping)| {
            let next = stopping
                .run_until_cancelled(rest.next())
                .await
                .ok_or(BrokenOff)?;
            Ok(next
                .transpose()
                .map_err(|_| BrokenOff)?
                .map(|chunk| (chunk, (rest, stopping))))
        },
    )
}
