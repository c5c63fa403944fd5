//! Volumes, their claims and classes, and what CSI drivers publish.

mod attachment;
mod changes;
mod claim;
mod class;
mod csi;
pub(crate) mod paths;
#[cfg(test)]
mod release_tests;
pub(crate) mod source;
#[cfg(test)]
mod tests;
mod volume;

pub(crate) use self::claim::{claim_spec_warnings, validate_claim_spec};
use skiff_release::{Gate, Release};

use crate::engine::column::join;
use crate::engine::gated::{GatedField, drop_unless_used};
use crate::{Cursor, Editor, Family};

pub(crate) const FAMILY: Family = Family {
    resources: |release| {
        vec![
            volume::resource(),
            claim::resource(),
            class::storage_classes(),
            class::attributes_classes("storage.k8s.io/v1"),
            class::attributes_classes("storage.k8s.io/v1beta1"),
            class::attributes_classes("storage.k8s.io/v1alpha1"),
            attachment::resource(),
            csi::drivers(),
            csi::nodes(release),
            csi::capacities(),
        ]
    },
    defaults: &[
        volume::DEFAULTS,
        claim::DEFAULTS,
        class::DEFAULTS,
        csi::DEFAULTS,
    ],
    gated: &[
        // Dropped from volumes and claims themselves, but not from the templates of either.
        GatedField(
            "core.v1.PersistentVolumeSpec",
            "volumeAttributesClassName",
            &[],
        ),
        GatedField(
            "core.v1.PersistentVolumeClaimSpec",
            "volumeAttributesClassName",
            &[],
        ),
        GatedField(
            "core.v1.PersistentVolumeClaimStatus",
            "currentVolumeAttributesClassName",
            &[],
        ),
        GatedField(
            "core.v1.PersistentVolumeClaimStatus",
            "modifyVolumeStatus",
            &[],
        ),
        GatedField("core.v1.PersistentVolumeClaimStatus", "healthStatus", &[]),
        // The whole reference goes with it.
        GatedField("core.v1.TypedObjectReference", "namespace", &[]),
    ],
};

/// The older form of `spec.storageClassName`, which wins over it.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const MAX_MAP_BYTES: usize = 256 * 1024;
const ACCESS_MODES: [(&str, &str); 4] = [
    ("ReadWriteOnce", "RWO"),
    ("ReadOnlyMany", "ROX"),
    ("ReadWriteMany", "RWX"),
    ("ReadWriteOncePod", "RWOP"),
];

fn validate_access_modes(modes: Cursor) {
    let known = ACCESS_MODES.map(|(mode, _)| mode);
    if !modes.is_set() {
        modes.required("at least 1 access mode is required");
    }
    modes
        .items()
        .for_each(|mode| _ = mode.placed(modes).one_of(&known));

    // ReadWriteOncePod is the last of the known modes.
    let mut given = known
        .iter()
        .filter(|known| modes.strings().any(|mode| mode == **known));
    if given.next_back() == Some(&"ReadWriteOncePod") && given.next().is_some() {
        modes.forbidden("may not use ReadWriteOncePod with other access modes");
    }
}

const ATTRIBUTES_CLASS: &str = "spec.volumeAttributesClassName";

/// For a volume or a claim.
fn drop_attributes_class(new: &mut Editor, old: Option<Cursor>, release: Release) {
    if !release.on(Gate::VolumeAttributesClass) {
        drop_unless_used(new, old, ATTRIBUTES_CLASS);
    }
}

/// Without the gate, the class that a volume or a claim has cannot change.
fn validate_attributes_class_kept(new: Cursor, old: Cursor, release: Release) {
    let class = new.at(ATTRIBUTES_CLASS);
    if !release.on(Gate::VolumeAttributesClass) && !class.same(old.at(ATTRIBUTES_CLASS)) {
        class.forbidden(
            "update is forbidden when the VolumeAttributesClass feature gate is disabled",
        );
    }
}

fn validate_positive(amount: Cursor) {
    if amount.quantity().sign() <= 0 {
        amount.invalid("must be greater than zero");
    }
}

/// The size of a map of strings.
fn bytes(map: Cursor) -> usize {
    map.entries()
        .map(|(key, value)| key.len() + value.len())
        .sum()
}

fn class_annotation_warning(object: Cursor, warnings: &mut Vec<String>) {
    let annotation = object.at("metadata.annotations").key(CLASS_ANNOTATION);
    if annotation.is_set() {
        warnings.push(format!(
            "{}: deprecated since v1.8; use \"storageClassName\" attribute instead",
            annotation.path()
        ));
    }
}

/// The cell for the `accessModes` of `owner`.
fn access_modes(owner: Cursor) -> String {
    let given = ACCESS_MODES
        .iter()
        .filter(|(name, _)| owner.get("accessModes").strings().any(|mode| mode == *name));
    join(given.map(|(_, short)| short), ",")
}

fn class_of(object: Cursor) -> String {
    let annotation = object.at("metadata.annotations").key(CLASS_ANNOTATION);
    if annotation.is_set() {
        annotation
    } else {
        object.at("spec.storageClassName")
    }
    .str()
    .into()
}

fn phase(object: Cursor) -> String {
    if object.at("metadata.deletionTimestamp").is_set() {
        "Terminating"
    } else {
        object.at("status.phase").str()
    }
    .into()
}
