//! Counts a Job's pods so that each is counted once, even if it is deleted or the controller dies.
//!
//! An ended pod's uid first goes into the status. Then its finalizer comes off. Only once that
//! shows does the uid become a number.

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_chance::HashSet;

use super::indexes::Indexes;
use super::policy::{self, is_tracked};
use crate::model::{FailureAction, Job, JobStatus, Phase, Pod, Uncounted};
use crate::pod_control::BURST;

pub(super) struct PodCounts<'a> {
    pub(super) active: Vec<&'a Arc<Pod>>,
    pub(super) terminating: i64,
    pub(super) succeeded: i64,
    pub(super) failed: i64,
    pub(super) completed_indexes: Indexes,
    pub(super) failed_indexes: Indexes,
    /// By index, the failed pod that keeps its finalizer until a successor has taken over its count
    /// of failures.
    pub(super) predecessors: BTreeMap<i64, &'a Arc<Pod>>,
    /// The indexes that terminating pods still hold.
    pub(super) stopping: Vec<i64>,
}

impl<'a> PodCounts<'a> {
    pub(super) fn new(job: &Job, pods: &'a [Arc<Pod>]) -> Self {
        let status = &job.status;
        let limit = job.spec.completions.unwrap_or(0);
        let Uncounted { succeeded, failed } = &status.uncounted_terminated_pods;
        let known: HashSet<_> = succeeded.iter().chain(failed).collect();
        let index = |pod: &Arc<Pod>| policy::index(job, pod);

        // The pods that the status does not know of yet.
        let fresh = || {
            pods.iter().filter(|pod| {
                is_tracked(pod)
                    && !known.contains(&pod.metadata.uid)
                    && job.is_indexed() == index(pod).is_some()
            })
        };
        let successes = || fresh().filter(|pod| pod.phase == Phase::Succeeded);

        let new_failures: Vec<_> = fresh().filter(|pod| policy::has_failed(job, pod)).collect();
        let active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).collect();

        let before = Indexes::parse(status.failed_indexes.as_deref().unwrap_or_default(), limit);
        let completed = successes()
            .filter_map(index)
            .filter(|index| !before.contains(*index));
        let completed_indexes = Indexes::parse(&status.completed_indexes, limit).with(completed);
        let lost = new_failures
            .iter()
            .filter(|pod| policy::fails_index(job, pod))
            .filter_map(|pod| index(pod));
        let failed_indexes = before.with(lost.filter(|index| !completed_indexes.contains(*index)));

        let mut predecessors = BTreeMap::new();
        if job.spec.backoff_limit_per_index.is_some() {
            let settled = completed_indexes
                .union(&failed_indexes)
                .with(active.iter().filter_map(|pod| index(pod)));
            let mut failures = new_failures.clone();
            failures.sort_by_key(|pod| policy::earlier_failures(pod));
            predecessors.extend(
                failures
                    .into_iter()
                    .filter_map(|pod| Some((index(pod).filter(|it| !settled.contains(*it))?, pod))),
            );
        }

        let counted = new_failures
            .iter()
            .filter(|pod| policy::action(job, pod).0 != FailureAction::Ignore)
            .count();
        let terminating = || {
            pods.iter()
                .filter(|pod| pod.metadata.is_deleting() && !pod.has_ended())
        };

        Self {
            terminating: terminating().count() as i64,
            succeeded: match job.is_indexed() {
                true => completed_indexes.count(),
                false => status.succeeded + (succeeded.len() + successes().count()) as i64,
            },
            failed: status.failed + (failed.len() + counted) as i64,
            active,
            completed_indexes,
            failed_indexes,
            predecessors,
            stopping: terminating()
                .filter(|_| job.waits_for_terminating())
                .filter_map(index)
                .collect(),
        }
    }

    /// Records the counts in `status`, and returns the pods whose finalizers can go once that is
    /// stored. `outcome` is whether the Job has succeeded, if that is decided; then every pod is
    /// settled.
    pub(super) fn record_in(
        &self,
        job: &Job,
        pods: &[Arc<Pod>],
        outcome: Option<bool>,
        status: &mut JobStatus,
    ) -> Vec<Arc<Pod>> {
        let tracked: HashSet<_> = pods
            .iter()
            .filter(|pod| is_tracked(pod))
            .map(|pod| &pod.metadata.uid)
            .collect();

        // A uid becomes a number once its pod has lost the finalizer.
        let Uncounted { succeeded, failed } = &mut status.uncounted_terminated_pods;
        status.succeeded += succeeded
            .extract_if(.., |uid| !tracked.contains(uid))
            .count() as i64;
        status.failed += failed.extract_if(.., |uid| !tracked.contains(uid)).count() as i64;

        let mut released = Vec::new();
        for pod in pods.iter().filter(|pod| is_tracked(pod)) {
            let uid = &pod.metadata.uid;
            let index = policy::index(job, pod);
            let has_failed = policy::has_failed(job, pod);
            let is_needed = index
                .and_then(|index| self.predecessors.get(&index))
                .is_some_and(|it| it.metadata.uid == *uid);
            let is_over = pod.phase == Phase::Succeeded || has_failed && !is_needed;

            // An earlier sync has recorded it, and did not get as far as its finalizer.
            if succeeded.contains(uid) || failed.contains(uid) {
                released.push(pod.clone());
                continue;
            }

            let is_settled = is_over || outcome.is_some() || job.metadata.is_deleting();
            if !is_settled || succeeded.len() + failed.len() >= BURST {
                continue;
            }

            // An indexed Job counts its successes by `completedIndexes` alone.
            if pod.phase == Phase::Succeeded {
                succeeded.extend((!job.is_indexed()).then(|| uid.clone()));
            } else if (has_failed || outcome == Some(false)) && job.is_indexed() == index.is_some()
            {
                let is_ignored = policy::action(job, pod).0 == FailureAction::Ignore;
                failed.extend((!is_ignored).then(|| uid.clone()));
            }

            released.push(pod.clone());
        }

        if job.is_indexed() {
            status.succeeded = self.succeeded;
            status.completed_indexes = self.completed_indexes.to_string();
            status.failed_indexes = job
                .spec
                .backoff_limit_per_index
                .map(|_| self.failed_indexes.to_string());
        }

        released
    }
}
