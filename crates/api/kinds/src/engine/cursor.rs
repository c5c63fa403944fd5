//! Reads an object while keeping track of the path and the type.

use skiff_meta::time::{self, Timestamp};
use skiff_meta::{BigQuantity, LabelSelector, Quantity};
use skiff_schema::Type;
use skiff_value::Value;

use super::report::{Place, Report, Step};

/// A place in a canonical object. Anything missing reads as null, and so as zero, at any depth.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    value: &'a Value,
    ty: Option<&'a Type>,
    pub(super) place: Option<Place<'a>>,
}

impl<'a> Cursor<'a> {
    /// For reading only: findings made through it go nowhere.
    pub fn new(value: &'a Value, ty: &'a Type) -> Self {
        Self {
            value,
            ty: Some(ty),
            place: None,
        }
    }

    pub(crate) fn reporting(value: &'a Value, ty: &'a Type, report: &'a Report) -> Self {
        Self {
            place: Some(report.root()),
            ..Self::new(value, ty)
        }
    }

    /// A struct's field. A name that the type lacks fails a debug assertion.
    #[inline(never)]
    pub fn get(self, name: &'static str) -> Self {
        let value = self.value.get(name).unwrap_or(&Value::Null);
        let ty = self
            .ty
            .filter(|_| cfg!(debug_assertions) || needs_type(value))
            .map(|ty| ty.as_struct()?.field(name));
        debug_assert!(
            !matches!(ty, Some(None)),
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
    pub(crate) fn key(self, key: &str) -> Self {
        debug_assert!(
            matches!(self.ty, None | Some(Type::Map(_))),
            "{:?} is no map",
            self.ty
        );
        let value = self.value.get(key).unwrap_or(&Value::Null);
        Self {
            value,
            ty: self.ty.and_then(|ty| ty.child(key)),
            place: self.step(|| Step::Key(key.into())),
        }
    }

    /// A list's item.
    pub(crate) fn index(self, index: usize) -> Self {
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
    pub(crate) fn items(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        (0..self.value.as_array().map_or(0, Vec::len)).map(move |index| self.index(index))
    }

    /// A list of strings.
    pub fn strings(self) -> impl Iterator<Item = &'a str> + Clone {
        self.value
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    }

    /// A map's entries, by key.
    pub(crate) fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.keys().map(move |key| (key, self.key(key)))
    }

    /// A map's keys, or the names of the fields that a struct shows.
    pub(crate) fn keys(self) -> impl Iterator<Item = &'a str> {
        self.value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key.as_str())
    }

    /// The same value, reported at the path of `other`: Kubernetes' paths do not always follow its JSON.
    pub(crate) fn placed(self, other: Cursor<'a>) -> Self {
        Self {
            place: other.place,
            ..self
        }
    }

    /// The same value, reported one step deeper, under a name that need not be a field.
    pub(crate) fn child(self, name: &str) -> Self {
        Self {
            place: self.step(|| Step::Label(name.into())),
            ..self
        }
    }

    /// The same value, reported at `path` from the root.
    pub(crate) fn rooted(self, path: &str) -> Self {
        Self {
            place: self.place.map(Place::root),
            ..self
        }
        .child(path)
    }

    /// Reports findings that already have their whole paths.
    pub(crate) fn adopt(self, findings: Vec<skiff_meta::FieldError>) {
        self.place
            .into_iter()
            .zip([findings])
            .for_each(|(place, findings)| place.adopt(findings));
    }

    fn step(self, step: impl FnOnce() -> Step) -> Option<Place<'a>> {
        self.place.map(|place| place.descend(step))
    }

    /// The JSON value.
    pub fn value(self) -> &'a Value {
        self.value
    }

    /// The text, or `""`.
    pub fn str(self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    /// The integer, or 0.
    pub fn int(self) -> i64 {
        self.opt_int().unwrap_or_default()
    }

    pub(crate) fn opt_int(self) -> Option<i64> {
        self.value.as_i64()
    }

    /// Whether it is `true`.
    pub fn bool(self) -> bool {
        *self.value == true
    }

    /// The quantity, or 0.
    pub(crate) fn quantity(self) -> Quantity {
        self.str().parse().unwrap_or_default()
    }

    /// The quantity with all its digits, or 0.
    pub(crate) fn big_quantity(self) -> BigQuantity {
        self.str().parse().unwrap_or_default()
    }

    /// Orders two quantities by all their digits. An unset one is 0.
    pub(crate) fn compare_quantity(self, other: Cursor) -> std::cmp::Ordering {
        self.big_quantity().cmp(&other.big_quantity())
    }

    pub(crate) fn time(self) -> Option<Timestamp> {
        time::parse(self.str())
    }

    /// A `LabelSelector`, unless it is unset or malformed.
    pub(crate) fn selector(self) -> Option<LabelSelector> {
        LabelSelector::from_value(self.value)
            .ok()
            .filter(|_| self.is_set())
    }

    /// Not null: a pointer that is set, or a list or map that is not empty.
    pub fn is_set(self) -> bool {
        !self.value.is_null()
    }

    /// Null, `""`, 0 or `false`.
    pub(crate) fn is_zero(self) -> bool {
        is_zero(self.value)
    }

    /// The number of items or entries, or the bytes of a string.
    pub(crate) fn len(self) -> usize {
        match self.value {
            Value::Array(items) => items.len(),
            Value::Object(entries) => entries.len(),
            _ => self.str().len(),
        }
    }

    /// Whether two structs agree in a field whose name is known only at run time.
    pub(crate) fn same_field(self, other: Cursor, name: &str) -> bool {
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
    pub(crate) fn same(self, other: Cursor) -> bool {
        self.value == other.value
            || self
                .ty
                .is_some_and(|ty| skiff_schema::semantically_equal(self.value, other.value, ty))
    }
}

pub(super) fn is_zero(value: &Value) -> bool {
    value.is_null() || *value == "" || *value == 0 || *value == false
}

/// The type is there to tell quantities from other text, so it is looked up only for what could be or hold one.
fn needs_type(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            text.starts_with(|first: char| first.is_ascii_digit() || first == '-')
        }
        other => other.is_array() || other.is_object(),
    }
}

/// Splits a path at its first dot. For texts this short, a plain loop beats the standard search.
pub(super) fn first_step(path: &str) -> Option<(&str, &str)> {
    let dot = path.bytes().position(|byte| byte == b'.')?;
    path.get(..dot).zip(path.get(dot + 1..))
}
