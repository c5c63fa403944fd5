//! The states that a Job's status may take, which hold for outside controllers too.

use std::collections::HashSet;

use skiff_release::{Gate, Release};

use super::{changes, job_spec, owner};
use crate::Cursor;

/// The conditions that are true for good once they are true.
#[derive(Clone, Copy, PartialEq)]
struct TerminalConditions {
    complete: bool,
    failed: bool,
    will_complete: bool,
    will_fail: bool,
}

impl TerminalConditions {
    fn of(job: Cursor) -> Self {
        let [complete, failed, will_complete, will_fail] =
            ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"]
                .map(|ty| has_condition(job, ty, "True"));
        Self {
            complete,
            failed,
            will_complete,
            will_fail,
        }
    }

    fn is_finished(self) -> bool {
        self.complete || self.failed
    }

    /// Each reason why a Job cannot be in this state, in the words that Job controllers' tests look for.
    fn contradictions(self) -> impl Iterator<Item = &'static str> {
        let Self {
            complete,
            failed,
            will_complete,
            will_fail,
        } = self;
        let rules = [
            (
                complete && failed,
                "cannot set Complete=True and Failed=true conditions",
            ),
            (
                complete && will_fail,
                "cannot set Complete=True and FailureTarget=true conditions",
            ),
            (
                failed && !will_fail,
                "cannot set Failed=True condition without the FailureTarget=true condition",
            ),
            (
                complete && !will_complete,
                "cannot set Complete=True condition without the SuccessCriteriaMet=true condition",
            ),
            (
                will_complete && failed,
                "cannot set SuccessCriteriaMet=True and Failed=true conditions",
            ),
            (
                will_complete && will_fail,
                "cannot set SuccessCriteriaMet=True and FailureTarget=true conditions",
            ),
        ];
        rules
            .into_iter()
            .filter_map(|(is_broken, why)| is_broken.then_some(why))
    }
}

/// Most rules apply only when a field that they read changes, so that an odd status does not block every write.
pub(super) fn validate(new: Cursor, old: Option<Cursor>, release: Release) {
    let Some(old) = old else { return };
    let status = new.get("status");
    let spec = new.get("spec");
    owner::validate_counts(new, None);

    let mut seen = HashSet::new();
    for uid in ["succeeded", "failed"]
        .iter()
        .flat_map(|list| status.get("uncountedTerminatedPods").get(list).items())
    {
        if uid.is_zero() {
            uid.invalid("must not be empty");
        } else {
            uid.unique(&mut seen);
        }
    }

    validate_success_is_final(new, old);
    if !release.on(Gate::JobManagedBy) {
        return validate_success_criteria(new);
    }

    let is_elastic =
        job_spec::is_indexed(spec) && spec.get("completions").same(spec.get("parallelism"));
    // Scaling an elastic indexed Job down forgets the indexes that had succeeded.
    let rising: &[_] = if is_elastic {
        &["failed"]
    } else {
        &["failed", "succeeded"]
    };
    for counter in rising {
        if status.get(counter).int() < old.get("status").get(counter).int() {
            status.get(counter).invalid_as(
                status.get(counter).int(),
                format_args!("cannot decrease the {counter} counter"),
            );
        }
    }

    if differs(new, old, &["ready", "active"])
        && status.get("ready").opt_int() > Some(status.get("active").int())
    {
        status
            .get("ready")
            .invalid("cannot set more ready pods than active");
    }

    validate_terminal_conditions(new, old);
    validate_times(new, old, release);
    validate_indexes(new, old);
}

pub(super) fn has_condition(job: Cursor, ty: &str, status: &str) -> bool {
    let is_it = |condition: Cursor| {
        condition.get("type").str() == ty && condition.get("status").str() == status
    };
    job.at("status.conditions").items().any(is_it)
}

