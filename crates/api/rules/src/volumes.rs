//! Whether a PersistentVolumeClaim can be bound to a PersistentVolume.

/// What a claim asks for, or what a volume offers. `M` is whatever the caller keeps an access mode
/// in.
pub struct Storage<'a, M> {
    /// The beta annotation if there is one, else `storageClassName`.
    pub class: &'a str,
    /// `volumeAttributesClassName`, or empty.
    pub attributes_class: &'a str,
    /// An empty mode stands for `Filesystem`.
    pub volume_mode: &'a str,
    /// `accessModes`.
    pub access_modes: &'a [M],
    /// The claim's request, or the volume's capacity.
    pub bytes: i64,
    /// Whether the object has a `deletionTimestamp`.
    pub is_deleting: bool,
}

/// A reason why a volume does not suit a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Mismatch {
    #[error("the volume is marked for deletion")]
    Deleting,
    #[error("requested PV is too small")]
    TooSmall,
    #[error("volumeAttributesClassName does not match")]
    AttributesClass,
    #[error("incompatible volumeMode")]
    VolumeMode,
    #[error("incompatible accessMode")]
    AccessMode,
    #[error("storageClassName does not match")]
    Class,
}

impl<M: PartialEq> Storage<'_, M> {
    /// Every reason why `volume` does not suit this claim.
    ///
    /// Less is asked of a volume that [is reserved](ClaimRef::refers_to) for the claim: the volume
    /// binder overlooks its class, and the scheduler its access modes. A free volume must also be
    /// `Available` and match the claim's selector.
    pub fn mismatches(&self, volume: &Self) -> impl Iterator<Item = Mismatch> + use<M> {
        let is_block = |storage: &Self| storage.volume_mode == "Block";
        let checks = [
            (Mismatch::Deleting, volume.is_deleting),
            (Mismatch::TooSmall, volume.bytes < self.bytes),
            (
                Mismatch::AttributesClass,
                volume.attributes_class != self.attributes_class,
            ),
            (Mismatch::VolumeMode, is_block(volume) != is_block(self)),
            (
                Mismatch::AccessMode,
                self.missing_access_mode(volume).is_some(),
            ),
            (Mismatch::Class, volume.class != self.class),
        ];

        checks
            .into_iter()
            .filter_map(|(mismatch, holds)| holds.then_some(mismatch))
    }

    /// The first access mode of this claim that `volume` lacks.
    pub fn missing_access_mode(&self, volume: &Self) -> Option<&M> {
        self.access_modes
            .iter()
            .find(|mode| !volume.access_modes.contains(mode))
    }
}

/// A volume's `claimRef`.
#[allow(missing_docs)]
pub struct ClaimRef<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// Empty while the volume is only reserved for whichever claim has that name.
    pub uid: &'a str,
}

impl ClaimRef<'_> {
    /// Whether the volume is bound to, or reserved for, this very claim.
    pub fn refers_to(&self, namespace: &str, name: &str, uid: &str) -> bool {
        self.namespace == namespace && self.name == name && (self.uid.is_empty() || self.uid == uid)
    }
}

/// The name of the claim that is made for a pod's generic ephemeral volume.
pub fn ephemeral_claim_name(pod: &str, volume: &str) -> String {
    format!("{pod}-{volume}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLAIM: Storage<&str> = Storage {
        class: "fast",
        attributes_class: "",
        volume_mode: "Filesystem",
        access_modes: &["ReadWriteOnce"],
        bytes: 10,
        is_deleting: false,
    };

    #[test]
    fn a_volume_must_offer_at_least_what_the_claim_asks_for() {
        for (volume, expected) in [
            (CLAIM, None),
            (
                Storage {
                    bytes: 11,
                    volume_mode: "",
                    ..CLAIM
                },
                None,
            ),
            (
                Storage {
                    access_modes: &["ReadOnlyMany", "ReadWriteOnce"],
                    ..CLAIM
                },
                None,
            ),
            (
                Storage {
                    is_deleting: true,
                    ..CLAIM
                },
                Some(Mismatch::Deleting),
            ),
            (Storage { bytes: 9, ..CLAIM }, Some(Mismatch::TooSmall)),
            (
                Storage {
                    attributes_class: "gold",
                    ..CLAIM
                },
                Some(Mismatch::AttributesClass),
            ),
            (
                Storage {
                    volume_mode: "Block",
                    ..CLAIM
                },
                Some(Mismatch::VolumeMode),
            ),
            (
                Storage {
                    access_modes: &["ReadWriteMany"],
                    ..CLAIM
                },
                Some(Mismatch::AccessMode),
            ),
            (Storage { class: "", ..CLAIM }, Some(Mismatch::Class)),
        ] {
            assert_eq!(
                Vec::from_iter(CLAIM.mismatches(&volume)),
                Vec::from_iter(expected)
            );
        }
    }

    #[test]
    fn a_reference_without_a_uid_is_for_any_claim_of_that_name() {
        for (namespace, uid, expected) in [
            ("a", "", true),
            ("a", "1", true),
            ("a", "2", false),
            ("b", "", false),
        ] {
            let reference = ClaimRef {
                namespace,
                name: "data",
                uid,
            };
            assert_eq!(
                reference.refers_to("a", "data", "1"),
                expected,
                "{namespace} {uid}"
            );
        }
    }
}
