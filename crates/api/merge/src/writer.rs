//! Who writes, through which endpoint, and which fields that endpoint lets them own.

use std::borrow::Cow;

use skiff_schema::Type;
use skiff_value::Value;

use crate::field_set::{self, FieldSet, edit_children};
use crate::managers::{Manager, Operation};
use crate::step;

/// The author and the endpoint of one write.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    /// The field manager's name.
    pub manager: &'a str,
    /// The `apiVersion` of the objects handed in.
    pub api_version: &'a str,
    /// The subresource written to, if any.
    pub subresource: Option<&'a str>,
    /// The time of the write, in RFC 3339, UTC and whole seconds.
    pub now: &'a str,
    /// The type of the objects handed in.
    pub ty: &'a Type,
    /// What can be owned through this endpoint.
    pub scope: &'a Ownable,
    /// Other versions of the same stored object, for entries recorded under another `apiVersion`.
    pub versions: Option<&'a dyn Versions>,
}

/// The fields that an endpoint lets a writer own, as dotted paths in which `*` is any list item or key.
#[derive(Clone, Copy, Debug)]
pub enum Ownable {
    /// Every field.
    All,
    /// All but these and what lies below them: the endpoint resets them.
    Except(&'static [&'static str]),
    /// Only these and what lies below them.
    Only(&'static [&'static str]),
}

/// Converts between the versions of one stored object.
pub trait Versions: Sync {
    /// Whether there is such a version.
    fn has(&self, api_version: &str) -> bool;

    /// The object in version `to`, with its type, or nothing if that version is not served.
    fn convert(&self, object: &Value, from: &str, to: &str) -> Option<(Value, &Type)>;
}

impl<'a> Writer<'a> {
    /// This writer as a manager of `fields`.
    pub(crate) fn manager(&self, operation: Operation, fields: FieldSet) -> Manager {
        Manager {
            name: if self.manager.is_empty() {
                "unknown"
            } else {
                self.manager
            }
            .into(),
            operation,
            api_version: self.api_version.into(),
            subresource: self.subresource.unwrap_or_default().into(),
            time: Some(self.now.into()),
            fields,
        }
    }

    pub(crate) fn is_for_custom_kind(&self) -> bool {
        self.ty.as_struct().is_some_and(|def| !def.is_builtin())
    }

    /// An object of version `from` in version `to`.
    pub(crate) fn convert<'v>(
        &self,
        object: &'v Value,
        from: &str,
        to: &str,
    ) -> Option<(Cow<'v, Value>, &'a Type)> {
        if from == to && to == self.api_version {
            return Some((Cow::Borrowed(object), self.ty));
        }
        self.versions?
            .convert(object, from, to)
            .map(|(object, ty)| (Cow::Owned(object), ty))
    }
}

impl Ownable {
    pub(crate) fn restrict(&self, set: &mut FieldSet) {
        match self {
            Ownable::All => {}
            Ownable::Except(paths) => paths.iter().for_each(|path| exclude(set, path)),
            Ownable::Only(paths) => include(set, paths),
        }
    }
}

/// What is left of `path` after the step `key`, if it starts with it.
fn after<'p>(path: &'p str, key: &str) -> Option<&'p str> {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    (first == "*" || step::field_name(key) == Some(first)).then_some(rest)
}

fn exclude(set: &mut FieldSet, path: &str) {
    edit_children(set, |key, member, below| match after(path, key) {
        None => member,
        Some("") => {
            below.clear();
            false
        }
        Some(rest) => {
            exclude(below, rest);
            member
        }
    });
}

fn include(set: &mut FieldSet, paths: &[&str]) {
    edit_children(set, |key, member, below| {
        let rests: Vec<_> = paths.iter().filter_map(|path| after(path, key)).collect();
        if !rests.contains(&"") {
            include(below, &rests);
        }
        member && !rests.is_empty()
    });
}

/// Removes what the server keeps, or what names the object: nobody owns those.
pub(crate) fn strip_identity(set: &mut FieldSet) {
    static IDENTITY: std::sync::LazyLock<FieldSet> = std::sync::LazyLock::new(|| {
        let mut set = FieldSet::new();
        for name in ["apiVersion", "kind", "metadata"] {
            field_set::add(&mut set, field_set::of_path(&[name]));
        }
        let names = "name namespace uid resourceVersion generation creationTimestamp selfLink managedFields";
        for name in names.split(' ') {
            field_set::add(&mut set, field_set::of_path(&["metadata", name]));
        }
        set
    });
    field_set::subtract(set, &IDENTITY);
}
