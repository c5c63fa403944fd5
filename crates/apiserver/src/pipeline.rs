//! The path of every request: authenticate, audit, wait its turn, authorize, route, and turn any failure into a `Status`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{AUTHORIZATION, CACHE_CONTROL};
use http::{HeaderName, HeaderValue, Method, Request};
use hyper::body::Incoming;
use skiff_auth::{
    Attributes, Explain, Opinion, PeerIdentity, Selectors, Target, Unauthenticated, User,
};
use skiff_meta::Status;

use crate::api::Api;
use crate::extensions::{self, Location};
use crate::faults::{self, Fault};
use crate::flow::Pass;
use crate::journal::{self, Draft};
use crate::kubelets::metrics;
use crate::measures::Endpoint;
use crate::notes::Notes;
use crate::web::query::Query;
use crate::web::reply::{self, Response};
use crate::web::route::{Route, Verb};
use crate::web::{Head, RequestBody, gzip, websocket};
use crate::{Snapshot, paths, snapshots, verbs};

const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");

/// The other end of a connection.
pub(crate) struct Peer {
    pub(crate) identity: PeerIdentity,
    pub(crate) address: IpAddr,
}

pub(crate) async fn serve(api: Arc<Api>, peer: Arc<Peer>, request: Request<Incoming>) -> Response {
    let api = &api;
    let peer = &*peer;
    let start = Instant::now();
    let (parts, body) = request.into_parts();
    let mut body = RequestBody::new(body);
    let path = percent_encoding::percent_decode_str(parts.uri.path()).decode_utf8_lossy();
    let fresh_id =
        || HeaderValue::from_str(uuid::Uuid::new_v4().hyphenated().encode_lower(&mut [0; 36])).ok();
    let audit_id = parts
        .headers
        .get(AUDIT_ID)
        .cloned()
        .or_else(fresh_id)
        .unwrap_or(HeaderValue::from_static(""));
    let head = Head {
        parts: &parts,
        path: &path,
        query: Query::parse(parts.uri.query().unwrap_or_default()),
        audit_id,
    };
    let route = Route::parse(
        &head.parts.method,
        head.path,
        head.query.flag("watch") == Some(true),
    );
    let mut notes = Notes::default();
    let mut endpoint = Endpoint::new(&head, route.as_ref());
    let _in_flight = api.measures.begin(&head);
    notes.draft = api
        .journal
        .as_ref()
        .and_then(|_| Draft::begin(&head, route.as_ref(), start));

    let mut pass = Pass::default();
    let handled = match time_allowed(api, &head) {
        Ok(time) => {
            tokio::time::timeout(
                time,
                handle(api, peer, &mut endpoint, &mut body, &notes, &mut pass),
            )
            .await
        }
        Err(status) => Ok(Err(status)),
    };
    let (response, failure) = match handled.unwrap_or_else(|_| {
        Err(Status::timeout(
            "request did not complete within the allotted timeout",
        ))
    }) {
        Ok(response) => (response, None),
        Err(status) => (reply::failure(&status, &head), Some(status)),
    };
    let mut response = pass.finish(response, api.request_timeout);
    api.measures.end(
        &endpoint,
        &response,
        start.elapsed(),
        *notes.in_webhooks.lock(),
    );
    if let Some(journal) = &api.journal {
        journal.close(notes.draft.take(), &head, &mut response, failure.as_ref());
    }
    if notes.loses_reply() {
        response.extensions_mut().insert(skiff_serving::HangUp);
    }
    let (warnings, record) = notes.into_parts();
    if let Some(record) = record {
        response = Box::pin(record.finish(response, failure.as_ref())).await;
    }

    body.finish(&head, &mut response).await;
    let response = gzip::compress_if_allowed(&head, response);
    let mut response = websocket::upgrade_if_accepted(response, &api.stopping);

    reply::add_warnings(&mut response, &warnings);
    response
        .headers_mut()
        .entry(CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-cache, private"));
    // This keeps a value that never comes again out of HTTP/2's table of headers.
    let mut audit_id = head.audit_id;
    audit_id.set_sensitive(true);
    response.headers_mut().insert(AUDIT_ID, audit_id);
    response
}

async fn handle(
    api: &Arc<Api>,
    peer: &Peer,
    endpoint: &mut Endpoint<'_>,
    body: &mut RequestBody,
    notes: &Notes,
    pass: &mut Pass,
) -> Result<Response, Status> {
    let head = endpoint.head;
    let route = endpoint.route;
    let builtin = route.and_then(|route| {
        api.registry
            .find(route.group, route.version, route.resource)
    });
    endpoint.resolve(builtin);
    let question = Question::new(head, route);
    api.restores.wait_out().await;
    let caller = authenticate(api, peer, head).await;
    if let Some(log) = &api.audit {
        notes.keep_record(log.begin(
            &api.registry,
            head,
            peer.address,
            &question.asked_by(caller.as_deref().unwrap_or(&User::default())),
        ));
    }
    let caller = caller?;
    notes.journal(|draft| draft.authenticated(&caller));
    let user = api.authorizer.impersonate(&caller, &head.parts.headers)?;
    if !Arc::ptr_eq(&user, &caller) {
        notes.audit(|record| record.impersonated(&user));
        notes.journal(|draft| draft.impersonates(&caller, &user));
    }
    // Ahead of the queues, which delayed requests may have filled.
    if let Some(faults) = api.faults.as_ref().filter(|_| head.path == Fault::PATH) {
        return Box::pin(faults::serve(api, faults, &user, head, body)).await;
    }
    api.flow
        .admit(&question.asked_by(&user), api.request_timeout / 4, pass)
        .await?;
    authorize(api, &question.asked_by(&user), &question.selectors, notes).await?;
    if head.path == Snapshot::PATH {
        return Box::pin(snapshots::serve(api, &user, head, body)).await;
    }
    if let Some(journal) = api.journal.as_ref().filter(|_| head.path == journal::PATH) {
        return Box::pin(journal::serve(api, journal, &user, head)).await;
    }
    let extension = if builtin.is_none() {
        Box::pin(extensions::locate(api, head, route)).await
    } else {
        None
    };
    // A create that is served here meets the faults later, once its name has been read.
    if let (Some(faults), Some(route)) = (&api.faults, route)
        && (route.verb != Verb::Create
            || !route.name.is_empty()
            || matches!(extension, Some(Location::Remote(_))))
    {
        Box::pin(faults.strike(faults::Request::new(&user, head, route), notes)).await?;
    }
    let served = match &extension {
        Some(Location::Remote(remote)) => {
            return Box::pin(extensions::proxy(api, remote, &user, head, body)).await;
        }
        Some(Location::Custom(served)) => Some(served),
        None => builtin,
    };
    endpoint.resolve(served);
    match (route, served) {
        (None, _) => Box::pin(paths::serve(api, head)).await,
        (Some(route), _) if head.parts.method == Method::HEAD && route.subresource != "proxy" => {
            Err(reply::method_not_allowed())
        }
        (Some(route), None) if route.group == metrics::GROUP && metrics::is_served(api) => {
            Box::pin(metrics::serve(api, head, route)).await
        }
        (Some(route), None) => paths::unknown_version(route.group),
        (Some(route), Some(served)) => {
            let writes = !head.parts.method.is_safe() && route.subresource != "proxy";
            let _no_restore = if writes {
                Some(api.restores.hold_off().await)
            } else {
                None
            };
            verbs::dispatch(api, served, &user, head, route, body, notes).await
        }
    }
}

async fn authenticate(
    api: &Api,
    peer: &Peer,
    head: &Head<'_>,
) -> Result<Arc<User>, Unauthenticated> {
    if let Some(user) = api
        .authenticator
        .proxied(&peer.identity, &head.parts.headers)
    {
        return Ok(user);
    }

    let header = head
        .parts
        .headers
        .get(AUTHORIZATION)
        .map(HeaderValue::as_bytes);
    let verdict = identify(api, peer, header).await;
    match websocket::credential(head) {
        Some(credential) if !verdict.as_ref().is_ok_and(|user| !user.is_anonymous()) => {
            Box::pin(identify(api, peer, Some(&credential?))).await
        }
        _ => verdict,
    }
}

/// `credential` has the form of an `Authorization` header.
async fn identify(
    api: &Api,
    peer: &Peer,
    credential: Option<&[u8]>,
) -> Result<Arc<User>, Unauthenticated> {
    let attempt = || {
        api.authenticator
            .authenticate(&peer.identity, credential, api)
    };
    match attempt() {
        // The token may be bound to an object that another server has only just stored.
        Err(Unauthenticated::Invalidated(_)) if api.barrier().await.is_ok() => attempt(),
        Err(Unauthenticated::UnknownToken) => {
            Box::pin(api.authenticator.ask_others(credential)).await
        }
        verdict => verdict,
    }
    .inspect_err(|why| {
        tracing::debug!(
            "a request from {} is not authenticated: {why}",
            peer.address
        )
    })
}

async fn authorize(
    api: &Api,
    attributes: &Attributes<'_>,
    selectors: &Selectors<'_>,
    notes: &Notes,
) -> Result<(), Status> {
    let explain = if api.audit.is_some() || notes.draft.is_some() {
        Explain::Everything
    } else {
        Explain::Refusals
    };
    let opinion = api.authorizer.decide(attributes, selectors, explain).await;
    let result = match opinion {
        Opinion::Allow(_) => "allowed",
        Opinion::Abstain(_) => "no-opinion",
        _ => "denied",
    };
    api.measures.authorizations.with(&[result]).inc();
    notes.audit(|record| {
        record.annotate(
            "authorization.k8s.io/decision",
            if matches!(opinion, Opinion::Allow(_)) {
                "allow"
            } else {
                "forbid"
            }
            .into(),
        );
        record.annotate("authorization.k8s.io/reason", opinion.reason().into());
    });
    opinion
        .enforce(attributes)
        .inspect(|()| notes.journal(|draft| draft.authorized(attributes.user, opinion.reason())))
}

/// What a request asks for, as authorization and the audit policy see it.
struct Question<'a> {
    head: &'a Head<'a>,
    route: Option<&'a Route<'a>>,
    /// The name that a list selects, or the lower-case method of a request for a path.
    word: Option<String>,
    selectors: Selectors<'a>,
}

