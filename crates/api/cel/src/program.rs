//! The checked form in which an expression runs.

use skiff_release::Release;

use crate::Pattern;
use crate::cost::Cost;
use crate::lexer::Literal;
use crate::library::Overload;
use crate::messages::Message;
use crate::types::Type;

/// A compiled expression.
pub struct Program {
    pub(crate) root: Node,
    /// At least the height of the tree, which sets how much stack it needs.
    pub(crate) height: usize,
    pub(crate) release: Release,
}

impl Program {
    /// Whether it names this field of a variable, as `a.b`, `a.?b` or `has(a.b)`.
    pub fn selects(&self, variable: &str, field: &str) -> bool {
        self.root.selects(variable, field)
    }

    /// Makes `a.b__dot__c` read the key `b.c`, in JSON that has no schema.
    pub fn with_unescaped_fields(mut self) -> Self {
        self.root.unescape_fields();
        self
    }
}

pub(crate) struct Node {
    pub(crate) step: Step,
    pub(crate) children: Vec<Node>,
    pub(crate) ty: Type,
    pub(crate) cost: Cost,
}

impl Node {
    /// The cost is left empty: `cost::assign` sets it once the whole expression is checked.
    pub(crate) fn new(step: Step, children: Vec<Node>, ty: Type) -> Self {
        Node {
            step,
            children,
            ty,
            cost: Cost::default(),
        }
    }

    fn unescape_fields(&mut self) {
        if let Step::Field(name) | Step::OptionalField(name) | Step::Has(name) = &mut self.step
            && let Some(unescaped) = crate::schema::unescape(name)
        {
            *name = unescaped.into_owned();
        }
        self.children.iter_mut().for_each(Node::unescape_fields);
    }

    fn selects(&self, variable: &str, field: &str) -> bool {
        let is_variable =
            |node: &Node| matches!(&node.step, Step::Global(name) if name == variable);
        let is_field = matches!(
            &self.step,
            Step::Field(name) | Step::OptionalField(name) | Step::Has(name) if name == field
        );

        is_field && self.children.iter().any(is_variable)
            || self.children.iter().any(|it| it.selects(variable, field))
    }

    pub(crate) fn reads(&self, variable: &str) -> bool {
        matches!(&self.step, Step::Global(name) if name == variable)
            || self.children.iter().any(|it| it.reads(variable))
    }
}

pub(crate) enum Step {
    Literal(Literal),
    Global(String),
    /// A macro's variable, counted from the outermost.
    Local(usize),
    Field(String),
    OptionalField(String),
    Has(String),
    /// `has(variables.x)` and `variables.?x`. The variable is the child, and is evaluated.
    HasVariable,
    OptionalVariable,
    /// The overloads that the types allow, and the compiled form of a literal pattern.
    Call(Vec<&'static Overload>, Option<Box<Pattern>>),
    /// `||` or `&&`, by the operand that decides it.
    Logic(bool),
    Conditional,
    /// `or` and `orValue`, which evaluate their argument only if they need it.
    Or,
    OrValue,
    List,
    Map,
    /// With the number of the field that each child sets.
    Message(&'static Message, Box<[usize]>),
    /// An `Object` or a `JSONPatch` of this type name, with the field that each child sets.
    Struct(Box<str>, Box<[Box<str>]>),
    /// A literal of a variable's type, such as `kubernetes.UserInfo{}`. Kubernetes checks it, but cannot build it.
    Unbuildable(Box<str>),
    IfPresent,
    /// The children are the range, a filter if there is one, and the body. The number is that of its variables.
    Macro(Macro, usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Macro {
    All,
    Exists,
    ExistsOne,
    Filter,
    ToList,
    ToMap,
    ToEntries,
    OptMap,
    OptFlatMap,
    Bind,
}
