//! Collects field errors, up to a bound.

use std::fmt::Display;

use skiff_meta::{FieldError, Problem};
use skiff_schema::FieldPath;
use skiff_value::Value;

/// Further errors are dropped, so that a reply stays small whatever the request.
const MAX_ERRORS: usize = 1000;
const MAX_DETAIL_BYTES: usize = 8192;

/// How Kubernetes spells the empty path.
pub(crate) const ROOT: &str = "<nil>";

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) errors: Vec<FieldError>,
}

impl Report {
    pub(crate) fn is_empty(&self) -> bool {
        self.errors.is_empty()
    }

    pub(crate) fn add(&mut self, at: &FieldPath, problem: Problem, detail: impl Display) {
        if self.errors.len() < MAX_ERRORS {
            let path = if matches!(at, FieldPath::Root) {
                ROOT.into()
            } else {
                at.to_string()
            };
            let mut detail = detail.to_string();
            detail.truncate(detail.floor_char_boundary(MAX_DETAIL_BYTES));
            self.errors.push(FieldError::new(path, problem, detail));
        }
    }

    pub(crate) fn invalid(&mut self, at: &FieldPath, value: &Value, detail: impl Display) {
        self.add(at, Problem::Invalid(shown(value)), detail);
    }

    pub(crate) fn required(&mut self, at: &FieldPath, detail: impl Display) {
        self.add(at, Problem::Required, detail);
    }

    pub(crate) fn forbidden(&mut self, at: &FieldPath, detail: impl Display) {
        self.add(at, Problem::Forbidden, detail);
    }

    /// A keyword of the schema at `at` must have one value.
    pub(crate) fn demand(
        &mut self,
        schema: &Value,
        at: &FieldPath,
        keyword: &str,
        wanted: &str,
        when: &str,
    ) {
        let at = FieldPath::Key(at, keyword);
        let why = format_args!("must be {wanted} {when}");
        match schema.get(keyword) {
            None => self.required(&at, why),
            Some(found) if found != wanted => self.invalid(&at, found, why),
            Some(_) => {}
        }
    }

    pub(crate) fn append(&mut self, other: Report) {
        self.errors.extend(
            other
                .errors
                .into_iter()
                .take(MAX_ERRORS - self.errors.len()),
        );
    }
}

/// An error repeats a scalar, but only the type of anything larger.
pub(crate) fn shown(value: &Value) -> Value {
    match value {
        Value::Array(_) => "array".into(),
        Value::Object(_) => "object".into(),
        Value::String(text) => text[..text.floor_char_boundary(MAX_DETAIL_BYTES)].into(),
        scalar => scalar.clone(),
    }
}
