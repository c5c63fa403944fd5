//! `/usage/nodes` and `/usage/pods`: what is used now, as the items that `metrics.k8s.io` lists, and in its order.

use std::sync::Arc;

use http::header::{ETAG, IF_NONE_MATCH};
use http::{HeaderMap, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};
use skiff_meta::well_known::USAGE_EPOCH_HEADER;
use skiff_meta::{LabelSelector, Quantity};
use skiff_runtime::port::{Response, document, text};
use skiff_runtime::{Key, Labels, Meta, Text, Time};

use super::{Query, invalid};
use crate::pods::{HttpError, Pod, Pods};
use crate::runtime::{Runtime, Usage};
use crate::sharing::fingerprint;

type ByContainer = Vec<(Text, Usage)>;

/// `namespace`, `name` and `labelSelector` narrow the answer.
struct Filter<'a> {
    namespace: Option<&'a str>,
    name: Option<&'a str>,
    labels: LabelSelector,
}

impl<'a> Filter<'a> {
    fn of(query: &'a Query) -> Result<Self, HttpError> {
        let [namespace, name, labels] = ["namespace", "name", "labelSelector"]
            .map(|name| query.all(name).find(|it| !it.is_empty()));
        let labels = labels.unwrap_or_default();
        Ok(Self {
            namespace,
            name,
            labels: LabelSelector::parse(labels).map_err(|_| invalid("labelSelector", labels))?,
        })
    }

    fn picks<A>(&self, object: &Meta<A>) -> bool {
        self.namespace
            .is_none_or(|namespace| *object.namespace == *namespace)
            && self.name.is_none_or(|name| *object.name == *name)
            && self.labels.matches(|key| object.labels.get(key))
    }
}

pub(super) async fn of_nodes<R: Runtime>(
    pods: &Pods<R>,
    query: &Query,
) -> Result<Response, HttpError> {
    let filter = Filter::of(query)?;
    let mut nodes = pods.by_node(|node| filter.picks(&node.metadata));
    nodes.sort_by(|(a, _), (b, _)| a.metadata.name.cmp(&b.metadata.name));

    let now = timestamp();
    let mut items = Vec::new();
    for (node, pods_on_node) in &nodes {
        let mut sum = Usage::default();
        for pod in pods_on_node {
            for (_, Usage { cpu, memory }) in containers(pods, pod).await {
                sum = Usage {
                    cpu: sum.cpu.saturating_add(cpu),
                    memory: sum.memory.saturating_add(memory),
                };
            }
        }
        items.push(Item::new(&node.metadata, &now, Used::Usage(sum.into())));
    }

    Ok(list(&items))
}

/// A simulation's answer has an entity tag, and is not sent to one who has it already.
pub(super) async fn of_pods<R: Runtime>(
    pods: &Pods<R>,
    query: &Query,
    headers: &HeaderMap,
) -> Result<Response, HttpError> {
    let filter = Filter::of(query)?;

    // Read first, so that a change in the course of this makes a new one.
    let epoch = pods.usage_epoch();

    let mut picked = match filter.namespace.zip(filter.name) {
        Some((namespace, name)) => Vec::from_iter(pods.get(&Key::new(namespace, name))),
        None => pods.picked(|pod| filter.picks(&pod.metadata)),
    };
    picked.retain(|pod| filter.picks(&pod.metadata) && pods.is_node_reporting(pod));
    picked.sort_by_cached_key(|pod| pod.metadata.key());

    let mut readings = Vec::new();
    for pod in &picked {
        let used = containers(pods, pod).await;
        if !used.is_empty() {
            readings.push((pod, used));
        }
    }

    let Some(epoch) = epoch else {
        return Ok(pod_list(readings));
    };

    let content = readings.iter().fold(0, |sum, (pod, used)| {
        fingerprint((sum, &pod.metadata.uid, &pod.metadata.resource_version, used))
    });
    let tag = format!("W/\"{content:x}\"");

    let mut response = match headers.get(IF_NONE_MATCH) {
        Some(known) if *known == *tag => text(StatusCode::NOT_MODIFIED, ""),
        _ => pod_list(readings),
    };
    let headers = response.headers_mut();
    headers.extend(tag.try_into().map(|tag| (ETAG, tag)));
    headers.insert(USAGE_EPOCH_HEADER, epoch.into());
    Ok(response)
}

fn pod_list(readings: Vec<(&Arc<Pod>, ByContainer)>) -> Response {
    let now = timestamp();
    let container = |(name, usage): (Text, Usage)| ContainerUsage {
        name,
        usage: usage.into(),
    };

    let items = readings.into_iter().map(|(pod, used)| {
        let containers = used.into_iter().map(container).collect();
        Item::new(&pod.metadata, &now, Used::Containers(containers))
    });
    list(&items.collect::<Vec<_>>())
}

/// A pod that is just ending has nothing to tell.
async fn containers<R: Runtime>(pods: &Pods<R>, pod: &Pod) -> ByContainer {
    tokio::task::consume_budget().await;
    pods.runtime().usage(pod).await.unwrap_or_default()
}

/// A NodeMetrics or a PodMetrics.
#[derive(Serialize)]
struct Item<'a> {
    metadata: Metadata<'a>,
    timestamp: &'a Value,
    window: &'static str,
    #[serde(flatten)]
    used: Used,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    labels: &'a Labels,
    creation_timestamp: &'a Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Used {
    Usage(Amounts),
    Containers(Vec<ContainerUsage>),
}

#[derive(Serialize)]
struct ContainerUsage {
    name: Text,
    usage: Amounts,
}

#[derive(Serialize)]
struct Amounts {
    cpu: String,
    memory: String,
}

impl<'a> Item<'a> {
    /// The window is short because the autoscaler distrusts a sample whose window began before the
    /// pod was Ready.
    fn new<A>(object: &'a Meta<A>, now: &'a Value, used: Used) -> Self {
        Self {
            metadata: Metadata {
                name: &object.name,
                namespace: &object.namespace,
                labels: &object.labels,
                creation_timestamp: now,
            },
            timestamp: now,
            window: "1s",
            used,
        }
    }
}

impl From<Usage> for Amounts {
    fn from(Usage { cpu, memory }: Usage) -> Self {
        let canonical = |text: String| Quantity::canonical(&text).map(String::from).unwrap_or(text);
        Self {
            cpu: canonical(format!("{cpu}n")),
            memory: canonical(format!("{}Ki", memory >> 10)),
        }
    }
}

/// Formatted once for all items.
fn timestamp() -> Value {
    json!(Time::now())
}

fn list(items: &[Item]) -> Response {
    let body = serde_json::to_vec(items).unwrap_or_default();
    document("application/json", body)
}
