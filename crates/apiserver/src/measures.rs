//! The apiserver's metrics, under Kubernetes' names.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use hyper::body::Body;
use skiff_metrics::{Counter, Family, Gauge, Histogram, Metrics, Occupant, exponential};

use crate::api::Api;
use crate::registry::Served;
use crate::web::Head;
use crate::web::reply::Response;
use crate::web::route::{Route, Verb};

/// Kubernetes' bounds, which dashboards name, and two below them, where most of skiff's requests end.
const SECONDS: &[f64] = &[
    0.0002, 0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0, 3.0, 4.0, 5.0,
    6.0, 8.0, 10.0, 15.0, 20.0, 30.0, 45.0, 60.0,
];
const ADMISSION_SECONDS: &[f64] = &[0.0002, 0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 10.0, 25.0];
const ENDPOINT: &str = "verb group version resource subresource scope component";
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

pub(crate) struct Measures {
    pub(crate) all: Metrics,
    requests: Family<Counter>,
    durations: Family<Histogram>,
    own_durations: Family<Histogram>,
    sizes: Family<Histogram>,
    /// Reads, then writes.
    in_flight: [Gauge; 2],
    watches: Family<Gauge>,
    watch_events: Family<Counter>,
    pub(crate) authorizations: Family<Counter>,
    pub(crate) admission_steps: Family<Histogram>,
    pub(crate) webhooks: Family<Histogram>,
}

/// What a request was for, in words that no client chooses.
pub(crate) struct Endpoint<'a> {
    pub(crate) head: &'a Head<'a>,
    pub(crate) route: Option<&'a Route<'a>>,
    /// Whether the route names a resource that is served, and its subresource.
    is_known: bool,
}

impl Measures {
    pub(crate) fn new(all: Metrics) -> Self {
        let in_flight = all.gauge(
            "apiserver_current_inflight_requests",
            "Requests that have no answer yet.",
            "request_kind",
        );
        let timed = |name, help, labels: &str| all.histogram(name, help, labels, SECONDS);
        let admission = |name, help, labels| all.histogram(name, help, labels, ADMISSION_SECONDS);
        Self {
            requests: all.counter(
                "apiserver_request_total",
                "Requests answered.",
                &format!("{ENDPOINT} dry_run code"),
            ),
            durations: timed(
                "apiserver_request_duration_seconds",
                "Time until the answer starts.",
                &format!("{ENDPOINT} dry_run"),
            ),
            own_durations: timed(
                "apiserver_request_sli_duration_seconds",
                "The same without admission webhooks.",
                ENDPOINT,
            ),
            sizes: all.histogram(
                "apiserver_response_sizes",
                "Bytes of the reads that were not streamed.",
                ENDPOINT,
                &exponential(1e3, 10.0, 7),
            ),
            in_flight: ["readOnly", "mutating"].map(|kind| in_flight.with(&[kind])),
            watches: all.gauge("apiserver_longrunning_requests", "Open watches.", ENDPOINT),
            watch_events: all.counter(
                "apiserver_watch_events_total",
                "Events sent to watchers.",
                "group version resource",
            ),
            authorizations: all.counter(
                "authorization_attempts_total",
                "Requests put to the authorizers.",
                "result",
            ),
            admission_steps: admission(
                "apiserver_admission_step_admission_duration_seconds",
                "Time of each half of admission.",
                "type operation rejected",
            ),
            webhooks: admission(
                "apiserver_admission_webhook_admission_duration_seconds",
                "Time of each call to a webhook.",
                "name type operation rejected",
            ),
            all,
        }
    }

    pub(crate) fn begin(&self, head: &Head) -> Occupant {
        Occupant::of(self.in_flight[usize::from(!head.parts.method.is_safe())].clone())
    }

    pub(crate) fn end(
        &self,
        endpoint: &Endpoint,
        response: &Response,
        took: Duration,
        in_webhooks: Duration,
    ) {
        let own = endpoint.labels();
        let status = response.status();
        let dry_run = if endpoint.head.query.text("dryRun") == "All" {
            "All"
        } else {
            ""
        };
        let labels = [
            own[0],
            own[1],
            own[2],
            own[3],
            own[4],
            own[5],
            own[6],
            dry_run,
            status.as_str(),
        ];
        self.requests.with(&labels).inc();
        self.durations
            .with(&labels[..8])
            .observe(took.as_secs_f64());
        self.own_durations
            .with(&own)
            .observe(took.saturating_sub(in_webhooks).as_secs_f64());
        if let Some(size) = response
            .body()
            .size_hint()
            .exact()
            .filter(|_| endpoint.head.parts.method.is_safe())
        {
            self.sizes.with(&own).observe(size as f64);
        }
    }

