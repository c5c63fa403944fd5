//! The versions that kube-apiserver stores in but does not serve, and how they become the served ones.

use skiff_value::{Value, json};

const DEFINITIONS: &str = "apiextensions.k8s.io/v1beta1";

/// But for definitions, each has the fields and the field numbers of its successor.
const SUCCESSORS: [(&str, &str); 4] = [
    (DEFINITIONS, "apiextensions.k8s.io/v1"),
    (
        "apiregistration.k8s.io/v1beta1",
        "apiregistration.k8s.io/v1",
    ),
    ("resource.k8s.io/v1beta2", "resource.k8s.io/v1"),
    ("storage.k8s.io/v1beta1", "storage.k8s.io/v1"),
];

/// The version whose protobuf type reads a message of `api_version`.
pub(crate) fn wire_version(api_version: &str) -> &str {
    successor(api_version)
        .filter(|_| api_version != DEFINITIONS)
        .unwrap_or(api_version)
}

pub(crate) fn upgrade(object: &mut Value) {
    let Some(successor) = object["apiVersion"].as_str().and_then(successor) else {
        return;
    };
    if object["apiVersion"] == DEFINITIONS && object["spec"].is_object() {
        upgrade_definition(&mut object["spec"]);
    }
    object["apiVersion"] = successor.into();
}

fn successor(api_version: &str) -> Option<&'static str> {
    SUCCESSORS
        .iter()
        .find(|(old, _)| *old == api_version)
        .map(|(_, new)| *new)
}

/// v1beta1 holds once what all versions share.
fn upgrade_definition(spec: &mut Value) {
    let shared = [
        ("validation", "schema"),
        ("subresources", "subresources"),
        ("additionalPrinterColumns", "additionalPrinterColumns"),
        ("selectableFields", "selectableFields"),
    ];

    let shared = shared.map(|(old, new)| (new, remove(spec, old)));
    for version in maps_in(spec, "versions") {
        for (name, value) in shared.iter().filter(|(_, value)| !value.is_null()) {
            version[*name] = value.clone();
        }
        for column in maps_in(version, "additionalPrinterColumns") {
            column["jsonPath"] = remove(column, "JSONPath");
        }
    }

    remove(spec, "version");
    if let Some(conversion) = spec
        .get_mut("conversion")
        .filter(|conversion| conversion["strategy"] == "Webhook")
    {
        let client = remove(conversion, "webhookClientConfig");
        let versions = remove(conversion, "conversionReviewVersions");
        conversion["webhook"] =
            json!({"clientConfig": client, "conversionReviewVersions": versions});
    }
}

fn remove(object: &mut Value, name: &str) -> Value {
    object
        .as_object_mut()
        .and_then(|fields| fields.remove(name))
        .unwrap_or_default()
}

fn maps_in<'v>(object: &'v mut Value, list: &str) -> impl Iterator<Item = &'v mut Value> + use<'v> {
    object
        .get_mut(list)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter(|item| item.is_object())
}
