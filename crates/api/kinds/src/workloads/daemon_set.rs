//! DaemonSet.

use skiff_release::Release;

use super::owner::{self, WorkloadStrategy};
use crate::engine::column;
use crate::engine::defaults::Defaulter::{self, Rule, Value};
use crate::{Column, Context, Cursor, Editor, Property, Resource, Strategy};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Value("apps.v1.DaemonSetSpec", "revisionHistoryLimit", "10"),
    Value(
        "apps.v1.DaemonSetUpdateStrategy",
        "type",
        r#""RollingUpdate""#,
    ),
    Value("apps.v1.RollingUpdateDaemonSet", "maxUnavailable", "0"),
    Value("apps.v1.RollingUpdateDaemonSet", "maxSurge", "0"),
    Rule("apps.v1.DaemonSet", default_set),
];

/// Counts the changes of the template. The server keeps it.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

pub(super) fn resource() -> Resource {
    let columns = [
        Column::name(),
        Column::integer(
            "Desired",
            "Nodes that should run the pod.",
            "status.desiredNumberScheduled",
        ),
        Column::integer(
            "Current",
            "Nodes that should run the pod and do.",
            "status.currentNumberScheduled",
        ),
        Column::integer(
            "Ready",
            "Nodes where the pod is ready.",
            "status.numberReady",
        ),
        Column::integer(
            "Up-to-date",
            "Nodes that run the current template.",
            "status.updatedNumberScheduled",
        ),
        Column::integer(
            "Available",
            "Nodes where the pod has been ready long enough.",
            "status.numberAvailable",
        ),
        Column::new("Node Selector", "The labels that a node needs.", |set| {
            column::labels(set.at("spec.template.spec.nodeSelector"))
        }),
        Column::age(),
    ];

    Resource::new(
        "apps/v1",
        "DaemonSet",
        "daemonsets",
        WorkloadStrategy {
            prepare,
            warn: |_, _, _| {},
            ..WorkloadStrategy::new(validate)
        },
    )
    .short_names(&["ds"])
    .categories(&["all"])
    .properties(&[Property::NameUncheckedOnUpdate])
    .generation(&["spec"])
    .status(Status, &["spec"])
    .columns(
        columns
            .into_iter()
            .chain(owner::wide_columns("spec", "spec.template")),
    )
}

fn default_set(set: &mut Editor) {
    if matches!(
        set.at("spec.updateStrategy.type").str(),
        "" | "RollingUpdate"
    ) {
        set.default("spec.updateStrategy.rollingUpdate.maxUnavailable", 1);
    }
    if !set
        .at("metadata.annotations")
        .key(TEMPLATE_GENERATION)
        .is_set()
    {
        set.put("metadata.annotations", TEMPLATE_GENERATION, "0");
    }
}

fn template_generation(set: Cursor) -> Option<i64> {
    set.at("metadata.annotations")
        .key(TEMPLATE_GENERATION)
        .str()
        .parse()
        .ok()
}

fn prepare(new: &mut Editor, old: Option<Cursor>, _: Release) {
    let Some(sent) = template_generation(new.view()) else {
        return;
    };

    let generation = old.map_or(sent.max(1), |old| {
        let changed = !new.at("spec.template").same(old.at("spec.template"));
        template_generation(old)
            .unwrap_or_default()
            .saturating_add(changed.into())
    });
    new.put(
        "metadata.annotations",
        TEMPLATE_GENERATION,
        generation.to_string(),
    );
}

fn validate(new: Cursor, old: Option<Cursor>, context: &Context) {
    let spec = new.get("spec");
    owner::validate_selects_template(spec);
    owner::refuse_empty_selector(spec.get("selector"), "daemonset");
    owner::validate_long_running_template(spec, old, context);
    owner::non_negative(spec, &["minReadySeconds", "revisionHistoryLimit"]);
    validate_strategy(spec.get("updateStrategy"));

    if template_generation(new).is_none() {
        new.at("metadata.annotations")
            .key(TEMPLATE_GENERATION)
            .invalid("must be an integer");
    }
    if let Some(old) = old {
        spec.get("selector").immutable(old.at("spec.selector"));
    }
}

fn validate_strategy(strategy: Cursor) {
    let unavailable = strategy.at("rollingUpdate.maxUnavailable");
    let surge = strategy.at("rollingUpdate.maxSurge");
    match strategy.get("type").str() {
        "OnDelete" => {}
        "RollingUpdate" => match (
            owner::int_or_bounded_percent(unavailable),
            owner::int_or_bounded_percent(surge),
        ) {
            (0, 0) => unavailable.required("cannot be 0 when maxSurge is 0"),
            (0, _) | (_, 0) => {}
            _ => surge.invalid("may not be set when maxUnavailable is non-zero"),
        },
        _ => strategy.unsupported(&["RollingUpdate", "OnDelete"]),
    }
}

struct Status;

impl Strategy for Status {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        let generation = template_generation(old).unwrap_or_default();
        new.put(
            "metadata.annotations",
            TEMPLATE_GENERATION,
            generation.to_string(),
        );
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        owner::validate_counts(new, old);
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::{TEMPLATE_GENERATION, owner::sample};

    #[test]
    fn template_changes_are_counted_and_a_rollout_either_surges_or_not() {
        let sample = sample("apps/v1 daemonsets");
        for (patch, want) in [
            (
                json!({"metadata": {"annotations": {TEMPLATE_GENERATION: "9"}}}),
                "1",
            ),
            (
                json!({"spec": {"template": {"spec": {"hostPID": true}}}}),
                "2",
            ),
        ] {
            assert_eq!(
                sample.updated(patch)["metadata"]["annotations"][TEMPLATE_GENERATION],
                want
            );
        }
        let rolling = |update| json!({"spec": {"updateStrategy": {"rollingUpdate": update}}});
        sample.check_creates(&[
            (
                rolling(json!({"maxSurge": 1})),
                &["spec.updateStrategy.rollingUpdate.maxSurge: Invalid"],
            ),
            (
                rolling(json!({"maxUnavailable": "0%"})),
                &["spec.updateStrategy.rollingUpdate.maxUnavailable: Required"],
            ),
        ]);
    }
}
