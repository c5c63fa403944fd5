//! PersistentVolumes, their claims and their classes.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use skiff_meta::Quantity;
use skiff_rules::volumes::{ClaimRef, Storage};
use skiff_runtime::resources::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES};
use skiff_runtime::{Condition, ConditionStatus, Key, Meta, Selector, Term, Text, Time};

use crate::manager::watched;

pub(crate) mod annotations {
    pub(crate) const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
    pub(crate) const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
    pub(crate) const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
    pub(crate) const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
    pub(crate) const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
    pub(crate) const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
}

#[derive(Default, Deserialize)]
pub(crate) struct StorageAnnotations {
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    class: Option<Text>,
    #[serde(rename = "pv.kubernetes.io/bind-completed")]
    pub(crate) bind_completed: Option<IgnoredAny>,
    #[serde(rename = "pv.kubernetes.io/bound-by-controller")]
    pub(crate) bound_by_controller: Option<IgnoredAny>,
    #[serde(rename = "pv.kubernetes.io/provisioned-by")]
    pub(crate) provisioned_by: Option<Text>,
    #[serde(rename = "volume.kubernetes.io/storage-provisioner")]
    pub(crate) provisioner: Option<Text>,
    #[serde(rename = "volume.kubernetes.io/selected-node")]
    pub(crate) selected_node: Option<Text>,
    #[serde(rename = "storageclass.kubernetes.io/is-default-class")]
    is_default: Option<Box<str>>,
    #[serde(rename = "storageclass.beta.kubernetes.io/is-default-class")]
    is_beta_default: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Size {
    pub(crate) storage: Box<str>,
}

impl Size {
    pub(crate) fn bytes(&self) -> i64 {
        self.storage.parse().map_or(0, Quantity::whole)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Claim {
    pub(crate) metadata: Meta<StorageAnnotations>,
    pub(crate) spec: ClaimSpec,
    pub(crate) status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClaimSpec {
    pub(crate) access_modes: Vec<Box<str>>,
    pub(crate) selector: Selector,
    pub(crate) resources: Resources,
    pub(crate) volume_name: Text,
    pub(crate) volume_mode: Box<str>,
    #[serde(rename = "volumeAttributesClassName")]
    pub(crate) attributes: Text,
    storage_class_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Resources {
    pub(crate) requests: Size,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClaimStatus {
    pub(crate) phase: Box<str>,
    pub(crate) access_modes: Vec<Box<str>>,
    pub(crate) capacity: Size,
    #[serde(rename = "currentVolumeAttributesClassName")]
    pub(crate) attributes: Text,
    modify_volume_status: Modification,
    /// What its `Unused` condition says, if it has one.
    #[serde(rename = "conditions", deserialize_with = "read_unused")]
    pub(crate) is_unused: Option<bool>,
}

pub(crate) const UNUSED: &str = "Unused";

fn read_unused<'de, D: Deserializer<'de>>(input: D) -> Result<Option<bool>, D::Error> {
    let conditions = Vec::<Condition>::deserialize(input)?;
    Ok(Condition::find(&conditions, UNUSED).map(|it| it.status == ConditionStatus::True))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Modification {
    target_volume_attributes_class_name: Text,
}

impl Claim {
    /// `None` if it leaves the choice to the cluster; empty if it wants no class.
    pub(crate) fn class(&self) -> Option<&Text> {
        self.metadata
            .annotations
            .class
            .as_ref()
            .or(self.spec.storage_class_name.as_ref())
    }

    pub(crate) fn class_name(&self) -> Text {
        self.class().cloned().unwrap_or_default()
    }

    pub(crate) fn storage(&self) -> Storage<'_, Box<str>> {
        Storage {
            class: self.class().map_or("", |class| class),
            attributes_class: &self.spec.attributes,
            volume_mode: &self.spec.volume_mode,
            access_modes: &self.spec.access_modes,
            bytes: self.spec.resources.requests.bytes(),
            is_deleting: self.metadata.is_deleting(),
        }
    }

    pub(crate) fn attribute_classes(&self) -> Vec<Key> {
        let names = [
            &self.spec.attributes,
            &self.status.attributes,
            &self
                .status
                .modify_volume_status
                .target_volume_attributes_class_name,
        ];

        names
            .into_iter()
            .filter(|name| !name.is_empty())
            .cloned()
            .map(Key::cluster)
            .collect()
    }

    pub(crate) fn naming(volume: Key) -> Term {
        Term::Refers("volume", volume)
    }
}

watched!(Claim, StorageAnnotations, PERSISTENT_VOLUME_CLAIMS, terms: claim_terms);

fn claim_terms(claim: &Claim) -> Vec<Term> {
    let place = match claim.spec.volume_name.is_empty() {
        true => Class::unbound(claim.class_name()),
        false => Claim::naming(Key::cluster(claim.spec.volume_name.clone())),
    };
    claim
        .attribute_classes()
        .into_iter()
        .map(Volume::with_attributes)
        .chain([place])
        .collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Volume {
    pub(crate) metadata: Meta<StorageAnnotations>,
    pub(crate) spec: VolumeSpec,
    pub(crate) status: VolumeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VolumeSpec {
    pub(crate) access_modes: Vec<Box<str>>,
    pub(crate) capacity: Size,
    pub(crate) claim_ref: Option<ClaimReference>,
    pub(crate) volume_mode: Box<str>,
    #[serde(rename = "persistentVolumeReclaimPolicy")]
    pub(crate) reclaim_policy: Box<str>,
    #[serde(rename = "volumeAttributesClassName")]
    pub(crate) attributes: Text,
    pub(crate) csi: Option<CsiSource>,
    pub(crate) host_path: Option<HostPath>,
    storage_class_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CsiSource {
    pub(crate) driver: Text,
    pub(crate) volume_handle: Text,
}

impl CsiSource {
    const PLUGIN: &str = "kubernetes.io/csi/";
    /// Its volumes hold nothing, and it has no attacher.
    const SIMULATED: &str = "simulated.skiff";

    /// Reads the name by which a node's status knows a volume.
    pub(crate) fn from_unique_name(name: &str) -> Option<Self> {
        let (driver, handle) = name.strip_prefix(Self::PLUGIN)?.split_once('^')?;
        Some(Self {
            driver: driver.into(),
            volume_handle: handle.into(),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct HostPath {
    pub(crate) path: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ClaimReference {
    namespace: Text,
    name: Text,
    /// Empty while the volume is only reserved for the name.
    pub(crate) uid: Text,
}

impl ClaimReference {
    pub(crate) fn key(&self) -> Key {
        Key::new(self.namespace.clone(), self.name.clone())
    }

    pub(crate) fn to(claim: &Claim) -> Value {
        let Meta {
            namespace,
            name,
            uid,
            resource_version,
            ..
        } = &claim.metadata;
        serde_json::json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "namespace": namespace, "name": name, "uid": uid, "resourceVersion": resource_version,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct VolumeStatus {
    pub(crate) phase: Box<str>,
}

impl Volume {
    pub(crate) fn class(&self) -> &Text {
        self.metadata
            .annotations
            .class
            .as_ref()
            .unwrap_or(&self.spec.storage_class_name)
    }

    /// Whether it is bound to, or reserved for, this very claim.
    pub(crate) fn is_for(&self, claim: &Claim) -> bool {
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

    pub(crate) fn storage(&self) -> Storage<'_, Box<str>> {
        Storage {
            class: self.class(),
            attributes_class: &self.spec.attributes,
            volume_mode: &self.spec.volume_mode,
            access_modes: &self.spec.access_modes,
            bytes: self.spec.capacity.bytes(),
            is_deleting: self.metadata.is_deleting(),
        }
    }

    pub(crate) fn claim(&self) -> Option<Key> {
        self.spec.claim_ref.as_ref().map(ClaimReference::key)
    }

    /// The name by which a node's status would know it, if its driver could attach it.
    pub(crate) fn attachable(&self) -> Option<Key> {
        let source = self.spec.csi.as_ref()?;
        (*source.driver != *CsiSource::SIMULATED).then(|| {
            let name = format!(
                "{}{}^{}",
                CsiSource::PLUGIN,
                source.driver,
                source.volume_handle
            );
            Key::cluster(name)
        })
    }

    pub(crate) fn attached_as(unique_name: Key) -> Term {
        Term::Refers("attached", unique_name)
    }

    pub(crate) fn attribute_class(&self) -> Option<Key> {
        (!self.spec.attributes.is_empty()).then(|| Key::cluster(self.spec.attributes.clone()))
    }

    pub(crate) fn naming(claim: Key) -> Term {
        Term::Refers("claim", claim)
    }

    /// Of claims too.
    pub(crate) fn with_attributes(class: Key) -> Term {
        Term::Refers("attributes", class)
    }
}

watched!(Volume, StorageAnnotations, PERSISTENT_VOLUMES, terms: volume_terms);

fn volume_terms(volume: &Volume) -> Vec<Term> {
    let place = volume
        .claim()
        .map_or_else(|| Class::unbound(volume.class().clone()), Volume::naming);
    volume
        .attribute_class()
        .map(Volume::with_attributes)
        .into_iter()
        .chain(volume.attachable().map(Volume::attached_as))
        .chain([place])
        .collect()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Class {
    pub(crate) metadata: Meta<StorageAnnotations>,
    pub(crate) provisioner: Text,
    pub(crate) reclaim_policy: Box<str>,
    pub(crate) mount_options: Vec<Box<str>>,
    pub(crate) allowed_topologies: Vec<Value>,
    volume_binding_mode: Box<str>,
}

impl Class {
    pub(crate) const DEFAULT: Term = Term::Is("default");

    /// The claims, or the volumes, of a class that name no partner.
    pub(crate) fn unbound(class: Text) -> Term {
        Term::Refers("class", Key::cluster(class))
    }

    pub(crate) fn waits_for_consumer(&self) -> bool {
        &*self.volume_binding_mode == "WaitForFirstConsumer"
    }

    /// Of several defaults, the one that is highest in this wins.
    pub(crate) fn precedence(&self) -> (Option<Time>, std::cmp::Reverse<Text>) {
        (
            self.metadata.creation_timestamp,
            std::cmp::Reverse(self.metadata.name.clone()),
        )
    }
}

watched!(Class, StorageAnnotations, STORAGE_CLASSES, terms: class_terms);

fn class_terms(class: &Class) -> Vec<Term> {
    let StorageAnnotations {
        is_default,
        is_beta_default,
        ..
    } = &class.metadata.annotations;
    [is_default, is_beta_default]
        .iter()
        .any(|mark| mark.as_deref() == Some("true"))
        .then_some(Class::DEFAULT)
        .into_iter()
        .collect()
}
