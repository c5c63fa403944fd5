//! RuntimeClass.

use std::collections::HashSet;

use skiff_meta::names;

use super::changes;
use crate::engine::metadata::validate_labels;
use crate::{Column, Context, Cursor, Property, Resource, Strategy, pod};

pub(super) fn resource() -> Resource {
    Resource::new(
        "node.k8s.io/v1",
        "RuntimeClass",
        "runtimeclasses",
        RuntimeClass,
    )
    .cluster_scoped()
    .properties(&[
        Property::CreateOnUpdate,
        Property::UpdateNeedsVersion,
        Property::AnyFinalizerName,
        Property::KeptParsed,
    ])
    .columns([
        Column::name(),
        Column::text("Handler", "Its name in the runtime.", "handler", ""),
        Column::age(),
    ])
}

struct RuntimeClass;

impl Strategy for RuntimeClass {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let handler = new.get("handler");
        if !context.release.has(changes::HANDLER_REQUIRED) || handler.require() {
            handler.check(names::dns_label);
        }
        if let Some(old) = old {
            handler.immutable(old.get("handler"));
        }

        pod::validate_overhead(new.at("overhead.podFixed").rooted("overhead"));
        validate_labels(new.at("scheduling.nodeSelector"));

        let tolerations = new.at("scheduling.tolerations");
        if context.release.has(changes::RUNTIME_TOLERATIONS_AT_FIELD) {
            pod::validate_tolerations(tolerations);
        } else {
            pod::validate_tolerations(tolerations.child("tolerations"));
        }

        let mut seen = HashSet::new();
        for toleration in tolerations.items() {
            if !seen.insert(
                ["key", "operator", "value", "effect"].map(|field| toleration.get(field).str()),
            ) {
                toleration.duplicate();
            }
        }
    }

    fn warnings(&self, new: Cursor, _: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        let advice = new
            .at("scheduling.nodeSelector")
            .keys()
            .filter_map(pod::deprecated_node_label);
        warnings.extend(advice.map(|advice| format!("scheduling.nodeSelector: {advice}")));
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn overhead_and_scheduling_follow_the_rules_of_pods() {
        let sample = Sample::new("node.k8s.io/v1 runtimeclasses", json!({"handler": "box"}));
        sample.check_creates(&[
            (
                json!({"overhead": {"podFixed": {"cpu": "-1"}}}),
                &["overhead.limits[cpu]: Invalid"],
            ),
            (
                json!({"scheduling": {"tolerations": [{"key": "a"}, {"key": "a"}]}}),
                &["scheduling.tolerations[1]: Duplicate"],
            ),
        ]);
        sample.check_updates(&[(json!({"handler": "other"}), &["handler: Invalid"])]);
    }
}
