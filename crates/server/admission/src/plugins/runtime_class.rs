//! Gives a new pod the overhead, node selector and tolerations of its RuntimeClass.

use std::sync::Arc;

use skiff_auth::json::{items, text};
use skiff_meta::Status;
use skiff_value::{Text, Value};

use super::{PODS, Plugin, Verdict, quantity};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    validate: Some(validate),
    ..Plugin::new("RuntimeClass", &[PODS])
};

/// Dropping redundant tolerations compares every pair, so a longer list only gains those it lacks.
const MAX_TOLERATIONS_COMPARED: usize = 256;

fn mutate(request: &Request, pod: &mut Value, _: &Config) -> Verdict {
    if !request.is(Operation::Create, "") {
        return Ok(());
    }
    let Some(class) = class(request, pod)? else {
        return Ok(());
    };
    if let Some(overhead) = class["overhead"].get("podFixed") {
        if pod["spec"]["overhead"]
            .as_object()
            .is_some_and(|own| !own.is_empty())
        {
            check_overhead(request, pod, &class)?;
        } else {
            request.sets(format_args!("spec.overhead"));
        }
        pod["spec"]["overhead"] = overhead.clone();
    }
    let Some(scheduling) = class.get("scheduling") else {
        return Ok(());
    };
    for (key, value) in scheduling["nodeSelector"].as_object().into_iter().flatten() {
        let own = &mut pod["spec"]["nodeSelector"][key];
        if !own.is_null() && own != value {
            let value = text(value);
            let own = text(own);
            let why = format!(
                "conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; pod.spec.nodeSelector[{key}] = {own}"
            );
            return Err(request.forbidden(pod, why));
        }
        if own.is_null() {
            request.sets(format_args!("spec.nodeSelector[{key}]"));
            *own = value.clone();
        }
    }
    let merged = merge_tolerations(
        pod["spec"].get("tolerations").map_or(&[], items),
        items(&scheduling["tolerations"]),
    );
    if merged != items(&pod["spec"]["tolerations"]) {
        request.sets(format_args!("spec.tolerations"));
        pod["spec"]["tolerations"] = Value::Array(merged);
    }
    Ok(())
}

fn validate(request: &Request, pod: &Value) -> Verdict {
    if !request.is(Operation::Create, "") {
        return Ok(());
    }
    check_overhead(
        request,
        pod,
        class(request, pod)?.as_deref().unwrap_or(&Value::Null),
    )
}

fn class(request: &Request, pod: &Value) -> Result<Option<Arc<Value>>, Status> {
    let find = |name| {
        let missing = || {
            request.forbidden(
                pod,
                format!("pod rejected: RuntimeClass {name:?} not found"),
            )
        };
        request
            .cluster
            .try_get("node.k8s.io", "runtimeclasses", "", name)?
            .ok_or_else(missing)
    };
    pod["spec"]["runtimeClassName"]
        .as_str()
        .map(find)
        .transpose()
}

fn check_overhead(request: &Request, pod: &Value, class: &Value) -> Verdict {
    fn amounts(list: &Value) -> impl Iterator<Item = (&Text, Option<skiff_meta::BigQuantity>)> {
        list.as_object()
            .into_iter()
            .flatten()
            .map(|(resource, amount)| (resource, quantity(amount)))
    }
    // Even an empty overhead needs a class that defines one.
    let is_unfounded = pod["spec"].get("overhead").is_some() && class.get("overhead").is_none();
    if !is_unfounded
        && amounts(&pod["spec"]["overhead"]).eq(amounts(&class["overhead"]["podFixed"]))
    {
        return Ok(());
    }
    let why = match class.get("overhead") {
        Some(_) => "Pod's Overhead doesn't match RuntimeClass's defined Overhead",
        None => "Pod Overhead set without corresponding RuntimeClass defined Overhead",
    };
    Err(request.forbidden(pod, format!("pod rejected: {why}")))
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
    let same = |field| wide[field] == narrow[field];
    let any_value = wide["operator"] == "Exists";
    let lasts = |toleration: &Value| toleration["tolerationSeconds"].as_i64().unwrap_or(i64::MAX);
    wide == narrow
        || ((same("key") || (any_value && wide["key"].is_null()))
            && (same("effect") || wide["effect"].is_null())
            && (wide["effect"] != "NoExecute" || lasts(wide) >= lasts(narrow))
            && (any_value || (narrow["operator"] == "Equal" && same("value"))))
}
