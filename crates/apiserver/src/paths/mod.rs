//! The URLs that name no resource: discovery, OpenAPI, health, metrics and version.

mod aggregated;
mod catalog;
mod discovery;
mod health;
mod openapi;

use std::sync::Arc;

pub(crate) use aggregated::Cached as CachedDiscovery;
pub(crate) use catalog::GROUPS;
pub use catalog::is_builtin;
pub(crate) use health::HealthMetrics;
use http::Method;
use skiff_meta::Status;
use skiff_metrics::Metrics;
use skiff_value::{Value, json};

use crate::KUBERNETES_VERSION;
use crate::api::Api;
use crate::web::reply::{self, Response};
use crate::web::{Head, gzip};

pub(crate) async fn serve(api: &Arc<Api>, head: &Head<'_>) -> Result<Response, Status> {
    let segments: Vec<_> = head.path.trim_matches('/').splitn(4, '/').collect();
    let response = match &segments[..] {
        [""] => plain_json(&json!({"paths": listed_paths(api)})),
        ["metrics"] => metrics(&api.measures.all),
        ["metrics", "slis"] => metrics(&api.health.metrics),
        ["version"] => plain_json(&version()),
        [probe @ ("healthz" | "livez" | "readyz"), check @ ..] if check.len() < 2 => {
            return Ok(health::probe(api, head, probe, check.first().copied()).await);
        }
        ["api" | "apis", ..] => discovery::serve(api, head, &segments)?,
        [".well-known", "openid-configuration"] => api
            .tokens
            .as_ref()
            .and_then(|tokens| tokens.discovery(&api.key_set_url))
            .map_or_else(not_found, |document| plain_json(&document)),
        ["openid", "v1", "jwks"] => api.tokens.as_ref().map_or_else(not_found, |tokens| {
            reply::bytes(
                200,
                "application/jwk-set+json",
                tokens.key_set().to_string(),
            )
        }),
        ["openapi", "v2"] => gzip::allow_above(0, openapi::serve(api, head).await?),
        ["openapi", ..] => openapi::serve(api, head).await?,
        _ => not_found(),
    };
    let reads = matches!(head.parts.method, Method::GET | Method::HEAD);
    if reads || response.status() == 404 {
        Ok(response)
    } else {
        Err(reply::method_not_allowed())
    }
}

/// A known group answers with a `Status`; any other path in plain text.
pub(crate) fn unknown_version(group: &str) -> Result<Response, Status> {
    if GROUPS.iter().any(|known| known.0 == group) {
        Err(reply::no_such_path())
    } else {
        Ok(not_found())
    }
}

pub(crate) fn not_found() -> Response {
    reply::text(404, "404 page not found\n")
}

fn metrics(metrics: &Metrics) -> Response {
    gzip::allow_above(
        0,
        reply::bytes(200, skiff_metrics::CONTENT_TYPE, metrics.render()),
    )
}

fn plain_json(value: &Value) -> Response {
    reply::bytes(200, "application/json", format!("{value:#}"))
}

fn listed_paths(api: &Api) -> Vec<String> {
    let fixed = [
        "/api",
        "/api/v1",
        "/apis",
        "/healthz",
        "/livez",
        "/metrics",
        "/metrics/slis",
        "/openapi/v2",
        "/openapi/v3",
        "/readyz",
        "/version",
    ];
    let mut paths = Vec::from(fixed.map(String::from));
    for group in catalog::groups(api, None)
        .iter()
        .filter(|group| !group.name.is_empty())
    {
        paths.push(format!("/apis/{}", group.name));
        paths.extend(
            group
                .versions
                .iter()
                .map(|version| format!("/apis/{}/{}", group.name, version.name)),
        );
    }
    paths.sort();
    paths
}

fn version() -> Value {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    json!({
        "major": "1", "minor": "34", "emulationMajor": "1", "emulationMinor": "34",
        "minCompatibilityMajor": "1", "minCompatibilityMinor": "33",
        "gitVersion": KUBERNETES_VERSION, "gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": "",
        "compiler": concat!("skiff-", env!("CARGO_PKG_VERSION")),
        "platform": format!("{}/{architecture}", std::env::consts::OS),
    })
}
