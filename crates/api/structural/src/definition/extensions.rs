//! The `x-kubernetes-` keywords: list and map types, and the form of rules.

use foldhash::HashSet;
use skiff_schema::FieldPath::{self, Entry, Index, Key};
use skiff_value::Value;

use super::{Legacy, SchemaValidator};
use crate::field_path::resolve_field_path;
use crate::node::strings;

const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const IN_KEYED_LIST: &str = "if parent array's x-kubernetes-list-type is map";
const REASONS: [&str; 4] = [
    "FieldValueDuplicate",
    "FieldValueForbidden",
    "FieldValueInvalid",
    "FieldValueRequired",
];

impl SchemaValidator {
    /// `here` is the schema's path, and `at` the keyword's.
    pub(super) fn extension(
        &mut self,
        name: &str,
        value: &Value,
        schema: &Value,
        here: &FieldPath,
        at: &FieldPath,
    ) {
        match name {
            "preserve-unknown-fields" if value == false => {
                self.has_unsupported_keyword = true;
                self.report.invalid(at, value, "must be true or undefined");
            }
            "map-type" => {
                self.report.demand(
                    schema,
                    here,
                    "type",
                    "object",
                    "if x-kubernetes-map-type is specified",
                );
                self.one_of(at, value, &["atomic", "granular"]);
            }
            "list-type" => {
                self.report.demand(
                    schema,
                    here,
                    "type",
                    "array",
                    "if x-kubernetes-list-type is specified",
                );
                self.one_of(at, value, &["atomic", "set", "map"]);
                self.list(value.as_str().unwrap_or_default(), schema, here);
            }
            "list-map-keys" => self.report.demand(
                schema,
                here,
                LIST_TYPE,
                "map",
                "if x-kubernetes-list-map-keys is non-empty",
            ),
            "validations" => {
                self.has_defaults_or_rules = true;
                let rules = value.as_array().into_iter().flatten().enumerate();
                rules.for_each(|(index, rule)| self.rule(rule, schema, &Index(at, index)));
            }
            _ => {}
        }
    }

    fn one_of(&mut self, at: &FieldPath, value: &Value, supported: &[&str]) {
        if !supported.iter().any(|known| value == known) {
            self.unsupported(at, value, supported);
        }
    }

    fn list(&mut self, list_type: &str, schema: &Value, here: &FieldPath) {
        let items = &schema["items"];
        let at = &Key(here, "items");
        if matches!(list_type, "set" | "map")
            && items["nullable"] == true
            && self.refuses(Legacy::ListKeys)
        {
            self.report.forbidden(
                &Key(at, "nullable"),
                format_args!("cannot be nullable when {LIST_TYPE} is {list_type}"),
            );
        }

        if list_type == "map" {
            return self.keyed_list(schema, here);
        }

        let loose = match items["type"]
            .as_str()
            .filter(|_| list_type == "set" && schema["type"] == "array")
        {
            Some("array") if items.get(LIST_TYPE).is_some_and(|inner| inner != "atomic") => {
                LIST_TYPE
            }
            Some("object") if items[MAP_TYPE] != "atomic" => MAP_TYPE,
            _ => return,
        };

        if self.refuses(Legacy::SetItems) {
            let why = "must be atomic as item of a list with x-kubernetes-list-type=set";
            self.report.invalid(&Key(at, loose), &items[loose], why);
        }
    }

    fn keyed_list(&mut self, schema: &Value, here: &FieldPath) {
        let (items, at) = (&schema["items"], &Key(here, "items"));
        let keys = &schema[LIST_KEYS];
        let keys_at = &Key(here, LIST_KEYS);
        if keys.is_null() {
            self.report.required(
                keys_at,
                "must not be empty if x-kubernetes-list-type is map",
            );
        }

        let holds_objects = items["type"] == "object";
        match items {
            Value::Null => self
                .report
                .required(at, "must have a schema if x-kubernetes-list-type is map"),
            Value::Array(_) => self.report.invalid(
                at,
                items,
                "must be a single schema if x-kubernetes-list-type is map",
            ),
            _ if holds_objects => {}
            _ => self.report.invalid(
                &Key(at, "type"),
                &items["type"],
                format_args!("must be object {IN_KEYED_LIST}"),
            ),
        }

        let mut seen = HashSet::default();
        let required = strings(&items["required"]).collect::<HashSet<_>>();
        for name in strings(keys) {
            let key = &items["properties"][name];
            let key_at = &Entry(&Key(at, "properties"), name);
            if holds_objects && !seen.insert(name) {
                self.report
                    .invalid(keys_at, keys, "must not contain duplicate entries");
            }

            if holds_objects && key.is_null() {
                self.report.invalid(
                    keys_at,
                    keys,
                    "entries must all be names of item properties",
                );
            } else if holds_objects && (key["type"] == "array" || key["type"] == "object") {
                self.report.invalid(
                    &Key(key_at, "type"),
                    &key["type"],
                    format_args!("must be a scalar type {IN_KEYED_LIST}"),
                );
            }

            let must = |what| format!("this property is in {LIST_KEYS}, so it {what}");
            if key.is_object()
                && !required.contains(name)
                && key["default"].is_null()
                && self.refuses(Legacy::ListKeys)
            {
                self.report.required(
                    &Key(key_at, "default"),
                    must("must have a default or be a required property"),
                );
            }

            if key["nullable"] == true && self.refuses(Legacy::ListKeys) {
                self.report
                    .forbidden(&Key(key_at, "nullable"), must("cannot be nullable"));
            }
        }
    }

    fn rule(&mut self, rule: &Value, schema: &Value, at: &FieldPath) {
        let text = |name: &str| rule[name].as_str().unwrap_or_default();
        let is_blank = |name: &str| !text(name).is_empty() && text(name).trim().is_empty();
        let has_lines = |text: &str| text.contains(['\n', '\r']);
        let message_at = &Key(at, "message");

        if text("rule").trim().is_empty() {
            self.report
                .required(&Key(at, "rule"), "rule is not specified");
        } else if is_blank("message") {
            self.report.invalid(
                message_at,
                &rule["message"],
                "must be non-empty if specified",
            );
        } else if has_lines(text("message").trim()) {
            self.report
                .invalid(message_at, &rule["message"], "must not contain line breaks");
        } else if has_lines(text("rule").trim()) && text("message").is_empty() {
            self.report.required(
                message_at,
                "message must be specified if rule contains line breaks",
            );
        }

        if is_blank("messageExpression") {
            self.report.required(
                &Key(at, "messageExpression"),
                "must be non-empty if specified",
            );
        }
        if let Some(reason) = rule.get("reason") {
            self.one_of(&Key(at, "reason"), reason, &REASONS);
        }
        if has_lines(text("fieldPath")) || resolve_field_path(schema, text("fieldPath")).is_none() {
            self.report.invalid(
                &Key(at, "fieldPath"),
                &rule["fieldPath"],
                "must be a valid path",
            );
        }
    }
}
