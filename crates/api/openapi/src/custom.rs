//! The published schemas of custom kinds.

use skiff_kinds::Resource;
use skiff_value::{Value, json};

use crate::definitions::Definitions;
use crate::{Dialect, descriptions};

/// Declares the kind and its list, from the `spec.versions` entry.
pub(crate) fn declare(resource: &Resource, version: &Value, definitions: &mut Definitions) {
    let declared = &version["schema"]["openAPIV3Schema"];
    let is_v2 = definitions.dialect == Dialect::V2;
    // Clients that read v2 would take a declared field as a sign that there are no others.
    let is_open =
        !declared.is_object() || is_v2 && declared["x-kubernetes-preserve-unknown-fields"] == true;
    let mut schema = match (is_open, is_v2) {
        (true, _) => json!({"type": "object"}),
        (_, true) => skiff_structural::for_openapi_v2(declared),
        _ => declared.clone(),
    };

    if !is_open {
        complete(&mut schema, definitions);
        add_identity(&mut schema, "ObjectMeta", definitions);
    }
    add_selectable(&mut schema, version);
    let item = definitions.declare(&resource.kind, &resource.kind.name, schema);

    let items = json!({"type": "array", "items": item, "description": format!("List of {}.", resource.plural)});
    let description = format!("{} is a list of {}", resource.list_kind, resource.kind.name);
    let mut list = json!({"type": "object", "description": description, "required": ["items"], "properties": {"items": items}});
    add_identity(&mut list, "ListMeta", definitions);
    list["properties"]["metadata"]["description"] = "Standard list metadata.".into();
    add_selectable(&mut list, version);
    definitions.declare(&resource.kind, &resource.list_kind, list);
}

fn add_selectable(schema: &mut Value, version: &Value) {
    if let Some(fields) = version["selectableFields"].as_array() {
        let paths = fields.iter().map(|field| {
            field["jsonPath"]
                .as_str()
                .unwrap_or_default()
                .trim_start_matches('.')
        });
        schema["x-kubernetes-selectable-fields"] =
            paths.map(|path| json!({"fieldPath": path})).collect();
    }
}

/// Spells out what the `x-kubernetes-` switches imply.
fn complete(schema: &mut Value, definitions: &mut Definitions) {
    let Some(fields) = schema.as_object_mut() else {
        return;
    };

    let is_v2 = definitions.dialect == Dialect::V2;
    fields.retain(|key, _| !is_v2 || key != "default");
    for (key, child) in fields.iter_mut() {
        match (key.as_str(), child) {
            ("properties", Value::Object(properties)) => properties
                .values_mut()
                .for_each(|it| complete(it, definitions)),
            ("items" | "additionalProperties", child) => complete(child, definitions),
            _ => {}
        }
    }

    if !is_v2
        && schema["x-kubernetes-int-or-string"] == true
        && schema.get("anyOf").is_none()
        && schema.get("allOf").is_none()
    {
        schema["anyOf"] = json!([{"type": "integer"}, {"type": "string"}]);
    }

    if schema["x-kubernetes-embedded-resource"] == true
        && !(is_v2 && schema["x-kubernetes-preserve-unknown-fields"] == true)
    {
        add_identity(schema, "ObjectMeta", definitions);
        let mut required = schema["required"].as_array().cloned().unwrap_or_default();
        let missing: Vec<_> = ["kind", "apiVersion"]
            .map(Value::from)
            .into_iter()
            .filter(|it| !required.contains(it))
            .collect();
        required.extend(missing);
        schema["required"] = required.into();
    }
}

fn add_identity(schema: &mut Value, metadata_type: &str, definitions: &mut Definitions) {
    let metadata = definitions.meta(metadata_type);
    for (name, field) in [
        ("apiVersion", json!({"type": "string"})),
        ("kind", json!({"type": "string"})),
        ("metadata", metadata),
    ] {
        schema["properties"][name] = definitions.annotate(
            field,
            [(
                "description",
                descriptions::find("io.k8s.api.core.v1.ConfigMap", name),
            )],
        );
    }
}
