//! CustomResourceDefinition: its names, what is fixed once it exists, and its stored versions.

use std::collections::HashSet;

use skiff_merge::Ownable;
use skiff_meta::names;
use skiff_release::Release;

use super::{changes, columns, conversion, schemas, versions};
use crate::engine::defaults::Defaulter::{self, Rule, Value};
use crate::{Context, Cursor, Editor, Handler, Property, Resource, Rules, Strategy, Subresource};

pub(super) const DEFAULTS: &[Defaulter] = &[
    Value(
        "apiextensions.v1.CustomResourceDefinitionSpec",
        "conversion",
        r#"{"strategy": "None"}"#,
    ),
    Value("apiextensions.v1.ServiceReference", "port", "443"),
    Rule(
        "apiextensions.v1.CustomResourceDefinition",
        default_definition,
    ),
    Rule(
        "apiextensions.v1.CustomResourceDefinitionVersion",
        super::schemas::drop_harmless_empties,
    ),
];

const APPROVAL: &str = "api-approved.kubernetes.io";

pub(super) fn resource(release: Release) -> Resource {
    let by_status = if release.has(changes::STATUS_OWNS_METADATA) {
        Ownable::Only(&["metadata", "status"])
    } else {
        Ownable::Only(&["status"])
    };

    let mut resource = super::resource(
        "apiextensions.k8s.io",
        "CustomResourceDefinition",
        "customresourcedefinitions",
        Definition,
    )
    .short_names(&["crd", "crds"])
    .properties(&[Property::ReturnsDeleted, Property::NameUncheckedOnUpdate])
    .generation(&["spec"])
    .with(Subresource::new(
        "status",
        Handler::Update(Rules::new(Status, by_status)),
    ));
    resource.rules.ownable = Ownable::Except(&["status"]);

    if release.has(changes::DEFINITION_COLUMNS) {
        resource = resource.columns(columns::all());
    }
    resource
}

/// Changes to the metadata get through.
struct Status;

impl Strategy for Status {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        new.copy("spec", old);
    }

    fn validate(&self, new: Cursor, _: Option<Cursor>, _: &Context) {
        validate_names(new.at("status.acceptedNames"));
    }
}

fn default_definition(definition: &mut Editor) {
    let kind = definition.at("spec.names.kind").str().to_owned();

    if !kind.is_empty() {
        definition.default("spec.names.singular", kind.to_lowercase());
        definition.default("spec.names.listKind", kind + "List");
    }
    if !definition.at("status.storedVersions").is_set() {
        note_storage_version(definition);
    }

    let webhook = definition.at("spec.conversion.webhook");
    if !webhook.get("clientConfig").is_set() && !webhook.get("conversionReviewVersions").is_set() {
        definition.clear("spec.conversion.webhook");
    }
}

fn note_storage_version(definition: &mut Editor) {
    let storage = definition
        .at("spec.versions")
        .items()
        .find(|version| version.get("storage").bool());
    let name = storage.map(|version| version.get("name").str().to_owned());
    if let Some(name) = name.filter(|name| {
        !definition
            .at("status.storedVersions")
            .strings()
            .any(|it| it == name)
    }) {
        definition.push("status.storedVersions", name);
    }
}

struct Definition;

impl Strategy for Definition {
    fn cleanup_finalizer(&self) -> Option<&'static str> {
        Some(crate::CLEANUP_FINALIZER)
    }

    fn begin_deletion(&self, definition: &mut Editor) {
        if super::condition(definition.view(), "Terminating").is_none() {
            let pending = skiff_value::json!({
                "type": "Terminating", "status": "True", "reason": "InstanceDeletionPending",
                "message": "its objects are about to be deleted",
                "lastTransitionTime": definition.at("metadata.deletionTimestamp").value(),
            });
            definition.push("status.conditions", pending);
        }
    }

    fn prepare_create(&self, new: &mut Editor, _: &Context) {
        note_storage_version(new);
    }

    fn prepare_update(&self, new: &mut Editor, _: Cursor, _: &Context) {
        note_storage_version(new);
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, context: &Context) {
        let group = new.at("spec.group");
        let spec = new.get("spec");
        if group.require_valid(names::dns_subdomain) && !group.str().contains('.') {
            group.invalid("should be a domain with at least one dot");
        }
        spec.get("scope").require_one_of(&["Cluster", "Namespaced"]);
        ["plural", "singular", "kind", "listKind"]
            .iter()
            .for_each(|name| _ = spec.get("names").get(name).require());
        validate_names(spec.get("names"));

        versions::validate(spec);
        schemas::validate(spec, old.map(|old| old.get("spec")), context.release);
        validate_stored_versions(new);
        validate_approval(new, old);

        let preserves = spec.get("preserveUnknownFields");
        if preserves.bool() && !old.is_some_and(|old| old.at("spec.preserveUnknownFields").bool()) {
            preserves.invalid("cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead");
        }

        // Only a definition that is known not to be in use may still change its scope and kind.
        let established = old.filter(|old| {
            super::condition(*old, "Established").is_none_or(|it| it.get("status").str() == "True")
        });
        conversion::validate(spec, established.map(|old| old.get("spec")));

        let Some(old) = old else {
            return super::validate_name(new, "spec.names.plural");
        };
        let fixed: &[_] = match established {
            Some(_) => &[
                "spec.group",
                "spec.names.plural",
                "spec.scope",
                "spec.names.kind",
            ],
            None => &["spec.group", "spec.names.plural"],
        };
        for path in fixed {
            new.at(path).immutable(old.at(path));
        }
    }

    fn warnings(
        &self,
        new: Cursor,
        old: Option<Cursor>,
        context: &Context,
        warnings: &mut Vec<String>,
    ) {
        schemas::warn(
            new.get("spec"),
            old.map(|old| old.get("spec")),
            context.release,
            warnings,
        );
    }
}

