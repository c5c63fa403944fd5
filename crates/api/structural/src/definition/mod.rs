//! Whether a schema may stand in a CustomResourceDefinition.

mod cost;
mod defaults;
mod extensions;
mod structure;
mod vocabulary;

use std::collections::BTreeSet;

use skiff_cel::StringFormat;
use skiff_meta::FieldError;
use skiff_release::Release;
use skiff_schema::FieldPath;
use skiff_value::Value;

use crate::changes;
use crate::node::Node;
use crate::number_format::{NumberFormat, takes_text};
use crate::report::Report;

/// A write to the status is checked against `properties.status` alone, so nothing else at the root may bear on it.
const ROOT_KEYWORDS_WITH_STATUS: &str = "description example exclusiveMaximum exclusiveMinimum externalDocs format items \
    maxItems maxLength maximum minItems minLength minimum multipleOf pattern properties required title type uniqueItems \
    x-kubernetes-preserve-unknown-fields x-kubernetes-validations";

/// What bears on a schema from the rest of its definition.
#[derive(Default)]
pub struct Circumstances<'a> {
    /// What the server plays.
    pub release: Release,
    /// The status subresource is on.
    pub has_status: bool,
    /// `spec.preserveUnknownFields` is false.
    pub is_pruned: bool,
    /// This is an update that leaves the version's schema as it was.
    pub is_unchanged: bool,
    /// For an update, the schemas of all versions before it.
    pub old_schemas: &'a [&'a Value],
}

/// What older releases of Kubernetes let in. A definition that has such a flaw may keep flaws of that sort.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Legacy {
    NotStructural,
    UnknownType,
    UnprunedDefault,
    SetItems,
    ListKeys,
}

#[derive(Default)]
struct SchemaValidator {
    report: Report,
    tolerated: BTreeSet<Legacy>,
    met: BTreeSet<Legacy>,
    /// Some keyword is outside the dialect.
    has_unsupported_keyword: bool,
    has_defaults_or_rules: bool,
}

/// Every flaw of a schema in canonical form, with paths that start with `path`.
pub fn check_schema(schema: &Value, path: &str, circumstances: &Circumstances) -> Vec<FieldError> {
    let at = FieldPath::Key(&FieldPath::Root, path);
    let mut report = Report::default();
    if circumstances.has_status {
        check_root_for_status(schema, &at, &mut report);
    }

    if circumstances.is_unchanged {
        return report.errors;
    }

    let mut validator = SchemaValidator::default().run(schema, &at, circumstances);
    if !validator.met.is_empty() {
        let old = circumstances
            .old_schemas
            .iter()
            .filter(|old| old.is_object());
        let mut tolerated: BTreeSet<_> = old
            .flat_map(|old| SchemaValidator::default().run(old, &at, circumstances).met)
            .collect();
        tolerated.retain(|flaw| {
            *flaw != Legacy::NotStructural
                || !circumstances.is_pruned && !validator.has_defaults_or_rules
        });

        if !tolerated.is_disjoint(&validator.met) {
            validator = SchemaValidator {
                tolerated,
                ..SchemaValidator::default()
            }
            .run(schema, &at, circumstances);
        }
    }

    report.append(validator.report);
    report.errors
}

fn check_root_for_status(schema: &Value, at: &FieldPath, report: &mut Report) {
    let mut keywords = schema
        .as_object()
        .into_iter()
        .flat_map(|keywords| keywords.keys());
    if let Some(ty) = schema.get("type").filter(|ty| *ty != "object") {
        report.invalid(
            &FieldPath::Key(at, "type"),
            ty,
            "must be object at the root if the status subresource is enabled",
        );
    } else if let Some(name) =
        keywords.find(|name| !ROOT_KEYWORDS_WITH_STATUS.split(' ').any(|it| it == *name))
    {
        let why = format_args!(
            "{name} is not allowed at the root of the schema if the status subresource is enabled"
        );
        report.invalid(at, schema, why);
    }
}

