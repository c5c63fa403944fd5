//! Makes every container pull its image, so that a pod cannot use one that another pod's credentials fetched.

use std::collections::HashSet;

use skiff_value::{Value, json};

use super::{CONTAINER_LISTS, PODS, Plugin, Verdict, containers, items_mut};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    by_default: false,
    mutate: Some(mutate),
    validate: Some(validate),
    ..Plugin::new("AlwaysPullImages", &[PODS])
};

fn applies(request: &Request, pod: &Value) -> bool {
    if !request.is(Operation::Update, "") {
        return request.is(Operation::Create, "");
    }
    let known: HashSet<_> = containers(request.old())
        .map(|container| &container["image"])
        .collect();
    containers(pod).any(|container| !known.contains(&container["image"]))
}

fn mutate(request: &Request, pod: &mut Value, _: &Config) -> Verdict {
    if applies(request, pod) {
        for list in CONTAINER_LISTS {
            for (index, container) in items_mut(&mut pod["spec"], list).iter_mut().enumerate() {
                if container["imagePullPolicy"] != "Always" {
                    container["imagePullPolicy"] = json!("Always");
                    request.sets(format_args!("spec.{list}[{index}].imagePullPolicy"));
                }
            }
        }
    }
    Ok(())
}

fn validate(request: &Request, pod: &Value) -> Verdict {
    match containers(pod).find(|container| container["imagePullPolicy"] != "Always") {
        Some(container) if applies(request, pod) => Err(request.forbidden(
            pod,
            format!(
                "the imagePullPolicy of container {} must be \"Always\"",
                container["name"]
            ),
        )),
        _ => Ok(()),
    }
}
