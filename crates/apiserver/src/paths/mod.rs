//! The URLs that name no resource: discovery, OpenAPI, health, metrics and version.

mod aggregated;
mod catalog;
mod discovery;
mod health;
mod openapi;
mod zpages;

use std::sync::Arc;

use http::Method;
use skiff_auth::ServiceAccountTokens;
use skiff_meta::Status;
use skiff_metrics::Metrics;
use skiff_release::Version;
use skiff_value::{Value, json};

use crate::web::reply::{self, Response};
use crate::web::{Request, gzip};

pub(crate) use self::catalog::Catalog;
pub(crate) use self::discovery::{Discovery, unknown_version};
pub(crate) use self::health::Health;
pub(crate) use self::openapi::OpenApiRoute;
pub(crate) use self::zpages::ZPages;

pub(crate) struct Paths {
    pub(crate) discovery: Discovery,
    pub(crate) openapi: Arc<OpenApiRoute>,
    pub(crate) health: Health,
    pub(crate) zpages: ZPages,
    pub(crate) metrics: Metrics,
    pub(crate) tokens: Option<Arc<ServiceAccountTokens>>,
    /// Where the OpenID discovery document says that the tokens' keys are.
    pub(crate) key_set_url: String,
}

impl Paths {
    pub(crate) async fn serve(&self, request: &Request<'_>) -> Result<Response, Status> {
        let segments: Vec<_> = request.path.trim_matches('/').splitn(4, '/').collect();
        let response = match &segments[..] {
            [""] => {
                plain_json(&json!({"paths": listed_paths(&self.discovery.catalog, &self.zpages)}))
            }
            ["metrics"] => metrics(&self.metrics, &self.zpages.gate_metrics()),
            ["metrics", "slis"] => metrics(&self.health.metrics, ""),
            [page @ ("flagz" | "statusz")] => self.zpages.serve(request, page)?,
            ["version"] => plain_json(&version(self.discovery.catalog.registry.release.version())),
            [probe @ ("healthz" | "livez" | "readyz"), check @ ..] if check.len() < 2 => {
                return Ok(self
                    .health
                    .probe(request, probe, check.first().copied())
                    .await);
            }
            ["api" | "apis", ..] => self.discovery.serve(request, &segments)?,
            [".well-known", "openid-configuration"] => {
                self.openid_configuration().unwrap_or_else(reply::not_found)
            }
            ["openid", "v1", "jwks"] => self.key_set().unwrap_or_else(reply::not_found),
            ["openapi", "v2"] => gzip::allow_above(0, self.openapi.serve(request).await?),
            ["openapi", ..] => self.openapi.serve(request).await?,
            _ => reply::not_found(),
        };

        let is_read = matches!(request.parts.method, Method::GET | Method::HEAD);
        if is_read || response.status() == 404 {
            Ok(response)
        } else {
            Err(reply::method_not_allowed())
        }
    }

    fn openid_configuration(&self) -> Option<Response> {
        Some(plain_json(
            &self.tokens.as_ref()?.discovery(&self.key_set_url)?,
        ))
    }

    fn key_set(&self) -> Option<Response> {
        let keys = self.tokens.as_ref()?.key_set().to_string();
        Some(reply::bytes(200, "application/jwk-set+json", keys))
    }
}

fn metrics(metrics: &Metrics, more: &str) -> Response {
    let body = [metrics.render().as_ref(), more.as_bytes()].concat();
    gzip::allow_above(0, reply::bytes(200, skiff_metrics::CONTENT_TYPE, body))
}

fn plain_json(value: &Value) -> Response {
    reply::bytes(200, "application/json", format!("{value:#}"))
}

fn listed_paths(catalog: &Catalog, zpages: &ZPages) -> Vec<String> {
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
    paths.extend(zpages.paths().map(String::from));
    for group in catalog
        .groups(None)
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

fn version(version: Version) -> Value {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    json!({
        "major": "1",
        "minor": version.minor().to_string(),
        "emulationMajor": "1",
        "emulationMinor": version.minor().to_string(),
        "minCompatibilityMajor": "1",
        "minCompatibilityMinor": (version.minor() - 1).to_string(),
        "gitVersion": version.git_version(),
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": "",
        "compiler": concat!("skiff-", env!("CARGO_PKG_VERSION")),
        "platform": format!("{}/{architecture}", std::env::consts::OS),
    })
}
