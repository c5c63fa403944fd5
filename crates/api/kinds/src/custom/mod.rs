//! The resources that a CustomResourceDefinition declares: the same data and strategies as for built-in kinds.

mod changes;
mod columns;
mod strategy;

use std::sync::Arc;

use skiff_merge::Ownable;
use skiff_meta::compare_versions;
use skiff_release::Release;
use skiff_structural::{JsonPath, Schema};
use skiff_value::Value;

use self::strategy::{Checks, CustomResource, Status};
use crate::{Handler, Kind, Property, Resource, Rules, Scaling, Selectable, Source, Subresource};

/// Keeps a deleted definition until its objects are gone.
pub const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

/// One entry of a definition's `spec.versions`.
pub struct Version {
    /// What it is served as.
    pub resource: Resource,
    /// Whether it has URLs. Objects may be stored in a version that has none.
    pub served: bool,
    /// Whether objects are written in it.
    pub storage: bool,
}

/// The versions of a stored definition, under the names that it has been granted.
pub fn custom_versions(definition: &Value, release: Release) -> Vec<Version> {
    let describe = |version| Version {
        resource: resource(definition, version, release),
        served: version["served"] == true,
        storage: version["storage"] == true,
    };
    items(&definition["spec"]["versions"])
        .map(describe)
        .collect()
}

fn resource(definition: &Value, version: &Value, release: Release) -> Resource {
    let spec = &definition["spec"];
    let names = &definition["status"]["acceptedNames"];
    let group = text(&spec["group"]);
    let plural = text(&spec["names"]["plural"]);

    let schema = Arc::new(Schema::compile(
        &version["schema"]["openAPIV3Schema"],
        release,
    ));
    let kind = Kind::custom(
        &format!("{group}/{}", text(&version["name"])),
        text(&names["kind"]),
        schema.clone(),
    );

    let scaling = version["subresources"].get("scale").map(Scaling::declared);
    let has_status = version["subresources"].get("status").is_some();
    let checks = Checks {
        schema,
        scaling: scaling.clone(),
    };

    let mut resource = Resource::of(
        kind,
        plural,
        CustomResource {
            checks: checks.clone(),
            has_status,
        },
    )
    .stored_under(&format!("{group}/{plural}"))
    .properties(&[
        Property::UpdateNeedsVersion,
        Property::AnyFinalizerName,
        Property::NameUncheckedOnUpdate,
    ])
    .columns(columns::of(version));

    if has_status {
        resource.rules.ownable = Ownable::Except(&["status"]);

        let kept: &[_] = if release.has(changes::STATUS_OWNS_NO_METADATA) {
            &["metadata", "spec"]
        } else {
            &["spec"]
        };
        let rules = Rules::new(Status(checks), Ownable::Except(kept));
        resource = resource.with(Subresource::new("status", Handler::Update(rules)));
    }

    resource
        .subresources
        .extend(scaling.map(Subresource::scaled_by));

    let texts = |list| items(list).map(|name| text(name).to_owned()).collect();
    resource.short_names = texts(&names["shortNames"]);
    resource.categories = texts(&names["categories"]);
    resource.singular = text(&names["singular"]).into();
    resource.list_kind = text(&names["listKind"]).into();
    resource.namespaced = spec["scope"] == "Namespaced";
    resource.deprecation = deprecation(spec, version);
    resource.selectable = items(&version["selectableFields"])
        .filter_map(selectable)
        .collect();
    resource
}

fn selectable(field: &Value) -> Option<Selectable> {
    let path = text(&field["jsonPath"]);
    let source = Source::Declared(JsonPath::parse(path).ok()?);
    Some(Selectable {
        name: path.trim_start_matches('.').to_owned().into(),
        source,
        indexed: false,
    })
}

fn deprecation(spec: &Value, version: &Value) -> Option<String> {
    if version["deprecated"] != true {
        return None;
    }
    let group = text(&spec["group"]);
    let kind = text(&spec["names"]["kind"]);
    let own = text(&version["name"]);

    let current = items(&spec["versions"])
        .filter(|other| other["served"] == true && other["deprecated"] != true);
    let best = current
        .map(|other| text(&other["name"]))
        .min_by(|a, b| compare_versions(a, b));
    let advice = best
        .filter(|best| compare_versions(best, own).is_lt())
        .map(|best| format!("; use {group}/{best} {kind}"));
    let usual = format!(
        "{group}/{own} {kind} is deprecated{}",
        advice.unwrap_or_default()
    );
    Some(
        version["deprecationWarning"]
            .as_str()
            .map_or(usual, String::from),
    )
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use skiff_value::json;

    use super::*;

    #[test]
    fn mature_and_recent_versions_come_first() {
        let ordered = [
            "v10",
            "v2",
            "v1",
            "v11beta2",
            "v10beta3",
            "v3beta1",
            "v12alpha1",
            "v11alpha2",
            "foo1",
            "foo10",
        ];
        let mut shuffled = ordered;
        shuffled.sort_unstable();
        shuffled.sort_by(|a, b| compare_versions(a, b));
        assert_eq!(shuffled, ordered);
    }

    #[test]
    fn a_deprecated_version_points_to_a_better_one() {
        let spec = json!({"group": "a.io", "names": {"kind": "Hat"}, "versions": [
            {"name": "v1", "served": true}, {"name": "v3", "served": false}, {"name": "v4", "served": true, "deprecated": true},
        ]});
        for (version, want) in [
            (json!({"name": "v1beta1"}), None),
            (
                json!({"name": "v1beta1", "deprecated": true}),
                Some("a.io/v1beta1 Hat is deprecated; use a.io/v1 Hat"),
            ),
            (
                json!({"name": "v2", "deprecated": true}),
                Some("a.io/v2 Hat is deprecated"),
            ),
            (
                json!({"name": "v2", "deprecated": true, "deprecationWarning": "go"}),
                Some("go"),
            ),
        ] {
            assert_eq!(deprecation(&spec, &version).as_deref(), want);
        }
    }
}
