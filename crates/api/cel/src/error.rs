//! Why an expression does not compile, or has no value.

use std::fmt::{Display, Write};

/// Why an expression is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CompileError {
    /// Its syntax or its types are wrong. The text shows each error in its line of the source.
    #[error("compilation failed: {0}")]
    Malformed(String),
    /// A constant part of it has no value.
    #[error("program instantiation failed: {0}")]
    Constant(EvalError),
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
    #[error(
        "validation failed due to running out of cost budget, no further validation rules will be run"
    )]
    Budget,
    /// What Kubernetes charges little for has taken until the request's time-out.
    #[error("operation interrupted: context deadline exceeded")]
    Deadline,
    /// The values that the expressions have built, and still need, are too large.
    #[error("operation cancelled: the expression needs more than 256 MiB of memory")]
    Memory,
}

impl EvalError {
    /// Says where an error of the language arose. A limit stays what it is.
    pub(crate) fn within(self, place: impl Display) -> Self {
        if let EvalError::Failed(why) = self {
            failure(format_args!("{place}: {why}"))
        } else {
            self
        }
    }
}

pub(crate) type Outcome<T> = Result<T, EvalError>;

/// Messages quote request data, and may be made once per element of a list.
const MAX_MESSAGE_CHARACTERS: usize = 1024;

pub(crate) fn failure(why: impl Display) -> EvalError {
    EvalError::Failed(
        why.to_string()
            .chars()
            .take(MAX_MESSAGE_CHARACTERS)
            .collect(),
    )
}

pub(crate) fn no_overload() -> EvalError {
    failure("no such overload")
}

pub(crate) fn invalid_data() -> EvalError {
    failure("invalid data, a value does not have the type or format that its schema gives it")
}

/// No further compile errors are listed once the text is this long.
const MAX_LISTING_BYTES: usize = 4096;

/// One compile error.
#[derive(PartialEq)]
pub(crate) struct Flaw {
    /// In bytes. None for a limit on the whole expression.
    offset: Option<usize>,
    why: String,
}

impl Flaw {
    pub(crate) fn at(offset: usize, why: impl Display) -> Self {
        Flaw {
            offset: Some(offset),
            ..Flaw::general(why)
        }
    }

    pub(crate) fn syntax(offset: usize, why: impl Display) -> Self {
        Flaw::at(offset, format_args!("Syntax error: {why}"))
    }

    pub(crate) fn general(why: impl Display) -> Self {
        Flaw {
            offset: None,
            why: why
                .to_string()
                .chars()
                .take(MAX_MESSAGE_CHARACTERS)
                .collect(),
        }
    }

    fn show(&self, source: &str, out: &mut String) -> std::fmt::Result {
        let Some((before, after)) = self
            .offset
            .and_then(|offset| source.split_at_checked(offset))
        else {
            return write!(out, "ERROR: <input>:-1:0: {}", self.why);
        };

        let start = before.rsplit('\n').next().unwrap_or_default();
        let end = after.split('\n').next().unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        write!(
            out,
            "ERROR: <input>:{line}:{}: {}",
            start.chars().count() + 1,
            self.why
        )?;
        if start.len() + end.len() > MAX_LISTING_BYTES {
            return Ok(());
        }

        // Kubernetes takes every character beyond ASCII to be a wide one.
        let dots: String = start
            .chars()
            .map(|c| if c.is_ascii() { '.' } else { '\u{ff0e}' })
            .collect();
        let caret = if end.starts_with(|c: char| !c.is_ascii()) {
            '\u{ff3e}'
        } else {
            '^'
        };
        write!(
            out,
            "\n | {}\n | {dots}{caret}",
            [start, end].concat().replace('\t', " ")
        )
    }
}

impl CompileError {
    pub(crate) fn malformed(mut flaws: Vec<Flaw>, source: &str) -> Self {
        flaws.sort_by_key(|flaw| flaw.offset);
        flaws.dedup();

        let mut listing = String::new();
        for (index, flaw) in flaws.iter().enumerate() {
            if listing.len() > MAX_LISTING_BYTES {
                listing += "\nmore errors were truncated";
                break;
            }
            if index > 0 {
                listing.push('\n');
            }
            let _ = flaw.show(source, &mut listing);
        }
        CompileError::Malformed(listing)
    }
}
