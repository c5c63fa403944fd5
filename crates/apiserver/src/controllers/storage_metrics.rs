//! The metrics that are read off the store and the extensions.

use std::sync::Arc;

use skiff_chance::HashSet;
use skiff_metrics::{Family, Gauge, Metrics};

use crate::cache::Cache;
use crate::extensions::Extensions;
use crate::observers::DURATION_BUCKETS;

/// They are sampled for as long as this lives.
pub(crate) struct StorageMetrics {
    cache: Arc<Cache>,
    extensions: Arc<Extensions>,
    metrics: Metrics,
    objects: Family<Gauge>,
    history: Family<Gauge>,
    history_budget: Gauge,
    history_used: Gauge,
    unavailable: Family<Gauge>,
}

impl StorageMetrics {
    pub(crate) fn export(
        cache: &Arc<Cache>,
        extensions: &Arc<Extensions>,
        metrics: &Metrics,
    ) -> Arc<Self> {
        time_store_requests(cache, metrics);

        let single = |name, help| metrics.gauge(name, help, "").with(&[]);
        let this = Arc::new(Self {
            cache: cache.clone(),
            extensions: extensions.clone(),
            metrics: metrics.clone(),
            objects: metrics.gauge("apiserver_storage_objects", "Stored objects.", "resource"),
            history: metrics.gauge(
                "skiff_history_bytes",
                "Memory that a resource's recent changes keep in use.",
                "resource",
            ),
            history_budget: single(
                "skiff_history_budget_bytes",
                "The most for all resources together.",
            ),
            history_used: single("skiff_history_used_bytes", "What is used of that."),
            unavailable: metrics.gauge(
                "aggregator_unavailable_apiservice",
                "1 for an APIService that is not available.",
                "name",
            ),
        });

        metrics.sample(&this, |this| {
            this.drop_dead_series();
            this.sample_store();
            this.sample_api_services();
        });
        this
    }

    /// Drops the series, in any family, of custom resources that no longer have a definition.
    pub(super) fn drop_dead_series(&self) {
        let all = self.cache.registry.all().iter();
        let builtin: HashSet<_> = all
            .map(|served| [&*served.kind.group, &*served.plural])
            .collect();

        self.metrics
            .retain(["group", "resource"], |names @ [group, plural]| {
                // Only a group with a dot can be custom.
                !group.contains('.')
                    || builtin.contains(&names)
                    || self.extensions.definition(group, plural).is_some()
            });
    }

    fn sample_store(&self) {
        let store = &self.cache.store;
        self.history_budget.set(store.history_budget() as i64);
        self.history_used.set(store.history_bytes() as i64);

        let all = self.cache.registry.all().iter();
        let builtin = all.filter(|served| served.is_as_stored() && !served.collection().is_empty());
        let definitions = self.extensions.definitions(None);
        let custom = definitions
            .iter()
            .filter_map(|definition| definition.outlines().first());

        self.objects.clear();
        self.history.clear();
        for served in builtin.chain(custom) {
            let name = served.qualified().to_string();
            let usage = store.usage(served.collection());
            self.objects.with(&[&name]).set(usage.entries as i64);
            self.history.with(&[&name]).set(usage.history_bytes as i64);
        }
    }

    fn sample_api_services(&self) {
        self.unavailable.clear();
        for service in self
            .extensions
            .services()
            .iter()
            .filter(|service| service.remote.is_some())
        {
            let name = format!("{}.{}", service.version, service.group);
            self.unavailable
                .with(&[&name])
                .set((!service.is_available).into());
        }
    }
}

fn time_store_requests(cache: &Cache, metrics: &Metrics) {
    let labels = "operation group resource";
    let durations = metrics.histogram(
        "etcd_request_duration_seconds",
        "Time of requests to etcd or the embedded store.",
        labels,
        DURATION_BUCKETS,
    );

    let requests = metrics.counter(
        "etcd_requests_total",
        "Requests to etcd or the embedded store.",
        labels,
    );
    let errors = metrics.counter("etcd_request_errors_total", "Those that failed.", labels);

    let registry = cache.registry.clone();
    cache.store.time_with(move |timing| {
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
}
