//! Resolves names, expands macros and checks types.

mod errors;
mod literals;
mod macros;

use self::errors::{Flaws, Stage, mismatch, no_overload, undeclared, undefined};
use crate::Pattern;
use crate::changes::LEADING_DOT;
use crate::environment::{Environment, VARIABLES_TYPE};
use crate::error::Flaw;
use crate::lexer::Literal;
use crate::library::{self, Overload};
use crate::parser::{Form, Syntax};
use crate::program::{Node, Step};
use crate::schema::Schema;
use crate::types::{self, Bindings, Type};
use crate::value::Value;

/// Each compiled pattern takes memory. Those beyond this number are compiled again when they run.
const MAX_KEPT_PATTERNS: usize = 64;

#[rustfmt::skip]
const NAMEABLE_TYPES: [&str; 16] = [
    "bool", "bytes", "double", "duration", "int", "list", "map", "null_type", "optional", "string", "timestamp", "type",
    "uint", "CIDR", "Empty", "IP",
];

type Checked = Result<Node, Flaw>;

pub(crate) fn check(
    environment: &Environment,
    schema: Option<&dyn Schema>,
    syntax: &Syntax,
) -> Result<Node, Vec<Flaw>> {
    let mut checker = Checker {
        environment,
        schema,
        locals: Vec::new(),
        in_format: false,
        patterns: 0,
        flaws: Flaws::default(),
    };
    let root = checker.check(syntax);
    checker.flaws.into_result().map(|()| root)
}

struct Checker<'e, 's> {
    environment: &'e Environment,
    schema: Option<&'e dyn Schema>,
    locals: Vec<(&'s str, Type)>,
    /// The argument of `format` is the one place where a literal may mix types.
    in_format: bool,
    patterns: usize,
    flaws: Flaws,
}

fn leaf(step: Step, ty: Type) -> Node {
    Node::new(step, Vec::new(), ty)
}

/// The type at `index` inside a container of this name.
fn inside(at: &Syntax, ty: &Type, container: &str, index: usize) -> Result<Type, Flaw> {
    match ty.parts() {
        (name, parts) if name == container || name == "dyn" => {
            Ok(parts.get(index).cloned().unwrap_or(Type::Dyn))
        }
        _ => Err(mismatch(at, container, ty)),
    }
}

fn require_bool(at: &Syntax, ty: &Type) -> Result<Type, Flaw> {
    ty.join(&Type::BOOL)
        .map(|_| Type::BOOL)
        .ok_or_else(|| mismatch(at, "bool", ty))
}

impl<'s> Checker<'_, 's> {
    /// A part that is wrong counts as `dyn`, so that it causes no further errors around it.
    fn check(&mut self, syntax: &Syntax<'s>) -> Node {
        self.try_check(syntax).unwrap_or_else(|flaw| {
            self.flaws.add(Stage::Types, flaw);
            leaf(Step::Literal(Literal::Null), Type::Dyn)
        })
    }

    fn try_check(&mut self, syntax: &Syntax<'s>) -> Checked {
        if let Some(resolved) = self.resolve(syntax) {
            return Ok(resolved);
        }
        if let Form::Message(name) = &syntax.form {
            return self.message(syntax, name);
        }
        if let Form::OptionalField(name) = syntax.form
            && let Some(variable) = self.policy_variable(&syntax.children[0], name)
        {
            let ty = Type::optional(variable.ty.clone());
            return Ok(Node::new(Step::OptionalVariable, vec![variable], ty));
        }

        let mut arguments = syntax.children.as_slice();
        let qualified = self.qualified_function(syntax);
        if qualified.is_some() {
            arguments = &arguments[1..];
        } else if let Some(expanded) = self.expand(syntax) {
            return expanded;
        }

        let was_in_format = self.in_format;
        self.in_format |= syntax.form == Form::Method("format");
        let mut children = Vec::new();
        let mut types = Vec::new();
        for argument in arguments {
            let child = self.check(argument);
            types.push(child.ty.clone());
            children.push(child);
        }
        self.in_format = was_in_format;

        let node = self.combine(syntax, qualified.as_deref(), children, &types)?;
        if let Err(flaw) =
            literals::check_arguments(syntax, &node, self.environment.dialect.release)
        {
            self.flaws.add(Stage::Literals, flaw);
        }
        Ok(node)
    }

