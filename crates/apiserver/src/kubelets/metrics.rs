//! `metrics.k8s.io`, gathered on demand from skiff's own kubelets.
//!
//! The API exists while such a kubelet has a node. An APIService or a definition for it goes first.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, Limited};
use skiff_auth::json::{items, text};
use skiff_callout::Address;
use skiff_meta::{FieldSelector, GroupResource, LabelSelector, Quantity, Status};
use skiff_value::{Value, json};

use super::Kubelets;
use crate::web::media::{self, Encoding, Format, Shape};
use crate::web::reply::{self, Response};
use crate::web::{Request, RequestInfo, Verb};

pub(crate) const GROUP: &str = "metrics.k8s.io";
pub(crate) const VERSION: &str = "v1beta1";
/// Plural, kind, and whether it is namespaced.
const RESOURCES: [(&str, &str, bool); 2] = [
    ("nodes", "NodeMetrics", false),
    ("pods", "PodMetrics", true),
];
const MAX_ANSWER_BYTES: usize = 256 << 20;
const TIMEOUT: Duration = Duration::from_secs(20);
const CALLS_AT_ONCE: usize = 32;

/// For discovery.
pub(crate) fn resources() -> Vec<Value> {
    let entry = |(name, kind, namespaced)| {
        json!({
            "name": name,
            "singularName": "",
            "namespaced": namespaced,
            "kind": kind,
            "verbs": ["get", "list"],
        })
    };
    RESOURCES.into_iter().map(entry).collect()
}

pub(crate) async fn serve(
    kubelets: &Kubelets,
    request: &Request<'_>,
    info: &RequestInfo<'_>,
) -> Result<Response, Status> {
    let fits =
        |namespaced: bool| namespaced == info.in_namespace || namespaced && info.name.is_empty();
    let known = RESOURCES
        .into_iter()
        .find(|(plural, _, namespaced)| *plural == info.resource && fits(*namespaced));
    let (_, kind, _) = known
        .filter(|_| info.version == VERSION && info.subresource.is_empty())
        .ok_or_else(reply::no_such_path)?;
    if !matches!(info.verb, Verb::Get | Verb::List) {
        return Err(reply::method_not_allowed());
    }

    let offered = |format: &Format| {
        format.encoding != Encoding::Protobuf && matches!(format.shape, Shape::Plain | Shape::Table)
    };
    let (format, api_version) = (
        media::negotiate(request, offered)?,
        format!("{GROUP}/{VERSION}"),
    );
    let mut found = collect_usage(kubelets, request, info).await?;

    if info.verb == Verb::Get && found.is_empty() {
        return Err(Status::not_found(
            GroupResource(GROUP, info.resource),
            info.name,
        ));
    }

    let document = if format.shape == Shape::Table {
        table(&found, format)
    } else if info.verb == Verb::Get {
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
async fn collect_usage(
    kubelets: &Kubelets,
    request: &Request<'_>,
    info: &RequestInfo<'_>,
) -> Result<Vec<Value>, Status> {
    let labels = request.query.text("labelSelector");
    LabelSelector::parse(labels).map_err(Status::bad_request)?;
    let fields = FieldSelector::parse(request.query.text("fieldSelector"))
        .map_err(Status::bad_request)?
        .requirements;

    if let Some(unsupported) = fields
        .iter()
        .find(|rule| !matches!(&*rule.field, "metadata.name" | "metadata.namespace"))
    {
        return Err(Status::bad_request(format!(
            "field label not supported: {}",
            unsupported.field
        )));
    }

    let parameters = [
        ("namespace", info.namespace),
        ("name", info.name),
        ("labelSelector", labels),
    ];
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(parameters)
        .finish();
    let path = &format!("/usage/{}?{query}", info.resource);

    let addresses = kubelets.metrics_sources();
    let calls = stream::iter(addresses)
        .map(|address| tokio::time::timeout(TIMEOUT, fetch_usage(kubelets, address, path)));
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

async fn fetch_usage(
    kubelets: &Kubelets,
    address: Address,
    path: &str,
) -> Result<Vec<Value>, String> {
    let outgoing = http::Request::get(path)
        .body(Bytes::new())
        .map_err(|error| error.to_string())?;
    let response = kubelets
        .client
        .send(address, outgoing)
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
    let column = |name| {
        json!({
            "name": name,
            "type": "string",
            "format": if name == "Name" {"name" } else {"" },
            "description": "",
            "priority": 0,
        })
    };

    let row = |item: &Value| {
        let [cpu, memory] = ["cpu", "memory"].map(|resource| {
            let parts = items(&item["containers"]).iter().chain([item]);
            let amounts =
                parts.filter_map(|part| text(&part["usage"][resource]).parse::<Quantity>().ok());
            amounts
                .reduce(|sum, more| sum + more)
                .map(|sum| sum.to_string())
        });
        let object = json!({
            "kind": "PartialObjectMetadata",
            "apiVersion": format.meta_version,
            "metadata": item["metadata"],
        });
        json!({"cells": [item["metadata"]["name"], cpu, memory, item["window"]], "object": object})
    };

    let columns: Value = ["Name", "CPU", "Memory", "Window"]
        .into_iter()
        .map(column)
        .collect();
    let rows: Value = found.iter().map(row).collect();
    json!({
        "kind": "Table",
        "apiVersion": format.meta_version,
        "metadata": {},
        "columnDefinitions": columns,
        "rows": rows,
    })
}
