//! Decides, from a CronJob's Jobs and the time, what to start and what to clear away.

use std::sync::Arc;

use jiff::tz::TimeZone;
use skiff_meta::cron::Schedule;
use skiff_runtime::{Event, Time};

use super::{CronJob, Status};
use crate::model::{COMPLETE, FAILED, Job};

const MANY_MISSED: usize = 100;

#[derive(Default)]
pub(super) struct Plan {
    pub(super) status: Status,
    pub(super) events: Vec<Event>,
    pub(super) delete: Vec<Arc<Job>>,
    /// The due time of the run to start, and the zone to write it in.
    pub(super) start: Option<(Time, TimeZone)>,
    pub(super) next: Option<Time>,
}

/// The suffix is the due time in minutes since 1970.
pub(super) fn job_name(cron: &CronJob, due: Time) -> String {
    format!("{}-{}", cron.metadata.name, due.0 / 60)
}

pub(super) fn plan(cron: &CronJob, mut jobs: Vec<Arc<Job>>, now: Time) -> Plan {
    let mut plan = Plan {
        status: cron.status.clone(),
        ..Plan::default()
    };
    jobs.sort_by_key(|job| {
        (
            job.status.start_time.is_none(),
            job.status.start_time,
            job.metadata.name.clone(),
        )
    });

    update_active(&jobs, &mut plan);
    process_finished_jobs(cron, &jobs, &mut plan);

    if !cron.metadata.is_deleting() && !cron.spec.suspend {
        match schedule(cron) {
            Ok(schedule) => plan_next_run(cron, &schedule, &jobs, now, &mut plan),
            Err(event) => plan.events.push(*event),
        }
    }

    plan
}

/// Takes the Jobs that have ended or vanished off the active list, and warns of running ones that
/// are not on it.
fn update_active(jobs: &[Arc<Job>], plan: &mut Plan) {
    let Plan { status, events, .. } = plan;
    status.active.retain(|active| {
        let name = &active.name;
        let job = jobs.iter().find(|job| job.metadata.uid == active.uid);
        let event = match job.map(|job| job.end()) {
            Some(None) => return true,
            Some(Some(end)) => Event::normal(
                "SawCompletedJob",
                format!("Saw completed job: {name}, condition: {}", end.kind),
            ),
            None => Event::normal("MissingJob", format!("Active job went missing: {name}")),
        };
        events.push(event);
        false
    });

    for job in jobs {
        let is_running = job.end().is_none() && !job.metadata.is_deleting();
        let is_listed = status
            .active
            .iter()
            .any(|active| active.uid == job.metadata.uid);
        if is_running && !is_listed {
            let message = format!(
                "Saw a job that the controller did not create or forgot: {}",
                job.metadata.name
            );
            events.push(Event::warning("UnexpectedJob", message));
        }
    }
}

/// Notes the last success, and deletes the finished Jobs beyond the history limits. `jobs` are
/// oldest first.
fn process_finished_jobs(cron: &CronJob, jobs: &[Arc<Job>], plan: &mut Plan) {
    let Plan { status, delete, .. } = plan;
    let ended = |kind: &'static str| {
        jobs.iter()
            .filter(move |job| job.end().is_some_and(|end| *end.kind == *kind))
    };
    status.last_successful_time = ended(COMPLETE)
        .map(|job| job.status.completion_time)
        .fold(status.last_successful_time, Ord::max);

    for (kind, limit) in [
        (COMPLETE, cron.spec.successful_jobs_history_limit),
        (FAILED, cron.spec.failed_jobs_history_limit),
    ] {
        delete.extend(
            ended(kind)
                .rev()
                .filter(|job| !job.metadata.is_deleting())
                .skip(limit.unwrap_or(usize::MAX))
                .cloned(),
        );
    }
}

pub(super) fn schedule(cron: &CronJob) -> Result<Schedule, Box<Event>> {
    let zone = match cron.spec.time_zone.as_deref() {
        None => TimeZone::UTC,
        Some(name) => TimeZone::get(name).map_err(|_| {
            Event::warning("UnknownTimeZone", format!("invalid timeZone: {name:?}"))
        })?,
    };

    let text = &cron.spec.schedule;
    Schedule::parse(text, zone).map_err(|why| {
        Event::warning(
            "UnparseableSchedule",
            format!("unparseable schedule: {text:?}: {why}"),
        )
        .into()
    })
}

