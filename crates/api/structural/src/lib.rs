//! The schemas of custom resources: what a definition may say, and what that does to objects. No I/O.
//!
//! [`check_schema`] validates a schema when its definition is written; `definition/mod.rs` has the
//! order of those checks. [`Schema`] is a compiled schema, which prunes, defaults and validates
//! objects. Start with its methods below, and with `node.rs` for the tree that they walk.

mod changes;
mod compile;
mod correlation;
mod decoding;
mod defaults;
mod definition;
mod embedded;
mod field_path;
mod json_path;
mod keywords;
mod lists;
mod node;
mod number_format;
mod openapi_v2;
mod reading;
mod report;
mod rule;
mod rules;
mod typing;

use std::sync::Arc;

use skiff_meta::FieldError;
use skiff_release::Release;
use skiff_schema::{DecodeError, FieldPath, Findings, Type};
use skiff_value::{Value, json};

pub use definition::{Circumstances, check_schema, compound_set_items, unrecognized_formats};
pub use field_path::resolve_field_path;
pub use json_path::JsonPath;
use node::Node;
pub use openapi_v2::for_openapi_v2;
use report::Report;

/// One version's `openAPIV3Schema`, compiled.
pub struct Schema {
    root: Arc<Node>,
    ty: Type,
}

/// What validation has found.
pub struct Verdict {
    /// The reasons to refuse the write.
    pub errors: Vec<FieldError>,
    /// The rules that an update breaks only where it changes nothing. Kubernetes returns them also beside errors.
    pub warnings: Vec<String>,
}

impl Schema {
    /// Takes the canonical JSON of a schema, or null for one that admits everything. Patterns and rules compile on first
    /// use.
    pub fn compile(schema: &Value, release: Release) -> Schema {
        let root = match schema {
            Value::Object(_) => Node::root(schema, release),
            _ => Node::root(
                &json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
                release,
            ),
        };
        Schema {
            ty: typing::root(&root),
            root,
        }
    }

    /// The type of whole objects, for server-side apply and field ownership.
    pub fn ty(&self) -> Type {
        self.ty.clone()
    }

    /// What decoding does: makes metadata canonical, prunes unknown fields into `findings`, and drops the nulls that are
    /// neither allowed nor defaulted.
    pub fn conform(&self, object: &mut Value, findings: &mut Findings) -> Result<(), DecodeError> {
        decoding::conform(&self.root, object, findings)
    }

    /// The result of an apply or a webhook is validated with its nulls and undeclared fields, and conformed only after
    /// that. This makes just its metadata canonical.
    pub fn conform_unpruned(object: &mut Value) -> Result<(), DecodeError> {
        decoding::conform_root(object, &mut Findings::default())
    }

    /// Fills in absent fields, and nulls that are not allowed.
    pub fn apply_defaults(&self, object: &mut Value) {
        defaults::apply(&self.root, object);
    }

    /// Everything but the rules of the object's own metadata. What an update leaves as it was may stay invalid.
    pub fn validate(&self, new: &Value, old: Option<&Value>) -> Verdict {
        let mut report = Report::default();
        keywords::validate(&self.root, new, old, &FieldPath::Root, &mut report);
        embedded::validate(&self.root, new, &FieldPath::Root, &mut report);
        self.finish(new, old, report)
    }

    /// What a write to the status subresource checks.
    pub fn validate_status(&self, new: &Value, old: &Value) -> Verdict {
        let mut report = Report::default();
        if let Some((node, status)) = self.root.property("status").zip(new.get("status")) {
            keywords::validate(
                node,
                status,
                old.get("status"),
                &FieldPath::Key(&FieldPath::Root, "status"),
                &mut report,
            );
        }
        self.finish(new, Some(old), report)
    }

    fn finish(&self, new: &Value, old: Option<&Value>, mut report: Report) -> Verdict {
        lists::validate(&self.root, new, old, &mut report);
        let warnings = rules::validate(&self.root, new, old, &mut report);
        Verdict {
            errors: report.errors,
            warnings,
        }
    }
}
