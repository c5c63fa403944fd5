//! Runs compiled expressions against bound variables.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use crate::Pattern;
use crate::error::{EvalError, Outcome, failure, invalid_data, no_overload};
use crate::library::authorizer::{Authorizer, Question};
use crate::library::{Call, Overload, Patterns};
use crate::meter::Meter;
use crate::program::{Macro, Node, Program, Step};
use crate::value::{Data, Opaque, Value};

/// Of an expression together with the lazy variables that it reaches.
const MAX_DEPTH: usize = 300;

/// The values of an environment's variables, and the budget that the expressions evaluated with them share.
pub struct Scope<'a> {
    variables: HashMap<&'a str, Variable<'a>>,
    authorizer: Option<&'a dyn Authorizer>,
    meter: Meter,
    patterns: Patterns,
    depth: Cell<usize>,
}

enum Variable<'a> {
    Given(Value<'a>),
    Lazy(&'a Program, OnceCell<Outcome<Value<'a>>>),
}

type Locals<'a> = Vec<Value<'a>>;

impl<'a> Scope<'a> {
    /// A scope without variables. One expression may spend a million units of the budget.
    pub fn new(budget: usize) -> Self {
        let (meter, patterns) = (Meter::new(budget), Patterns::default());
        Scope { variables: HashMap::new(), authorizer: None, meter, patterns, depth: Cell::new(0) }
    }

    /// Gives a variable its value.
    pub fn bind(&mut self, name: &'a str, value: impl Into<Value<'a>>) {
        self.variables.insert(name, Variable::Given(value.into()));
    }

    /// Makes reading a variable an error.
    pub fn unbind(&mut self, name: &str) {
        self.variables.remove(name);
    }

    /// Gives a variable an expression, which runs once, and only if the variable is read.
    pub fn bind_lazily(&mut self, name: &'a str, program: &'a Program) {
        self.variables.insert(name, Variable::Lazy(program, OnceCell::new()));
    }

    /// Binds `authorizer`, and `authorizer.requestResource` to the resource that `request` names.
    pub fn bind_authorizer(&mut self, authorizer: &'a dyn Authorizer, request: Question) {
        self.authorizer = Some(authorizer);
        self.bind("authorizer", Opaque::Check("Authorizer", Box::default()));
        self.bind("authorizer.requestResource", Opaque::Check("ResourceCheck", Box::new(request)));
    }

    /// The value of an expression.
    pub fn evaluate(&self, program: &'a Program) -> Result<Value<'a>, EvalError> {
        self.meter.apart(|| self.run(&program.root, &mut Vec::new()))
    }

    fn run(&self, node: &'a Node, locals: &mut Locals<'a>) -> Outcome<Value<'a>> {
        let depth = self.depth.get();
        if depth > MAX_DEPTH {
            return Err(failure("variables refer to each other too deeply"));
        }
        self.meter.charge(match (&node.step, node.children.split_last()) {
            (Step::Literal(_) | Step::Has(_), _) => 0,
            // These are free in Kubernetes, but a tree of them over literals must not be.
            (Step::Logic(_), Some((_, others))) => {
                others.iter().filter(|operand| operand.is_literal()).count() + others.len() / 16
            }
            (Step::Conditional, Some((_, others))) => others.first().is_some_and(Node::is_literal).into(),
            _ => 1,
        })?;
        self.depth.set(depth + 1);
        let result = match (&node.step, node.children.as_slice()) {
            (Step::Literal(literal), _) => {
                let value = Value::from(literal);
                self.meter.charge_bytes(if value.kind() == "bytes" { value.bytes().len() } else { 0 }).map(|()| value)
            }
            (Step::Global(name), _) => self.global(name),
            (Step::Local(index), _) => locals.get(*index).cloned().ok_or_else(no_overload),
            (Step::Call(overloads, pattern), arguments) => self.call(overloads, pattern.as_deref(), arguments, locals),
            (Step::Logic(decisive), operands) => {
                decide(*decisive, operands.iter().map(|operand| self.test(operand, locals)))
            }
            (Step::List | Step::Map, _) => self.literal(node, locals),
            (step, [first, rest @ ..]) => {
                self.run(first, locals).and_then(|first| self.after(step, first, rest, locals))
            }
            _ => Err(no_overload()),
        };
        self.depth.set(depth);
        if let Ok(Value(Data::Invalid)) = result { Err(invalid_data()) } else { result }
    }

