//! The rules of an autoscaler's metrics, and of its references to other objects.

use skiff_meta::names;

use crate::{Cursor, pod};

/// Each type with its field. Of several that are set, the first is checked.
pub(super) const SOURCES: [(&str, &str); 5] = [
    ("Object", "object"),
    ("External", "external"),
    ("Pods", "pods"),
    ("Resource", "resource"),
    ("ContainerResource", "containerResource"),
];

pub(super) fn validate(metric: Cursor) {
    let ty = metric.get("type");
    ty.require_because("must specify a metric source type");
    ty.one_of(&SOURCES.map(|(ty, _)| ty));

    let given: Vec<_> = SOURCES
        .iter()
        .map(|(_, field)| *field)
        .filter(|field| metric.get(field).is_set())
        .collect();
    for (source_type, field) in SOURCES {
        if source_type == ty.str() {
            metric
                .get(field)
                .require_because("must populate information for the given metric source");
        } else if given.len() > 1 && given.contains(&field) {
            metric
                .get(field)
                .forbidden("must populate the given metric source only");
        }
    }
    if let Some(field) = given.first() {
        validate_source(field, metric.get(field));
    }
}

fn validate_source(field: &str, source: Cursor) {
    let target = source.get("target");
    let [value, average, utilization] =
        ["value", "averageValue", "averageUtilization"].map(|name| target.get(name));

    target
        .get("type")
        .require_because("must specify a metric target type");
    if !matches!(
        target.get("type").str(),
        "Utilization" | "Value" | "AverageValue"
    ) {
        target
            .get("type")
            .invalid("must be either Utilization, Value, or AverageValue");
    }
    for amount in [value, average, utilization] {
        if amount.is_set() && amount.int() <= 0 && amount.quantity().sign() <= 0 {
            amount.invalid("must be positive");
        }
    }

    match field {
        "resource" => _ = source.get("name").require(),
        "containerResource" => {
            source
                .get("name")
                .require_valid(pod::container_resource_name);
            source.get("container").require_valid(names::dns_label);
        }
        _ => _ = source.at("metric.name").require_valid(names::path_segment),
    }

    // The usual way to give the target, and another that may stand in for it.
    let (usual, other) = match field {
        "pods" => (average, average),
        "object" | "external" => (average, value),
        _ => (utilization, average),
    };

    if !usual.is_set() && !other.is_set() {
        usual.required(match field {
            "pods" => "must specify a positive target averageValue",
            "object" => "must set either a target value or averageValue",
            "external" => "must set either a target value for metric or a per-pod target",
            _ => "must set either a target raw value or a target utilization",
        });
    } else if usual.is_set() && other.is_set() && !matches!(field, "pods" | "object") {
        let both = match field {
            "external" => "value for metric and a per-pod target",
            _ => "raw value and a target utilization",
        };
        other.forbidden(format_args!("may not set both a target {both}"));
    }

    if field == "object" {
        validate_reference(source.get("describedObject"));
        validate_api_version(source.get("describedObject"), false);
    }
}

pub(super) fn validate_reference(reference: Cursor) {
    reference.get("kind").require_valid(names::path_segment);
    reference.get("name").require_valid(names::path_segment);
}

pub(super) fn validate_api_version(reference: Cursor, needs_group: bool) {
    let api_version = reference.get("apiVersion");
    let (group, version) = api_version.str().split_once('/').unwrap_or_default();
    if version.contains('/') {
        api_version.invalid("must be a version, or a group and a version");
    } else if needs_group && group.is_empty() {
        api_version.invalid("apiVersion must specify API group");
    }
}
