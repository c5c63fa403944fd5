//! `/statusz` and `/flagz`, and the gates in `/metrics`: what the server says about itself.

use std::collections::BTreeMap;
use std::fmt::Write;

use http::HeaderValue;
use http::header::{ACCEPT, CONTENT_TYPE};
use skiff_meta::Status;
use skiff_meta::time::{self, Timestamp};
use skiff_release::{Gate, Release, Stage};
use skiff_value::{Value, json};

use crate::changes::STRUCTURED_PAGES;
use crate::web::Request;
use crate::web::media::{self, Encoding};
use crate::web::reply::{self, Response};

const PAGES: [(&str, Gate); 2] = [
    ("/flagz", Gate::ComponentFlagz),
    ("/statusz", Gate::ComponentStatusz),
];

pub(crate) struct ZPages {
    pub(crate) release: Release,
    pub(crate) started: Timestamp,
    pub(crate) flags: BTreeMap<String, String>,
}

impl ZPages {
    /// Those whose gates are on.
    pub(super) fn paths(&self) -> impl Iterator<Item = &'static str> {
        let pages = PAGES.into_iter();
        pages.filter_map(|(path, gate)| self.release.on(gate).then_some(path))
    }

    pub(super) fn serve(&self, request: &Request, page: &str) -> Result<Response, Status> {
        if !self.paths().any(|path| path[1..] == *page) {
            return Ok(reply::not_found());
        }
        let (kind, fields) = match page {
            "flagz" => ("Flagz", json!({"flags": self.flags})),
            _ => ("Statusz", self.status()),
        };

        let accept = request.header(ACCEPT);
        for clause in accept.split(',') {
            let parts: Vec<_> = clause.split(';').map(str::trim).collect();
            if matches!(parts[0], "" | "*/*" | "text/*" | "text/plain") {
                return Ok(reply::text(200, text(page, &fields)));
            }
            if let Some(response) = self.structured(&parts, kind, &fields) {
                return Ok(response);
            }
        }
        Err(media::not_acceptable(
            "only the following media types are accepted: application/json, application/yaml, text/plain",
        ))
    }

    fn status(&self) -> Value {
        let others = ["/healthz", "/livez", "/metrics", "/readyz", "/version"];
        let mut paths: Vec<_> = self.paths().chain(others).collect();
        paths.sort_unstable();

        let version = self.release.version();
        json!({
            "startTime": time::format(self.started),
            "uptimeSeconds": skiff_clock::real_now().duration_since(self.started).as_secs(),
            "binaryVersion": version.git_version().trim_start_matches('v'),
            "emulationVersion": version.to_string(),
            "paths": paths,
        })
    }

    /// The page as an object, if a clause of `Accept` with these parts asks for one.
    fn structured(&self, parts: &[&str], kind: &str, fields: &Value) -> Option<Response> {
        let has = |parameter: String| parts.contains(&parameter.as_str());
        let encoding = [Encoding::Json, Encoding::Yaml]
            .into_iter()
            .find(|encoding| encoding.content_type() == parts[0])
            .filter(|_| has("g=config.k8s.io".into()) && has(format!("as={kind}")))?;
        let (version, _) = STRUCTURED_PAGES
            .into_iter()
            .find(|(version, span)| self.release.has(*span) && has(format!("v={version}")))?;

        let mut object = fields.clone();
        object["apiVersion"] = format!("config.k8s.io/{version}").into();
        object["kind"] = kind.into();
        object["metadata"] = json!({"name": "apiserver"});

        let mut response = reply::encoded(200, encoding, object.to_string().into());
        let media_type = format!("{};g=config.k8s.io;v={version};as={kind}", parts[0]);
        let media_type = HeaderValue::try_from(media_type).ok()?;
        response.headers_mut().insert(CONTENT_TYPE, media_type);
        Some(response)
    }

    /// Tests read it to learn whether a feature is on.
    pub(super) fn gate_metrics(&self) -> String {
        const NAME: &str = "kubernetes_feature_enabled";
        let mut out = format!("# HELP {NAME} Whether a feature gate is on.\n# TYPE {NAME} gauge\n");

        for &gate in Gate::ALL {
            let stage = match gate.state(self.release.version()).stage {
                Stage::Alpha => "ALPHA",
                Stage::Beta => "BETA",
                Stage::Stable => "",
                Stage::Deprecated => "DEPRECATED",
                Stage::Absent => continue,
            };
            let is_on = u8::from(self.release.on(gate));
            let _ = writeln!(
                out,
                "{NAME}{{name=\"{}\",stage=\"{stage}\"}} {is_on}",
                gate.name()
            );
        }
        out
    }
}

fn text(page: &str, fields: &Value) -> String {
    let fields = fields.get("flags").unwrap_or(fields);
    let mut out = format!("apiserver {page}\n\n");
    for (name, value) in fields.as_object().into_iter().flatten() {
        let value = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        let _ = writeln!(out, "{name}={value}");
    }
    out
}