/// Of the runs that were missed, only the last is made up for.
fn plan_next_run(
    cron: &CronJob,
    schedule: &Schedule,
    jobs: &[Arc<Job>],
    now: Time,
    plan: &mut Plan,
) {
    let last = cron
        .status
        .last_schedule_time
        .or(cron.metadata.creation_timestamp)
        .unwrap_or(now);
    let earliest = cron
        .spec
        .starting_deadline_seconds
        .map_or(last, |seconds| last.max(now.plus(seconds.saturating_neg())));
    let due = schedule.latest(earliest.0, now.0).map(Time);

    plan.next = schedule.next(due.unwrap_or(earliest).0).map(Time);
    let Some(due) = due else { return };
    let missed =
        std::iter::successors(schedule.next(earliest.0), |time| schedule.next(*time)).map(Time);
    if missed
        .take_while(|time| *time <= now)
        .nth(MANY_MISSED)
        .is_some()
    {
        let advice = "too many missed start times; set or lower spec.startingDeadlineSeconds, or check the clocks";
        plan.events
            .push(Event::warning("TooManyMissedTimes", advice));
    }

    let name = job_name(cron, due);
    let active = &mut plan.status.active;
    match &*cron.spec.concurrency_policy {
        _ if active.iter().any(|active| *active.name == name) => return,
        "Forbid" if !active.is_empty() => {
            let why = "Not starting job because prior execution is running and concurrency policy is Forbid";
            return plan.events.push(Event::normal("JobAlreadyActive", why));
        }
        "Replace" => {
            let replaced = std::mem::take(active);
            plan.delete.extend(
                jobs.iter()
                    .filter(|job| replaced.iter().any(|it| it.uid == job.metadata.uid))
                    .cloned(),
            );
        }
        _ => {}
    }

    plan.start = Some((due, schedule.zone.clone()));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture;

    #[test]
    fn runs_start_wait_and_are_cleared_away() {
        let job = |word: &str| {
            let end = [("c", COMPLETE), ("f", FAILED)]
                .iter()
                .find(|it| word.starts_with(it.0))
                .map_or("Other", |it| it.1);
            fixture(
                json!({"metadata": {"name": word, "uid": word}}),
                json!({"status": {"conditions": [{"type": end, "status": "True"}]}}),
            )
        };

        // Hourly, last started at 3600 as the Job `a`.
        for (spec, jobs, now, expected) in [
            (json!({}), "a", 7199, "@7200"),
            (json!({}), "a", 7200, "+7200 @10800"),
            (json!({}), "a", 15000, "+14400 @18000"),
            (
                json!({}),
                "a",
                3600 * 200,
                "+720000 @723600 TooManyMissedTimes",
            ),
            (json!({"startingDeadlineSeconds": 60}), "a", 7300, "@10800"),
            (json!({"suspend": true}), "a", 7200, ""),
            (
                json!({"concurrencyPolicy": "Forbid"}),
                "a",
                7200,
                "@10800 JobAlreadyActive",
            ),
            (
                json!({"concurrencyPolicy": "Forbid"}),
                "",
                7200,
                "+7200 @10800 MissingJob",
            ),
            (
                json!({"concurrencyPolicy": "Replace"}),
                "a",
                7200,
                "+7200 -a @10800",
            ),
            (
                json!({"successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 0}),
                "a c1 c2 f",
                7000,
                "-c1 -f @7200",
            ),
            (
                json!({"timeZone": "Mars/Olympus"}),
                "a b",
                7200,
                "UnexpectedJob UnknownTimeZone",
            ),
        ] {
            let base = json!({"spec": {"schedule": "@hourly"}, "status": {"lastScheduleTime": Time(3600), "active": [{"uid": "a"}]}});
            let plan = plan(
                &fixture(base, json!({"spec": spec})),
                jobs.split_whitespace().map(job).collect(),
                Time(now),
            );
            let mut words: Vec<_> = plan
                .start
                .iter()
                .map(|(due, _)| format!("+{}", due.0))
                .collect();

            words.extend(
                plan.delete
                    .iter()
                    .map(|job| format!("-{}", job.metadata.name)),
            );
            words.extend(plan.next.map(|next| format!("@{}", next.0)));

            words.extend(plan.events.iter().map(|event| event.reason.into()));
            assert_eq!(words.join(" "), expected, "{spec} at {now}");
        }
    }
}
