//! What makes a schema structural: every field has a type, and `allOf` and its like only restrict values.

use skiff_cel::Pattern;
use skiff_schema::FieldPath::{self, Entry, Key};
use skiff_value::{Text, Value};

use super::each_schema;
use crate::report::Report;

const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";

pub(super) fn check(root: &Value, at: &FieldPath, report: &mut Report) {
    node(root, at, "at the root", report);
    resource(root, at, report);

    if let Some(ty) = root.get("type").filter(|ty| *ty != "object") {
        report.invalid(&Key(at, "type"), ty, "must be object at the root");
    }
    if root.get("additionalProperties").is_some() {
        report.forbidden(
            &Key(at, "additionalProperties"),
            "must not be used at the root",
        );
    }

    let is_allowed = |(keyword, value): (&Text, &Value)| match keyword.as_str() {
        "properties" => keywords(value).all(|(name, _)| name == "name" || name == "generateName"),
        keyword => matches!(keyword, "type" | "default") || is_documentation(keyword),
    };
    if !keywords(&root["properties"]["metadata"]).all(is_allowed) {
        let why = "must not specify anything other than name and generateName, but metadata is implicitly specified";
        report.forbidden(&Entry(&Key(at, "properties"), "metadata"), why);
    }

    for (keyword, value) in keywords(root).filter(|(keyword, _)| is_logical_junctor(keyword)) {
        each_schema(keyword, value, &Key(at, keyword), |inner, from, _| {
            declared(inner, from, root, at, report)
        });
    }
}

fn keywords(schema: &Value) -> impl Iterator<Item = (&Text, &Value)> {
    schema.as_object().into_iter().flatten()
}

fn is_logical_junctor(keyword: &str) -> bool {
    matches!(keyword, "allOf" | "anyOf" | "oneOf" | "not")
}

fn is_documentation(keyword: &str) -> bool {
    matches!(keyword, "example" | "externalDocs")
}

fn node(schema: &Value, here: &FieldPath, place: &str, report: &mut Report) {
    let mut is_typed = false;
    for (keyword, value) in keywords(schema) {
        let at = &Key(here, keyword);
        is_typed |= matches!(
            keyword.as_str(),
            "type" | EMBEDDED | INT_OR_STRING | PRESERVES
        );

        match keyword.as_str() {
            "type" if value == "array" && !schema["items"].is_object() => {
                report.required(&Key(here, "items"), "must be specified");
            }
            "items" => each_schema(keyword, value, at, |it, at, _| {
                node(it, at, "for specified array items", report)
            }),
            "properties" | "additionalProperties" => {
                each_schema(keyword, value, at, |it, at, _| {
                    node(it, at, "for specified object fields", report)
                });
            }
            "pattern" => pattern(value, at, report),
            "anyOf" if is_int_or_string(value) => {}
            keyword if is_logical_junctor(keyword) => {
                each_schema(keyword, value, at, |inner, at, _| {
                    restriction(
                        inner,
                        at,
                        keyword == "allOf" && matches!(at, FieldPath::Index(_, 0)),
                        report,
                    );
                })
            }
            EMBEDDED => embedded(schema, here, report),
            _ => {}
        }

        if matches!(keyword.as_str(), EMBEDDED | PRESERVES) && schema[INT_OR_STRING] == true {
            report.invalid(
                at,
                value,
                "must be false if x-kubernetes-int-or-string is true",
            );
        }
    }

    if !is_typed {
        report.required(
            &Key(here, "type"),
            format_args!("must not be empty {place}"),
        );
    }
}

fn pattern(value: &Value, at: &FieldPath, report: &mut Report) {
    if let Err(why) = Pattern::check(value.as_str().unwrap_or_default()) {
        report.invalid(
            at,
            value,
            format_args!("must be a valid regular expression, but isn't: {why}"),
        );
    }
}

/// The one `anyOf` that may name types.
fn is_int_or_string(alternatives: &Value) -> bool {
    let is_only = |schema, ty: &str| {
        keywords(schema).all(|it| is_documentation(it.0) || it.0 == "type") && schema["type"] == ty
    };
    matches!(alternatives.as_array().map(Vec::as_slice), Some([a, b]) if is_only(a, "integer") && is_only(b, "string"))
}

fn embedded(schema: &Value, at: &FieldPath, report: &mut Report) {
    report.demand(
        schema,
        at,
        "type",
        "object",
        "if x-kubernetes-embedded-resource is true",
    );

    if schema.get("additionalProperties").is_some() {
        report.forbidden(
            &Key(at, "additionalProperties"),
            "must not be used if x-kubernetes-embedded-resource is set",
        );
    }

    if schema.get("properties").is_none() && schema[PRESERVES] != true {
        report.required(
            &Key(at, "properties"),
            format_args!("must not be empty if {EMBEDDED} is true without {PRESERVES}"),
        );
    }

    // The root is a resource whether it says so or not.
    if !matches!(at, Key(FieldPath::Root, _)) {
        resource(schema, at, report);
    }
}

fn resource(schema: &Value, at: &FieldPath, report: &mut Report) {
    for (name, ty) in [
        ("apiVersion", "string"),
        ("kind", "string"),
        ("metadata", "object"),
    ] {
        if let Some(found) = schema["properties"]
            .get(name)
            .map(|field| &field["type"])
            .filter(|found| *found != ty)
        {
            report.invalid(
                &Key(&Entry(&Key(at, "properties"), name), "type"),
                found,
                format_args!("must be {ty}"),
            );
        }
    }
}

/// A schema under `allOf`, `anyOf`, `oneOf` or `not`.
fn restriction(schema: &Value, here: &FieldPath, may_be_int_or_string: bool, report: &mut Report) {
    for (keyword, value) in keywords(schema) {
        let at = &Key(here, keyword);
        match keyword.as_str() {
            "anyOf" if may_be_int_or_string && is_int_or_string(value) => {}
            "additionalProperties" if value == false => {}
            "type"
            | "title"
            | "description"
            | "x-kubernetes-validations"
            | "x-kubernetes-list-map-keys" => {
                report.forbidden(at, "must be empty to be structural");
            }
            "nullable" | EMBEDDED | INT_OR_STRING | PRESERVES => {
                report.forbidden(at, "must be false to be structural")
            }
            "additionalProperties"
            | "default"
            | "x-kubernetes-list-type"
            | "x-kubernetes-map-type" => {
                report.forbidden(at, "must be undefined to be structural");
            }
            "pattern" => pattern(value, at, report),
            keyword => each_schema(keyword, value, at, |inner, at, name| {
                if name == "metadata" {
                    report.forbidden(at, "must not be specified in a nested context");
                }
                restriction(inner, at, false, report);
            }),
        }
    }
}

/// The fields and items that a restriction at the root speaks of must be declared outside it too.
fn declared(
    restriction: &Value,
    from: &FieldPath,
    schema: &Value,
    at: &FieldPath,
    report: &mut Report,
) {
    if !schema.is_object() {
        return report.required(at, format_args!("because it is defined in {from}"));
    }
    for (keyword, value) in keywords(restriction) {
        each_schema(
            keyword,
            value,
            &Key(from, keyword),
            |inner, from, name| match keyword.as_str() {
                "properties" => declared(
                    inner,
                    from,
                    &schema[keyword][name],
                    &Entry(&Key(at, keyword), name),
                    report,
                ),
                "items" => declared(inner, from, &schema[keyword], &Key(at, keyword), report),
                "additionalProperties" => {}
                _ => declared(inner, from, schema, at, report),
            },
        );
    }
}
