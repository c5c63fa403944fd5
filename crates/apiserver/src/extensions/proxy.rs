//! Passes an authorized request on to an extension server, naming the user in headers.

use futures::StreamExt;
use http::header::{AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST, LOCATION, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use skiff_auth::User;
use skiff_meta::Status;

use super::Remote;
use crate::api::Api;
use crate::web::reply::{self, Response};
use crate::web::{Head, read_body};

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
/// What precedes a bearer token that a browser sends as a WebSocket protocol.
const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

pub(crate) async fn proxy(
    api: &Api,
    remote: &Remote,
    user: &User,
    head: &Head<'_>,
    body: Incoming,
) -> Result<Response, Status> {
    let unavailable = |why: &dyn std::fmt::Display| reply::text(503, format!("service unavailable: {why}\n"));
    let (endpoint, address) = match (&remote.endpoint, remote.service.resolve(api)) {
        (Err(why), _) => return Ok(unavailable(why)),
        (_, Err(why)) => return Ok(unavailable(&why)),
        _ if !remote.is_available() => return Ok(unavailable(&"its APIService is not Available")),
        (Ok(endpoint), Ok(address)) => (endpoint, address),
    };
    // The extension server might resolve these, and so serve another path than was authorized.
    if head.path.split('/').any(|segment| matches!(segment, "." | "..")) {
        return Err(Status::bad_request("a path may not have the segments . and .."));
    }
    let target = head.parts.uri.path_and_query().map_or("/", |target| target.as_str());
    let request = http::Request::builder().method(&head.parts.method).uri(target).body(read_body(body).await?);
    let mut request = request.map_err(Status::bad_request)?;
    *request.headers_mut() = outgoing(api, user, head)?;

    let mut response = match endpoint.forward(request, &address).await {
        Ok(response) => response,
        Err(why) => {
            remote.recheck.notify_one();
            return Ok(unavailable(&why));
        }
    };
    if response.status().is_redirection() && response.headers().contains_key(LOCATION) {
        // A client would follow it with its credentials.
        return Ok(reply::text(502, "the extension server answered with a redirect, which is not passed on\n"));
    }
    match head.parts.extensions.get::<OnUpgrade>().filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        Some(client) => {
            let (tunnel, stopping) = (tunnel(client.clone(), hyper::upgrade::on(&mut response)), api.stopping.clone());
            tokio::spawn(stopping.run_until_cancelled_owned(tunnel));
        }
        None => HOP_BY_HOP.into_iter().for_each(|name| drop(response.headers_mut().remove(name))),
    }
    let until_it_fails = |body: Incoming| {
        futures::stream::unfold(body.into_data_stream(), async |mut chunks| Some((chunks.next().await?.ok()?, chunks)))
    };
    Ok(response
        .map(|body| reply::streamed(until_it_fails(body).take_until(api.stopping.child_token().cancelled_owned()))))
}

/// The client's headers, without its credentials or any claim about who it is.
fn outgoing(api: &Api, user: &User, head: &Head) -> Result<HeaderMap, Status> {
    let is_private = |name: &HeaderName, value: &HeaderValue| {
        [AUTHORIZATION, HOST, CONTENT_LENGTH].contains(name)
            || HOP_BY_HOP.contains(&name.as_str())
            || ["x-remote-", "impersonate-"].iter().any(|prefix| name.as_str().starts_with(prefix))
            || api.front_proxy.as_ref().is_some_and(|proxy| proxy.reads(name))
            || name == "sec-websocket-protocol" && String::from_utf8_lossy(value.as_bytes()).contains(TOKEN_PROTOCOL)
    };
    let given = &head.parts.headers;
    let mut headers: HeaderMap = given
        .iter()
        .filter(|(name, value)| !is_private(name, value))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    if let Some(protocol) = given.get(UPGRADE) {
        headers.extend([(CONNECTION, HeaderValue::from_static("Upgrade")), (UPGRADE, protocol.clone())]);
    }
    headers.extend(
        skiff_auth::identity_headers(user).ok_or_else(|| Status::bad_request("the user does not fit in headers"))?,
    );
    headers.insert("audit-id", head.audit_id.clone());
    Ok(headers)
}

async fn tunnel(client: OnUpgrade, server: OnUpgrade) {
    if let Ok((client, server)) = futures::future::try_join(client, server).await {
        // Either side's leaving ends it, and nobody is left to tell.
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server)).await;
    }
}
