//! Makes every container pull its image, so that a pod cannot use one that another pod's credentials fetched.

use std::collections::HashSet;

use skiff_auth::pod_references::{CONTAINER_LISTS, containers};
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::Value;

use super::{AdmissionResult, PODS, Plugin};
use crate::types::POD;
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    by_default: false,
    mutate: Some(mutate),
    validate: Some(validate),
    ..Plugin::new("AlwaysPullImages", &[PODS])
};

/// An update counts only if it brings a new image, since the pull policy of a pod cannot change.
fn applies(request: &Request, pod: Cursor) -> bool {
    if !request.is(Operation::Update, "") {
        return request.is(Operation::Create, "");
    }

    let old = containers(Cursor::of(request.old(), POD));
    let known: HashSet<_> = old
        .map(|container| container.get("image").value())
        .collect();
    containers(pod).any(|container| !known.contains(container.get("image").value()))
}

fn mutate(request: &Request, pod: &mut Value, _: &Config) -> AdmissionResult {
    let mut pod = PlainEditor::of(pod, POD);
    if !applies(request, pod.view()) {
        return Ok(());
    }

    let mut spec = pod.ensure("spec");
    for list in CONTAINER_LISTS {
        for (index, mut container) in spec.items(list).enumerate() {
            if container.at("imagePullPolicy").str() != "Always" {
                container.set("imagePullPolicy", "Always");
                request.sets(format_args!("spec.{list}[{index}].imagePullPolicy"));
            }
        }
    }
    Ok(())
}

fn validate(request: &Request, object: &Value) -> AdmissionResult {
    let pod = Cursor::of(object, POD);
    match containers(pod).find(|container| container.get("imagePullPolicy").str() != "Always") {
        Some(container) if applies(request, pod) => {
            let name = container.get("name").value();
            let why = format!("the imagePullPolicy of container {name} must be \"Always\"");
            Err(request.forbidden(object, why))
        }
        _ => Ok(()),
    }
}
