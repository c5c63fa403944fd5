//! Finds a part of a value by key, position or JSON pointer.

use std::borrow::Cow;
use std::ops;

use crate::{Map, Text, Value};

/// A key or a position.
pub trait Index {
    /// The part, if there is one.
    fn find<'v>(&self, value: &'v Value) -> Option<&'v Value>;
    /// The same for changing it.
    fn find_mut<'v>(&self, value: &'v mut Value) -> Option<&'v mut Value>;
    /// The same, but a missing key is added, also to null.
    fn find_or_add<'v>(&self, value: &'v mut Value) -> Option<&'v mut Value> {
        self.find_mut(value)
    }
}

impl Index for usize {
    #[inline]
    fn find<'v>(&self, value: &'v Value) -> Option<&'v Value> {
        value.as_array()?.get(*self)
    }

    fn find_mut<'v>(&self, value: &'v mut Value) -> Option<&'v mut Value> {
        value.as_array_mut()?.get_mut(*self)
    }
}

macro_rules! keys {
    ($($ty:ty),*) => {$(
        impl Index for $ty {
            #[inline]
            fn find<'v>(&self, value: &'v Value) -> Option<&'v Value> {
                value.as_object()?.get(self)
            }

            #[inline]
            fn find_mut<'v>(&self, value: &'v mut Value) -> Option<&'v mut Value> {
                value.as_object_mut()?.get_mut(self)
            }

            fn find_or_add<'v>(&self, value: &'v mut Value) -> Option<&'v mut Value> {
                if value.is_null() {
                    *value = Value::Object(Map::new());
                }
                Some(value.as_object_mut()?.get_or_insert_with(self, Value::default))
            }
        }
    )*};
}

keys!(str, String, Text);

impl<T: Index + ?Sized> Index for &T {
    #[inline]
    fn find<'v>(&self, value: &'v Value) -> Option<&'v Value> {
        T::find(self, value)
    }

    #[inline]
    fn find_mut<'v>(&self, value: &'v mut Value) -> Option<&'v mut Value> {
        T::find_mut(self, value)
    }

    fn find_or_add<'v>(&self, value: &'v mut Value) -> Option<&'v mut Value> {
        T::find_or_add(self, value)
    }
}

impl<I: Index> ops::Index<I> for Value {
    type Output = Value;

    #[inline]
    fn index(&self, index: I) -> &Value {
        index.find(self).unwrap_or(&Value::Null)
    }
}

impl<I: Index> ops::IndexMut<I> for Value {
    fn index_mut(&mut self, index: I) -> &mut Value {
        index
            .find_or_add(self)
            .expect("callers write only to objects, and to items that exist")
    }
}

impl Value {
    /// The entry or item.
    #[inline]
    pub fn get(&self, index: impl Index) -> Option<&Value> {
        index.find(self)
    }

    /// The same for changing it.
    #[inline]
    pub fn get_mut(&mut self, index: impl Index) -> Option<&mut Value> {
        index.find_mut(self)
    }

    /// The part that a JSON pointer, such as `/spec/ports/0`, names.
    pub fn pointer(&self, pointer: &str) -> Option<&Value> {
        steps(pointer)?.try_fold(self, |value, step| match value {
            Value::Array(items) => items.get(position(&step)?),
            other => other.get(&*step),
        })
    }

    /// The same for changing it.
    pub fn pointer_mut(&mut self, pointer: &str) -> Option<&mut Value> {
        steps(pointer)?.try_fold(self, |value, step| match value {
            Value::Array(items) => items.get_mut(position(&step)?),
            other => other.get_mut(&*step),
        })
    }
}

fn steps(pointer: &str) -> Option<impl Iterator<Item = Cow<'_, str>>> {
    let mut steps = pointer.split('/');
    let unescape = |step| match step {
        step if str::contains(step, '~') => Cow::Owned(step.replace("~1", "/").replace("~0", "~")),
        plain => Cow::Borrowed(plain),
    };
    (steps.next() == Some("")).then(|| steps.map(unescape))
}

/// Neither a sign nor a leading zero is allowed.
fn position(step: &str) -> Option<usize> {
    step.parse()
        .ok()
        .filter(|_| step == "0" || !step.starts_with(['0', '+']))
}
