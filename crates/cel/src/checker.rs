//! Resolves names, expands macros and checks types.

use crate::Pattern;
use crate::error::{EvalError, Flaw};
use crate::evaluator::Scope;
use crate::lexer::Literal;
use crate::library::{self, Overload};
use crate::parser::{Form, Syntax};
use crate::program::{Environment, Macro, Node, Program, Step};
use crate::schema::Schema;
use crate::types::{self, Bindings, Type};
use crate::value::Value;

/// Each compiled pattern takes memory. Those beyond this number are compiled again when they run.
const MAX_KEPT_PATTERNS: usize = 64;

type Checked = Result<Node, Flaw>;

pub(crate) fn check(environment: &Environment, schema: Option<&dyn Schema>, syntax: &Syntax) -> Checked {
    Checker { environment, schema, locals: Vec::new(), in_format: false, patterns: 0 }.check(syntax)
}

struct Checker<'e, 's> {
    environment: &'e Environment,
    schema: Option<&'e dyn Schema>,
    locals: Vec<(&'s str, Type)>,
    /// The argument of `format` is the one place where a literal may mix types.
    in_format: bool,
    patterns: usize,
}

fn leaf(step: Step, ty: Type) -> Node {
    Node::new(step, Vec::new(), ty)
}

fn mismatch(at: &Syntax, wanted: &dyn std::fmt::Display, found: &Type) -> Flaw {
    Flaw(at.offset, format!("expected type '{wanted}' but found '{found}'"))
}

/// The type at `index` inside a container of this name.
fn inside(at: &Syntax, ty: &Type, container: &str, index: usize) -> Result<Type, Flaw> {
    match ty.parts() {
        (name, parts) if name == container || name == "dyn" => Ok(parts.get(index).cloned().unwrap_or(Type::Dyn)),
        _ => Err(mismatch(at, &container, ty)),
    }
}

fn require_bool(at: &Syntax, ty: &Type) -> Result<Type, Flaw> {
    ty.join(&Type::BOOL).map(|_| Type::BOOL).ok_or_else(|| mismatch(at, &"bool", ty))
}

impl<'s> Checker<'_, 's> {
    fn check(&mut self, syntax: &Syntax<'s>) -> Checked {
        if let Some(resolved) = self.resolve(syntax) {
            return Ok(resolved);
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
        let (mut children, mut types) = (Vec::new(), Vec::new());
        for argument in arguments {
            let child = self.check(argument)?;
            types.push(child.ty.clone());
            children.push(child);
        }
        self.in_format = was_in_format;
        self.combine(syntax, qualified.as_deref(), children, &types)
    }

    /// A literal, a variable or the name of a type.
    fn resolve(&self, syntax: &Syntax) -> Option<Node> {
        if let Form::Literal(literal) = &syntax.form {
            return Some(leaf(Step::Literal(literal.clone()), Type::Named(Value::from(literal).kind())));
        }
        if let Form::Name(name) = syntax.form
            && let Some(index) = self.locals.iter().rposition(|(local, _)| *local == name)
        {
            return Some(leaf(Step::Local(index), self.locals[index].1.clone()));
        }
        let name = self.dotted(syntax, 3)?;
        if let Some(ty) = self.environment.variables.get(&name) {
            return Some(leaf(Step::Global(name), ty.clone()));
        }
        let kind = match name.as_str() {
            "google.protobuf.Timestamp" => "timestamp",
            "google.protobuf.Duration" => "duration",
            "net.IP" => "IP",
            "net.CIDR" => "CIDR",
            "optional_type" => "optional",
            name => ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"]
                .into_iter()
                .find(|kind| *kind == name)?,
        };
        let denoted = match kind {
            "list" => Type::list(Type::Dyn),
            "map" => Type::map(Type::Dyn, Type::Dyn),
            _ => Type::Named(kind),
        };
        Some(leaf(Step::Literal(Literal::Type(kind)), Type::container("type", &[denoted])))
    }

    /// `a.b.c`, unless a macro's variable hides `a`.
    fn dotted(&self, syntax: &Syntax, most_parts: usize) -> Option<String> {
        match syntax.form {
            Form::Name(name) if self.locals.iter().all(|(local, _)| *local != name) => Some(name.to_owned()),
            Form::Field(field) if most_parts > 1 => {
                Some(format!("{}.{field}", self.dotted(syntax.children.first()?, most_parts - 1)?))
            }
            _ => None,
        }
    }

    /// A function such as `sets.contains`, which reads like a method.
    fn qualified_function(&self, syntax: &Syntax) -> Option<String> {
        let (Form::Method(name), Form::Name(prefix)) = (&syntax.form, &syntax.children.first()?.form) else {
            return None;
        };
        Some(format!("{prefix}.{name}")).filter(|name| !library::overloads(name).is_empty())
    }

    fn combine(&mut self, at: &Syntax, qualified: Option<&str>, children: Vec<Node>, types: &[Type]) -> Checked {
        let (step, ty) = match (&at.form, types) {
            (Form::Field(name), [operand]) => (Step::Field((*name).into()), field(at, self.schema, operand, name)?),
            (Form::OptionalField(name), [operand]) => {
                let ty = field(at, self.schema, operand, name)?;
                (Step::OptionalField((*name).into()), if ty.parts().0 == "optional" { ty } else { Type::optional(ty) })
            }
            (Form::Function(operator @ ("&&" | "||")), _) => {
                at.children.iter().zip(types).try_for_each(|(operand, ty)| require_bool(operand, ty).map(drop))?;
                (Step::Logic(*operator == "||"), Type::BOOL)
            }
            (Form::Function(name @ "?:"), [condition, then, otherwise]) => {
                require_bool(at, condition)?;
                (Step::Conditional, then.join(otherwise).ok_or_else(|| no_overload(at, name, types))?)
            }
            (Form::Method(name @ "or"), [first, second]) => {
                let both = [first, second].map(|ty| inside(at, ty, "optional", 0));
                let [first, second] = both;
                (Step::Or, Type::optional(first?.join(&second?).ok_or_else(|| no_overload(at, name, types))?))
            }
            (Form::Method(name @ "orValue"), [first, second]) => {
                let held = if *first == Type::Dyn { Type::Open } else { inside(at, first, "optional", 0)? };
                (Step::OrValue, held.join(second).ok_or_else(|| no_overload(at, name, types))?)
            }
            (Form::Function(name), _) => self.call(at, name, false, &children, types)?,
            (Form::Method(name), _) => {
                self.call(at, qualified.unwrap_or(name), qualified.is_none(), &children, types)?
            }
            (Form::IfPresent, [ty]) => (Step::IfPresent, inside(at, ty, "optional", 0)?),
            (Form::List, _) => (Step::List, Type::list(self.shared(at, types.iter())?)),
            (Form::Map, _) => {
                let (keys, values) = (types.iter().step_by(2), types.iter().skip(1).step_by(2));
                (Step::Map, Type::map(self.shared(at, keys)?, self.shared(at, values)?))
            }
            _ => return Err(undeclared(at, &self.dotted(at, 1).unwrap_or_default())),
        };
        try_constant(at, Program { root: Node::new(step, children, ty) })
    }

    /// The one type of a literal's elements.
    fn shared<'t>(&self, at: &Syntax, mut types: impl Iterator<Item = &'t Type>) -> Result<Type, Flaw> {
        types.try_fold(Type::Open, |shared, ty| match self.in_format || shared.is_like(ty) {
            true => Ok(shared.join(ty).unwrap_or(Type::Dyn)),
            false => Err(mismatch(at, &shared, ty)),
        })
    }

