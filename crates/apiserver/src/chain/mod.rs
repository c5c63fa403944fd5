//! The path of every request. [`HandlerChain::handle`] lists its steps.

mod authentication;
mod authorization;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::CACHE_CONTROL;
use http_body_util::{BodyDataStream, Either};
use rustls::pki_types::CertificateDer;
use skiff_flow_control::{FlowControl, Permit};
use skiff_meta::Status;
use tokio_util::sync::CancellationToken;

use crate::observers::{Observers, RequestRecord};
use crate::restore_lock::RestoreLock;
use crate::routes::Routes;
use crate::web::reply::{self, Response};
use crate::web::{AUDIT_ID, Incoming, Request, RequestBody, gzip, websocket};

pub(crate) use self::authentication::{Authentication, Peer};
pub(crate) use self::authorization::Authorization;

pub(crate) struct HandlerChain {
    pub(crate) authentication: Authentication,
    pub(crate) flow_control: Arc<FlowControl>,
    pub(crate) authorization: Authorization,
    pub(crate) routes: Routes,
    pub(crate) observers: Observers,
    pub(crate) restore_lock: Arc<RestoreLock>,
    pub(crate) request_timeout: Duration,
    pub(crate) stopping: CancellationToken,
}

impl HandlerChain {
    /// The steps of a request. `permit` is the caller's, because a refusal names its flow schema too.
    async fn handle(
        &self,
        peer: &Peer,
        request: &Request<'_>,
        body: &mut RequestBody,
        permit: &mut Permit,
        record: &RequestRecord<'_>,
    ) -> Result<Response, Status> {
        let user = self.authentication.identify(peer, request, record).await?;
        let attributes = request.attributes(&user);
        self.flow_control.admit(&attributes, permit).await?;
        self.authorization
            .check(&attributes, request, record)
            .await?;
        self.routes.serve(&user, request, body, record).await
    }

    /// Runs [`Self::handle`] within the request's time-out and in sight of the observers, and makes a response of its result.
    pub(crate) async fn serve(
        self: Arc<Self>,
        peer: Arc<Peer>,
        incoming: http::Request<Incoming>,
    ) -> Response {
        let (parts, body) = incoming.into_parts();
        let path = percent_encoding::percent_decode_str(parts.uri.path()).decode_utf8_lossy();
        let request = Request::new(&parts, &path);
        let mut body = RequestBody::new(body);

        let record = self.observers.begin(&request, peer.address);
        let mut permit = Permit::default();
        let result = match self.timeout_of(&request) {
            Ok(timeout) => {
                let handled = tokio::time::timeout(timeout, async {
                    self.restore_lock.wait_for_restore().await;
                    self.handle(&peer, &request, &mut body, &mut permit, &record)
                        .await
                });
                handled.await.unwrap_or_else(|_| Err(timed_out()))
            }
            Err(status) => Err(status),
        };

        let (response, failure) = match result {
            Ok(response) => (response, None),
            Err(status) => (reply::failure(&status, &request), Some(status)),
        };
        let response = self.release_seats(permit, response);
        let mut response = record.finish(response, failure.as_ref()).await;

        body.finish(&request, &mut response).await;
        self.restore_lock.add_header(response.headers_mut());
        let response = gzip::compress_if_allowed(&request, response);
        let response = websocket::upgrade_if_accepted(response, &self.stopping);
        with_standard_headers(response, request.audit_id)
    }

    /// The client of a new connection.
    pub(crate) fn peer(&self, certificates: &[CertificateDer], address: IpAddr) -> Arc<Peer> {
        let identity = self.authentication.authenticator.connection(certificates);
        Arc::new(Peer { identity, address })
    }

    /// The time until the response must start. A watch goes on after that.
    fn timeout_of(&self, request: &Request) -> Result<Duration, Status> {
        let text = request.query.text("timeout");
        if matches!(text, "" | "0") {
            return Ok(self.request_timeout);
        }

        match skiff_meta::time::parse_duration(text) {
            Some(asked) if asked.is_positive() => {
                Ok(asked.unsigned_abs().min(self.request_timeout))
            }
            Some(_) => Ok(self.request_timeout),
            None => Err(Status::bad_request(format!(
                "invalid timeout specified in the request URL: {text:?}"
            ))),
        }
    }

    /// A list that streams keeps its seats while it is being sent.
    fn release_seats(&self, permit: Permit, mut response: Response) -> Response {
        permit.add_headers(response.headers_mut());

        let is_streamed = matches!(response.body(), Either::Right(_));
        if !(is_streamed && permit.is_for_list()) {
            return response;
        }
        response.map(|body| {
            reply::try_streamed(
                permit.hold_while_sent(BodyDataStream::new(body), self.request_timeout),
            )
        })
    }
}

fn timed_out() -> Status {
    Status::timeout("request did not complete within the allotted timeout")
}

fn with_standard_headers(mut response: Response, mut audit_id: HeaderValue) -> Response {
    let headers = response.headers_mut();
    headers
        .entry(CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-cache, private"));

    crate::clock::add_headers(headers);

    // This keeps a value that never comes again out of HTTP/2's table of headers.
    audit_id.set_sensitive(true);
    headers.insert(AUDIT_ID, audit_id);
    response
}
