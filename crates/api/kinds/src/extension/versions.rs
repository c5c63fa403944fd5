//! The versions of a CustomResourceDefinition, with their subresources, columns and selectable fields.

use std::collections::HashSet;

use skiff_meta::names;
use skiff_value::Value;

use crate::Cursor;

const COLUMN_TYPES: [&str; 5] = ["boolean", "date", "integer", "number", "string"];
const COLUMN_FORMATS: [&str; 8] = [
    "byte",
    "date",
    "date-time",
    "double",
    "float",
    "int32",
    "int64",
    "password",
];
const MAX_SELECTABLE: usize = 8;

pub(super) fn validate(spec: Cursor) {
    let versions = spec.get("versions");
    let names: HashSet<_> = versions
        .items()
        .map(|version| version.get("name").str())
        .collect();
    if names.len() < versions.len() {
        versions.invalid("must contain unique version names");
    }
    if versions
        .items()
        .filter(|version| version.get("storage").bool())
        .count()
        != 1
    {
        versions.invalid("must have exactly one version marked as storage version");
    }

    // Kubernetes also reports the first name at a field of its older API.
    versions
        .index(0)
        .get("name")
        .placed(spec.child("version"))
        .check_if_given(names::dns_1035_label);
    for version in versions.items() {
        version.get("name").check(names::dns_1035_label);
        validate_deprecation(version);
    }

    each_distinct(spec, "subresources")
        .for_each(|(_, subresources)| validate_scale(subresources.get("scale")));
    each_distinct(spec, "additionalPrinterColumns")
        .flat_map(|(_, columns)| columns.items())
        .for_each(validate_column);

    for (version, fields) in
        each_distinct(spec, "selectableFields").filter(|(_, fields)| fields.is_set())
    {
        // Kubernetes finds the schema only where it keeps the fields: both shared, or both by version.
        let schema = version.at("schema.openAPIV3Schema");
        if schema.is_set() && is_shared(spec, "schema") == is_shared(spec, "selectableFields") {
            validate_selectable(fields, schema.value());
        } else {
            fields.invalid(
                "needs a schema, and may differ between versions exactly if their schemas do",
            );
        }
    }
}

pub(super) fn is_shared(spec: Cursor, field: &'static str) -> bool {
    let versions = spec.get("versions");
    versions
        .items()
        .skip(1)
        .all(|version| version.get(field).same(versions.index(0).get(field)))
}

/// Each version with its field. What all versions share comes once, reported directly under `spec`.
fn each_distinct<'a>(
    spec: Cursor<'a>,
    field: &'static str,
) -> impl Iterator<Item = (Cursor<'a>, Cursor<'a>)> {
    let shared = is_shared(spec, field);
    let versions = spec
        .get("versions")
        .items()
        .take(if shared { 1 } else { usize::MAX });
    versions.map(move |version| {
        (
            version,
            if shared {
                version.placed(spec)
            } else {
                version
            }
            .get(field),
        )
    })
}

fn validate_deprecation(version: Cursor) {
    let warning = version.get("deprecationWarning");
    let is_printable = warning
        .str()
        .chars()
        .all(|c| c == ' ' || !c.is_control() && !c.is_whitespace());
    if warning.is_set() && !version.get("deprecated").bool() {
        warning.invalid("can only be set for deprecated versions");
    } else if warning.is_set() && !(is_printable && (1..=256).contains(&warning.len())) {
        warning.invalid("must be 1 to 256 bytes of printable text");
    }
}

fn validate_scale(scale: Cursor) {
    let under = |path: Cursor, roots: &[&str]| {
        if !path.is_zero() && !roots.iter().any(|root| path.str().starts_with(root)) {
            path.invalid(format_args!(
                "should be a json path that starts with {}",
                roots.join(" or ")
            ));
        }
    };

    for (field, root) in [
        ("specReplicasPath", ".spec."),
        ("statusReplicasPath", ".status."),
    ] {
        if scale.is_set() && scale.get(field).require() {
            under(scale.get(field), &[root]);
        }
    }
    under(scale.get("labelSelectorPath"), &[".spec.", ".status."]);
}

