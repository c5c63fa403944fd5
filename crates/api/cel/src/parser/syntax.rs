//! The tree that the parser builds.

use crate::error::Flaw;
use crate::lexer::Literal;

/// Kubernetes' limit on the nesting of its grammar's rules, and on the operations along one path through the tree.
pub(super) const MAX_DEPTH: usize = 250;

/// The binary operators, from the loosest.
pub(super) const LEVELS: [&[&str]; 5] = [
    &["||"],
    &["&&"],
    &["==", "!=", "<", "<=", ">", ">=", "in"],
    &["+", "-"],
    &["*", "/", "%"],
];
/// The level of `==`.
pub(super) const RELATIONS: usize = 2;

pub(super) type Parsed<'s> = Result<Syntax<'s>, Flaw>;

/// One node of the tree.
pub(crate) struct Syntax<'s> {
    /// Where an error points: at an operator, or at the bracket after a name.
    pub(crate) offset: usize,
    pub(crate) form: Form<'s>,
    pub(crate) children: Vec<Syntax<'s>>,
    pub(crate) height: usize,
    /// Whether it is a name with a dot before it.
    pub(crate) has_leading_dot: bool,
    /// The height in conditionals, comparisons, arithmetic, fields, indexes and methods alone.
    operations: usize,
}

#[derive(PartialEq)]
pub(crate) enum Form<'s> {
    Literal(Literal),
    Name(&'s str),
    Field(&'s str),
    OptionalField(&'s str),
    /// Operators too. `&&` and `||` take any number of operands.
    Function(&'s str),
    /// The receiver is the first child.
    Method(&'s str),
    List,
    /// Keys and values alternate.
    Map,
    /// A literal of the named type. Its children are initializers.
    Message(String),
    /// A field of a message, with its value as the child.
    Initializer(&'s str),
    /// An element, or the value of an entry or a field, that is left out if it is `optional.none()`.
    IfPresent,
}

/// A node, unless it makes the tree too deep.
pub(super) fn tree<'s>(offset: usize, form: Form<'s>, children: Vec<Syntax<'s>>) -> Parsed<'s> {
    let below = children.iter().map(|child| child.operations).max();
    let operations = below.unwrap_or(0) + usize::from(is_operation(&form, children.len()));
    if operations > MAX_DEPTH {
        return Err(Flaw::general("max recursion depth exceeded"));
    }

    let height = children.iter().map(|child| child.height).max().unwrap_or(0) + 1;
    Ok(Syntax {
        offset,
        form,
        children,
        height,
        has_leading_dot: false,
        operations,
    })
}

fn is_operation(form: &Form, operands: usize) -> bool {
    match form {
        Form::Field(_) | Form::OptionalField(_) | Form::Method(_) => true,
        Form::Function("?:" | "[]" | "[?]") => true,
        Form::Function(name) if operands == 2 => {
            LEVELS[RELATIONS..].iter().any(|level| level.contains(name))
        }
        _ => false,
    }
}
