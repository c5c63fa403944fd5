//! The rules for Jobs and CronJobs.

use jiff::tz::TimeZone;
use skiff_meta::cron::{self, Schedule};
use skiff_meta::time::human_duration;
use skiff_runtime::Time;

use super::analyzer::Analyzer;
use super::diagnosis::{Phase, Recovery};
use super::model::{Object, Pod, items, number, text, time};
use crate::kinds::JOBS;
use crate::wording::count;

/// A run that is so many seconds late has been missed.
const LATE: i64 = 15;

impl<'f> Analyzer<'f> {
    pub(super) fn job(&mut self, job: &'f Object) {
        let spec = &job["spec"];
        let status = &job["status"];
        let holding = |kinds: [&str; 2]| {
            kinds
                .map(|kind| job.condition(kind))
                .into_iter()
                .find(|it| it["status"] == "True")
        };
        if holding(["Complete", "SuccessCriteriaMet"]).is_some() {
            return self.pass_pods_of(job);
        }

        let pods = self.pods_of(job).unwrap_or_default();
        let mut failed: Vec<&Pod> = pods
            .iter()
            .copied()
            .filter(|pod| pod.status.phase == "Failed")
            .collect();
        failed.sort_by_key(|pod| std::cmp::Reverse(pod.metadata.creation_timestamp));

        if let Some(failure) = holding(["Failed", "FailureTarget"]) {
            return self.failed_job(job, failure, &failed);
        }

        if spec["suspend"] == true {
            return self.suspended(job);
        }

        let active: Vec<&Pod> = pods.iter().copied().filter(|pod| pod.is_active()).collect();
        let found = self.count_findings(|analyzer| {
            for pod in active.iter() {
                analyzer.pod(pod);
            }

            let left = spec["completions"]
                .as_i64()
                .map_or(i64::MAX, |all| all - number(&status["succeeded"]));
            if number(&status["active"]) < number(&spec["parallelism"]).min(left) {
                analyzer.failed_create(job, &pods);
            }

            // A retry that runs has put the failures before it right, so far.
            if !active.iter().any(|pod| pod.is_ready()) {
                for pod in failed.iter() {
                    analyzer.pod(pod);
                }
            }
        });
        if found.all == 0 {
            self.waiting_job(job, !pods.is_empty());
        }
    }

    /// A simulated pod that has succeeded may not have done its work, which an Event then says.
    fn pass_pods_of(&mut self, job: &Object) {
        if !self.is_survey() && self.cache.simulation().is_some() {
            for pod in self.pods_of(job).unwrap_or_default() {
                self.pass(&pod.metadata);
            }
        }
    }

    /// Says what an unfinished Job waits for, when nothing is wrong with its pods.
    fn waiting_job(&mut self, job: &Object, has_pods: bool) {
        let spec = &job["spec"];
        let status = &job["status"];

        if status.get("startTime").is_none() && !has_pods {
            match spec["managedBy"]
                .as_str()
                .filter(|manager| *manager != "kubernetes.io/job-controller")
            {
                Some(manager) => {
                    let detail = format!("{manager} has not started it");
                    let fix = format!("check that {manager} runs");
                    self.report(
                        Phase::Controller
                            .cause("NoController", detail, fix)
                            .with_recovery(Recovery::Maybe),
                    );
                }
                None => self.idle_controller(job.changed(), "started it"),
            }
        } else if spec["parallelism"] == 0 {
            self.report(Phase::Controller.cause(
                "Paused",
                "its parallelism is 0",
                "raise spec.parallelism",
            ));
        } else if number(&status["active"]) == 0 || self.target.awaits_end && self.is_named() {
            let [active, done] = ["active", "succeeded"].map(|field| number(&status[field]));
            self.report(Phase::Controller.underway(
                "Running",
                format!("{} active, {done} done", count(active, "pod")),
            ));
        }
    }

