//! Sends one request, once, and notes when it left and when its answer was whole.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use serde_json::Value;
use skiff_runtime::{Body, Connection};
use tokio::time::Instant;

use crate::answer::{Partial, Status};
use crate::driver::Span;
use crate::tally::Failure;
use crate::{Format, Kind};

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) connection: Connection,
    pub(crate) format: Format,
    pub(crate) timeout: Duration,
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
        Self(Format::Json.media_type(), serde_json::to_vec(object).unwrap_or_default())
    }

    pub(crate) fn object(format: Format, kind: Kind, object: Value) -> Result<Self, Failure> {
        let (Format::Protobuf, Some(ty)) = (format, kind.schema()) else { return Ok(Self::json(&object)) };
        let mut object = object.into();
        skiff_schema::canonicalize(&mut object, ty).map_err(Failure::wrong)?;
        let mut bytes = Vec::new();
        skiff_schema::protobuf::write(&object, ty, &mut bytes);
        Ok(Self(format.media_type(), bytes))
    }
}

impl Client {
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
        self.call(Method::PATCH, &format!("{path}?fieldManager=skiff-bench&force=true"), Some(payload)).await
    }

    pub(crate) async fn stream(&self, path: &str) -> Result<Body, Failure> {
        self.in_time(self.send(Method::GET, path, None)).await
    }

    async fn call(&self, method: Method, path: &str, payload: Option<Payload>) -> Result<Answer, Failure> {
        let sent = Instant::now();
        let body = self.in_time(async { Ok(self.send(method, path, payload).await?.read_all().await?) }).await?;
        Ok(Answer { body, span: Span { sent, answered: Instant::now() } })
    }

    async fn send(&self, method: Method, path: &str, payload: Option<Payload>) -> Result<Body, Failure> {
        let request = Request::builder().method(method).uri(path).header(ACCEPT, self.format.media_type());
        let request = match payload {
            Some(Payload(content_type, bytes)) => request.header(CONTENT_TYPE, content_type).body(bytes.into()),
            None => request.body(Default::default()),
        };
        let (head, body) = self.connection.raw(request.map_err(Failure::wrong)?).await?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let body = body.read_all().await.unwrap_or_default();
        let status = Status::read(Format::Json, &body).or_else(|_| Status::read(Format::Protobuf, &body));
        Err(Failure::new(head.status.as_u16(), status.map_or(head.status.to_string(), |status| status.message)))
    }

    async fn in_time<T>(&self, request: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let late = |_| Failure::new("timeout", format!("no answer in {:?}", self.timeout));
        tokio::time::timeout(self.timeout, request).await.map_err(late)?
    }
}
