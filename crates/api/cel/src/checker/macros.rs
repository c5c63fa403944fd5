//! `has`, and the macros that have variables of their own.

use super::errors::Stage;
use super::{Checked, Checker, inside, leaf, require_bool};
use crate::changes::LIST_EXTENSIONS;
use crate::dialect::Library;
use crate::error::Flaw;
use crate::lexer::Literal;
use crate::parser::{Form, Syntax};
use crate::program::{Macro, Node, Step};
use crate::types::Type;

impl<'s> Checker<'_, 's> {
    /// Nothing if this is no macro.
    pub(super) fn expand(&mut self, syntax: &Syntax<'s>) -> Option<Checked> {
        let (first, rest) = syntax.children.split_first()?;
        let name = match syntax.form {
            Form::Function("has") if rest.is_empty() => return Some(self.presence(syntax, first)),
            Form::Method(name) => name,
            _ => return None,
        };

        let (kind, variables) = match (name, rest) {
            ("bind", [name, value, body])
                if self.environment.has(Library::Bindings) && first.form == Form::Name("cel") =>
            {
                return Some(self.comprehension(
                    Macro::Bind,
                    value,
                    std::slice::from_ref(name),
                    None,
                    body,
                ));
            }
            ("sortBy", [name, key]) if self.environment.has(Library::Added(LIST_EXTENSIONS)) => {
                return Some(self.sort_by(syntax, first, name, key));
            }
            ("all", [_, _] | [_, _, _]) => (Macro::All, rest.len() - 1),
            ("exists", [_, _] | [_, _, _]) => (Macro::Exists, rest.len() - 1),
            ("exists_one", [_, _]) | ("exists_one" | "existsOne", [_, _, _]) => {
                (Macro::ExistsOne, rest.len() - 1)
            }
            ("filter", [_, _]) => (Macro::Filter, 1),
            ("map", [_, _] | [_, _, _]) => (Macro::ToList, 1),
            ("transformList", [_, _, _] | [_, _, _, _]) => (Macro::ToList, 2),
            ("transformMap", [_, _, _] | [_, _, _, _]) => (Macro::ToMap, 2),
            ("transformMapEntry", [_, _, _] | [_, _, _, _]) => (Macro::ToEntries, 2),
            ("optMap", [_, _]) => (Macro::OptMap, 1),
            ("optFlatMap", [_, _]) => (Macro::OptFlatMap, 1),
            _ => return None,
        };

        let (names, rest) = rest.split_at(variables);
        let (body, filter) = rest.split_last()?;
        Some(self.comprehension(kind, first, names, filter.first(), body))
    }

    /// `list.sortBy(x, key)` names the list, and sorts it by `list.map(x, key)`.
    fn sort_by(
        &mut self,
        at: &Syntax,
        list: &Syntax<'s>,
        name: &Syntax<'s>,
        key: &Syntax<'s>,
    ) -> Checked {
        if matches!(list.form, Form::Literal(_) | Form::Map | Form::Message(_)) {
            let why = "sortBy can only be applied to a list, identifier, comprehension, call or select expression";
            self.flaws.add(Stage::Macros, Flaw::at(list.offset, why));
        }

        let checked = self.check(list);
        let local = self.locals.len();
        let named = || leaf(Step::Local(local), checked.ty.clone());

        // No expression can spell this name.
        self.locals.push(("@list", checked.ty.clone()));
        let keys = self.loop_over(
            Macro::ToList,
            (list, named()),
            std::slice::from_ref(name),
            None,
            key,
        );
        self.locals.pop();

        let operands = vec![named(), keys?];
        let types: Vec<_> = operands.iter().map(|operand| operand.ty.clone()).collect();
        let (step, ty) = self.call(at, "@sortByAssociatedKeys", true, &operands, &types)?;

        let sorted = Node::new(step, operands, ty.clone());
        Ok(Node::new(
            Step::Macro(Macro::Bind, 1),
            vec![checked, sorted],
            ty,
        ))
    }

    fn presence(&mut self, call: &Syntax, argument: &Syntax<'s>) -> Checked {
        let holds = || leaf(Step::Literal(Literal::Bool(true)), Type::BOOL);
        let (Form::Field(name), [operand]) = (&argument.form, argument.children.as_slice()) else {
            self.flaws.add(
                Stage::Macros,
                Flaw::at(argument.offset, "invalid argument to has() macro"),
            );
            return Ok(holds());
        };

        if let Some(variable) = self.policy_variable(operand, name) {
            return Ok(Node::new(Step::HasVariable, vec![variable], Type::BOOL));
        }
        if self.resolve(argument).is_some() {
            return Ok(holds());
        }

        let operand = self.check(operand);
        if let Err(flaw) = self.field(call, &operand.ty, name, false) {
            self.flaws.add(Stage::Types, flaw);
        }
        Ok(Node::new(
            Step::Has((*name).into()),
            vec![operand],
            Type::BOOL,
        ))
    }

    fn comprehension(
        &mut self,
        kind: Macro,
        range: &Syntax<'s>,
        names: &[Syntax<'s>],
        filter: Option<&Syntax<'s>>,
        body: &Syntax<'s>,
    ) -> Checked {
        let checked = self.check(range);
        self.loop_over(kind, (range, checked), names, filter, body)
    }

    /// The range comes both as it was written and checked.
    fn loop_over(
        &mut self,
        kind: Macro,
        (range, checked): (&Syntax<'s>, Node),
        names: &[Syntax<'s>],
        filter: Option<&Syntax<'s>>,
        body: &Syntax<'s>,
    ) -> Checked {
        let mut children = vec![checked];
        let types =
            variable_types(kind, range, &children[0].ty, names.len()).unwrap_or_else(|flaw| {
                self.flaws.add(Stage::Types, flaw);
                [Type::Dyn, Type::Dyn]
            });

        let outer = self.locals.len();
        self.declare_locals(names, &types);
        children.extend(filter.map(|filter| self.check(filter)));
        let result = self.check(body);
        self.locals.truncate(outer);

        if let Some(filter) = filter {
            require_bool(filter, &children[1].ty)?;
        }
        let [first, _] = types;
        let ty = result_type(kind, first, body, result.ty.clone())?;
        children.push(result);
        Ok(Node::new(Step::Macro(kind, names.len()), children, ty))
    }

    fn declare_locals(&mut self, names: &[Syntax<'s>], types: &[Type]) {
        if let [first, second] = names
            && first.form == second.form
        {
            self.flaws.add(
                Stage::Macros,
                Flaw::at(second.offset, "duplicate variable name"),
            );
        }

        for (name, ty) in names.iter().zip(types) {
            match name.form {
                Form::Name(name) => self.locals.push((name, ty.clone())),
                _ => self.flaws.add(
                    Stage::Macros,
                    Flaw::at(name.offset, "argument must be a simple name"),
                ),
            }
        }
    }
}

fn variable_types(kind: Macro, at: &Syntax, range: &Type, count: usize) -> Result<[Type; 2], Flaw> {
    Ok(match (kind, range.parts(), count) {
        (Macro::Bind, ..) => [range.clone(), Type::Dyn],
        (Macro::OptMap | Macro::OptFlatMap, ..) => [inside(at, range, "optional", 0)?, Type::Dyn],
        (_, ("list", [element]), 1) => [element.clone(), Type::Dyn],
        (_, ("list", [element]), _) => [Type::INT, element.clone()],
        (_, ("map", [key, value]), _) => [key.clone(), value.clone()],
        (_, ("dyn", _), _) if *range != Type::Any => [Type::Dyn, Type::Dyn],
        _ => {
            let why = "cannot be range of a comprehension (must be list, map, or dynamic)";
            return Err(Flaw::at(
                at.offset,
                format_args!("expression of type '{range}' {why}"),
            ));
        }
    })
}

fn result_type(kind: Macro, variable: Type, at: &Syntax, body: Type) -> Result<Type, Flaw> {
    Ok(match kind {
        Macro::All | Macro::Exists | Macro::ExistsOne => require_bool(at, &body)?,
        Macro::Filter => require_bool(at, &body).map(|_| Type::list(variable))?,
        Macro::ToList => Type::list(body),
        Macro::ToMap => Type::map(variable, body),
        Macro::ToEntries => Type::map(inside(at, &body, "map", 0)?, inside(at, &body, "map", 1)?),
        Macro::OptMap => Type::optional(body),
        Macro::OptFlatMap => Type::optional(inside(at, &body, "optional", 0)?),
        Macro::Bind => body,
    })
}
