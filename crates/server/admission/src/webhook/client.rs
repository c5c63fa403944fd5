//! Finds where a webhook is, and posts to it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use skiff_callout::{Credentials, Endpoint};
use skiff_schema::Cursor;
use skiff_value::Value;

use crate::request::Cluster;
use crate::service::ServiceReference;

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
}

/// Calls one admission or conversion webhook.
pub struct Client {
    endpoint: Endpoint,
    service: Option<ServiceReference>,
}

impl Client {
    /// From a `clientConfig`.
    pub fn new(config: &Value) -> Result<Client, CallError> {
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
        Ok(Client {
            endpoint: endpoint.map_err(|why| CallError::Configuration(why.to_string()))?,
            service,
        })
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
        let address = address.map_err(|why| self.endpoint.failed_post(timeout, why))?;
        Ok(self.endpoint.post(body, address.as_ref(), timeout).await?)
    }
}
