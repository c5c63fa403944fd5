//! `/healthz`, `/livez` and `/readyz`, and their record for `/metrics/slis`.

use std::fmt::Write;
use std::time::Duration;

use skiff_metrics::{Counter, Family, Gauge, Metrics};

use crate::api::Api;
use crate::web::Head;
use crate::web::reply::{self, Response};

/// The store's check has Kubernetes' name on both back ends, so that `?exclude=etcd` works.
const CHECKS: [&str; 3] = ["ping", "etcd", "shutdown"];
const STORE_PATIENCE: Duration = Duration::from_secs(2);

/// What the checks have answered.
pub(crate) struct HealthMetrics {
    pub(super) metrics: Metrics,
    last: Family<Gauge>,
    total: Family<Counter>,
}

impl Default for HealthMetrics {
    fn default() -> Self {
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
        }
    }
}

pub(super) async fn probe(api: &Api, head: &Head<'_>, probe: &str, only: Option<&str>) -> Response {
    if only.is_some_and(|only| !CHECKS.contains(&only)) {
        return super::not_found();
    }
    let mut report = String::new();
    let mut passed = true;
    for check in CHECKS
        .into_iter()
        .filter(|check| only.is_none_or(|only| only == *check))
    {
        let _ = if head.query.all("exclude").any(|excluded| excluded == check) {
            writeln!(report, "[+]{check} excluded: ok")
        } else if passes(api, probe, check).await {
            writeln!(report, "[+]{check} ok")
        } else {
            passed = false;
            writeln!(report, "[-]{check} failed: reason withheld")
        };
    }
    match (passed, head.query.all("verbose").next()) {
        (false, _) => reply::text(500, format!("{report}{probe} check failed\n")),
        (true, Some(_)) => reply::text(200, format!("{report}{probe} check passed\n")),
        (true, None) => reply::text(200, "ok"),
    }
}

async fn passes(api: &Api, probe: &str, check: &str) -> bool {
    let passed = match check {
        "etcd" => store_answers(api).await,
        // A server that is leaving is still alive, and must not be killed for it.
        "shutdown" => probe != "readyz" || !api.leaving.is_cancelled(),
        _ => true,
    };

    api.health.last.with(&[check, probe]).set(passed.into());
    api.health
        .total
        .with(&[check, if passed { "success" } else { "error" }, probe])
        .inc();
    passed
}

async fn store_answers(api: &Api) -> bool {
    api.store.healthy()
        && matches!(
            tokio::time::timeout(STORE_PATIENCE, api.barrier()).await,
            Ok(Ok(()))
        )
}
