//! Decides a claim's next step towards a volume.

use std::hash::BuildHasher;
use std::sync::Arc;

use serde_json::json;
use skiff_rules::volumes::Mismatch;
use skiff_runtime::{Event, Text};

use super::{Decision, Step};
use crate::model::storage_annotations::{
    BETA_PROVISIONER, BIND_COMPLETED, BOUND_BY_CONTROLLER, PROVISIONER,
};
use crate::model::{Claim, ClaimReference, Class, Volume};

/// What a claim without a volume can turn to.
#[derive(Default)]
pub(super) struct Candidates {
    /// Those that name it, and the free ones of its class.
    pub(super) volumes: Vec<Arc<Volume>>,
    pub(super) class: Option<Arc<Class>>,
    pub(super) default_class: Option<Text>,
    /// The unscheduled pods that use it.
    pub(super) waiting_pods: Vec<Text>,
}

impl Candidates {
    fn waits_for_consumer(&self) -> bool {
        self.class
            .as_ref()
            .is_some_and(|class| class.waits_for_consumer())
    }
}

/// For a claim that names no volume.
pub(super) fn sync_unbound_claim(claim: &Claim, candidates: &Candidates) -> Decision {
    if claim.metadata.annotations.bind_completed.is_some() {
        return mark_lost(
            claim,
            "ClaimLost",
            "Bound claim has lost reference to PersistentVolume. Data on the volume is lost!",
        );
    }
    if let Some(volume) = best_volume(claim, candidates) {
        return (bind(claim, volume), None);
    }

    // A default class that appears later still applies to a claim that names none.
    if let (None, Some(default)) = (claim.class(), &candidates.default_class) {
        return (
            Step::PatchClaim(json!({"spec": {"storageClassName": default}})),
            None,
        );
    }

    provision(claim, candidates)
}

/// Hands the claim to its class's provisioner, or says what it waits for.
fn provision(claim: &Claim, candidates: &Candidates) -> Decision {
    let waits = candidates.waits_for_consumer();
    let event = match (&candidates.class, claim.class_name()) {
        (Some(_), _) if waits && claim.metadata.annotations.selected_node.is_none() => {
            match &candidates.waiting_pods[..] {
                [] => Event::normal(
                    "WaitForFirstConsumer",
                    "waiting for first consumer to be created before binding",
                ),
                [pod] => Event::normal(
                    "WaitForPodScheduled",
                    format!("waiting for pod {pod} to be scheduled"),
                ),
                pods => Event::normal(
                    "WaitForPodScheduled",
                    format!("waiting for pods {} to be scheduled", pods.join(",")),
                ),
            }
        }

        (Some(class), _) if class.provisioner.starts_with("kubernetes.io/") => Event::warning(
            "ProvisioningFailed",
            format!("no volume plugin matched name: {}", class.provisioner),
        ),
        (Some(class), _)
            if claim.metadata.annotations.provisioner.as_ref() != Some(&class.provisioner) =>
        {
            let annotations =
                json!({PROVISIONER: class.provisioner, BETA_PROVISIONER: class.provisioner});
            let message = format!(
                "Waiting for a volume to be created by the external provisioner '{}', or by hand",
                class.provisioner
            );
            return (
                Step::PatchClaim(json!({"metadata": {"annotations": annotations}})),
                Some(Event::normal("ExternalProvisioning", message)),
            );
        }
        (Some(_), _) => return (Step::Wait, None),

        (None, name) if name.is_empty() => Event::normal(
            "FailedBinding",
            "no persistent volumes available for this claim and no storage class is set",
        ),
        (None, name) => Event::warning(
            "ProvisioningFailed",
            format!("storageclass.storage.k8s.io {name:?} not found"),
        ),
    };
    (Step::Wait, Some(event))
}

