//! What a node says about itself.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skiff_release::Gate;
use skiff_rules::taints::Taint;
use skiff_runtime::{Condition, Time};

use super::model::SIMULATED_LABEL;
use super::node_set::NodeTemplate;
use super::{Node, NodeSet};
use crate::runtime::{MachineInfo, RuntimeError};

/// They never hold.
const CONDITIONS: [(&str, &str, &str); 2] = [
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

pub(crate) fn memory_pressure(holds: bool) -> Condition {
    let [reason, message] = if holds {
        [
            "KubeletHasInsufficientMemory",
            "kubelet has insufficient memory available",
        ]
    } else {
        [
            "KubeletHasSufficientMemory",
            "kubelet has sufficient memory available",
        ]
    };
    Condition::new("MemoryPressure", holds, reason, message)
}

pub(super) fn node(
    node_set: &NodeSet,
    name: &str,
    template: &NodeTemplate,
    machine: &MachineInfo,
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

    for (key, value) in &template.labels {
        labels[key] = json!(value);
    }

    let mut metadata = json!({"name": name, "labels": labels});
    if node_set.is_real() {
        // Tells the apiserver that this kubelet answers for metrics.k8s.io.
        metadata["labels"]["skiff/kubelet"] = json!("real");
    } else {
        metadata["labels"][SIMULATED_LABEL] = json!(node_set.name);
        metadata["annotations"] = json!(
            annotations(node_set, template)
                .into_iter()
                .filter(|(_, it)| it.is_some())
                .collect::<BTreeMap<_, _>>()
        );
    }

    let mut status = node_status(node_set, name, Ok(machine), &[], now);
    status["capacity"] = json!(machine.capacity);
    status["allocatable"] = json!(template.allocatable(&machine.capacity));
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": {"taints": template.taints},
        "status": status,
    })
}

/// A simulated node's status leaves out the size, so that a size that someone has patched in stays.
/// An imported node also keeps its addresses and versions.
pub(super) fn node_status(
    node_set: &NodeSet,
    name: &str,
    machine: Result<&MachineInfo, &RuntimeError>,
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

    // `pods/pressure.rs` sets and clears it.
    let memory = memory_pressure(!node_set.is_real() && Condition::holds(old, "MemoryPressure"));
    let others =
        CONDITIONS.map(|(kind, reason, message)| Condition::new(kind, false, reason, message));
    let conditions = [memory].into_iter().chain(others).chain([ready]);

    let conditions = conditions.map(|new| Condition {
        last_heartbeat_time: Some(now),
        ..new.following(old, now)
    });
    let port = node_set
        .endpoint
        .as_ref()
        .and_then(|endpoint| endpoint.rsplit_once(':')?.1.parse::<u16>().ok());
    let mut status = json!({
        "conditions": conditions.collect::<Vec<_>>(),
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port.unwrap_or(0)}},
    });

    let Some(MachineInfo {
        address,
        capacity,
        info,
    }) = machine.ok().filter(|_| !node_set.imported.contains(name))
    else {
        return status;
    };

    status["addresses"] =
        json!([{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}]);
    status["nodeInfo"] = json!(info);
    status["nodeInfo"]["kubeletVersion"] = json!(node_set.release.version().git_version());
    if node_set.release.on(Gate::NodeDeclaredFeatures) {
        status["declaredFeatures"] = json!(declared_features(node_set));
    }

    if node_set.is_real() {
        status["capacity"] = json!(capacity);
        status["allocatable"] = json!(capacity);
    }
    status
}

/// Each feature has the name of its gate. They are sorted, as validation requires.
fn declared_features(node_set: &NodeSet) -> Vec<&'static str> {
    // A real node refuses pod-level resources, and leaves WebSockets to the apiserver.
    let is_simulated = !node_set.is_real();
    let features = [
        (Gate::ExtendWebSocketsToKubelet, is_simulated),
        (Gate::InPlacePodLevelResourcesVerticalScaling, is_simulated),
        (Gate::InPlacePodVerticalScalingInitContainers, true),
        (Gate::RestartAllContainersOnContainerExits, true),
    ];

    features
        .into_iter()
        .filter(|(gate, works)| *works && node_set.release.on(*gate))
        .map(|(gate, _)| gate.name())
        .collect()
}

/// Whether the node's status is that of a kubelet of another release, or with other gates.
pub(super) fn is_outdated(node_set: &NodeSet, node: &Node) -> bool {
    let version = node_set.release.version().git_version();
    let declared = &node.status.declared_features;

    // An apiserver without the gate drops the features, so their absence says nothing.
    let has_other_features = node_set.release.on(Gate::NodeDeclaredFeatures)
        && !declared.is_empty()
        && !declared
            .iter()
            .map(|it| &**it)
            .eq(declared_features(node_set));

    !node_set.imported.contains(&node.metadata.name)
        && (*node.status.node_info.kubelet_version != *version || has_other_features)
}

fn annotations(
    node_set: &NodeSet,
    template: &NodeTemplate,
) -> BTreeMap<&'static str, Option<String>> {
    let template = (*template != NodeTemplate::default()).then(|| json!(template).to_string());
    [
        ("skiff/kubelet-endpoint", node_set.endpoint.clone()),
        ("skiff/pool", template),
        ("skiff/service-routes", node_set.service_routes.clone()),
        ("skiff/stand-ins", node_set.stand_ins.clone()),
    ]
    .into()
}

/// What a simulated node was last given by its pool.
pub(super) fn template_of(node: &Node) -> NodeTemplate {
    node.metadata
        .annotations
        .template
        .as_ref()
        .and_then(|template| skiff_runtime::from_json(template.as_bytes()).ok())
        .unwrap_or_default()
}

/// A patch of the status that takes back the size that the node's pool gave it, and gives it the
/// new one.
pub(super) fn size_patch(node: &Node, template: &NodeTemplate, machine: &MachineInfo) -> Value {
    let old = template_of(node).size;
    let allocatable = template.allocatable(&machine.capacity);
    json!({
        "metadata": {"uid": node.metadata.uid},
        "status": {
            "capacity": replacing(old.clone(), &machine.capacity),
            "allocatable": replacing(old, &allocatable),
        },
    })
}

/// The same for its labels and taints. Those that others have added stay.
pub(super) fn template_patch(node_set: &NodeSet, node: &Node, template: &NodeTemplate) -> Value {
    let old = template_of(node);
    let is_pooled = |taint: &Taint| {
        old.taints
            .iter()
            .chain(&template.taints)
            .any(|it| (&it.key, &it.effect) == (&taint.key, &taint.effect))
    };
    let taints: Vec<_> = node
        .spec
        .taints
        .iter()
        .filter(|taint| !is_pooled(taint))
        .chain(&template.taints)
        .collect();

    let labels = replacing(old.labels.clone(), &template.labels);
    let version = &node.metadata.resource_version;
    json!({
        "metadata": {
            "resourceVersion": version,
            "labels": labels,
            "annotations": annotations(node_set, template),
        },
        "spec": {"taints": taints},
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_of_another_release_or_other_gates_is_outdated() {
        let node_set = NodeSet::real("a");
        let current = node_set.release.version().git_version();

        for (version, features, expected) in [
            (current, declared_features(&node_set), false),
            (current, vec![], false),
            (current, vec!["Other"], true),
            ("v1.20.0", vec![], true),
        ] {
            let status =
                json!({"nodeInfo": {"kubeletVersion": version}, "declaredFeatures": features});
            let node = serde_json::from_value(json!({"status": status})).unwrap();
            assert_eq!(is_outdated(&node_set, &node), expected, "{status}");
        }
    }
}
