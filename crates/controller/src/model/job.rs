//! Jobs.

use serde::{Deserialize, Serialize};
use skiff_runtime::resources::JOBS;
use skiff_runtime::{Condition, ConditionStatus, Meta, NoAnnotations, Selector, Term, Text, Time};

use super::Template;
use crate::manager::watched;
use crate::matching::Selects;

/// Keeps a pod until its Job has counted it.
pub(crate) const JOB_FINALIZER: &str = "batch.kubernetes.io/job-tracking";
pub(crate) const COMPLETE: &str = "Complete";
pub(crate) const FAILED: &str = "Failed";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Job {
    pub(crate) metadata: Meta,
    pub(crate) spec: Spec,
    pub(crate) status: JobStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) parallelism: i64,
    pub(crate) completions: Option<i64>,
    pub(crate) suspend: bool,
    pub(crate) active_deadline_seconds: Option<i64>,
    pub(crate) backoff_limit: i64,
    pub(crate) backoff_limit_per_index: Option<i64>,
    pub(crate) max_failed_indexes: Option<i64>,
    pub(crate) ttl_seconds_after_finished: Option<i64>,
    pub(crate) pod_failure_policy: Option<Policy<FailureRule>>,
    pub(crate) success_policy: Option<Policy<SuccessRule>>,
    pub(crate) selector: Selector,
    pub(crate) template: Template,
    completion_mode: Box<str>,
    pod_replacement_policy: Box<str>,
    managed_by: Option<Box<str>>,
}

#[derive(Deserialize)]
pub(crate) struct Policy<R> {
    pub(crate) rules: Option<Vec<R>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FailureRule {
    pub(crate) action: FailureAction,
    pub(crate) on_exit_codes: Option<ExitCodes>,
    pub(crate) on_pod_conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(crate) enum FailureAction {
    FailJob,
    FailIndex,
    Ignore,
    #[serde(other)]
    Count,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ExitCodes {
    pub(crate) container_name: Option<Box<str>>,
    pub(crate) operator: Box<str>,
    pub(crate) values: Vec<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SuccessRule {
    pub(crate) succeeded_indexes: Option<Box<str>>,
    pub(crate) succeeded_count: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct JobStatus {
    pub(crate) conditions: Vec<Condition>,
    pub(crate) start_time: Option<Time>,
    pub(crate) completion_time: Option<Time>,
    pub(crate) active: i64,
    pub(crate) succeeded: i64,
    pub(crate) failed: i64,
    pub(crate) ready: Option<i64>,
    pub(crate) terminating: Option<i64>,
    pub(crate) completed_indexes: String,
    pub(crate) failed_indexes: Option<String>,
    pub(crate) uncounted_terminated_pods: Uncounted,
}

/// The uids of ended pods whose finalizers are on the way off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Uncounted {
    pub(crate) succeeded: Vec<Text>,
    pub(crate) failed: Vec<Text>,
}

watched!(Job, NoAnnotations, JOBS, terms: job_terms);

fn job_terms(job: &Job) -> Vec<Term> {
    let parent = job
        .metadata
        .controller()
        .map(|parent| Term::Controller(parent.uid.clone()));
    parent.into_iter().chain([job.selector_term()]).collect()
}

impl Selects for Job {
    const FINALIZER: Option<&str> = Some(JOB_FINALIZER);

    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}

impl Job {
    /// Its `Complete` or `Failed` condition.
    pub(crate) fn end(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|it| {
            [COMPLETE, FAILED].contains(&&*it.kind) && it.status == ConditionStatus::True
        })
    }

    pub(crate) fn is_indexed(&self) -> bool {
        &*self.spec.completion_mode == "Indexed"
    }

    pub(crate) fn is_managed_elsewhere(&self) -> bool {
        self.spec
            .managed_by
            .as_deref()
            .is_some_and(|manager| manager != "kubernetes.io/job-controller")
    }

    /// Whether a terminating pod keeps its place until it has ended.
    pub(crate) fn waits_for_terminating(&self) -> bool {
        &*self.spec.pod_replacement_policy == "Failed" || self.spec.pod_failure_policy.is_some()
    }
}
