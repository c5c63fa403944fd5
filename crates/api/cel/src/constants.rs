//! What Kubernetes works out once an expression has passed its checks. A failure here refuses the expression too.

use skiff_release::Release;

use crate::Pattern;
use crate::cost::is_constant;
use crate::error::{Outcome, failure};
use crate::evaluator::Scope;
use crate::lexer::Literal;
use crate::program::{Node, Step};
use crate::value::Value;

/// Tries the conversions, indexes and patterns that are constant. The nodes must have their costs.
pub(crate) fn check(node: &Node, release: Release) -> Outcome<()> {
    node.children
        .iter()
        .try_for_each(|child| check(child, release))?;

    let Step::Call(overloads, _) = &node.step else {
        return Ok(());
    };
    match (overloads[0].name, node.children.as_slice()) {
        ("dyn" | "type", _) => Ok(()),
        ("[]" | "[?]", [_, index]) if is_constant(index) => evaluate(index, release)?.check_index(),
        (
            "matches" | "find" | "findAll",
            [
                _,
                Node {
                    step: Step::Literal(Literal::String(pattern)),
                    ..
                },
                ..,
            ],
        ) => Pattern::check(pattern).map_err(failure),
        _ if is_constant(node) => evaluate(node, release).map(drop),
        _ => Ok(()),
    }
}

pub(crate) fn evaluate(constant: &Node, release: Release) -> Outcome<Value<'_>> {
    Scope::new(usize::MAX).evaluate_part(constant, release)
}
