//! Takes the tracking finalizer off the pods that no Job will count any more.

use skiff_runtime::{Informer, Key, Queue, Term, if_found};

use super::policy;
use crate::manager::{DONE, Manager, Outcome, Reconcile, keys};
use crate::model::{JOB_FINALIZER, Job, Pod};
use crate::writes;

pub(super) fn start(manager: &mut Manager) {
    let queue = Queue::default();
    let pods = manager.informer::<Pod>();
    manager.watch(&queue, |pod: &Pod| {
        policy::is_tracked(pod).then(|| pod.metadata.key())
    });

    let handler_queue = queue.clone();
    let lookup = pods.clone();
    manager.shared_informer::<Job>().on_change(move |old, new| {
        if let Some(job) =
            old.filter(|old| new.is_none_or(|new| old.end().is_none() && new.end().is_some()))
        {
            keys(lookup.find(&Term::Controller(job.metadata.uid.clone())))
                .into_iter()
                .for_each(|key| handler_queue.add(key));
        }
    });

    let controller = Controller {
        pods,
        jobs: manager.informer(),
    };
    manager.run_workers("finalizer of pod", 32, queue, controller);
}

struct Controller {
    pods: Informer<Pod>,
    jobs: Informer<Job>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.jobs.synced().await;
        let Some(pod) = self.pods.get(&key).filter(|pod| policy::is_tracked(pod)) else {
            return DONE;
        };

        if let Some(owner) = pod.metadata.controller() {
            if (&*owner.api_version, &*owner.kind) != ("batch/v1", "Job") {
                return DONE;
            }

            let key = Key::new(key.namespace, owner.name.clone());
            let job = match self
                .jobs
                .get(&key)
                .filter(|job| job.metadata.uid == owner.uid)
            {
                // The Job of another manager may be newer than the cache.
                None => if_found(self.jobs.api().get(&key).await)?,
                cached => cached,
            };

            if job.is_some_and(|job| {
                job.metadata.uid == owner.uid && (job.is_managed_elsewhere() || job.end().is_none())
            }) {
                return DONE;
            }
        }

        writes::remove_finalizer(self.pods.api(), &pod.metadata, JOB_FINALIZER)
            .await
            .and(DONE)
    }
}
