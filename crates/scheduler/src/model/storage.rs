//! Claims, volumes and what CSI drivers say about nodes.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use skiff_meta::Quantity;
use skiff_rules::node_affinity::NodeSelector;
use skiff_rules::volumes::{ClaimRef, Mismatch, Storage};
use skiff_runtime::{Key, Meta, Selector, Text};

use super::Node;

#[derive(Clone, Default, Deserialize)]
pub(crate) struct Annotations {
    #[serde(rename = "volume.kubernetes.io/selected-node")]
    pub(crate) selected_node: Option<Text>,
    #[serde(rename = "pv.kubernetes.io/bind-completed")]
    bind_completed: Option<Text>,
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    class: Option<Text>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Bytes(pub(crate) i64);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(
            String::deserialize(input)?
                .parse::<Quantity>()
                .map_err(D::Error::custom)?
                .whole(),
        ))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Size {
    storage: Bytes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Phase {
    phase: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Claim {
    pub(crate) metadata: Meta<Annotations>,
    pub(crate) spec: ClaimSpec,
    status: Phase,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClaimSpec {
    pub(crate) volume_name: Text,
    storage_class_name: Text,
    volume_attributes_class_name: Box<str>,
    access_modes: Vec<Box<str>>,
    volume_mode: Option<Box<str>>,
    selector: Selector,
    resources: Requests,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: Size,
}

impl Claim {
    pub(crate) fn class(&self) -> &Text {
        self.metadata
            .annotations
            .class
            .as_ref()
            .unwrap_or(&self.spec.storage_class_name)
    }

    pub(crate) fn size(&self) -> Bytes {
        self.spec.resources.requests.storage
    }

    pub(crate) fn is_bound(&self) -> bool {
        !self.spec.volume_name.is_empty() && self.metadata.annotations.bind_completed.is_some()
    }

    pub(crate) fn is_lost(&self) -> bool {
        &*self.status.phase == "Lost"
    }

    pub(crate) fn is_for_one_pod(&self) -> bool {
        self.spec
            .access_modes
            .iter()
            .any(|mode| &**mode == "ReadWriteOncePod")
    }

    fn storage(&self) -> Storage<'_, Box<str>> {
        Storage {
            class: self.class(),
            attributes_class: &self.spec.volume_attributes_class_name,
            volume_mode: self.spec.volume_mode.as_deref().unwrap_or_default(),
            access_modes: &self.spec.access_modes,
            bytes: self.size().0,
            is_deleting: self.metadata.is_deleting(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Volume {
    pub(crate) metadata: Meta<Annotations>,
    pub(crate) spec: VolumeSpec,
    status: Phase,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VolumeSpec {
    pub(crate) csi: Option<Csi>,
    claim_ref: Option<ClaimReference>,
    storage_class_name: Text,
    volume_attributes_class_name: Box<str>,
    access_modes: Vec<Box<str>>,
    volume_mode: Option<Box<str>>,
    capacity: Size,
    node_affinity: VolumeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Csi {
    pub(crate) driver: Text,
    pub(crate) volume_handle: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimReference {
    namespace: Text,
    name: Text,
    uid: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: Option<NodeSelector>,
}

impl Volume {
    pub(crate) fn class(&self) -> &Text {
        self.metadata
            .annotations
            .class
            .as_ref()
            .unwrap_or(&self.spec.storage_class_name)
    }

    pub(crate) fn size(&self) -> Bytes {
        self.spec.capacity.storage
    }

    pub(crate) fn claim(&self) -> Option<Key> {
        self.spec
            .claim_ref
            .as_ref()
            .map(|claim| Key::new(claim.namespace.clone(), claim.name.clone()))
    }

    pub(crate) fn is_reserved_for(&self, claim: &Claim) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|reference| {
            let reference = ClaimRef {
                namespace: &reference.namespace,
                name: &reference.name,
                uid: &reference.uid,
            };
            reference.refers_to(
                &claim.metadata.namespace,
                &claim.metadata.name,
                &claim.metadata.uid,
            )
        })
    }

    pub(crate) fn is_reachable_from(&self, node: &Node) -> bool {
        self.spec
            .node_affinity
            .required
            .as_ref()
            .is_none_or(|selector| selector.matches(&node.metadata))
    }

    /// Whether the claim could be bound to it. Less is asked of a volume that already names the
    /// claim.
    pub(crate) fn suits(&self, claim: &Claim) -> bool {
        let mut mismatches = claim.storage().mismatches(&self.storage());
        if self.is_reserved_for(claim) {
            return mismatches.all(|mismatch| mismatch == Mismatch::AccessMode);
        }

        let selector = &claim.spec.selector;
        mismatches.next().is_none()
            && self.spec.claim_ref.is_none()
            && &*self.status.phase == "Available"
            && (selector.0.is_none() || selector.matches(&self.metadata.labels))
    }

    fn storage(&self) -> Storage<'_, Box<str>> {
        Storage {
            class: self.class(),
            attributes_class: &self.spec.volume_attributes_class_name,
            volume_mode: self.spec.volume_mode.as_deref().unwrap_or_default(),
            access_modes: &self.spec.access_modes,
            bytes: self.size().0,
            is_deleting: self.metadata.is_deleting(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Class {
    pub(crate) metadata: Meta,
    pub(crate) provisioner: Text,
    volume_binding_mode: Box<str>,
    allowed_topologies: Vec<Topology>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    match_label_expressions: Vec<TopologyLabel>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TopologyLabel {
    key: Box<str>,
    values: Vec<Box<str>>,
}

impl Class {
    pub(crate) fn waits_for_a_pod(&self) -> bool {
        &*self.volume_binding_mode == "WaitForFirstConsumer"
    }

    pub(crate) fn provisions_for(&self, node: &Node) -> bool {
        let has = |wanted: &TopologyLabel| {
            wanted
                .values
                .iter()
                .any(|value| node.label(&wanted.key) == Some(value))
        };
        let is_in = |it: &Topology| {
            !it.match_label_expressions.is_empty() && it.match_label_expressions.iter().all(has)
        };
        !matches!(&*self.provisioner, "" | "kubernetes.io/no-provisioner")
            && (self.allowed_topologies.is_empty() || self.allowed_topologies.iter().any(is_in))
    }
}

/// A CSIStorageCapacity.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Capacity {
    pub(crate) metadata: Meta,
    pub(crate) storage_class_name: Text,
    node_topology: Selector,
    pub(crate) capacity: Option<Bytes>,
    maximum_volume_size: Option<Bytes>,
}

impl Capacity {
    pub(crate) fn has_room(&self, claim: &Claim, node: &Node) -> bool {
        self.maximum_volume_size.or(self.capacity) >= Some(claim.size())
            && self.node_topology.matches(&node.metadata.labels)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CsiDriver {
    pub(crate) metadata: Meta,
    pub(crate) spec: DriverSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DriverSpec {
    pub(crate) storage_capacity: bool,
    pub(crate) prevent_pod_scheduling_if_missing: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CsiNode {
    pub(crate) metadata: Meta,
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    drivers: Option<Vec<NodeDriver>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeDriver {
    name: Box<str>,
    allocatable: Allocatable,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allocatable {
    count: Option<i32>,
}

impl CsiNode {
    pub(crate) fn has_driver(&self, name: &str) -> bool {
        let mut drivers = self.spec.drivers.iter().flatten();
        drivers.any(|driver| *driver.name == *name)
    }

    /// How many volumes each driver can attach, for those that say so.
    pub(crate) fn limits(&self) -> impl Iterator<Item = (&str, i32)> {
        self.spec
            .drivers
            .iter()
            .flatten()
            .filter_map(|driver| Some((&*driver.name, driver.allocatable.count?)))
    }
}

/// A VolumeAttachment.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Attachment {
    pub(crate) metadata: Meta,
    pub(crate) spec: AttachmentSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AttachmentSpec {
    pub(crate) node_name: Text,
    pub(crate) source: AttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AttachmentSource {
    pub(crate) persistent_volume_name: Text,
}
