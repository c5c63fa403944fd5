//! Deletes each PodCertificateRequest once its kubelet has had time to fetch the answer.

use serde::Deserialize;
use skiff_release::Gate;
use skiff_runtime::{Informer, Key, Meta, Next, NoAnnotations, Resource, Time, View};

use crate::manager::{DONE, Manager, Outcome, Reconcile, watched};
use crate::writes;

const LIFETIME_SECONDS: i64 = 15 * 60;

#[derive(Deserialize)]
struct Request {
    metadata: Meta,
}

watched!(
    Request,
    NoAnnotations,
    Resource::new("certificates.k8s.io/v1", "PodCertificateRequest", "podcertificaterequests"),
    view: View::Metadata,
);

pub(crate) fn start(manager: &mut Manager) {
    if !manager.release.on(Gate::PodCertificateRequest) {
        return;
    }

    manager.fall_back_to::<Request>("certificates.k8s.io/v1beta1");
    let queue = manager.queue_for::<Request>();
    let controller = Controller(manager.informer());
    manager.run_workers("clearing of PodCertificateRequest", 4, queue, controller);
}

struct Controller(Informer<Request>);

fn expiry(request: &Request) -> Time {
    request
        .metadata
        .creation_timestamp
        .unwrap_or_default()
        .plus(LIFETIME_SECONDS)
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Some(request) = self.0.get(&key) else {
            return DONE;
        };
        if let Some(wait) = Time::now().until(expiry(&request)) {
            return Ok(Next::After(wait));
        }

        writes::delete(self.0.api(), &request.metadata).await?;
        DONE
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn a_request_lasts_a_quarter_of_an_hour() {
        let request = fixture(
            json!({"metadata": {"creationTimestamp": Time(100)}}),
            json!({}),
        );
        assert_eq!(expiry(&request), Time(1000));
    }
}
