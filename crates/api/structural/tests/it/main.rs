//! Schemas as a definition's author and an object's writer meet them.

mod apply;
mod definitions;
mod json_paths;
mod objects;
mod rules;

use skiff_meta::FieldError;
use skiff_release::{Release, Version};
use skiff_structural::Schema;
use skiff_value::{Value, json};

/// Flow-style YAML, which needs few quotes.
fn yaml(text: &str) -> Value {
    skiff_schema::yaml::parse(text.as_bytes(), &mut Default::default()).unwrap()
}

/// A root whose one property, `x`, has this schema.
fn around(schema: &str) -> Value {
    json!({"type": "object", "properties": {"x": yaml(schema)}})
}

fn holding(value: &str) -> Value {
    json!({"apiVersion": "a.io/v1", "kind": "Hat", "metadata": {"name": "a"}, "x": yaml(value)})
}

/// Such as `x.a: Required, x.b: Invalid`.
fn summary(errors: &[FieldError]) -> String {
    let lines = errors.iter().map(|error| {
        format!(
            "{}: {}",
            error.path,
            error.reason().replace("FieldValue", "")
        )
    });
    lines.collect::<Vec<_>>().join(", ")
}

/// Each case is the schema of `x`, its old value or `""`, its new value, and the errors.
fn check_writes(cases: &[(&str, &str, &str, &str)]) {
    for (schema, old, new, expected) in cases {
        let old = (!old.is_empty()).then(|| holding(old));
        let errors = Schema::compile(&around(schema), Release::of(Version::V1_34))
            .validate(&holding(new), old.as_ref())
            .errors;
        assert_eq!(summary(&errors), *expected, "{schema} on {new}: {errors:?}");
    }
}
