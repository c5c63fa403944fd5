//! The errors of the checker, in the words of Kubernetes.

use std::fmt::Display;

use crate::error::Flaw;
use crate::parser::Syntax;
use crate::types::{self, Type};

/// Far more than a message has room for.
const MAX_FLAWS: usize = 100;

/// Kubernetes compiles in these stages, and reports the errors of the first that has any.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Macros,
    Types,
    Literals,
}

#[derive(Default)]
pub(super) struct Flaws([Vec<Flaw>; 3]);

impl Flaws {
    pub(super) fn add(&mut self, stage: Stage, flaw: Flaw) {
        let flaws = &mut self.0[stage as usize];
        if flaws.len() < MAX_FLAWS {
            flaws.push(flaw);
        }
    }

    pub(super) fn into_result(self) -> Result<(), Vec<Flaw>> {
        self.0
            .into_iter()
            .find(|flaws| !flaws.is_empty())
            .map_or(Ok(()), Err)
    }
}

pub(super) fn mismatch(at: &Syntax, wanted: impl Display, found: &Type) -> Flaw {
    Flaw::at(
        at.offset,
        format_args!("expected type '{wanted}' but found '{found}'"),
    )
}

pub(super) fn undeclared(at: &Syntax, name: &str) -> Flaw {
    Flaw::at(
        at.offset,
        format_args!("undeclared reference to '{name}' (in container '')"),
    )
}

pub(super) fn undefined(at: &Syntax, field: &str) -> Flaw {
    Flaw::at(at.offset, format_args!("undefined field '{field}'"))
}

pub(super) fn no_overload(at: &Syntax, name: &str, is_method: bool, types: &[Type]) -> Flaw {
    let name = match name {
        "?:" => "_?_:_".into(),
        "[]" => "_[_]".into(),
        "[?]" => "_[?_]".into(),
        "in" => "@in".into(),
        _ if name.starts_with(|c: char| c.is_alphabetic() || c == '@') => name.into(),
        _ if types.len() == 1 => format!("{name}_"),
        _ => format!("_{name}_"),
    };
    let signature = match types {
        [receiver, arguments @ ..] if is_method => {
            format!("{receiver}.({})", types::listed(arguments, ", "))
        }
        _ => format!("({})", types::listed(types, ", ")),
    };
    Flaw::at(
        at.offset,
        format_args!("found no matching overload for '{name}' applied to '{signature}'"),
    )
}
