//! What Kubernetes charges at run time for each part of an expression, as far as that is known beforehand.

mod price;

pub(crate) use self::price::Price;
use crate::lexer::Literal;
use crate::library::Overload;
use crate::program::{Macro, Node, Step};

const NEW_LIST: usize = 10;
const NEW_MAP: usize = 30;
const NEW_MESSAGE: usize = 40;

/// The cost of a node, beside that of its children.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// Charged whenever the node is reached.
    pub(crate) fixed: usize,
    /// Charged once its operands are known.
    pub(crate) price: Price,
}

/// Gives each node of a checked expression its cost.
pub(crate) fn assign(root: &mut Node) {
    assign_within(root, false, &mut Vec::new());
}

/// A path such as `a.b[c.d]` costs one unit, and one for each step. A path that is its operand, its index or a branch
/// of a conditional is `within` another, and pays for its steps only. `locals` has the macro of
/// each variable in scope.
fn assign_within(node: &mut Node, within: bool, locals: &mut Vec<Macro>) {
    let first_within = match node.step {
        Step::Conditional => 1,
        Step::HasVariable | Step::OptionalVariable => 0,
        _ if is_selection(node) => 0,
        _ => usize::MAX,
    };
    let outer = locals.len();
    for (index, child) in node.children.iter_mut().enumerate() {
        if let (1, Step::Macro(kind, variables)) = (index, &node.step) {
            locals.resize(outer + variables, *kind);
        }
        assign_within(child, index >= first_within, locals);
    }
    locals.truncate(outer);

    let start = usize::from(!within && !starts_with_conditional(node));
    let has_constant_operands = node.children.iter().all(is_constant);
    let fixed = |fixed| Cost {
        fixed,
        price: Price::Free,
    };
    let constant = Cost {
        fixed: 0,
        price: Price::Constant,
    };

    node.cost = match &node.step {
        Step::Literal(_) => constant,
        Step::List | Step::Map if has_constant_operands => constant,
        Step::List => fixed(NEW_LIST),
        Step::Map => fixed(NEW_MAP),
        Step::Message(..) => fixed(NEW_MESSAGE),

        // To Kubernetes a policy's variable is a field of `variables`.
        Step::Global(name) => fixed(start + usize::from(name.starts_with("variables."))),
        Step::OptionalVariable => fixed(start),
        Step::Local(index) if matches!(locals[*index], Macro::OptMap | Macro::OptFlatMap) => Cost {
            fixed: start,
            price: Price::Unwrapping,
        },
        Step::Local(_) => fixed(start),
        // `has` gives one unit back.
        Step::Has(_) if !within && start == 0 => fixed(0),
        Step::Has(_) => Cost {
            fixed: 0,
            price: Price::Selection,
        },
        _ if is_selection(node) => Cost {
            fixed: start,
            price: Price::Selection,
        },

        Step::Call(overloads, _)
            if has_constant_operands && is_folded(overloads[0], &node.children) =>
        {
            constant
        }
        Step::Call(overloads, _) if is_set_lookup(overloads, &node.children) => Cost {
            fixed: 0,
            price: Price::Lookup,
        },
        Step::Call(overloads, _) => Cost {
            fixed: 0,
            price: Price::of(overloads),
        },

        _ => fixed(0),
    };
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
