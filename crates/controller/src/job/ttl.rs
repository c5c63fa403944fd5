//! Deletes a Job `ttlSecondsAfterFinished` after its end.

use serde_json::json;
use skiff_runtime::{Informer, Key, Next, Time, if_found};

use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::model::Job;

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<Job>();
    let controller = Controller(manager.informer());
    manager.run_workers("expiry of Job", 8, queue, controller);
}

struct Controller(Informer<Job>);

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        let Some(job) = self.0.get(&key).filter(|job| !job.metadata.is_deleting()) else {
            return DONE;
        };

        let end = job.end().and_then(|end| end.last_transition_time);
        let Some((end, seconds)) = end.zip(job.spec.ttl_seconds_after_finished) else {
            return DONE;
        };
        if let Some(wait) = Time::now().until(end.plus(seconds)) {
            return Ok(Next::After(wait));
        }

        // The version makes sure that nobody has raised the time meanwhile.
        let options = json!({
            "propagationPolicy": "Foreground",
            "preconditions": {"resourceVersion": job.metadata.resource_version},
        });
        if_found(self.0.api().delete(&job.metadata, options).await).and(DONE)
    }
}
