//! The rules of the types that all kinds share: object metadata, label selectors and conditions.

use std::collections::HashSet;

use skiff_meta::names::{self, Flaws, Rule};
use skiff_release::Release;
use skiff_schema::{Cursor, Editor};

use super::changes;
use super::resource::{Property, Resource};

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
const STANDARD_FINALIZERS: [&str; 3] = ["kubernetes", "orphan", "foregroundDeletion"];

pub(super) fn validate(
    resource: &Resource,
    new: Cursor,
    old: Option<Cursor>,
    is_main: bool,
    release: Release,
) {
    // A stored name that a stricter rule would refuse must not block later writes.
    let strict_name = old.is_none() || is_main && !resource.has(Property::NameUncheckedOnUpdate);
    let name_rule = if strict_name {
        resource.name_rule
    } else {
        names::path_segment
    };
    let prefix_rule = if resource.has(Property::GenerateNameUnchecked) {
        names::path_segment
    } else {
        name_rule
    };
    validate_names(new, name_rule, prefix_rule);
    validate_common(new, resource.namespaced, release);

    // Whatever a kind allows, its name is one segment of a key.
    if (resource.name_rule)(new.get("name").str()).is_empty() {
        new.get("name").check(names::path_segment);
    }

    if !resource.has(Property::AnyFinalizerName)
        && (is_main || !resource.has(Property::AnyFinalizerNameInStatus))
    {
        new.get("finalizers")
            .items()
            .for_each(validate_finalizer_domain);
    }

    if let Some(old) = old {
        validate_update(new, old);
    }
}

fn validate_update(new: Cursor, old: Cursor) {
    let before: HashSet<_> = old.get("finalizers").strings().collect();
    let added: Vec<_> = new
        .get("finalizers")
        .strings()
        .filter(|name| !before.contains(name))
        .map(|name| format!("{name:?}"))
        .collect();
    if old.get("deletionTimestamp").is_set() && !added.is_empty() {
        new.get("finalizers").forbidden(format_args!(
            "no new finalizers can be added if the object is being deleted, found new finalizers []string{{{}}}",
            added.join(", ")
        ));
    }

    for field in [
        "name",
        "namespace",
        "uid",
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ] {
        new.get(field).immutable(old.get(field));
    }
}

pub(super) fn validate_names(metadata: Cursor, name_rule: Rule, prefix_rule: Rule) {
    metadata
        .get("generateName")
        .check_if_given(|prefix| as_prefix(prefix, prefix_rule));

    let name = metadata.get("name");
    if name.require_because("name or generateName is required") {
        name.check(name_rule);
    }
}

pub(super) fn validate_common(metadata: Cursor, namespaced: bool, release: Release) {
    let namespace = metadata.get("namespace");
    if namespaced {
        namespace.require_valid(names::dns_label);
    } else if namespace.is_set() {
        namespace.forbidden("not allowed on this type");
    }

    metadata.get("generation").non_negative();
    validate_labels(metadata.get("labels"));
    validate_annotations(metadata.get("annotations"));
    validate_owners(metadata.get("ownerReferences"), release);

    let finalizers = metadata.get("finalizers");
    finalizers
        .items()
        .for_each(|finalizer| _ = finalizer.placed(finalizers).check(names::qualified_name));
    if ["orphan", "foregroundDeletion"]
        .iter()
        .all(|policy| finalizers.strings().any(|name| name == *policy))
    {
        finalizers.invalid("finalizer orphan and foregroundDeletion cannot be both set");
    }

    for entry in metadata.get("managedFields").items() {
        let operation = entry.get("operation");
        if release.has(changes::PRECISE_METADATA_CAUSES) {
            operation.require_one_of(&["Apply", "Update"]);
        } else if !matches!(operation.str(), "Apply" | "Update") {
            operation.invalid("must be `Apply` or `Update`");
        }

        entry.get("manager").at_most(128);
        entry.get("subresource").at_most(256);
    }
}

/// Checks text that gets a suffix before it is a name, so it may end in a dash.
pub(crate) fn as_prefix(prefix: &str, rule: Rule) -> Flaws {
    // Kubernetes puts one letter in the place of the dash and of the character before it.
    match prefix.strip_suffix('-') {
        Some(stem) if !stem.is_empty() => rule(&format!(
            "{}a",
            &stem[..stem.floor_char_boundary(stem.len() - 1)]
        )),
        _ => rule(prefix),
    }
}

/// For the few subresources that hold `generateName` to the usual rule for names.
pub(crate) fn validate_name_prefix(object: Cursor) {
    object
        .at("metadata.generateName")
        .check_if_given(|prefix| as_prefix(prefix, names::dns_subdomain));
}

/// What it means for a status update to leave the metadata alone.
pub(crate) fn restore_for_status(new: &mut Editor, old: Cursor) {
    for path in [
        "metadata.labels",
        "metadata.annotations",
        "metadata.finalizers",
        "metadata.ownerReferences",
        "metadata.deletionTimestamp",
    ] {
        new.copy(path, old);
    }
}

pub(crate) fn validate_labels(labels: Cursor) {
    for (key, value) in labels.value().as_object().into_iter().flatten() {
        labels.check_text(key, names::qualified_name);
        labels.check_text(value.as_str().unwrap_or_default(), names::label_value);
    }
}