    /// A literal, a variable or the name of a type.
    fn resolve(&self, syntax: &Syntax) -> Option<Node> {
        if let Form::Literal(literal) = &syntax.form {
            return Some(leaf(
                Step::Literal(literal.clone()),
                Type::Named(Value::from(literal).kind()),
            ));
        }
        if let Form::Name(name) = syntax.form
            && let Some(index) = self.local(syntax, name)
        {
            return Some(leaf(Step::Local(index), self.locals[index].1.clone()));
        }

        let name = self.dotted(syntax, 4)?;
        if let Some(ty) = self.environment.variables.get(&name) {
            return Some(leaf(Step::Global(name), ty.clone()));
        }
        if name == "google.protobuf.NullValue.NULL_VALUE" {
            return Some(leaf(Step::Literal(Literal::Int(0)), Type::INT));
        }

        let kind = NAMEABLE_TYPES
            .into_iter()
            .find(|kind| types::full_name(kind) == name)?;
        let denoted = match kind {
            "list" => Type::list(Type::Dyn),
            "map" => Type::map(Type::Dyn, Type::Dyn),
            _ => Type::Named(kind),
        };
        Some(leaf(
            Step::Literal(Literal::Type(kind)),
            Type::container("type", &[denoted]),
        ))
    }

    /// The number of the macro's variable that a name stands for.
    fn local(&self, syntax: &Syntax, name: &str) -> Option<usize> {
        if syntax.has_leading_dot && self.environment.dialect.release.has(LEADING_DOT) {
            return None;
        }
        self.locals.iter().rposition(|(local, _)| *local == name)
    }

