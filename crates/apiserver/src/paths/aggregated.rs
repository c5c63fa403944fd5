//! Discovery in one document, made from the classic ones and kept until an API comes, changes or goes.

use bytes::Bytes;
use parking_lot::Mutex;
use skiff_chance::HashMap;
use skiff_kinds::Kind;
use skiff_value::{Value, json};

use super::catalog::{self, ApiGroup, ApiVersion, Catalog, Source};
use crate::web::Request;
use crate::web::media::Encoding;
use crate::web::reply::{self, Response};

/// The documents of `/api` and of `/apis`, in each encoding that was asked for.
#[derive(Default)]
pub(crate) struct AggregatedDiscovery(Mutex<HashMap<(bool, &'static str), Document>>);

#[derive(Clone)]
struct Document {
    epoch: u64,
    hash: String,
    body: Bytes,
}

impl AggregatedDiscovery {
    pub(super) fn serve(
        &self,
        catalog: &Catalog,
        request: &Request,
        is_core: bool,
        encoding: Encoding,
    ) -> Response {
        let key = (is_core, media_type(encoding));
        let epoch = catalog.extensions.epoch();

        let mut kept = self.0.lock();
        let current = kept
            .remove(&key)
            .filter(|document| document.epoch >= epoch)
            .unwrap_or_else(|| {
                let groups = catalog.groups(None);
                let body = encode(
                    groups
                        .iter()
                        .filter(|group| group.name.is_empty() == is_core),
                    encoding,
                );
                Document {
                    epoch,
                    hash: skiff_openapi::hash(&body),
                    body: body.into(),
                }
            });
        kept.insert(key, current.clone());

        reply::tagged(request, media_type(encoding), &current.hash, current.body)
    }
}

fn media_type(encoding: Encoding) -> &'static str {
    match encoding {
        Encoding::Json | Encoding::Pretty => {
            "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        }
        Encoding::Yaml => "application/yaml;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
        Encoding::Protobuf => {
            "application/vnd.kubernetes.protobuf;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        }
    }
}

fn encode<'g>(groups: impl Iterator<Item = &'g ApiGroup>, encoding: Encoding) -> Vec<u8> {
    let items = groups.map(|group| {
        let versions = group.versions.iter().map(|it| version(&group.name, it));
        json!({"metadata": {"name": group.name}, "versions": versions.collect::<Value>()})
    });
    let kind = Kind::builtin("apidiscovery.k8s.io/v2", "APIGroupDiscoveryList");
    let mut document = json!({"items": items.collect::<Value>()});
    let mut body = Vec::new();
    kind.stamp(&mut document);

    // What extension servers sent was made canonical on arrival.
    let _ = skiff_schema::canonicalize(&mut document, &kind.ty);
    match encoding {
        Encoding::Json | Encoding::Pretty => {
            skiff_schema::json::write(&document, &kind.ty, &mut body)
        }
        Encoding::Yaml => {
            body = skiff_schema::yaml::to_string(&document)
                .unwrap_or_default()
                .into()
        }
        Encoding::Protobuf => skiff_schema::protobuf::write(&document, &kind.ty, &mut body),
    }
    body
}

/// An extension server that does not answer is marked stale: no client ever waits for it here.
fn version(group: &str, version: &ApiVersion) -> Value {
    let entries = match &version.source {
        Source::Local(listed) => Some(listed.iter().flat_map(catalog::entries).collect()),
        Source::Remote(remote) => remote.resources(),
        Source::Metrics => Some(crate::kubelets::metrics::resources()),
    };
    let home = if matches!(&version.source, Source::Local(listed) if listed.iter().any(|it| !it.served.kind.is_custom()))
    {
        ("", "")
    } else {
        (group, &*version.name)
    };

    let freshness = if entries.is_some() {
        "Current"
    } else {
        "Stale"
    };
    json!({
        "version": version.name,
        "freshness": freshness,
        "resources": resources(&entries.unwrap_or_default(), home),
    })
}

/// `home` is the group and version of a kind that names none.
fn resources(entries: &[Value], home: (&str, &str)) -> Vec<Value> {
    let kind = |entry: &Value| match entry["version"].as_str() {
        Some(version) => {
            json!({
                "group": entry["group"].as_str().unwrap_or_default(),
                "version": version,
                "kind": entry["kind"],
            })
        }
        None => json!({"group": home.0, "version": home.1, "kind": entry["kind"]}),
    };

    let scope = |entry: &Value| {
        if entry["namespaced"] == true {
            "Namespaced"
        } else {
            "Cluster"
        }
    };

    let name = |entry: &'_ Value| entry["name"].as_str().unwrap_or_default().to_owned();
    let mut resources: Vec<_> = (entries.iter().filter(|entry| !name(entry).contains('/')))
        .map(|entry| {
            json!({
                "resource": entry["name"],
                "responseKind": kind(entry),
                "singularResource": entry["singularName"],
                "scope": scope(entry),
                "verbs": entry["verbs"],
                "shortNames": entry["shortNames"],
                "categories": entry["categories"],
                "subresources": [],
            })
        })
        .collect();

    for entry in entries {
        let full_name = name(entry);
        let Some((parent, own)) = full_name.split_once('/') else {
            continue;
        };

        let position = resources
            .iter()
            .position(|resource| resource["resource"] == parent)
            .unwrap_or_else(|| {
                // Some servers have subresources of nothing.
                resources.push(json!({
                    "resource": parent,
                    "responseKind": {},
                    "scope": scope(entry),
                    "subresources": [],
                }));
                resources.len() - 1
            });

        if let Value::Array(subresources) = &mut resources[position]["subresources"] {
            subresources.push(
                json!({"subresource": own, "responseKind": kind(entry), "verbs": entry["verbs"]}),
            );
        }
    }
    resources
}
