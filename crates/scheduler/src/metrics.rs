//! The scheduler's metrics, under Kubernetes' names.

use std::time::Duration;

use skiff_metrics::{Counter, Family, Histogram, Metrics, exponential};

use crate::cycle::Verdict;

pub(crate) struct SchedulerMetrics {
    attempts: Family<Counter>,
    durations: Family<Histogram>,
    algorithm: Histogram,
    pub(crate) victims: Histogram,
}

impl SchedulerMetrics {
    pub(crate) fn new(all: &Metrics) -> Self {
        let seconds = exponential(0.000_062_5, 2.0, 19);
        let labels = "result profile";
        let victims = exponential(1.0, 2.0, 7);
        Self {
            attempts: all.counter(
                "scheduler_schedule_attempts_total",
                "Attempts to place a pod.",
                labels,
            ),
            durations: all.histogram(
                "scheduler_scheduling_attempt_duration_seconds",
                "Time of an attempt, without the binding.",
                labels,
                &seconds,
            ),
            algorithm: all
                .histogram(
                    "scheduler_scheduling_algorithm_duration_seconds",
                    "Time to filter and score.",
                    "",
                    &seconds,
                )
                .with(&[]),
            victims: all
                .histogram(
                    "scheduler_preemption_victims",
                    "Pods chosen to make room for another.",
                    "",
                    &victims,
                )
                .with(&[]),
        }
    }

    /// There is no verdict for a pod that has got a node.
    pub(crate) fn attempted(&self, profile: &str, verdict: Option<Verdict>, took: Duration) {
        let result = match verdict {
            None => "scheduled",
            Some(Verdict::Unschedulable) => "unschedulable",
            Some(Verdict::SchedulerError) => "error",
        };

        let labels = [result, profile];
        self.attempts.with(&labels).inc();
        self.durations.with(&labels).observe(took.as_secs_f64());
        self.algorithm.observe(took.as_secs_f64());
    }
}