fn validate_names(names: Cursor) {
    for (lower, mixed) in [("plural", "kind"), ("singular", "listKind")] {
        names.get(lower).check_if_given(names::dns_1035_label);
        names.get(mixed).check_if_given(names::kind);
    }
    for name in names
        .get("shortNames")
        .items()
        .chain(names.get("categories").items())
    {
        name.check(names::dns_1035_label);
    }
    if !names.get("kind").is_zero() && names.get("kind").same(names.get("listKind")) {
        names
            .get("listKind")
            .invalid("kind and listKind may not be the same");
    }
}

fn validate_stored_versions(new: Cursor) {
    let stored = new.at("status.storedVersions");
    let mut versions = new.at("spec.versions").items();
    let mut unclaimed: HashSet<_> = stored.strings().collect();
    let is_unlisted =
        |it: Cursor| !unclaimed.remove(it.get("name").str()) && it.get("storage").bool();
    if !stored.is_set() || versions.any(is_unlisted) {
        stored.invalid("must have the storage version");
    }

    let defined: HashSet<_> = new
        .at("spec.versions")
        .items()
        .map(|version| version.get("name").str())
        .collect();
    for version in stored
        .items()
        .filter(|version| !defined.contains(version.str()))
    {
        version.invalid(format_args!(
            "missing from spec.versions; {} was previously a storage version, and must remain in spec.versions \
             until it leaves status.storedVersions",
            version.str()
        ));
    }
}

/// Whether the annotation is a URL or starts with `unapproved`; `None` if there is none.
fn approval(definition: Cursor) -> Option<bool> {
    let text = definition.at("metadata.annotations").key(APPROVAL).str();
    let is_url = text.split_once("://").is_some_and(|(scheme, rest)| {
        let host = rest.split(['/', '?']).next().unwrap_or_default();
        !scheme.is_empty() && !host.is_empty() && !scheme.contains(' ') && !host.contains(' ')
    });
    (!text.is_empty()).then_some(is_url || text.starts_with("unapproved"))
}

/// Groups under `k8s.io` and `kubernetes.io` belong to the Kubernetes project, which reviews their APIs.
fn validate_approval(new: Cursor, old: Option<Cursor>) {
    let group = format!(".{}", new.at("spec.group").str());
    let is_protected = group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io");
    if !is_protected || old.is_some_and(|old| approval(old) == approval(new)) {
        return;
    }

    let annotation = new.at("metadata.annotations").key(APPROVAL);
    let need = format!(
        r#"protected groups must have approval annotation {APPROVAL:?} with a URL or a reason starting with "unapproved""#
    );
    match approval(new) {
        None => annotation.required(need),
        Some(false) => annotation.invalid(need),
        Some(true) => {}
    }
}

#[cfg(test)]
pub(super) mod tests {
    use skiff_value::{Value, json};

    use crate::engine::testing::Sample;

    pub(in crate::extension) fn version(name: &str, storage: bool) -> Value {
        let schema = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
        json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
    }

    pub(in crate::extension) fn sample() -> Sample {
        let names = json!({"plural": "hats", "kind": "Hat"});
        let spec = json!({"group": "a.io", "scope": "Cluster", "names": names, "versions": [version("v1", true)]});
        Sample::new(
            "apiextensions.k8s.io/v1 customresourcedefinitions",
            json!({"metadata": {"name": "hats.a.io"}, "spec": spec}),
        )
    }

    #[test]
    fn an_observed_generation_is_kept_though_its_gate_is_off() {
        let release = skiff_release::Release::of(skiff_release::Version::V1_35);
        let path = "apiextensions.k8s.io/v1 customresourcedefinitions status";
        let sample = Sample::in_release(release, path, sample().created());

        let updated = sample.updated(json!({"status": {"observedGeneration": 1}}));
        assert_eq!(updated["status"]["observedGeneration"], 1);
    }

    #[test]
    fn a_set_of_objects_is_warned_of() {
        let items = json!({"type": "object", "x-kubernetes-map-type": "atomic"});
        let mut version = version("v1", true);
        version["schema"]["openAPIV3Schema"]["properties"]["size"] =
            json!({"type": "array", "x-kubernetes-list-type": "set", "items": items});

        let warned = sample().warned_of(json!({"spec": {"versions": [version]}}));
        assert_eq!(warned, ["x-kubernetes-list-type"]);
    }

    #[test]
    fn names_are_derived_and_stored_versions_must_stay() {
        let sample = sample();
        let moved = sample
            .updated(json!({"spec": {"versions": [version("v1", false), version("v2", true)]}}));
        assert_eq!(
            moved["spec"]["names"],
            json!({"plural": "hats", "singular": "hat", "kind": "Hat", "listKind": "HatList"})
        );
        assert_eq!(moved["status"]["storedVersions"], json!(["v1", "v2"]));
        sample.check_creates(&[
            (
                json!({"spec": {"names": {"plural": "caps"}}}),
                &["metadata.name: Invalid"],
            ),
            (
                json!({"metadata": {"name": "hats.k8s.io"}, "spec": {"group": "k8s.io"}}),
                &["metadata.annotations[api-approved.kubernetes.io]: Required"],
            ),
        ]);
        sample.check_updates(&[
            (
                json!({"spec": {"versions": [version("v2", true)]}}),
                &["status.storedVersions[0]: Invalid"],
            ),
            (json!({"spec": {"group": "b.io"}}), &["spec.group: Invalid"]),
        ]);
    }
}
