//! Server-side apply with the type of a schema.

use skiff_merge::{Force, Ownable, Writer};
use skiff_release::Release;
use skiff_structural::Schema;
use skiff_value::{Value, json};

use crate::{around, holding, yaml};

/// The fields that a first apply of `x` owns, or why it fails.
fn owned(schema: &str, value: &str) -> Result<Value, String> {
    let ty = Schema::compile(&around(schema), Release::default()).ty();
    let now = "2025-01-01T00:00:00Z";
    let writer = Writer {
        manager: "m",
        api_version: "a.io/v1",
        subresource: None,
        now,
        ty: &ty,
        scope: &Ownable::All,
        versions: None,
    };
    let live = json!({"apiVersion": "a.io/v1", "kind": "Hat"});
    let object = skiff_merge::apply(&live, holding(value), &writer, Force::No)
        .map_err(|error| error.to_string())?;
    Ok(object["metadata"]["managedFields"][0]["fieldsV1"]["f:x"].clone())
}

#[test]
fn list_and_map_types_decide_what_is_owned() {
    let closed = "{type: object, properties: {a: {type: string}}}";
    let open = "{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: string}}}";
    let keyed = "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a, b],
        items: {type: object, properties: {a: {type: string}, b: {type: integer, default: 1}}}}";
    let embedded = "{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}";
    let cases = [
        (
            open,
            "{a: a, z: {b: [1]}}",
            Ok("{'f:a': {}, 'f:z': {'.': {}, 'f:b': {}}}"),
        ),
        (
            "{type: object, x-kubernetes-map-type: atomic, properties: {a: {type: string}}}",
            "{a: a}",
            Ok("{}"),
        ),
        (
            "{x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: string}}}",
            "1",
            Ok("{}"),
        ),
        (
            "{type: array, x-kubernetes-list-type: set, items: {type: integer}}",
            "[1]",
            Ok("{'v:1': {}}"),
        ),
        (
            keyed,
            "[{a: a}]",
            Ok(r#"{'k:{"a":"a","b":1}': {'.': {}, 'f:a': {}}}"#),
        ),
        (
            embedded,
            "{metadata: {finalizers: [a]}}",
            Ok(r#"{'f:metadata': {'f:finalizers': {'v:"a"': {}}}}"#),
        ),
        (
            "{type: array, x-kubernetes-list-type: set, items: {type: object}}",
            "[{}]",
            Err("an item of a set must be"),
        ),
        (closed, "{z: 1}", Err(".x.z: field not declared in schema")),
        (
            keyed,
            "[{a: a}, {a: a, b: 1}]",
            Err("duplicate entries for key"),
        ),
    ];
    for (schema, value, expected) in cases {
        match (owned(schema, value), expected) {
            (Err(why), Err(phrase)) => assert!(why.contains(phrase), "{why}"),
            (found, expected) => {
                assert_eq!(found, expected.map(yaml).map_err(String::from), "{schema}")
            }
        }
    }
}
