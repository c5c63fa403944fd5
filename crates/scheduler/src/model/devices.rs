//! The objects of dynamic resource allocation, and what a pod asks of it.

use std::sync::Arc;

use serde::Deserialize;
use skiff_devices::{ClaimSpec, ClaimStatus, ContainerRequests};
use skiff_runtime::{Meta, NoAnnotations, Object, Text};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ResourceClaim {
    pub(crate) metadata: Meta<Annotations>,
    pub(crate) spec: ClaimSpec,
    pub(crate) status: ClaimStatus,
}

#[derive(Default, Deserialize)]
pub(crate) struct Annotations {
    #[serde(rename = "resource.kubernetes.io/extended-resource-claim")]
    is_extended: Option<Box<str>>,
}

impl ResourceClaim {
    /// The uid of the pod whose extended resources it was made for.
    pub(crate) fn served_pod(&self) -> Option<&Text> {
        let is_extended = self.metadata.annotations.is_extended.as_deref() == Some("true");
        self.metadata
            .controller()
            .filter(|_| is_extended)
            .map(|owner| &owner.uid)
    }
}

/// A DeviceClass, ResourceSlice or DeviceTaintRule.
#[derive(Deserialize)]
pub(crate) struct WithSpec<S> {
    pub(crate) metadata: Meta,
    pub(crate) spec: Arc<S>,
}

impl<S: serde::de::DeserializeOwned + Send + Sync + 'static> Object for WithSpec<S> {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// An entry of the `resourceClaims` of a pod or a PodGroup, or of the status that goes with it.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClaimEntry {
    pub(crate) name: Text,
    resource_claim_name: Option<Text>,
    resource_claim_template_name: Option<Text>,
}

/// What an unbound pod has to do with devices.
#[derive(Clone, PartialEq)]
pub(crate) struct PodDevices {
    pub(crate) entries: Vec<ClaimEntry>,
    pub(super) statuses: Vec<ClaimEntry>,
    /// Empty unless some container requests an extended resource.
    pub(crate) containers: Vec<ContainerRequests>,
}

/// The claim behind an entry.
pub(crate) enum ClaimName<'a> {
    Given(&'a Text),
    FromTemplate(&'a Text),
    NotCreatedYet,
    /// The status says that the pod can do without it.
    Unneeded,
}

impl PodDevices {
    pub(crate) fn claim_of<'a>(&'a self, entry: &'a ClaimEntry) -> ClaimName<'a> {
        let status = self.statuses.iter().find(|it| it.name == entry.name);
        match (
            &entry.resource_claim_name,
            status.map(|it| &it.resource_claim_name),
        ) {
            (Some(name), _) => ClaimName::Given(name),
            (None, Some(Some(name))) => ClaimName::FromTemplate(name),
            (None, Some(None)) => ClaimName::Unneeded,
            (None, None) => ClaimName::NotCreatedYet,
        }
    }

    pub(crate) fn claim_names(&self) -> impl Iterator<Item = &Text> {
        let all = self.entries.iter().chain(&self.statuses);
        all.filter_map(|entry| entry.resource_claim_name.as_ref())
    }
}
