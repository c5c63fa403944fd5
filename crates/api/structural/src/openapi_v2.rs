//! Takes out of a schema what OpenAPI v2, or kubectl's validation of it, cannot express.

use skiff_value::{Map, Value};

/// The schema as OpenAPI v2 must publish it: looser than the real one wherever it cannot be exact.
pub fn for_openapi_v2(schema: &Value) -> Value {
    let mut schema = schema.clone();
    loosen(&mut schema);
    schema
}

fn loosen(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    let is_nullable = keywords
        .remove("nullable")
        .is_some_and(|nullable| nullable == true);
    let is_open = keywords
        .get("x-kubernetes-preserve-unknown-fields")
        .is_some_and(|preserves| preserves == true);
    let is_compound = keywords
        .get("type")
        .is_some_and(|ty| ty == "object" || ty == "array");

    keywords.retain(|name, _| match name.as_str() {
        "allOf" | "anyOf" | "oneOf" | "not" => false,
        "items" | "properties" => !is_nullable && !is_open,
        "type" => !(is_nullable || is_open && is_compound),
        _ => true,
    });
    drop_required_nullables(keywords);

    for (name, value) in keywords {
        match (name.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(loosen),
            ("items" | "additionalProperties", schema) => loosen(schema),
            _ => {}
        }
    }
}

/// kubectl takes a null for a missing field.
fn drop_required_nullables(keywords: &mut Map) {
    let Some(Value::Array(mut required)) = keywords.remove("required") else {
        return;
    };
    required.retain(|name| {
        let property = keywords
            .get("properties")
            .zip(name.as_str())
            .and_then(|(all, name)| all.get(name));
        property
            .or(keywords.get("additionalProperties"))
            .is_none_or(|schema| schema["nullable"] != true)
    });
    if !required.is_empty() {
        keywords.insert("required".into(), required.into());
    }
}