/// The volume that is reserved for the claim, or else the free one that wastes least.
fn best_volume<'a>(claim: &Claim, candidates: &'a Candidates) -> Option<&'a Arc<Volume>> {
    // Under `WaitForFirstConsumer` the scheduler chooses, and reserves its choice.
    let waits = candidates.waits_for_consumer();
    let reserved = candidates
        .volumes
        .iter()
        .find(|volume| is_reserved_and_suits(claim, volume));

    let free = candidates.volumes.iter().filter(|volume| {
        let is_selected =
            claim.spec.selector.0.is_none() || claim.spec.selector.matches(&volume.metadata.labels);
        !waits
            && volume.claim().is_none()
            && &*volume.status.phase == "Available"
            && is_selected
            && mismatch(claim, volume).is_none()
    });

    // Among equals each claim prefers another, so that claims made together do not all race for one
    // volume.
    let tiebreak = |volume: &Volume| {
        foldhash::fast::FixedState::default().hash_one((&claim.metadata.uid, &volume.metadata.name))
    };
    let best = || {
        free.min_by_key(|volume| {
            (
                volume.spec.access_modes.len(),
                volume.spec.capacity.bytes(),
                tiebreak(volume),
            )
        })
    };
    reserved.or_else(best)
}

/// For a claim that names a volume.
pub(super) fn sync_bound_claim(claim: &Claim, volume: Option<&Volume>) -> Decision {
    let was_bound = claim.metadata.annotations.bind_completed.is_some();
    let name = &claim.spec.volume_name;
    let refuse = |reason, message: String| (Step::Wait, Some(Event::warning(reason, message)));
    match volume {
        None if was_bound => mark_lost(
            claim,
            "ClaimLost",
            "Bound claim has lost its PersistentVolume. Data on the volume is lost!",
        ),
        None => (Step::Wait, None),
        Some(volume) if volume.is_for(claim) => (bind(claim, volume), None),
        Some(volume) if volume.claim().is_none() => {
            match mismatch(claim, volume).filter(|_| !was_bound) {
                Some(why) => refuse(
                    "VolumeMismatch",
                    format!("Cannot bind to requested volume {name:?}: {why}"),
                ),
                None => (bind(claim, volume), None),
            }
        }
        Some(_) if was_bound => mark_lost(
            claim,
            "ClaimMisbound",
            "Two claims are bound to the same volume, this one is bound incorrectly",
        ),
        Some(_) => refuse(
            "FailedBinding",
            format!("volume {name:?} already bound to a different claim."),
        ),
    }
}

fn mark_lost(claim: &Claim, reason: &'static str, message: &str) -> Decision {
    if &*claim.status.phase == "Lost" {
        return (Step::Wait, None);
    }

    let status = json!({
        "phase": "Lost",
        "accessModes": null,
        "capacity": null,
        "currentVolumeAttributesClassName": null,
    });

    (
        Step::ClaimStatus(status),
        Some(Event::warning(reason, message)),
    )
}

/// A volume that is reserved for the claim may be of another class.
fn is_reserved_and_suits(claim: &Claim, volume: &Volume) -> bool {
    volume.is_for(claim)
        && claim
            .storage()
            .mismatches(&volume.storage())
            .all(|mismatch| mismatch == Mismatch::Class)
}

fn mismatch(claim: &Claim, volume: &Volume) -> Option<Mismatch> {
    claim.storage().mismatches(&volume.storage()).next()
}

