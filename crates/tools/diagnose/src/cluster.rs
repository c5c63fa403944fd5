//! The cluster that a kubeconfig names, and single requests to it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use http::header::{ACCEPT, DATE};
use http::{Request, Response};
use serde::de::DeserializeOwned;
use skiff_runtime::{ApiError, Body, ClientConfig, ClientOptions, Connection, Time};

use crate::Error;

pub(crate) const JSON: &str = "application/json";
const TIMEOUT: Duration = Duration::from_secs(30);

/// A cluster, and the namespace that is meant when none is named.
#[derive(Clone)]
pub struct Cluster {
    connection: Connection,
    pub(crate) namespace: String,
    /// The name of the kubeconfig's context, if there is one.
    pub(crate) context: String,
    /// By how many seconds the server's clock is ahead of ours.
    skew: Arc<AtomicI64>,
}

/// With the namespace `default`.
impl From<Connection> for Cluster {
    fn from(connection: Connection) -> Self {
        Self {
            connection,
            namespace: "default".into(),
            context: String::new(),
            skew: Arc::default(),
        }
    }
}

impl Cluster {
    /// Takes kubectl's `--kubeconfig`, `--context` and `--namespace`, with its defaults. Sends
    /// nothing.
    pub async fn connect(
        path: Option<&Path>,
        context: Option<String>,
        namespace: Option<String>,
    ) -> Result<Self, Error> {
        let config = ClientConfig::like_kubectl(path, context)?;
        let namespace = namespace
            .filter(|name| !name.is_empty())
            .unwrap_or(config.namespace.clone());
        let options = ClientOptions {
            component: "skiff",
            qps: None,
            burst: None,
        };

        Ok(Self {
            namespace,
            context: config.context.clone(),
            ..Connection::from_config(config, options).await?.into()
        })
    }

    /// The way there.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// The namespace that is meant when none is named.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The time by the server's clock, which stamped the objects, going by its last answer.
    pub fn now(&self) -> Time {
        Time::now().plus(self.skew.load(Ordering::Relaxed))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        Ok(skiff_runtime::from_json(&self.bytes(path, JSON).await?)?)
    }

    pub(crate) async fn bytes(&self, path: &str, accept: &str) -> Result<Vec<u8>, ApiError> {
        Ok(self
            .fetch(Request::get(path).header(ACCEPT, accept), Vec::new())
            .await?
            .into_body())
    }

    /// The whole of a successful answer.
    pub(crate) async fn fetch(
        &self,
        head: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<Response<Vec<u8>>, ApiError> {
        let response = self
            .connection
            .fetch(head.body(body.into())?, TIMEOUT)
            .await?;

        let date = response
            .headers()
            .get(DATE)
            .and_then(|date| jiff::fmt::rfc2822::parse(date.to_str().ok()?).ok());
        if let Some(date) = date {
            let skew = date.timestamp().as_second() - Time::now().0;
            self.skew
                .store(if skew.abs() > 2 { skew } else { 0 }, Ordering::Relaxed);
        }

        Ok(response)
    }

    pub(crate) async fn watch(&self, path: &str) -> Result<Body, ApiError> {
        Ok(self
            .connection
            .open(Request::get(path).body(Default::default())?, TIMEOUT)
            .await?
            .into_body())
    }
}

/// A path with these parameters, without the empty ones.
pub(crate) fn with_query(path: &str, parameters: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    match query
        .extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()))
        .finish()
    {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}
