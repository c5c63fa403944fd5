//! The status of a ResourceClaim: its devices, and who uses them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skiff_rules::node_affinity::Node;

use crate::capacity::Amount;
use crate::slice::WrittenSelector;
use crate::spec::Config;
use crate::taints::{DeviceTaint, DeviceToleration};
use crate::text::Text;

/// The `status` of a ResourceClaim.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct ClaimStatus {
    pub allocation: Option<Arc<Allocation>>,
    pub reserved_for: Vec<Consumer>,
    devices: Vec<DeviceStatus>,
}

/// An entry of `reservedFor`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Consumer {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub api_group: Text,
    pub resource: Text,
    pub name: Text,
    pub uid: Text,
}

const SCHEDULING_GROUP: &str = "scheduling.k8s.io";

impl Consumer {
    /// A pod.
    pub fn pod(name: &Text, uid: &Text) -> Self {
        Self {
            api_group: Text::default(),
            resource: "pods".into(),
            name: name.clone(),
            uid: uid.clone(),
        }
    }

    /// A PodGroup, which stands for all of its pods.
    pub fn pod_group(name: &Text, uid: &Text) -> Self {
        Self {
            api_group: SCHEDULING_GROUP.into(),
            resource: "podgroups".into(),
            name: name.clone(),
            uid: uid.clone(),
        }
    }

    /// Whether it is a pod.
    pub fn is_pod(&self) -> bool {
        self.api_group.is_empty() && &*self.resource == "pods"
    }

    /// Whether it is a PodGroup.
    pub fn is_pod_group(&self) -> bool {
        &*self.api_group == SCHEDULING_GROUP && &*self.resource == "podgroups"
    }
}

/// A claim's `status.allocation`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Allocation {
    pub devices: AllocatedDevices,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) node_selector: Option<WrittenSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocation_timestamp: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct AllocatedDevices {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<AllocatedDevice>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) config: Vec<Config>,
}

/// One device, or one share of it, and the request that it is for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct AllocatedDevice {
    pub request: Text,
    pub driver: Text,
    pub pool: Text,
    pub device: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) admin_access: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tolerations: Vec<DeviceToleration>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) binding_conditions: Vec<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) binding_failure_conditions: Vec<Text>,
    #[serde(rename = "shareID", skip_serializing_if = "Option::is_none")]
    pub(crate) share_id: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) consumed_capacity: BTreeMap<Text, Amount>,
}

impl AllocatedDevice {
    /// When the taint, were it `NoExecute`, evicts the device's pods, in seconds since 1970.
    pub fn eviction_time(&self, taint: &DeviceTaint) -> Option<i64> {
        taint.eviction_time(&self.tolerations)
    }
}

impl Allocation {
    /// Whether its devices can be used from the node.
    pub fn is_available_on(&self, node: &impl Node) -> bool {
        self.node_selector
            .as_ref()
            .is_none_or(|it| it.parsed.matches(node))
    }

    /// Whether a driver must report on some device before a pod may be bound.
    pub fn has_binding_conditions(&self) -> bool {
        self.devices
            .results
            .iter()
            .any(|it| !it.binding_conditions.is_empty())
    }

    /// When it was made, in seconds since 1970.
    pub fn time(&self) -> Option<i64> {
        let time = skiff_meta::time::parse(self.allocation_timestamp.as_deref()?)?;
        Some(time.as_second())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceStatus {
    driver: Text,
    pool: Text,
    device: Text,
    conditions: Option<Vec<Condition>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    kind: Text,
    status: Text,
    reason: Text,
    message: Text,
}

/// How far the drivers are with a claim's binding conditions.
#[derive(Debug, PartialEq)]
#[allow(missing_docs)]
pub enum BindingProgress<'a> {
    Ready,
    Pending { device: &'a str, condition: &'a str },
    Failed { reason: &'a str, message: &'a str },
}

impl ClaimStatus {
    /// By the first of its devices that is not ready.
    pub fn binding_progress(&self) -> BindingProgress<'_> {
        let devices = self.allocation.iter().flat_map(|it| &it.devices.results);
        for device in devices.filter(|it| !it.binding_conditions.is_empty()) {
            let holding = |kind: &Text| self.true_condition(device, kind);

            if let Some(failure) = device.binding_failure_conditions.iter().find_map(holding) {
                return BindingProgress::Failed {
                    reason: &failure.reason,
                    message: &failure.message,
                };
            }
            if let Some(condition) = device
                .binding_conditions
                .iter()
                .find(|it| holding(it).is_none())
            {
                return BindingProgress::Pending {
                    device: &device.device,
                    condition,
                };
            }
        }
        BindingProgress::Ready
    }

    fn true_condition(&self, device: &AllocatedDevice, kind: &str) -> Option<&Condition> {
        let status = self.devices.iter().find(|it| {
            it.driver == device.driver && it.pool == device.pool && it.device == device.device
        })?;
        let mut conditions = status.conditions.iter().flatten();
        conditions.find(|it| *it.kind == *kind && &*it.status == "True")
    }
}
