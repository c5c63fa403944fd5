//! Runs compiled expressions against bound variables.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;

use crate::cost::{self, Price};
use crate::error::{EvalError, Outcome, failure, invalid_data, no_overload};
use crate::library::authorizer::{Attributes, Authorizer};
use crate::library::{Call, Overload, Patterns};
use crate::meter::Meter;
use crate::program::{Macro, Node, Program, Step};
use crate::value::{Data, Opaque, Value};
use crate::{Pattern, stack};

/// Of an expression together with the lazy variables that it reaches.
const MAX_DEPTH: usize = 5000;

/// The values of an environment's variables, and the budget that the expressions evaluated with them share.
pub struct Scope<'a> {
    variables: HashMap<&'a str, Variable<'a>>,
    authorizer: Option<&'a dyn Authorizer>,
    meter: Meter,
    patterns: Patterns,
    depth: Cell<usize>,
    /// The variable of each `optMap` or `optFlatMap` that is running, and what its first reading has yet to cost.
    unwrapping: RefCell<Vec<(usize, usize)>>,
}

enum Variable<'a> {
    Given(Value<'a>),
    Lazy(&'a Program, OnceCell<Outcome<Value<'a>>>),
}

type Locals<'a> = Vec<Value<'a>>;

impl<'a> Scope<'a> {
    /// A scope without variables. One expression may spend a million units of the budget.
    pub fn new(budget: usize) -> Self {
        Scope {
            variables: HashMap::new(),
            authorizer: None,
            meter: Meter::new(budget),
            patterns: Patterns::default(),
            depth: Cell::new(0),
            unwrapping: RefCell::default(),
        }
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
        self.variables
            .insert(name, Variable::Lazy(program, OnceCell::new()));
    }

    /// Binds `authorizer`, and `authorizer.requestResource` to the resource that `request` names.
    pub fn bind_authorizer(&mut self, authorizer: &'a dyn Authorizer, request: Attributes) {
        self.authorizer = Some(authorizer);
        self.bind("authorizer", Opaque::Check("Authorizer", Box::default()));
        self.bind(
            "authorizer.requestResource",
            Opaque::Check("ResourceCheck", Box::new(request)),
        );
    }

