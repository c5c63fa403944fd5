//! What an expression may refer to, and the checked form in which it runs.

use std::collections::HashMap;

use crate::Pattern;
use crate::cost::{self, Cost};
use crate::error::CompileError;
use crate::lexer::Literal;
use crate::library::Overload;
use crate::messages::Message;
use crate::schema::Schema;
use crate::types::{self, Type};
use crate::{checker, constants, parser, stack};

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
    /// At least the height of the tree, which sets how much stack it needs.
    pub(crate) height: usize,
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
        let syntax =
            parser::parse(source).map_err(|flaw| CompileError::malformed(vec![flaw], source))?;
        let height = syntax.height;

        stack::with_room(height, move || {
            let checked = checker::check(self, schema, &syntax);
            let mut root = checked.map_err(|flaws| CompileError::malformed(flaws, source))?;
            if !results.is_empty() && !results.iter().any(|result| result.is_exactly(&root.ty)) {
                let wanted = types::listed(results, " or ");
                return Err(CompileError::WrongResult {
                    wanted,
                    found: root.ty.to_string(),
                });
            }

            cost::assign(&mut root);
            constants::check(&root).map_err(CompileError::Constant)?;
            Ok(Program { root, height })
        })
    }
}

pub(crate) struct Node {
    pub(crate) step: Step,
    pub(crate) children: Vec<Node>,
    pub(crate) ty: Type,
    pub(crate) cost: Cost,
}

impl Node {
    /// The cost is left empty: [`cost::assign`] sets it once the whole expression is checked.
    pub(crate) fn new(step: Step, children: Vec<Node>, ty: Type) -> Self {
        Node {
            step,
            children,
            ty,
            cost: Cost::default(),
        }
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
