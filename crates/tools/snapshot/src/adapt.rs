//! Changes another cluster's objects so that they run in a simulation, and lead nowhere outside it.

use std::collections::HashSet;

use serde_json::{Value, json};
use skiff_meta::time;

const MISSING_OWNERS: &str = "skiff/missing-owners";
pub(crate) const OWNERS_NOTE: &str =
    "references to owners that were not read are in the annotation skiff/missing-owners";
const CALLS_OUT: &str = "left out (they would call the source's servers)";

/// Whether an import takes what Secrets hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SecretValues {
    /// Their keys stay, with empty values.
    LeftOut,
    /// They are copied whole.
    Copied,
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns whether the object is kept. `note` takes what was done, and to what.
pub(crate) fn adapt(
    resource: &str,
    object: &mut Value,
    secrets: SecretValues,
    note: &mut dyn FnMut(&str, &str),
) -> bool {
    let name = text(&object["metadata"]["name"]).to_owned();
    let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));

    match (group, plural) {
        (
            "admissionregistration.k8s.io",
            "mutatingwebhookconfigurations" | "validatingwebhookconfigurations",
        ) => {
            note(CALLS_OUT, &format!("{plural}/{name}"));
            return false;
        }
        // skiff registers its own APIs and those of definitions.
        ("apiregistration.k8s.io", "apiservices") => {
            if object["spec"]["service"].is_object() {
                note(CALLS_OUT, &format!("{plural}/{name}"));
            }
            return false;
        }
        ("apiextensions.k8s.io", "customresourcedefinitions")
            if object["spec"]["conversion"]["strategy"] == "Webhook" =>
        {
            object["spec"]["conversion"] = json!({"strategy": "None"});
            note(
                "without their conversion webhooks, so other versions differ only in name",
                &name,
            );
        }
        // These hold the addresses of the source's apiservers.
        ("", "endpoints") | ("discovery.k8s.io", "endpointslices") => {
            return name != "kubernetes" || object["metadata"]["namespace"] != "default";
        }
        ("", "secrets") if secrets == SecretValues::LeftOut => {
            clear_secret(object);
            note("values left out (--secret-values copies them)", resource);
        }
        ("", "nodes") => mark_simulated(object),
        ("", "pods") => name_images_as_specified(object),
        _ => {}
    }
    true
}

/// Tools keep copies of a Secret in its annotations, so those go too, but for the ones that tie it to an account.
fn clear_secret(secret: &mut Value) {
    for (key, value) in secret
        .get_mut("data")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        // Validation wants JSON there: this is `{}`.
        *value = if matches!(key.as_str(), ".dockerconfigjson" | ".dockercfg") {
            "e30="
        } else {
            ""
        }
        .into();
    }

    if let Some(annotations) = secret
        .pointer_mut("/metadata/annotations")
        .and_then(Value::as_object_mut)
    {
        annotations.retain(|key, _| key.starts_with("kubernetes.io/service-account."));
    }
}

/// The apiserver dials neither a simulated node nor its pods.
fn mark_simulated(node: &mut Value) {
    let is_down = items(&node["status"]["conditions"])
        .iter()
        .any(|it| it["type"] == "Ready" && it["status"] != "True");
    set(node, "labels", "skiff/simulated", "imported".into());

    if let Some(annotations) = node
        .pointer_mut("/metadata/annotations")
        .and_then(Value::as_object_mut)
    {
        annotations
            .retain(|key, _| !matches!(key.as_str(), "skiff/kubelet-endpoint" | "skiff/pool"));
    }
    if is_down {
        set(node, "annotations", "skiff/simulate", "silent".into());
    }
}

/// A runtime reports the resolved name of an image. To the simulation that would be another image, and a restart.
fn name_images_as_specified(pod: &mut Value) {
    for (specified, reported) in [
        ("initContainers", "/status/initContainerStatuses"),
        ("containers", "/status/containerStatuses"),
        ("ephemeralContainers", "/status/ephemeralContainerStatuses"),
    ] {
        let containers = items(&pod["spec"][specified]).to_vec();
        for status in pod
            .pointer_mut(reported)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            let container = containers
                .iter()
                .find(|container| container["name"] == status["name"]);
            if let Some((container, image)) = container.zip(status.get_mut("image")) {
                *image = container["image"].clone();
            }
        }
    }
}

/// The garbage collector would take an owner that was not read for one that is gone.
pub(crate) fn move_missing_owners(object: &mut Value, uids: &HashSet<String>) {
    let owners = items(&object["metadata"]["ownerReferences"])
        .iter()
        .cloned();
    let (present, missing): (Vec<_>, Vec<_>) =
        owners.partition(|owner| uids.contains(text(&owner["uid"])));
    object["metadata"]["ownerReferences"] = present.into();
    set(
        object,
        "annotations",
        MISSING_OWNERS,
        Value::from(missing).to_string(),
    );
}

pub(crate) fn placeholder_namespace(name: &str) -> Value {
    let spec = json!({"finalizers": ["kubernetes"]});
    let status = json!({"phase": "Active"});
    json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": new_metadata(name),
        "spec": spec,
        "status": status,
    })
}

/// As large as a plain simulated node.
pub(crate) fn placeholder_node(name: &str) -> Value {
    let size = json!({"cpu": "32", "memory": "128Gi", "ephemeral-storage": "1Ti", "pods": "110"});
    let status = json!({"capacity": size, "allocatable": size});
    let mut node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": new_metadata(name),
        "status": status,
    });
    node["metadata"]["labels"] =
        json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
    mark_simulated(&mut node);
    node
}

fn new_metadata(name: &str) -> Value {
    json!({"name": name, "uid": uuid::Uuid::new_v4().to_string(), "creationTimestamp": time::now()})
}

fn set(object: &mut Value, map: &str, key: &str, value: String) {
    let entries = &mut object["metadata"][map];
    if !entries.is_object() {
        *entries = json!({});
    }
    entries[key] = value.into();
}
