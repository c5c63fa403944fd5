//! Why an expression does not compile, or has no value.

use std::fmt::Display;

/// Why an expression is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CompileError {
    /// Its syntax or its types are wrong. Lines and columns count from 1.
    #[error("compilation failed: ERROR: <input>:{line}:{column}: {why}")]
    #[allow(missing_docs)]
    Malformed { line: usize, column: usize, why: String },
    /// Its result has a type that its place does not take.
    #[error("must evaluate to {wanted} but got {found}")]
    #[allow(missing_docs)]
    WrongResult { wanted: String, found: String },
}

/// Why an evaluation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    /// An error of the language, such as a missing key. `||`, `&&`, `all` and `exists` may absorb it.
    #[error("{0}")]
    Failed(String),
    /// One expression did too much work.
    #[error("operation cancelled: actual cost limit exceeded")]
    CostLimit,
    /// The expressions of one scope together did too much work.
    #[error("validation failed due to running out of cost budget, no further validation rules will be run")]
    Budget,
}

pub(crate) type Outcome<T> = Result<T, EvalError>;

/// Messages quote request data, and may be made once per element of a list.
const MAX_MESSAGE_CHARACTERS: usize = 1024;

pub(crate) fn failure(why: impl Display) -> EvalError {
    EvalError::Failed(why.to_string().chars().take(MAX_MESSAGE_CHARACTERS).collect())
}

pub(crate) fn no_overload() -> EvalError {
    failure("no such overload")
}

pub(crate) fn invalid_data() -> EvalError {
    failure("invalid data, a value does not have the type or format that its schema gives it")
}

/// A compile error at a byte offset of the source.
pub(crate) struct Flaw(pub(crate) usize, pub(crate) String);

impl Flaw {
    pub(crate) fn locate(self, source: &str) -> CompileError {
        let before = source.get(..self.0).unwrap_or(source);
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        CompileError::Malformed { line: before.matches('\n').count() + 1, column, why: self.1 }
    }
}
