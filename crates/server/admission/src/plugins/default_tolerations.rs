//! Lets a pod stay for a while on a node that is not ready or unreachable, unless it says how long itself.

use skiff_auth::json::text;
use skiff_value::{Value, json};

use super::{PODS, Plugin, Verdict, append, items_mut};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    ..Plugin::new("DefaultTolerationSeconds", &[PODS])
};

fn mutate(request: &Request, pod: &mut Value, config: &Config) -> Verdict {
    if !request.is(Operation::Create, "") && !request.is(Operation::Update, "") {
        return Ok(());
    }
    let spec = &mut pod["spec"];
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
        let covers = |own: &Value| {
            ["", key].contains(&text(&own["key"]))
                && ["", "NoExecute"].contains(&text(&own["effect"]))
        };
        if !items_mut(spec, "tolerations").iter().any(covers) {
            let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
            request.sets(format_args!(
                "spec.tolerations[{}]",
                items_mut(spec, "tolerations").len()
            ));
            append(&mut spec["tolerations"], toleration);
        }
    }
    Ok(())
}
