//! Reads an object while keeping track of the path and the type.

use skiff_meta::time::{self, Timestamp};
use skiff_meta::{BigQuantity, LabelSelector, Quantity};
use skiff_value::Value;

use super::report::{Place, Report, Step};
use crate::Type;

/// A place in a canonical object. Anything missing reads as null, and so as zero, at any depth.
///
/// It is not `Send`, because of its report: read what is needed before an `await`.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    value: &'a Value,
    ty: Option<&'a Type>,
    pub(super) place: Option<Place<'a>>,
}

impl<'a> Cursor<'a> {
    /// For reading only: findings made through it go nowhere.
    #[inline]
    pub fn new(value: &'a Value, ty: &'a Type) -> Self {
        Self {
            value,
            ty: Some(ty),
            place: None,
        }
    }

    /// Reads a value of the built-in type of this name. Only a debug build looks the type up, to check
    /// field names; so in a release build [`same`](Self::same) would compare quantities as text.
    ///
    /// ```
    /// use skiff_schema::Cursor;
    ///
    /// let pod = skiff_value::json!({"spec": {"nodeName": "a"}});
    /// let pod = Cursor::of(&pod, "core.v1.Pod");
    /// assert_eq!(pod.at("spec.nodeName").str(), "a");
    /// assert!(!pod.at("spec.securityContext.runAsUser").is_set());
    /// ```
    #[inline]
    pub fn of(value: &'a Value, type_name: &str) -> Self {
        Self::checked(value, type_for_checks(type_name))
    }

    /// The `metadata` of an object of any kind, as [`of`](Self::of) would read it.
    #[inline]
    pub fn metadata(object: &'a Value) -> Self {
        Self::of(&object["metadata"], "meta.v1.ObjectMeta")
    }

    #[inline]
    pub(super) fn checked(value: &'a Value, ty: Option<&'a Type>) -> Self {
        Self {
            value,
            ty,
            place: None,
        }
    }

    /// Findings made through it go to `report`.
    #[inline]
    pub fn reporting(value: &'a Value, ty: &'a Type, report: &'a Report) -> Self {
        Self {
            place: Some(report.root()),
            ..Self::new(value, ty)
        }
    }

    /// A struct's field. A name that the type has in no version of Kubernetes fails a debug assertion.
    #[inline(never)]
    pub fn get(self, name: &'static str) -> Self {
        let value = self.value.get(name).unwrap_or(&Value::Null);
        let ty = self
            .ty
            .filter(|_| cfg!(debug_assertions) || needs_type(value))
            .map(|ty| ty.as_struct()?.field(name));
        debug_assert!(
            self.ty.is_none_or(|ty| ty.ever_has(name)),
            "{:?} has no field {name}",
            self.ty
        );
        Self {
            value,
            ty: ty.flatten().map(|field| &field.ty),
            place: self.step(|| Step::Field(name)),
        }
    }

    /// Several steps of [`get`](Self::get), joined by dots.
    #[inline(never)]
    pub fn at(mut self, mut path: &'static str) -> Self {
        while let Some((name, rest)) = first_step(path) {
            self = self.get(name);
            path = rest;
            if !cfg!(debug_assertions)
                && !self.is_set()
                && self.place.is_none_or(Place::skips_steps)
            {
                return self;
            }
        }
        self.get(path)
    }

    /// A map's entry, reported as `map[key]`.
    #[inline]
    pub fn key(self, key: &str) -> Self {
        self.entry(key, self.value.get(key).unwrap_or(&Value::Null))
    }

    #[inline]
    fn entry(self, key: &str, value: &'a Value) -> Self {
        debug_assert!(
            matches!(self.ty, None | Some(Type::Map(_))),
            "{:?} is no map",
            self.ty
        );
        Self {
            value,
            ty: self.ty.and_then(|ty| ty.child(key)),
            place: self.step(|| Step::Key(key.into())),
        }
    }

    /// A list's item.
    #[inline]
    pub fn index(self, index: usize) -> Self {
        debug_assert!(
            matches!(self.ty, None | Some(Type::List(_))),
            "{:?} is no list",
            self.ty
        );
        let value = self.value.get(index).unwrap_or(&Value::Null);
        Self {
            value,
            ty: self.ty.and_then(Type::item),
            place: self.step(|| Step::Index(index)),
        }
    }

    /// A list's items.
    #[inline]
    pub fn items(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        (0..self.value.as_array().map_or(0, Vec::len)).map(move |index| self.index(index))
    }

