//! The annotations that mean something on a pod, most of them older forms of fields.

use std::collections::HashSet;

pub(super) use skiff_meta::well_known::MIRROR_POD_ANNOTATION;
use skiff_release::{Gate, Release};
use skiff_value::{Map, Text, Value, json};

use super::common::Allowances;
use super::scheduling::validate_pod_tolerations;
use super::security::MAX_PROFILE_NAME;
use super::{CONTAINER_LISTS, containers, is_windows};
use crate::storage::paths;
use crate::{Cursor, Editor};

pub(super) const POD_SECCOMP: &str = "seccomp.security.alpha.kubernetes.io/pod";
pub(super) const SECCOMP_PREFIX: &str = "container.seccomp.security.alpha.kubernetes.io/";
pub(super) const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
const TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/tolerations";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// `old` is the stored pod or template.
pub(super) fn validate(annotations: Cursor, spec: Cursor, old: Option<Cursor>, release: Release) {
    let checks_cost = || {
        let stored =
            old.and_then(|old| old.at("metadata.annotations").key(DELETION_COST).opt_str());
        release.on(Gate::PodDeletionCost) && stored.is_none_or(is_cost)
    };

    let mut names = None;
    for key in annotations.keys() {
        let value = || annotations.key(key);
        match key {
            MIRROR_POD_ANNOTATION if spec.get("nodeName").is_zero() => {
                value().invalid("must set spec.nodeName if mirror pod annotation is set")
            }
            TOLERATIONS if !value().is_zero() => {
                let old_spec = old.map(|old| old.get("spec"));
                validate_encoded_tolerations(
                    value().placed(annotations),
                    Allowances { release, old_spec },
                )
            }
            DELETION_COST if !is_cost(value().str()) && checks_cost() => {
                value().invalid("must be a 32bit integer")
            }
            _ if key == POD_SECCOMP || key.starts_with(SECCOMP_PREFIX) => {
                let value = value().placed(annotations).child(key);
                match value.str().strip_prefix("localhost/") {
                    Some(file) => _ = value.check_text(file, paths::descending),
                    None if matches!(
                        value.str(),
                        "runtime/default" | "docker/default" | "unconfined"
                    ) => {}
                    None => value.invalid("must be a valid seccomp profile"),
                }
            }
            _ => {}
        }

        if let Some(name) = key.strip_prefix(APP_ARMOR_PREFIX) {
            let names: &HashSet<_> = names
                .get_or_insert_with(|| containers(spec).map(|it| it.get("name").str()).collect());
            if !names.contains(name) {
                value().invalid_as(name, "container not found");
            }
            if !value().is_zero() && profile(value().str()).is_none() {
                value().invalid("invalid AppArmor profile name");
            }
        }
    }
}

/// A 32-bit integer without a plus sign or leading zeros.
fn is_cost(text: &str) -> bool {
    (text == "0" || !text.starts_with(['0', '+'])) && text.parse::<i32>().is_ok()
}

fn validate_encoded_tolerations(annotation: Cursor, allowances: Allowances) {
    let ty = crate::builtin("core.v1.PodSpec");
    // Field names in here may be in any case.
    let respell = |(name, value): (Text, Value)| {
        (
            name.to_lowercase().replace("seconds", "Seconds").into(),
            value,
        )
    };

    let parsed = serde_json::from_str::<Option<Vec<Option<Map>>>>(annotation.str());
    let spec = parsed.ok().and_then(|list| {
        let list = list
            .into_iter()
            .flatten()
            .map(|item| item.into_iter().flatten().map(respell).collect());
        let mut spec = json!({"tolerations": list.collect::<Vec<Map>>()});
        skiff_schema::conform(&mut spec, ty, &mut Default::default())
            .ok()
            .map(|_| spec)
    });

    match &spec {
        Some(spec) => validate_pod_tolerations(
            Cursor::new(spec, ty)
                .get("tolerations")
                .placed(annotation.child(TOLERATIONS)),
            allowances,
        ),
        None => annotation.invalid("must be a JSON list of tolerations"),
    }
}

/// What a running pod was started with cannot change.
pub(super) fn validate_update(new: Cursor, old: Cursor) {
    for key in new
        .keys()
        .chain(old.keys().filter(|key| !new.key(key).is_set()))
    {
        if (key == MIRROR_POD_ANNOTATION || key.starts_with(APP_ARMOR_PREFIX))
            && new.key(key).value() != old.key(key).value()
        {
            new.key(key)
                .forbidden("may not add, remove or update this annotation");
        }
    }
}

