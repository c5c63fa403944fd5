//! The `resize` subresource, which changes the CPU and memory of a running pod.

use skiff_release::{Gate, Release};

use super::common::{is_sidecar, is_windows};
use super::resources::qos_class;
use super::strategy::{is_static, restore, validate_pod};
use super::update::changed_fields;
use super::{changes, pod_level};
use crate::engine::metadata::validate_name_prefix;
use crate::{Context, Cursor, Editor, Strategy};

const RESIZABLE_LISTS: [&str; 2] = ["spec.containers", "spec.initContainers"];
const RESIZABLE: [&str; 2] = ["cpu", "memory"];
const SIDES: [&str; 2] = ["requests", "limits"];

pub(super) struct Resize;

impl Strategy for Resize {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        // Containers that do not line up are left for validation to refuse.
        if RESIZABLE_LISTS
            .iter()
            .all(|list| new.at(list).len() == old.at(list).len())
        {
            keep_only_resources(new, old, context.release);
        }

        let mut spec = new.ensure("spec");
        pod_level::keep_if_omitted(&mut spec, old.get("spec"), context.release);
        pod_level::default_late(&mut spec, context.release);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let Some(old) = old else { return };
        let release = context.release;
        let spec = new.get("spec");
        let old_spec = old.get("spec");
        let refuse = |pods: &str| {
            new.child("[]")
                .forbidden(format_args!("{pods} cannot be resized"))
        };

        const POD_LEVEL: &str = "pods with pod-level resources";
        let has_pod_level = pod_level::is_given(spec) || pod_level::is_given(old_spec);
        if has_pod_level && !release.has(changes::POD_LEVEL_RESIZE_CHECKED_LATE) {
            return refuse(POD_LEVEL);
        } else if is_static(old) {
            return refuse("static pods");
        } else if is_windows(old_spec) {
            return refuse("windows pods");
        }

        validate_name_prefix(new);
        let is_valid = new.passes(|| validate_pod(new, Some(old), context));
        validate_running_pod(spec, old, release);

        if has_pod_level && !release.on(Gate::InPlacePodLevelResourcesVerticalScaling) {
            return refuse(POD_LEVEL);
        } else if has_pod_level {
            validate_pod_level(spec, old_spec);
        } else if is_valid && !spec.same_field(old_spec, "resources") {
            spec.forbidden("only cpu and memory resources are mutable");
        }

        let is_in_order = spec.passes(|| {
            for list in RESIZABLE_LISTS {
                validate_order(new.at(list), old.at(list));
            }
        });
        if is_in_order {
            validate_containers(spec, old_spec, release);
        }
    }
}

fn keep_only_resources(new: &mut Editor, old: Cursor, release: Release) {
    let pod_level = new.at("spec.resources").value().clone();
    let wanted = RESIZABLE_LISTS.map(|list| new.at(list).value().clone());
    restore(new, old);

    if release.on(Gate::InPlacePodLevelResourcesVerticalScaling) {
        new.set("spec.resources", pod_level);
    }

    for (list, wanted) in RESIZABLE_LISTS.into_iter().zip(wanted) {
        let mut before = old.at(list).items().enumerate();
        if before.any(|(index, old)| *old.get("name").value() != wanted[index]["name"]) {
            new.set(list, wanted);
            continue;
        }

        for (index, mut container) in new.items(list).enumerate() {
            for field in ["resources", "resizePolicy"] {
                container.set(field, wanted[index][field].clone());
            }
        }
    }
}

/// The pod keeps its QoS class, and its node must be one that reports resources.
fn validate_running_pod(spec: Cursor, old: Cursor, release: Release) {
    let class = old.at("status.qosClass").opt_str();
    let old_class = class.unwrap_or_else(|| qos_class(old.get("spec"), release));
    if qos_class(spec, release) != old_class {
        spec.invalid_as(
            old_class,
            "Pod QOS Class may not change as a result of resizing",
        );
    }

    let mut statuses = old.at("status.containerStatuses").items();
    let running = statuses.find(|status| status.at("state.running").is_set());
    if running.is_some_and(|status| !status.get("resources").is_set()) {
        spec.forbidden("Pod running on node without support for resize");
    }
}

fn validate_pod_level(spec: Cursor, old_spec: Cursor) {
    let resources = spec.get("resources");
    let old = old_spec.get("resources");
    if !resources.is_set() {
        return resources.forbidden("pod-level resources cannot be removed");
    }

    validate_none_removed(resources, old, "pod-level resource");

    let others_changed = SIDES
        .iter()
        .any(|side| changes_others(resources.get(side), old.get(side)));
    if others_changed || !resources.same_field(old, "claims") {
        spec.forbidden("only cpu and memory resources are mutable at pod-level");
    }
}

fn validate_order(containers: Cursor, old: Cursor) {
    if containers.len() != old.len() {
        return containers.forbidden("containers may not be added or removed on resize");
    }
    for (name, before) in containers
        .items()
        .zip(old.items())
        .map(|(new, old)| (new.get("name"), old.get("name")))
    {
        if !name.same(before) {
            name.forbidden("containers may not be renamed or reordered on resize");
        }
    }
}

fn validate_containers(spec: Cursor, old_spec: Cursor, release: Release) {
    let pairs = |list| spec.get(list).items().zip(old_spec.get(list).items());

    for (container, before) in pairs("containers") {
        validate_resized(container, before, spec, release);
    }

    for (container, before) in pairs("initContainers") {
        let is_indexed = release.has(changes::INIT_RESIZE_CAUSES_INDEXED);
        let place = if is_indexed { container } else { spec };

        if is_sidecar(before) || release.on(Gate::InPlacePodVerticalScalingInitContainers) {
            validate_resized(container, before, place, release);
        }
        if is_sidecar(before) || container.same(before) {
            continue;
        }

        let mut policies = container.get("resizePolicy").items();
        if !release.on(Gate::InPlacePodVerticalScalingInitContainers) {
            spec.forbidden("resources for non-sidecar init containers are immutable");
        } else if policies.any(|policy| policy.get("restartPolicy").str() == "RestartContainer") {
            container.forbidden("non-sidecar init containers with a resize policy of RestartContainer cannot be resized");
        }
    }
}

/// A change to anything but CPU and memory is reported at `place`.
fn validate_resized(container: Cursor, old_container: Cursor, place: Cursor, release: Release) {
    let resources = container.get("resources");
    let old = old_container.get("resources");
    validate_none_removed(resources, old, "resource");

    let claims_changed = if release.has(changes::RESIZE_KEEPS_CLAIMS) {
        !resources.same_field(old, "claims")
    } else {
        old.get("claims").is_set()
    };
    let amounts_changed = SIDES.iter().any(|side| {
        let is_compared =
            old.get(side).is_set() || release.has(changes::RESIZE_SEES_ADDED_RESOURCES);
        is_compared && changes_others(resources.get(side), old.get(side))
    });

    if claims_changed || amounts_changed || !container.same_field(old_container, "resizePolicy") {
        place.forbidden("only cpu and memory resources are mutable");
    }
}

fn validate_none_removed(resources: Cursor, old: Cursor, noun: &str) {
    for side in SIDES {
        let list = resources.get(side);
        let is_removed = |name: &&str| old.get(side).key(name).is_set() && !list.key(name).is_set();
        if RESIZABLE.iter().any(is_removed) {
            list.forbidden(format_args!("{noun} {side} cannot be removed"));
        }
    }
}

fn changes_others(amounts: Cursor, old: Cursor) -> bool {
    !changed_fields(amounts, old, &RESIZABLE).is_empty()
}
