//! Fills in the audit event of a request.

use std::net::IpAddr;

use futures::StreamExt;
use http::header::CONTENT_TYPE;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use parking_lot::Mutex;
use skiff_audit::{Event, Log};
use skiff_auth::{Decision, Target, User};
use skiff_kinds::{Action, Backing, Property};
use skiff_meta::Status;

use super::Step;
use crate::registry::Registry;
use crate::web::Request;
use crate::web::reply::{self, Response};

pub(super) struct AuditObserver<'a> {
    log: &'a Log,
    registry: &'a Registry,
    request: &'a Request<'a>,
    source: IpAddr,
    /// From authentication on, if the policy wants the request.
    event: Mutex<Option<Box<Event>>>,
}

impl<'a> AuditObserver<'a> {
    pub(super) fn new(
        log: &'a Log,
        registry: &'a Registry,
        request: &'a Request<'a>,
        source: IpAddr,
    ) -> Self {
        Self {
            log,
            registry,
            request,
            source,
            event: Mutex::default(),
        }
    }

    pub(super) fn observe(&self, step: &Step) {
        let mut event = self.event.lock();
        if let Step::Authenticated(caller) = step {
            *event = self.begin(caller.unwrap_or(&User::default())).map(Box::new);
        }
        let Some(event) = event.as_mut() else { return };

        match *step {
            Step::Impersonated {
                user, constraint, ..
            } => event.set_impersonated_user(user, constraint),
            Step::Authorized { decision, .. } => {
                let label = if matches!(decision, Decision::Allow(_)) {
                    "allow"
                } else {
                    "forbid"
                };
                event.annotate("authorization.k8s.io/decision", label);
                event.annotate("authorization.k8s.io/reason", decision.reason());
            }
            Step::Decoded(object) => {
                event.set_object_name(object["metadata"]["name"].as_str().unwrap_or_default());
                event.set_request_object(|| object.clone());
            }
            Step::PatchRead(parse) => event.set_request_object(parse),
            Step::Annotated { key, value } => event.annotate(key, value),
            _ => {}
        }
    }

    pub(super) async fn finish(self, response: Response, failure: Option<&Status>) -> Response {
        let Some(mut event) = self.event.into_inner() else {
            return response;
        };
        event.set_response_status(response.status().as_u16(), failure);

        let (parts, body) = response.into_parts();
        let body = match body {
            // The event lives, and so the request lasts, as long as the stream.
            Either::Right(frames) if event.is_watch() => {
                Either::Right(StreamBody::new(frames.inspect(move |_| _ = &event).boxed()))
            }
            body if event.wants_response_object() => match BodyExt::collect(body).await {
                Ok(whole) => {
                    let bytes = whole.to_bytes();
                    let content_type = parts.headers.get(CONTENT_TYPE).map(|name| name.as_bytes());
                    event.set_response_object(content_type.unwrap_or_default(), &bytes);
                    Either::Left(Full::new(bytes))
                }
                Err(error) => reply::try_streamed(futures::stream::iter([Err(error)])),
            },
            body => body,
        };
        Response::from_parts(parts, body)
    }

    fn begin(&self, caller: &User) -> Option<Event> {
        let attributes = self.request.attributes(caller);
        self.log.begin(&skiff_audit::Request {
            parts: self.request.parts,
            audit_id: self.request.audit_id.to_str().unwrap_or_default(),
            source: self.source,
            is_confidential: self.is_confidential(attributes.target),
            attributes,
        })
    }

    fn is_confidential(&self, target: Target) -> bool {
        let Target::Resource {
            group,
            version,
            resource,
            subresource,
            ..
        } = target
        else {
            return false;
        };

        self.registry
            .find(group, version, resource)
            .is_some_and(|served| {
                served.has(Property::Confidential)
                    || matches!(served.backing, Backing::Action(Action::ReviewToken))
                    || served
                        .subresource(subresource)
                        .is_some_and(|subresource| subresource.is_confidential())
            })
    }
}
