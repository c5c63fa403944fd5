//! Decides a Job's outcome, its next pods and its status.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Deserialize;
use skiff_chance::HashSet;
use skiff_release::{Gate, Release};
use skiff_runtime::{Condition, ConditionStatus, Event, Time};

use super::counts::PodCounts;
use super::indexes::Indexes;
use super::{backoff, policy};
use crate::model::{COMPLETE, FAILED, FailureAction, Job, JobStatus, Pod};
use crate::pod_control::BURST;

/// An outcome first shows as one of these, and as `Complete` or `Failed` once the last pod has
/// stopped.
const SUCCESS: &str = "SuccessCriteriaMet";
const FAILURE: &str = "FailureTarget";
const SUSPENDED: &str = "Suspended";

#[derive(Default)]
pub(super) struct Plan {
    pub(super) status: JobStatus,
    pub(super) events: Vec<Event>,
    /// The pods whose finalizers go once the status is stored.
    pub(super) release: Vec<Arc<Pod>>,
    /// These lose their finalizers first, so that stopping them is no failure.
    pub(super) delete: Vec<Arc<Pod>>,
    pub(super) create: Vec<NewPod>,
    pub(super) recheck: Vec<Time>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct NewPod {
    pub(super) index: Option<i64>,
    /// The counted and the ignored failures of its index so far.
    pub(super) failures: (i64, i64),
}

/// No pod is made before `backoff_until`.
pub(super) fn plan(
    job: &Job,
    pods: &[Arc<Pod>],
    backoff_until: Time,
    release: Release,
    now: Time,
) -> Plan {
    let counts = PodCounts::new(job, pods);
    let mut plan = Plan {
        status: job.status.clone(),
        ..Plan::default()
    };
    let may_act = !job.metadata.is_deleting();

    // Resuming resets the start time, and with it `activeDeadlineSeconds`.
    let was_suspended = Condition::holds(&job.status.conditions, SUSPENDED);
    if !job.spec.suspend && (was_suspended || job.status.start_time.is_none()) {
        plan.status.start_time = Some(now);
    }

    let deadline = plan
        .status
        .start_time
        .zip(job.spec.active_deadline_seconds)
        .map(|(start, seconds)| start.plus(seconds));
    let deadline = deadline.filter(|_| !job.spec.suspend);
    let outcome = outcome(
        job,
        pods,
        &counts,
        deadline.is_some_and(|deadline| deadline <= now),
    );

    match &outcome {
        Some(_) => plan.delete = counts.active.iter().copied().take(BURST).cloned().collect(),
        None if may_act => {
            plan.recheck.extend(deadline);
            scale(job, &counts, backoff_until, now, &mut plan);
            if job.spec.suspend != was_suspended {
                note_suspension(job.spec.suspend, release, now, &mut plan);
            }
        }
        None => {}
    }

    let succeeded = outcome.as_ref().map(|outcome| *outcome.kind == *SUCCESS);
    plan.release = counts.record_in(job, pods, succeeded, &mut plan.status);
    if succeeded == Some(false) {
        // A pod that a failure stops counts as failed, so it must be recorded before it goes.
        plan.delete.retain(|pod| {
            !policy::is_tracked(pod) || plan.release.iter().any(|it| Arc::ptr_eq(it, pod))
        });
    }

    count_active(&counts, &mut plan);
    if let Some(outcome) = outcome {
        finish(outcome, pods, now, &mut plan);
    }
    plan
}

/// The pods that are about to be deleted already count as terminating.
fn count_active(counts: &PodCounts<'_>, plan: &mut Plan) {
    let stopped: HashSet<_> = plan.delete.iter().map(|pod| &pod.metadata.uid).collect();
    let staying = || {
        counts
            .active
            .iter()
            .filter(|pod| !stopped.contains(&pod.metadata.uid))
    };
    plan.status.active = staying().count() as i64;
    plan.status.ready = Some(staying().filter(|pod| pod.is_ready()).count() as i64);
    plan.status.terminating = Some(counts.terminating + stopped.len() as i64);
}

fn note_suspension(is_suspended: bool, release: Release, now: Time, plan: &mut Plan) {
    // The apiserver lets the template of a Job without a start time be changed.
    if is_suspended && release.on(Gate::MutableSchedulingDirectivesForSuspendedJobs) {
        plan.status.start_time = None;
    }

    let (reason, event, text) = if is_suspended {
        ("JobSuspended", SUSPENDED, "Job suspended")
    } else {
        ("JobResumed", "Resumed", "Job resumed")
    };
    let condition = Condition::new(SUSPENDED, is_suspended, reason, text);
    set(&mut plan.status, condition, now);
    plan.events.push(Event::normal(event, text));
}

/// Sets the interim condition, and the final one once every pod has ended and been counted.
fn finish(outcome: Condition, pods: &[Arc<Pod>], now: Time, plan: &mut Plan) {
    set(&mut plan.status, outcome.clone(), now);
    if pods
        .iter()
        .any(|pod| policy::is_tracked(pod) || !pod.has_ended())
    {
        return;
    }

    let succeeded = *outcome.kind == *SUCCESS;
    plan.status.completion_time = succeeded.then_some(now);

    let known = REASONS.iter().find(|reason| ***reason == *outcome.reason);
    plan.events.push(match succeeded {
        true => Event::normal("Completed", "Job completed"),
        false => Event::warning(known.unwrap_or(&FAILED), &*outcome.message),
    });

    set(
        &mut plan.status,
        Condition {
            kind: if succeeded { COMPLETE } else { FAILED }.into(),
            ..outcome
        },
        now,
    );
}

fn set(status: &mut JobStatus, new: Condition, now: Time) {
    let new = Condition {
        last_probe_time: Some(now),
        last_transition_time: Some(now),
        ..new
    };
    match status
        .conditions
        .iter_mut()
        .find(|old| old.kind == new.kind)
    {
        Some(old) if old.status == new.status => {}
        Some(old) => *old = new,
        None => status.conditions.push(new),
    }
}

/// Why a Job can fail, in the order in which that is checked.
const REASONS: [&str; 5] = [
    "PodFailurePolicy",
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "MaxFailedIndexesExceeded",
    "FailedIndexes",
];

/// The `SuccessCriteriaMet` or `FailureTarget` condition, if the Job has reached one. A failure
/// goes before a success.
fn outcome(
    job: &Job,
    pods: &[Arc<Pod>],
    counts: &PodCounts<'_>,
    is_overdue: bool,
) -> Option<Condition> {
    let reached =
        job.status.conditions.iter().find(|it| {
            [SUCCESS, FAILURE].contains(&&*it.kind) && it.status == ConditionStatus::True
        });
    if reached.is_some() {
        return reached.cloned();
    }

    let spec = &job.spec;
    let lost = counts.failed_indexes.count();
    let failed = pods.iter().filter(|pod| {
        spec.pod_failure_policy.is_some() && policy::has_failed(job, pod) && policy::is_tracked(pod)
    });
    let fatal = failed
        .map(|pod| policy::action(job, pod))
        .find(|(action, _)| *action == FailureAction::FailJob);
    let failures = [
        fatal.as_ref().map(|(_, why)| why.as_str()),
        (counts.failed > spec.backoff_limit || restarts_too_often(job, pods))
            .then_some("Job has reached the specified backoff limit"),
        is_overdue.then_some("Job was active longer than specified deadline"),
        spec.max_failed_indexes
            .is_some_and(|most| lost > most)
            .then_some("Job has exceeded the specified maximal number of failed indexes"),
        (lost > 0 && Some(lost + counts.succeeded) >= spec.completions)
            .then_some("Job has failed indexes"),
    ];

    if let Some((reason, message)) = REASONS
        .iter()
        .zip(failures)
        .find_map(|(reason, message)| Some((reason, message?)))
    {
        return Some(Condition::new(FAILURE, true, reason, message));
    }

    if let Some(rule) = matching_success_rule(job, &counts.completed_indexes) {
        return Some(Condition::new(
            SUCCESS,
            true,
            "SuccessPolicy",
            &format!("Matched rules at index {rule}"),
        ));
    }

    let is_done = counts.active.is_empty() && counts.succeeded >= spec.completions.unwrap_or(1);
    is_done.then(|| {
        Condition::new(
            SUCCESS,
            true,
            "CompletionsReached",
            "Reached expected number of succeeded pods",
        )
    })
}

/// Under `restartPolicy: OnFailure` no pod fails, so the restarts of containers count against
/// `backoffLimit`.
fn restarts_too_often(job: &Job, pods: &[Arc<Pod>]) -> bool {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Spec {
        restart_policy: String,
    }

    let restarts: i64 = pods
        .iter()
        .filter(|pod| !pod.has_ended())
        .map(|pod| i64::from(pod.total_restarts))
        .sum();
    restarts >= job.spec.backoff_limit.max(1)
        && job.spec.template.spec::<Spec>().restart_policy == "OnFailure"
}

fn matching_success_rule(job: &Job, completed: &Indexes) -> Option<usize> {
    let mut rules = job
        .spec
        .success_policy
        .as_ref()
        .filter(|_| completed.count() > 0)?
        .rules
        .iter()
        .flatten();

    rules.position(|rule| match &rule.succeeded_indexes {
        None => rule
            .succeeded_count
            .is_some_and(|count| completed.count() >= count),
        Some(text) => {
            let named = Indexes::parse(text, job.spec.completions.unwrap_or(0));
            let shared = named.count() + completed.count() - named.union(completed).count();
            named.count() > 0 && shared >= rule.succeeded_count.unwrap_or(named.count())
        }
    })
}

/// Deletes the active pods that are too many or share an index, or else plans the missing ones.
fn scale(job: &Job, counts: &PodCounts<'_>, backoff_until: Time, now: Time, plan: &mut Plan) {
    let spec = &job.spec;
    let active = counts.active.len() as i64;
    let wanted = match spec.completions {
        _ if spec.suspend => 0,
        Some(completions) => (completions - counts.succeeded)
            .min(spec.parallelism)
            .max(0),
        // In a work queue, one success means that nothing is left to start.
        None if counts.succeeded > 0 => active,
        None => spec.parallelism,
    };

    let mut best_first = counts.active.clone();
    best_first.sort_by_key(|pod| {
        (
            Reverse((pod.node.is_some(), pod.phase, pod.is_ready())),
            pod.ready_since,
            pod.restarts,
            pod.metadata.creation_timestamp,
        )
    });

    let mut running = HashSet::default();
    let mut room = wanted;
    for pod in best_first {
        let is_useful =
            !job.is_indexed() || policy::index(job, pod).is_some_and(|index| running.insert(index));
        if is_useful && room > 0 {
            room -= 1
        } else {
            plan.delete.push(pod.clone())
        }
    }

    plan.delete.truncate(BURST);
    let room = room
        - if job.waits_for_terminating() {
            counts.terminating
        } else {
            0
        };
    let room = usize::try_from(room).unwrap_or(0).min(BURST);
    if room == 0 || !plan.delete.is_empty() {
        return;
    }

    if backoff_until > now && spec.backoff_limit_per_index.is_none() {
        return plan.recheck.push(backoff_until);
    }
    if !job.is_indexed() {
        plan.create = vec![NewPod::default(); room];
        return;
    }

    create_indexed(job, counts, running, room, now, plan);
}

/// Plans pods for up to `room` of the lowest indexes that are neither settled nor `running`.
fn create_indexed(
    job: &Job,
    counts: &PodCounts<'_>,
    running: HashSet<i64>,
    room: usize,
    now: Time,
    plan: &mut Plan,
) {
    let spec = &job.spec;
    let taken = counts
        .completed_indexes
        .union(&counts.failed_indexes)
        .with(running.into_iter().chain(counts.stopping.iter().copied()));

    for index in taken.gaps(spec.completions.unwrap_or(0)).take(room) {
        let failures = match counts.predecessors.get(&index) {
            None => (0, 0),
            Some(pod) if backoff::for_index(pod) > now => {
                plan.recheck.push(backoff::for_index(pod));
                continue;
            }
            Some(pod) => {
                let (counted, ignored) = policy::earlier_failures(pod);
                if policy::action(job, pod).0 == FailureAction::Ignore {
                    (counted, ignored + 1)
                } else {
                    (counted + 1, ignored)
                }
            }
        };

        plan.create.push(NewPod {
            index: Some(index),
            failures,
        });
    }
}
