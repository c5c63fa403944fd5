//! PodDisruptionBudget.

use skiff_release::Release;
use skiff_value::Value;

use super::owner;
use crate::engine::metadata::{validate_conditions, validate_selector};
use crate::engine::strategy::{Validate, ValidateIn};
use crate::{Column, Cursor, Property, Resource};

pub(super) fn resource() -> Resource {
    Resource::new(
        "policy/v1",
        "PodDisruptionBudget",
        "poddisruptionbudgets",
        Validate(validate),
    )
    .short_names(&["pdb"])
    .named_by(skiff_meta::names::path_segment)
    .properties(&[Property::UpdateNeedsVersion, Property::AnyFinalizerName])
    .generation(&["spec"])
    .status(ValidateIn(validate_status), &["spec"])
    .columns([
        Column::name(),
        Column::new("Min Available", "The pods that must stay.", |budget| {
            cell(budget.at("spec.minAvailable"))
        }),
        Column::new("Max Unavailable", "The pods that may go.", |budget| {
            cell(budget.at("spec.maxUnavailable"))
        }),
        Column::integer(
            "Allowed Disruptions",
            "The pods that may be evicted now.",
            "status.disruptionsAllowed",
        ),
        Column::age(),
    ])
}

fn cell(amount: Cursor) -> String {
    match amount.value() {
        Value::Null => "N/A".into(),
        Value::String(text) => text.to_string(),
        number => number.to_string(),
    }
}

fn validate(new: Cursor, _: Option<Cursor>) {
    let spec = new.get("spec");
    let bounds = [spec.get("minAvailable"), spec.get("maxUnavailable")];
    if bounds.iter().all(|bound| bound.is_set()) {
        spec.invalid("minAvailable and maxUnavailable cannot be both set");
    }
    bounds
        .into_iter()
        .for_each(|bound| _ = owner::int_or_bounded_percent(bound));
    validate_selector(spec.get("selector"));
    spec.get("unhealthyPodEvictionPolicy")
        .one_of_if_set(&["AlwaysAllow", "IfHealthyBudget"]);
}

fn validate_status(new: Cursor, _: Option<Cursor>, release: Release) {
    validate_conditions(new.at("status.conditions"), release);
    owner::non_negative(
        new.get("status"),
        &[
            "disruptionsAllowed",
            "currentHealthy",
            "desiredHealthy",
            "expectedPods",
        ],
    );
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn a_budget_has_one_bound() {
        let sample = Sample::new(
            "policy/v1 poddisruptionbudgets status",
            json!({"spec": {"minAvailable": 1}}),
        );
        sample.check_creates(&[
            (json!({"spec": {"maxUnavailable": 1}}), &["spec: Invalid"]),
            (
                json!({"spec": {"minAvailable": "101%"}}),
                &["spec.minAvailable: Invalid"],
            ),
        ]);
        sample.check_updates(&[(
            json!({"status": {"expectedPods": -1}}),
            &["status.expectedPods: Invalid"],
        )]);
    }
}
