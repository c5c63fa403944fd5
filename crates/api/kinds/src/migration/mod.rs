//! StorageVersionMigration, which asks for all objects of a resource to be written again.

mod changes;

use skiff_meta::{GroupResource, names};
use skiff_release::{Gate, Release};

use crate::engine::metadata::validate_conditions;
use crate::engine::strategy::Validate;
use crate::versions::in_versions;
use crate::{Column, Context, Cursor, Family, Property, Resource, Strategy};

pub(crate) const FAMILY: Family = Family {
    resources: |release| in_versions(&[V1, V1BETA1], V1BETA1, |it| resource(it, release)),
    defaults: &[],
    gated: &[],
};

const V1: &str = "storagemigration.k8s.io/v1";
const V1BETA1: &str = "storagemigration.k8s.io/v1beta1";

fn resource(version: &str, release: Release) -> Resource {
    Resource::new(
        version,
        "StorageVersionMigration",
        "storageversionmigrations",
        Validate(validate),
    )
    .served_if(release.on(Gate::StorageVersionMigrator))
    .cluster_scoped()
    .properties(&[Property::UpdateNeedsVersion])
    .status(Status, &["metadata", "spec"])
    .columns([
        Column::name().formatted(""),
        Column::new("Resource", "What is migrated.", |migration| {
            let target = migration.at("spec.resource");
            GroupResource(target.get("group").str(), target.get("resource").str()).to_string()
        }),
        Column::new("Status", "How far it has come.", |migration| {
            let is_stage = |ty: &&str| matches!(*ty, "Running" | "Succeeded" | "Failed");
            let stage = true_conditions(migration).filter(is_stage).last();
            stage.unwrap_or("Unknown").to_owned()
        }),
    ])
}

fn true_conditions(migration: Cursor<'_>) -> impl Iterator<Item = &str> {
    let conditions = migration.at("status.conditions").items();
    conditions
        .filter(|condition| condition.get("status").str() == "True")
        .map(|condition| condition.get("type").str())
}

fn validate(new: Cursor, old: Option<Cursor>) {
    let target = new.at("spec.resource");
    target.get("resource").require_valid(names::dns_1035_label);
    target.get("group").check_if_given(names::dns_subdomain);

    if let Some(old) = old {
        new.get("spec").immutable(old.get("spec"));
    }
}

struct Status;

impl Strategy for Status {
    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let Some(old) = old else { return };
        let is_relaxed = context.release.has(changes::RELAXED_STATUS);

        let version = new.at("status.resourceVersion");
        let is_number = version
            .str()
            .starts_with(|first| matches!(first, '1'..='9'))
            && version.str().bytes().all(|byte| byte.is_ascii_digit());
        if !is_number && (version.is_set() || !is_relaxed) {
            version.invalid("must be a positive integer");
        }
        if let Some(before) = old.at("status.resourceVersion").if_set() {
            version.immutable(before);
        }

        let conditions = new.at("status.conditions");
        validate_conditions(conditions, context.release);

        let has = |migration, ty| true_conditions(migration).any(|it| it == ty);
        for outcome in ["Succeeded", "Failed"] {
            if has(old, outcome) && !has(new, outcome) {
                conditions.invalid(format_args!("{outcome} must stay true"));
            }
            if has(new, outcome) && has(new, "Running") && !is_relaxed {
                conditions.invalid(format_args!("{outcome} and Running cannot both be true"));
            }
        }
        if has(new, "Succeeded") && has(new, "Failed") {
            conditions.invalid("Succeeded and Failed cannot both be true");
        }
    }
}

#[cfg(test)]
mod tests {
    use skiff_release::{Release, Version};
    use skiff_value::json;

    use crate::engine::testing::Sample;

    #[test]
    fn a_migration_has_one_outcome() {
        let status = |types: [&str; 2]| {
            let conditions = types.map(|ty| {
                json!({"type": ty, "status": "True", "reason": "A", "lastTransitionTime": "2030-01-01T00:00:00Z"})
            });
            json!({"status": {"resourceVersion": "7", "conditions": conditions.to_vec()}})
        };
        let refused: &[_] = &["status.conditions: Invalid"];

        for (version, while_running) in [(Version::V1_35, refused), (Version::V1_36, &[])] {
            let path = "storagemigration.k8s.io/v1beta1 storageversionmigrations status";
            let body = json!({"spec": {"resource": {"resource": "secrets"}}});
            Sample::in_release(Release::of(version), path, body).check_updates(&[
                (status(["Succeeded", "Failed"]), refused),
                (status(["Succeeded", "Running"]), while_running),
                (
                    json!({"status": {"resourceVersion": "07"}}),
                    &["status.resourceVersion: Invalid"],
                ),
            ]);
        }
    }
}
