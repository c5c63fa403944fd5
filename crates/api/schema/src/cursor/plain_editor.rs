//! Changes an object without the cost of making each new value canonical.

use skiff_value::Value;

use super::read::{Cursor, type_for_checks};
use crate::Type;

/// Like an [`Editor`](crate::Editor), but it writes values as they are given, so they must be
/// canonical already. Only a debug build looks types up, to check field names.
pub struct PlainEditor<'a> {
    value: &'a mut Value,
    ty: Option<&'a Type>,
}

impl<'a> PlainEditor<'a> {
    /// Edits a value of the built-in type of this name.
    #[inline]
    pub fn of(value: &'a mut Value, type_name: &str) -> Self {
        Self {
            value,
            ty: type_for_checks(type_name),
        }
    }

    /// A cursor on the whole struct.
    #[inline]
    pub fn view(&self) -> Cursor<'_> {
        Cursor::checked(self.value, self.ty)
    }

    /// A cursor on a field.
    #[inline]
    pub fn at(&self, path: &'static str) -> Cursor<'_> {
        self.view().at(path)
    }

    /// Sets a field, creating the structs above it.
    pub fn set(&mut self, path: &'static str, value: impl Into<Value>) {
        *self.ensure(path).value = value.into();
    }

    /// Sets one entry of a map field.
    pub fn put(&mut self, path: &'static str, key: &str, value: impl Into<Value>) {
        self.ensure(path).value[key] = value.into();
    }

    /// Appends to a list field.
    pub fn push(&mut self, path: &'static str, item: impl Into<Value>) {
        match self.ensure(path).value {
            Value::Array(items) => items.push(item.into()),
            unset => *unset = Value::Array(vec![item.into()]),
        }
    }

    /// The field at `path`. If it is absent it becomes null, so the caller must fill it.
    pub fn ensure(&mut self, path: &'static str) -> PlainEditor<'_> {
        let ty = self.type_at(path);
        let value = path
            .split('.')
            .fold(&mut *self.value, |value, name| &mut value[name]);
        PlainEditor { value, ty }
    }

    /// The structs of a list field.
    pub fn items(&mut self, path: &'static str) -> impl Iterator<Item = PlainEditor<'_>> {
        let ty = self.type_at(path).and_then(Type::item);
        let list = path
            .split('.')
            .try_fold(&mut *self.value, |value, name| value.get_mut(name));
        let items = list.and_then(Value::as_array_mut).into_iter().flatten();
        items.map(move |value| PlainEditor { value, ty })
    }

    #[inline]
    fn type_at(&self, path: &str) -> Option<&'a Type> {
        let ty = path
            .split('.')
            .try_fold(self.ty?, |ty, name| Some(&ty.as_struct()?.field(name)?.ty));
        debug_assert!(ty.is_some(), "{:?} has no field {path}", self.ty);
        ty
    }
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "has no field spec.nodename")]
    fn a_misspelt_field_fails() {
        PlainEditor::of(&mut Value::Null, "core.v1.Pod").set("spec.nodename", "a");
    }
}
