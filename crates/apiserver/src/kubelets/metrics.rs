//! `metrics.k8s.io`, gathered on demand from skiff's own kubelets.
//!
//! The API exists while such a kubelet has a node. An APIService or a definition for it goes first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Request;
use http_body_util::{BodyExt, Limited};
use parking_lot::RwLock;
use skiff_auth::json::{items, text};
use skiff_callout::Address;
use skiff_meta::{FieldSelector, GroupResource, LabelSelector, Quantity, Status};
use skiff_value::{Value, json};

use crate::api::Api;
use crate::storage;
use crate::web::Head;
use crate::web::media::{self, Encoding, Format, Shape};
use crate::web::reply::{self, Response};
use crate::web::route::{Route, Verb};

pub(crate) const GROUP: &str = "metrics.k8s.io";
pub(crate) const VERSION: &str = "v1beta1";
/// Plural, kind, and whether it is namespaced.
const RESOURCES: [(&str, &str, bool); 2] = [
    ("nodes", "NodeMetrics", false),
    ("pods", "PodMetrics", true),
];
/// Either marks a node as one of skiff's kubelet.
const LABELS: [&str; 2] = ["skiff/simulated", "skiff/kubelet"];
const MAX_ANSWER_BYTES: usize = 256 << 20;
const PATIENCE: Duration = Duration::from_secs(20);
const CALLS_AT_ONCE: usize = 32;

/// Where each such node's kubelet listens, by the node's key.
#[derive(Default)]
pub(crate) struct Reporters(RwLock<BTreeMap<Arc<str>, Address>>);

impl Reporters {
    pub(crate) fn connect(api: &Arc<Api>) {
        let (Some(nodes), observer) = (api.registry.find_stored("", "nodes"), Arc::downgrade(api))
        else {
            return;
        };
        api.store.observe(nodes.collection(), move |old, new| {
            let (Some(api), Some(entry)) = (observer.upgrade(), new.or(old)) else {
                return;
            };
            let own = new.filter(|node| {
                LABELS
                    .iter()
                    .any(|label| node.object.label(label).is_some())
            });
            let address = own.and_then(|node| api.kubelets.address(&storage::parse(node)).ok());
            let mut known = api.kubelets.reporters.0.write();
            let was_empty = known.is_empty();
            match address {
                Some(address) => known.insert(entry.key.clone(), address),
                None => known.remove(&entry.key),
            };
            if known.is_empty() != was_empty {
                api.extensions.advance();
            }
        });
    }
}

pub(crate) fn is_served(api: &Api) -> bool {
    !api.kubelets.reporters.0.read().is_empty()
}

/// For discovery.
pub(crate) fn resources() -> Vec<Value> {
    let entry = |(name, kind, namespaced)| json!({"name": name, "singularName": "", "namespaced": namespaced, "kind": kind, "verbs": ["get", "list"]});
    RESOURCES.into_iter().map(entry).collect()
}

pub(crate) async fn serve(
    api: &Api,
    head: &Head<'_>,
    route: &Route<'_>,
) -> Result<Response, Status> {
    let fits =
        |namespaced: bool| namespaced == route.in_namespace || namespaced && route.name.is_empty();
    let known = RESOURCES
        .into_iter()
        .find(|(plural, _, namespaced)| *plural == route.resource && fits(*namespaced));
    let (_, kind, _) = known
        .filter(|_| route.version == VERSION && route.subresource.is_empty())
        .ok_or_else(reply::no_such_path)?;
    if !matches!(route.verb, Verb::Get | Verb::List) {
        return Err(reply::method_not_allowed());
    }
    let offered = |format: &Format| {
        format.encoding != Encoding::Protobuf && matches!(format.shape, Shape::Plain | Shape::Table)
    };
    let (format, api_version) = (
        media::negotiate(head, offered)?,
        format!("{GROUP}/{VERSION}"),
    );
    let mut found = gather(api, head, route).await?;
    if route.verb == Verb::Get && found.is_empty() {
        return Err(Status::not_found(
            GroupResource(GROUP, route.resource),
            route.name,
        ));
    }
    let document = if format.shape == Shape::Table {
        table(&found, format)
    } else if route.verb == Verb::Get {
        let mut object = found.swap_remove(0);
        object["kind"] = kind.into();
        object["apiVersion"] = api_version.into();
        object
    } else {
        let mut list =
            json!({"kind": format!("{kind}List"), "apiVersion": api_version, "metadata": {}});
        list["items"] = found.into_iter().collect();
        list
    };
    Ok(reply::encoded(
        200,
        format.encoding,
        document.to_string().into_bytes(),
    ))
}