impl<'a> Question<'a> {
    fn new(head: &'a Head<'a>, route: Option<&'a Route<'a>>) -> Self {
        let word = route.map_or_else(
            || Some(head.parts.method.as_str().to_ascii_lowercase()),
            |route| route.selected_name(head),
        );
        // Other verbs ignore selectors, so these must not count for them.
        let selects = route.is_some_and(|route| {
            matches!(
                route.verb,
                Verb::List | Verb::Watch | Verb::DeleteCollection
            )
        });
        let [fields, labels] = ["fieldSelector", "labelSelector"]
            .map(|name| if selects { head.query.text(name) } else { "" });
        Self {
            head,
            route,
            word,
            selectors: Selectors { fields, labels },
        }
    }

    fn asked_by<'u>(&'u self, user: &'u User) -> Attributes<'u> {
        let word = self.word.as_deref();
        let Some(&Route {
            verb,
            group,
            version,
            resource,
            subresource,
            namespace,
            name,
            ..
        }) = self.route
        else {
            return Attributes {
                user,
                verb: word.unwrap_or_default(),
                target: Target::Path(self.head.path),
            };
        };
        let subresource = if self
            .route
            .is_some_and(|route| route.is_for_keys_only(self.head))
        {
            "keys"
        } else {
            subresource
        };
        Attributes {
            user,
            verb: verb.as_str(),
            target: Target::Resource {
                group,
                version,
                resource,
                subresource,
                namespace,
                name: word.unwrap_or(name),
            },
        }
    }
}

/// The time until the reply must start. A watch goes on after that.
fn time_allowed(api: &Api, head: &Head) -> Result<Duration, Status> {
    let text = head.query.text("timeout");
    if matches!(text, "" | "0") {
        return Ok(api.request_timeout);
    }
    let asked = text.parse::<jiff::SignedDuration>().map_err(|_| {
        Status::bad_request(format!(
            "invalid timeout specified in the request URL: {text:?}"
        ))
    })?;
    Ok(if asked.is_positive() {
        asked.unsigned_abs().min(api.request_timeout)
    } else {
        api.request_timeout
    })
}