fn differs(new: Cursor, old: Cursor, fields: &[&'static str]) -> bool {
    fields.iter().any(|field| {
        !new.get("status")
            .get(field)
            .same(old.get("status").get(field))
    })
}

fn validate_success_is_final(new: Cursor, old: Cursor) {
    let conditions = new.at("status.conditions");
    let before = TerminalConditions::of(old);

    match (
        before.will_complete,
        TerminalConditions::of(new).will_complete,
    ) {
        (true, false) => conditions.invalid("cannot disable the SuccessCriteriaMet=True condition"),
        (false, true) if before.complete => conditions.invalid(
            "cannot set SuccessCriteriaMet=True for Job already has Complete=true conditions",
        ),
        _ => {}
    }
}

/// The few contradictions that are refused even where Jobs cannot be managed from outside.
fn validate_success_criteria(job: Cursor) {
    let conditions = job.at("status.conditions");
    let state = TerminalConditions::of(job);

    if state.will_complete && (state.failed || state.will_fail) {
        conditions.invalid("cannot set SuccessCriteriaMet=True beside Failed or FailureTarget");
    }
    if state.complete && !state.will_complete && job.at("spec.successPolicy").is_set() {
        conditions.invalid(
            "cannot set Complete=True for Job with SuccessPolicy unless SuccessCriteriaMet=True",
        );
    }
}

fn validate_terminal_conditions(new: Cursor, old: Cursor) {
    let status = new.get("status");
    let now = TerminalConditions::of(new);
    let before = TerminalConditions::of(old);
    let conditions = status.get("conditions");

    if now != before {
        now.contradictions().for_each(|why| conditions.invalid(why));
    }

    for (was_true, is_true, condition) in [
        (before.complete, now.complete, "terminal Complete"),
        (before.failed, now.failed, "terminal Failed"),
        (before.will_fail, now.will_fail, "terminal FailureTarget"),
    ] {
        if was_true && !is_true {
            conditions.invalid(format_args!(
                "cannot disable the {condition}=True condition"
            ));
        }
    }

    if !now.is_finished() {
        return;
    }

    let is_due = |field| !before.is_finished() || differs(new, old, &[field]);
    let uncounted = status.get("uncountedTerminatedPods");
    for field in ["active", "terminating"] {
        if status.get(field).int() > 0 && is_due(field) {
            status
                .get(field)
                .invalid(format_args!("{field}>0 is invalid for finished job"));
        }
    }
    if (uncounted.get("failed").is_set() || uncounted.get("succeeded").is_set())
        && is_due("uncountedTerminatedPods")
    {
        uncounted.invalid("must be empty for finished job");
    }

    let needs_no_start =
        new.at("spec.suspend").bool() && new.at("spec.completions").opt_int() == Some(0);
    if is_due("startTime") && !needs_no_start && !status.get("startTime").is_set() {
        status
            .get("startTime")
            .required("startTime is required for finished job");
    }
}

fn validate_times(new: Cursor, old: Cursor, release: Release) {
    let start = new.at("status.startTime");
    let end = new.at("status.completionTime");
    let complete = TerminalConditions::of(new).complete;
    let end_changes = differs(new, old, &["completionTime"]);

    if end_changes || complete != TerminalConditions::of(old).complete {
        match (end.is_set(), complete) {
            (true, false) => {
                end.invalid("cannot set completionTime when there is no Complete=True condition")
            }
            (false, true) => end.required("completionTime is required for Complete jobs"),
            _ => {}
        }
    }
    if end_changes && end.is_set() && old.at("status.completionTime").is_set() {
        end.invalid("field is immutable");
    }

    let start_changes = differs(new, old, &["startTime"]);
    if (start_changes || end_changes) && end.is_set() && end.time() < start.time() {
        end.invalid("must be equal to or after `startTime`");
    }

    let resumes =
        has_condition(old, "Suspended", "True") && has_condition(new, "Suspended", "False");
    if start_changes
        && old.at("status.startTime").is_set()
        && !resumes
        && !new.at("spec.suspend").bool()
    {
        if release.has(changes::JOB_START_TIME_IMMUTABLE) {
            start.invalid("field is immutable for unsuspended job once set");
        } else {
            start.required("startTime cannot be removed for unsuspended job");
        }
    }
}

fn validate_indexes(new: Cursor, old: Cursor) {
    let spec = new.get("spec");
    let completed = new.at("status.completedIndexes");
    let failed = new.at("status.failedIndexes");
    let completions = spec.get("completions").opt_int();

    for (field, is_allowed, refusal) in [
        (
            "completedIndexes",
            job_spec::is_indexed(spec),
            "non-empty completedIndexes when non-indexed completion mode",
        ),
        (
            "failedIndexes",
            spec.get("backoffLimitPerIndex").is_set(),
            "non-null failedIndexes when backoffLimitPerIndex is null",
        ),
    ] {
        let indexes = new.get("status").get(field);
        match completions {
            _ if !indexes.is_set() || !differs(new, old, &[field]) => {}
            Some(completions) if is_allowed => {
                _ = job_spec::validate_indexes(indexes, field, completions)
            }
            _ => indexes.invalid(format_args!("cannot set {refusal}")),
        }
    }

    let Some(completions) =
        completions.filter(|_| differs(new, old, &["completedIndexes", "failedIndexes"]))
    else {
        return;
    };

    let mut done = job_spec::intervals(completed.str(), completions)
        .flatten()
        .peekable();
    for failure in job_spec::intervals(failed.str(), completions).flatten() {
        while done.next_if(|done| done.end() < failure.start()).is_some() {}
        if let Some(done) = done.peek().filter(|done| done.start() <= failure.end()) {
            let index = done.start().max(failure.start());
            return failed.invalid(format_args!(
                "failedIndexes and completedIndexes overlap at index: {index}"
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::{Value, json};

    use crate::workloads::job::tests::sample;

    #[test]
    fn each_contradiction_is_named() {
        let outcome = super::TerminalConditions {
            complete: true,
            failed: true,
            will_complete: true,
            will_fail: false,
        };
        let wanted = [
            "cannot set Complete=True and Failed=true conditions",
            "cannot set Failed=True condition without the FailureTarget=true condition",
            "cannot set SuccessCriteriaMet=True and Failed=true conditions",
        ];
        assert_eq!(outcome.contradictions().collect::<Vec<_>>(), wanted);
    }

    #[test]
    fn a_status_must_be_one_that_a_job_can_reach() {
        let time = "2030-01-01T00:00:00Z";
        let ended = |types: &[&str]| -> Value {
            let conditions: Vec<_> = types
                .iter()
                .map(|ty| json!({"type": ty, "status": "True"}))
                .collect();
            json!({"status": {"conditions": conditions, "startTime": time, "completionTime": time}})
        };
        let spec =
            json!({"completionMode": "Indexed", "completions": 9, "backoffLimitPerIndex": 1});
        sample("batch/v1 jobs status", spec).check_updates(&[
            (ended(&["SuccessCriteriaMet", "Complete"]), &[]),
            (ended(&["Complete"]), &["status.conditions: Invalid"]),
            (
                ended(&["FailureTarget", "Failed"]),
                &["status.completionTime: Invalid"],
            ),
            (json!({"status": {"ready": 1}}), &["status.ready: Invalid"]),
            (
                json!({"status": {"completedIndexes": "0,2-4", "failedIndexes": "1,5"}}),
                &[],
            ),
            (
                json!({"status": {"completedIndexes": "0,2-4", "failedIndexes": "1,4"}}),
                &["status.failedIndexes: Invalid"],
            ),
        ]);
    }
}