/// The field that an annotation's value stands for.
pub(super) fn profile(annotation: &str) -> Option<Value> {
    match annotation {
        "unconfined" => Some(json!({"type": "Unconfined"})),
        "runtime/default" => Some(json!({"type": "RuntimeDefault"})),
        _ => annotation
            .strip_prefix("localhost/")
            .map(|name| json!({"type": "Localhost", "localhostProfile": name})),
    }
}

/// A container's annotation under this prefix.
pub(super) fn of_container<'a>(
    annotations: Cursor<'a>,
    prefix: &str,
    container: Cursor,
) -> Cursor<'a> {
    annotations.key(&format!("{prefix}{}", container.get("name").str()))
}

pub(super) fn has_prefix(annotations: Cursor, prefix: &str) -> bool {
    annotations.keys().any(|key| key.starts_with(prefix))
}

/// A profile that is given both as an annotation and as a field must be the same in both.
pub(super) fn validate_profiles_agree(annotations: Cursor, spec: Cursor) {
    if annotations.is_set() {
        validate_seccomp_agrees(annotations, spec);
        validate_app_armor_agrees(annotations, spec);
    }
}

fn validate_seccomp_agrees(annotations: Cursor, spec: Cursor) {
    let check = |annotation: Cursor, owner: Cursor| {
        let text = if annotation.str() == "docker/default" {
            "runtime/default"
        } else {
            annotation.str()
        };
        if annotation.is_set() {
            validate_agrees(text, owner.at("securityContext.seccompProfile"), "seccomp");
        }
    };

    check(annotations.key(POD_SECCOMP), spec);
    if has_prefix(annotations, SECCOMP_PREFIX) {
        containers(spec).for_each(|container| {
            check(
                of_container(annotations, SECCOMP_PREFIX, container),
                container,
            )
        });
    }
}

fn validate_app_armor_agrees(annotations: Cursor, spec: Cursor) {
    const PATH: &str = "securityContext.appArmorProfile";
    if is_windows(spec) || !has_prefix(annotations, APP_ARMOR_PREFIX) {
        return;
    }

    for container in containers(spec) {
        let annotation = of_container(annotations, APP_ARMOR_PREFIX, container);
        let own = container.at(PATH);
        if annotation.is_set() {
            validate_agrees(
                annotation.str(),
                if own.is_set() {
                    own
                } else {
                    spec.at(PATH).placed(own)
                },
                "apparmor",
            );
        }
    }
}

fn validate_agrees(annotation: &str, field: Cursor, what: &str) {
    if !matches!(
        field.get("type").str(),
        "Localhost" | "RuntimeDefault" | "Unconfined"
    ) {
        return;
    }

    let meant = profile(annotation).unwrap_or_default();
    let compared: &[_] = if meant["type"] == "Localhost" {
        &["type", "localhostProfile"]
    } else {
        &["type"]
    };
    if let Some(part) = compared
        .iter()
        .find(|part| meant[**part] != *field.get(part).value())
    {
        field.get(part).forbidden(format_args!(
            "{what} {part} in annotation and field must match"
        ));
    }
}

/// Gives each container of a new pod the AppArmor profile that only its annotation names.
pub(super) fn adopt_app_armor(pod: &mut Editor) {
    const PATH: &str = "securityContext.appArmorProfile";
    if !has_prefix(pod.at("metadata.annotations"), APP_ARMOR_PREFIX) || is_windows(pod.at("spec")) {
        return;
    }

    let annotations = pod.at("metadata.annotations").value().clone();
    let inherited = pod.at("spec").at(PATH).value().clone();
    let is_usable =
        |name: &str| !name.is_empty() && name.trim() == name && name.len() <= MAX_PROFILE_NAME;

    for list in CONTAINER_LISTS {
        for mut container in pod
            .ensure("spec")
            .items(list)
            .filter(|container| !container.at(PATH).is_set())
        {
            let annotation =
                annotations[format!("{APP_ARMOR_PREFIX}{}", container.at("name").str())].as_str();
            let wanted = annotation
                .and_then(profile)
                .filter(|wanted| wanted["localhostProfile"].as_str().is_none_or(is_usable));
            if let Some(wanted) = wanted.filter(|wanted| *wanted != inherited) {
                container.set(PATH, wanted);
            }
        }
    }
}