/// In the order of their names. A kubelet that does not answer is left out, unless none answers.
async fn gather(api: &Api, head: &Head<'_>, route: &Route<'_>) -> Result<Vec<Value>, Status> {
    let labels = head.query.text("labelSelector");
    LabelSelector::parse(labels).map_err(Status::bad_request)?;
    let fields = FieldSelector::parse(head.query.text("fieldSelector"))
        .map_err(Status::bad_request)?
        .requirements;
    if let Some(odd) = fields
        .iter()
        .find(|rule| !matches!(&*rule.field, "metadata.name" | "metadata.namespace"))
    {
        return Err(Status::bad_request(format!(
            "field label not supported: {}",
            odd.field
        )));
    }
    let wishes = [
        ("namespace", route.namespace),
        ("name", route.name),
        ("labelSelector", labels),
    ];
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(wishes)
        .finish();
    let path = &format!("/usage/{}?{query}", route.resource);
    let addresses: BTreeSet<_> = api.kubelets.reporters.0.read().values().cloned().collect();
    let calls = stream::iter(addresses)
        .map(|address| tokio::time::timeout(PATIENCE, ask(api, address, path)));
    let answers = calls
        .buffer_unordered(CALLS_AT_ONCE)
        .map(|answer| answer.unwrap_or(Err("timed out".into())));
    let answers: Vec<_> = answers.collect().await;
    if let Some(Err(why)) = answers
        .first()
        .filter(|_| answers.iter().all(Result::is_err))
    {
        return Err(Status::unavailable(format!(
            "no kubelet tells what its pods use: {why}"
        )));
    }
    let mut found: Vec<_> = answers
        .into_iter()
        .flatten()
        .flatten()
        .filter(|item| item["metadata"].is_object())
        .collect();
    let has = |item: &Value, field: &str, value: &str| {
        text(&item["metadata"][field.trim_start_matches("metadata.")]) == value
    };
    found.retain(|item| {
        fields
            .iter()
            .all(|rule| has(item, &rule.field, &rule.value) == rule.equal)
    });
    found.sort_by_cached_key(|item| {
        ["namespace", "name"].map(|field| text(&item["metadata"][field]).to_owned())
    });
    Ok(found)
}

async fn ask(api: &Api, address: Address, path: &str) -> Result<Vec<Value>, String> {
    let request = Request::get(path)
        .body(Bytes::new())
        .map_err(|error| error.to_string())?;
    let response = api
        .kubelets
        .send(address, request)
        .await
        .map_err(|status| status.message)?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()));
    }
    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES)
        .collect()
        .await
        .map_err(|error| error.to_string())?;
    serde_json::from_slice(&body.to_bytes()).map_err(|error| error.to_string())
}

fn table(found: &[Value], format: Format) -> Value {
    let column = |name| json!({"name": name, "type": "string", "format": if name == "Name" { "name" } else { "" }, "description": "", "priority": 0});
    let row = |item: &Value| {
        let [cpu, memory] = ["cpu", "memory"].map(|resource| {
            let parts = items(&item["containers"]).iter().chain([item]);
            let amounts =
                parts.filter_map(|part| text(&part["usage"][resource]).parse::<Quantity>().ok());
            amounts
                .reduce(|sum, more| sum + more)
                .map(|sum| sum.to_string())
        });
        let object = json!({"kind": "PartialObjectMetadata", "apiVersion": format.meta_version, "metadata": item["metadata"]});
        json!({"cells": [item["metadata"]["name"], cpu, memory, item["window"]], "object": object})
    };
    let columns: Value = ["Name", "CPU", "Memory", "Window"]
        .into_iter()
        .map(column)
        .collect();
    let rows: Value = found.iter().map(row).collect();
    json!({"kind": "Table", "apiVersion": format.meta_version, "metadata": {}, "columnDefinitions": columns, "rows": rows})
}
