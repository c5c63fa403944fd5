//! The keywords that Kubernetes' dialect of OpenAPI lacks or restricts.

use skiff_meta::Problem;
use skiff_schema::FieldPath;
use skiff_value::Value;

use super::{Legacy, SchemaValidator, each_schema};
use crate::node::is_resource_field;

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];

#[derive(Clone, Copy)]
pub(super) struct Place {
    is_root: bool,
    /// Under the `apiVersion`, `kind` or `metadata` of a resource.
    in_metadata: bool,
    /// Where this is, if defaults are forbidden.
    no_defaults: Option<&'static str>,
}

impl Place {
    pub(super) const ROOT: Place = Place {
        is_root: true,
        in_metadata: false,
        no_defaults: None,
    };

    fn below(self, schema: &Value, keyword: &str, name: &str) -> Place {
        let mut place = Place {
            is_root: false,
            ..self
        };
        if keyword == "additionalProperties" && self.in_metadata {
            place.no_defaults = Some("inside additionalProperties applying to object metadata");
        } else if keyword == "properties" && is_resource_field(name) {
            place.in_metadata |= self.is_root || schema["x-kubernetes-embedded-resource"] == true;
            if self.is_root {
                place.no_defaults = Some("in top-level metadata, apiVersion or kind");
            }
        }
        place
    }
}

impl SchemaValidator {
    pub(super) fn vocabulary(&mut self, schema: &Value, here: &FieldPath, place: Place) {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let at = &FieldPath::Key(here, keyword);
            match keyword.as_str() {
                "description" => continue,
                "type" if !TYPES.iter().any(|known| value == known) => {
                    if self.refuses(Legacy::UnknownType) {
                        self.unsupported(at, value, &TYPES);
                    }

                    if value == "null" {
                        self.report.forbidden(at, "type cannot be set to null, use nullable as an alternative");
                    }
                }
                "$schema" => self.has_unsupported_keyword = true,
                "$ref" | "additionalItems" | "definitions" | "dependencies" | "id" | "patternProperties" => {
                    self.has_unsupported_keyword |= value != "";
                    self.report.forbidden(at, format_args!("{keyword} is not supported"));
                }
                "items" if value.as_array().is_some_and(|schemas| !schemas.is_empty()) => {
                    self.has_unsupported_keyword = true;
                    self.report.forbidden(at, "items must be a schema object and not an array");
                }
                "default" => {
                    self.has_defaults_or_rules = true;
                    if let Some(place) = place.no_defaults {
                        self.report.forbidden(at, format_args!("must not be set {place}"));
                    }
                }
                "nullable" if place.is_root => self.report.forbidden(at, "nullable cannot be true at the root"),
                "uniqueItems" => self
                    .report
                    .forbidden(at, "uniqueItems cannot be set to true since the runtime complexity becomes quadratic"),
                "additionalProperties" if value != true && schema.get("properties").is_some() => {
                    self.report.forbidden(at, "additionalProperties and properties are mutual exclusive");
                }
                "x-kubernetes-embedded-resource" if place.in_metadata => {
                    self.report.forbidden(at, "must not be used inside of resource meta");
                }
                other => {
                    if let Some(name) = other.strip_prefix("x-kubernetes-") {
                        self.extension(name, value, schema, here, at);
                    }
                }
            }

            each_schema(keyword, value, at, |inner, at, name| {
                self.vocabulary(inner, at, place.below(schema, keyword, name))
            });
        }
    }

    pub(super) fn unsupported(&mut self, at: &FieldPath, value: &Value, supported: &[&str]) {
        let why = format_args!("supported values: \"{}\"", supported.join("\", \""));
        self.report
            .add(at, Problem::NotSupported(value.clone()), why);
    }
}
