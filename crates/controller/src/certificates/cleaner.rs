//! Deletes requests an hour after they are settled, a day after they have stalled, or when their
//! certificate expires.

use skiff_runtime::{Condition, Informer, Key, Next, Time};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::Request;
use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::writes;

const HOUR: i64 = 3600;

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<Request>();
    let controller = Controller(manager.informer());
    manager.run_workers("clearing of request", 4, queue, controller);
}

struct Controller(Informer<Request>);

fn expiry(request: &Request) -> Option<Time> {
    let created = request.metadata.creation_timestamp?;
    let issued = !request.status.certificate.is_empty();
    let since = |kind| {
        Some(
            Condition::find(&request.status.conditions, kind)?
                .last_update_time
                .unwrap_or(created),
        )
    };
    let settled = since("Denied")
        .or(since("Failed"))
        .or(since("Approved").filter(|_| issued));

    let due = settled.map_or(
        since("Approved").unwrap_or(created).plus(24 * HOUR),
        |settled| settled.plus(HOUR),
    );
    let end = |der: Vec<u8>| {
        let (_, certificate) = X509Certificate::from_der(&der).ok()?;
        // A certificate ends in real time.
        let lead = skiff_clock::lead().as_secs() as i64;
        Some(Time(certificate.validity().not_after.timestamp()).plus(lead))
    };

    Some(
        super::der_in(&request.status.certificate)
            .and_then(end)
            .map_or(due, |end| end.min(due)),
    )
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Some(request) = self.0.get(&key) else {
            return DONE;
        };
        match expiry(&request).map(|expiry| Time::now().until(expiry)) {
            Some(None) => writes::delete(self.0.api(), &request.metadata)
                .await
                .and(DONE),
            wait => Ok(Next::from(wait.flatten())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn settled_requests_go_sooner() {
        for (kind, certificate, expected) in [
            ("Other", "", 24 * HOUR),
            ("Approved", "", 24 * HOUR + 9),
            ("Approved", "YQ==", HOUR + 9),
            ("Denied", "", HOUR + 9),
        ] {
            let status = json!({"certificate": certificate, "conditions": [{"type": kind, "lastUpdateTime": Time(9)}]});
            assert_eq!(
                expiry(&fixture(
                    json!({"metadata": {"creationTimestamp": Time(0)}}),
                    json!({"status": status})
                )),
                Some(Time(expected))
            );
        }
    }
}
