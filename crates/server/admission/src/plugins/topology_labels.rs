//! Copies a node's zone and region to the labels of the pods that are put on it.

use skiff_release::Gate;
use skiff_schema::PlainEditor;
use skiff_value::Value;

use super::{AdmissionResult, PODS, Plugin};
use crate::types::POD;
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    gate: Some(Gate::PodTopologyLabelsAdmission),
    mutate: Some(mutate),
    ..Plugin::new("PodTopologyLabels", &[PODS])
};

const LABELS: [&str; 2] = [
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];

/// A binding gets the labels in the pod's place, and hands them on.
fn mutate(request: &Request, object: &mut Value, _: &Config) -> AdmissionResult {
    let (type_name, node_field) = match (request.operation, request.subresource) {
        (Operation::Create, "") => (POD, "spec.nodeName"),
        (Operation::Create, "binding") => ("core.v1.Binding", "target.name"),
        _ => return Ok(()),
    };

    let mut object = PlainEditor::of(object, type_name);
    let name = object.at(node_field).str();
    if name.is_empty() || type_name != POD && object.at("target.kind").str() != "Node" {
        return Ok(());
    }
    let labels = request.cluster.node_labels(name, &LABELS)?;

    for (key, value) in labels {
        if object.at("metadata.labels").key(key).opt_str() != Some(&value) {
            object.put("metadata.labels", key, value);
            request.sets(format_args!("metadata.labels.{key}"));
        }
    }
    Ok(())
}
