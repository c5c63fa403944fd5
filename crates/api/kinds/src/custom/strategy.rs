//! The rules of a write to a custom object, and to its status.

use std::sync::Arc;

use skiff_structural::{Schema, Verdict};
use skiff_value::{Text, Value};

use crate::engine::metadata::lacks_finalizer_domain;
use crate::{Context, Cursor, Editor, Scaling, Strategy};

#[derive(Clone)]
pub(super) struct Checks {
    pub(super) schema: Arc<Schema>,
    pub(super) scaling: Option<Scaling>,
}

impl Checks {
    /// Takes out what an apply or a webhook left in. Validation has refused whatever could fail here.
    fn prune(&self, new: &mut Editor) {
        let _ = self.schema.conform(new.raw(), &mut Default::default());
    }
}

pub(super) struct CustomResource {
    pub(super) checks: Checks,
    pub(super) has_status: bool,
}

impl Strategy for CustomResource {
    fn prepare_create(&self, new: &mut Editor, _: &Context) {
        if self.has_status {
            set_status(new.raw(), None);
        }
        new.set("metadata.generation", 1);
    }

    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        if self.has_status {
            set_status(new.raw(), old.value().get("status").cloned());
        }
        if !content(new.view()).eq(content(old)) {
            new.set(
                "metadata.generation",
                old.at("metadata.generation").int().saturating_add(1),
            );
        }
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        new.adopt(
            self.checks
                .scaling
                .iter()
                .flat_map(|scaling| scaling.validate_parent(new.value(), true))
                .collect(),
        );
        report(
            new,
            self.checks
                .schema
                .validate(new.value(), old.map(Cursor::value)),
        );
    }

    fn finish(&self, new: &mut Editor) {
        self.checks.prune(new);
    }

    fn warnings(&self, new: Cursor, old: Option<Cursor>, _: &Context, warnings: &mut Vec<String>) {
        let is_known = |name| {
            old.is_some_and(|old| {
                old.at("metadata.finalizers")
                    .strings()
                    .any(|known| known == name)
            })
        };

        for name in new
            .at("metadata.finalizers")
            .strings()
            .filter(|name| lacks_finalizer_domain(name) && !is_known(*name))
        {
            let path = if name.contains('.') {
                " including a path (/)"
            } else {
                ""
            };
            warnings.push(format!(
                "metadata.finalizers: {name:?}: prefer a domain-qualified finalizer name{path} to avoid accidental \
                 conflicts with other finalizer writers"
            ));
        }
    }
}

pub(super) struct Status(pub(super) Checks);

impl Strategy for Status {
    fn prepare_update(&self, new: &mut Editor, old: Cursor, _: &Context) {
        let mut sent = std::mem::replace(new.raw(), old.value().clone());
        set_status(new.raw(), sent.get_mut("status").map(Value::take));
        new.set(
            "metadata.managedFields",
            sent["metadata"]["managedFields"].take(),
        );
    }

    fn validate(&self, new: Cursor, old: Option<Cursor>, _: &Context) {
        new.adopt(
            self.0
                .scaling
                .iter()
                .flat_map(|scaling| scaling.validate_parent(new.value(), false))
                .collect(),
        );
        report(
            new,
            self.0
                .schema
                .validate_status(new.value(), old.map_or(&Value::Null, Cursor::value)),
        );
    }

    fn finish(&self, new: &mut Editor) {
        self.0.prune(new);
    }
}

fn report(new: Cursor, verdict: Verdict) {
    new.adopt(verdict.errors);
    new.warn(verdict.warnings);
}

fn set_status(object: &mut Value, status: Option<Value>) {
    let Some(fields) = object.as_object_mut() else {
        return;
    };
    match status {
        Some(status) => fields.insert("status".into(), status),
        None => fields.remove("status"),
    };
}

/// What the generation counts.
fn content(object: Cursor<'_>) -> impl Iterator<Item = (&Text, &Value)> {
    object
        .value()
        .as_object()
        .into_iter()
        .flatten()
        .filter(|field| field.0 != "metadata")
}
