//! The `ephemeralcontainers` subresource, which adds containers to a running pod.

use std::collections::HashMap;

use super::drop_disabled_fields;
use super::strategy::{is_static, restore, validate_pod};
use crate::engine::metadata::validate_name_prefix;
use crate::{Context, Cursor, Editor, Strategy};

pub(super) struct EphemeralContainers;

impl Strategy for EphemeralContainers {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, context: &Context) {
        let wanted = new.at("spec.ephemeralContainers").value().clone();
        restore(new, old);
        new.set("spec.ephemeralContainers", wanted);
        drop_disabled_fields(
            &mut new.ensure("spec"),
            Some(old.get("spec")),
            context.release,
        );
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