pub(crate) fn validate_annotations(annotations: Cursor) {
    let mut size = 0;
    for (key, value) in annotations.value().as_object().into_iter().flatten() {
        annotations.check_text(key, |key| names::qualified_name(&key.to_lowercase()));
        size += key.len() + value.as_str().map_or(0, str::len);
    }
    if size > MAX_ANNOTATION_BYTES {
        annotations.too_long(MAX_ANNOTATION_BYTES);
    }
}

pub(crate) fn lacks_finalizer_domain(name: &str) -> bool {
    !name.contains('/') && !STANDARD_FINALIZERS.contains(&name)
}

pub(crate) fn validate_finalizer_domain(finalizer: Cursor) {
    if lacks_finalizer_domain(finalizer.str()) {
        finalizer.invalid("name is neither a standard finalizer name nor is it fully qualified");
    }
}

fn validate_owner(owner: Cursor, is_precise: bool) {
    let api_version = owner.get("apiVersion");
    let text = api_version.str();
    let is_malformed = text.matches('/').count() > 1 || text.ends_with('/');
    if is_malformed && is_precise {
        api_version.invalid("must be <group>/<version> or <version>");
    } else if text.is_empty() && is_precise {
        api_version.required("must not be empty");
    } else if is_malformed || text.is_empty() {
        api_version.invalid("version must not be empty");
    }

    for field in ["kind", "name", "uid"].map(|name| owner.get(name)) {
        if is_precise {
            field.require_because("must not be empty");
        } else if field.is_zero() {
            field.invalid("must not be empty");
        }
    }

    if text == "v1" && owner.get("kind").str() == "Event" {
        owner.invalid("/v1, Kind=Event is disallowed from being an owner");
    }
}

fn validate_owners(owners: Cursor, release: Release) {
    let is_precise = release.has(changes::PRECISE_METADATA_CAUSES);
    for owner in owners.items() {
        let place = if is_precise { owner } else { owners };
        validate_owner(owner.placed(place), is_precise);
    }

    let controllers = owners
        .items()
        .filter(|owner| owner.get("controller").bool());
    let mut names = controllers.map(|owner| (owner.get("kind").str(), owner.get("name").str()));
    if let (Some(first), Some(second)) = (names.next(), names.next()) {
        owners.invalid(format_args!(
            r#"Only one reference can have Controller set to true. Found "true" in references for {}/{} and {}/{}"#,
            first.0, first.1, second.0, second.1
        ));
    }
}

/// A `LabelSelector`, which may be unset.
pub(crate) fn validate_selector(selector: Cursor) {
    validate_labels(selector.get("matchLabels"));
    for expression in selector.get("matchExpressions").items() {
        let operator = expression.get("operator");
        let values = expression.get("values");
        match (operator.str(), values.is_set()) {
            ("In" | "NotIn", false) => {
                values.required("must be specified when `operator` is 'In' or 'NotIn'")
            }
            ("Exists" | "DoesNotExist", true) => {
                values.forbidden(
                    "may not be specified when `operator` is 'Exists' or 'DoesNotExist'",
                );
            }
            ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => {}
            _ => operator.invalid("not a valid selector operator"),
        }

        expression.get("key").check(names::qualified_name);
        values
            .items()
            .for_each(|value| _ = value.check(names::label_value));
    }
}

/// A list of `meta.v1.Condition`.
pub(crate) fn validate_conditions(conditions: Cursor, release: Release) {
    let is_precise = release.has(changes::PRECISE_CONDITION_CAUSES);
    let mut types = HashSet::new();
    for condition in conditions.items() {
        let ty = condition.get("type");
        let place = if is_precise { condition } else { ty };
        ty.placed(place).unique(&mut types);
        if !is_precise || ty.require() {
            ty.check(names::qualified_name);
        }

        let status = condition.get("status");
        if !is_precise || status.require() {
            status.one_of(&["False", "True", "Unknown"]);
        }

        condition.get("observedGeneration").non_negative();
        condition.get("lastTransitionTime").require();

        let reason = condition.get("reason");
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let well_formed = reason.str().starts_with(|c: char| c.is_ascii_alphabetic())
            && reason.str().ends_with(is_word)
            && reason
                .str()
                .chars()
                .all(|c| is_word(c) || c == ',' || c == ':');
        if reason.require() && !well_formed {
            reason
                .invalid("a condition reason must start with a letter and hold only letters, digits, '_', ',' and ':'");
        }
        reason.at_most(1024);
        condition.get("message").at_most(32 * 1024);
    }
}

pub(super) fn drop_repeated_owners(object: &mut Editor) {
    if object.at("metadata.ownerReferences").len() > 1 {
        let mut seen = HashSet::new();
        object.change("metadata.ownerReferences", |owners| {
            owners
                .as_array_mut()
                .into_iter()
                .for_each(|owners| owners.retain(|owner| seen.insert(owner.to_string())));
        });
    }
}

/// An update may leave out what the server set; it may not change it.
pub(super) fn keep_system_fields(new: &mut Editor, old: Cursor) {
    for path in ["metadata.creationTimestamp", "metadata.deletionTimestamp"] {
        if old.at(path).is_set() {
            new.copy(path, old);
        }
    }
    for path in ["metadata.uid", "metadata.deletionGracePeriodSeconds"] {
        if !new.at(path).is_set() {
            new.copy(path, old);
        }
    }
}
