//! What a Job makes of one pod: its index, whether it has failed, and what that failure costs.

use crate::model::{FailureAction, JOB_FINALIZER, Job, Phase, Pod};
use crate::writes;

pub(super) fn is_tracked(pod: &Pod) -> bool {
    writes::has_finalizer(&pod.metadata, JOB_FINALIZER)
}

/// `None` unless it has a valid one in an indexed Job.
pub(super) fn index(job: &Job, pod: &Pod) -> Option<i64> {
    let index = pod
        .metadata
        .annotations
        .index
        .as_deref()
        .filter(|_| job.is_indexed())?
        .parse()
        .ok()?;
    (0..job.spec.completions?).contains(&index).then_some(index)
}

/// Unless the Job waits for terminating pods to end, one counts as failed as soon as it is being
/// deleted.
pub(super) fn has_failed(job: &Job, pod: &Pod) -> bool {
    pod.phase == Phase::Failed
        || !job.waits_for_terminating()
            && pod.metadata.is_deleting()
            && pod.phase != Phase::Succeeded
}

/// The counted and the ignored failures of its index before it.
pub(super) fn earlier_failures(pod: &Pod) -> (i64, i64) {
    let read = |text: &Option<Box<str>>| {
        text.as_deref()
            .and_then(|text| text.parse::<u32>().ok())
            .map_or(0, i64::from)
    };
    (
        read(&pod.metadata.annotations.index_failures),
        read(&pod.metadata.annotations.ignored_index_failures),
    )
}

/// The action of the first rule that matches a failed pod, and why it does.
pub(super) fn action(job: &Job, pod: &Pod) -> (FailureAction, String) {
    let rules = job
        .spec
        .pod_failure_policy
        .iter()
        .flat_map(|policy| policy.rules.iter().flatten());

    let matched = rules.enumerate().find_map(|(number, rule)| {
        let termination = pod.termination.as_ref()?;
        let name = pod.metadata.key();

        let cause = match &rule.on_exit_codes {
            Some(codes) => {
                let (container, code) =
                    termination.exit_codes.iter().find(|(container, code)| {
                        let is_named = codes
                            .container_name
                            .as_ref()
                            .is_none_or(|named| named == container);
                        is_named
                            && *code != 0
                            && codes.values.contains(code) == (&*codes.operator == "In")
                    })?;
                format!("Container {container} for pod {name} failed with exit code {code}")
            }

            None => {
                let found = rule.on_pod_conditions.iter().flatten().find(|it| {
                    termination
                        .conditions
                        .contains(&(it.kind.clone(), it.status))
                })?;
                format!("Pod {name} has condition {}", found.kind)
            }
        };

        Some((
            rule.action,
            format!("{cause} matching {:?} rule at index {number}", rule.action),
        ))
    });

    matched.unwrap_or((FailureAction::Count, String::new()))
}

/// Whether a failed pod has used up its index's last try.
pub(super) fn fails_index(job: &Job, pod: &Pod) -> bool {
    job.spec
        .backoff_limit_per_index
        .is_some_and(|limit| match action(job, pod).0 {
            FailureAction::FailIndex => true,
            FailureAction::Ignore => false,
            FailureAction::Count | FailureAction::FailJob => earlier_failures(pod).0 >= limit,
        })
}