    /// The value of an expression.
    pub fn evaluate(&self, program: &'a Program) -> Result<Value<'a>, EvalError> {
        stack::with_room(program.height, || self.evaluate_part(&program.root))
    }

    pub(crate) fn evaluate_part(&self, node: &'a Node) -> Outcome<Value<'a>> {
        self.meter.apart(|| self.run(node, &mut Vec::new()))
    }

    /// Whether this many more expressions fit the budget, whatever they cost.
    pub fn can_afford(&self, expressions: usize) -> bool {
        self.meter.can_afford(expressions)
    }

    /// What the expressions that have run left of the budget.
    pub fn budget(&self) -> usize {
        self.meter.budget()
    }

    fn run(&self, node: &'a Node, locals: &mut Locals<'a>) -> Outcome<Value<'a>> {
        let depth = self.depth.get();
        if depth > MAX_DEPTH {
            return Err(failure("variables refer to each other too deeply"));
        }

        self.meter.work(1)?;
        if node.cost.fixed > 0 {
            self.meter.charge(node.cost.fixed)?;
        }

        self.depth.set(depth + 1);
        let result = match (&node.step, node.children.as_slice()) {
            (Step::Literal(literal), _) => {
                let value = Value::from(literal);
                self.meter
                    .build_text(if value.kind() == "bytes" {
                        value.bytes().len()
                    } else {
                        0
                    })
                    .map(|()| value)
            }
            (Step::Global(name), _) => self.global(name),
            (Step::Local(index), _) if node.cost.price == Price::Unwrapping => {
                self.unwrapped(*index, locals)
            }
            (Step::Local(index), _) => locals.get(*index).cloned().ok_or_else(no_overload),
            (Step::Call(overloads, pattern), _) => {
                self.call(node, overloads, pattern.as_deref(), locals)
            }
            (Step::Logic(decisive), operands) => decide(
                *decisive,
                operands.iter().map(|operand| self.test(operand, locals)),
            ),
            (Step::List | Step::Map | Step::Message(..), _) => self.literal(node, locals),
            (Step::Has(_), [operand]) if node.cost.price == Price::Free => {
                // `has` gives one unit back, which its own step takes again unless the operand fails.
                self.meter.refund();
                let value = self
                    .run(operand, locals)
                    .and_then(|value| self.meter.charge(1).map(|()| value));
                value.and_then(|value| self.after(node, value, &[], locals))
            }
            (Step::Macro(kind @ (Macro::OptMap | Macro::OptFlatMap), _), [optional, body]) => {
                self.map_optional(*kind, optional, body, locals)
            }
            (_, [first, rest @ ..]) => self
                .run(first, locals)
                .and_then(|first| self.after(node, first, rest, locals)),
            _ => Err(no_overload()),
        };
        self.depth.set(depth);
        if let Ok(Value(Data::Invalid)) = result {
            Err(invalid_data())
        } else {
            result
        }
    }

    /// The steps that begin with the value of their first child.
    fn after(
        &self,
        node: &'a Node,
        first: Value<'a>,
        rest: &'a [Node],
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        let step = &node.step;
        match (step, rest) {
            (Step::Field(name) | Step::OptionalField(name) | Step::Has(name), _) => {
                let first = if is_stored_optional(&first, &node.children[0]) {
                    Value(Data::Null)
                } else {
                    first
                };
                let result = field(step, &first, name);
                if !first.is_empty_optional() {
                    node.cost
                        .price
                        .charge_after(result.as_ref().ok(), &self.meter)?;
                }
                result
            }
            (Step::HasVariable, _) => Ok(true.into()),
            (Step::OptionalVariable, _) => Value::optional(Some(first)),
            (Step::Conditional, [then, otherwise]) => self.run(
                if first.as_bool().ok_or_else(no_overload)? {
                    then
                } else {
                    otherwise
                },
                locals,
            ),
            (Step::Or | Step::OrValue, _) if first.kind() != "optional" => Ok(first),
            (Step::Or | Step::OrValue, [otherwise]) => match first.held()? {
                Some(held) => Ok(if matches!(step, Step::Or) {
                    first
                } else {
                    held
                }),
                None => self.run(otherwise, locals),
            },
            (Step::Macro(Macro::Bind, _), [body]) => self.with(locals, [first], body),
            (Step::Macro(kind, variables), _) => {
                self.comprehension(*kind, *variables, &first, rest, locals)
            }
            _ => Ok(first),
        }
    }

    fn map_optional(
        &self,
        kind: Macro,
        optional: &'a Node,
        body: &'a Node,
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        let before = self.meter.allowed();
        let held = self
            .run(optional, locals)
            .and_then(|optional| optional.held());
        let held = held.or_else(|error| self.meter.charge(1).and(Err(error)))?;
        let receiver_cost = before.saturating_sub(self.meter.allowed());
        self.meter
            .charge(cost::of_optional_macro(kind, held.is_some()))?;
        let Some(held) = held else {
            return Value::optional(None);
        };

        self.unwrapping
            .borrow_mut()
            .push((locals.len(), receiver_cost + 1));
        let result = self.with(locals, [held], body);
        self.unwrapping.borrow_mut().pop();
        if kind == Macro::OptFlatMap {
            result
        } else {
            Value::optional(Some(result?))
        }
    }

    fn unwrapped(&self, index: usize, locals: &Locals<'a>) -> Outcome<Value<'a>> {
        if let Some((_, cost)) = self
            .unwrapping
            .borrow_mut()
            .iter_mut()
            .rfind(|(local, _)| *local == index)
        {
            self.meter.charge(std::mem::take(cost))?;
        }
        locals.get(index).cloned().ok_or_else(no_overload)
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
                    _ => failure(format_args!(
                        "composited variable {:?} fails to evaluate: {error}",
                        name.trim_start_matches("variables.")
                    )),
                });
                known.get_or_init(|| result).clone()
            }),
            None => Err(failure(format_args!("no such attribute(s): {name}"))),
        }
    }

    fn call(
        &self,
        node: &'a Node,
        overloads: &[&'static Overload],
        pattern: Option<&Pattern>,
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        let price = node.cost.price;
        if let (Price::Lookup, [wanted, list]) = (price, node.children.as_slice()) {
            return self.look_up(wanted, &list.children, locals);
        }

        let mut values = Vec::with_capacity(node.children.len());
        for argument in &node.children {
            match self.run(argument, locals) {
                Ok(value @ Value(Data::Optional(..)))
                    if price == Price::Selection && values.is_empty() =>
                {
                    if is_stored_optional(&value, argument) && overloads[0].name == "[]" {
                        return Err(failure(
                            "no such key: an optional in a list or a map cannot be indexed in place",
                        ));
                    } else if is_stored_optional(&value, argument) || value.is_empty_optional() {
                        return Value::optional(None);
                    }
                    values.push(value);
                }
                Ok(value) => values.push(value),
                Err(error @ EvalError::Failed(_)) => {
                    return self.charge_failed(node, values, locals).and(Err(error));
                }
                Err(limit) => return Err(limit),
            }
        }

        let Scope {
            meter,
            patterns,
            authorizer,
            ..
        } = self;
        price.charge_before(&values, meter)?;
        let result = match overloads.iter().find(|overload| overload.takes(&values)) {
            Some(overload) => Call {
                overload,
                values: &values,
                meter,
                pattern,
                patterns,
                authorizer: *authorizer,
            }
            .run(),
            None => Err(no_overload()),
        };
        price.charge_after(result.as_ref().ok(), meter)?;
        result
    }

    /// Charges a call whose argument after `values` has failed, since `||` or `&&` may yet absorb the error.
    #[cold]
    fn charge_failed(
        &self,
        node: &'a Node,
        mut values: Vec<Value<'a>>,
        locals: &mut Locals<'a>,
    ) -> Outcome<()> {
        let price = node.cost.price;
        values.push(Value(Data::Invalid));

        if let ([_], [_, second]) = (values.as_slice(), node.children.as_slice())
            && cost::evaluates_both(node)
        {
            values
                .push(absorb(self.run(second, locals), &mut None)?.unwrap_or(Value(Data::Invalid)));
        }

        let is_optional_index = price == Price::Selection && node.ty.parts().0 == "optional";
        if values.len() < node.children.len() || is_optional_index {
            return Ok(());
        }

        price.charge_before(&values, &self.meter)?;
        price.charge_after(None, &self.meter)
    }

    /// `in` over a list of constants. As in Kubernetes, an empty one settles the matter before anything is evaluated.
    fn look_up(
        &self,
        wanted: &'a Node,
        constants: &'a [Node],
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        if constants.is_empty() {
            return Ok(false.into());
        }

        let wanted = self.run(wanted, locals)?;
        self.meter.work(constants.len() / 8)?;
        let is_wanted = |constant: &'a Node| match &constant.step {
            Step::Literal(literal) => Value::from(literal).equals(&wanted, &self.meter),
            _ => self.run(constant, locals)?.equals(&wanted, &self.meter),
        };
        decide(true, constants.iter().map(is_wanted))
    }

    fn literal(&self, node: &'a Node, locals: &mut Locals<'a>) -> Outcome<Value<'a>> {
        let mut values = Vec::new();
        for child in &node.children {
            let value = self.run(child, locals)?;
            values.push(if matches!(child.step, Step::IfPresent) {
                value.held()?
            } else {
                Some(value)
            });
        }

        if matches!(node.step, Step::List) {
            return Value::list(values.into_iter().flatten());
        }
        if let Step::Message(message, numbers) = &node.step {
            let given = numbers
                .iter()
                .zip(values)
                .filter_map(|(number, value)| Some((*number, value?)));
            return message.build(given.collect(), &self.meter);
        }
        Value::map(
            values
                .chunks_exact(2)
                .filter_map(|pair| pair[0].clone().zip(pair[1].clone()))
                .collect(),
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
        self.meter.charge(cost::of_loop(kind))?;
        let turn_cost = cost::of_turn(kind, body);
        let turns = range.entries()?.map(|(key, value)| {
            if hides_index {
                [value, key]
            } else {
                [key, value]
            }
        });
        let mut run = |bound: &[Value<'a>; 2], node| {
            self.with(locals, bound.iter().take(variables).cloned(), node)
        };

        if matches!(kind, Macro::All | Macro::Exists) {
            let mut turns = turns;
            let tests = turns.by_ref().map(|bound| {
                self.meter
                    .charge(turn_cost)
                    .and_then(|()| truth(run(&bound, body)))
            });
            let result = decide(kind == Macro::Exists, tests);

            // A loop that ends early has begun its next turn, up to the test of its condition.
            if result.is_ok() && turns.next().is_some() {
                self.meter.charge(turn_cost - 1)?;
            }
            return result;
        }

        // In Kubernetes a loop goes on after an error, and is charged for that.
        let mut failed = None;
        let mut results = Vec::new();
        for bound in turns {
            let is_chosen = filter
                .first()
                .map_or(Ok(true), |filter| truth(run(&bound, filter)));
            if absorb(is_chosen, &mut failed)? != Some(true) {
                continue;
            }

            let result = absorb(run(&bound, body), &mut failed)?;
            let is_test = matches!(kind, Macro::Filter | Macro::ExistsOne);
            if !is_test || result.as_ref().and_then(Value::as_bool) == Some(true) {
                self.meter.charge(turn_cost)?;
            }

            let [first, _] = bound;
            results.extend(result.map(|result| (first, result)));
        }
        failed.map_or_else(|| self.gather(kind, results), Err)
    }

    /// A macro's value, from its first variable and its body's value in each turn.
    fn gather(&self, kind: Macro, results: Vec<(Value<'a>, Value<'a>)>) -> Outcome<Value<'a>> {
        let mut entries = Vec::new();
        for (first, result) in results {
            match kind {
                Macro::Filter | Macro::ExistsOne
                    if !result.as_bool().ok_or_else(no_overload)? => {}
                Macro::ToEntries if result.kind() != "map" => return Err(no_overload()),
                Macro::ToEntries => {
                    self.meter.build_items(result.len())?;
                    entries.extend(result.entries()?);
                }
                _ => entries.push((first, result)),
            }
        }
        match kind {
            Macro::ExistsOne => Ok((entries.len() == 1).into()),
            Macro::Filter => Value::list(entries.into_iter().map(|(first, _)| first)),
            Macro::ToMap | Macro::ToEntries => {
                let count = entries.len();
                let map = Value::map(entries, &self.meter)?;
                if map.len() == count {
                    Ok(map)
                } else {
                    Err(failure("insert failed: a key is repeated"))
                }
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

/// Within one path, Kubernetes does not look into an optional that a list or a map holds.
fn is_stored_optional(value: &Value, origin: &Node) -> bool {
    fn reads_a_container(node: &Node) -> bool {
        let has_container = || matches!(node.children[0].ty.parts().0, "list" | "map");
        match &node.step {
            Step::Field(_) => has_container(),
            Step::Call(overloads, _) => overloads[0].name == "[]" && has_container(),
            _ => false,
        }
    }
    matches!(value.0, Data::Optional(..)) && reads_a_container(origin)
}

fn truth(result: Outcome<Value>) -> Outcome<bool> {
    result?.as_bool().ok_or_else(no_overload)
}

/// Keeps the first error of the language in `failed`, for later. A limit ends the evaluation at once.
fn absorb<T>(outcome: Outcome<T>, failed: &mut Option<EvalError>) -> Outcome<Option<T>> {
    match outcome {
        Err(error @ EvalError::Failed(_)) => {
            failed.get_or_insert(error);
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// A decisive operand settles the matter, even after one that failed.
fn decide<'a>(decisive: bool, operands: impl Iterator<Item = Outcome<bool>>) -> Outcome<Value<'a>> {
    let mut failed = None;
    for operand in operands {
        if absorb(operand, &mut failed)? == Some(decisive) {
            return Ok(decisive.into());
        }
    }
    failed.map_or(Ok((!decisive).into()), Err)
}
