//! The metrics of requests, under Kubernetes' names.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http::Method;
use http::header::CONTENT_TYPE;
use hyper::body::Body;
use parking_lot::Mutex;
use skiff_auth::Decision;
use skiff_metrics::{Counter, Family, Gauge, Histogram, Metrics, Occupant, exponential};

use super::Step;
use super::step::{AdmissionOutcome, Phase};
use crate::registry::{Registry, ServedResource};
use crate::web::reply::Response;
use crate::web::{Request, RequestInfo, Verb};

/// Kubernetes' bounds, which dashboards name, and two below them, where most of skiff's requests end.
pub(crate) const DURATION_BUCKETS: &[f64] = &[
    0.0002, 0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 3.0, 4.0, 5.0,
    6.0, 8.0, 10.0, 15.0, 20.0, 30.0, 45.0, 60.0,
];

const ADMISSION_BUCKETS: &[f64] = &[0.0002, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 10.0, 25.0];

const ENDPOINT_LABELS: &str = "verb group version resource subresource scope component";

/// The paths that are told apart. A client chooses its path, so any other counts as none.
const PATHS: [&str; 9] = [
    "/api",
    "/apis",
    "/healthz",
    "/livez",
    "/metrics",
    "/openapi/v2",
    "/openapi/v3",
    "/readyz",
    "/version",
];

pub(crate) struct RequestMetrics {
    requests: Family<Counter>,
    durations: Family<Histogram>,
    sli_durations: Family<Histogram>,
    sizes: Family<Histogram>,
    reads_in_flight: Gauge,
    writes_in_flight: Gauge,
    watches: Family<Gauge>,
    watch_events: Family<Counter>,
    authorizations: Family<Counter>,
    admission_durations: Family<Histogram>,
    pub(crate) webhook_durations: Family<Histogram>,
}

pub(super) struct MetricsObserver<'a> {
    metrics: &'a RequestMetrics,
    registry: &'a Registry,
    request: &'a Request<'a>,
    start: Instant,
    _in_flight: Occupant,
    /// Whether the request has reached a resource and a subresource that are served.
    is_served: AtomicBool,
    time_in_webhooks: Mutex<Duration>,
}

impl RequestMetrics {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let in_flight = metrics.gauge(
            "apiserver_current_inflight_requests",
            "Requests that have no answer yet.",
            "request_kind",
        );

        Self {
            requests: metrics.counter(
                "apiserver_request_total",
                "Requests answered.",
                &format!("{ENDPOINT_LABELS} dry_run code"),
            ),
            durations: metrics.histogram(
                "apiserver_request_duration_seconds",
                "Time until the answer starts.",
                &format!("{ENDPOINT_LABELS} dry_run"),
                DURATION_BUCKETS,
            ),
            sli_durations: metrics.histogram(
                "apiserver_request_sli_duration_seconds",
                "The same without admission webhooks.",
                ENDPOINT_LABELS,
                DURATION_BUCKETS,
            ),
            sizes: metrics.histogram(
                "apiserver_response_sizes",
                "Bytes of the reads that were not streamed.",
                ENDPOINT_LABELS,
                &exponential(1e3, 10.0, 7),
            ),
            reads_in_flight: in_flight.with(&["readOnly"]),
            writes_in_flight: in_flight.with(&["mutating"]),
            watches: metrics.gauge(
                "apiserver_longrunning_requests",
                "Open watches.",
                ENDPOINT_LABELS,
            ),
            watch_events: metrics.counter(
                "apiserver_watch_events_total",
                "Events sent to watchers.",
                "group version resource",
            ),
            authorizations: metrics.counter(
                "authorization_attempts_total",
                "Requests put to the authorizers.",
                "result",
            ),
            admission_durations: metrics.histogram(
                "apiserver_admission_step_admission_duration_seconds",
                "Time of each half of admission.",
                "type operation rejected",
                ADMISSION_BUCKETS,
            ),
            webhook_durations: metrics.histogram(
                "apiserver_admission_webhook_admission_duration_seconds",
                "Time of each call to a webhook.",
                "name type operation rejected",
                ADMISSION_BUCKETS,
            ),
        }
    }
}

impl<'a> MetricsObserver<'a> {
    pub(super) fn new(
        metrics: &'a RequestMetrics,
        registry: &'a Registry,
        request: &'a Request<'a>,
        start: Instant,
    ) -> Self {
        let in_flight = if request.parts.method.is_safe() {
            &metrics.reads_in_flight
        } else {
            &metrics.writes_in_flight
        };

        Self {
            metrics,
            registry,
            request,
            start,
            _in_flight: Occupant::of(in_flight.clone()),
            is_served: AtomicBool::new(false),
            time_in_webhooks: Mutex::default(),
        }
    }

