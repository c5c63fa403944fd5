//! Sends one request, and notes when it left and when its answer was whole.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use http_body_util::Full;
use serde_json::Value;
use skiff_runtime::{Body, Connection, retry_after};
use tokio::time::Instant;

use crate::answer::{Partial, Status};
use crate::driver::Span;
use crate::statistics::Failure;
use crate::{Format, Kind};

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) connection: Connection,
    pub(crate) format: Format,
    pub(crate) timeout: Duration,
    pub(crate) refusals: Refusals,
}

/// What becomes of a request that the server refuses with `Retry-After`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Refusals {
    /// It is sent again after the pause. That is for setting up and cleaning up.
    Retried,
    /// It is a failure, so that the report shows each one, and the caller keeps the pause.
    Counted,
}

/// A request's body and its content type.
pub(crate) struct Payload(&'static str, Vec<u8>);

pub(crate) struct Answer {
    pub(crate) body: Vec<u8>,
    pub(crate) span: Span,
}

impl Format {
    fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
        }
    }
}

impl Payload {
    pub(crate) fn json(object: &Value) -> Self {
        Self(
            Format::Json.media_type(),
            serde_json::to_vec(object).unwrap_or_default(),
        )
    }

    pub(crate) fn object(format: Format, kind: Kind, object: Value) -> Result<Self, Failure> {
        let (Format::Protobuf, Some(ty)) = (format, kind.schema()) else {
            return Ok(Self::json(&object));
        };

        let mut object = object.into();
        skiff_schema::canonicalize(&mut object, ty).map_err(Failure::wrong)?;
        let mut bytes = Vec::new();
        skiff_schema::protobuf::write(&object, ty, &mut bytes);
        Ok(Self(format.media_type(), bytes))
    }
}

impl Client {
    pub(crate) fn new(connection: Connection, timeout: Duration) -> Self {
        Self {
            connection,
            format: Format::Json,
            timeout,
            refusals: Refusals::Retried,
        }
    }

    pub(crate) fn counting_refusals(&self) -> Self {
        Self {
            refusals: Refusals::Counted,
            ..self.clone()
        }
    }

    pub(crate) fn retrying_refusals(&self) -> Self {
        Self {
            refusals: Refusals::Retried,
            ..self.clone()
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Answer, Failure> {
        self.call(Method::GET, path, None).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<Answer, Failure> {
        self.call(Method::DELETE, path, None).await
    }

    pub(crate) async fn post(&self, path: &str, payload: Payload) -> Result<Answer, Failure> {
        self.call(Method::POST, path, Some(payload)).await
    }

    pub(crate) async fn put(&self, path: &str, payload: Payload) -> Result<Answer, Failure> {
        self.call(Method::PUT, path, Some(payload)).await
    }

    /// An apply has no protobuf form; its answer does.
    pub(crate) async fn apply(&self, path: &str, object: &Value) -> Result<Answer, Failure> {
        let payload = Payload("application/apply-patch+yaml", Payload::json(object).1);
        self.call(
            Method::PATCH,
            &format!("{path}?fieldManager=skiff-bench&force=true"),
            Some(payload),
        )
        .await
    }

    pub(crate) async fn stream(&self, path: &str) -> Result<Body, Failure> {
        let request = self.request(Method::GET, path, None)?;
        match self.refusals {
            Refusals::Retried => Ok(self
                .connection
                .open(request, self.timeout)
                .await?
                .into_body()),
            Refusals::Counted => self.in_time(self.send_once(request)).await,
        }
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        payload: Option<Payload>,
    ) -> Result<Answer, Failure> {
        let sent = Instant::now();
        let request = self.request(method, path, payload)?;
        let body = match self.refusals {
            Refusals::Retried => Box::pin(self.connection.fetch(request, self.timeout))
                .await?
                .into_body(),
            Refusals::Counted => {
                self.in_time(async { Ok(self.send_once(request).await?.read_all().await?) })
                    .await?
            }
        };

        Ok(Answer {
            body,
            span: Span {
                sent,
                answered: Instant::now(),
            },
        })
    }

    fn request(
        &self,
        method: Method,
        path: &str,
        payload: Option<Payload>,
    ) -> Result<Request<Full<Bytes>>, Failure> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(ACCEPT, self.format.media_type());
        let request = match payload {
            Some(Payload(content_type, bytes)) => request
                .header(CONTENT_TYPE, content_type)
                .body(bytes.into()),
            None => request.body(Default::default()),
        };
        request.map_err(Failure::wrong)
    }

    async fn send_once(&self, request: Request<Full<Bytes>>) -> Result<Body, Failure> {
        let response = self.connection.raw(request).await?;
        let code = response.status();
        if code.is_success() {
            return Ok(response.into_body());
        }

        let retry_after = retry_after(&response);
        let body = response.into_body().read_all().await.unwrap_or_default();
        let status =
            Status::read(Format::Json, &body).or_else(|_| Status::read(Format::Protobuf, &body));
        let message = status.map_or(code.to_string(), |status| status.message);
        Err(Failure {
            retry_after,
            ..Failure::new(code.as_u16(), message)
        })
    }

    async fn in_time<T>(
        &self,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let late = |_| Failure::new("timeout", format!("no answer in {:?}", self.timeout));
        tokio::time::timeout(self.timeout, request)
            .await
            .map_err(late)?
    }
}
