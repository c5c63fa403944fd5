//! Starts the Jobs of each CronJob on time: carries out what `plan` decides.

mod plan;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use skiff_runtime::resources::CRON_JOBS;
use skiff_runtime::{
    ApiError, Event, Informer, Key, Meta, NoAnnotations, Queue, Recorder, Term, Text, Time,
    if_found,
};

use self::plan::Plan;
use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched, watched};
use crate::model::Job;
use crate::{ownership, writes};

#[derive(Default, Deserialize)]
#[serde(default)]
struct CronJob {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    schedule: Box<str>,
    time_zone: Option<Box<str>>,
    starting_deadline_seconds: Option<i64>,
    concurrency_policy: Box<str>,
    suspend: bool,
    job_template: Box<RawValue>,
    successful_jobs_history_limit: Option<usize>,
    failed_jobs_history_limit: Option<usize>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    active: Vec<Active>,
    last_schedule_time: Option<Time>,
    last_successful_time: Option<Time>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Active {
    api_version: Text,
    kind: Text,
    namespace: Text,
    name: Text,
    uid: Text,
    resource_version: Text,
}

watched!(CronJob, NoAnnotations, CRON_JOBS);

pub(crate) fn start(manager: &mut Manager) {
    let queue = Queue::default();
    let handler_queue = queue.clone();
    manager
        .shared_informer::<CronJob>()
        .on_change(move |old, new| {
            let Some(cron) = new else { return };
            // A new schedule takes effect at its next time, so that the edit itself starts no run.
            let is_rescheduled = old.is_some_and(|old| {
                (&old.spec.schedule, &old.spec.time_zone)
                    != (&cron.spec.schedule, &cron.spec.time_zone)
            });
            let next = is_rescheduled
                .then(|| {
                    Time::now().until(plan::schedule(cron).ok()?.next(Time::now().0).map(Time)?)
                })
                .flatten();
            handler_queue.add_after(cron.metadata.key(), next.unwrap_or_default());
        });

    let matters = |old: &Job, new: &Job| {
        old.end() != new.end() || old.metadata.owner_references != new.metadata.owner_references
    };
    manager.watch_if(&queue, matters, |job| {
        ownership::controller_key::<CronJob, _>(&job.metadata)
    });

    let controller = Controller {
        cron_jobs: manager.informer(),
        jobs: manager.informer(),
        recorder: manager.recorder.named("cronjob-controller"),
    };
    manager.run_workers("CronJob", 8, queue, controller);
}

struct Controller {
    cron_jobs: Informer<CronJob>,
    jobs: Informer<Job>,
    recorder: Recorder,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.jobs.caught_up().await?;
        self.cron_jobs.caught_up().await?;
        let Some(cron) = self.cron_jobs.get(&key) else {
            return DONE;
        };

        let jobs = self.jobs.find(&Term::Controller(cron.metadata.uid.clone()));
        let Plan {
            mut status,
            events,
            delete,
            start,
            next,
        } = plan::plan(&cron, jobs, Time::now());

        let record = |event| {
            self.recorder
                .record(&CronJob::RESOURCE, &cron.metadata, event)
        };
        for job in delete {
            let options = json!({"propagationPolicy": "Background"});
            let deleted = if_found(self.jobs.api().delete(&job.metadata, options).await)?;
            if deleted.is_some() {
                let message = format!("Deleted job {}", job.metadata.name);
                record(Event::normal("SuccessfulDelete", message));
            }
        }

        // The status is written even if the Job cannot be created.
        let mut outcome = Ok(());
        if let Some((due, zone)) = start {
            outcome = self.create_job(&cron, due, zone, &mut status).await;
        }

        if status != cron.status {
            writes::status_by_uid(self.cron_jobs.api(), &cron.metadata, &status).await?;
        }

        events.into_iter().for_each(record);
        outcome.map(|()| {
            next.map(|next| Time::now().until(next).unwrap_or_default())
                .into()
        })
    }
}

impl Controller {
    /// The name stands for the due time, so that no run starts twice.
    async fn create_job(
        &self,
        cron: &CronJob,
        due: Time,
        zone: TimeZone,
        status: &mut Status,
    ) -> Result<(), ApiError> {
        let key = Key::new(cron.metadata.namespace.clone(), plan::job_name(cron, due));
        let record = |event| {
            self.recorder
                .record(&CronJob::RESOURCE, &cron.metadata, event)
        };

        let manifest = job_of(cron, &key, due, zone)?;
        let created = self.jobs.api().create(&key.namespace, &manifest).await;
        let (uid, resource_version) = match created {
            Ok(job) => {
                record(Event::normal(
                    "SuccessfulCreate",
                    format!("Created job {}", key.name),
                ));
                (job.uid.into(), job.resource_version.into())
            }

            // An earlier sync may have made it and not got as far as the status.
            Err(error) if error.is_already_exists() => {
                let job = self.jobs.api().get_metadata(&key).await?;
                if job
                    .controller()
                    .is_none_or(|owner| owner.uid != cron.metadata.uid)
                {
                    return Ok(());
                }
                (job.uid, job.resource_version.into())
            }

            Err(error) => {
                if !error.is_outage() && !error.is_namespace_terminating() {
                    record(Event::warning(
                        "FailedCreate",
                        format!("Error creating job: {error}"),
                    ));
                }
                return Err(error);
            }
        };

        let Key { namespace, name } = key;
        status.active.push(Active {
            api_version: "batch/v1".into(),
            kind: "Job".into(),
            namespace,
            name,
            uid,
            resource_version,
        });

        status.last_schedule_time = Some(due);
        Ok(())
    }
}

fn job_of(cron: &CronJob, key: &Key, due: Time, zone: TimeZone) -> Result<Value, ApiError> {
    let template: Value = skiff_runtime::from_json(cron.spec.job_template.get().as_bytes())?;
    let given = &template["metadata"];
    let owners = [cron.metadata.as_controller(&CronJob::RESOURCE)];
    let mut metadata = json!({
        "name": key.name,
        "labels": given["labels"],
        "annotations": given["annotations"],
        "ownerReferences": owners,
    });

    let time = Timestamp::from_second(due.0).unwrap_or_default();
    let local = time.display_with_offset(zone.to_offset(time)).to_string();
    metadata["annotations"]["batch.kubernetes.io/cronjob-scheduled-timestamp"] =
        json!(local.replace("+00:00", "Z"));
    Ok(json!({"metadata": metadata, "spec": template["spec"]}))
}
