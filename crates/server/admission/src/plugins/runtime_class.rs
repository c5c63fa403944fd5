//! Gives a new pod the overhead, node selector and tolerations of its RuntimeClass.

use std::sync::Arc;

use skiff_auth::json::items;
use skiff_meta::Status;
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::Value;

use super::{AdmissionResult, PODS, Plugin, quantity};
use crate::types::{POD, RUNTIME_CLASS};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    validate: Some(validate),
    ..Plugin::new("RuntimeClass", &[PODS])
};

/// Dropping redundant tolerations compares every pair, so a longer list only gains those it lacks.
const MAX_TOLERATIONS_COMPARED: usize = 256;

fn mutate(request: &Request, pod: &mut Value, _: &Config) -> AdmissionResult {
    if !request.is(Operation::Create, "") {
        return Ok(());
    }
    let mut pod = PlainEditor::of(pod, POD);
    let Some(class) = class_of(request, pod.view())? else {
        return Ok(());
    };

    let class = Cursor::of(&class, RUNTIME_CLASS);
    set_overhead(request, &mut pod, class)?;
    if let Some(scheduling) = class.get("scheduling").if_set() {
        add_node_selector(request, &mut pod, scheduling)?;
        add_tolerations(request, &mut pod, scheduling);
    }
    Ok(())
}

fn set_overhead(request: &Request, pod: &mut PlainEditor, class: Cursor) -> AdmissionResult {
    let Some(overhead) = class.at("overhead.podFixed").if_set() else {
        return Ok(());
    };

    if pod.at("spec.overhead").len() > 0 {
        check_overhead(request, pod.view(), class)?;
    } else {
        request.sets(format_args!("spec.overhead"));
    }
    pod.set("spec.overhead", overhead.value().clone());
    Ok(())
}

fn add_node_selector(
    request: &Request,
    pod: &mut PlainEditor,
    scheduling: Cursor,
) -> AdmissionResult {
    for (key, value) in scheduling.get("nodeSelector").entries() {
        let value = value.str();
        match pod.at("spec.nodeSelector").key(key).opt_str() {
            None => {
                request.sets(format_args!("spec.nodeSelector[{key}]"));
                pod.put("spec.nodeSelector", key, value);
            }
            Some(own) if own == value => {}
            Some(own) => {
                let why = format!(
                    "conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; \
                     pod.spec.nodeSelector[{key}] = {own}"
                );
                return Err(request.forbidden(pod.view().value(), why));
            }
        }
    }
    Ok(())
}

fn add_tolerations(request: &Request, pod: &mut PlainEditor, scheduling: Cursor) {
    let own = items(pod.at("spec.tolerations").value());
    let merged = merge_tolerations(own, items(scheduling.get("tolerations").value()));
    if merged != own {
        request.sets(format_args!("spec.tolerations"));
        pod.set("spec.tolerations", Value::Array(merged));
    }
}

fn validate(request: &Request, pod: &Value) -> AdmissionResult {
    if !request.is(Operation::Create, "") {
        return Ok(());
    }

    let pod = Cursor::of(pod, POD);
    let class = class_of(request, pod)?;
    let class = Cursor::of(class.as_deref().unwrap_or(&Value::Null), RUNTIME_CLASS);
    check_overhead(request, pod, class)
}

fn class_of(request: &Request, pod: Cursor) -> Result<Option<Arc<Value>>, Status> {
    let Some(name) = pod.at("spec.runtimeClassName").opt_str() else {
        return Ok(None);
    };

    let class = request
        .cluster
        .try_get("node.k8s.io", "runtimeclasses", "", name)?;
    if class.is_none() {
        let why = format!("pod rejected: RuntimeClass {name:?} not found");
        return Err(request.forbidden(pod.value(), why));
    }
    Ok(class)
}

fn check_overhead(request: &Request, pod: Cursor, class: Cursor) -> AdmissionResult {
    let own = pod.at("spec.overhead");
    let defined = class.get("overhead");

    // Even an empty overhead needs a class that defines one.
    let why = if own.is_set() && !defined.is_set() {
        "Pod Overhead set without corresponding RuntimeClass defined Overhead"
    } else if !amounts(own).eq(amounts(defined.get("podFixed"))) {
        "Pod's Overhead doesn't match RuntimeClass's defined Overhead"
    } else {
        return Ok(());
    };
    Err(request.forbidden(pod.value(), format!("pod rejected: {why}")))
}

fn amounts(list: Cursor<'_>) -> impl Iterator<Item = (&str, Option<skiff_meta::BigQuantity>)> {
    list.entries()
        .map(|(resource, amount)| (resource, quantity(amount)))
}

/// Both lists in order, without the tolerations that another one covers.
fn merge_tolerations(own: &[Value], added: &[Value]) -> Vec<Value> {
    let all: Vec<_> = own.iter().chain(added).collect();
    if all.len() > MAX_TOLERATIONS_COMPARED {
        let known: std::collections::HashSet<_> = own.iter().collect();
        return own
            .iter()
            .chain(
                added
                    .iter()
                    .filter(|toleration| !known.contains(toleration)),
            )
            .cloned()
            .collect();
    }

    let mut merged: Vec<Value> = Vec::new();
    for (index, toleration) in all.iter().enumerate() {
        let later = all
            .iter()
            .skip(index + 1)
            .copied()
            .filter(|later| later != toleration);
        if !merged
            .iter()
            .chain(later)
            .any(|other| covers(other, toleration))
        {
            merged.push((*toleration).clone());
        }
    }
    merged
}

fn covers(wide: &Value, narrow: &Value) -> bool {
    let [wide, narrow] = [wide, narrow].map(|it| Cursor::of(it, "core.v1.Toleration"));
    let same = |field| wide.get(field).value() == narrow.get(field).value();
    let any_value = wide.get("operator").str() == "Exists";
    let lasts = |toleration: Cursor| {
        toleration
            .get("tolerationSeconds")
            .opt_int()
            .unwrap_or(i64::MAX)
    };

    wide.value() == narrow.value()
        || ((same("key") || (any_value && !wide.get("key").is_set()))
            && (same("effect") || !wide.get("effect").is_set())
            && (wide.get("effect").str() != "NoExecute" || lasts(wide) >= lasts(narrow))
            && (any_value || (narrow.get("operator").str() == "Equal" && same("value"))))
}
