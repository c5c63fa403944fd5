//! Sends reviews to an authentication or authorization webhook, and remembers its responses.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use skiff_callout::{Endpoint, Error, decode_reply};
use skiff_schema::Cursor;
use skiff_value::{Value, json};

use crate::error::ConfigError;
use crate::response_cache::ResponseCache;

/// Of one call, unless a shorter one is set.
pub(crate) const MAX_TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPTS: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

/// Where a webhook is, and how long its answers hold.
#[derive(Clone, Debug)]
pub struct WebhookConfig {
    /// A kubeconfig file whose cluster is the webhook.
    pub kubeconfig: PathBuf,
    /// Of the reviews: `v1` or `v1beta1`.
    pub version: String,
    /// How long a yes is remembered.
    pub yes_for: Duration,
    /// How long a no is remembered. A failed call never is.
    pub no_for: Duration,
}

pub(crate) struct Webhook<T> {
    endpoint: Endpoint,
    config: WebhookConfig,
    timeout: Duration,
    responses: ResponseCache<T>,
}

impl<T: Clone> Webhook<T> {
    pub(crate) fn new(config: &WebhookConfig) -> Result<Self, ConfigError> {
        let endpoint =
            Endpoint::from_kubeconfig(&config.kubeconfig).map_err(ConfigError::Webhook)?;
        Ok(Self {
            endpoint,
            config: config.clone(),
            timeout: MAX_TIMEOUT,
            responses: ResponseCache::new(),
        })
    }

    pub(crate) fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Of the reviews that it is sent.
    pub(crate) fn version(&self) -> &str {
        &self.config.version
    }

    /// `read` makes the response from the review's status, and says whether it is a yes.
    pub(crate) async fn review(
        &self,
        group: &str,
        kind: &str,
        spec: Value,
        read: impl FnOnce(Cursor) -> (T, bool),
    ) -> Result<T, String> {
        let api_version = format!("{group}/{}", self.config.version);
        let review = json!({"apiVersion": api_version, "kind": kind, "metadata": {}, "spec": spec});
        let request = Bytes::from(review.to_string());
        if let Some(response) = self.responses.get(&request) {
            return Ok(response);
        }

        let type_name = format!("{}.v1.{kind}", group.trim_end_matches(".k8s.io"));
        let reply = match self.post_with_retries(&request).await {
            Ok(body) => decode_reply(&body, &type_name)
                .map_err(|why| format!("its answer is no {kind}: {why}")),
            Err(why) => Err(why.to_string()),
        };
        let reply = reply.inspect_err(|why| tracing::warn!("the {kind} webhook failed: {why}"))?;

        let (response, is_yes) = read(Cursor::of(&reply, &type_name).get("status"));
        let ttl = if is_yes {
            self.config.yes_for
        } else {
            self.config.no_for
        };
        self.responses.insert(&request, response.clone(), ttl);
        Ok(response)
    }

    /// Unlike an admission webhook, these are asked again after a failure that may pass.
    async fn post_with_retries(&self, review: &Bytes) -> Result<Bytes, Error> {
        let mut pause = FIRST_PAUSE;
        for _ in 1..ATTEMPTS {
            match self.endpoint.post(review.clone(), None, self.timeout).await {
                Err(Error::Http(status, _)) if matches!(status.as_u16(), 429 | 500 | 504) => {}
                outcome => return outcome,
            }
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.5);
        }
        self.endpoint.post(review.clone(), None, self.timeout).await
    }
}
