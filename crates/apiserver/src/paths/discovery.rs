//! Discovery, classic and aggregated, read off the registry.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use http::header::VARY;
use serde_json::{Value, json};
use skiff_kinds::Kind;
use skiff_meta::Status;

use crate::api::Api;
use crate::registry::Served;
use crate::web::Head;
use crate::web::media::{self, Encoding, Format, Shape};
use crate::web::reply::{self, Response};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A name and its priority, then the same for each of its versions.
type Group = (&'static str, i64, &'static [(&'static str, i64)]);

/// Best first. Clients resolve a bare resource name in this order.
pub(crate) const GROUPS: &[Group] = &[
    ("", 18000, &[("v1", 1)]),
    ("apiregistration.k8s.io", 18000, &[("v1", 15)]),
    ("apps", 17800, &[("v1", 15)]),
    ("events.k8s.io", 17750, &[("v1", 15)]),
    ("authentication.k8s.io", 17700, &[("v1", 15)]),
    ("authorization.k8s.io", 17600, &[("v1", 15)]),
    ("autoscaling", 17500, &[("v2", 30), ("v1", 15)]),
    ("batch", 17400, &[("v1", 15)]),
    ("certificates.k8s.io", 17300, &[("v1", 15)]),
    ("networking.k8s.io", 17200, &[("v1", 15)]),
    ("policy", 17100, &[("v1", 15)]),
    ("rbac.authorization.k8s.io", 17000, &[("v1", 15)]),
    ("storage.k8s.io", 16800, &[("v1", 15)]),
    ("admissionregistration.k8s.io", 16700, &[("v1", 15)]),
    ("apiextensions.k8s.io", 16700, &[("v1", 15)]),
    ("scheduling.k8s.io", 16600, &[("v1", 15)]),
    ("coordination.k8s.io", 16500, &[("v1", 15)]),
    ("node.k8s.io", 16300, &[("v1", 15)]),
    ("discovery.k8s.io", 16200, &[("v1", 15)]),
    ("resource.k8s.io", 16200, &[("v1", 21)]),
    ("flowcontrol.apiserver.k8s.io", 16100, &[("v1", 21)]),
];

pub(super) fn serve(api: &Api, head: &Head, segments: &[&str]) -> Result<Response, Status> {
    let is_root = segments.len() == 1;
    let offered = |format: &Format| match format.shape {
        Shape::AggregatedDiscovery => is_root && matches!(format.encoding, Encoding::Json),
        shape => shape == Shape::Plain,
    };
    let format = media::negotiate(head, offered)?;
    let names = GROUPS.iter().map(|group| group.0).filter(|name| name.is_empty() == (segments[0] == "api"));
    let (kind, mut document) = match *segments {
        _ if format.shape == Shape::AggregatedDiscovery => return Ok(aggregated(api, names)),
        ["api"] => {
            let address = json!({"clientCIDR": "0.0.0.0/0", "serverAddress": api.advertised.to_string()});
            ("APIVersions", json!({"versions": ["v1"], "serverAddressByClientCIDRs": [address]}))
        }
        ["apis"] => ("APIGroupList", json!({"groups": names.map(group).collect::<Value>()})),
        ["apis", name] if names.clone().any(|known| known == name) => ("APIGroup", group(name)),
        ["api", version] | ["apis", _, version] => {
            let name = if segments[0] == "api" { "" } else { segments[1] };
            let resources: Vec<_> = resources(api, name, version).flat_map(classic_entries).collect();
            if resources.is_empty() {
                return super::unknown_version(name);
            }
            ("APIResourceList", json!({"groupVersion": api_version(name, version), "resources": resources}))
        }
        _ => return Ok(super::not_found()),
    };
    document["kind"] = kind.into();
    // The core group's documents predate versioning.
    if segments[0] == "apis" || format.encoding == Encoding::Protobuf {
        document["apiVersion"] = "v1".into();
    }
    skiff_schema::canonicalize(&mut document, reply::meta_type(kind)).map_err(Status::internal)?;
    Ok(reply::value(200, format.encoding, &document, reply::meta_type(kind)))
}

fn group_versions(name: &str) -> impl Iterator<Item = &'static str> {
    GROUPS.iter().filter(move |group| group.0 == name).flat_map(|group| group.2).map(|version| version.0)
}

fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.into() } else { format!("{group}/{version}") }
}

