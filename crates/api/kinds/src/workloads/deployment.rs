//! Deployment.

use super::owner::{self, ReplicaStatus, WorkloadStrategy};
use crate::engine::defaults::Defaulter::{self, Rule, Value};
use crate::{Column, Context, Cursor, Editor, Property, Resource, Subresource};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Value("apps.v1.DeploymentSpec", "replicas", "1"),
    Value("apps.v1.DeploymentSpec", "revisionHistoryLimit", "10"),
    Value("apps.v1.DeploymentSpec", "progressDeadlineSeconds", "600"),
    Value("apps.v1.DeploymentStrategy", "type", r#""RollingUpdate""#),
    Rule("apps.v1.DeploymentStrategy", default_strategy),
];

pub(super) fn resource() -> Resource {
    let columns = [
        Column::name(),
        owner::ready_column(),
        Column::integer(
            "Up-to-date",
            "Pods of the current template.",
            "status.updatedReplicas",
        )
        .typed("string"),
        Column::integer(
            "Available",
            "Pods that have been ready long enough.",
            "status.availableReplicas",
        )
        .typed("string"),
        Column::age(),
    ];

    Resource::new(
        "apps/v1",
        "Deployment",
        "deployments",
        WorkloadStrategy::new(validate),
    )
    .short_names(&["deploy"])
    .categories(&["all"])
    .properties(&[Property::NameUncheckedOnUpdate])
    // Annotations are copied to ReplicaSets, so the controller must see them change.
    .generation(&["spec", "metadata.annotations"])
    .status(
        ReplicaStatus(&["updatedReplicas"]),
        &["spec", "metadata.labels"],
    )
    .with(Subresource::scale(owner::scale_selector))
    .columns(
        columns
            .into_iter()
            .chain(owner::wide_columns("spec", "spec.template")),
    )
}

fn default_strategy(strategy: &mut Editor) {
    if strategy.at("type").str() == "RollingUpdate" {
        strategy.default("rollingUpdate.maxUnavailable", "25%");
        strategy.default("rollingUpdate.maxSurge", "25%");
    }
}

fn validate(new: Cursor, old: Option<Cursor>, context: &Context) {
    let spec = new.get("spec");
    owner::non_negative(
        spec,
        &[
            "replicas",
            "minReadySeconds",
            "revisionHistoryLimit",
            "progressDeadlineSeconds",
        ],
    );
    if owner::validate_required_selector(spec, "deployment") {
        owner::validate_long_running_template(spec, old, context);
    }

    validate_strategy(spec.get("strategy"));
    if spec.get("progressDeadlineSeconds").int() <= spec.get("minReadySeconds").int() {
        spec.get("progressDeadlineSeconds")
            .invalid("must be greater than minReadySeconds");
    }

    // The annotation stands for `spec.rollbackTo` of the removed beta APIs.
    let rollback = new
        .at("metadata.annotations")
        .key("deprecated.deployment.rollback.to");
    if !rollback.is_zero()
        && !rollback
            .str()
            .parse::<i64>()
            .is_ok_and(|revision| revision >= 0)
    {
        rollback
            .rooted("spec.rollback.version")
            .invalid("the annotation must hold a revision number");
    }
    if let Some(old) = old {
        spec.get("selector").immutable(old.at("spec.selector"));
    }
}

fn validate_strategy(strategy: Cursor) {
    let rolling = strategy.get("rollingUpdate");
    match strategy.get("type").str() {
        "Recreate" if rolling.is_set() => {
            rolling.forbidden("may not be specified when strategy `type` is 'Recreate'")
        }
        "Recreate" => {}
        "RollingUpdate" => {
            let unavailable = rolling.get("maxUnavailable");
            if (
                owner::int_or_bounded_percent(unavailable),
                owner::int_or_percent(rolling.get("maxSurge")),
            ) == (0, 0)
            {
                unavailable.invalid("may not be 0 when `maxSurge` is 0");
            }
        }
        _ => strategy.unsupported(&["Recreate", "RollingUpdate"]),
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::owner::sample;

    #[test]
    fn selector_and_strategy_are_checked() {
        let sample = sample("apps/v1 deployments");
        assert_eq!(
            sample.created()["spec"]["strategy"]["rollingUpdate"]["maxSurge"],
            "25%"
        );
        sample.check_creates(&[
            (json!({"spec": {"selector": {"matchLabels": null}}}), &["spec.selector: Invalid"]),
            (json!({"spec": {"template": {"metadata": null}}}), &["spec.template.metadata.labels: Invalid"]),
            (json!({"spec": {"minReadySeconds": 600}}), &["spec.progressDeadlineSeconds: Invalid"]),
            (
                json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": 0}}}}),
                &["spec.strategy.rollingUpdate.maxUnavailable: Invalid"],
            ),
        ]);
        sample.check_updates(&[(
            json!({"spec": {"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}}),
            &["spec.selector: Invalid"],
        )]);
    }

    #[test]
    fn a_status_write_keeps_its_annotations_but_not_its_labels() {
        let sample = sample("apps/v1 deployments status");
        let metadata = &sample
            .updated(json!({"metadata": {"labels": {"a": "b"}, "annotations": {"a": "b"}}}))["metadata"];
        assert_eq!(
            json!([
                metadata["labels"],
                metadata["annotations"],
                metadata["generation"]
            ]),
            json!([null, {"a": "b"}, 1])
        );
        sample.check_updates(&[
            (
                json!({"status": {"replicas": 1, "availableReplicas": 1}}),
                &["status.availableReplicas: Invalid"],
            ),
            (
                json!({"status": {"collisionCount": -1, "terminatingReplicas": -1}}),
                &[
                    "status.collisionCount: Invalid",
                    "status.terminatingReplicas: Invalid",
                ],
            ),
        ]);
    }
}
