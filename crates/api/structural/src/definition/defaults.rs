//! A default must be what a client could have sent: pruned and valid.

use skiff_schema::FieldPath::{self, Entry, Index, Key, Root};
use skiff_schema::Findings;
use skiff_value::{Value, json};

use super::{Legacy, SchemaValidator};
use crate::node::{Node, is_resource_field};
use crate::report::Report;
use crate::{decoding, embedded, keywords, rules};

impl SchemaValidator {
    /// `in_metadata` leads from a resource to this node, if that is in its `apiVersion`, `kind` or `metadata`.
    pub(super) fn defaults(
        &mut self,
        node: &Node,
        at: &FieldPath,
        in_metadata: Option<&FieldPath>,
    ) {
        if !node.holds.defaults {
            return;
        }

        let in_metadata = in_metadata.filter(|_| !node.is_resource);
        if let Some(default) = node.default_value() {
            self.check_default(node, default, &Key(at, "default"), in_metadata);
        }
        if let Some(items) = &node.items {
            self.defaults(
                items,
                &Key(at, "items"),
                in_metadata.map(|way| Index(way, 0)).as_ref(),
            );
        }

        for (name, property) in &node.properties {
            let way =
                in_metadata.or((node.is_resource && is_resource_field(name)).then_some(&Root));
            self.defaults(
                property,
                &Entry(&Key(at, "properties"), name),
                way.map(|way| Key(way, name)).as_ref(),
            );
        }
    }

    fn check_default(
        &mut self,
        node: &Node,
        default: &Value,
        at: &FieldPath,
        in_metadata: Option<&FieldPath>,
    ) {
        let mut flaws = Report::default();
        if let Some(way) = in_metadata {
            if let Some(why) = resource_flaw(surrounded(default.clone(), way)) {
                flaws.invalid(
                    at,
                    default,
                    format_args!("must result in valid metadata: {why}"),
                );
            }
        } else {
            let mut has_unknown = false;
            decoding::prune(node, &mut default.clone(), &mut |_| has_unknown = true);
            if has_unknown && self.refuses(Legacy::UnprunedDefault) {
                self.report
                    .invalid(at, default, "must not have unknown fields");
            }

            embedded::validate(node, default, at, &mut flaws);
            if node.is_resource && !node.embedded && default.is_object() {
                embedded::validate_resource(default, at, &mut flaws);
            }
        }

        if flaws.is_empty() {
            keywords::validate(node, default, None, at, &mut flaws);
        }

        if flaws.is_empty() && node.holds.rules {
            rules::validate_default(node, default, at, &mut flaws);
        }

        self.report.append(flaws);
    }
}

fn surrounded(value: Value, way: &FieldPath) -> Value {
    match way {
        Root => value,
        Key(parent, name) | Entry(parent, name) => surrounded(json!({name: value}), parent),
        Index(parent, _) => surrounded(json!([value]), parent),
    }
}

fn resource_flaw(mut resource: Value) -> Option<String> {
    let fields = resource.as_object_mut()?;
    fields.get_or_insert_with("apiVersion", || "v1".into());
    fields.get_or_insert_with("kind", || "Any".into());
    if let Err(why) = decoding::conform_resource(fields, &Root, &mut Findings::default()) {
        return Some(why.to_string());
    }
    let mut flaws = Report::default();
    embedded::validate_resource(&resource, &Root, &mut flaws);
    flaws.errors.first().map(ToString::to_string)
}
