//! Discovery in its classic form: a document for each group and version.

use base64::prelude::{BASE64_STANDARD, Engine};
use skiff_meta::Status;
use skiff_value::{Value, json};

use super::catalog::{self, ApiGroup, Listed, Source};
use crate::api::Api;
use crate::web::Head;
use crate::web::media::{self, Encoding, Format, Shape};
use crate::web::reply::{self, Response};

pub(super) fn serve(api: &Api, head: &Head, segments: &[&str]) -> Result<Response, Status> {
    let is_root = segments.len() == 1;
    let offered = |format: &Format| match format.shape {
        Shape::AggregatedDiscovery => is_root,
        shape => shape == Shape::Plain,
    };
    let format = media::negotiate(head, offered)?;
    let named = |name| {
        catalog::groups(api, Some(name))
            .pop()
            .filter(|_| name.is_empty() == (segments[0] == "api"))
    };
    let (kind, mut document) = match *segments {
        [root] if format.shape == Shape::AggregatedDiscovery => {
            return Ok(api
                .discovery
                .serve(api, head, root == "api", format.encoding));
        }
        ["api"] => {
            let address =
                json!({"clientCIDR": "0.0.0.0/0", "serverAddress": api.advertised.to_string()});
            (
                "APIVersions",
                json!({"versions": ["v1"], "serverAddressByClientCIDRs": [address]}),
            )
        }
        ["apis"] => {
            let groups = catalog::groups(api, None);
            (
                "APIGroupList",
                json!({"groups": groups.iter().filter(|it| !it.name.is_empty()).map(group).collect::<Value>()}),
            )
        }
        ["apis", name] => match named(name) {
            Some(found) => ("APIGroup", group(&found)),
            None => return Ok(super::not_found()),
        },
        ["api", version] | ["apis", _, version] => {
            let name = if segments[0] == "api" {
                ""
            } else {
                segments[1]
            };
            let found = named(name)
                .and_then(|group| group.versions.into_iter().find(|it| it.name == version));
            let resources = match found.map(|version| version.source) {
                Some(Source::Local(listed)) if !listed.is_empty() => {
                    listed.iter().flat_map(entries).collect()
                }
                Some(Source::Metrics) => crate::kubelets::metrics::resources(),
                _ => return super::unknown_version(name),
            };
            (
                "APIResourceList",
                json!({"groupVersion": api_version(name, version), "resources": resources}),
            )
        }
        _ => return Ok(super::not_found()),
    };
    document["kind"] = kind.into();
    // The core group's documents predate versioning.
    if segments[0] == "apis" || format.encoding == Encoding::Protobuf {
        document["apiVersion"] = "v1".into();
    }
    skiff_schema::canonicalize(&mut document, reply::meta_type(kind)).map_err(Status::internal)?;
    Ok(reply::value(
        200,
        format.encoding,
        &document,
        reply::meta_type(kind),
    ))
}

fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() {
        version.into()
    } else {
        format!("{group}/{version}")
    }
}

fn group(group: &ApiGroup) -> Value {
    let names = group.versions.iter().map(|version| &version.name);
    let versions: Vec<_> = names
        .map(|name| json!({"groupVersion": api_version(&group.name, name), "version": name}))
        .collect();
    json!({"name": group.name, "preferredVersion": versions.first(), "versions": versions})
}

/// The `APIResource` of a resource, then those of its subresources.
pub(super) fn entries(
    Listed {
        served,
        is_terminating,
    }: &Listed,
) -> Vec<Value> {
    let stored = &served.stored.kind;
    let digest = ring::digest::digest(
        &ring::digest::SHA256,
        format!("{}/{}/{}", stored.group, stored.version, stored.name).as_bytes(),
    );
    let is_offered =
        |verb: &&&str| !is_terminating || !matches!(**verb, "create" | "patch" | "update");
    let mut entries = vec![json!({
        "name": served.plural, "singularName": served.singular, "namespaced": served.namespaced, "kind": served.kind.name,
        "verbs": served.verbs().iter().filter(is_offered).collect::<Vec<_>>(),
        "shortNames": served.short_names, "categories": served.categories,
        "storageVersionHash": (!served.collection().is_empty()).then(|| BASE64_STANDARD.encode(&digest.as_ref()[..8])),
    })];
    let mut subresources: Vec<_> = served.subresources.iter().collect();
    if !served.kind.is_custom() {
        subresources.sort_by_key(|subresource| subresource.name);
    }
    entries.extend(subresources.into_iter().map(|subresource| {
        let kind = subresource.kind.as_ref().unwrap_or(&served.kind);
        let foreign = Some(kind).filter(|kind| kind.api_version != served.kind.api_version);
        json!({
            "name": format!("{}/{}", served.plural, subresource.name), "namespaced": served.namespaced, "verbs": subresource.verbs,
            "group": foreign.map(|kind| &kind.group), "version": foreign.map(|kind| &kind.version), "kind": kind.name,
        })
    }));
    entries
}
