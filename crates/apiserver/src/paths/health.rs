//! `/healthz`, `/livez` and `/readyz`.

use std::fmt::Write;
use std::time::Duration;

use crate::api::Api;
use crate::web::Head;
use crate::web::reply::{self, Response};

/// The store's check has Kubernetes' name on both back ends, so that `?exclude=etcd` works.
const CHECKS: [&str; 3] = ["ping", "etcd", "shutdown"];
const STORE_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn probe(api: &Api, head: &Head<'_>, probe: &str, only: Option<&str>) -> Response {
    if only.is_some_and(|only| !CHECKS.contains(&only)) {
        return super::not_found();
    }
    let (mut report, mut passed) = (String::new(), true);
    for check in CHECKS.into_iter().filter(|check| only.is_none_or(|only| only == *check)) {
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
    match check {
        "etcd" => store_answers(api).await,
        // A server that is leaving is still alive, and must not be killed for it.
        "shutdown" => probe != "readyz" || !api.leaving.is_cancelled(),
        _ => true,
    }
}

async fn store_answers(api: &Api) -> bool {
    api.store.healthy() && matches!(tokio::time::timeout(STORE_PATIENCE, api.barrier()).await, Ok(Ok(())))
}