fn resources<'a>(api: &'a Api, group: &'a str, version: &'a str) -> impl Iterator<Item = &'a Served> {
    api.registry
        .all()
        .iter()
        .map(|served| &**served)
        .filter(move |served| served.kind.group == group && served.kind.version == version)
}

fn group(name: &str) -> Value {
    let versions: Vec<_> = group_versions(name)
        .map(|version| json!({"groupVersion": api_version(name, version), "version": version}))
        .collect();
    json!({"name": name, "preferredVersion": versions.first(), "versions": versions})
}

/// A subresource's kind, with its group and version only where they differ from the parent's.
fn response_kind(served: &Served, kind: Option<&Kind>) -> Value {
    let kind = kind.unwrap_or(&served.kind);
    let foreign = Some(kind).filter(|kind| kind.api_version != served.kind.api_version);
    json!({"group": foreign.map_or("", |kind| &kind.group), "version": foreign.map_or("", |kind| &kind.version), "kind": kind.name})
}

fn subresources(served: &Served) -> Vec<&skiff_kinds::Subresource> {
    let mut sorted: Vec<_> = served.subresources.iter().collect();
    sorted.sort_by_key(|subresource| subresource.name);
    sorted
}

fn classic_entries(served: &Served) -> Vec<Value> {
    let stored = &served.stored.kind;
    let digest = ring::digest::digest(
        &ring::digest::SHA256,
        format!("{}/{}/{}", stored.group, stored.version, stored.name).as_bytes(),
    );
    let mut entries = vec![json!({
        "name": served.plural, "singularName": served.kind.name.to_lowercase(), "namespaced": served.namespaced,
        "kind": served.kind.name, "verbs": served.verbs(), "shortNames": served.short_names, "categories": served.categories,
        "storageVersionHash": (!served.collection().is_empty()).then(|| BASE64_STANDARD.encode(&digest.as_ref()[..8])),
    })];
    entries.extend(subresources(served).into_iter().map(|subresource| {
        let mut entry = response_kind(served, subresource.kind.as_ref());
        let rest = json!({"name": format!("{}/{}", served.plural, subresource.name), "namespaced": served.namespaced, "verbs": subresource.verbs});
        skiff_merge::merge_patch(&mut entry, &rest);
        entry
    }));
    entries
}

fn aggregated<'n>(api: &Api, groups: impl Iterator<Item = &'n str>) -> Response {
    let resource = |served: &Served| {
        let subresources = subresources(served).into_iter().map(|subresource| {
            json!({"subresource": subresource.name, "responseKind": response_kind(served, subresource.kind.as_ref()), "verbs": subresource.verbs})
        });
        json!({
            "resource": served.plural, "responseKind": response_kind(served, None), "singularResource": served.kind.name.to_lowercase(),
            "scope": if served.namespaced { "Namespaced" } else { "Cluster" }, "verbs": served.verbs(),
            "shortNames": served.short_names, "categories": served.categories, "subresources": subresources.collect::<Value>(),
        })
    };
    let items = groups.map(|name| {
        let versions = group_versions(name).map(|version| {
            json!({"version": version, "resources": resources(api, name, version).map(resource).collect::<Value>(), "freshness": "Current"})
        });
        json!({"metadata": {"name": name}, "versions": versions.collect::<Value>()})
    });
    let mut document = json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "items": items.collect::<Value>()});
    let ty = &Kind::builtin("apidiscovery.k8s.io/v2", "APIGroupDiscoveryList").ty;
    let _ = skiff_schema::canonicalize(&mut document, ty);
    let mut body = Vec::new();
    skiff_schema::json::write(&document, ty, &mut body);
    let mut response = reply::bytes(200, AGGREGATED, body);
    response.headers_mut().insert(VARY, HeaderValue::from_static("Accept"));
    response
}
