//! PriorityClass.

use crate::engine::defaults::Defaulter;
use crate::{Column, Context, Cursor, Property, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[Defaulter::Value(
    "scheduling.v1.PriorityClass",
    "preemptionPolicy",
    r#""PreemptLowerPriority""#,
)];

const HIGHEST_USER_VALUE: i64 = 1_000_000_000;
const SYSTEM_CLASSES: [(&str, i64); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];

pub(super) fn resource() -> Resource {
    Resource::new(
        "scheduling.k8s.io/v1",
        "PriorityClass",
        "priorityclasses",
        PriorityClass,
    )
    .cluster_scoped()
    .short_names(&["pc"])
    .generation(&["value"])
    .properties(&[Property::KeptParsed, Property::NameUncheckedOnUpdate])
    .columns([
        Column::name(),
        Column::integer("Value", "The priority that its pods get.", "value"),
        Column::new(
            "Global-Default",
            "Whether pods that name no class get it.",
            |class| class.get("globalDefault").bool(),
        )
        .typed("boolean"),
        Column::age(),
        Column::text(
            "PreemptionPolicy",
            "Whether its pods displace lower ones.",
            "preemptionPolicy",
            "",
        ),
    ])
}

struct PriorityClass;

impl Strategy for PriorityClass {
    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        let name = new.at("metadata.name");
        let value = new.get("value");
        let policy = new.get("preemptionPolicy");

        if let Some(old) = old {
            if !value.same(old.get("value")) {
                value.forbidden("may not be changed in an update.");
            }
            policy.immutable(old.get("preemptionPolicy"));
            return;
        }

        if name.str().starts_with("system-") {
            if !SYSTEM_CLASSES.contains(&(name.str(), value.int()))
                || new.get("globalDefault").bool()
            {
                name.forbidden(
                    "priority class names with 'system-' prefix are reserved for system use only",
                );
            }
        } else if value.int() > HIGHEST_USER_VALUE {
            value.forbidden(format_args!(
                "maximum allowed value of a user defined priority is {HIGHEST_USER_VALUE}"
            ));
        }
        policy.require_one_of(&["PreemptLowerPriority", "Never"]);
    }

    fn protected(&self, class: Cursor) -> Option<&'static str> {
        let is_system = SYSTEM_CLASSES
            .iter()
            .any(|(name, _)| *name == class.at("metadata.name").str());
        is_system.then_some("this is a system priority class and cannot be deleted")
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn high_values_are_reserved_and_none_changes() {
        let sample = Sample::new("scheduling.k8s.io/v1 priorityclasses", json!({"value": 1}));
        sample.check_creates(&[
            (json!({"value": 1_000_000_001}), &["value: Forbidden"]),
            (
                json!({"metadata": {"name": "system-node-critical"}}),
                &["metadata.name: Forbidden"],
            ),
            (
                json!({"metadata": {"name": "system-node-critical"}, "value": 2_000_001_000}),
                &[],
            ),
        ]);
        sample.check_updates(&[(
            json!({"value": 2, "preemptionPolicy": "Never"}),
            &["value: Forbidden", "preemptionPolicy: Invalid"],
        )]);
    }
}
