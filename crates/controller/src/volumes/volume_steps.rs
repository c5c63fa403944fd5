//! Decides a volume's phase, and what becomes of it once its claim is gone.

use serde_json::json;
use skiff_runtime::Event;

use super::{Decision, Step};
use crate::model::storage_annotations::BOUND_BY_CONTROLLER;
use crate::model::{Claim, Volume};

/// `claim` is the very one that the volume is bound to, if that exists.
pub(super) fn decide(volume: &Volume, claim: Option<&Claim>) -> Decision {
    let Volume {
        metadata,
        spec,
        status,
    } = volume;
    let annotations = &volume.metadata.annotations;

    let enter = |phase: &str| {
        if *status.phase == *phase {
            return (Step::Wait, None);
        }
        (
            Step::VolumeStatus(json!({"phase": phase, "message": null})),
            None,
        )
    };
    if spec
        .claim_ref
        .as_ref()
        .is_none_or(|reference| reference.uid.is_empty())
    {
        return enter("Available");
    }

    match claim.map(|claim| &claim.spec.volume_name) {
        Some(name) if name.is_empty() => (Step::Wait, None),
        Some(name) if *name == metadata.name => enter("Bound"),
        // Its claim has found another volume.
        Some(_) if annotations.provisioned_by.is_none() || &*spec.reclaim_policy != "Delete" => {
            let patch = match annotations.bound_by_controller {
                Some(_) => {
                    json!({
                        "metadata": {"annotations": {BOUND_BY_CONTROLLER: null}},
                        "spec": {"claimRef": null},
                    })
                }
                None => json!({"spec": {"claimRef": {"uid": null}}}),
            };
            (Step::PatchVolume(metadata.name.clone(), patch), None)
        }
        _ => match &*status.phase {
            "Released" if !metadata.is_deleting() => reclaim(volume),
            "Failed" => (Step::Wait, None),
            _ => enter("Released"),
        },
    }
}

fn reclaim(Volume { metadata, spec, .. }: &Volume) -> Decision {
    let fail = |reason, message: &str| {
        (
            Step::VolumeStatus(json!({"phase": "Failed", "message": message})),
            Some(Event::warning(reason, message)),
        )
    };

    let has_provisioner = metadata
        .annotations
        .provisioned_by
        .as_ref()
        .is_some_and(|name| !name.starts_with("kubernetes.io/"));
    match &*spec.reclaim_policy {
        "Delete" if has_provisioner || spec.csi.is_some() => (Step::Wait, None),
        "Delete"
            if spec
                .host_path
                .as_ref()
                .is_some_and(|it| it.path.starts_with("/tmp/")) =>
        {
            (Step::DeleteVolume, None)
        }
        "Delete" => fail("VolumeFailedDelete", "no deletable volume plugin matched"),
        "Recycle" => fail(
            "VolumeFailedRecycle",
            "No recycler plugin found for the volume!",
        ),
        _ => (Step::Wait, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn a_volume_follows_its_claim() {
        let deleted = |source: &str, path| json!({"persistentVolumeReclaimPolicy": "Delete", source: {"path": path}});
        for (spec, phase, claimed, expected) in [
            (json!({"claimRef": null}), "Released", None, "Available"),
            (
                json!({"claimRef": {"uid": ""}}),
                "Pending",
                None,
                "Available",
            ),
            (json!({}), "Available", Some(""), "Wait"),
            (json!({}), "Available", Some("v"), "Bound"),
            (
                json!({}),
                "Available",
                Some("other"),
                r#"{"claimRef":{"uid":null}}"#,
            ),
            (json!({}), "Bound", None, "Released"),
            (json!({}), "Released", None, "Wait"),
            (deleted("csi", ""), "Released", None, "Wait"),
            (
                deleted("hostPath", "/tmp/a"),
                "Released",
                None,
                "DeleteVolume",
            ),
            (deleted("hostPath", "/srv"), "Released", None, "Failed"),
        ] {
            let volume = fixture(
                json!({"metadata": {"name": "v"}, "spec": {"claimRef": {"uid": "c"}}}),
                json!({"spec": spec, "status": {"phase": phase}}),
            );
            let claim =
                claimed.map(|name| fixture(json!({}), json!({"spec": {"volumeName": name}})));
            let word = match decide(&volume, claim.as_ref()).0 {
                Step::VolumeStatus(status) => status["phase"].as_str().unwrap().to_owned(),
                Step::PatchVolume(_, patch) => patch["spec"].to_string(),
                step => format!("{step:?}"),
            };
            assert_eq!(word, expected, "{spec} {phase}");
        }
    }
}
