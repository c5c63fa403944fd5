//! The Common Expression Language as Kubernetes configures it: compile in an [`Environment`], evaluate in a [`Scope`].

mod checker;
mod environments;
mod error;
mod evaluator;
mod lexer;
mod library;
mod meter;
mod parser;
mod program;
mod types;
mod value;

pub use environments::{AdmissionCompiler, Purpose, compile_device_selector};
pub use error::{CompileError, EvalError};
pub use evaluator::Scope;
pub use library::authorizer::{Authorizer, Decision, Question};
pub use program::{Environment, Program};
pub use types::Type;
pub use value::Value;
