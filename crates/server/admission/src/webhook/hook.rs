//! One webhook as its configuration describes it, and the requests that it is for.

use std::time::Duration;

use skiff_cel::{AdmissionCompiler, Dialect};
use skiff_meta::Status;
use skiff_release::Release;
use skiff_schema::Cursor;
use skiff_value::Value;

use super::client::Client;
use crate::criteria::Criteria;
use crate::expressions::{Conditions, Inputs};
use crate::request::{Request, ResourceNames, confirmed};
use crate::versioned::VersionedObjects;

pub(crate) struct Hook {
    pub(super) name: String,
    pub(super) client: Client,
    pub(super) timeout: Duration,
    pub(super) fails_open: bool,
    pub(super) reinvocable: bool,
    /// The first `AdmissionReview` version that both sides know.
    pub(super) review_version: Option<&'static str>,
    criteria: Criteria,
    conditions: Conditions,
    supports_dry_run: bool,
}

impl Hook {
    /// What is wrong with a configuration is kept, and reported to the requests that it matches.
    pub(super) fn new(webhook: Cursor, release: Release) -> Hook {
        let known_version = |version: &str| {
            ["v1", "v1beta1"]
                .into_iter()
                .find(|known| version == *known)
        };

        Hook {
            name: webhook.get("name").str().to_owned(),
            client: Client::new(webhook.get("clientConfig").value()),
            timeout: Duration::from_secs(
                webhook
                    .get("timeoutSeconds")
                    .value()
                    .as_u64()
                    .unwrap_or(10)
                    .clamp(1, 30),
            ),
            fails_open: webhook.get("failurePolicy").str() == "Ignore",
            reinvocable: webhook.get("reinvocationPolicy").str() == "IfNeeded",
            review_version: webhook
                .get("admissionReviewVersions")
                .strings()
                .find_map(known_version),
            criteria: Criteria::of_webhook(webhook),
            conditions: Conditions::new(
                webhook.get("matchConditions"),
                &AdmissionCompiler::new(Dialect::of_stored(release), false),
            ),
            supports_dry_run: ["None", "NoneOnDryRun"].contains(&webhook.get("sideEffects").str()),
        }
    }

    /// The API in which to show this request to the webhook, if it is to be called.
    pub(super) async fn select<'a>(
        &self,
        request: &Request<'a>,
        object: &Value,
    ) -> Result<Option<ResourceNames<'a>>, Status> {
        let Some(names) = confirmed(request, || self.criteria.select(request, object)).await?
        else {
            return Ok(None);
        };

        if !self.conditions.is_empty() {
            let view = VersionedObjects::new(request, object, names).await?;
            match self
                .conditions
                .hold(&Inputs::new(request, &view), &Value::Null)
            {
                Ok(true) => {}
                Err(why) if !self.fails_open => return Err(request.forbidden(object, why)),
                Ok(false) | Err(_) => return Ok(None),
            }
        }

        if request.dry_run && !self.supports_dry_run {
            return Err(Status::bad_request(format_args!(
                "admission webhook {:?} does not support dry run",
                self.name
            )));
        }
        Ok(Some(names))
    }
}
