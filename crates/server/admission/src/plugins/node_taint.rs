//! Taints a new node as not ready, so that nothing lands on it before its conditions have been looked at.

use skiff_meta::GroupResource;
use skiff_value::{Value, json};

use super::{Plugin, Verdict, append, items_mut};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    ..Plugin::new("TaintNodesByCondition", &[GroupResource("", "nodes")])
};

const NOT_READY: &str = "node.kubernetes.io/not-ready";

fn mutate(request: &Request, node: &mut Value, _: &Config) -> Verdict {
    let is_it = |taint: &Value| taint["key"] == NOT_READY && taint["effect"] == "NoSchedule";
    if request.is(Operation::Create, "")
        && !items_mut(&mut node["spec"], "taints").iter().any(is_it)
    {
        append(
            &mut node["spec"]["taints"],
            json!({"key": NOT_READY, "effect": "NoSchedule"}),
        );
        request.sets(format_args!("spec.taints"));
    }
    Ok(())
}
