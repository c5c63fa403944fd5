//! Resolves a pod's priority from its class, and allows only one default class.

use std::sync::Arc;

use skiff_auth::json::text;
use skiff_meta::{GroupResource, Status};
use skiff_value::{Value, json};

use super::{PODS, Plugin, Verdict};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    validate: Some(validate),
    ..Plugin::new("Priority", &[PODS, CLASSES])
};

const CLASSES: GroupResource = GroupResource("scheduling.k8s.io", "priorityclasses");

fn mutate(request: &Request, pod: &mut Value, _: &Config) -> Verdict {
    match (request.is_for(PODS), request.operation, request.subresource) {
        (true, Operation::Create, "") => resolve(request, pod),
        (true, Operation::Update, "") => {
            for field in ["priority", "preemptionPolicy"] {
                if let (None, Some(old)) =
                    (pod["spec"].get(field), request.old()["spec"].get(field))
                {
                    pod["spec"][field] = old.clone();
                    request.sets(format_args!("spec.{field}"));
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn resolve(request: &Request, pod: &mut Value) -> Verdict {
    let class = match text(&pod["spec"]["priorityClassName"]) {
        "" => default_class(request)?,
        name => {
            let missing =
                || request.forbidden(pod, format!("no PriorityClass with name {name} was found"));
            Some(
                request
                    .cluster
                    .try_get(CLASSES.0, CLASSES.1, "", name)?
                    .ok_or_else(missing)?,
            )
        }
    };
    let class = class.as_deref().unwrap_or(&Value::Null);
    let resolved = [
        ("priority", json!(class["value"].as_i64().unwrap_or(0))),
        (
            "preemptionPolicy",
            json!(
                class["preemptionPolicy"]
                    .as_str()
                    .unwrap_or("PreemptLowerPriority")
            ),
        ),
    ];
    for (field, value) in &resolved {
        if let Some(given) = pod["spec"].get(field).filter(|given| *given != value) {
            let what = if given.is_string() {
                "string value of PreemptionPolicy"
            } else {
                "integer value of priority"
            };
            let [given, value] = [given, value].map(|it| it.to_string().replace('"', ""));
            let why = format!(
                "the {what} ({given}) must not be provided in pod spec; \
                 priority admission controller computed {value} from the given PriorityClass name"
            );
            return Err(request.forbidden(pod, why));
        }
    }
    for (field, value) in resolved {
        if pod["spec"].get(field).is_none() {
            request.sets(format_args!("spec.{field}"));
            pod["spec"][field] = value;
        }
    }
    if let Some(name) = class["metadata"]
        .get("name")
        .filter(|name| pod["spec"]["priorityClassName"] != **name)
    {
        request.sets(format_args!("spec.priorityClassName"));
        pod["spec"]["priorityClassName"] = name.clone();
    }
    Ok(())
}

/// If a race left two, the lower one counts.
fn default_class(request: &Request) -> Result<Option<Arc<Value>>, Status> {
    let classes = request
        .cluster
        .try_list(CLASSES.0, CLASSES.1, "")?
        .into_iter();
    Ok(classes
        .filter(|class| class["globalDefault"] == true)
        .min_by_key(|class| class["value"].as_i64()))
}

fn validate(request: &Request, class: &Value) -> Verdict {
    if !request.is_for(CLASSES) || class["globalDefault"] != true {
        return Ok(());
    }
    let is_rival = |other: &Arc<Value>| {
        request.operation == Operation::Create
            || other["metadata"]["name"] != class["metadata"]["name"]
    };
    default_class(request)?
        .filter(is_rival)
        .map_or(Ok(()), |other| {
            let other = text(&other["metadata"]["name"]);
            Err(request.forbidden(
                class,
                format!(
                    "PriorityClass {other} is already marked as default. Only one default can exist"
                ),
            ))
        })
}
