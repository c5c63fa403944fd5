//! Checks the literals of named types, and the literal arguments that a call could only fail on.

use skiff_release::Release;

use super::errors::{undeclared, undefined};
use super::{Checked, Checker};
use crate::dialect::Library;
use crate::error::Flaw;
use crate::lexer::Literal;
use crate::messages::Message;
use crate::parser::{Form, Syntax};
use crate::program::{Node, Step};
use crate::types::Type;
use crate::{Pattern, constants, library, mutation};

impl<'s> Checker<'_, 's> {
    /// `NAME{FIELD: VALUE, ...}`
    pub(super) fn message(&mut self, at: &Syntax<'s>, name: &str) -> Checked {
        if let Some(message) = Message::named(name) {
            return self.well_known_message(at, message);
        }

        let patch_type =
            mutation::type_named(name).filter(|_| self.environment.has(Library::Patches));
        let ty = patch_type
            .as_ref()
            .or_else(|| self.environment.object_type(name));
        let ty = ty.ok_or_else(|| undeclared(at, name))?.clone();

        let mut names = Vec::new();
        let mut values = Vec::new();
        for (initializer, field) in initializers(at) {
            let wanted = self.field(initializer, &ty, field, false)?;
            values.push(self.initializer(initializer, field, &wanted)?);
            names.push(field.into());
        }

        let step = match patch_type {
            Some(_) => Step::Struct(name.into(), names.into()),
            None => Step::Unbuildable(name.into()),
        };
        Ok(Node::new(step, values, ty))
    }

    fn well_known_message(&mut self, at: &Syntax<'s>, message: &'static Message) -> Checked {
        let mut numbers = Vec::new();
        let mut values = Vec::new();
        for (initializer, name) in initializers(at) {
            let number = message.fields.iter().position(|field| field.0 == name);
            let number = number.ok_or_else(|| undefined(initializer, name))?;

            values.push(self.initializer(initializer, name, &message.fields[number].1.ty())?);
            numbers.push(number);
        }

        Ok(Node::new(
            Step::Message(message, numbers.into()),
            values,
            message.ty(),
        ))
    }

    fn initializer(&mut self, at: &Syntax<'s>, name: &str, wanted: &Type) -> Checked {
        let value = self.check(&at.children[0]);
        if wanted.join(&value.ty).is_some() {
            return Ok(value);
        }

        let why = format!(
            "expected type of field '{name}' is '{wanted}' but provided type is '{}'",
            value.ty
        );
        Err(Flaw::at(at.offset, why))
    }
}

/// Each with the name of its field.
fn initializers<'t, 's>(
    message: &'t Syntax<'s>,
) -> impl Iterator<Item = (&'t Syntax<'s>, &'s str)> {
    message
        .children
        .iter()
        .filter_map(|child| match child.form {
            Form::Initializer(name) => Some((child, name)),
            _ => None,
        })
}

/// Refuses a call whose first argument is a literal that it could only fail on at run time.
pub(super) fn check_arguments(at: &Syntax, call: &Node, release: Release) -> Result<(), Flaw> {
    let (name, first) = match at.form {
        Form::Function(name) => (name, 0),
        Form::Method(name) => (name, 1),
        _ => return Ok(()),
    };

    let why = match (
        name,
        call.children.as_slice(),
        call.children.get(first).map(|argument| &argument.step),
    ) {
        ("duration" | "timestamp", _, Some(Step::Literal(_))) => constants::evaluate(call, release)
            .err()
            .map(|why| why.to_string()),
        ("matches", _, Some(Step::Literal(Literal::String(pattern)))) => {
            Pattern::check(pattern).err().map(|why| why.to_string())
        }
        (
            "format",
            [
                Node {
                    step: Step::Literal(Literal::String(text)),
                    ..
                },
                list,
            ],
            Some(Step::List),
        ) => {
            return library::printf::check(text, &list.children)
                .map_err(|why| Flaw::at(at.offset, why));
        }
        _ => None,
    };
    why.map_or(Ok(()), |why| {
        Err(Flaw::at(
            at.children[first].offset,
            format_args!("invalid {name} argument: {why}"),
        ))
    })
}
