//! The `Scale` view that several kinds share.

use std::sync::LazyLock;

use skiff_meta::{FieldError, Problem, Status};
use skiff_schema::{Cursor, Editor, Report};
use skiff_value::{Map, Value};

use super::column::Column;
use super::kind::Kind;
use super::{changes, metadata};

/// How a kind maps to a `Scale`. Paths are dotted, with a leading dot.
#[derive(Clone)]
pub struct Scaling {
    wanted: String,
    present: String,
    selector: Selector,
}

#[derive(Clone)]
enum Selector {
    Printed(fn(Cursor) -> String),
    /// Empty if the definition names none.
    At(String),
}

impl Scaling {
    /// Stands for the count of a custom object that has none yet, so that a patch which leaves it alone shows.
    const UNSET: i64 = i32::MIN as i64;

    pub(super) fn builtin(selector: fn(Cursor) -> String) -> Self {
        Self {
            wanted: ".spec.replicas".into(),
            present: ".status.replicas".into(),
            selector: Selector::Printed(selector),
        }
    }

    /// From a definition's `subresources.scale`.
    pub(crate) fn declared(scale: &Value) -> Self {
        let path = |name: &str| scale[name].as_str().unwrap_or_default().to_owned();
        let selector = Selector::At(path("labelSelectorPath"));
        Self {
            wanted: path("specReplicasPath"),
            present: path("statusReplicasPath"),
            selector,
        }
    }

    /// Where the parent keeps the wanted count.
    pub fn replicas_path(&self) -> Vec<&str> {
        steps(&self.wanted).collect()
    }

    /// The table columns of a subresource's own kind, of which only `Scale` has more than a name.
    pub fn columns(kind: &Kind, parent: &Kind) -> &'static [Column] {
        fn between(name: Column, age: Column) -> [Column; 4] {
            let desired =
                Column::integer("Desired", "The wanted number of replicas.", "spec.replicas");
            [
                name,
                desired,
                Column::integer(
                    "Available",
                    "The number of replicas seen.",
                    "status.replicas",
                ),
                age,
            ]
        }
        static BUILTIN: LazyLock<[Column; 4]> =
            LazyLock::new(|| between(Column::name().formatted(""), Column::age()));
        static CUSTOM: LazyLock<[Column; 4]> =
            LazyLock::new(|| between(Column::name(), Column::age().typed("date")));

        let columns = if parent.is_custom() {
            &*CUSTOM
        } else {
            &*BUILTIN
        };
        if kind.name == "Scale" {
            columns
        } else {
            &columns[..1]
        }
    }

    /// The `Scale` of `parent`, as a client is shown it.
    pub fn read(&self, parent: Cursor, scale: &Kind) -> Result<Value, Status> {
        let scale = self.read_for_write(parent, scale);
        if scale["spec"]["replicas"] == Self::UNSET {
            return Err(Status::internal(format_args!(
                "the spec replicas field {:?} does not exist",
                self.wanted
            )));
        }
        Ok(scale)
    }

    /// The `Scale` that a write starts from.
    pub fn read_for_write(&self, parent: Cursor, scale: &Kind) -> Value {
        let mut value = scale.empty();
        let mut editor = Editor::new(&mut value, &scale.ty);
        for path in [
            "metadata.name",
            "metadata.namespace",
            "metadata.uid",
            "metadata.resourceVersion",
            "metadata.creationTimestamp",
        ] {
            editor.copy(path, parent);
        }

        let count = |path: &str| {
            find(parent.value(), path)
                .as_i64()
                .and_then(|count| i32::try_from(count).ok())
        };
        editor.set(
            "spec.replicas",
            count(&self.wanted).map_or(Self::UNSET, i64::from),
        );
        editor.set("status.replicas", count(&self.present).unwrap_or_default());
        match &self.selector {
            Selector::Printed(print) => editor.set("status.selector", print(parent)),
            Selector::At(path) => {
                editor.set("status.selector", find(parent.value(), path).as_str())
            }
        }
        value
    }

    /// What is wrong with a `Scale`. A custom object's count is checked where it lands.
    pub fn validate(&self, scale: &Value, kind: &Kind) -> Vec<FieldError> {
        let report = Report::default();
        if let Selector::Printed(_) = self.selector {
            let scale = Cursor::reporting(scale, &kind.ty, &report);
            let release = kind.release().unwrap_or_default();
            if !release.has(changes::SCALE_METADATA_UNCHECKED) {
                let rule = skiff_meta::names::dns_subdomain;
                metadata::validate_names(scale.get("metadata"), rule, rule);
                metadata::validate_common(scale.get("metadata"), true, release);
            }
            scale.at("spec.replicas").non_negative();
        }
        report.into_findings()
    }

    /// Gives `parent` the count that `scale` asks for.
    pub fn write(&self, scale: &Value, parent: &mut Value) -> Result<(), Status> {
        let count = scale["spec"]["replicas"].as_i64().unwrap_or_default();
        if count == Self::UNSET {
            return Err(Status::bad_request(format!(
                "the spec replicas field {:?} cannot be empty",
                self.wanted
            )));
        }

        let slot = steps(&self.wanted).try_fold(parent, |value, step| {
            if value.is_null() {
                *value = Map::new().into();
            }
            Some(
                value
                    .as_object_mut()?
                    .get_or_insert_with(step, Value::default),
            )
        });
        *slot.ok_or_else(|| {
            Status::internal(format_args!(
                "{} leads through what is no object",
                self.wanted
            ))
        })? = count.into();
        Ok(())
    }

    /// What is wrong with the fields of a custom object that its `Scale` shows; with those of its status alone if
    /// `with_spec` is false.
    pub(crate) fn validate_parent(&self, parent: &Value, with_spec: bool) -> Vec<FieldError> {
        let mut errors = Vec::new();
        let mut check = |path: &str, why: &str, fits: fn(&Value) -> bool| {
            let found = steps(path).try_fold(parent, |value, step| {
                (value.is_object() || value.is_null()).then(|| &value[step])
            });
            if !found.is_some_and(|value| value.is_null() || fits(value)) {
                errors.push(FieldError::new(
                    path,
                    Problem::Invalid(found.cloned().unwrap_or_default()),
                    why,
                ));
            }
        };

        for path in with_spec
            .then_some(&self.wanted)
            .into_iter()
            .chain([&self.present])
        {
            let is_count = |value: &Value| {
                value
                    .as_i64()
                    .is_some_and(|count| (0..=i32::MAX.into()).contains(&count))
            };
            check(
                path,
                "should be a non-negative integer of at most 2147483647",
                is_count,
            );
        }
        if let Selector::At(path) = &self.selector {
            check(path, "should be a string", Value::is_string);
        }
        errors
    }
}

fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.strip_prefix('.').unwrap_or(path).split('.')
}

fn find<'v>(object: &'v Value, path: &str) -> &'v Value {
    steps(path).fold(object, |value, step| &value[step])
}
