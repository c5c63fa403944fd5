//! Taints a new node as not ready, so that nothing lands on it before its conditions have been looked at.

use skiff_meta::GroupResource;
use skiff_meta::well_known::NOT_READY_TAINT;
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::{Value, json};

use super::{AdmissionResult, Plugin};
use crate::types::NODE;
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    ..Plugin::new("TaintNodesByCondition", &[GroupResource("", "nodes")])
};

fn mutate(request: &Request, node: &mut Value, _: &Config) -> AdmissionResult {
    let mut node = PlainEditor::of(node, NODE);
    let is_not_ready = |taint: Cursor| {
        taint.get("key").str() == NOT_READY_TAINT && taint.get("effect").str() == "NoSchedule"
    };

    if request.is(Operation::Create, "") && !node.at("spec.taints").items().any(is_not_ready) {
        node.push(
            "spec.taints",
            json!({"key": NOT_READY_TAINT, "effect": "NoSchedule"}),
        );
        request.sets(format_args!("spec.taints"));
    }
    Ok(())
}
