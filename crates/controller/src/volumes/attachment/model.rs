//! VolumeAttachments and CSIDrivers.

use ring::digest::{SHA256, digest};
use serde::Deserialize;
use skiff_runtime::{Key, Meta, NoAnnotations, Resource, Term, Text};

use crate::manager::watched;
use crate::model::CsiSource;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Attachment {
    pub(super) metadata: Meta,
    pub(super) spec: AttachmentSpec,
    pub(super) status: AttachmentStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct AttachmentSpec {
    pub(super) node_name: Text,
    source: Source,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    persistent_volume_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct AttachmentStatus {
    pub(super) attached: bool,
    pub(super) attach_error: Option<VolumeError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct VolumeError {
    pub(super) message: String,
}

watched!(
    Attachment,
    NoAnnotations,
    Resource::new("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments"),
    terms: |it: &Attachment| vec![Attachment::of_volume(it.volume())],
);

impl Attachment {
    /// Kubelets look an attachment up by this name.
    pub(super) fn name(source: &CsiSource, node: &str) -> String {
        let text = format!("{}{}{node}", source.volume_handle, source.driver);
        let hash = digest(&SHA256, text.as_bytes());
        let digits = hash.as_ref().iter().map(|byte| format!("{byte:02x}"));
        format!("csi-{}", digits.collect::<String>())
    }

    pub(super) fn volume(&self) -> Key {
        Key::cluster(self.spec.source.persistent_volume_name.clone())
    }

    pub(super) fn of_volume(volume: Key) -> Term {
        Term::Refers("volume", volume)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Driver {
    pub(super) metadata: Meta,
    pub(super) spec: DriverSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct DriverSpec {
    pub(super) attach_required: Option<bool>,
}

watched!(
    Driver,
    NoAnnotations,
    Resource::new("storage.k8s.io/v1", "CSIDriver", "csidrivers"),
);
