//! Approves a kubelet's request for a client certificate, if its sender has the right to one.

use std::time::Duration;

use serde_json::json;
use skiff_runtime::{Api, ApiError, Informer, Key, Next, Resource, Time};

use super::{Request, Spec, rules};
use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::writes;

const REVIEWS: Resource = Resource::new(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<Request>();
    let controller = Controller {
        requests: manager.informer(),
        reviews: Api::new(&manager.connection, REVIEWS),
    };
    manager.run_workers("approval of", 4, queue, controller);
}

struct Controller {
    requests: Informer<Request>,
    reviews: Api,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        let is_open = |it: &Request| {
            it.spec.signer_name == rules::KUBELET_CLIENT && !it.is("Approved") && !it.is("Denied")
        };
        let Some(request) = self.requests.get(&key).filter(|request| is_open(request)) else {
            return DONE;
        };
        let (spec, Ok(parsed)) = (&request.spec, rules::admit(&request.spec)) else {
            return DONE;
        };

        let renewal =
            (spec.username == parsed.common_name).then_some(("selfnodeclient", "self kubelet"));
        for (subresource, whose) in renewal.into_iter().chain([("nodeclient", "kubelet")]) {
            if self.may_create(spec, subresource).await? {
                let message =
                    format!("Auto approving {whose} client certificate after SubjectAccessReview.");
                let patch = json!({
                    "status": {
                        "conditions": request.conditions_with("Approved", "AutoApproved", &message),
                    },
                });
                return self
                    .requests
                    .api()
                    .patch_subresource(&key, "approval", &writes::guarded(&request.metadata, patch))
                    .await
                    .and(DONE);
            }
        }

        // The right may yet be granted. The older the request, the less often that is asked.
        let age = request
            .metadata
            .creation_timestamp
            .and_then(|created| created.until(Time::now()))
            .unwrap_or_default();
        Ok(Next::After(
            age.clamp(Duration::from_secs(1), Duration::from_secs(1000)),
        ))
    }
}

impl Controller {
    /// Whether the request's sender may create this subresource of requests, which exists only to
    /// be named in roles.
    async fn may_create(&self, sender: &Spec, subresource: &str) -> Result<bool, ApiError> {
        let review = json!({"spec": {
            "user": sender.username,
            "uid": sender.uid,
            "groups": sender.groups,
            "extra": sender.extra,
            "resourceAttributes": {
                "group": "certificates.k8s.io",
                "resource": "certificatesigningrequests",
                "subresource": subresource,
                "verb": "create",
            },
        }});

        let answer = self.reviews.review(&review).await?;
        Ok(answer["status"]["allowed"] == true)
    }
}
