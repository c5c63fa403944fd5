//! What is kept of the objects that are read. Pods and Events are many, so only some of their fields are parsed.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use skiff_meta::Quantity;
use skiff_runtime::{Condition, Meta, Resource, Text, Time};

use crate::kinds::label;

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// An absent count is 0.
pub(super) fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

pub(super) fn time(value: &Value) -> Option<Time> {
    Time::deserialize(value).ok()
}

pub(super) fn quantity(value: &Value) -> Option<Quantity> {
    value.as_str()?.parse().ok()
}

/// An object of any kind.
pub(super) struct Object {
    pub(super) resource: Resource,
    pub(super) metadata: Meta,
    pub(super) value: Value,
}

impl Object {
    pub(super) fn new(resource: &Resource, value: Value) -> Self {
        Self {
            resource: resource.clone(),
            metadata: Meta::deserialize(&value["metadata"]).unwrap_or_default(),
            value,
        }
    }

    pub(super) fn label(&self) -> String {
        label(&self.resource.kind, &self.metadata.name)
    }

    /// The arguments that name it to kubectl.
    pub(super) fn address(&self) -> String {
        match &*self.metadata.namespace {
            "" => self.label(),
            namespace => format!("{} -n {namespace}", self.label()),
        }
    }

    /// Null if there is none of that type.
    pub(super) fn condition(&self, kind: &str) -> &Value {
        items(&self["status"]["conditions"])
            .iter()
            .find(|it| it["type"] == kind)
            .unwrap_or(&Value::Null)
    }

    pub(super) fn annotation(&self, key: &str) -> &str {
        text(&self["metadata"]["annotations"][key])
    }

    /// When its spec was last written.
    pub(super) fn changed(&self) -> Option<Time> {
        let writes = items(&self["metadata"]["managedFields"])
            .iter()
            .filter(|it| it["fieldsV1"].get("f:spec").is_some());
        writes
            .map(|write| time(&write["time"]))
            .max()
            .flatten()
            .max(self.metadata.creation_timestamp)
    }
}

impl Index<&str> for Object {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.value[field]
    }
}

#[derive(Deserialize)]
pub(super) struct Pod {
    pub(super) metadata: Meta,
    spec: Box<RawValue>,
    #[serde(default)]
    pub(super) status: PodStatus,
    #[serde(skip)]
    parsed: OnceLock<Value>,
    #[serde(skip)]
    demand: OnceLock<Demand>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    pub(super) phase: String,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) nominated_node_name: String,
    pub(super) conditions: Vec<Condition>,
    pub(super) init_container_statuses: Vec<Container>,
    pub(super) container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) name: String,
    pub(super) image: String,
    pub(super) ready: bool,
    pub(super) started: Option<bool>,
    pub(super) restart_count: i64,
    pub(super) state: States,
    pub(super) last_state: States,
}

#[derive(Default, Deserialize)]
pub(super) struct States {
    pub(super) waiting: Option<Box<State>>,
    pub(super) running: Option<Box<State>>,
    pub(super) terminated: Option<Box<State>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct State {
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) exit_code: i64,
    pub(super) started_at: Option<Time>,
    pub(super) finished_at: Option<Time>,
}

/// Where a pod is, and what it takes there, in thousandths.
#[derive(Default)]
pub(super) struct Demand {
    pub(super) node: String,
    pub(super) amounts: BTreeMap<String, i64>,
}

impl Pod {
    pub(super) fn label(&self) -> String {
        format!("pod/{}", self.metadata.name)
    }

    /// Parsed on first use, which most healthy pods never see.
    pub(super) fn spec(&self) -> &Value {
        self.parsed
            .get_or_init(|| serde_json::from_str(self.spec.get()).unwrap_or_default())
    }

    pub(super) fn demand(&self) -> &Demand {
        self.demand.get_or_init(|| {
            serde_json::from_str(self.spec.get())
                .map(Sizes::total)
                .unwrap_or_default()
        })
    }

    pub(super) fn container_specs(&self) -> impl Iterator<Item = &Value> {
        ["initContainers", "containers"]
            .into_iter()
            .flat_map(|list| items(&self.spec()[list]))
    }

    pub(super) fn containers(&self) -> impl Iterator<Item = &Container> {
        self.status
            .init_container_statuses
            .iter()
            .chain(&self.status.container_statuses)
    }

    /// The names of the claims that it mounts.
    pub(super) fn claims(&self) -> impl Iterator<Item = String> {
        items(&self.spec()["volumes"])
            .iter()
            .filter_map(|volume| match volume.get("ephemeral") {
                Some(_) => Some(format!("{}-{}", self.metadata.name, text(&volume["name"]))),
                None => volume["persistentVolumeClaim"]["claimName"]
                    .as_str()
                    .map(Into::into),
            })
    }

    pub(super) fn is_ready(&self) -> bool {
        Condition::holds(&self.status.conditions, "Ready")
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub(super) fn is_active(&self) -> bool {
        !self.has_ended() && !self.metadata.is_deleting()
    }

    /// What pods from one template have in common.
    pub(super) fn family(&self) -> &str {
        self.metadata.controller().map_or("", |owner| &owner.uid)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Sizes {
    node_name: String,
    init_containers: Vec<Sized>,
    containers: Vec<Sized>,
    resources: Requests,
    overhead: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Sized {
    restart_policy: Option<String>,
    resources: Requests,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: BTreeMap<String, String>,
}

impl Sizes {
    fn total(self) -> Demand {
        let milli = |amount: Option<&String>| {
            amount
                .and_then(|it| it.parse().ok())
                .map_or(0, Quantity::milli)
        };
        let all = self
            .init_containers
            .iter()
            .chain(&self.containers)
            .map(|container| &container.resources.requests);
        let names = all
            .chain([&self.resources.requests, &self.overhead])
            .flat_map(BTreeMap::keys);
        let total = |name: &String| {
            let of = |container: &Sized| milli(container.resources.requests.get(name));
            let mut sidecars = 0i64;
            let mut peak = 0;
            for container in &self.init_containers {
                let now = sidecars.saturating_add(of(container));
                peak = peak.max(now);
                sidecars = if container.restart_policy.is_some() {
                    now
                } else {
                    sidecars
                };
            }
            let running = self
                .containers
                .iter()
                .map(of)
                .fold(sidecars, i64::saturating_add);
            let own = peak
                .max(running)
                .max(milli(self.resources.requests.get(name)));
            (
                name.clone(),
                own.saturating_add(milli(self.overhead.get(name))),
            )
        };
        let amounts = names.map(total).chain([("pods".into(), 1000)]).collect();
        Demand {
            node: self.node_name,
            amounts,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Event {
    pub(super) involved_object: Involved,
    pub(super) reason: String,
    pub(super) message: String,
    last_timestamp: Option<Time>,
    event_time: Option<Time>,
    series: Option<Series>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Involved {
    pub(super) uid: Text,
    field_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    last_observed_time: Option<Time>,
}

impl Event {
    pub(super) fn last_seen(&self) -> Option<Time> {
        self.last_timestamp
            .max(self.event_time)
            .max(self.series.as_ref().and_then(|it| it.last_observed_time))
    }

    /// Whether it is about this container, or about none in particular.
    pub(super) fn concerns(&self, container: &str) -> bool {
        crate::wording::between(&self.involved_object.field_path, "{", "}")
            .is_none_or(|name| name == container)
    }
}
