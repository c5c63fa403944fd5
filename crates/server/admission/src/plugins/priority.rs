//! Resolves a pod's priority from its class, and allows only one default class.

use std::sync::Arc;

use skiff_meta::{GroupResource, Status};
use skiff_schema::{Cursor, PlainEditor};
use skiff_value::{Value, json};

use super::pod_groups::{self, POD_GROUP, POD_GROUPS};
use super::{AdmissionResult, PODS, Plugin};
use crate::types::{POD, PRIORITY_CLASS};
use crate::{Config, Operation, Request};

pub(super) const PLUGIN: Plugin = Plugin {
    mutate: Some(mutate),
    validate: Some(validate),
    ..Plugin::new("Priority", &[PODS, POD_GROUPS, CLASSES])
};

const CLASSES: GroupResource = GroupResource("scheduling.k8s.io", "priorityclasses");

const FIELDS: [&str; 2] = ["spec.priority", "spec.preemptionPolicy"];

fn mutate(request: &Request, pod: &mut Value, _: &Config) -> AdmissionResult {
    if request.is_for(POD_GROUPS) && request.is(Operation::Create, "") {
        let class = class_of(request, Cursor::of(pod, POD_GROUP))?;
        return pod_groups::set_priority(request, pod, class.as_deref().unwrap_or(&Value::Null));
    }

    let pod = &mut PlainEditor::of(pod, POD);
    match (request.is_for(PODS), request.operation, request.subresource) {
        (true, Operation::Create, "") => resolve(request, pod)?,
        (true, Operation::Update, "") => keep_resolved(request, pod),
        _ => {}
    }
    Ok(())
}

/// A client that replaces a pod from its manifest leaves out what this plugin has set.
fn keep_resolved(request: &Request, pod: &mut PlainEditor) {
    let old = Cursor::of(request.old(), POD);
    for field in FIELDS {
        if !pod.at(field).is_set()
            && let Some(resolved) = old.at(field).if_set()
        {
            pod.set(field, resolved.value().clone());
            request.sets(format_args!("{field}"));
        }
    }
}

fn resolve(request: &Request, pod: &mut PlainEditor) -> AdmissionResult {
    let class = class_of(request, pod.view())?;
    let class = Cursor::of(class.as_deref().unwrap_or(&Value::Null), PRIORITY_CLASS);
    let policy = class
        .get("preemptionPolicy")
        .opt_str()
        .unwrap_or("PreemptLowerPriority");
    let resolved = [json!(class.get("value").int()), json!(policy)];

    for (field, value) in FIELDS.into_iter().zip(&resolved) {
        let given = pod.at(field).value();
        if !given.is_null() && given != value {
            return Err(request.forbidden(pod.view().value(), mismatch(given, value)));
        }
    }

    for (field, value) in FIELDS.into_iter().zip(resolved) {
        if !pod.at(field).is_set() {
            request.sets(format_args!("{field}"));
            pod.set(field, value);
        }
    }
    if let Some(name) = class.at("metadata.name").opt_str()
        && pod.at("spec.priorityClassName").str() != name
    {
        request.sets(format_args!("spec.priorityClassName"));
        pod.set("spec.priorityClassName", name);
    }
    Ok(())
}

fn mismatch(given: &Value, resolved: &Value) -> String {
    let what = if given.is_string() {
        "string value of PreemptionPolicy"
    } else {
        "integer value of priority"
    };
    let [given, resolved] = [given, resolved].map(|it| it.to_string().replace('"', ""));
    format!(
        "the {what} ({given}) must not be provided in pod spec; \
         priority admission controller computed {resolved} from the given PriorityClass name"
    )
}

fn class_of(request: &Request, pod: Cursor) -> Result<Option<Arc<Value>>, Status> {
    let name = pod.at("spec.priorityClassName").str();
    if name.is_empty() {
        return default_class(request);
    }

    let class = request.cluster.try_get(CLASSES.0, CLASSES.1, "", name)?;
    if class.is_none() {
        let why = format!("no PriorityClass with name {name} was found");
        return Err(request.forbidden(pod.value(), why));
    }
    Ok(class)
}

/// If a race left two, the lower one counts.
fn default_class(request: &Request) -> Result<Option<Arc<Value>>, Status> {
    let classes = request
        .cluster
        .try_list(CLASSES.0, CLASSES.1, "")?
        .into_iter();
    Ok(classes
        .filter(|class| is_default(class))
        .min_by_key(|class| Cursor::of(class, PRIORITY_CLASS).get("value").opt_int()))
}

fn is_default(class: &Value) -> bool {
    Cursor::of(class, PRIORITY_CLASS)
        .get("globalDefault")
        .bool()
}

fn validate(request: &Request, class: &Value) -> AdmissionResult {
    if !request.is_for(CLASSES) || !is_default(class) {
        return Ok(());
    }
    let Some(other) = default_class(request)? else {
        return Ok(());
    };

    let other = Cursor::metadata(&other).get("name").str();
    if request.operation != Operation::Create && other == Cursor::metadata(class).get("name").str()
    {
        return Ok(());
    }
    let why =
        format!("PriorityClass {other} is already marked as default. Only one default can exist");
    Err(request.forbidden(class, why))
}
