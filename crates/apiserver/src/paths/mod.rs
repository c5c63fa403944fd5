//! The URLs that name no resource: discovery, OpenAPI, health and version.

mod discovery;
mod health;

use std::sync::Arc;

pub(crate) use discovery::GROUPS;
use http::header::{ACCEPT, CACHE_CONTROL, ETAG, IF_NONE_MATCH, VARY};
use http::{HeaderValue, Method};
use serde_json::{Value, json};
use skiff_meta::Status;
use skiff_openapi::Unavailable;

use crate::KUBERNETES_VERSION;
use crate::api::Api;
use crate::web::reply::{self, Response};
use crate::web::{Head, media};

pub(crate) async fn serve(api: &Arc<Api>, head: &Head<'_>) -> Result<Response, Status> {
    let segments: Vec<_> = head.path.trim_matches('/').splitn(4, '/').collect();
    let response = match &segments[..] {
        [""] => plain_json(&json!({"paths": listed_paths(api)})),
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
            reply::bytes(200, "application/jwk-set+json", tokens.key_set().to_string())
        }),
        ["openapi", ..] => openapi(api, head).await?,
        _ => not_found(),
    };
    let reads = matches!(head.parts.method, Method::GET | Method::HEAD);
    if reads || response.status() == 404 { Ok(response) } else { Err(reply::method_not_allowed()) }
}

/// A known group answers with a `Status`; any other path in plain text.
pub(crate) fn unknown_version(group: &str) -> Result<Response, Status> {
    if GROUPS.iter().any(|known| known.0 == group) { Err(reply::no_such_path()) } else { Ok(not_found()) }
}

fn not_found() -> Response {
    reply::text(404, "404 page not found\n")
}

fn plain_json(value: &Value) -> Response {
    reply::bytes(200, "application/json", format!("{value:#}"))
}

fn listed_paths(api: &Api) -> Vec<String> {
    let fixed = ["/api", "/api/v1", "/apis", "/healthz", "/livez", "/openapi/v2", "/openapi/v3", "/readyz", "/version"];
    let groups = api.registry.all().iter().map(|served| &served.kind).filter(|kind| !kind.group.is_empty());
    let mut paths: Vec<_> = groups
        .flat_map(|kind| [&kind.group, &kind.api_version])
        .map(|path| format!("/apis/{path}"))
        .chain(fixed.map(String::from))
        .collect();
    paths.sort();
    paths.dedup();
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

async fn openapi(api: &Arc<Api>, head: &Head<'_>) -> Result<Response, Status> {
    let (api, path, accept) = (api.clone(), head.path.to_owned(), head.header(ACCEPT).to_owned());
    // The first request for a document builds it, which takes long enough to hold up other requests.
    let document = match tokio::task::spawn_blocking(move || api.openapi.document(&path, &accept))
        .await
        .map_err(Status::internal)?
    {
        Ok(document) => document,
        Err(Unavailable::NotFound) => return Ok(not_found()),
        Err(Unavailable::NotAcceptable) => {
            return Err(media::not_acceptable("this document is not served in that media type"));
        }
    };
    let tag = format!("\"{}\"", document.hash);
    let unchanged = head.header(IF_NONE_MATCH) == tag;
    let mut response = if unchanged {
        reply::bytes(304, document.content_type, "")
    } else {
        reply::bytes(200, document.content_type, document.body)
    };
    let headers = response.headers_mut();
    headers.extend(HeaderValue::from_str(&tag).ok().map(|tag| (ETAG, tag)));
    headers.insert(VARY, HeaderValue::from_static("Accept"));
    if head.query.text("hash") == document.hash {
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("public, immutable, max-age=31536000"));
    }
    Ok(response)
}
