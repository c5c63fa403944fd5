//! What is kept of the objects that are read. Pods and Events are many, so only some of their
//! fields are parsed.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use skiff_meta::Quantity;
use skiff_release::{Gate, Release};
use skiff_rules::requests::{self, Amount, Comparison, Lifetime, Reported};
use skiff_rules::volumes::ephemeral_claim_name;
use skiff_runtime::{Condition, Meta, NoAnnotations, Resource, Text, Time};

use crate::kinds::label;

/// The label of a simulated node.
pub(crate) const SIMULATED: &str = "skiff/simulated";
/// The label and the annotation of an object that skiff has made up.
pub(super) const STAND_IN: &str = "skiff/stand-in";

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
            metadata: skiff_runtime::from_serde::<Meta>(&value["metadata"]).unwrap_or_default(),
            value,
        }
    }

    pub(super) fn label(&self) -> String {
        label(&self.resource.kind, &self.metadata.name)
    }

    pub(super) fn key(&self) -> (&str, &str) {
        (&self.metadata.namespace, &self.metadata.name)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }

    pub(super) fn is_simulated(&self) -> bool {
        self.metadata.labels.get(SIMULATED).is_some()
    }

    /// Which sort of stand-in it is, if it is one.
    pub(super) fn stand_in(&self) -> Option<&str> {
        self.metadata.labels.get(STAND_IN)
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
pub(crate) struct Pod {
    pub(crate) metadata: Meta,
    spec: Box<RawValue>,
    #[serde(default)]
    pub(super) status: PodStatus,
    #[serde(skip)]
    parsed: OnceLock<Value>,
    #[serde(skip)]
    resources: OnceLock<ResourceSpec>,
}

impl skiff_runtime::Object for Pod {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    pub(super) phase: String,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) nominated_node_name: String,
    pub(super) resource_claim_statuses: Vec<Value>,
    pub(super) conditions: Vec<Condition>,
    pub(super) init_container_statuses: Vec<Container>,
    pub(super) container_statuses: Vec<Container>,
    resources: Option<Resources>,
    allocated_resources: Option<ResourceList>,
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
    resources: Option<Resources>,
    allocated_resources: Option<ResourceList>,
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

/// By resource, in thousandths.
pub(crate) type Amounts = BTreeMap<String, i64>;

impl Pod {
    pub(super) fn label(&self) -> String {
        format!("pod/{}", self.metadata.name)
    }

    /// Parsed on first use, which most healthy pods never see.
    pub(super) fn spec(&self) -> &Value {
        self.parsed.get_or_init(|| {
            skiff_runtime::from_json(self.spec.get().as_bytes()).unwrap_or_default()
        })
    }

    /// Empty while it has none.
    pub(crate) fn node(&self) -> &str {
        &self.resource_spec().node_name
    }

    /// What it takes of its node, as that release's scheduler counts.
    pub(crate) fn requests(&self, release: Release) -> Amounts {
        self.resource_spec().requests(&self.status, release)
    }

    /// When the scheduler gave it its node, or last found none.
    pub(crate) fn scheduled_at(&self) -> Option<Time> {
        Condition::find(&self.status.conditions, "PodScheduled")?.last_transition_time
    }

    fn resource_spec(&self) -> &ResourceSpec {
        self.resources.get_or_init(|| {
            skiff_runtime::from_json(self.spec.get().as_bytes()).unwrap_or_default()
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
                Some(_) => Some(ephemeral_claim_name(
                    &self.metadata.name,
                    text(&volume["name"]),
                )),
                None => volume["persistentVolumeClaim"]["claimName"]
                    .as_str()
                    .map(Into::into),
            })
    }

    pub(crate) fn is_ready(&self) -> bool {
        Condition::holds(&self.status.conditions, "Ready")
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub(super) fn is_active(&self) -> bool {
        !self.has_ended() && !self.metadata.is_deleting()
    }

    /// What pods from one template have in common.
    pub(super) fn controller_uid(&self) -> &str {
        self.metadata.controller().map_or("", |owner| &owner.uid)
    }
}

/// The part of a pod's spec that says what it requests.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceSpec {
    node_name: String,
    init_containers: Vec<ContainerSpec>,
    containers: Vec<ContainerSpec>,
    resources: Resources,
    overhead: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerSpec {
    name: String,
    restart_policy: String,
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: ResourceList,
}

pub(crate) type ResourceList = BTreeMap<String, String>;

impl ResourceSpec {
    fn requests(&self, status: &PodStatus, release: Release) -> Amounts {
        let mut conditions = status.conditions.iter();
        let is_infeasible =
            conditions.any(|it| requests::is_infeasible_resize(&it.kind, &it.reason));

        let init = self.init_containers.iter();
        let init = init.map(|it| (Lifetime::of_init_container(&it.restart_policy), it));
        let regular = self.containers.iter().map(|it| (Lifetime::Pod, it));
        let containers = init.chain(regular).map(|(lifetime, container)| {
            let mut statuses = status
                .container_statuses
                .iter()
                .chain(&status.init_container_statuses);
            let own = statuses.find(|it| it.name == container.name);
            Reported {
                lifetime,
                desired: thousandths(&container.resources.requests),
                actual: own
                    .and_then(|it| it.resources.as_ref())
                    .map(|it| thousandths(&it.requests)),
                allocated: own
                    .and_then(|it| it.allocated_resources.as_ref())
                    .map(thousandths),
            }
        });

        let mut amounts =
            Comparison::of(release).peak(&containers.collect::<Vec<_>>(), is_infeasible);
        amounts.override_with(&self.pod_level(status, release, is_infeasible));
        amounts.add(&thousandths(&self.overhead));
        amounts.insert("pods".into(), 1000);
        amounts
    }

    fn pod_level(&self, status: &PodStatus, release: Release, is_infeasible: bool) -> Amounts {
        let desired = thousandths(&self.resources.requests);
        if desired.is_empty() || !release.on(Gate::InPlacePodLevelResourcesVerticalScaling) {
            return desired;
        }

        // The status also has the totals of resources that only containers ask for.
        let whole = Reported {
            lifetime: Lifetime::Pod,
            desired,
            actual: status
                .resources
                .as_ref()
                .map(|it| thousandths(&it.requests)),
            allocated: status.allocated_resources.as_ref().map(thousandths),
        };
        let mut held = whole.held(is_infeasible);
        held.retain(|resource, _| whole.desired.contains_key(resource));
        held
    }
}

pub(crate) fn thousandths(list: &ResourceList) -> Amounts {
    list.iter()
        .map(|(name, amount)| (name.clone(), amount.parse().map_or(0, Quantity::milli)))
        .collect()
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
    pub(super) kind: String,
    pub(super) namespace: String,
    pub(super) name: String,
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

#[cfg(test)]
mod tests {
    use serde_json::json;
    use skiff_release::Version;

    use super::*;

    #[test]
    fn a_pod_takes_what_the_scheduler_counts() {
        let cpu = |name, cpu| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
        let infeasible =
            json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
        for (restart_policy, status, expected) in [
            ("Always", json!({}), 3000),
            ("Never", json!({}), 2000),
            ("", json!({"containerStatuses": [cpu("app", "5")]}), 5000),
            ("", json!({"containerStatuses": [cpu("app", "1")]}), 2000),
            (
                "",
                json!({"containerStatuses": [cpu("app", "1")], "conditions": infeasible}),
                1000,
            ),
        ] {
            let mut init = cpu("init", "1");
            init["restartPolicy"] = json!(restart_policy);
            let spec = json!({"initContainers": [init], "containers": [cpu("app", "2")]});
            let pod = json!({"metadata": {}, "spec": spec, "status": status}).to_string();

            let parsed: Pod = serde_json::from_str(&pod).unwrap();
            assert_eq!(
                parsed.requests(Release::of(Version::V1_34))["cpu"],
                expected,
                "{pod}"
            );
        }
    }

    #[test]
    fn containers_that_trade_cpu_count_as_the_release_has_it() {
        let cpu = |name, cpu| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
        let pod = json!({
            "metadata": {},
            "spec": {"containers": [cpu("a", "1"), cpu("b", "2")]},
            "status": {"containerStatuses": [cpu("a", "2"), cpu("b", "1")]},
        });
        let pod: Pod = serde_json::from_str(&pod.to_string()).unwrap();

        let held = [Version::V1_34, Version::V1_37].map(|it| pod.requests(Release::of(it))["cpu"]);
        assert_eq!(held, [4000, 3000]);
    }
}
