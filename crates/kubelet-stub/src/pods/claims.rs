//! The ResourceClaims that a pod names.

use serde::Deserialize;
use skiff_runtime::Text;

/// An entry of a pod's `spec.resourceClaims`, or of its `status.resourceClaimStatuses`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodClaim {
    pub(crate) name: Text,
    pub(crate) resource_claim_name: Option<Text>,
}

/// The claim that the scheduler has made for a pod's extended resources.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ExtendedResourceClaim {
    pub(crate) resource_claim_name: Text,
    request_mappings: Vec<RequestMapping>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestMapping {
    resource_name: Text,
}

impl ExtendedResourceClaim {
    pub(crate) fn serves(&self, resource: &str) -> bool {
        let mut mappings = self.request_mappings.iter();
        mappings.any(|mapping| *mapping.resource_name == *resource)
    }
}
