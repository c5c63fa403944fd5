//! Drops the pod fields of features that are off by default.

use std::collections::HashSet;

use skiff_value::Value;

use super::{CONTAINER_LISTS, is_sidecar};
use crate::{Cursor, Editor};

/// Each field as the lists that lead to it, then its path in an item.
type NestedField = &'static [&'static str];

const IN_SPEC: &[NestedField] = &[
    &["hostnameOverride"],
    &["volumes", "projected.sources", "clusterTrustBundle"],
    &["volumes", "projected.sources", "podCertificate"],
];
const IN_CONTAINER: &[NestedField] = &[
    &["restartPolicyRules"],
    &["lifecycle.stopSignal"],
    &["env", "valueFrom.fileKeyRef"],
];
const IMAGE_VOLUMES: NestedField = &["volumes", "image"];
pub(super) const STATUS_LISTS: [&str; 3] = [
    "initContainerStatuses",
    "containerStatuses",
    "ephemeralContainerStatuses",
];

/// A feature that the old spec already uses is kept.
pub(crate) fn drop_disabled_fields(spec: &mut Editor, old_spec: Option<Cursor>) {
    IN_SPEC
        .iter()
        .for_each(|nested| drop_unused(spec, old_spec, nested));
    IN_CONTAINER
        .iter()
        .for_each(|nested| drop_from_lists(spec, old_spec, CONTAINER_LISTS, nested));

    if uses_own_restart_policy(spec.view()) && !old_spec.is_some_and(uses_own_restart_policy) {
        for list in CONTAINER_LISTS {
            let containers = spec
                .items(list)
                .filter(|container| has_own_restart_policy(list, container.view()));
            containers.for_each(|mut container| container.clear("restartPolicy"));
        }
    }

    if uses(spec.view(), IMAGE_VOLUMES) && !old_spec.is_some_and(|old| uses(old, IMAGE_VOLUMES)) {
        drop_image_volumes(spec);
    }
}

fn uses_own_restart_policy(spec: Cursor) -> bool {
    CONTAINER_LISTS.iter().any(|list| {
        spec.get(list)
            .items()
            .any(|container| has_own_restart_policy(list, container))
    })
}

/// Any policy but the one that makes an init container a sidecar.
fn has_own_restart_policy(list: &str, container: Cursor) -> bool {
    container.get("restartPolicy").is_set() && !(list == "initContainers" && is_sidecar(container))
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

pub(super) fn drop_disabled_status(status: &mut Editor, old: Cursor) {
    drop_unused(status, Some(old), &["extendedResourceClaimStatus"]);
    drop_from_lists(
        status,
        Some(old),
        STATUS_LISTS,
        &["allocatedResourcesStatus"],
    );
}

fn drop_unused(new: &mut Editor, old: Option<Cursor>, nested: NestedField) {
    if uses(new.view(), nested) && !old.is_some_and(|old| uses(old, nested)) {
        clear(new, nested);
    }
}

fn drop_from_lists(
    new: &mut Editor,
    old: Option<Cursor>,
    lists: [&'static str; 3],
    nested: NestedField,
) {
    let any_uses = |owner: Cursor| {
        lists
            .iter()
            .any(|list| owner.get(list).items().any(|item| uses(item, nested)))
    };
    if any_uses(new.view()) && !old.is_some_and(any_uses) {
        for list in lists {
            new.items(list)
                .for_each(|mut item| clear(&mut item, nested));
        }
    }
}

fn uses(owner: Cursor, nested: NestedField) -> bool {
    match nested {
        [] => false,
        [path] => owner.at(path).is_set(),
        [list, rest @ ..] => owner.at(list).items().any(|item| uses(item, rest)),
    }
}

fn clear(owner: &mut Editor, nested: NestedField) {
    match nested {
        [] => {}
        [path]
            if *path == "lifecycle.stopSignal"
                && owner.at(path).is_set()
                && owner.at("lifecycle").len() == 1 =>
        {
            owner.set("lifecycle", Value::Null);
        }
        [path] => owner.clear(path),
        [list, rest @ ..] => owner
            .items(list)
            .for_each(|mut item| clear(&mut item, rest)),
    }
}
