//! What ResourceClaims and DeviceClasses ask for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::capacity::Amount;
use crate::taints::DeviceToleration;
use crate::text::Text;

/// The `spec` of a DeviceClass.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassSpec {
    pub(crate) selectors: Vec<SelectorSpec>,
    pub(crate) config: Vec<Config>,
    pub(crate) extended_resource_name: Option<Text>,
}

/// The `spec` of a ResourceClaim.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimSpec {
    pub(crate) devices: DeviceClaim,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct DeviceClaim {
    pub(crate) requests: Vec<Request>,
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) config: Vec<Config>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Request {
    pub(crate) name: Text,
    pub(crate) exactly: Option<ExactRequest>,
    pub(crate) first_available: Vec<ExactRequest>,
}

/// Either `exactly`, or one subrequest.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ExactRequest {
    /// Only a subrequest has one.
    pub(crate) name: Option<Text>,
    pub(crate) device_class_name: Text,
    pub(crate) selectors: Vec<SelectorSpec>,
    pub(crate) allocation_mode: AllocationMode,
    pub(crate) count: usize,
    pub(crate) admin_access: Option<bool>,
    pub(crate) tolerations: Vec<DeviceToleration>,
    pub(crate) capacity: Option<CapacityRequests>,
}

impl ExactRequest {
    pub(crate) fn is_admin(&self) -> bool {
        self.admin_access == Some(true)
    }

    pub(crate) fn wants_all(&self) -> bool {
        self.allocation_mode == AllocationMode::All
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(crate) enum AllocationMode {
    All,
    #[default]
    #[serde(other)]
    ExactCount,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CapacityRequests {
    pub(crate) requests: BTreeMap<Text, Amount>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct SelectorSpec {
    pub(crate) cel: CelSelector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CelSelector {
    pub(crate) expression: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Constraint {
    /// Empty for all.
    pub(crate) requests: Vec<Text>,
    pub(crate) match_attribute: Option<Text>,
    pub(crate) distinct_attribute: Option<Text>,
}

impl Constraint {
    pub(crate) fn attribute(&self) -> &str {
        let name = self.match_attribute.as_deref();
        name.or(self.distinct_attribute.as_deref())
            .unwrap_or_default()
    }
}

/// Parameters for a driver, in a class, a claim or an allocation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    /// Only in an allocation.
    pub(crate) source: Text,
    /// Empty for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) requests: Vec<Text>,
    pub(crate) opaque: Value,
}