    /// Those of this name that the environment's libraries have.
    fn overloads(&self, name: &str) -> impl Iterator<Item = &'static Overload> {
        let all = library::overloads(name).iter();
        all.filter(|overload| self.environment.has(overload.library))
    }

    /// The variable of a policy, if `operand` is `variables` and there is one of this name.
    fn policy_variable(&self, operand: &Syntax, name: &str) -> Option<Node> {
        let name = self
            .dotted(operand, 1)
            .filter(|operand| operand == "variables")
            .map(|_| format!("variables.{name}"))?;
        let ty = self.environment.variables.get(&name)?;
        Some(leaf(Step::Global(name), ty.clone()))
    }

    /// `a.b.c`, unless a macro's variable hides `a`.
    fn dotted(&self, syntax: &Syntax, most_parts: usize) -> Option<String> {
        match syntax.form {
            Form::Name(name) if self.local(syntax, name).is_none() => Some(name.to_owned()),
            Form::Field(field) if most_parts > 1 => Some(format!(
                "{}.{field}",
                self.dotted(syntax.children.first()?, most_parts - 1)?
            )),
            _ => None,
        }
    }

    /// A function such as `sets.contains`, which reads like a method.
    fn qualified_function(&self, syntax: &Syntax) -> Option<String> {
        let (Form::Method(name), Form::Name(prefix)) =
            (&syntax.form, &syntax.children.first()?.form)
        else {
            return None;
        };
        Some(format!("{prefix}.{name}")).filter(|name| self.overloads(name).next().is_some())
    }

    /// Types a node whose children have been checked.
    fn combine(
        &mut self,
        at: &Syntax,
        qualified: Option<&str>,
        children: Vec<Node>,
        types: &[Type],
    ) -> Checked {
        let held = |ty| inside(at, ty, "optional", 0).ok();

        let (step, ty) = match (&at.form, types) {
            (Form::Field(name), [operand]) => (
                Step::Field((*name).into()),
                self.field(at, operand, name, false)?,
            ),
            (Form::OptionalField(name), [operand]) => (
                Step::OptionalField((*name).into()),
                self.field(at, operand, name, true)?,
            ),
            (Form::Function(operator @ ("&&" | "||")), _) => {
                let flaws = at
                    .children
                    .iter()
                    .zip(types)
                    .filter_map(|(operand, ty)| require_bool(operand, ty).err());
                flaws.for_each(|flaw| self.flaws.add(Stage::Types, flaw));
                (Step::Logic(*operator == "||"), Type::BOOL)
            }
            (Form::Function(name @ "?:"), [condition, then, otherwise]) => {
                let ty = condition.join(&Type::BOOL).and(then.join(otherwise));
                (
                    Step::Conditional,
                    ty.ok_or_else(|| no_overload(at, name, false, types))?,
                )
            }
            (Form::Method(name @ "or"), [first, second]) => {
                let ty = held(first)
                    .zip(held(second))
                    .and_then(|(first, second)| first.join(&second));
                (
                    Step::Or,
                    Type::optional(ty.ok_or_else(|| no_overload(at, name, true, types))?),
                )
            }
            (Form::Method(name @ "orValue"), [first, second]) => {
                let held = if first.is_dynamic() {
                    Some(Type::Open)
                } else {
                    held(first)
                };
                let ty = held.and_then(|held| held.join(second));
                (
                    Step::OrValue,
                    ty.ok_or_else(|| no_overload(at, name, true, types))?,
                )
            }
            (Form::Function(name), _) => self.call(at, name, false, &children, types)?,
            (Form::Method(name), _) => self.call(
                at,
                qualified.unwrap_or(name),
                qualified.is_none(),
                &children,
                types,
            )?,
            (Form::IfPresent, [ty]) => (
                Step::IfPresent,
                held(ty).ok_or_else(|| mismatch(at, Type::optional(ty.clone()), ty))?,
            ),
            (Form::List, _) => (
                Step::List,
                Type::list(self.shared(at.children.iter().zip(types))),
            ),
            (Form::Map, _) => {
                let entries = at.children.iter().zip(types);
                let key = self.shared(entries.clone().step_by(2));
                (
                    Step::Map,
                    Type::map(key, self.shared(entries.skip(1).step_by(2))),
                )
            }
            _ => return Err(undeclared(at, &self.dotted(at, 1).unwrap_or_default())),
        };

        Ok(Node::new(step, children, ty))
    }

    fn field(
        &self,
        at: &Syntax,
        operand: &Type,
        name: &str,
        is_optional: bool,
    ) -> Result<Type, Flaw> {
        let (target, is_optional) = match operand.parts() {
            ("optional", [held]) => (held, true),
            _ => (operand, is_optional),
        };
        let ty = match (target, target.parts()) {
            (Type::Object(type_name, _), _) if **type_name == *VARIABLES_TYPE => self
                .environment
                .variables
                .get(&format!("variables.{name}"))
                .cloned(),
            (Type::Struct(_), _) => Some(Type::Dyn),
            (Type::Object(_, fields), _) => fields.get(name).cloned(),
            (Type::Declared(path), _) => {
                self.schema.and_then(|schema| schema.field_type(path, name))
            }
            (_, ("map", [_, value])) => Some(value.clone()),
            (_, ("dyn", _)) => Some(Type::Dyn),
            _ => {
                return Err(Flaw::at(
                    at.offset,
                    format_args!("type '{target}' does not support field selection"),
                ));
            }
        };

        let ty = ty.ok_or_else(|| undefined(at, name))?;
        Ok(if is_optional { Type::optional(ty) } else { ty })
    }

    /// The one type of a literal's elements.
    fn shared<'t>(&mut self, elements: impl Iterator<Item = (&'t Syntax<'t>, &'t Type)>) -> Type {
        let mut shared = Type::Open;
        for (element, ty) in elements {
            if !self.in_format && !shared.is_like(ty) {
                self.flaws
                    .add(Stage::Literals, mismatch(element, &shared, ty));
                return Type::Dyn;
            }
            shared = shared.join(ty).unwrap_or(Type::Dyn);
        }
        shared
    }

    fn call(
        &mut self,
        at: &Syntax,
        name: &str,
        is_method: bool,
        arguments: &[Node],
        types: &[Type],
    ) -> Result<(Step, Type), Flaw> {
        if self.overloads(name).next().is_none() {
            return Err(undeclared(at, name));
        }

        let unbound = if types.iter().any(Type::is_dynamic) {
            Type::Dyn
        } else {
            Type::Open
        };
        let fit = |overload: &'static Overload| {
            let mut bindings = Bindings::default();
            let fits = (overload.is_method, overload.parameters.len()) == (is_method, types.len())
                && overload
                    .parameters
                    .iter()
                    .zip(types)
                    .all(|(parameter, ty)| parameter.takes(ty, &mut bindings));
            fits.then(|| (overload, overload.result.substitute(&bindings, &unbound)))
        };

        let (fitting, results): (Vec<_>, Vec<_>) = self.overloads(name).filter_map(fit).unzip();
        let result = results
            .into_iter()
            .reduce(|one, other| if one == other { one } else { Type::Dyn });
        let result = result.ok_or_else(|| no_overload(at, name, is_method, types))?;

        Ok((
            Step::Call(fitting, self.literal_pattern(name, arguments)),
            result,
        ))
    }

    /// The pattern that a call spells out, unless the expression already keeps too many.
    fn literal_pattern(&mut self, name: &str, arguments: &[Node]) -> Option<Box<Pattern>> {
        let pattern = match (name, arguments.get(1).map(|argument| &argument.step)) {
            ("matches" | "find" | "findAll", Some(Step::Literal(Literal::String(pattern)))) => {
                Pattern::new(pattern)
            }
            _ => return None,
        };

        self.patterns += 1;
        (self.patterns <= MAX_KEPT_PATTERNS).then(|| Box::new(pattern))
    }
}
