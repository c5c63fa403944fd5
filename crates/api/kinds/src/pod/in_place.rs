//! The subresources that change a running pod's spec: `ephemeralcontainers` and `resize`.

use std::collections::HashMap;

use super::annotations::MIRROR_POD_ANNOTATION;
use super::resources::qos_class;
use super::strategy::validate_pod;
use super::update::changed_fields;
use super::{drop_disabled_fields, is_sidecar, is_windows};
use crate::engine::metadata::{restore_for_status, validate_name_prefix};
use crate::{Context, Cursor, Editor, Strategy};

const RESIZABLE_LISTS: [&str; 2] = ["spec.containers", "spec.initContainers"];

pub(super) struct EphemeralContainers;

impl Strategy for EphemeralContainers {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        let wanted = new.at("spec.ephemeralContainers").value().clone();
        restore(new, old);
        new.set("spec.ephemeralContainers", wanted);
        drop_disabled_fields(&mut new.ensure("spec"), Some(old.get("spec")));
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        if is_static(new) {
            return new
                .child("[]")
                .forbidden("static pods do not support ephemeral containers");
        }

        validate_name_prefix(new);
        validate_pod(new, old, context);

        let list = new.at("spec.ephemeralContainers");
        let by_name: HashMap<_, _> = list
            .items()
            .map(|container| (container.get("name").str(), container))
            .collect();
        for existing in old
            .into_iter()
            .flat_map(|old| old.at("spec.ephemeralContainers").items())
        {
            let name = existing.get("name").str();
            match by_name.get(name) {
                None => list.forbidden(format_args!(
                    "existing ephemeral containers {name:?} may not be removed"
                )),
                Some(container) if container.same(existing) => {}
                Some(_) => list.forbidden(format_args!(
                    "existing ephemeral containers {name:?} may not be changed"
                )),
            }
        }
    }
}

pub(super) struct Resize;

impl Strategy for Resize {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        // Containers that do not line up are left for validation to refuse.
        if RESIZABLE_LISTS
            .iter()
            .any(|list| new.at(list).len() != old.at(list).len())
        {
            return;
        }

        let wanted = RESIZABLE_LISTS.map(|list| new.at(list).value().clone());
        restore(new, old);
        for (list, wanted) in RESIZABLE_LISTS.into_iter().zip(wanted) {
            if old
                .at(list)
                .items()
                .enumerate()
                .any(|(index, old)| *old.get("name").value() != wanted[index]["name"])
            {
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

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let Some(old) = old else { return };
        let spec = new.get("spec");

        let refused = [
            (
                [new, old]
                    .iter()
                    .any(|pod| pod.at("spec.resources").len() > 0),
                "pods with pod-level resources",
            ),
            (is_static(old), "static pods"),
            (is_windows(old.get("spec")), "windows pods"),
        ];
        if let Some((_, pods)) = refused.iter().find(|(applies, _)| *applies) {
            return new
                .child("[]")
                .forbidden(format_args!("{pods} cannot be resized"));
        }

        validate_name_prefix(new);
        validate_pod(new, Some(old), context);

        let class = old.at("status.qosClass").str();
        let old_class = if class.is_empty() {
            qos_class(old.get("spec"))
        } else {
            class
        };
        if qos_class(spec) != old_class {
            spec.invalid_as(
                class,
                "Pod QOS Class may not change as a result of resizing",
            );
        }

        let running = old
            .at("status.containerStatuses")
            .items()
            .find(|status| status.at("state.running").is_set());
        if running.is_some_and(|status| !status.get("resources").is_set()) {
            spec.forbidden("Pod running on node without support for resize");
        }

        let is_in_order = spec.passes(|| {
            for list in RESIZABLE_LISTS {
                validate_order(new.at(list), old.at(list));
            }
        });
        if is_in_order {
            validate_containers(new, old);
        }
    }
}

fn validate_containers(new: Cursor, old: Cursor) {
    let spec = new.get("spec");
    for list in RESIZABLE_LISTS {
        for (container, before) in new.at(list).items().zip(old.at(list).items()) {
            if list == "spec.containers" || is_sidecar(before) {
                validate_resized(container, before, spec);
            } else if !container.same(before) {
                spec.forbidden("resources for non-sidecar init containers are immutable");
            }
        }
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

fn validate_resized(container: Cursor, old_container: Cursor, spec: Cursor) {
    let old = old_container.get("resources");
    let resources = container.get("resources");
    // Kubernetes 1.34 compares as if the new container had no claims.
    let mut others_changed =
        old.get("claims").is_set() || !container.same_field(old_container, "resizePolicy");

    for field in ["requests", "limits"] {
        let list = resources.get(field);
        let before = old.get(field);
        if ["cpu", "memory"]
            .iter()
            .any(|name| before.key(name).is_set() && !list.key(name).is_set())
        {
            list.forbidden(format_args!("resource {field} cannot be removed"));
        }
        // Kubernetes overlooks what is added to an empty list.
        others_changed |=
            before.is_set() && !changed_fields(list, before, &["cpu", "memory"]).is_empty();
    }

    if others_changed {
        spec.forbidden("only cpu and memory resources are mutable");
    }
}

fn is_static(pod: Cursor) -> bool {
    pod.at("metadata.annotations")
        .key(MIRROR_POD_ANNOTATION)
        .is_set()
}

/// Undoes every change that a client can make.
fn restore(new: &mut Editor, old: Cursor) {
    restore_for_status(new, old);
    ["spec", "status"]
        .into_iter()
        .for_each(|path| new.copy(path, old));
}
