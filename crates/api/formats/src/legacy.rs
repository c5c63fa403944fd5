//! Definitions, which kube-apiserver stores in a version that it no longer serves.

use skiff_value::{Value, json};

/// Leaves any other object as it is.
pub(crate) fn upgrade_definition(object: &mut Value) {
    if object["apiVersion"] == "apiextensions.k8s.io/v1beta1" && object["spec"].is_object() {
        upgrade_spec(&mut object["spec"]);
        object["apiVersion"] = "apiextensions.k8s.io/v1".into();
    }
}

/// v1beta1 holds once what all versions share.
fn upgrade_spec(spec: &mut Value) {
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
