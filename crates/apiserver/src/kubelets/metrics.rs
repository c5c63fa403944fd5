//! `metrics.k8s.io`, gathered on demand from skiff's own kubelets.
//!
//! The API exists while such a kubelet has a node. An APIService or a definition for it goes first.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::{ETAG, IF_NONE_MATCH};
use http::{HeaderName, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde::de::IgnoredAny;
use skiff_auth::json::{items, text};
use skiff_callout::Address;
use skiff_meta::well_known::USAGE_EPOCH_HEADER;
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

/// A kubelet's: a JSON array of items, in the order of their names.
type Answer = http::Response<Bytes>;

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
    let fields = field_selector(request)?;

    // This is what autoscalers ask for, again and again.
    let addresses = kubelets.metrics_sources();
    let is_relayed = addresses.len() == 1
        && info.verb == Verb::List
        && format.shape == Shape::Plain
        && fields.requirements.is_empty();
    let known_tag = Some(request.header(IF_NONE_MATCH)).filter(|tag| is_relayed && !tag.is_empty());

    let answers = collect_usage(kubelets, addresses, request, info, known_tag).await?;
    if let ([answer], true) = (&answers[..], is_relayed) {
        return Ok(relay(answer, kind, format.encoding));
    }

    let mut found = merge(&answers, &fields);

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

    Ok(reply::encoded(200, format.encoding, document.to_bytes()))
}

fn field_selector(request: &Request<'_>) -> Result<FieldSelector, Status> {
    let fields =
        FieldSelector::parse(request.query.text("fieldSelector")).map_err(Status::bad_request)?;

    let mut rules = fields.requirements.iter();
    match rules.find(|rule| !matches!(&*rule.field, "metadata.name" | "metadata.namespace")) {
        Some(unsupported) => Err(Status::bad_request(format!(
            "field label not supported: {}",
            unsupported.field
        ))),
        None => Ok(fields),
    }
}

/// A kubelet that does not answer is left out, unless none answers.
async fn collect_usage(
    kubelets: &Kubelets,
    addresses: BTreeSet<Address>,
    request: &Request<'_>,
    info: &RequestInfo<'_>,
    known_tag: Option<&str>,
) -> Result<Vec<Answer>, Status> {
    let labels = request.query.text("labelSelector");
    LabelSelector::parse(labels).map_err(Status::bad_request)?;

    let parameters = [
        ("namespace", info.namespace),
        ("name", info.name),
        ("labelSelector", labels),
    ];
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(parameters)
        .finish();
    let path = &format!("/usage/{}?{query}", info.resource);

    let calls = stream::iter(addresses).map(|address| {
        tokio::time::timeout(TIMEOUT, fetch_usage(kubelets, address, path, known_tag))
    });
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

    Ok(answers.into_iter().flatten().collect())
}

/// One kubelet's items as a list, without parsing them.
fn relay(answer: &Answer, kind: &str, encoding: Encoding) -> Response {
    let mut response = if answer.status() == StatusCode::NOT_MODIFIED {
        reply::bytes(304, encoding.content_type(), "")
    } else {
        let head = format!(
            r#"{{"apiVersion":"{GROUP}/{VERSION}","kind":"{kind}List","metadata":{{}},"items":"#
        );
        reply::encoded(
            200,
            encoding,
            [head.as_bytes(), answer.body(), b"}"].concat(),
        )
    };

    for name in [ETAG, HeaderName::from_static(USAGE_EPOCH_HEADER)] {
        if let Some(value) = answer.headers().get(&name) {
            response.headers_mut().insert(name, value.clone());
        }
    }
    response
}

/// The items that `fields` picks, in the order of their names.
fn merge(answers: &[Answer], fields: &FieldSelector) -> Vec<Value> {
    let mut found: Vec<_> = answers
        .iter()
        .filter_map(|answer| serde_json::from_slice::<Vec<Value>>(answer.body()).ok())
        .flatten()
        .filter(|item| item["metadata"].is_object())
        .collect();

    let has = |item: &Value, field: &str, value: &str| {
        text(&item["metadata"][field.trim_start_matches("metadata.")]) == value
    };
    found.retain(|item| {
        fields
            .requirements
            .iter()
            .all(|rule| has(item, &rule.field, &rule.value) == rule.equal)
    });

    found.sort_by_cached_key(|item| {
        ["namespace", "name"].map(|field| text(&item["metadata"][field]).to_owned())
    });
    found
}

async fn fetch_usage(
    kubelets: &Kubelets,
    address: Address,
    path: &str,
    known_tag: Option<&str>,
) -> Result<Answer, String> {
    let mut outgoing = http::Request::get(path);
    if let Some(tag) = known_tag {
        outgoing = outgoing.header(IF_NONE_MATCH, tag);
    }

    let outgoing = outgoing
        .body(Bytes::new())
        .map_err(|error| error.to_string())?;
    let response = kubelets
        .client
        .poll(address, outgoing)
        .await
        .map_err(|status| status.message)?;

    let (head, body) = response.into_parts();
    if !head.status.is_success() && head.status != StatusCode::NOT_MODIFIED {
        return Err(format!("it answered {}", head.status));
    }
    let body = Limited::new(body, MAX_ANSWER_BYTES)
        .collect()
        .await
        .map_err(|error| error.to_string())?
        .to_bytes();

    // It is relayed as it is, so it must be one JSON value and no more.
    if head.status.is_success() {
        skiff_value::from_json::<Vec<IgnoredAny>>(&body).map_err(|error| error.to_string())?;
    }
    Ok(Answer::from_parts(head, body))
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
