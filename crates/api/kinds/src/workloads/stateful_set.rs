//! StatefulSet.

use std::collections::HashSet;

use skiff_release::{Gate, Release};
use skiff_value::json;

use super::changes;
use super::owner::{self, WorkloadStrategy};
use crate::engine::defaults::Defaulter::{self, ByRelease, Value};
use crate::engine::strategy::Validate;
use crate::{Column, Context, Cursor, Editor, Property, Resource, Subresource, pod, storage};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Value("apps.v1.StatefulSetSpec", "replicas", "1"),
    Value("apps.v1.StatefulSetSpec", "revisionHistoryLimit", "10"),
    Value(
        "apps.v1.StatefulSetSpec",
        "podManagementPolicy",
        r#""OrderedReady""#,
    ),
    Value(
        "apps.v1.StatefulSetSpec",
        "persistentVolumeClaimRetentionPolicy",
        "{}",
    ),
    Value(
        "apps.v1.StatefulSetPersistentVolumeClaimRetentionPolicy",
        "whenDeleted",
        r#""Retain""#,
    ),
    Value(
        "apps.v1.StatefulSetPersistentVolumeClaimRetentionPolicy",
        "whenScaled",
        r#""Retain""#,
    ),
    Value("apps.v1.RollingUpdateStatefulSetStrategy", "partition", "0"),
    ByRelease("apps.v1.StatefulSetSpec", default_spec),
];

const IMMUTABLE: [&str; 4] = [
    "selector",
    "volumeClaimTemplates",
    "serviceName",
    "podManagementPolicy",
];

pub(super) fn resource() -> Resource {
    let status = Validate(|new, old| {
        owner::validate_replica_counts(new, old, &["currentReplicas", "updatedReplicas"])
    });
    let columns = [Column::name(), owner::ready_column(), Column::age()];
    Resource::new(
        "apps/v1",
        "StatefulSet",
        "statefulsets",
        WorkloadStrategy {
            warn,
            ..WorkloadStrategy::new(validate)
        },
    )
    .short_names(&["sts"])
    .categories(&["all"])
    .named_by(skiff_meta::names::dns_label)
    .properties(&[Property::NameUncheckedOnUpdate])
    .generation(&["spec"])
    .status(status, &["spec"])
    .with(Subresource::scale(owner::scale_selector))
    .columns(
        columns
            .into_iter()
            .chain(owner::container_columns("spec.template")),
    )
}

fn default_spec(spec: &mut Editor, release: Release) {
    if spec.at("updateStrategy.type").is_zero() {
        spec.set("updateStrategy.type", "RollingUpdate");
        spec.ensure("updateStrategy.rollingUpdate");
    }

    if release.on(Gate::MaxUnavailableStatefulSet)
        && spec.at("updateStrategy.type").str() == "RollingUpdate"
        && let Some(mut rolling) = spec.edit("updateStrategy.rollingUpdate")
    {
        rolling.default("maxUnavailable", 1);
    }

    for mut claim in spec.items("volumeClaimTemplates") {
        claim.set("apiVersion", "v1");
        claim.set("kind", "PersistentVolumeClaim");
    }
}

fn warn(new: Cursor, _: Option<Cursor>, warnings: &mut Vec<String>) {
    new.at("spec.volumeClaimTemplates")
        .items()
        .for_each(|claim| storage::claim_spec_warnings(claim.get("spec"), warnings));
    if new.at("spec.revisionHistoryLimit").int() < 0 {
        warnings.push(
            "spec.revisionHistoryLimit: a negative value keeps every revision for good".into(),
        );
    }
}

