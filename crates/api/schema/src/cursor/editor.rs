//! Changes an object and keeps it canonical.

use skiff_value::{Map, Value};

use super::read::{Cursor, first_step};
use crate::{Field, Type};

/// A struct inside a canonical object. Paths are field names joined by dots; a misspelt one fails a debug assertion.
/// A field that only other versions of Kubernetes have is never set.
pub struct Editor<'a> {
    value: &'a mut Value,
    ty: &'a Type,
}

impl<'a> Editor<'a> {
    /// Edits `value`, a struct of type `ty`.
    #[inline]
    pub fn new(value: &'a mut Value, ty: &'a Type) -> Self {
        Self { value, ty }
    }

    /// A cursor on the whole struct.
    #[inline]
    pub fn view(&self) -> Cursor<'_> {
        Cursor::new(self.value, self.ty)
    }

    /// A cursor on a field.
    #[inline]
    pub fn at(&self, path: &'static str) -> Cursor<'_> {
        self.view().at(path)
    }

    /// Sets a field, creating the structs above it. The value may be in any form that decodes to the field's type.
    pub fn set(&mut self, path: &'static str, value: impl Into<Value>) {
        if let Some((name, rest)) = first_step(path) {
            if self.field(name).is_some() {
                self.ensure(name).set(rest, value);
            }
            return;
        }
        if let (Some(field), Some(object)) = (self.field(path), self.value.as_object_mut()) {
            crate::set_field(object, field, value.into());
        }
    }

    /// Returns a field to its zero value, without creating the structs above it.
    pub fn clear(&mut self, path: &'static str) {
        if self.at(path).is_set() {
            self.set(path, Value::Null);
        }
    }

    /// Sets a field that is unset: a null pointer, or any other field at zero.
    pub fn default(&mut self, path: &'static str, value: impl Into<Value>) {
        if let Some((name, rest)) = first_step(path) {
            if self.field(name).is_some() {
                self.ensure(name).default(rest, value);
            }
            return;
        }
        let present = self.at(path);
        if !present.is_set()
            || present.is_zero() && self.field(path).is_some_and(|field| !field.pointer)
        {
            self.set(path, value);
        }
    }

    /// Gives a field the value that it has in `source`, a struct of the same type.
    pub fn copy(&mut self, path: &'static str, source: Cursor) {
        match source.at(path).value() {
            wanted if wanted == self.at(path).value() => {}
            wanted => self.set(path, wanted.clone()),
        }
    }

    /// Sets one entry of a map field.
    pub fn put(&mut self, path: &'static str, key: &str, value: impl Into<Value>) {
        let value = value.into();
        self.change(path, |map| map[key] = value);
    }

    /// Removes one entry of a map field.
    pub fn remove(&mut self, path: &'static str, key: &str) {
        if self.at(path).key(key).is_set() {
            self.change(path, |map| {
                drop(map.as_object_mut().map(|map| map.remove(key)))
            });
        }
    }

    /// Appends to a list field.
    pub fn push(&mut self, path: &'static str, item: impl Into<Value>) {
        self.change(path, |list| match list {
            Value::Array(items) => items.push(item.into()),
            _ => *list = vec![item.into()].into(),
        });
    }

    /// Changes a field's JSON freely, then makes it canonical again.
    pub fn change(&mut self, path: &'static str, change: impl FnOnce(&mut Value)) {
        let slot = path
            .split('.')
            .try_fold(&mut *self.value, |value, name| value.get_mut(name));
        let mut value = slot.map(Value::take).unwrap_or_default();
        change(&mut value);
        self.set(path, value);
    }

    /// The struct at `path`, if it is set.
    #[inline]
    pub fn edit(&mut self, path: &'static str) -> Option<Editor<'_>> {
        path.split('.')
            .try_fold(self.reborrow(), Editor::into_field)
    }

    /// The struct at `path`, created if need be.
    pub fn ensure(&mut self, path: &'static str) -> Editor<'_> {
        path.split('.').fold(self.reborrow(), |mut parent, name| {
            if !parent.at(name).is_set() {
                parent.set(name, Map::new());
            }
            parent
                .into_field(name)
                .expect("paths name struct fields, and this one was just set")
        })
    }

    /// The structs of a list field.
    pub fn items(&mut self, path: &'static str) -> impl Iterator<Item = Editor<'_>> {
        let list = self
            .edit(path)
            .and_then(|list| Some((list.value.as_array_mut()?, list.ty.item()?)));
        list.into_iter()
            .flat_map(|(items, ty)| items.iter_mut().map(move |item| Editor::new(item, ty)))
    }

    /// For the parts of a custom object, which need no canonical form.
    #[inline]
    pub fn raw(&mut self) -> &mut Value {
        self.value
    }

    #[inline]
    fn reborrow(&mut self) -> Editor<'_> {
        Editor {
            value: self.value,
            ty: self.ty,
        }
    }

    #[inline]
    fn into_field(self, name: &str) -> Option<Self> {
        let ty = &self.field(name)?.ty;
        Some(Self {
            value: self.value.get_mut(name).filter(|value| !value.is_null())?,
            ty,
        })
    }

    #[inline]
    fn field(&self, name: &str) -> Option<&'a Field> {
        let field = self.ty.as_struct().and_then(|def| def.field(name));
        debug_assert!(self.ty.ever_has(name), "{:?} has no field {name}", self.ty);
        field
    }
}
