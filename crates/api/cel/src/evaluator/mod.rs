//! Runs compiled expressions against bound variables.

mod calls;
mod macros;
mod variables;

use std::cell::{Cell, OnceCell, RefCell};
use std::time::Instant;

use foldhash::HashMap;
use skiff_release::Release;
use skiff_value::{Map, Value as Json};

use crate::authorization::{Attributes, Authorizer};
use crate::cost::Price;
use crate::error::{EvalError, Outcome, failure, invalid_data, no_overload};
use crate::meter::Meter;
use crate::mutation::{self, PatchError};
use crate::pattern::cache::Patterns;
use crate::program::{Macro, Node, Program, Step};
use crate::stack;
use crate::value::{Data, Opaque, Struct, Value};

/// How deeply evaluation may nest, counting an expression together with the lazy variables that it reads.
const MAX_DEPTH: usize = 5000;

/// The values of an environment's variables, and the budget that the expressions evaluated with them share.
pub struct Scope<'a> {
    variables: HashMap<&'a str, Variable<'a>>,
    /// The names of those that are lazy, in the order in which they were bound.
    lazy_names: Vec<&'a str>,
    authorizer: Option<&'a dyn Authorizer>,
    meter: Meter,
    patterns: Patterns,
    depth: Cell<usize>,
    /// Whether the last optional lay in a list, a map or `variables`. Within one path, Kubernetes does not look into it.
    is_stored_optional: Cell<bool>,
    /// The variable of each `optMap` or `optFlatMap` that is running, and what its first reading has yet to cost.
    unwrapping: RefCell<Vec<(usize, usize)>>,
}

enum Variable<'a> {
    Given(Value<'a>),
    Lazy(&'a Program, OnceCell<Outcome<Value<'a>>>),
}

/// The values of the enclosing macros' variables, outermost first.
type Locals<'a> = Vec<Value<'a>>;

impl<'a> Scope<'a> {
    /// A scope without variables. One expression may spend a million units of the budget.
    pub fn new(budget: usize) -> Self {
        Scope {
            variables: HashMap::default(),
            lazy_names: Vec::new(),
            authorizer: None,
            meter: Meter::new(budget),
            patterns: Patterns::default(),
            depth: Cell::new(0),
            is_stored_optional: Cell::new(false),
            unwrapping: RefCell::default(),
        }
    }

    /// Counts the time that its expressions may take from the start of their request.
    pub fn count_time_from(&mut self, start: Instant) {
        self.meter.count_time_from(start);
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
        self.lazy_names.push(name);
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
        self.meter.release_to(0);
        self.run_program(program)
    }

    /// The partial object that the value of an apply configuration stands for. The program must be the last evaluated.
    pub fn to_apply_configuration(&self, value: &Value) -> Result<Json, PatchError> {
        self.convert(|| mutation::apply_configuration(value, &self.meter))
    }

    /// The same for the operations of a JSON patch.
    pub fn to_json_patch(&self, value: &Value) -> Result<Vec<Map>, PatchError> {
        self.convert(|| mutation::json_patch(value, &self.meter))
    }

    /// A value may hold one part many times, so writing it out is bounded as an expression is.
    fn convert<T>(&self, convert: impl Fn() -> Result<T, PatchError>) -> Result<T, PatchError> {
        stack::with_room(0, || self.meter.expression(|| Ok(convert())))?
    }

