//! Findings at a cursor, and the small checks that every kind uses.

use std::collections::HashSet;
use std::fmt::Display;

use skiff_meta::Problem;
use skiff_meta::names::Flaws;
use skiff_value::Value;

use super::read::Cursor;

/// One method for each class of finding.
impl Cursor<'_> {
    /// The field must be given.
    pub fn required(self, detail: impl Display) {
        self.report(|| Problem::Required, detail);
    }

    /// Its value is wrong.
    pub fn invalid(self, detail: impl Display) {
        self.report(|| Problem::Invalid(shown(self.value())), detail);
    }

    /// Invalid, showing `value` in place of the field's own: a map's key, or a stand-in for a secret.
    pub fn invalid_as(self, value: impl Into<Value>, detail: impl Display) {
        self.report(|| Problem::Invalid(shown(&value.into())), detail);
    }

    /// It may not be given here.
    pub fn forbidden(self, detail: impl Display) {
        self.report(|| Problem::Forbidden, detail);
    }

    /// Its value has appeared before.
    pub fn duplicate(self) {
        self.report(|| Problem::Duplicate(shown(self.value())), "");
    }

    /// What it names does not exist.
    pub fn not_found(self) {
        self.report(|| Problem::NotFound(shown(self.value())), "");
    }

    /// Its value is none of these.
    pub fn unsupported(self, supported: &[&str]) {
        let quoted: Vec<_> = supported.iter().map(|value| format!("{value:?}")).collect();
        let found = || {
            Problem::NotSupported(if self.is_set() {
                shown(self.value())
            } else {
                "".into()
            })
        };
        self.report(
            found,
            format_args!("supported values: {}", quoted.join(", ")),
        );
    }

    /// Its text has more than `most` bytes.
    pub fn too_long(self, most: usize) {
        self.report(
            || Problem::TooLong,
            format_args!("may not be more than {most} bytes"),
        );
    }

    /// Its list or map has more than `most` items.
    pub fn too_many(self, most: usize) {
        self.report(
            || Problem::TooMany(self.len()),
            format_args!("must have at most {most} items"),
        );
    }

    /// Any other finding. `problem` runs only if the finding is kept.
    pub fn report(self, problem: impl FnOnce() -> Problem, detail: impl Display) {
        if let Some(place) = self.place {
            place.add(|| (problem(), detail.to_string()));
        }
    }

    /// The path that findings here get; empty for a cursor that only reads.
    pub fn path(self) -> String {
        self.place.map(|place| place.path()).unwrap_or_default()
    }

    /// Runs `checks` and says whether they found nothing.
    pub fn passes(self, checks: impl FnOnce()) -> bool {
        let count = || self.place.map(|place| place.findings());
        let before = count();
        checks();
        count() == before
    }
}

/// Checks that report for themselves. Those that return a `bool` say whether the field passed.
impl Cursor<'_> {
    /// Required if zero.
    #[inline]
    pub fn require(self) -> bool {
        self.require_because("")
    }

    /// The same, with a detail.
    #[inline]
    pub fn require_because(self, detail: &str) -> bool {
        self.holds(!self.is_zero(), || self.required(detail))
    }

    /// Invalid for each flaw that `rule` finds in the text, even if it is empty.
    pub fn check(self, rule: impl Fn(&str) -> Flaws) -> bool {
        self.check_text(self.str(), rule)
    }

    /// The same for other text, such as a key of this map.
    pub fn check_text(self, text: &str, rule: impl Fn(&str) -> Flaws) -> bool {
        let flaws = rule(text);
        flaws.iter().for_each(|flaw| self.invalid_as(text, flaw));
        flaws.is_empty()
    }

    /// [`check`](Self::check), unless the text is empty.
    pub fn check_if_given(self, rule: impl Fn(&str) -> Flaws) -> bool {
        self.is_zero() || self.check(rule)
    }

    /// Required if empty, else [`check`](Self::check).
    pub fn require_valid(self, rule: impl Fn(&str) -> Flaws) -> bool {
        self.require() && self.check(rule)
    }

    /// Unsupported unless the text is listed.
    #[inline]
    pub fn one_of(self, supported: &[&str]) -> bool {
        self.holds(supported.contains(&self.str()), || {
            self.unsupported(supported)
        })
    }

    /// [`one_of`](Self::one_of), unless the field is null.
    #[inline]
    pub fn one_of_if_set(self, supported: &[&str]) -> bool {
        !self.is_set() || self.one_of(supported)
    }

    /// Required if empty, else [`one_of`](Self::one_of).
    #[inline]
    pub fn require_one_of(self, supported: &[&str]) -> bool {
        self.require() && self.one_of(supported)
    }

    /// For an integer or a quantity.
    #[inline]
    pub fn non_negative(self) -> bool {
        let negative = self.int() < 0 || self.str().starts_with('-');
        self.holds(!negative, || {
            self.invalid("must be greater than or equal to 0")
        })
    }

    /// For an integer; an unset one counts as 0.
    #[inline]
    pub fn between(self, least: i64, most: i64) -> bool {
        let complain = || {
            self.invalid_as(
                self.int(),
                format_args!("must be between {least} and {most}, inclusive"),
            )
        };
        self.holds((least..=most).contains(&self.int()), complain)
    }

    /// Too long for text, too many for a list or a map.
    #[inline]
    pub fn at_most(self, most: usize) -> bool {
        self.holds(self.len() <= most, || {
            if self.value().is_string() {
                self.too_long(most)
            } else {
                self.too_many(most)
            }
        })
    }

    /// Duplicate if the text was seen before.
    #[inline]
    pub fn unique<'s>(self, seen: &mut HashSet<&'s str>) -> bool
    where
        Self: 's,
    {
        self.holds(seen.insert(self.str()), || self.duplicate())
    }

    /// Invalid unless it means the same as `old`.
    #[inline]
    pub fn immutable(self, old: Cursor) -> bool {
        self.holds(self.same(old), || self.invalid("field is immutable"))
    }

    fn holds(self, condition: bool, complain: impl FnOnce()) -> bool {
        if !condition {
            complain();
        }
        condition
    }
}

/// A value for a message: large ones are cut short.
fn shown(value: &Value) -> Value {
    fn fits(value: &Value, room: &mut usize) -> bool {
        *room = room.saturating_sub(8 + value.as_str().map_or(0, str::len));
        match value {
            Value::Array(items) => items.iter().all(|item| fits(item, room)),
            Value::Object(entries) => entries
                .iter()
                .all(|(key, entry)| key.len() < *room && fits(entry, room)),
            _ => *room > 0,
        }
    }
    match value {
        _ if fits(value, &mut 2048) => value.clone(),
        Value::String(text) => format!("{}...", &text[..text.floor_char_boundary(1024)]).into(),
        _ => "...".into(),
    }
}
