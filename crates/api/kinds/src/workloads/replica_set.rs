//! ReplicaSet, and the ReplicationController that it succeeded.

use skiff_release::Release;

use super::changes;
use super::owner::{self, ReplicaStatus, WorkloadStrategy};
use crate::engine::column;
use crate::engine::defaults::Defaulter::{self, Rule, Value};
use crate::{Column, Context, Cursor, Editor, Property, Resource, Subresource};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Value("apps.v1.ReplicaSetSpec", "replicas", "1"),
    Rule("core.v1.ReplicationController", default_from_template),
];

pub(super) fn resource() -> Resource {
    replicated(
        "apps/v1",
        "ReplicaSet",
        "replicasets",
        WorkloadStrategy::new(validate),
    )
    .short_names(&["rs"])
    .properties(&[Property::NameUncheckedOnUpdate])
    .status(ReplicaStatus(&["fullyLabeledReplicas"]), &["spec"])
    .with(Subresource::scale(owner::scale_selector))
    .columns(count_columns().chain(owner::wide_columns("spec", "spec.template")))
}

pub(super) fn replication_controller(release: Release) -> Resource {
    let selector = |controller: Cursor| column::labels(controller.at("spec.selector"));
    replicated(
        "v1",
        "ReplicationController",
        "replicationcontrollers",
        WorkloadStrategy::new(validate_controller),
    )
    .short_names(&["rc"])
    .stored_under("controllers")
    .selectable(&["status.replicas"])
    .properties(&[Property::OrphansByDefault])
    .properties_if(
        release.has(changes::CONTROLLER_NAME_CHECKED_ONCE),
        &[
            Property::NameUncheckedOnUpdate,
            Property::GenerateNameUnchecked,
        ],
    )
    .status(ReplicaStatus(&["fullyLabeledReplicas"]), &["spec"])
    .with(Subresource::scale(selector))
    .columns(
        count_columns()
            .chain(owner::container_columns("spec.template"))
            .chain([Column::new("Selector", "Which pods it owns.", selector).wide()]),
    )
}

fn replicated(api_version: &str, kind: &str, plural: &str, strategy: WorkloadStrategy) -> Resource {
    Resource::new(api_version, kind, plural, strategy)
        .categories(&["all"])
        .generation(&["spec"])
}

fn count_columns() -> impl Iterator<Item = Column> {
    [
        Column::name(),
        Column::integer("Desired", "The wanted number of pods.", "spec.replicas"),
        Column::integer("Current", "The number of pods seen.", "status.replicas"),
        Column::integer("Ready", "The number of ready pods.", "status.readyReplicas"),
        Column::age(),
    ]
    .into_iter()
}

fn default_from_template(controller: &mut Editor) {
    for path in ["spec.selector", "metadata.labels"] {
        if !controller.at(path).is_set() {
            controller.set(
                path,
                controller
                    .at("spec.template.metadata.labels")
                    .value()
                    .clone(),
            );
        }
    }
}

fn validate(new: Cursor, old: Option<Cursor>, context: &Context) {
    let spec = new.get("spec");
    owner::non_negative(spec, &["replicas", "minReadySeconds"]);
    // Kubernetes calls a ReplicaSet a deployment here.
    if owner::validate_required_selector(spec, "deployment") {
        owner::validate_long_running_template(spec, old, context);
    }
    if let Some(old) = old {
        spec.get("selector").immutable(old.at("spec.selector"));
    }
}

fn validate_controller(new: Cursor, old: Option<Cursor>, context: &Context) {
    let spec = new.get("spec");
    owner::non_negative(spec, &["replicas", "minReadySeconds"]);
    spec.get("selector").require();

    if !spec.get("template").require() {
        return;
    }

    let labels = spec.at("template.metadata.labels");
    if spec
        .get("selector")
        .entries()
        .any(|(key, value)| !labels.key(key).same(value))
    {
        labels.invalid(owner::SELECTOR_MISMATCH);
    }
    owner::validate_long_running_template(spec, old, context);
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::owner::{sample, sample_template};
    use crate::engine::testing::Sample;

    #[test]
    fn the_pods_of_a_replica_set_never_end() {
        sample("apps/v1 replicasets").check_creates(&[
            (json!({"spec": {"replicas": -1}}), &["spec.replicas: Invalid"]),
            (
                json!({"spec": {"template": {"spec": {"restartPolicy": "Never", "activeDeadlineSeconds": 5}}}}),
                &[
                    "spec.template.spec.restartPolicy: NotSupported",
                    "spec.template.spec.activeDeadlineSeconds: Forbidden",
                ],
            ),
        ]);
    }

    #[test]
    fn a_replication_controller_takes_its_selector_from_its_template() {
        let sample = Sample::new(
            "v1 replicationcontrollers",
            json!({"spec": {"template": sample_template("Always")}}),
        );
        assert_eq!(sample.created()["spec"]["selector"], json!({"app": "a"}));
        sample.check_creates(&[
            (
                json!({"spec": {"template": null}}),
                &["spec.selector: Required", "spec.template: Required"],
            ),
            (
                json!({"spec": {"selector": {"app": "b"}}}),
                &["spec.template.metadata.labels: Invalid"],
            ),
        ]);
    }
}
