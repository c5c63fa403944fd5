//! Finds where a webhook is, and posts to it.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use skiff_callout::{Credentials, Endpoint};
use skiff_schema::Cursor;
use skiff_value::Value;

use crate::reach::StandIn;
use crate::request::Cluster;
use crate::service::{ServiceReference, Unresolved};

/// Why a webhook gave no usable answer. Its failure policy decides what follows.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError {
    /// It cannot be called as it is configured.
    #[error("its configuration is unusable: {0}")]
    Configuration(String),
    /// It did not answer.
    #[error("failed to call webhook: {0}")]
    Call(#[from] skiff_callout::Error),
    /// It answered with something else than was asked for.
    #[error("received invalid webhook response: {0}")]
    Invalid(String),
    /// Only simulated pods serve this Service, and their profile has the call skipped.
    #[error("only simulated pods serve it")]
    StoodIn(Arc<Value>),
}

/// Calls one admission or conversion webhook.
pub struct Client {
    /// A `caBundle` may be unusable only because the simulated pod that fills it in has not.
    endpoint: Result<Endpoint, skiff_callout::Error>,
    service: Option<ServiceReference>,
}

impl Client {
    /// From a `clientConfig`.
    pub fn new(config: &Value) -> Client {
        let config = Cursor::of(config, "admissionregistration.v1.WebhookClientConfig");
        let service = config.get("service").if_set();
        let service = service.map(|service| ServiceReference::new(service.value()));
        let url = match &service {
            Some(service) => service.url() + config.at("service.path").str(),
            None => config.get("url").str().to_owned(),
        };

        let ca_pem = BASE64_STANDARD
            .decode(config.get("caBundle").str())
            .unwrap_or_default();
        let endpoint = Endpoint::new(
            &url,
            &Credentials {
                ca_pem,
                ..Credentials::default()
            },
        );
        Client { endpoint, service }
    }

    /// Whether its URL and its `caBundle` can be used.
    pub fn is_usable(&self) -> bool {
        self.endpoint.is_ok()
    }

    /// The body of a successful reply.
    pub async fn post(
        &self,
        body: Bytes,
        timeout: Duration,
        cluster: &dyn Cluster,
    ) -> Result<Bytes, CallError> {
        let address = self
            .service
            .as_ref()
            .map(|service| service.resolve(cluster))
            .transpose();
        if let (Some(service), Err(why)) = (&self.service, &address)
            && let Some(service) = service.stood_in(cluster, why, StandIn::Webhooks)
        {
            return Err(CallError::StoodIn(service));
        }

        let endpoint = self.endpoint.as_ref().map_err(|cause| match &address {
            Err(why @ Unresolved::Simulated(_)) => {
                CallError::Configuration(format!("{cause}; also, {why}"))
            }
            _ => CallError::Configuration(cause.to_string()),
        })?;
        let address = address.map_err(|why| endpoint.failed_post(timeout, why))?;
        Ok(endpoint.post(body, address.as_ref(), timeout).await?)
    }
}
