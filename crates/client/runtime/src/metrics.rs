//! The metrics that every API client has, under client-go's names.

use std::time::Duration;

use skiff_metrics::{Counter, Family, Gauge, Histogram, Metrics, exponential};

const REQUEST_SECONDS: &[f64] = &[
    0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0,
];

pub(crate) struct RequestMetrics {
    pub(crate) all: Metrics,
    pub(crate) host: String,
    requests: Family<Counter>,
    durations: Family<Histogram>,
}

impl RequestMetrics {
    pub(crate) fn new(all: &Metrics, host: String) -> Self {
        Self {
            requests: all.counter(
                "rest_client_requests_total",
                "Requests to the apiserver.",
                "code method host",
            ),
            durations: all.histogram(
                "rest_client_request_duration_seconds",
                "Time until its answer starts.",
                "verb host",
                REQUEST_SECONDS,
            ),
            all: all.clone(),
            host,
        }
    }

    pub(crate) fn note(
        &self,
        method: &http::Method,
        code: Option<http::StatusCode>,
        took: Duration,
    ) {
        self.requests
            .with(&[
                code.as_ref().map_or("<error>", |code| code.as_str()),
                method.as_str(),
                &self.host,
            ])
            .inc();
        self.durations
            .with(&[method.as_str(), &self.host])
            .observe(took.as_secs_f64());
    }
}

pub(crate) struct QueueMetrics {
    pub(crate) depth: Gauge,
    pub(crate) adds: Counter,
    pub(crate) retries: Counter,
    pub(crate) waited: Histogram,
    pub(crate) worked: Histogram,
}

impl QueueMetrics {
    pub(crate) fn new(all: &Metrics, name: &str) -> Self {
        let timed = |metric, help| {
            all.histogram(metric, help, "name", &exponential(1e-8, 10.0, 10))
                .with(&[name])
        };
        Self {
            depth: all
                .gauge("workqueue_depth", "Keys that wait for a worker.", "name")
                .with(&[name]),
            adds: all
                .counter("workqueue_adds_total", "Keys that became due.", "name")
                .with(&[name]),
            retries: all
                .counter(
                    "workqueue_retries_total",
                    "Keys that failed, and back off.",
                    "name",
                )
                .with(&[name]),
            waited: timed(
                "workqueue_queue_duration_seconds",
                "Time that a key waits for a worker.",
            ),
            worked: timed(
                "workqueue_work_duration_seconds",
                "Time that a key is worked on.",
            ),
        }
    }
}
