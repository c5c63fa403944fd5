//! What the libraries are written with: tables of overloads, and the call that their code receives.

use crate::Pattern;
use crate::authorization::Authorizer;
use crate::dialect::Library;
use crate::error::{Outcome, no_overload};
use crate::meter::Meter;
use crate::pattern::cache::Patterns;
use crate::types::Type;
use crate::value::{Data, Opaque, Value};

/// Reading fewer bytes than this is part of the step that makes the call.
const SHORT_TEXT: usize = 32;

pub(super) type Code = for<'a> fn(&Call<'a, '_>) -> Outcome<Value<'a>>;

/// A signature reads `RECEIVER::NAME|NAME(PARAMETERS) RESULT for TYPES`; the receiver and the last part may be left out.
/// It stands for one overload for each name, and for each of the types in the place of `T`. `A` and `B` are any types.
pub(super) type Table = &'static [(&'static str, Code)];

pub(crate) struct Overload {
    pub(crate) name: &'static str,
    pub(crate) is_method: bool,
    pub(crate) parameters: Vec<Type>,
    pub(crate) result: Type,
    pub(crate) library: Library,
    pub(super) code: Code,
}

impl Overload {
    pub(crate) fn takes(&self, values: &[Value]) -> bool {
        // An index may be any whole number, which the function sees to.
        let values = if self.name.starts_with('[') {
            &values[..1]
        } else {
            values
        };
        self.parameters
            .iter()
            .zip(values)
            .all(|(parameter, value)| ["dyn", value.kind()].contains(&parameter.parts().0))
    }
}

/// One call. Its values have the kinds of the overload's parameters.
pub(crate) struct Call<'a, 'c> {
    pub(crate) overload: &'c Overload,
    pub(crate) values: &'c [Value<'a>],
    pub(crate) meter: &'c Meter,
    pub(crate) pattern: Option<&'c Pattern>,
    pub(crate) patterns: &'c Patterns,
    pub(crate) authorizer: Option<&'c dyn Authorizer>,
}

impl<'a> Call<'a, '_> {
    /// Counts the work of going through the text of the operands. A function that does more counts that itself.
    pub(crate) fn run(&self) -> Outcome<Value<'a>> {
        let length = |index: usize| {
            self.values
                .get(index)
                .map_or(0, |value| value.bytes().len())
        };
        let total = (0..self.values.len()).map(length).sum();

        match self.name() {
            "matches" | "find" | "findAll" => self
                .meter
                .read(length(0).saturating_mul(length(1) / 4 + 1))?,
            _ if total < SHORT_TEXT => {}
            "size" => self.meter.read(total / 20)?,
            "==" | "!=" | "<" | "<=" | ">" | ">=" | "startsWith" | "endsWith" => {
                self.meter.read(length(0).min(length(1)))?;
            }
            _ if matches!(self.overload.result.parts().0, "string" | "bytes") => {
                self.meter.build_text(total)?
            }
            _ => self.meter.read(total)?,
        }
        (self.overload.code)(self)
    }

    pub(super) fn name(&self) -> &'static str {
        self.overload.name
    }

    pub(super) fn at(&self, index: usize) -> &Value<'a> {
        &self.values[index]
    }

    pub(super) fn text(&self, index: usize) -> &str {
        self.values
            .get(index)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// Nothing if this overload has no such argument.
    pub(super) fn int(&self, index: usize) -> Option<i64> {
        if let Data::Int(number) = self.values.get(index)?.0 {
            Some(number)
        } else {
            None
        }
    }

    pub(super) fn opaque(&self, index: usize) -> Outcome<&Opaque> {
        if let Data::Library(opaque) = &self.at(index).0 {
            Ok(opaque)
        } else {
            Err(no_overload())
        }
    }

    /// A list of strings, counted as it grows.
    pub(super) fn texts<'t>(&self, texts: impl Iterator<Item = &'t str>) -> Outcome<Value<'a>> {
        Value::list(
            texts
                .map(|text| {
                    self.meter.build_items(1)?;
                    self.meter.build_text(text.len()).map(|()| text)
                })
                .collect::<Outcome<Vec<_>>>()?,
        )
    }
}

pub(super) fn ok<'a>(value: impl Into<Value<'a>>) -> Outcome<Value<'a>> {
    Ok(value.into())
}