fn validate_column(column: Cursor) {
    column.get("name").require();
    column.get("type").require();
    for (field, known) in [
        (column.get("type"), &COLUMN_TYPES[..]),
        (column.get("format"), &COLUMN_FORMATS),
    ] {
        if !field.is_zero() && !known.contains(&field.str()) {
            field.invalid(format_args!("must be one of {}", known.join(",")));
        }
    }

    let path = column.get("jsonPath").placed(column.child("JSONPath"));
    if path.require() && !path.str().starts_with('.') {
        path.invalid("must be a simple json path starting with .");
    }
}

fn validate_selectable(fields: Cursor, schema: &Value) {
    let mut seen = HashSet::new();
    for path in fields
        .items()
        .map(|field| field.get("jsonPath"))
        .filter(|path| path.require())
    {
        let resolved = skiff_structural::resolve_field_path(schema, path.str());
        let Some((_, found)) = resolved.filter(|_| !path.str().contains('[')) else {
            path.invalid("is an invalid path: does not refer to a field of the schema");
            continue;
        };

        if path.str().split('.').nth(1) == Some("metadata") {
            path.invalid("must not point to fields in metadata");
        }
        if !matches!(
            found["type"].as_str(),
            Some("string" | "boolean" | "integer")
        ) {
            path.invalid("must point to a field of type string, boolean or integer");
        }
        path.unique(&mut seen);
    }

    if seen.len() > MAX_SELECTABLE {
        fields.too_many(MAX_SELECTABLE);
    }
}

#[cfg(test)]
mod tests {
    use skiff_value::{Value, json};

    use crate::extension::definition::tests::{sample, version};

    #[test]
    fn an_empty_keyword_is_refused_only_where_kubernetes_tells_it_from_none() {
        let with = |mut schema: Value, subresources: Value| {
            schema["type"] = "object".into();
            let mut only = version("v1", true);
            only["schema"]["openAPIV3Schema"] = schema;
            only["subresources"] = subresources;
            json!({"spec": {"versions": [only]}})
        };
        let size = |first: Value| {
            let size =
                json!({"x-kubernetes-int-or-string": true, "anyOf": [first, {"type": "string"}]});
            with(json!({"properties": {"size": size}}), Value::Null)
        };

        let harmless = with(
            json!({"enum": [], "required": [], "anyOf": [{"required": []}]}),
            Value::Null,
        );
        let stored =
            &sample().updated(harmless)["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        assert_eq!(*stored, json!({"type": "object", "anyOf": [{}]}));

        sample().check_creates(&[
            (
                with(json!({"enum": []}), json!({"status": {}})),
                &["spec.validation.openAPIV3Schema: Invalid"],
            ),
            (
                with(json!({"dependencies": {}}), Value::Null),
                &["spec.validation.openAPIV3Schema.dependencies: Forbidden"],
            ),
            (size(json!({"type": "integer"})), &[]),
            (
                size(json!({"type": "integer", "required": []})),
                &[
                    "spec.validation.openAPIV3Schema.properties[size].anyOf[0].type: Forbidden",
                    "spec.validation.openAPIV3Schema.properties[size].anyOf[1].type: Forbidden",
                ],
            ),
        ]);
    }

    #[test]
    fn what_all_versions_share_is_reported_under_the_spec() {
        let with = |field: &str, value: Value, other: Option<Value>| {
            let mut first = version("v1", true);
            first[field] = value;
            let versions: Vec<_> = [first].into_iter().chain(other).collect();
            json!({"spec": {"versions": versions}})
        };
        let columns = json!([{"name": "Size", "type": "integer", "jsonPath": "size"}]);
        sample().check_creates(&[
            (
                with("additionalPrinterColumns", columns.clone(), None),
                &["spec.additionalPrinterColumns[0].JSONPath: Invalid"],
            ),
            (
                with(
                    "additionalPrinterColumns",
                    columns,
                    Some(version("v2", false)),
                ),
                &["spec.versions[0].additionalPrinterColumns[0].JSONPath: Invalid"],
            ),
            (
                with(
                    "selectableFields",
                    json!([{"jsonPath": ".size"}, {"jsonPath": ".brim"}]),
                    None,
                ),
                &["spec.selectableFields[1].jsonPath: Invalid"],
            ),
            (
                with("schema", json!(null), None),
                &["spec.versions[0].schema.openAPIV3Schema: Required"],
            ),
        ]);
    }
}
