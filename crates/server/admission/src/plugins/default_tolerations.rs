//! Lets a pod stay for a while on a node that is not ready or unreachable, unless it says how long itself.

use skiff_schema::{Cursor, PlainEditor};
use skiff_value::{Value, json};

use super::{AdmissionResult, PODS, Plugin};
use crate::types::POD;
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    ..Plugin::new("DefaultTolerationSeconds", &[PODS])
};

fn mutate(request: &Request, pod: &mut Value, config: &Config) -> AdmissionResult {
    if !request.is(Operation::Create, "") && !request.is(Operation::Update, "") {
        return Ok(());
    }

    let mut pod = PlainEditor::of(pod, POD);
    for (key, seconds) in [
        (
            "node.kubernetes.io/not-ready",
            config.not_ready_toleration_seconds,
        ),
        (
            "node.kubernetes.io/unreachable",
            config.unreachable_toleration_seconds,
        ),
    ] {
        let covers = |own: Cursor| {
            ["", key].contains(&own.get("key").str())
                && ["", "NoExecute"].contains(&own.get("effect").str())
        };
        let tolerations = pod.at("spec.tolerations");
        if tolerations.items().any(covers) {
            continue;
        }

        request.sets(format_args!("spec.tolerations[{}]", tolerations.len()));
        let toleration = json!({
            "key": key,
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": seconds,
        });
        pod.push("spec.tolerations", toleration);
    }
    Ok(())
}