    fn run_program(&self, program: &'a Program) -> Outcome<Value<'a>> {
        stack::with_room(program.height, || {
            self.evaluate_part(&program.root, program.release)
        })
    }

    pub(crate) fn evaluate_part(&self, node: &'a Node, release: Release) -> Outcome<Value<'a>> {
        self.meter.set_release(release);
        self.meter.expression(|| self.run(node, &mut Vec::new()))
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

        let held = self.meter.held_bytes();
        self.depth.set(depth + 1);
        let result = match (&node.step, node.children.as_slice()) {
            (Step::Literal(literal), _) => self.constant(literal.into()),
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
            (
                Step::List
                | Step::Map
                | Step::Message(..)
                | Step::Struct(..)
                | Step::Unbuildable(_),
                _,
            ) => self.container(node, locals),

            (Step::Has(_), [operand]) if node.cost.price == Price::Free => {
                self.refunded_has(node, operand, locals)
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

        // What was built on the way to a plain value is gone.
        match result.as_ref().map(|value| &value.0) {
            Ok(Data::Bool(_) | Data::Int(_)) | Err(_) => self.meter.release_to(held),
            Ok(Data::String(text)) => self.meter.release_to(held + text.len()),
            Ok(Data::Optional(..)) => self.note_optional(node),
            Ok(Data::Invalid) => return Err(invalid_data()),
            Ok(_) => {}
        }
        result
    }

    /// A selection has said for itself whether its optional is a stored one, and a conditional goes by its branch.
    fn note_optional(&self, node: &Node) {
        match &node.step {
            Step::Global(name) => self.is_stored_optional.set(name.starts_with("variables.")),
            Step::Conditional => {}
            _ if node.cost.price == Price::Selection => {}
            _ => self.is_stored_optional.set(false),
        }
    }

    fn constant(&self, value: Value<'a>) -> Outcome<Value<'a>> {
        let copied = if value.kind() == "bytes" {
            value.bytes().len()
        } else {
            0
        };
        self.meter.build_text(copied)?;
        Ok(value)
    }

    /// `has` gives one unit back, which its own step takes again unless the operand fails.
    fn refunded_has(
        &self,
        node: &'a Node,
        operand: &'a Node,
        locals: &mut Locals<'a>,
    ) -> Outcome<Value<'a>> {
        self.meter.refund();
        let value = self.run(operand, locals)?;
        self.meter.charge(1)?;
        self.after(node, value, &[], locals)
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
                self.select(node, first, name)
            }
            (Step::HasVariable, _) => Ok(true.into()),
            (Step::OptionalVariable, _) => Value::optional(Some(first)),
            (Step::Conditional, [then, otherwise]) => {
                let holds = first.as_bool().ok_or_else(no_overload)?;
                self.run(if holds { then } else { otherwise }, locals)
            }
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
            (Step::Macro(kind, variables), _) if first.is_variables() => {
                let range = self.variables_as_range(*variables)?;
                self.comprehension(*kind, *variables, &range, rest, locals)
            }
            (Step::Macro(kind, variables), _) => {
                self.comprehension(*kind, *variables, &first, rest, locals)
            }
            _ => Ok(first),
        }
    }

    fn select(&self, node: &'a Node, mut operand: Value<'a>, name: &str) -> Outcome<Value<'a>> {
        if operand.is_optional() && self.is_stored_optional.get() {
            operand = Value(Data::Null);
        } else if operand.is_variables() {
            operand = self.variables_with(name)?;
        }

        let result = match (&node.step, &operand.0) {
            (Step::Field(_), Data::Struct(_, built)) => {
                mutation::field(built, name, &node.children[0].ty)
            }
            (step, _) => field(step, &operand, name),
        };
        self.is_stored_optional
            .set(matches!(node.step, Step::Field(_)) && !operand.is_optional());

        if !operand.is_empty_optional() {
            node.cost
                .price
                .charge_after(result.as_ref().ok(), &self.meter)?;
        }
        result
    }

    fn test(&self, node: &'a Node, locals: &mut Locals<'a>) -> Outcome<bool> {
        truth(self.run(node, locals))
    }

    /// Runs `node` with more local variables.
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

    /// Builds a list, a map or a message.
    fn container(&self, node: &'a Node, locals: &mut Locals<'a>) -> Outcome<Value<'a>> {
        self.meter.build_items(node.children.len())?;

        let mut values = Vec::new();
        for child in &node.children {
            let value = self.run(child, locals)?;
            values.push(if matches!(child.step, Step::IfPresent) {
                value.held()?
            } else {
                Some(value)
            });
        }

        match &node.step {
            Step::List => Value::list(values.into_iter().flatten()),
            Step::Message(message, numbers) => {
                let given = numbers
                    .iter()
                    .zip(values)
                    .filter_map(|(number, value)| Some((*number, value?)));
                message.build(given.collect(), &self.meter)
            }
            Step::Struct(type_name, names) => {
                let given = names
                    .iter()
                    .zip(values)
                    .filter_map(|(name, value)| Some((&**name, value?)));
                mutation::build(Struct {
                    type_name,
                    fields: given.collect(),
                })
            }
            Step::Unbuildable(name) => Err(failure(format_args!("unknown type '{name}'"))),
            _ => {
                let entries = values
                    .chunks_exact(2)
                    .filter_map(|pair| pair[0].clone().zip(pair[1].clone()));
                Value::map(entries.collect(), &self.meter)
            }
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

/// `||` if `decisive` is true, and `&&` if not. An operand with that value decides, even after one that failed.
fn decide<'a>(decisive: bool, operands: impl Iterator<Item = Outcome<bool>>) -> Outcome<Value<'a>> {
    let mut failed = None;
    for operand in operands {
        if absorb(operand, &mut failed)? == Some(decisive) {
            return Ok(decisive.into());
        }
    }
    failed.map_or(Ok((!decisive).into()), Err)
}
