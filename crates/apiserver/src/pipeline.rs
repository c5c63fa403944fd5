//! The path of every request: authenticate, authorize, route, and turn any failure into a `Status`.

use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, CACHE_CONTROL};
use http::{HeaderName, HeaderValue, Method, Request};
use hyper::body::Incoming;
use skiff_auth::{Attributes, PeerIdentity, Target, User};
use skiff_meta::Status;

use crate::api::Api;
use crate::verbs::Warnings;
use crate::web::Head;
use crate::web::query::Query;
use crate::web::reply::{self, Response};
use crate::web::route::Route;
use crate::{paths, verbs};

const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");

pub(crate) async fn serve(api: &Arc<Api>, peer: &PeerIdentity, request: Request<Incoming>) -> Response {
    let (parts, body) = request.into_parts();
    let path = percent_encoding::percent_decode_str(parts.uri.path()).decode_utf8_lossy();
    let head = Head { parts: &parts, path: &path, query: Query::parse(parts.uri.query().unwrap_or_default()) };
    let warnings = Warnings::default();
    let handled = tokio::time::timeout(time_allowed(api, &head), handle(api, peer, &head, body, &warnings)).await;
    let timed_out = |_| Err(Status::timeout("request did not complete within the allotted timeout"));
    let mut response = handled.unwrap_or_else(timed_out).unwrap_or_else(|status| reply::failure(&status, &head));
    reply::add_warnings(&mut response, &warnings.into_inner());
    let headers = response.headers_mut();
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache, private"));
    let fresh_id = || HeaderValue::from_str(uuid::Uuid::new_v4().hyphenated().encode_lower(&mut [0; 36])).ok();
    headers.extend(parts.headers.get(AUDIT_ID).cloned().or_else(fresh_id).map(|id| (AUDIT_ID, id)));
    response
}

async fn handle(
    api: &Arc<Api>,
    peer: &PeerIdentity,
    head: &Head<'_>,
    body: Incoming,
    warnings: &Warnings,
) -> Result<Response, Status> {
    let user = authenticate(api, peer, head).await?;
    let user = api.authorizer.impersonate(&user, &head.parts.headers)?;
    let route = Route::parse(&head.parts.method, head.path, head.query.flag("watch") == Some(true));
    authorize(api, &user, head, route.as_ref())?;
    match route {
        Some(route) if head.parts.method != Method::HEAD => {
            verbs::dispatch(api, &user, head, &route, body, warnings).await
        }
        Some(_) => Err(reply::method_not_allowed()),
        None => Box::pin(paths::serve(api, head)).await,
    }
}

async fn authenticate(api: &Api, peer: &PeerIdentity, head: &Head<'_>) -> Result<Arc<User>, Status> {
    let credential = head.parts.headers.get(AUTHORIZATION).map(HeaderValue::as_bytes);
    let attempt = || api.authenticator.authenticate(peer, credential, api).map_err(|_| Status::unauthorized());
    match attempt() {
        // A token may be bound to an object that another server has only just stored.
        Err(_) if credential.is_some() && api.barrier().await.is_ok() => attempt(),
        verdict => verdict,
    }
}

fn authorize(api: &Api, user: &User, head: &Head, route: Option<&Route>) -> Result<(), Status> {
    let Some(route) = route else {
        let verb = head.parts.method.as_str().to_ascii_lowercase();
        return api.authorizer.authorize(&Attributes { user, verb: &verb, target: Target::Path(head.path) });
    };
    let selected = route.selected_name(head);
    let Route { group, version, resource, subresource, namespace, .. } = *route;
    let target = Target::Resource {
        group,
        version,
        resource,
        subresource,
        namespace,
        name: selected.as_deref().unwrap_or(route.name),
    };
    api.authorizer.authorize(&Attributes { user, verb: route.verb.as_str(), target })
}

/// The time until the reply must start. A watch goes on after that.
fn time_allowed(api: &Api, head: &Head) -> Duration {
    let asked = Some(head.query.text("timeout")).filter(|text| !text.is_empty());
    let asked = asked.and_then(|text| Duration::try_from(text.parse::<jiff::SignedDuration>().ok()?).ok());
    asked.filter(|asked| !asked.is_zero()).map_or(api.request_timeout, |asked| asked.min(api.request_timeout))
}