/// The volume is written first: of two claims that want it, one then gets a conflict.
fn bind(claim: &Claim, volume: &Volume) -> Step {
    let Volume {
        metadata,
        spec,
        status,
    } = volume;
    if spec
        .claim_ref
        .as_ref()
        .is_none_or(|reference| reference.uid.is_empty())
    {
        let mut patch = json!({"spec": {"claimRef": ClaimReference::to(claim)}});
        if spec.claim_ref.is_none() {
            patch["metadata"]["annotations"][BOUND_BY_CONTROLLER] = json!("yes");
        }
        return Step::PatchVolume(metadata.name.clone(), patch);
    }

    if claim.spec.volume_name.is_empty() || claim.metadata.annotations.bind_completed.is_none() {
        let mut patch = json!({
            "metadata": {"annotations": {BIND_COMPLETED: "yes"}},
            "spec": {"volumeName": metadata.name},
        });
        if claim.spec.volume_name.is_empty() {
            patch["metadata"]["annotations"][BOUND_BY_CONTROLLER] = json!("yes");
        }
        return Step::PatchClaim(patch);
    }

    match &*claim.status.phase {
        // Whoever sees a bound claim expects a bound volume.
        _ if &*status.phase != "Bound" => Step::Wait,
        "Bound" if claim.status.access_modes == spec.access_modes => Step::Wait,
        "Bound" => Step::ClaimStatus(json!({"accessModes": spec.access_modes})),
        _ => Step::ClaimStatus(json!({
            "phase": "Bound", "accessModes": spec.access_modes, "capacity": spec.capacity,
            "currentVolumeAttributesClassName": volume.attribute_class().map(|class| class.name),
        })),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::fixture;

    fn claim(changes: Value) -> Claim {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}}});
        fixture(
            json!({"metadata": {"name": "data", "uid": "mine"}, "spec": spec}),
            changes,
        )
    }

    fn volume(name: &str, spec: Value) -> Arc<Volume> {
        let base = json!({"metadata": {"name": name}, "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "5Gi"}}, "status": {"phase": "Available"}});
        fixture(base, json!({"spec": spec}))
    }

    fn word((step, event): Decision) -> String {
        match (step, event) {
            (_, Some(event)) => event.reason.into(),
            (Step::PatchVolume(name, _), _) => format!("take {name}"),
            (Step::PatchClaim(patch), _) => patch["spec"].to_string(),
            (step, _) => format!("{step:?}"),
        }
    }

    #[test]
    fn a_claim_takes_the_closest_fit() {
        for (rival, expected) in [
            (json!({"capacity": {"storage": "2Gi"}}), "take rival"),
            (json!({"capacity": {"storage": "1Gi"}}), "take plain"),
            (
                json!({"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce", "ReadOnlyMany"]}),
                "take plain",
            ),
            (
                json!({"capacity": {"storage": "2Gi"}, "volumeMode": "Block"}),
                "take plain",
            ),
            (
                json!({"capacity": {"storage": "2Gi"}, "claimRef": {"name": "data", "uid": "earlier"}}),
                "take plain",
            ),
            (
                json!({"storageClassName": "other", "claimRef": {"name": "data"}}),
                "take rival",
            ),
            (
                json!({"claimRef": {"name": "data", "uid": "mine"}}),
                r#"{"volumeName":"rival"}"#,
            ),
        ] {
            let candidates = Candidates {
                volumes: vec![volume("plain", json!({})), volume("rival", rival.clone())],
                ..Candidates::default()
            };
            assert_eq!(
                word(sync_unbound_claim(&claim(json!({})), &candidates)),
                expected,
                "{rival}"
            );
        }
    }

    #[test]
    fn a_claim_without_a_fit_says_what_it_waits_for() {
        let late = json!({"volumeBindingMode": "WaitForFirstConsumer"});
        let placed = json!({"volume.kubernetes.io/selected-node": "n"});
        for (name, annotations, class, expected) in [
            (None, json!({}), None, r#"{"storageClassName":"standard"}"#),
            (Some(""), json!({}), None, "FailedBinding"),
            (Some("fast"), json!({}), None, "ProvisioningFailed"),
            (
                Some("fast"),
                json!({}),
                Some(json!({})),
                "ExternalProvisioning",
            ),
            (
                Some("fast"),
                json!({PROVISIONER: "disk"}),
                Some(json!({})),
                "Wait",
            ),
            (
                Some("fast"),
                json!({}),
                Some(late.clone()),
                "WaitForFirstConsumer",
            ),
            (Some("fast"), placed, Some(late), "ExternalProvisioning"),
        ] {
            let class = class.map(|class| fixture(json!({"provisioner": "disk"}), class));
            let candidates = Candidates {
                class,
                default_class: Some("standard".into()),
                ..Candidates::default()
            };

            assert_eq!(
                word(sync_unbound_claim(
                    &claim(
                        json!({"metadata": {"annotations": annotations}, "spec": {"storageClassName": name}})
                    ),
                    &candidates
                )),
                expected
            );
        }
    }

    #[test]
    fn a_named_volume_is_checked_and_can_be_lost() {
        let bound = json!({"metadata": {"annotations": {BIND_COMPLETED: "yes"}}});
        let taken = json!({"claimRef": {"name": "other"}});
        for (changes, spec, expected) in [
            (json!({}), None, "Wait"),
            (json!({}), Some(json!({})), "take v"),
            (
                json!({}),
                Some(json!({"storageClassName": "other"})),
                "VolumeMismatch",
            ),
            (json!({}), Some(taken.clone()), "FailedBinding"),
            (bound.clone(), Some(taken), "ClaimMisbound"),
            (bound, None, "ClaimLost"),
        ] {
            assert_eq!(
                word(sync_bound_claim(
                    &claim(changes),
                    spec.map(|spec| volume("v", spec)).as_deref()
                )),
                expected
            );
        }
    }
}
