//! Volumes, their claims and classes, and what CSI drivers publish.

mod attachment;
mod claim;
mod class;
mod csi;
pub(crate) mod paths;
pub(crate) mod source;
#[cfg(test)]
mod tests;
mod volume;

pub(crate) use self::claim::{claim_spec_warnings, validate_claim_spec};
use crate::engine::column::join;
use crate::{Cursor, Family};

pub(crate) const FAMILY: Family = Family {
    resources: |_| {
        vec![
            volume::resource(),
            claim::resource(),
            class::storage_classes(),
            class::attributes_classes(),
            attachment::resource(),
            csi::drivers(),
            csi::nodes(),
            csi::capacities(),
        ]
    },
    defaults: &[
        volume::DEFAULTS,
        claim::DEFAULTS,
        class::DEFAULTS,
        csi::DEFAULTS,
    ],
    gated: &[],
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
