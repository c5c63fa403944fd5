//! Assigns a pod to a node.

use skiff_meta::{GroupResource, Status, names};
use skiff_release::Gate;
use skiff_value::json;

use super::changes;
use super::defaults::drop_init_container_annotations;
use super::status::set_condition;
use crate::{Context, Cursor, Editor};

pub(super) fn bind(binding: Cursor, pod: &mut Editor, context: &Context) -> Result<(), Status> {
    let name = binding.at("metadata.name").str();
    let node = binding.at("target.name").str();

    // Kubernetes answers a malformed binding as a failure of its own.
    if let Some(flaw) = target_flaw(binding.get("target"), context) {
        return Err(Status::new(500, "", flaw));
    }

    for path in ["metadata.uid", "metadata.resourceVersion"] {
        let wanted = binding.at(path).str();
        let actual = pod.at(path).str();
        if !wanted.is_empty() && wanted != actual {
            let why = format!(
                "Precondition failed: {path} in precondition: {wanted}, in the pod: {actual}"
            );
            return Err(Status::conflict(GroupResource("", "pods"), name, why));
        }
    }

    let refuse = |why: &str| {
        Err(Status::conflict(
            GroupResource("", "pods/binding"),
            name,
            format_args!("pod {name} {why}"),
        ))
    };
    if pod.at("metadata.deletionTimestamp").is_set() {
        return refuse("is being deleted, cannot be assigned to a host");
    } else if pod.at("spec.nodeName").is_set() {
        return refuse(&format!(
            "is already assigned to node {:?}",
            pod.at("spec.nodeName").str()
        ));
    } else if pod.at("spec.schedulingGates").is_set() {
        return refuse("has non-empty .spec.schedulingGates");
    }

    pod.set("spec.nodeName", node);
    if context
        .release
        .on(Gate::ClearingNominatedNodeNameAfterBinding)
    {
        pod.clear("status.nominatedNodeName");
    }

    add_entries(pod, binding, "metadata.annotations");
    drop_init_container_annotations(pod);
    if context.release.on(Gate::PodTopologyLabelsAdmission) {
        add_entries(pod, binding, "metadata.labels");
    }

    set_condition(
        pod,
        json!({"type": "PodScheduled", "status": "True"}),
        context.now,
    );
    Ok(())
}

fn target_flaw(target: Cursor, context: &Context) -> Option<String> {
    let node = target.get("name").str();

    match target.get("kind").str() {
        "" | "Node" if node.is_empty() => Some("target.name: Required value".into()),
        "" | "Node" if context.release.has(changes::BINDING_CHECKS_NODE_NAME) => {
            let flaws = names::dns_subdomain(node);
            Some(format!(
                "target.name: Invalid value: {node:?}: {}",
                flaws.first()?
            ))
        }
        "" | "Node" => None,
        kind => Some(format!(
            "target.kind: Unsupported value: {kind:?}: supported values: \"Node\""
        )),
    }
}

fn add_entries(pod: &mut Editor, binding: Cursor, path: &'static str) {
    let added = binding.at(path);
    if added.is_set() {
        pod.change(path, |all| {
            added
                .entries()
                .for_each(|(key, value)| all[key] = value.value().clone())
        });
    }
}