    /// The watch counts as open while the first lives. The second is for its events.
    pub(crate) fn watch(&self, served: &Served, scope: &str) -> (Occupant, Counter) {
        let group = &*served.kind.group;
        let version = &*served.kind.version;
        let plural = &*served.plural;
        let open = self
            .watches
            .with(&["WATCH", group, version, plural, "", scope, "apiserver"]);
        (
            Occupant::of(open),
            self.watch_events.with(&[group, version, plural]),
        )
    }
}

pub(crate) fn scope(namespace: &str, name: &str) -> &'static str {
    match (namespace, name) {
        ("", "") => "cluster",
        (_, "") => "namespace",
        _ => "resource",
    }
}

impl<'a> Endpoint<'a> {
    pub(crate) fn new(head: &'a Head<'a>, route: Option<&'a Route<'a>>) -> Self {
        Self {
            head,
            route,
            is_known: false,
        }
    }

    pub(crate) fn resolve(&mut self, served: Option<&Arc<Served>>) {
        let has = |(served, route): (&Arc<Served>, &Route)| {
            route.subresource.is_empty() || served.subresource(route.subresource).is_some()
        };
        self.is_known = served.zip(self.route).is_some_and(has);
    }

    fn labels(&self) -> [&str; 7] {
        let method = &self.head.parts.method;
        let is_usual = [
            Method::GET,
            Method::POST,
            Method::PUT,
            Method::PATCH,
            Method::DELETE,
        ]
        .contains(method);
        let method = if is_usual { method.as_str() } else { "other" };
        let Some(route) = self.route.filter(|_| self.is_known) else {
            let path = PATHS.into_iter().find(|known| *known == self.head.path);
            return [method, "", "", "", path.unwrap_or_default(), "", ""];
        };
        let verb = match route.verb {
            Verb::List => "LIST",
            Verb::Watch => "WATCH",
            Verb::Patch
                if self
                    .head
                    .header(http::header::CONTENT_TYPE)
                    .starts_with("application/apply-patch") =>
            {
                "APPLY"
            }
            _ => method,
        };
        let scope = if route.verb == Verb::Create {
            "resource"
        } else {
            scope(route.namespace, route.name)
        };
        [
            verb,
            route.group,
            route.version,
            route.resource,
            route.subresource,
            scope,
            "apiserver",
        ]
    }
}

/// Adds what is read off the store and the extensions.
pub(crate) fn connect(api: &Arc<Api>) {
    let metrics = &api.measures.all;
    let labels = "operation group resource";
    let durations = metrics.histogram(
        "etcd_request_duration_seconds",
        "Time of requests to etcd or the embedded store.",
        labels,
        SECONDS,
    );
    let requests = metrics.counter(
        "etcd_requests_total",
        "Requests to etcd or the embedded store.",
        labels,
    );
    let errors = metrics.counter("etcd_request_errors_total", "Those that failed.", labels);
    let registry = api.registry.clone();
    api.store.time_with(move |timing| {
        let builtin = registry
            .stored_in(timing.collection)
            .map(|served| (&*served.kind.group, &*served.plural));
        let name = timing.collection.trim_end_matches('/');
        let (group, resource) = builtin.or(name.split_once('/')).unwrap_or(("", name));
        let labels = [timing.operation, group, resource];
        durations.with(&labels).observe(timing.took.as_secs_f64());
        requests.with(&labels).inc();
        if timing.failed {
            errors.with(&labels).inc();
        }
    });

    let objects = metrics.gauge("apiserver_storage_objects", "Stored objects.", "resource");
    let unavailable = metrics.gauge(
        "aggregator_unavailable_apiservice",
        "1 for an APIService that is not available.",
        "name",
    );
    let history = metrics.gauge(
        "skiff_history_bytes",
        "Memory that a resource's recent changes keep in use.",
        "resource",
    );
    let budget = metrics
        .gauge(
            "skiff_history_budget_bytes",
            "The most for all resources together.",
            "",
        )
        .with(&[]);
    let total = metrics
        .gauge("skiff_history_used_bytes", "What is used of that.", "")
        .with(&[]);
    metrics.sample(api, move |api| {
        crate::extensions::drop_dead_series(api);
        budget.set(api.store.history_budget() as i64);
        total.set(api.store.history_bytes() as i64);

        objects.clear();
        history.clear();
        let definitions = api.extensions.definitions(None);
        let custom = definitions
            .iter()
            .filter_map(|definition| definition.outlines().first());
        for served in api
            .registry
            .all()
            .iter()
            .filter(|served| served.is_as_stored() && !served.collection().is_empty())
            .chain(custom)
        {
            let name = served.qualified().to_string();
            let usage = api.store.usage(served.collection());
            objects.with(&[&name]).set(usage.entries as i64);
            history.with(&[&name]).set(usage.history_bytes as i64);
        }

        unavailable.clear();
        for service in api
            .extensions
            .services()
            .iter()
            .filter(|service| service.remote.is_some())
        {
            unavailable
                .with(&[&format!("{}.{}", service.version, service.group)])
                .set((!service.is_available).into());
        }
    });
}
