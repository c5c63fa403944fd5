//! `/healthz`, `/livez` and `/readyz`, and their record for `/metrics/slis`.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use skiff_metrics::{Counter, Family, Gauge, Metrics};
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;
use crate::web::Request;
use crate::web::reply::{self, Response};

/// The store's check has Kubernetes' name on both back ends, so that `?exclude=etcd` works.
const CHECKS: [&str; 3] = ["ping", "etcd", "shutdown"];
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Health {
    cache: Arc<Cache>,
    /// Cancelled when the server is told to stop.
    leaving: CancellationToken,
    /// What the checks have answered.
    pub(super) metrics: Metrics,
    last: Family<Gauge>,
    total: Family<Counter>,
}

impl Health {
    pub(crate) fn new(cache: Arc<Cache>, leaving: CancellationToken) -> Self {
        let metrics = Metrics::default();
        Self {
            last: metrics.gauge(
                "kubernetes_healthcheck",
                "Whether a check passed when it last ran.",
                "name type",
            ),
            total: metrics.counter(
                "kubernetes_healthchecks_total",
                "Runs of a check.",
                "name status type",
            ),
            metrics,
            cache,
            leaving,
        }
    }

    pub(super) async fn probe(
        &self,
        request: &Request<'_>,
        probe: &str,
        only: Option<&str>,
    ) -> Response {
        if only.is_some_and(|only| !CHECKS.contains(&only)) {
            return reply::not_found();
        }

        let mut report = String::new();
        let mut passed = true;
        for check in CHECKS
            .into_iter()
            .filter(|check| only.is_none_or(|only| only == *check))
        {
            let _ = if request
                .query
                .all("exclude")
                .any(|excluded| excluded == check)
            {
                writeln!(report, "[+]{check} excluded: ok")
            } else if self.passes(probe, check).await {
                writeln!(report, "[+]{check} ok")
            } else {
                passed = false;
                writeln!(report, "[-]{check} failed: reason withheld")
            };
        }

        match (passed, request.query.all("verbose").next()) {
            (false, _) => reply::text(500, format!("{report}{probe} check failed\n")),
            (true, Some(_)) => reply::text(200, format!("{report}{probe} check passed\n")),
            (true, None) => reply::text(200, "ok"),
        }
    }

    async fn passes(&self, probe: &str, check: &str) -> bool {
        let passed = match check {
            "etcd" => self.store_answers().await,
            // A server that is leaving is still alive, and must not be killed for it.
            "shutdown" => probe != "readyz" || !self.leaving.is_cancelled(),
            _ => true,
        };

        self.last.with(&[check, probe]).set(passed.into());
        self.total
            .with(&[check, if passed { "success" } else { "error" }, probe])
            .inc();
        passed
    }

    async fn store_answers(&self) -> bool {
        self.cache.store.healthy()
            && matches!(
                tokio::time::timeout(STORE_TIMEOUT, self.cache.barrier()).await,
                Ok(Ok(()))
            )
    }
}
