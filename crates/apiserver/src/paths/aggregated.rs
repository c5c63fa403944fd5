//! Discovery in one document, made from the classic ones and kept until an API comes, changes or goes.

use bytes::Bytes;
use parking_lot::Mutex;
use skiff_kinds::Kind;
use skiff_value::{Value, json};

use super::catalog::{self, ApiGroup, ApiVersion, Source};
use super::discovery;
use crate::api::Api;
use crate::web::Head;
use crate::web::reply::{self, Response};

const MEDIA_TYPE: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// The documents of `/apis` and of `/api`.
#[derive(Default)]
pub(crate) struct Cached([Mutex<Option<Document>>; 2]);

#[derive(Clone)]
struct Document {
    epoch: u64,
    hash: String,
    body: Bytes,
}

impl Cached {
    pub(super) fn serve(&self, api: &Api, head: &Head, is_core: bool) -> Response {
        let (epoch, mut kept) = (api.extensions.epoch(), self.0[usize::from(is_core)].lock());
        let current = kept.take().filter(|document| document.epoch >= epoch).unwrap_or_else(|| {
            let body = encode(catalog::groups(api, None).iter().filter(|group| group.name.is_empty() == is_core));
            Document { epoch, hash: skiff_openapi::hash(&body), body: body.into() }
        });
        let Document { hash, body, .. } = kept.insert(current);
        reply::tagged(head, MEDIA_TYPE, hash, body.clone())
    }
}

fn encode<'g>(groups: impl Iterator<Item = &'g ApiGroup>) -> Vec<u8> {
    let items = groups.map(|group| {
        let versions = group.versions.iter().map(|it| version(&group.name, it));
        json!({"metadata": {"name": group.name}, "versions": versions.collect::<Value>()})
    });
    let kind = Kind::builtin("apidiscovery.k8s.io/v2", "APIGroupDiscoveryList");
    let (mut document, mut body) = (json!({"items": items.collect::<Value>()}), Vec::new());
    kind.stamp(&mut document);
    // What extension servers sent was made canonical on arrival.
    let _ = skiff_schema::canonicalize(&mut document, &kind.ty);
    skiff_schema::json::write(&document, &kind.ty, &mut body);
    body
}

/// An extension server that does not answer is marked stale: no client ever waits for it here.
fn version(group: &str, version: &ApiVersion) -> Value {
    let entries = match &version.source {
        Source::Local(listed) => Some(listed.iter().flat_map(discovery::entries).collect()),
        Source::Remote(remote) => remote.resources(),
        Source::Metrics => Some(crate::kubelets::metrics::resources()),
    };
    let is_builtin = catalog::is_builtin(group, &version.name);
    let home = if is_builtin { ("", "") } else { (group, &*version.name) };
    let freshness = if entries.is_some() { "Current" } else { "Stale" };
    json!({"version": version.name, "freshness": freshness, "resources": resources(&entries.unwrap_or_default(), home)})
}

/// `home` is the group and version of a kind that names none.
fn resources(entries: &[Value], home: (&str, &str)) -> Vec<Value> {
    let kind = |entry: &Value| match entry["version"].as_str() {
        Some(version) => {
            json!({"group": entry["group"].as_str().unwrap_or_default(), "version": version, "kind": entry["kind"]})
        }
        None => json!({"group": home.0, "version": home.1, "kind": entry["kind"]}),
    };
    let scope = |entry: &Value| if entry["namespaced"] == true { "Namespaced" } else { "Cluster" };
    let name = |entry: &'_ Value| entry["name"].as_str().unwrap_or_default().to_owned();
    let mut resources: Vec<_> = (entries.iter().filter(|entry| !name(entry).contains('/')))
        .map(|entry| {
            json!({
                "resource": entry["name"], "responseKind": kind(entry), "singularResource": entry["singularName"], "scope": scope(entry),
                "verbs": entry["verbs"], "shortNames": entry["shortNames"], "categories": entry["categories"], "subresources": [],
            })
        })
        .collect();
    for entry in entries {
        let full_name = name(entry);
        let Some((parent, own)) = full_name.split_once('/') else { continue };
        let position = resources.iter().position(|resource| resource["resource"] == parent).unwrap_or_else(|| {
            // Some servers have subresources of nothing.
            resources.push(json!({"resource": parent, "responseKind": {}, "scope": scope(entry), "subresources": []}));
            resources.len() - 1
        });
        if let Value::Array(subresources) = &mut resources[position]["subresources"] {
            subresources.push(json!({"subresource": own, "responseKind": kind(entry), "verbs": entry["verbs"]}));
        }
    }
    resources
}
