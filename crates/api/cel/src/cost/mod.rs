//! What Kubernetes charges at run time for each part of an expression, as far as that is known beforehand.

mod price;

use skiff_release::Release;

pub(crate) use self::price::{Cost, LIST_CALL, NEW_LIST, NEW_MAP, NEW_MESSAGE, Price};
use crate::lexer::Literal;
use crate::library::Overload;
use crate::program::{Macro, Node, Step};

/// Gives each node of a checked expression its cost.
pub(crate) fn assign(root: &mut Node, release: Release) {
    let mut pricer = Pricer {
        release,
        locals: Vec::new(),
    };
    pricer.assign(root, Position::Alone);
}

/// A path such as `a.b[c.d]` costs one unit to start, and one for each step.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Alone,
    /// The operand or the index of a step, or a branch of a conditional. A path pays for its steps only here.
    InPath,
}

struct Pricer {
    release: Release,
    /// The macro of each variable in scope.
    locals: Vec<Macro>,
}

impl Pricer {
    fn assign(&mut self, node: &mut Node, position: Position) {
        let outer = self.locals.len();
        for index in 0..node.children.len() {
            // A macro's variables are in scope after its range.
            if let (1, Step::Macro(kind, variables)) = (index, &node.step) {
                self.locals.resize(outer + variables, *kind);
            }

            let position = position_of_child(node, index);
            self.assign(&mut node.children[index], position);
        }
        self.locals.truncate(outer);

        node.cost = self.own_cost(node, position);
    }

    fn own_cost(&self, node: &Node, position: Position) -> Cost {
        let is_alone = position == Position::Alone;
        let start = usize::from(is_alone && !starts_with_conditional(node));
        let path = |price| Cost {
            fixed: start,
            price,
        };
        let has_constant_operands = node.children.iter().all(is_constant);

        match &node.step {
            Step::Literal(_) => Cost::priced(Price::Constant),
            Step::List | Step::Map if has_constant_operands => Cost::priced(Price::Constant),
            Step::List => Cost::fixed(NEW_LIST),
            Step::Map => Cost::fixed(NEW_MAP),
            Step::Message(..) | Step::Struct(..) | Step::Unbuildable(_) => Cost::fixed(NEW_MESSAGE),

            // To Kubernetes a policy's variable is a field of `variables`.
            Step::Global(name) if name.starts_with("variables.") => Cost::fixed(start + 1),
            Step::Local(index)
                if matches!(self.locals[*index], Macro::OptMap | Macro::OptFlatMap) =>
            {
                path(Price::Unwrapping)
            }
            Step::Global(_) | Step::Local(_) | Step::OptionalVariable => path(Price::Free),

            // `has` gives one unit back.
            Step::Has(_) if is_alone && start == 0 => Cost::fixed(0),
            Step::Has(_) => Cost::priced(Price::Selection),
            _ if is_selection(node) => path(Price::Selection),

            Step::Call(overloads, _)
                if has_constant_operands && is_folded(overloads[0], &node.children) =>
            {
                Cost::priced(Price::Constant)
            }
            Step::Call(overloads, _) if is_set_lookup(overloads, &node.children) => {
                Cost::priced(Price::Lookup)
            }
            Step::Call(overloads, _) => Cost::priced(Price::of(overloads, self.release)),

            _ => Cost::fixed(0),
        }
    }
}

fn position_of_child(parent: &Node, index: usize) -> Position {
    let is_in_path = match parent.step {
        Step::Conditional => index > 0,
        Step::HasVariable | Step::OptionalVariable => true,
        _ => is_selection(parent),
    };
    if is_in_path {
        Position::InPath
    } else {
        Position::Alone
    }
}

/// The loop that a macro stands for ends by reading its accumulator, and `exists_one` compares that with 1.
pub(crate) fn of_loop(kind: Macro) -> usize {
    if kind == Macro::ExistsOne { 2 } else { 1 }
}

/// What the loop that a macro stands for spends on its accumulator, for each element that counts.
pub(crate) fn of_turn(kind: Macro, body: &Node) -> usize {
    match kind {
        Macro::All => 3,
        Macro::Exists => 4,
        Macro::Filter => 3 + NEW_LIST,
        Macro::ToList if !is_constant(body) => 2 + NEW_LIST,
        Macro::ToMap => 3,
        _ => 2,
    }
}

/// Whether a call goes on to its second operand after the first has failed. Others stop there, and cost nothing.
pub(crate) fn evaluates_both(call: &Node) -> bool {
    match (call.cost.price, call.children.as_slice()) {
        (Price::Selection, _) => false,
        (Price::Pattern, [_, pattern]) => !is_constant(pattern),
        (Price::Traversal, _) if matches!(&call.step, Step::Call(overloads, _) if overloads.len() > 1) => {
            false
        }
        (_, operands) => operands.len() == 2,
    }
}

/// `optMap` and `optFlatMap` stand for a conditional, with a test and then `optional.of` or `optional.none`.
pub(crate) fn of_optional_macro(kind: Macro, is_present: bool) -> usize {
    1 + usize::from(kind == Macro::OptMap || !is_present)
}

pub(crate) fn is_constant(node: &Node) -> bool {
    node.cost.price == Price::Constant
}

fn is_selection(node: &Node) -> bool {
    match &node.step {
        Step::Field(_) | Step::OptionalField(_) | Step::Has(_) => true,
        Step::Call(overloads, _) => overloads[0].name.starts_with('['),
        _ => false,
    }
}

fn starts_with_conditional(node: &Node) -> bool {
    matches!(node.step, Step::Conditional)
        || is_selection(node) && starts_with_conditional(&node.children[0])
}

/// Kubernetes converts a constant when it compiles, and a sign belongs to its literal.
fn is_folded(overload: &Overload, operands: &[Node]) -> bool {
    match (overload.name, operands) {
        ("-", [operand]) => matches!(operand.step, Step::Literal(Literal::Double(_))),
        (
            "bool" | "bytes" | "double" | "duration" | "dyn" | "int" | "string" | "timestamp"
            | "type" | "uint",
            _,
        ) => true,
        _ => false,
    }
}

/// Kubernetes turns a constant list of plain values after `in` into a set.
fn is_set_lookup(overloads: &[&Overload], operands: &[Node]) -> bool {
    let ([Overload { name: "in", .. }], [_, list]) = (overloads, operands) else {
        return false;
    };
    matches!(list.step, Step::List) && is_constant(list) && list.children.iter().all(is_plain)
}

fn is_plain(constant: &Node) -> bool {
    match constant.ty.parts().0 {
        "dyn" => constant.children.iter().all(is_plain),
        kind => matches!(kind, "bool" | "double" | "int" | "string" | "uint"),
    }
}
