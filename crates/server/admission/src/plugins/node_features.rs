//! Refuses a change to a running pod that needs a feature which its node has not declared.

use std::iter::zip;

use skiff_release::{Gate, Span};
use skiff_schema::Cursor;
use skiff_value::Value;

use super::{AdmissionResult, PODS, Plugin, changes_bound_pod, node_of, quantity};
use crate::types::{NODE, POD};
use crate::{Request, changes};

pub(super) const PLUGIN: Plugin = Plugin {
    span: changes::NODE_DECLARED_FEATURE_VALIDATOR,
    gate: Some(Gate::NodeDeclaredFeatures),
    validate: Some(validate),
    ..Plugin::new("NodeDeclaredFeatureValidator", &[PODS])
};

/// Whether the step from the old pod to the new one needs a feature.
type IsNeeded = fn(Cursor, Cursor) -> bool;

const FEATURES: [(&str, Span, IsNeeded); 3] = [
    (
        "GuaranteedQoSPodCPUResize",
        changes::DECLARED_GUARANTEED_CPU_RESIZE,
        resizes_guaranteed_cpu,
    ),
    (
        "InPlacePodLevelResourcesVerticalScaling",
        Span::ALL,
        resizes_pod_level,
    ),
    (
        "InPlacePodVerticalScalingInitContainers",
        changes::DECLARED_INIT_CONTAINER_RESIZE,
        resizes_init_container,
    ),
];

fn validate(request: &Request, pod: &Value) -> AdmissionResult {
    if !matches!(request.subresource, "" | "resize") {
        return Ok(());
    }
    let old = Cursor::of(request.old(), POD);
    let new = Cursor::of(pod, POD);
    if !changes_bound_pod(request, new) {
        return Ok(());
    }

    let mut needed = Vec::new();
    for (name, span, is_needed) in FEATURES {
        if request.release.has(span) && is_needed(old, new) {
            needed.push(name);
        }
    }
    if needed.is_empty() {
        return Ok(());
    }

    let node = node_of(request, new)?;
    let declared = Cursor::of(&node, NODE).at("status.declaredFeatures");
    needed.retain(|name| declared.strings().all(|feature| feature != *name));
    if needed.is_empty() {
        return Ok(());
    }

    let why = format!(
        "pod update requires features {} which are not available on node {:?}",
        needed.join(", "),
        new.at("spec.nodeName").str()
    );
    Err(request.forbidden(pod, why))
}

fn resizes_guaranteed_cpu(old: Cursor, new: Cursor) -> bool {
    let cpu = |container: Cursor| quantity(container.at("resources.requests").key("cpu"));
    let mut pairs = zip(
        old.at("spec.containers").items(),
        new.at("spec.containers").items(),
    );
    old.at("status.qosClass").str() == "Guaranteed" && pairs.any(|(old, new)| cpu(old) != cpu(new))
}

fn resizes_pod_level(old: Cursor, new: Cursor) -> bool {
    !old.at("spec.resources").same(new.at("spec.resources"))
}

fn resizes_init_container(old: Cursor, new: Cursor) -> bool {
    let mut pairs = zip(
        old.at("spec.initContainers").items(),
        new.at("spec.initContainers").items(),
    );
    pairs.any(|(old, new)| {
        old.get("restartPolicy").str() != "Always"
            && !old.get("resources").same(new.get("resources"))
    })
}