    /// A list of strings.
    #[inline]
    pub fn strings(self) -> impl Iterator<Item = &'a str> + Clone {
        self.value
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    }

    /// A map's entries, by key.
    #[inline]
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = self.value.as_object().into_iter().flatten();
        entries.map(move |(key, value)| (key.as_str(), self.entry(key, value)))
    }

    /// A map's keys, or the names of the fields that a struct shows.
    #[inline]
    pub fn keys(self) -> impl Iterator<Item = &'a str> {
        self.value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key.as_str())
    }

    /// The same value, reported at the path of `other`: Kubernetes' paths do not always follow its JSON.
    #[inline]
    pub fn placed(self, other: Cursor<'a>) -> Self {
        Self {
            place: other.place,
            ..self
        }
    }

    /// The same value, reported one step deeper, under a name that need not be a field.
    #[inline]
    pub fn child(self, name: &str) -> Self {
        Self {
            place: self.step(|| Step::Label(name.into())),
            ..self
        }
    }

    /// The same value, reported at `path` from the root.
    #[inline]
    pub fn rooted(self, path: &str) -> Self {
        Self {
            place: self.place.map(Place::root),
            ..self
        }
        .child(path)
    }

    /// Reports findings that already have their whole paths.
    #[inline]
    pub fn adopt(self, findings: Vec<skiff_meta::FieldError>) {
        if let Some(place) = self.place {
            place.adopt(findings);
        }
    }

    /// Reports advice that validation has come across. It is given even if the object is refused.
    pub fn warn(self, warnings: Vec<String>) {
        if let Some(place) = self.place {
            place.warn(warnings);
        }
    }

    #[inline]
    fn step(self, step: impl FnOnce() -> Step) -> Option<Place<'a>> {
        self.place.map(|place| place.descend(step))
    }

    /// The JSON value.
    #[inline]
    pub fn value(self) -> &'a Value {
        self.value
    }

    /// The text, or `""`.
    #[inline]
    pub fn str(self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    /// The text, if it is set. An empty one counts.
    #[inline]
    pub fn opt_str(self) -> Option<&'a str> {
        self.value.as_str()
    }

    /// A list of strings, copied.
    #[inline]
    pub fn to_strings(self) -> Vec<String> {
        self.items().map(|item| item.str().to_owned()).collect()
    }

    /// The boolean, if it is set.
    #[inline]
    pub fn opt_bool(self) -> Option<bool> {
        self.value.as_bool()
    }

    /// Itself, if it is set.
    #[inline]
    pub fn if_set(self) -> Option<Self> {
        self.is_set().then_some(self)
    }

    /// The integer, or 0.
    #[inline]
    pub fn int(self) -> i64 {
        self.opt_int().unwrap_or_default()
    }

    /// The integer, if it is set.
    #[inline]
    pub fn opt_int(self) -> Option<i64> {
        self.value.as_i64()
    }

    /// Whether it is `true`.
    #[inline]
    pub fn bool(self) -> bool {
        *self.value == true
    }

    /// The quantity, or 0.
    #[inline]
    pub fn quantity(self) -> Quantity {
        self.str().parse().unwrap_or_default()
    }

    /// The quantity with all its digits, or 0.
    #[inline]
    pub fn big_quantity(self) -> BigQuantity {
        self.str().parse().unwrap_or_default()
    }

    /// Orders two quantities by all their digits. An unset one is 0.
    #[inline]
    pub fn compare_quantity(self, other: Cursor) -> std::cmp::Ordering {
        self.big_quantity().cmp(&other.big_quantity())
    }

    /// The time, if it is set.
    #[inline]
    pub fn time(self) -> Option<Timestamp> {
        time::parse(self.str())
    }

    /// A `LabelSelector`, unless it is unset or malformed.
    #[inline]
    pub fn selector(self) -> Option<LabelSelector> {
        LabelSelector::from_value(self.value)
            .ok()
            .filter(|_| self.is_set())
    }

    /// Not null: a pointer that is set, or a list or map that is not empty.
    #[inline]
    pub fn is_set(self) -> bool {
        !self.value.is_null()
    }

    /// Null, `""`, 0 or `false`.
    #[inline]
    pub fn is_zero(self) -> bool {
        is_zero(self.value)
    }

    /// The number of items or entries, or the bytes of a string.
    #[inline]
    #[expect(
        clippy::len_without_is_empty,
        reason = "canonical form has `is_set` for that"
    )]
    pub fn len(self) -> usize {
        match self.value {
            Value::Array(items) => items.len(),
            Value::Object(entries) => entries.len(),
            _ => self.str().len(),
        }
    }

    /// Whether two structs agree in a field whose name is known only at run time.
    #[inline]
    pub fn same_field(self, other: Cursor, name: &str) -> bool {
        let field = Self {
            value: &self.value[name],
            ty: self.ty.and_then(|ty| ty.child(name)),
            place: None,
        };
        field.same(Cursor {
            value: &other.value[name],
            ..other
        })
    }

    /// Whether both mean the same; quantities compare by amount.
    #[inline]
    pub fn same(self, other: Cursor) -> bool {
        self.value == other.value
            || self
                .ty
                .is_some_and(|ty| crate::semantically_equal(self.value, other.value, ty))
    }
}

/// Whether a value is null, `""`, 0 or `false`.
#[inline]
pub fn is_zero(value: &Value) -> bool {
    value.is_null() || *value == "" || *value == 0 || *value == false
}

/// The built-in type of this name in a debug build, and nothing in a release build.
#[inline]
pub(super) fn type_for_checks(name: &str) -> Option<&'static Type> {
    cfg!(debug_assertions)
        .then(|| crate::builtin(name).expect("callers name types of the facts table"))
}

/// The type is there to tell quantities from other text, so it is looked up only for what could be or hold one.
#[inline]
fn needs_type(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            text.starts_with(|first: char| first.is_ascii_digit() || first == '-')
        }
        other => other.is_array() || other.is_object(),
    }
}

/// Splits a path at its first dot. For texts this short, a plain loop beats the standard search.
#[inline]
pub(super) fn first_step(path: &str) -> Option<(&str, &str)> {
    let dot = path.bytes().position(|byte| byte == b'.')?;
    path.get(..dot).zip(path.get(dot + 1..))
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "has no field nodename")]
    fn a_misspelt_field_fails_even_below_one_that_is_unset() {
        Cursor::of(&Value::Null, "core.v1.Pod").at("spec.nodename");
    }
}
