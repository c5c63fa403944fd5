//! The pod fields that need a gate, and those whose dropping takes more than clearing them.

use std::collections::HashSet;

use skiff_release::Gate::{self, *};
use skiff_release::Release;

use super::common::{Allowances, CONTAINER_LISTS, containers, is_sidecar};
use super::restart;
use crate::engine::gated::GatedField;
use crate::{Cursor, Editor};

const CONTAINER: &str = "core.v1.Container";
const EPHEMERAL: &str = "core.v1.EphemeralContainer";
const NONE: &[Gate] = &[];

pub(super) const GATED: &[GatedField] = &[
    GatedField(
        "core.v1.ContainerStatus",
        "allocatedResources",
        &[InPlacePodVerticalScaling],
    ),
    GatedField("core.v1.PodSpec", "hostUsers", &[UserNamespacesSupport]),
    GatedField(
        "core.v1.PodStatus",
        "nodeAllocatableResourceClaimStatuses",
        &[DRANodeAllocatableResources],
    ),
    GatedField(
        "core.v1.TopologySpreadConstraint",
        "matchLabelKeys",
        &[MatchLabelKeysInPodTopologySpread],
    ),
    GatedField(
        "core.v1.VolumeMountStatus",
        "volumeStatus",
        &[ImageVolumeWithDigest],
    ),
    GatedField(
        "core.v1.VolumeProjection",
        "podCertificate",
        &[PodCertificateRequest],
    ),
    // Never dropped.
    GatedField("core.v1.ContainerStatus", "stopSignal", NONE),
    GatedField("core.v1.PodStatus", "resize", NONE),
    // Left to `drop_disabled_fields`.
    GatedField(CONTAINER, "restartPolicyRules", NONE),
    GatedField(EPHEMERAL, "restartPolicyRules", NONE),
    GatedField("core.v1.Lifecycle", "stopSignal", NONE),
    GatedField("core.v1.Volume", "image", NONE),
];

/// A feature that the old spec already uses is kept.
pub(crate) fn drop_disabled_fields(spec: &mut Editor, old_spec: Option<Cursor>, release: Release) {
    let allowances = Allowances { release, old_spec };
    let is_unwanted = |spec: &Editor, gate, uses: fn(Cursor) -> bool| {
        !release.on(gate) && uses(spec.view()) && !allowances.was_used(uses)
    };

    if is_unwanted(spec, ContainerRestartRules, restart::uses_own_policy) {
        edit_containers(spec, drop_restart_rules);
    }
    if is_unwanted(spec, ContainerStopSignals, uses_stop_signal) {
        edit_containers(spec, drop_stop_signal);
    }
    if is_unwanted(spec, ProcMountType, uses_proc_mount) {
        edit_containers(spec, reset_proc_mount);
    }
    if is_unwanted(spec, ImageVolume, uses_image_volume) {
        drop_image_volumes(spec);
    }
}

/// `edit` is also told the list that the container is in.
fn edit_containers(spec: &mut Editor, edit: fn(&mut Editor, &str)) {
    for list in CONTAINER_LISTS {
        spec.items(list)
            .for_each(|mut container| edit(&mut container, list));
    }
}

fn drop_restart_rules(container: &mut Editor, list: &str) {
    container.clear("restartPolicyRules");
    if list != "initContainers" || !is_sidecar(container.view()) {
        container.clear("restartPolicy");
    }
}

fn uses_stop_signal(spec: Cursor) -> bool {
    containers(spec).any(|container| container.at("lifecycle.stopSignal").is_set())
}

fn drop_stop_signal(container: &mut Editor, _: &str) {
    if container.at("lifecycle").keys().eq(["stopSignal"]) {
        container.clear("lifecycle");
    }
    container.clear("lifecycle.stopSignal");
}

const PROC_MOUNT: &str = "securityContext.procMount";

fn uses_proc_mount(spec: Cursor) -> bool {
    let mut mounts = containers(spec).filter_map(|container| container.at(PROC_MOUNT).opt_str());
    mounts.any(|mount| mount != "Default")
}

fn reset_proc_mount(container: &mut Editor, _: &str) {
    if container.at(PROC_MOUNT).is_set() {
        container.set(PROC_MOUNT, "Default");
    }
}

fn uses_image_volume(spec: Cursor) -> bool {
    spec.get("volumes")
        .items()
        .any(|volume| volume.get("image").is_set())
}

/// The whole volume goes, and its mounts with it.
fn drop_image_volumes(spec: &mut Editor) {
    let images = spec
        .at("volumes")
        .items()
        .filter(|volume| volume.get("image").is_set());
    let names: HashSet<_> = images
        .map(|volume| volume.get("name").str().to_owned())
        .collect();

    retain(spec, "volumes", |volume| !volume.get("image").is_set());
    for list in CONTAINER_LISTS {
        for mut container in spec.items(list) {
            retain(&mut container, "volumeMounts", |mount| {
                !names.contains(mount.get("name").str())
            });
        }
    }
}

fn retain(owner: &mut Editor, list: &'static str, keep: impl Fn(&Cursor) -> bool) {
    let kept: Vec<_> = owner
        .at(list)
        .items()
        .filter(keep)
        .map(|item| item.value().clone())
        .collect();
    owner.set(list, kept);
}
