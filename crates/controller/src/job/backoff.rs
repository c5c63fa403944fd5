//! How long a Job waits before it replaces a failed pod.

use std::sync::Arc;
use std::time::Duration;

use skiff_chance::HashSet;
use skiff_runtime::{Backoff, Text, Time};

use super::policy;
use crate::model::{Job, Phase, Pod};

const RETRY: Backoff = Backoff {
    first: Duration::from_secs(10),
    limit: Duration::from_secs(600),
};

/// The failures since the last success. It is kept in memory, because failed pods may be deleted.
#[derive(Default)]
pub(super) struct BackoffRecord {
    /// The uid of the Job.
    job: Text,
    failures: u32,
    last: Time,
    /// The pods that still exist among those that it has taken in.
    counted_pods: HashSet<Text>,
}

impl BackoffRecord {
    /// Takes in the pods that have newly ended, and returns when the next pod may start.
    pub(super) fn update(&mut self, job: &Job, pods: &[Arc<Pod>]) -> Time {
        if self.job != job.metadata.uid {
            *self = Self {
                job: job.metadata.uid.clone(),
                ..Self::default()
            };
        }

        // A pod that the controller took away has no finalizer and is being deleted.
        let counts = |pod: &&Arc<Pod>| policy::is_tracked(pod) || !pod.metadata.is_deleting();
        let ended = || {
            pods.iter()
                .filter(|pod| pod.phase == Phase::Succeeded || policy::has_failed(job, pod))
                .filter(counts)
        };
        let mut newly_ended: Vec<_> = ended()
            .filter(|pod| !self.counted_pods.contains(&pod.metadata.uid))
            .map(|pod| (end_time(pod), pod.phase == Phase::Succeeded))
            .collect();

        newly_ended.sort_unstable();
        for (time, succeeded) in newly_ended {
            self.failures = if succeeded {
                0
            } else {
                self.failures.saturating_add(1)
            };
            self.last = time;
        }

        self.counted_pods = ended().map(|pod| pod.metadata.uid.clone()).collect();
        after(self.failures, self.last)
    }
}

/// When the successor of this failed pod may start, if failures are counted by index.
pub(super) fn for_index(pod: &Pod) -> Time {
    let (counted, ignored) = policy::earlier_failures(pod);
    after(
        u32::try_from(counted + ignored + 1).unwrap_or(u32::MAX),
        end_time(pod),
    )
}

fn end_time(pod: &Pod) -> Time {
    pod.termination
        .as_ref()
        .map(|termination| termination.time)
        .unwrap_or_default()
}

fn after(failures: u32, last: Time) -> Time {
    if failures == 0 {
        Time(0)
    } else {
        last.plus(RETRY.after(failures).as_secs() as i64)
    }
}
