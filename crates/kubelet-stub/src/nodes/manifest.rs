//! What a node says about itself.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skiff_rules::taints::Taint;
use skiff_runtime::{Condition, Time};

use super::fleet::{SIMULATED_LABEL, Shape};
use super::{Fleet, Node};
use crate::runtime::{Machine, RuntimeError};

const CONDITIONS: [(&str, &str, &str); 3] = [
    (
        "MemoryPressure",
        "KubeletHasSufficientMemory",
        "kubelet has sufficient memory available",
    ),
    (
        "DiskPressure",
        "KubeletHasNoDiskPressure",
        "kubelet has no disk pressure",
    ),
    (
        "PIDPressure",
        "KubeletHasSufficientPID",
        "kubelet has sufficient PID available",
    ),
];

pub(super) fn node(
    fleet: &Fleet,
    name: &str,
    shape: &Shape,
    machine: &Machine,
    now: Time,
) -> Value {
    let architecture = machine.info.get("architecture");
    let mut labels = json!({
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": architecture,
        "beta.kubernetes.io/os": "linux",
        "beta.kubernetes.io/arch": architecture,
    });
    shape
        .labels
        .iter()
        .for_each(|(key, value)| labels[key] = json!(value));
    let mut metadata = json!({"name": name, "labels": labels});
    if fleet.is_real() {
        // Tells the apiserver that this kubelet answers for metrics.k8s.io.
        metadata["labels"]["skiff/kubelet"] = json!("real");
    } else {
        metadata["labels"][SIMULATED_LABEL] = json!(fleet.name);
        metadata["annotations"] = json!(
            annotations(fleet, shape)
                .into_iter()
                .filter(|(_, it)| it.is_some())
                .collect::<BTreeMap<_, _>>()
        );
    }
    let mut status = vital_signs(fleet, name, Ok(machine), &[], now);
    status["capacity"] = json!(machine.capacity);
    status["allocatable"] = json!(machine.capacity);
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": shape.taints}, "status": status})
}

/// A simulated node's status leaves out the size, so that a size that someone has patched in stays. An imported
/// node also keeps its addresses and versions.
pub(super) fn vital_signs(
    fleet: &Fleet,
    name: &str,
    machine: Result<&Machine, &RuntimeError>,
    old: &[Condition],
    now: Time,
) -> Value {
    let ready = match machine {
        Ok(_) => Condition::new(
            "Ready",
            true,
            "KubeletReady",
            "kubelet is posting ready status",
        ),
        Err(error) => Condition::new("Ready", false, "KubeletNotReady", &error.to_string()),
    };
    let conditions = CONDITIONS
        .into_iter()
        .map(|(kind, reason, message)| Condition::new(kind, false, reason, message))
        .chain([ready]);
    let conditions = conditions.map(|new| Condition {
        last_heartbeat_time: Some(now),
        ..new.following(old, now)
    });
    let port = fleet
        .endpoint
        .as_ref()
        .and_then(|endpoint| endpoint.rsplit_once(':')?.1.parse::<u16>().ok());
    let mut status = json!({"conditions": conditions.collect::<Vec<_>>(), "daemonEndpoints": {"kubeletEndpoint": {"Port": port.unwrap_or(0)}}});
    let Some(Machine {
        address,
        capacity,
        info,
    }) = machine.ok().filter(|_| !fleet.imported.contains(name))
    else {
        return status;
    };
    status["addresses"] =
        json!([{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}]);
    status["nodeInfo"] = json!(info);
    status["nodeInfo"]["kubeletVersion"] = json!("v1.34.3");
    if fleet.is_real() {
        status["capacity"] = json!(capacity);
        status["allocatable"] = json!(capacity);
    }
    status
}

fn annotations(fleet: &Fleet, shape: &Shape) -> BTreeMap<&'static str, Option<String>> {
    let shape = (*shape != Shape::default()).then(|| json!(shape).to_string());
    [
        ("skiff/kubelet-endpoint", fleet.endpoint.clone()),
        ("skiff/pool", shape),
    ]
    .into()
}

/// What a simulated node was last given by its pool.
pub(super) fn shape_of(node: &Node) -> Shape {
    node.metadata
        .annotations
        .shape
        .as_ref()
        .and_then(|shape| serde_json::from_str(shape).ok())
        .unwrap_or_default()
}

/// A patch of the status that takes back the size that the node's pool gave it, and gives it the new one.
pub(super) fn new_size(node: &Node, machine: &Machine) -> Value {
    let size = replacing(shape_of(node).size, &machine.capacity);
    json!({"metadata": {"uid": node.metadata.uid}, "status": {"capacity": size, "allocatable": size}})
}

/// The same for its labels and taints. Those that others have added stay.
pub(super) fn new_shape(fleet: &Fleet, node: &Node, shape: &Shape) -> Value {
    let old = shape_of(node);
    let is_pooled = |taint: &Taint| {
        old.taints
            .iter()
            .chain(&shape.taints)
            .any(|it| (&it.key, &it.effect) == (&taint.key, &taint.effect))
    };
    let taints: Vec<_> = node
        .spec
        .taints
        .iter()
        .filter(|taint| !is_pooled(taint))
        .chain(&shape.taints)
        .collect();
    let labels = replacing(old.labels.clone(), &shape.labels);
    let version = &node.metadata.resource_version;
    json!({"metadata": {"resourceVersion": version, "labels": labels, "annotations": annotations(fleet, shape)}, "spec": {"taints": taints}})
}

fn replacing(
    old: BTreeMap<String, String>,
    new: &BTreeMap<String, String>,
) -> BTreeMap<String, Option<&String>> {
    old.into_keys()
        .map(|key| (key, None))
        .chain(new.iter().map(|(key, value)| (key.clone(), Some(value))))
        .collect()
}