fn validate(new: Cursor, old: Option<Cursor>, context: &Context) {
    let spec = new.get("spec");
    if !matches!(
        spec.get("podManagementPolicy").str(),
        "OrderedReady" | "Parallel"
    ) {
        spec.get("podManagementPolicy")
            .invalid("must be 'OrderedReady' or 'Parallel'");
    }

    validate_strategy(spec.get("updateStrategy"));
    for event in ["whenDeleted", "whenScaled"] {
        spec.get("persistentVolumeClaimRetentionPolicy")
            .get(event)
            .one_of(&["Retain", "Delete"]);
    }

    owner::non_negative(spec, &["replicas", "minReadySeconds", "ordinals.start"]);
    if owner::validate_required_selector(spec, "statefulset") {
        validate_template(spec, old, context);
    }
    owner::validate_long_running_pod(spec.at("template.spec"));

    match old {
        None => {
            spec.get("serviceName")
                .check_if_given(skiff_meta::names::dns_label);
            spec.get("volumeClaimTemplates")
                .items()
                .for_each(|claim| storage::validate_claim_spec(claim.get("spec"), context.release));
        }
        Some(old) if context.release.has(changes::STATEFUL_SET_CAUSES_BY_FIELD) => {
            for field in IMMUTABLE {
                spec.get(field).immutable(old.get("spec").get(field));
            }
        }
        Some(old)
            if IMMUTABLE
                .iter()
                .any(|field| !spec.get(field).same(old.get("spec").get(field))) =>
        {
            spec.forbidden(
                "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', \
                 'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and \
                 'minReadySeconds' are forbidden",
            );
        }
        Some(_) => {}
    }
}

fn validate_strategy(strategy: Cursor) {
    let rolling = strategy.get("rollingUpdate");
    match strategy.get("type").str() {
        "OnDelete" if rolling.is_set() => {
            rolling.invalid("only allowed for updateStrategy 'RollingUpdate'")
        }
        "OnDelete" => {}
        "RollingUpdate" => {
            rolling.get("partition").non_negative();
            let unavailable = rolling.get("maxUnavailable");
            if unavailable.is_set() && owner::int_or_bounded_percent(unavailable) == 0 {
                unavailable.invalid("cannot be 0");
            }
        }
        _ => strategy.invalid("must be 'RollingUpdate' or 'OnDelete'"),
    }
}

/// Checks the template as the controller completes it: with its own host names, and a volume for each claim.
fn validate_template(spec: Cursor, old: Option<Cursor>, context: &Context) {
    let template = spec.get("template");
    let ty = crate::builtin("core.v1.PodTemplateSpec");

    let mut claims = HashSet::new();
    let names = spec
        .get("volumeClaimTemplates")
        .items()
        .map(|claim| claim.at("metadata.name").str());
    let names: Vec<_> = names.filter(|name| claims.insert(*name)).collect();
    let claimed = names
        .iter()
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let others = template
        .at("spec.volumes")
        .items()
        .filter(|volume| !claims.contains(volume.get("name").str()));

    let mut completed = template.value().clone();
    let mut editor = Editor::new(&mut completed, ty);
    editor.set(
        "spec.volumes",
        claimed
            .chain(others.map(|volume| volume.value().clone()))
            .collect::<Vec<_>>(),
    );
    editor.clear("spec.hostname");
    editor.clear("spec.subdomain");

    let has_same_claims = |old: &Cursor| {
        spec.get("volumeClaimTemplates")
            .same(old.at("spec.volumeClaimTemplates"))
    };
    let old = old
        .filter(has_same_claims)
        .map(|old| old.at("spec.template"));
    pod::validate_template(Cursor::new(&completed, ty).placed(template), old, context);
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::owner::sample;

    #[test]
    fn claims_count_as_volumes_and_identity_is_fixed() {
        let sample = sample("apps/v1 statefulsets");
        assert_eq!(
            sample.created()["spec"]["updateStrategy"]["rollingUpdate"],
            json!({"partition": 0, "maxUnavailable": 1})
        );
        let mounts = json!([{"name": "data", "mountPath": "/data"}]);
        let template =
            json!({"spec": {"containers": [{"name": "a", "image": "a", "volumeMounts": mounts}]}});
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let claims = json!([{"metadata": {"name": "data"}, "spec": spec}]);
        sample.check_creates(&[
            (
                json!({"spec": {"template": template, "volumeClaimTemplates": claims}}),
                &[],
            ),
            (
                json!({"spec": {"template": template}}),
                &["spec.template.spec.containers[0].volumeMounts[0].name: NotFound"],
            ),
            (
                json!({"metadata": {"name": "a.b"}}),
                &["metadata.name: Invalid"],
            ),
        ]);
        sample.check_updates(&[
            (
                json!({"spec": {"replicas": 3, "ordinals": {"start": 2}}}),
                &[],
            ),
            (
                json!({"spec": {"serviceName": "other"}}),
                &["spec.serviceName: Invalid"],
            ),
        ]);
    }
}
