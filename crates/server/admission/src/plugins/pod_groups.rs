//! Gives a new PodGroup its priority, and the finalizer that holds it while pods belong to it.

use skiff_meta::GroupResource;
use skiff_release::{Gate, Span, Version};
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::Value;

use super::{AdmissionResult, Plugin};
use crate::types::PRIORITY_CLASS;
use crate::{Config, Operation, Request};

pub(super) const PROTECTION: Plugin = Plugin {
    span: Span::since(Version::V1_36),
    gate: Some(Gate::GenericWorkload),
    mutate: Some(protect),
    ..Plugin::new("PodGroupProtection", &[POD_GROUPS])
};

pub(super) const POD_GROUPS: GroupResource = GroupResource("scheduling.k8s.io", "podgroups");
pub(super) const POD_GROUP: &str = "scheduling.v1beta1.PodGroup";
const FINALIZER: &str = "scheduling.k8s.io/podgroup-protection";

fn protect(request: &Request, group: &mut Value, _: &Config) -> AdmissionResult {
    let mut group = PlainEditor::of(group, POD_GROUP);
    let is_protected = group
        .at("metadata.finalizers")
        .strings()
        .any(|own| own == FINALIZER);

    if request.is(Operation::Create, "") && !is_protected {
        group.push("metadata.finalizers", FINALIZER);
        request.sets(format_args!("metadata.finalizers"));
    }
    Ok(())
}

/// The Priority plugin's part. `class` is the one that the group names, else the default one, else null.
pub(super) fn set_priority(request: &Request, group: &mut Value, class: &Value) -> AdmissionResult {
    let mut group = PlainEditor::of(group, POD_GROUP);
    let class = Cursor::of(class, PRIORITY_CLASS);

    let priority = class.get("value").int();
    match group.at("spec.priority").opt_int() {
        Some(given) if given != priority => {
            let why =
                format!("the pod group's priority, {given}, must be that of its class, {priority}");
            return Err(request.forbidden(group.view().value(), why));
        }
        Some(_) => {}
        None => {
            group.set("spec.priority", priority);
            request.sets(format_args!("spec.priority"));
        }
    }

    let name = class.at("metadata.name").str();
    if group.at("spec.priorityClassName").str() != name {
        group.set("spec.priorityClassName", name);
        request.sets(format_args!("spec.priorityClassName"));
    }
    Ok(())
}
