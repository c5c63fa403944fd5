//! The cluster that a kubeconfig names, and single requests to it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use http::header::{ACCEPT, DATE};
use http::{Request, Response};
use serde::de::DeserializeOwned;
use skiff_meta::Status;
use skiff_runtime::{ApiError, Body, ClientOptions, Connection, Time};

use crate::Error;

pub(crate) const JSON: &str = "application/json";
const TIMEOUT: Duration = Duration::from_secs(30);

/// A cluster, and the namespace that is meant when none is named.
#[derive(Clone)]
pub struct Cluster {
    connection: Connection,
    pub(crate) namespace: String,
    /// By how many seconds the server's clock is ahead of ours.
    skew: Arc<AtomicI64>,
}

impl Cluster {
    /// Takes kubectl's `--kubeconfig`, `--context` and `--namespace`, with its defaults. Sends nothing.
    pub async fn connect(
        path: Option<&Path>,
        context: Option<String>,
        namespace: Option<String>,
    ) -> Result<Self, Error> {
        let mut kubeconfig = skiff_runtime::read_kubeconfig(path)?;
        kubeconfig.current_context = context.or(kubeconfig.current_context);
        let current = kubeconfig.contexts.iter().find(|it| Some(&it.name) == kubeconfig.current_context.as_ref());
        let usual = current.and_then(|named| named.context.as_ref()?.namespace.clone());
        let namespace = [namespace, usual].into_iter().flatten().find(|name| !name.is_empty());
        let options = ClientOptions { component: "skiff", qps: None, burst: None };
        let connection = Connection::new(kubeconfig, options).await?;
        Ok(Self { connection, namespace: namespace.unwrap_or("default".into()), skew: Arc::default() })
    }

    /// The way there.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// The namespace that is meant when none is named.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The time by the server's clock, which stamped the objects.
    pub(crate) fn now(&self) -> Time {
        Time::now().plus(self.skew.load(Ordering::Relaxed))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(&self.bytes(path, JSON).await?)?)
    }

    pub(crate) async fn bytes(&self, path: &str, accept: &str) -> Result<Vec<u8>, ApiError> {
        let request = Request::get(path).header(ACCEPT, accept);
        in_time(async { self.send(request, Vec::new()).await?.into_body().read_all().await }).await
    }

    /// The start of a successful answer.
    pub(crate) async fn send(&self, head: http::request::Builder, body: Vec<u8>) -> Result<Response<Body>, ApiError> {
        let request = head.body(body.into()).map_err(|error| ApiError::Malformed(error.to_string()))?;
        let response = self.connection.raw(request).await?;
        let date = response.headers().get(DATE).and_then(|date| jiff::fmt::rfc2822::parse(date.to_str().ok()?).ok());
        if let Some(date) = date {
            let skew = date.timestamp().as_second() - Time::now().0;
            self.skew.store(if skew.abs() > 2 { skew } else { 0 }, Ordering::Relaxed);
        }
        let code = response.status();
        if code.is_success() {
            return Ok(response);
        }
        let status = serde_json::from_slice(&response.into_body().read_all().await?);
        let status = status.unwrap_or(Status { message: code.to_string(), ..Status::default() });
        Err(ApiError::Refused(Status { code: code.as_u16(), ..status }))
    }
}

pub(crate) async fn in_time<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = |_| ApiError::Interrupted(format!("no answer in {TIMEOUT:?}"));
    tokio::time::timeout(TIMEOUT, request).await.map_err(late)?
}

/// A path with these parameters, without the empty ones.
pub(crate) fn with_query(path: &str, parameters: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    match query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty())).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}