    fn call(
        &mut self,
        at: &Syntax,
        name: &str,
        is_method: bool,
        arguments: &[Node],
        types: &[Type],
    ) -> Result<(Step, Type), Flaw> {
        let overloads = library::overloads(name);
        if overloads.is_empty() {
            return Err(undeclared(at, name));
        }
        let unbound = if types.contains(&Type::Dyn) { Type::Dyn } else { Type::Open };
        let fit = |overload: &'static Overload| {
            let mut bindings = Bindings::default();
            let fits = (overload.is_method, overload.parameters.len()) == (is_method, types.len())
                && overload.parameters.iter().zip(types).all(|(parameter, ty)| parameter.takes(ty, &mut bindings));
            fits.then(|| (overload, overload.result.substitute(&bindings, &unbound)))
        };
        let (fitting, results): (Vec<_>, Vec<_>) = overloads.iter().filter_map(fit).unzip();
        let result = results.into_iter().reduce(|one, other| if one == other { one } else { Type::Dyn });
        let result = result.ok_or_else(|| no_overload(at, name, types))?;
        let pattern = match (name, arguments.get(1).map(|argument| &argument.step)) {
            ("matches" | "find" | "findAll", Some(Step::Literal(Literal::String(pattern)))) => {
                Pattern::check(pattern).map_err(|why| invalid_argument(at, name, crate::error::failure(why)))?;
                Some(Pattern::new(pattern))
            }
            _ => None,
        };
        self.patterns += usize::from(pattern.is_some());
        Ok((Step::Call(fitting, pattern.filter(|_| self.patterns <= MAX_KEPT_PATTERNS).map(Box::new)), result))
    }

    fn expand(&mut self, syntax: &Syntax<'s>) -> Option<Checked> {
        let (first, rest) = syntax.children.split_first()?;
        let name = match syntax.form {
            Form::Function("has") if rest.is_empty() => return Some(self.presence(first)),
            Form::Method(name) => name,
            _ => return None,
        };
        let (kind, variables) = match (name, rest) {
            ("bind", [name, value, body]) if self.environment.has_bind && first.form == Form::Name("cel") => {
                return Some(self.comprehension(Macro::Bind, value, std::slice::from_ref(name), None, body));
            }
            ("all", [_, _] | [_, _, _]) => (Macro::All, rest.len() - 1),
            ("exists", [_, _] | [_, _, _]) => (Macro::Exists, rest.len() - 1),
            ("exists_one", [_, _]) | ("exists_one" | "existsOne", [_, _, _]) => (Macro::ExistsOne, rest.len() - 1),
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

    fn presence(&mut self, argument: &Syntax<'s>) -> Checked {
        if !matches!(argument.form, Form::Field(_)) {
            return Err(Flaw(argument.offset, "invalid argument to has() macro".into()));
        }
        Ok(match self.check(argument)? {
            Node { step: Step::Field(name), children, .. } => Node::new(Step::Has(name), children, Type::BOOL),
            _ => leaf(Step::Literal(Literal::Bool(true)), Type::BOOL),
        })
    }

    fn comprehension(
        &mut self,
        kind: Macro,
        range: &Syntax<'s>,
        names: &[Syntax<'s>],
        filter: Option<&Syntax<'s>>,
        body: &Syntax<'s>,
    ) -> Checked {
        let (mut children, outer) = (vec![self.check(range)?], self.locals.len());
        let first = self.declare_locals(kind, range, children[0].ty.clone(), names)?;
        if let Some(filter) = filter {
            children.push(self.check(filter).and_then(|node| require_bool(filter, &node.ty).map(|_| node))?);
        }
        let node = self.check(body)?;
        let ty = macro_result(kind, first, body, node.ty.clone())?;
        children.push(node);
        self.locals.truncate(outer);
        Ok(Node::new(Step::Macro(kind, names.len()), children, ty))
    }

    /// Returns the type of the first variable.
    fn declare_locals(&mut self, kind: Macro, at: &Syntax, range: Type, names: &[Syntax<'s>]) -> Result<Type, Flaw> {
        let types = match (kind, range.parts(), names.len()) {
            (Macro::Bind, ..) => [range.clone(), Type::Dyn],
            (Macro::OptMap | Macro::OptFlatMap, ..) => [inside(at, &range, "optional", 0)?, Type::Dyn],
            (_, ("list", [element]), 1) => [element.clone(), Type::Dyn],
            (_, ("list", [element]), _) => [Type::INT, element.clone()],
            (_, ("map", [key, value]), _) => [key.clone(), value.clone()],
            (_, ("dyn", _), _) => [Type::Dyn, Type::Dyn],
            _ => {
                return Err(Flaw(
                    at.offset,
                    format!("expression of type '{range}' cannot be range of a comprehension"),
                ));
            }
        };
        if let [first, second] = names
            && first.form == second.form
        {
            return Err(Flaw(second.offset, "duplicate variable name".into()));
        }
        for (name, ty) in names.iter().zip(&types) {
            let Form::Name(name) = name.form else {
                return Err(Flaw(name.offset, "argument must be a simple name".into()));
            };
            self.locals.push((name, ty.clone()));
        }
        let [first, _] = types;
        Ok(first)
    }
}

/// Refuses a conversion of a literal, or a `format` of a literal text, that could only fail at run time.
fn try_constant(at: &Syntax, program: Program) -> Checked {
    match (&at.form, program.root.children.as_slice()) {
        (
            Form::Function(name @ ("bool" | "double" | "duration" | "int" | "string" | "timestamp" | "uint")),
            [argument],
        ) if argument.is_literal() => {
            Scope::new(usize::MAX).evaluate(&program).map_err(|why| invalid_argument(at, name, why))?;
        }
        (Form::Method(name @ "format"), [text, Node { step: Step::List, children: arguments, .. }]) => {
            if let Step::Literal(Literal::String(text)) = &text.step {
                library::printf::check(text, arguments).map_err(|why| invalid_argument(at, name, why))?;
            }
        }
        _ => {}
    }
    Ok(program.root)
}

fn invalid_argument(at: &Syntax, function: &str, why: EvalError) -> Flaw {
    Flaw(at.offset, format!("invalid {function} argument: {why}"))
}

fn macro_result(kind: Macro, variable: Type, at: &Syntax, body: Type) -> Result<Type, Flaw> {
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

fn field(at: &Syntax, schema: Option<&dyn Schema>, operand: &Type, name: &str) -> Result<Type, Flaw> {
    let undefined = || Flaw(at.offset, format!("undefined field '{name}'"));
    match (operand, operand.parts()) {
        (Type::Object(_, fields), _) => fields.get(name).cloned().ok_or_else(undefined),
        (Type::Declared(path), _) => schema.and_then(|schema| schema.field_type(path, name)).ok_or_else(undefined),
        (_, ("map", [_, value])) => Ok(value.clone()),
        (_, ("optional", [held])) => field(at, schema, held, name).map(Type::optional),
        (_, ("dyn", _)) => Ok(Type::Dyn),
        _ => Err(Flaw(at.offset, format!("type '{operand}' does not support field selection"))),
    }
}

fn undeclared(at: &Syntax, name: &str) -> Flaw {
    Flaw(at.offset, format!("undeclared reference to '{name}' (in container '')"))
}

fn no_overload(at: &Syntax, name: &str, types: &[Type]) -> Flaw {
    let name = if name.starts_with(char::is_alphabetic) { name.to_owned() } else { format!("_{name}_") };
    Flaw(at.offset, format!("found no matching overload for '{name}' applied to '({})'", types::listed(types, ", ")))
}