    /// The steps that begin with the value of their first child.
    fn after(&self, step: &'a Step, first: Value<'a>, rest: &'a [Node], locals: &mut Locals<'a>) -> Outcome<Value<'a>> {
        match (step, rest) {
            (Step::Field(name) | Step::OptionalField(name) | Step::Has(name), _) => field(step, &first, name),
            (Step::Conditional, [then, otherwise]) => {
                self.run(if first.as_bool().ok_or_else(no_overload)? { then } else { otherwise }, locals)
            }
            (Step::Or | Step::OrValue, _) if first.kind() != "optional" => Ok(first),
            (Step::Or | Step::OrValue, [otherwise]) => match first.held()? {
                Some(held) => Ok(if matches!(step, Step::Or) { first } else { held }),
                None => self.run(otherwise, locals),
            },
            (Step::Macro(Macro::Bind, _), [body]) => self.with(locals, [first], body),
            (Step::Macro(kind @ (Macro::OptMap | Macro::OptFlatMap), _), [body]) => match first.held()? {
                Some(held) if *kind == Macro::OptFlatMap => self.with(locals, [held], body),
                Some(held) => self.with(locals, [held], body).map(Some).and_then(Value::optional),
                None => Ok(first),
            },
            (Step::Macro(kind, variables), _) => self.comprehension(*kind, *variables, &first, rest, locals),
            _ => Ok(first),
        }
    }

    fn test(&self, node: &'a Node, locals: &mut Locals<'a>) -> Outcome<bool> {
        truth(self.run(node, locals))
    }

    fn with(
        &self,
        locals: &mut Locals<'a>,
        values: impl IntoIterator<Item = Value<'a>>,
        node: &'a Node,
    ) -> Outcome<Value<'a>> {
        let outer = locals.len();
        locals.extend(values);
        let result = self.run(node, locals);
        locals.truncate(outer);
        result
    }

    fn global(&self, name: &str) -> Outcome<Value<'a>> {
        match self.variables.get(name) {
            Some(Variable::Given(value)) => Ok(value.clone()),
            Some(Variable::Lazy(program, known)) => known.get().cloned().unwrap_or_else(|| {
                let result = self.evaluate(program).map_err(|error| match error {
                    EvalError::Budget => error,
                    _ => failure(format_args!("composited variable {name:?} fails to evaluate: {error}")),
                });
                known.get_or_init(|| result).clone()
            }),
            None => Err(failure(format_args!("no such attribute(s): {name}"))),
        }
    }

    fn call(
        &self,
        overloads: &[&'static Overload],
        pattern: Option<&Pattern>,
        arguments: &'a [Node],
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        if let ([Overload { name: "in", .. }], [wanted, list]) = (overloads, arguments)
            && list.is_constant()
        {
            return self.look_up(&self.run(wanted, locals)?, &list.children);
        }
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments {
            values.push(self.run(argument, locals)?);
        }
        let overload = overloads.iter().find(|overload| overload.takes(&values)).ok_or_else(no_overload)?;
        let Scope { meter, patterns, authorizer, .. } = self;
        Call { overload, values: &values, meter, pattern, patterns, authorizer: *authorizer }.run()
    }

    /// `in` over a list of literals, which is cheap in Kubernetes because it becomes a set.
    fn look_up(&self, wanted: &Value, literals: &'a [Node]) -> Outcome<Value<'a>> {
        self.meter.charge(literals.len() / 16)?;
        decide(true, literals.iter().map(|literal| self.run(literal, &mut Vec::new())?.equals(wanted, &self.meter)))
    }

    fn literal(&self, node: &'a Node, locals: &mut Locals<'a>) -> Outcome<Value<'a>> {
        self.meter.charge(node.children.len() / 10)?;
        let mut values = Vec::new();
        for child in &node.children {
            let value = self.run(child, locals)?;
            values.push(if matches!(child.step, Step::IfPresent) { value.held()? } else { Some(value) });
        }
        if matches!(node.step, Step::List) {
            return Value::list(values.into_iter().flatten());
        }
        Value::map(
            values.chunks_exact(2).filter_map(|pair| pair[0].clone().zip(pair[1].clone())).collect(),
            &self.meter,
        )
    }

    fn comprehension(
        &self,
        kind: Macro,
        variables: usize,
        range: &Value<'a>,
        rest: &'a [Node],
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        let (body, filter) = rest.split_last().ok_or_else(no_overload)?;
        let hides_index = variables == 1 && range.kind() == "list";
        // What the loop that the macro stands for spends on each turn, and on each value that it keeps.
        let (each_turn, each_kept) = match kind {
            Macro::All => (3, 0),
            Macro::Exists => (4, 0),
            Macro::Filter | Macro::ToList => (0, 12),
            _ => (0, 2),
        };
        let each_turn = each_turn.max(rest.first().is_some_and(Node::is_literal).into());
        let turns = range.entries()?.map(|(key, value)| {
            let bound = if hides_index { [value, key] } else { [key, value] };
            self.meter.charge(each_turn).map(|()| bound)
        });
        let mut run = |bound: &[Value<'a>; 2], node| self.with(locals, bound.iter().take(variables).cloned(), node);
        if matches!(kind, Macro::All | Macro::Exists) {
            return decide(kind == Macro::Exists, turns.map(|bound| truth(run(&bound?, body))));
        }
        let mut results = Vec::new();
        for bound in turns {
            let bound = bound?;
            if filter.first().map_or(Ok(true), |filter| truth(run(&bound, filter)))? {
                let result = run(&bound, body)?;
                if !matches!(kind, Macro::Filter | Macro::ExistsOne) || result.as_bool() == Some(true) {
                    self.meter.charge(each_kept)?;
                }
                let [first, _] = bound;
                results.push((first, result));
            }
        }
        self.gather(kind, results)
    }

    /// A macro's value, from its first variable and its body's value in each turn.
    fn gather(&self, kind: Macro, results: Vec<(Value<'a>, Value<'a>)>) -> Outcome<Value<'a>> {
        let mut entries = Vec::new();
        for (first, result) in results {
            match kind {
                Macro::Filter | Macro::ExistsOne if !result.as_bool().ok_or_else(no_overload)? => {}
                Macro::ToEntries if result.kind() != "map" => return Err(no_overload()),
                Macro::ToEntries => {
                    self.meter.charge(result.len())?;
                    entries.extend(result.entries()?);
                }
                _ => entries.push((first, result)),
            }
        }
        match kind {
            Macro::ExistsOne => Ok((entries.len() == 1).into()),
            Macro::Filter => Value::list(entries.into_iter().map(|(first, _)| first)),
            Macro::ToMap | Macro::ToEntries => {
                let (count, map) = (entries.len(), Value::map(entries, &self.meter)?);
                if map.len() == count { Ok(map) } else { Err(failure("insert failed: a key is repeated")) }
            }
            _ => Value::list(entries.into_iter().map(|(_, result)| result)),
        }
    }
}

fn field<'a>(step: &Step, operand: &Value<'a>, name: &str) -> Outcome<Value<'a>> {
    let key = Value(Data::Str(name));
    match step {
        Step::Has(_) => Ok(operand.get(&key)?.is_some().into()),
        Step::OptionalField(_) => Value::optional(operand.get(&key)?),
        _ => operand.select(&key),
    }
}

fn truth(result: Outcome<Value>) -> Outcome<bool> {
    result?.as_bool().ok_or_else(no_overload)
}

/// A decisive operand settles the matter, even after one that failed.
fn decide<'a>(decisive: bool, operands: impl Iterator<Item = Outcome<bool>>) -> Outcome<Value<'a>> {
    let mut failed = None;
    for operand in operands {
        match operand {
            Ok(value) if value == decisive => return Ok(decisive.into()),
            Ok(_) => {}
            Err(error @ EvalError::Failed(_)) => _ = failed.get_or_insert(error),
            Err(error) => return Err(error),
        }
    }
    failed.map_or(Ok((!decisive).into()), Err)
}
