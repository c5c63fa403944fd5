//! What a simulated node says about itself.

use serde_json::{Value, json};
use skiff_runtime::{Condition, Time};

use super::Fleet;
use super::fleet::SIMULATED_LABEL;
use crate::addresses;

const CONDITIONS: [(&str, bool, &str, &str); 4] = [
    ("MemoryPressure", false, "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", false, "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", false, "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", true, "KubeletReady", "kubelet is posting ready status"),
];

pub(super) fn node(fleet: &Fleet, number: usize, now: Time) -> Value {
    let name = fleet.name(number);
    let labels = json!({
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/os": "linux",
        "beta.kubernetes.io/arch": "amd64",
        SIMULATED_LABEL: fleet.prefix,
    });
    let size = json!({"cpu": "32", "memory": "128Gi", "ephemeral-storage": "1Ti", "pods": "110"});
    let mut status = vital_signs(number, &name, &[], now);
    status["capacity"] = size.clone();
    status["allocatable"] = size;
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
}

/// The status without the size, so that a size that someone has patched in stays.
pub(super) fn vital_signs(number: usize, name: &str, old: &[Condition], now: Time) -> Value {
    let conditions = CONDITIONS.map(|(kind, holds, reason, message)| Condition {
        last_heartbeat_time: Some(now),
        ..Condition::new(kind, holds, reason, message).following(old, now)
    });
    json!({
        "conditions": conditions,
        "addresses": [
            {"type": "InternalIP", "address": addresses::of_node(number)},
            {"type": "Hostname", "address": name},
        ],
        "nodeInfo": {
            "kubeletVersion": "v1.34.3",
            "containerRuntimeVersion": concat!("skiff://", env!("CARGO_PKG_VERSION")),
            "operatingSystem": "linux",
            "architecture": "amd64",
            "osImage": "skiff simulated node",
            "kernelVersion": "simulated",
            "machineID": format!("{number:032x}"),
        },
    })
}
