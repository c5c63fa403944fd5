//! Asks the authorizers whether the user may make the request.

use std::sync::Arc;

use skiff_auth::{Attributes, Authorizer, Explain};
use skiff_meta::Status;

use crate::observers::{RequestRecord, Step};
use crate::web::Request;

pub(crate) struct Authorization {
    pub(crate) authorizer: Arc<Authorizer>,
    /// A non-resource URL whose route makes a stricter check of its own.
    pub(crate) exempt_path: Option<&'static str>,
}

impl Authorization {
    pub(super) async fn check(
        &self,
        attributes: &Attributes<'_>,
        request: &Request<'_>,
        record: &RequestRecord<'_>,
    ) -> Result<(), Status> {
        if self.exempt_path == Some(request.path) {
            return Ok(());
        }

        let explain = if record.wants_reasons() {
            Explain::Everything
        } else {
            Explain::Refusals
        };

        let decision = self
            .authorizer
            .decide(attributes, &request.selectors(), explain)
            .await;
        record.report(Step::Authorized {
            user: attributes.user,
            decision: &decision,
        });
        decision.enforce(attributes)
    }
}
