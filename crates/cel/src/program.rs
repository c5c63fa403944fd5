//! What an expression may refer to, and the checked form in which it runs.

use std::collections::HashMap;

use crate::Pattern;
use crate::cost::{self, Cost};
use crate::error::CompileError;
use crate::lexer::Literal;
use crate::library::Overload;
use crate::schema::Schema;
use crate::types::{self, Type};
use crate::{checker, parser};

/// The variables that expressions may use.
#[derive(Clone, Default)]
pub struct Environment {
    pub(crate) variables: HashMap<String, Type>,
    /// Kubernetes offers `cel.bind` to device selectors only.
    pub(crate) has_bind: bool,
}

/// A compiled expression.
pub struct Program {
    pub(crate) root: Node,
}

impl Environment {
    /// Adds a variable. Its name may contain one dot.
    pub fn declare(&mut self, name: &str, ty: Type) {
        self.variables.insert(name.to_owned(), ty);
    }

    /// Parses and checks an expression. Its type must be exactly one of `results`, unless there are none.
    pub fn compile(&self, source: &str, results: &[Type]) -> Result<Program, CompileError> {
        self.compile_for(None, source, results)
    }

    /// `schema` has the fields of the [`Type::Declared`] among the variables.
    pub(crate) fn compile_for(
        &self,
        schema: Option<&dyn Schema>,
        source: &str,
        results: &[Type],
    ) -> Result<Program, CompileError> {
        let checked = parser::parse(source).and_then(|syntax| checker::check(self, schema, &syntax));
        let mut root = checked.map_err(|flaw| flaw.locate(source))?;
        cost::assign(&mut root);

        if results.is_empty() || results.contains(&root.ty) {
            return Ok(Program { root });
        }
        Err(CompileError::WrongResult { wanted: types::listed(results, " or "), found: root.ty.to_string() })
    }
}

pub(crate) struct Node {
    pub(crate) step: Step,
    pub(crate) children: Vec<Node>,
    pub(crate) ty: Type,
    pub(crate) cost: Cost,
}

impl Node {
    /// It has no cost until the whole expression is known.
    pub(crate) fn new(step: Step, children: Vec<Node>, ty: Type) -> Self {
        Node { step, children, ty, cost: Cost::default() }
    }

    pub(crate) fn is_literal(&self) -> bool {
        matches!(self.step, Step::Literal(_))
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
