//! `/usage/nodes` and `/usage/pods`: what is used now, as the items that `metrics.k8s.io` lists.

use serde_json::{Value, json};
use skiff_meta::{LabelSelector, Quantity};
use skiff_runtime::port::{Response, document};
use skiff_runtime::{Key, Meta, Text, Time};

use super::{Query, invalid};
use crate::pods::{HttpError, Pod, Pods};
use crate::runtime::{Runtime, Usage};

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
    let mut items = Vec::new();
    for (node, pods_on_node) in pods.by_node(|node| filter.picks(&node.metadata)) {
        let mut sum = Usage::default();
        for pod in pods_on_node {
            for (_, Usage { cpu, memory }) in containers(pods, &pod).await {
                sum = Usage {
                    cpu: sum.cpu.saturating_add(cpu),
                    memory: sum.memory.saturating_add(memory),
                };
            }
        }
        items.push(item(&node.metadata, "usage", amounts(sum)));
    }

    Ok(list(&items))
}

pub(super) async fn of_pods<R: Runtime>(
    pods: &Pods<R>,
    query: &Query,
) -> Result<Response, HttpError> {
    let filter = Filter::of(query)?;
    let mut items = Vec::new();
    let candidates = match filter.namespace.zip(filter.name) {
        Some((namespace, name)) => pods.get(&Key::new(namespace, name)).into_iter().collect(),
        None => pods.all(),
    };

    let picked = candidates
        .iter()
        .filter(|pod| filter.picks(&pod.metadata) && pods.is_node_reporting(pod));
    for pod in picked {
        let used = containers(pods, pod).await.into_iter();
        let used: Vec<_> = used
            .map(|(name, usage)| json!({"name": name, "usage": amounts(usage)}))
            .collect();
        if !used.is_empty() {
            items.push(item(&pod.metadata, "containers", used.into()));
        }
    }

    Ok(list(&items))
}

/// A pod that is just ending has nothing to tell.
async fn containers<R: Runtime>(pods: &Pods<R>, pod: &Pod) -> Vec<(Text, Usage)> {
    tokio::task::consume_budget().await;
    pods.runtime().usage(pod).await.unwrap_or_default()
}

fn amounts(Usage { cpu, memory }: Usage) -> Value {
    let canonical = |text: String| Quantity::canonical(&text).map(String::from).unwrap_or(text);
    json!({"cpu": canonical(format!("{cpu}n")), "memory": canonical(format!("{}Ki", memory >> 10))})
}

/// The window is short because the autoscaler distrusts a sample whose window began before the pod
/// was Ready.
fn item<A>(object: &Meta<A>, field: &str, used: Value) -> String {
    let now = Time::now();
    let mut metadata =
        json!({"name": object.name, "labels": object.labels, "creationTimestamp": now});
    if !object.namespace.is_empty() {
        metadata["namespace"] = json!(object.namespace);
    }
    json!({"metadata": metadata, "timestamp": now, "window": "1s", field: used}).to_string()
}

fn list(items: &[String]) -> Response {
    document("application/json", format!("[{}]", items.join(",")))
}
