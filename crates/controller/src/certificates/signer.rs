//! Signs approved requests.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use skiff_runtime::{ApiError, Informer, Key, Time};

use super::{Request, Signers, rules};
use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::writes;

const SHORTEST_LIFE: i64 = 600;

pub(crate) fn start(manager: &mut Manager, signers: Signers) {
    if [
        &signers.client,
        &signers.kubelet_client,
        &signers.kubelet_serving,
        &signers.legacy,
    ]
    .iter()
    .any(|it| it.is_some())
    {
        let queue = manager.queue_for::<Request>();
        let requests = manager.informer();
        manager.run_workers("signing of", 4, queue, Controller { requests, signers });
    }
}

struct Controller {
    requests: Informer<Request>,
    signers: Signers,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        let is_due = |it: &Request| {
            it.is("Approved")
                && !it.is("Denied")
                && !it.is("Failed")
                && it.status.certificate.is_empty()
        };
        let Some(request) = self.requests.get(&key).filter(|request| is_due(request)) else {
            return DONE;
        };

        let Some(authority) = self.signers.by_name(&request.spec.signer_name) else {
            return DONE;
        };

        let longest = i64::try_from(self.signers.duration.as_secs()).unwrap_or(i64::MAX);
        let life = request
            .spec
            .expiration_seconds
            .map_or(longest, |asked| asked.max(SHORTEST_LIFE).min(longest));
        let status = match rules::admit(&request.spec) {
            Ok(parsed) => {
                let issued = authority.issue(&parsed, &request.spec.usages, life, Time::real_now());
                let pem = issued.map_err(|error| ApiError::Credentials(error.to_string()))?;
                json!({"certificate": BASE64_STANDARD.encode(pem)})
            }
            Err(violation) => {
                json!({
                    "conditions": request.conditions_with("Failed", "SignerValidationFailure", &violation),
                })
            }
        };

        writes::status(self.requests.api(), &request.metadata, &status)
            .await
            .and(DONE)
    }
}
