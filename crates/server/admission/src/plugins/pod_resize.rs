//! Refuses a resize that the pod's node could never carry out.

use skiff_meta::BigQuantity;
use skiff_rules::requests::{containers_of, effective};
use skiff_schema::Cursor;
use skiff_value::Value;

use super::{AdmissionResult, PODS, Plugin, changes_bound_pod, node_of, quantity};
use crate::types::{NODE, POD};
use crate::{Operation, Request, changes};

pub(super) const PLUGIN: Plugin = Plugin {
    span: changes::POD_RESIZE_VALIDATOR,
    validate: Some(validate),
    ..Plugin::new("PodResizeValidator", &[PODS])
};

fn validate(request: &Request, object: &Value) -> AdmissionResult {
    if !request.is(Operation::Update, "resize") {
        return Ok(());
    }
    let pod = Cursor::of(object, POD);
    if !changes_bound_pod(request, pod) {
        return Ok(());
    }

    let node = node_of(request, pod)?;
    let node = Cursor::of(&node, NODE);
    let refuse = |cause, why: String| Err(request.forbidden(object, why).with_cause(cause, "", ""));

    let os = node.at("metadata.labels").key("kubernetes.io/os").opt_str();
    if let Some(os) = os.filter(|os| *os != "linux") {
        let name = node.at("metadata.name").str();
        return refuse(
            "UnsupportedPlatform",
            format!("pod resize is only supported on linux nodes, node {name:?} is {os:?}"),
        );
    }

    let shortages: Vec<_> = ["cpu", "memory"]
        .into_iter()
        .filter_map(|resource| shortage(pod, node, resource))
        .collect();
    if shortages.is_empty() {
        return Ok(());
    }
    refuse(
        "NodeCapacity",
        format!(
            "node didn't have enough allocatable resources: {}",
            shortages.join("; ")
        ),
    )
}

/// Other pods do not count, since they may leave.
fn shortage(pod: Cursor, node: Cursor, resource: &str) -> Option<String> {
    let spec = pod.get("spec");
    let own = |holder: &Value| {
        holder["resources"]["requests"][resource]
            .as_str()?
            .parse()
            .ok()
    };
    let containers =
        containers_of(spec.value()).map(|(lifetime, container)| (lifetime, own(container)));
    let overhead = quantity(spec.get("overhead").key(resource));

    let requested = effective(containers, &own(spec.value()), &overhead)?;
    let allocatable = node.at("status.allocatable").key(resource).big_quantity();

    let shown = |amount: &BigQuantity| match resource {
        "cpu" => amount.rounded().milli(),
        _ => amount.rounded().whole(),
    };
    (requested > allocatable).then(|| {
        format!(
            "{resource}, requested: {}, allocatable: {}",
            shown(&requested),
            shown(&allocatable)
        )
    })
}