    /// `failure` is the condition that says so, and `failed` are its failed pods, the latest first.
    fn failed_job(&mut self, job: &Object, failure: &serde_json::Value, failed: &[&'f Pod]) {
        let spec = &job["spec"];
        let status = &job["status"];
        let reason = text(&failure["reason"]);
        let message = text(&failure["message"]);

        // The pods of a Job that ran out of time were stopped by it, and are no cause.
        let is_late = reason == "DeadlineExceeded";
        let found = self.count_findings(|analyzer| {
            failed
                .iter()
                .filter(|_| !is_late)
                .for_each(|pod| analyzer.pod(pod))
        });

        let (detail, fix) = if is_late {
            (
                format!(
                    "it ran for longer than {}s",
                    number(&spec["activeDeadlineSeconds"])
                ),
                "raise activeDeadlineSeconds",
            )
        } else {
            (
                format!(
                    "{message} ({} failed)",
                    count(number(&status["failed"]), "pod")
                ),
                "mend what made its pods fail",
            )
        };

        let fix = format!("{fix}, then delete the Job and create it again");
        self.report(
            Phase::Controller
                .cause(reason, detail, fix)
                .symptom(found.faults > 0),
        );
    }

    pub(super) fn cron_job(&mut self, cron_job: &'f Object) {
        let spec = &cron_job["spec"];
        let meta = &cron_job.metadata;
        let jobs = self
            .cache
            .list(&JOBS, &meta.namespace)
            .unwrap_or_default()
            .iter();
        let jobs = jobs.filter(|job| {
            job.metadata
                .controller()
                .is_some_and(|owner| owner.uid == meta.uid)
        });

        if spec["suspend"] == true {
            return self.suspended(cron_job);
        }

        // Only the latest run counts, and one that has ended only if the template is still the one
        // that it ran.
        let template = |job: &'f serde_json::Value| &job["spec"]["template"]["spec"];
        let latest = jobs
            .max_by_key(|job| (job.metadata.creation_timestamp, &job.metadata.name))
            .filter(|job| {
                job.condition("Failed")["status"] != "True"
                    || job.metadata.creation_timestamp > cron_job.changed()
                    || template(&job.value) == template(&spec["jobTemplate"])
            });

        let found = self
            .count_findings(|analyzer| latest.into_iter().for_each(|job| analyzer.examine(job)));
        self.check_schedule(cron_job, found.faults > 0);
    }

    /// Reports a run that should have started and has not. `has_faulty_job` is whether the latest
    /// run has a fault.
    fn check_schedule(&mut self, cron_job: &'f Object, has_faulty_job: bool) {
        let spec = &cron_job["spec"];
        let meta = &cron_job.metadata;
        let zone = spec["timeZone"]
            .as_str()
            .map_or(Some(TimeZone::UTC), cron::time_zone);
        let Some(schedule) =
            zone.and_then(|zone| Schedule::parse(text(&spec["schedule"]), zone).ok())
        else {
            return;
        };

        let last = time(&cron_job["status"]["lastScheduleTime"])
            .max(cron_job.changed())
            .unwrap_or_default();
        let Some(due) = schedule.next(last.0).map(Time) else {
            let detail = format!("the schedule {} never comes round", spec["schedule"]);
            return self.report(Phase::Controller.cause(
                "InvalidSchedule",
                detail,
                "correct spec.schedule",
            ));
        };

        let refused = self.count_findings(|analyzer| {
            let latest = analyzer
                .cache
                .warnings(meta)
                .iter()
                .find(|event| event.reason == "FailedCreate");
            if let Some(event) = latest.filter(|event| event.last_seen() >= Some(due)) {
                analyzer.refusal(cron_job, &event.message);
            }
        });

        // Without a zone, the schedule is read in the controller's, which may be up to a day from
        // UTC.
        let is_hourly = text(&spec["schedule"])
            .split_whitespace()
            .skip(1)
            .all(|field| field.starts_with('*'));
        let slack = if spec.get("timeZone").is_some() || is_hourly {
            LATE
        } else {
            86_400
        };
        if refused.all > 0 || self.age(Some(due)) <= slack {
            return;
        }
        self.missed_run(cron_job, due, has_faulty_job);
    }

    fn missed_run(&mut self, cron_job: &Object, due: Time, has_faulty_job: bool) {
        let spec = &cron_job["spec"];
        let meta = &cron_job.metadata;
        let missed = format!("a run was due {} ago", human_duration(self.age(Some(due))));
        let active = items(&cron_job["status"]["active"]);

        if let Some(running) = active.first()
            && spec["concurrencyPolicy"] == "Forbid"
        {
            let name = text(&running["name"]);
            let detail =
                format!("{missed}, but job/{name} has not ended and concurrencyPolicy is Forbid");
            let fix = format!(
                "wait for it, or end it: kubectl delete job/{name} -n {}",
                meta.namespace
            );
            self.report(
                Phase::Controller
                    .cause("RunSkipped", detail, fix)
                    .with_recovery(Recovery::Maybe)
                    .symptom(has_faulty_job),
            );
        } else if let Some(deadline) = spec["startingDeadlineSeconds"].as_i64() {
            let detail =
                format!("{missed}, and did not start within startingDeadlineSeconds ({deadline})");
            let fix = "raise startingDeadlineSeconds, and check that kube-controller-manager runs";
            self.report(
                Phase::Controller
                    .cause("RunMissed", detail, fix)
                    .with_recovery(Recovery::Maybe),
            );
        } else {
            self.idle_controller(Some(due), "started the run that is due");
        }
    }

    /// Somebody meant it, so it is a cause only for one who asks about this very object.
    fn suspended(&mut self, object: &Object) {
        if !self.is_named() {
            return self.note("is suspended");
        }

        let fix = format!(
            r#"kubectl patch {} -p '{{"spec":{{"suspend":false}}}}'"#,
            object.address()
        );

        self.report(Phase::Controller.cause(
            "Suspended",
            "spec.suspend is true, so it starts nothing",
            fix,
        ));
    }
}
