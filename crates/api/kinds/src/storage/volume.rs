//! PersistentVolume.

use skiff_meta::{names, time};
use skiff_release::Release;
use skiff_value::json;

use super::{
    access_modes, class_annotation_warning, class_of, paths, source, validate_access_modes,
    validate_positive,
};
use crate::engine::defaults::Defaulter;
use crate::pod::{node_term_warnings, round_resource_list, validate_node_selector};
use crate::{Column, Context, Cursor, Editor, Property, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[
    // Not defaults of the spec's type: one inside a VolumeAttachment does not get them.
    Defaulter::Value(
        "core.v1.PersistentVolume",
        "spec.persistentVolumeReclaimPolicy",
        r#""Retain""#,
    ),
    Defaulter::Value(
        "core.v1.PersistentVolume",
        "spec.volumeMode",
        r#""Filesystem""#,
    ),
    Defaulter::Value("core.v1.PersistentVolume", "status.phase", r#""Pending""#),
    Defaulter::Rule("core.v1.PersistentVolumeSpec", |spec| {
        round_resource_list(spec, "capacity")
    }),
];

/// Of several sources, the first in this order counts.
const SOURCES: &[&str] = &[
    "hostPath",
    "gcePersistentDisk",
    "awsElasticBlockStore",
    "glusterfs",
    "flocker",
    "nfs",
    "rbd",
    "quobyte",
    "cephfs",
    "iscsi",
    "cinder",
    "fc",
    "flexVolume",
    "azureFile",
    "vsphereVolume",
    "photonPersistentDisk",
    "portworxVolume",
    "azureDisk",
    "scaleIO",
    "local",
    "storageos",
    "csi",
];

const MOUNT_OPTIONS: &str = "volume.beta.kubernetes.io/mount-options";

/// Node labels that a volume's affinity may exchange for their successors.
const RENAMED_LABELS: [(&str, &str); 5] = [
    (
        "failure-domain.beta.kubernetes.io/zone",
        "topology.kubernetes.io/zone",
    ),
    (
        "failure-domain.beta.kubernetes.io/region",
        "topology.kubernetes.io/region",
    ),
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    (
        "beta.kubernetes.io/instance-type",
        "node.kubernetes.io/instance-type",
    ),
];

pub(super) fn resource() -> Resource {
    Resource::new("v1", "PersistentVolume", "persistentvolumes", Volume)
        .cluster_scoped()
        .short_names(&["pv"])
        .properties(&[Property::ReturnsDeleted])
        .status(VolumeStatus, &["spec"])
        .columns([
            Column::name(),
            Column::new("Capacity", "The size of the volume.", |volume| {
                volume
                    .at("spec.capacity")
                    .key("storage")
                    .quantity()
                    .to_string()
            }),
            Column::new("Access Modes", "How the volume can be mounted.", |volume| {
                access_modes(volume.get("spec"))
            }),
            Column::text(
                "Reclaim Policy",
                "What happens once it is released.",
                "spec.persistentVolumeReclaimPolicy",
                "",
            ),
            Column::new("Status", "The phase of the volume.", super::phase),
            Column::new(
                "Claim",
                "The claim that it is bound to.",
                |volume| match volume.at("spec.claimRef") {
                    claim if claim.is_set() => format!(
                        "{}/{}",
                        claim.get("namespace").str(),
                        claim.get("name").str()
                    ),
                    _ => String::new(),
                },
            ),
            Column::new("StorageClass", "The class that it belongs to.", class_of),
            Column::text(
                "VolumeAttributesClass",
                "The attributes that it has.",
                "spec.volumeAttributesClassName",
                "<unset>",
            ),
            Column::text("Reason", "Why it is in this phase.", "status.reason", ""),
            Column::age(),
            Column::text(
                "VolumeMode",
                "A file system or a block device.",
                "spec.volumeMode",
                "<unset>",
            )
            .wide(),
        ])
}

struct Volume;

impl Strategy for Volume {
    fn prepare_create(&self, new: &mut Editor, context: &Context) {
        new.set(
            "status",
            json!({"phase": "Pending", "lastPhaseTransitionTime": time::format(context.now)}),
        );
        super::drop_attributes_class(new, None, context.release);
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        super::drop_attributes_class(new, Some(old), context.release);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let spec = new.get("spec");
        validate_spec(spec, new.at("metadata.name").str(), context.release);
        validate_attributes_class(spec);

        let capacity = spec.get("capacity");
        capacity.require();
        if capacity.len() != 1 || !capacity.key("storage").is_set() {
            capacity.unsupported(&["storage"]);
        }
        capacity
            .entries()
            .for_each(|(_, amount)| validate_positive(amount));

        spec.get("persistentVolumeReclaimPolicy")
            .one_of(&["Delete", "Recycle", "Retain"]);
        spec.get("storageClassName")
            .check_if_given(names::dns_subdomain);
        spec.get("volumeMode")
            .one_of_if_set(&["Block", "Filesystem"]);

        let affinity = spec.get("nodeAffinity");
        if affinity.is_set() && affinity.get("required").require() {
            validate_node_selector(affinity.get("required"));
        }

        validate_mount_options(new);
        if let Some(old) = old {
            validate_update(spec, old.get("spec"));
            super::validate_attributes_class_kept(new, old, context.release);
        }
    }

    fn warnings(&self, new: Cursor, _: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        let spec = new.get("spec");
        class_annotation_warning(new, warnings);

        let options = new.at("metadata.annotations").key(MOUNT_OPTIONS);
        if options.is_set() {
            warnings.push(format!(
                "{}: deprecated since v1.31; use \"mountOptions\" attribute instead",
                options.path()
            ));
        }

        if spec.get("persistentVolumeReclaimPolicy").str() == "Recycle" {
            warnings.push(
                "spec.persistentVolumeReclaimPolicy: Recycle is deprecated; use dynamic provisioning instead".into(),
            );
        }

        spec.at("nodeAffinity.required.nodeSelectorTerms")
            .items()
            .for_each(|term| node_term_warnings(term, warnings));
        // Kubernetes mentions these two only for pods.
        if !spec.get("flocker").is_set() && !spec.get("quobyte").is_set() {
            source::deprecation_warnings(spec, warnings);
        }
    }
}

/// What holds for the spec of a volume of this name, and for one inside a VolumeAttachment.
pub(super) fn validate_spec(spec: Cursor, name: &str, release: Release) {
    validate_access_modes(spec.get("accessModes"));

    // Kubernetes lets `flexVolume` stand beside a source that comes before it.
    let is_beside = spec.get("flexVolume").is_set()
        && SOURCES.iter().find(|field| spec.get(field).is_set()) != Some(&"flexVolume");
    if is_beside {
        source::validate("flexVolume", spec.get("flexVolume"));
    }
    let exclusive: Vec<_> = SOURCES
        .iter()
        .copied()
        .filter(|field| !is_beside || *field != "flexVolume")
        .collect();
    if let Some((field, source)) = source::choose(spec, &exclusive) {
        validate_source(field, source, name, release);
        if field == "local" && !spec.get("nodeAffinity").is_set() {
            spec.get("nodeAffinity")
                .required("Local volume requires node affinity");
        }
    }

    let host_path = spec.at("hostPath.path").str();
    let is_root = host_path.starts_with('/')
        && host_path
            .split('/')
            .all(|part| matches!(part, "" | "." | ".."));
    if is_root && spec.get("persistentVolumeReclaimPolicy").str() == "Recycle" {
        spec.get("persistentVolumeReclaimPolicy")
            .forbidden("may not be 'recycle' for a hostPath mount of '/'");
    }
}

fn validate_attributes_class(spec: Cursor) {
    let attributes = spec.get("volumeAttributesClassName");
    if attributes.is_set() {
        attributes.require_valid(names::dns_subdomain);
        if !spec.get("csi").is_set() {
            spec.get("csi")
                .required("has to be specified when using volumeAttributesClassName");
        }
    }
}

fn validate_source(field: &str, source: Cursor, volume: &str, release: Release) {
    source::validate(field, source);
    let require_secret = |secret: Cursor| {
        ["name", "namespace"]
            .iter()
            .for_each(|part| _ = secret.get(part).require())
    };

    match field {
        "azureFile" if source.get("secretNamespace").is_set() => {
            _ = source.get("secretNamespace").require()
        }
        "glusterfs" if source.get("endpointsNamespace").is_set() => {
            _ = source.get("endpointsNamespace").check(names::dns_label)
        }
        "cinder" | "storageos" if source.get("secretRef").is_set() => {
            require_secret(source.get("secretRef"))
        }
        "iscsi" => {
            source::validate_iscsi_name(source, volume, source.child("targetportal"));
            if source.get("secretRef").is_set() {
                source.at("secretRef.name").require();
            }
        }
        "local" => _ = source.get("path").require_valid(paths::no_backsteps),
        "csi" => {
            source::validate_driver_name(source.get("driver"), release);
            source.get("volumeHandle").require();
            let secrets = [
                "controllerPublishSecretRef",
                "controllerExpandSecretRef",
                "nodePublishSecretRef",
                "nodeExpandSecretRef",
            ];
            for secret in secrets
                .map(|field| source.get(field))
                .into_iter()
                .filter(|secret| secret.is_set())
            {
                secret.get("name").require_valid(names::dns_subdomain);
                secret.get("namespace").require_valid(names::dns_label);
            }
        }
        _ => {}
    }
}

/// The annotation that came before `mountOptions` is refused for sources that never honoured it.
fn validate_mount_options(volume: Cursor) {
    const HONOURED_BY: [&str; 13] = [
        "gcePersistentDisk",
        "awsElasticBlockStore",
        "glusterfs",
        "nfs",
        "rbd",
        "quobyte",
        "iscsi",
        "cinder",
        "cephfs",
        "azureFile",
        "vsphereVolume",
        "azureDisk",
        "photonPersistentDisk",
    ];
    let annotations = volume.at("metadata.annotations");
    if annotations.key(MOUNT_OPTIONS).is_set()
        && !HONOURED_BY
            .iter()
            .any(|field| volume.get("spec").get(field).is_set())
    {
        annotations
            .child(MOUNT_OPTIONS)
            .forbidden("may not specify mount options for this volume type");
    }
}

fn validate_update(spec: Cursor, old: Cursor) {
    // The secret for expansion may be added to a volume that was made without one.
    let may_change = |field| {
        field == "controllerExpandSecretRef" && !old.at("csi.controllerExpandSecretRef").is_set()
    };
    let is_kept = |field: &'static str| match (spec.get(field), old.get(field)) {
        (new, old) if field == "csi" && new.is_set() && old.is_set() => new
            .keys()
            .chain(old.keys())
            .all(|field| new.same_field(old, field) || may_change(field)),
        (new, old) => new.same(old),
    };

    if !SOURCES.iter().copied().all(is_kept) {
        spec.child("persistentvolumesource")
            .forbidden("spec.persistentvolumesource is immutable after creation");
    }

    spec.get("volumeMode")
        .rooted("volumeMode")
        .immutable(old.get("volumeMode"));
    if old.get("nodeAffinity").is_set()
        && !is_same_affinity(spec.get("nodeAffinity"), old.get("nodeAffinity"))
    {
        spec.get("nodeAffinity")
            .rooted("nodeAffinity")
            .invalid("field is immutable, except for updating from beta label to GA");
    }
    if old.get("volumeAttributesClassName").is_set()
        && !spec.get("volumeAttributesClassName").is_set()
    {
        spec.get("volumeAttributesClassName")
            .forbidden("update from non-nil value to nil is forbidden");
    }
}

fn is_same_affinity(new: Cursor, old: Cursor) -> bool {
    fn pairwise(new: Cursor, old: Cursor, same: impl Fn(Cursor, Cursor) -> bool) -> bool {
        new.len() == old.len()
            && new
                .items()
                .zip(old.items())
                .all(|(new, old)| same(new, old))
    }

    let same_expression = |new: Cursor, old: Cursor| {
        let old_key = old.get("key").str();
        let key = new.get("key").str();
        let successor = RENAMED_LABELS
            .iter()
            .find(|(beta, _)| *beta == old_key)
            .map_or("", |(_, successor)| successor);
        (key == old_key || key == successor)
            && new.same_field(old, "operator")
            && new.same_field(old, "values")
    };

    pairwise(
        new.at("required.nodeSelectorTerms"),
        old.at("required.nodeSelectorTerms"),
        |new, old| {
            new.same_field(old, "matchFields")
                && pairwise(
                    new.get("matchExpressions"),
                    old.get("matchExpressions"),
                    same_expression,
                )
        },
    )
}

struct VolumeStatus;

impl Strategy for VolumeStatus {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        const TIME: &str = "status.lastPhaseTransitionTime";
        let is_given = new.at(TIME).is_set();
        if !new.at("status.phase").same(old.at("status.phase")) {
            if !is_given || new.at(TIME).same(old.at(TIME)) {
                new.set(TIME, time::format(context.now));
            }
        } else if !is_given {
            new.copy(TIME, old);
        }
    }
}
