//! VolumeAttachment.

use skiff_meta::names;
use skiff_release::Release;

use super::{changes, source, volume};
use crate::engine::metadata::validate_name_prefix;
use crate::{Column, Context, Cursor, Property, Resource, Strategy};

const ERRORS: [&str; 2] = ["status.attachError", "status.detachError"];

pub(super) fn resource() -> Resource {
    Resource::new(
        "storage.k8s.io/v1",
        "VolumeAttachment",
        "volumeattachments",
        Attachment,
    )
    .cluster_scoped()
    .properties(&[Property::ReturnsDeleted, Property::UpdateNeedsVersion])
    .status(AttachmentStatus, &["metadata", "spec"])
    .columns([
        Column::name(),
        Column::text(
            "Attacher",
            "The driver that does the work.",
            "spec.attacher",
            "",
        )
        .formatted("name"),
        Column::text(
            "PV",
            "The volume to attach.",
            "spec.source.persistentVolumeName",
            "",
        ),
        Column::text("Node", "The node to attach it to.", "spec.nodeName", ""),
        Column::new("Attached", "Whether it is attached.", |object| {
            object.at("status.attached").bool()
        })
        .typed("boolean"),
        Column::age(),
    ])
}

struct Attachment;

impl Strategy for Attachment {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let from = new.at("spec.source");
        let spec = new.get("spec");
        let name = from.get("persistentVolumeName");
        let inline = from.get("inlineVolumeSpec");
        spec.get("attacher").require();
        spec.get("nodeName").check(names::dns_subdomain);
        match (name.is_set(), inline.is_set()) {
            (false, false) => from
                .required("must specify exactly one of inlineVolumeSpec and persistentVolumeName"),
            (true, true) => from
                .forbidden("must specify exactly one of inlineVolumeSpec and persistentVolumeName"),
            (true, false) => _ = name.require(),
            (false, true) => validate_inline(inline, context.release),
        }

        if old.is_none()
            || context
                .release
                .has(changes::ATTACHMENT_NAMES_ALWAYS_CHECKED)
        {
            source::validate_driver_name(spec.get("attacher"), context.release);
            if name.is_set() {
                name.check(names::dns_subdomain);
            }
        }

        if let Some(old) = old {
            spec.immutable(old.get("spec"));
        }
    }
}

/// The spec of a pod's own volume, translated for a CSI driver.
fn validate_inline(spec: Cursor, release: Release) {
    volume::validate_spec(spec, "", release);
    spec.get("csi").require();

    for field in
        ["claimRef", "capacity", "nodeAffinity", "storageClassName"].map(|field| spec.get(field))
    {
        if field.is_set() {
            field.forbidden("may not be specified in the context of inline volumes");
        }
    }

    for (field, only) in [
        ("persistentVolumeReclaimPolicy", "Retain"),
        ("volumeMode", "Filesystem"),
    ] {
        if spec.get(field).is_set() && spec.get(field).str() != only {
            spec.get(field).forbidden(format_args!(
                "may only be {only} in the context of inline volumes"
            ));
        }
    }
}

struct AttachmentStatus;

impl Strategy for AttachmentStatus {
    fn validate(&self, new: Cursor, _: Option<Cursor>, _: &Context) {
        validate_name_prefix(new);
        let metadata = new.at("status.attachmentMetadata");
        if super::bytes(metadata) > super::MAX_MAP_BYTES {
            metadata.too_long(super::MAX_MAP_BYTES);
        }
        for error in ERRORS.map(|path| new.at(path)) {
            error.get("message").at_most(1024);
            error.get("errorCode").non_negative();
        }
    }
}