impl SchemaValidator {
    /// Defaults are looked at only in a structural schema, and rules only if its defaults are good too.
    fn run(
        mut self,
        schema: &Value,
        at: &FieldPath,
        circumstances: &Circumstances,
    ) -> SchemaValidator {
        self.vocabulary(schema, at, vocabulary::Place::ROOT);

        let mut flaws = Report::default();
        if !self.has_unsupported_keyword {
            structure::check(schema, at, &mut flaws);
        } else if self.report.is_empty() {
            flaws.invalid(at, &"".into(), "$schema is not supported");
        }

        if self.has_unsupported_keyword || !flaws.is_empty() {
            if self.refuses(Legacy::NotStructural) {
                self.report.append(flaws);
            }
        } else if self.has_defaults_or_rules {
            let root = Node::root(schema, circumstances.release);
            let before = self.report.errors.len();
            self.defaults(&root, at, None);
            if self.report.errors.len() == before {
                cost::check(
                    &root,
                    at,
                    &expressions_of(circumstances.old_schemas),
                    &mut self.report,
                );
            }
        }
        self
    }

    fn refuses(&mut self, flaw: Legacy) -> bool {
        self.met.insert(flaw);
        !self.tolerated.contains(&flaw)
    }
}

/// Visits the schemas directly under one keyword, with their paths and, for properties, their names.
fn each_schema<'a>(
    keyword: &str,
    value: &'a Value,
    at: &FieldPath,
    mut visit: impl FnMut(&'a Value, &FieldPath, &str),
) {
    match (keyword, value) {
        ("properties" | "definitions" | "dependencies", Value::Object(schemas)) => {
            schemas
                .iter()
                .for_each(|(name, schema)| visit(schema, &FieldPath::Entry(at, name), name));
        }
        ("allOf" | "anyOf" | "oneOf" | "items", Value::Array(schemas)) => {
            schemas
                .iter()
                .enumerate()
                .for_each(|(index, schema)| visit(schema, &FieldPath::Index(at, index), ""));
        }
        ("additionalProperties" | "items" | "not", Value::Object(_)) => visit(value, at, ""),
        _ => {}
    }
}

/// The formats that nothing checks.
pub fn unrecognized_formats(schema: &Value, release: Release) -> Vec<&str> {
    let is_by_type = release.has(changes::FORMATS_BY_TYPE);
    let is_unrecognized = |schema: &Value, format: &str| {
        if takes_text(schema) {
            (is_by_type || schema["type"] == "string") && StringFormat::named(format).is_none()
        } else {
            is_by_type && NumberFormat::of(schema).is_none()
        }
    };

    let formats = all_schemas(schema).into_iter().filter_map(|schema| {
        let format = schema["format"].as_str()?;
        is_unrecognized(schema, format).then_some(format)
    });
    formats.collect()
}

/// The item types, other than scalars, of the lists that are declared as sets.
pub fn compound_set_items(schema: &Value) -> impl Iterator<Item = &str> {
    all_schemas(schema)
        .into_iter()
        .filter(|schema| schema["x-kubernetes-list-type"] == "set")
        .filter_map(|schema| schema["items"]["type"].as_str())
        .filter(|ty| matches!(*ty, "object" | "array"))
}

/// The rules and the message expressions, wherever they stand.
fn expressions_of<'a>(schemas: &[&'a Value]) -> BTreeSet<&'a str> {
    let schemas = schemas.iter().flat_map(|schema| all_schemas(schema));
    let rules = schemas
        .filter_map(|schema| schema["x-kubernetes-validations"].as_array())
        .flatten();
    rules
        .flat_map(|rule| [&rule["rule"], &rule["messageExpression"]])
        .filter_map(Value::as_str)
        .collect()
}

/// A schema and all those inside it.
fn all_schemas(root: &Value) -> Vec<&Value> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(&schema) = found.get(next) {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            each_schema(keyword, value, &FieldPath::Root, |inner, _, _| {
                found.push(inner)
            });
        }
        next += 1;
    }
    found
}
