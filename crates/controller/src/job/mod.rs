//! Runs Jobs to their end: carries out what `plan` decides.

mod backoff;
mod counts;
mod indexes;
mod orphans;
mod plan;
mod policy;
#[cfg(test)]
mod tests;
pub(crate) mod ttl;

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use skiff_chance::HashMap;
use skiff_release::{Gate, Release};
use skiff_runtime::{ApiError, Informer, Key, Time};

use self::backoff::BackoffRecord;
use self::plan::{NewPod, Plan};
use crate::manager::{DONE, Manager, Outcome, Reconcile};
use crate::model::{JOB_FINALIZER, Job, Pod};
use crate::pod_control::{self, PodControl, take_list};
use crate::{ownership, writes};

const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";
/// What a generated name leaves for its prefix.
const MAX_PREFIX: usize = 58;

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<Job>();
    ownership::watch::<Job, Pod>(manager, &queue);
    let controller = Controller {
        release: manager.release,
        jobs: manager.informer(),
        pods: PodControl::new(manager, "job-controller"),
        backoff_records: Mutex::default(),
    };
    manager.run_workers("Job", 16, queue, controller);
    orphans::start(manager);
}

struct Controller {
    release: Release,
    jobs: Informer<Job>,
    pods: PodControl,
    /// Of the Jobs that have not ended.
    backoff_records: Mutex<HashMap<Key, BackoffRecord>>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.pods.cache.caught_up().await?;
        self.jobs.caught_up().await?;

        let is_ours =
            |job: &Job| !job.is_managed_elsewhere() || !self.release.on(Gate::JobManagedBy);
        let Some(job) = self
            .jobs
            .get(&key)
            .filter(|job| job.end().is_none() && is_ours(job))
        else {
            self.backoff_records.lock().remove(&key);
            return DONE;
        };
        let job = &*job;
        let Some(pods) = ownership::claim(job, &self.jobs, &self.pods.cache, |_| true).await?
        else {
            return DONE;
        };

        let backoff_until = self
            .backoff_records
            .lock()
            .entry(key.clone())
            .or_default()
            .update(job, &pods);

        let now = Time::now();
        let Plan {
            status,
            events,
            release,
            delete,
            create,
            recheck,
        } = plan::plan(job, &pods, backoff_until, self.release, now);

        // The order matters: a pod loses its finalizer only once the status has recorded it.
        if status != job.status {
            self.jobs
                .api()
                .patch_status(
                    &key,
                    &writes::guarded(&job.metadata, json!({"status": status})),
                )
                .await?;
        }

        for event in events {
            self.pods.record(job, event);
        }

        self.untrack(&release).await?;

        // Without its finalizer, a pod that is deleted here does not count as failed.
        let is_released = |pod| release.iter().any(|released| Arc::ptr_eq(released, pod));
        let unreleased: Vec<_> = delete
            .iter()
            .filter(|pod| !is_released(pod))
            .cloned()
            .collect();
        self.untrack(&unreleased).await?;

        self.pods.delete(job, &delete).await?;

        let manifests: Vec<_> = create
            .into_iter()
            .map(|new_pod| pod(job, new_pod))
            .collect();
        self.pods.create(job, &manifests).await?;

        pod_control::throttle(pods.len()).await;
        Ok(recheck
            .into_iter()
            .filter_map(|due| now.until(due))
            .min()
            .into())
    }
}

impl Controller {
    /// Takes the tracking finalizer off these pods.
    async fn untrack(&self, pods: &[Arc<Pod>]) -> Result<(), ApiError> {
        writes::all(
            pods.iter()
                .map(|pod| {
                    writes::remove_finalizer(self.pods.cache.api(), &pod.metadata, JOB_FINALIZER)
                })
                .collect(),
        )
        .await
    }
}

/// The manifest of a new pod.
fn pod(job: &Job, new_pod: NewPod) -> Value {
    let mut pod = pod_control::pod_from_template(job, &job.spec.template);
    let metadata = &mut pod["metadata"];
    let others = take_list(&mut metadata["finalizers"])
        .into_iter()
        .filter(|other| other != JOB_FINALIZER);
    metadata["finalizers"] = others.chain([json!(JOB_FINALIZER)]).collect();

    if let Some(index) = new_pod.index {
        add_index(job, &mut pod, index, new_pod.failures);
    }
    pod
}

/// Gives a pod of an indexed Job its index: in its name, labels, annotations, hostname and
/// environment.
fn add_index(job: &Job, pod: &mut Value, index: i64, (counted, ignored): (i64, i64)) {
    let metadata = &mut pod["metadata"];
    let suffix = format!("-{index}-");
    let stem: String = job
        .metadata
        .name
        .chars()
        .take(MAX_PREFIX.saturating_sub(suffix.len()))
        .collect();
    metadata["generateName"] = json!(stem + &suffix);

    metadata["labels"][INDEX] = json!(index.to_string());
    let annotations = &mut metadata["annotations"];
    annotations[INDEX] = json!(index.to_string());

    if job.spec.backoff_limit_per_index.is_some() {
        annotations["batch.kubernetes.io/job-index-failure-count"] = json!(counted.to_string());
    }

    if ignored > 0 {
        annotations["batch.kubernetes.io/job-index-ignored-failure-count"] =
            json!(ignored.to_string());
    }

    pod["spec"]["hostname"] = json!(format!("{}-{index}", job.metadata.name));
    for list in ["initContainers", "containers"] {
        for container in pod["spec"][list].as_array_mut().into_iter().flatten() {
            let mut variables = take_list(&mut container["env"]);
            if variables
                .iter()
                .all(|variable| variable["name"] != INDEX_VARIABLE)
            {
                let source =
                    json!({"fieldRef": {"fieldPath": format!("metadata.labels['{INDEX}']")}});
                variables.push(json!({"name": INDEX_VARIABLE, "valueFrom": source}));
            }
            container["env"] = variables.into();
        }
    }
}