    pub(super) fn observe(&self, step: &Step) {
        match *step {
            Step::Authorized { decision, .. } => {
                let result = authorization_result(decision);
                self.metrics.authorizations.with(&[result]).inc();
            }
            Step::ResourceFound(served) => {
                self.is_served.store(self.is_for(served), Ordering::Relaxed)
            }
            Step::WebhookCalled { webhook, outcome } => {
                let [phase, operation, rejected] = admission_labels(outcome, "validating");
                let series = self
                    .metrics
                    .webhook_durations
                    .with(&[webhook, phase, operation, rejected]);
                series.observe(outcome.took.as_secs_f64());
                *self.time_in_webhooks.lock() += outcome.took;
            }
            Step::AdmissionEnded(outcome) => {
                let series = self
                    .metrics
                    .admission_durations
                    .with(&admission_labels(outcome, "validate"));
                series.observe(outcome.took.as_secs_f64());
            }
            _ => {}
        }
    }

    /// The watch counts as open while the first lives. The second is for its events.
    pub(super) fn watch_started(
        &self,
        served: &ServedResource,
        namespace: &str,
        name: &str,
    ) -> (Occupant, Counter) {
        let group = &*served.kind.group;
        let version = &*served.kind.version;
        let plural = &*served.plural;

        let labels = [
            "WATCH",
            group,
            version,
            plural,
            "",
            scope_label(namespace, name),
            "apiserver",
        ];

        let open = Occupant::of(self.metrics.watches.with(&labels));
        (
            open,
            self.metrics.watch_events.with(&[group, version, plural]),
        )
    }

    pub(super) fn finish(&self, response: &Response) {
        let metrics = self.metrics;
        let took = self.start.elapsed();
        let status = response.status();

        let endpoint = self.endpoint_labels();
        let dry_run = if self.request.query.text("dryRun") == "All" {
            "All"
        } else {
            ""
        };
        let mut labels = [""; 9];
        labels[..7].copy_from_slice(&endpoint);
        labels[7..].copy_from_slice(&[dry_run, status.as_str()]);

        let own_time = took.saturating_sub(*self.time_in_webhooks.lock());
        metrics.requests.with(&labels).inc();
        metrics
            .durations
            .with(&labels[..8])
            .observe(took.as_secs_f64());
        metrics
            .sli_durations
            .with(&endpoint)
            .observe(own_time.as_secs_f64());

        if self.request.parts.method.is_safe()
            && let Some(size) = response.body().size_hint().exact()
        {
            metrics.sizes.with(&endpoint).observe(size as f64);
        }
    }

    /// The values of [`ENDPOINT_LABELS`]. None is a word that the client has made up, so the series stay few.
    fn endpoint_labels(&self) -> [&str; 7] {
        let request = self.request;
        let method = match request.parts.method {
            Method::GET | Method::POST | Method::PUT | Method::PATCH | Method::DELETE => {
                request.parts.method.as_str()
            }
            _ => "other",
        };

        let Some(info) = request.info.as_ref().filter(|info| self.is_known(info)) else {
            let path = PATHS.into_iter().find(|known| *known == request.path);
            return [method, "", "", "", path.unwrap_or_default(), "", ""];
        };

        let is_apply = || {
            request
                .header(CONTENT_TYPE)
                .starts_with("application/apply-patch")
        };
        let verb = match info.verb {
            Verb::List => "LIST",
            Verb::Watch => "WATCH",
            Verb::Patch if is_apply() => "APPLY",
            _ => method,
        };

        let scope = match info.verb {
            Verb::Create => "resource",
            _ => scope_label(info.namespace, info.name),
        };
        [
            verb,
            info.group,
            info.version,
            info.resource,
            info.subresource,
            scope,
            "apiserver",
        ]
    }

    /// A request for a built-in resource counts under its name even if it was refused before routing.
    fn is_known(&self, info: &RequestInfo) -> bool {
        let builtin = || self.registry.find(info.group, info.version, info.resource);
        self.is_served.load(Ordering::Relaxed)
            || builtin().is_some_and(|served| self.is_for(served))
    }

    fn is_for(&self, served: &ServedResource) -> bool {
        let has = |name: &str| name.is_empty() || served.subresource(name).is_some();
        self.request
            .info
            .as_ref()
            .is_some_and(|info| has(info.subresource))
    }
}

fn authorization_result(decision: &Decision) -> &'static str {
    match decision {
        Decision::Allow(_) => "allowed",
        Decision::NoOpinion(_) => "no-opinion",
        _ => "denied",
    }
}

fn scope_label(namespace: &str, name: &str) -> &'static str {
    match (namespace, name) {
        ("", "") => "cluster",
        (_, "") => "namespace",
        _ => "resource",
    }
}

/// Kubernetes spells the `validating` phase in one way for steps, and in another for webhooks.
fn admission_labels(outcome: AdmissionOutcome, validating: &'static str) -> [&'static str; 3] {
    let phase = match outcome.phase {
        Phase::Mutating => "admit",
        Phase::Validating => validating,
    };
    let rejected = if outcome.passed { "false" } else { "true" };
    [
        phase,
        skiff_admission::operation_name(outcome.operation),
        rejected,
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn authorization_results_have_the_labels_that_dashboards_name() {
        let cases = [
            (Decision::Allow(String::new()), "allowed"),
            (Decision::NoOpinion(String::new()), "no-opinion"),
            (Decision::Deny(String::new()), "denied"),
        ];
        for (decision, label) in cases {
            assert_eq!(authorization_result(&decision), label);
        }
    }
}
