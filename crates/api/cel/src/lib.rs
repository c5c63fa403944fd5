//! The Common Expression Language as Kubernetes configures it: compile in an [`Environment`], evaluate in a [`Scope`].

mod checker;
mod constants;
mod cost;
mod devices;
mod environments;
mod equality;
mod error;
mod estimate;
mod evaluator;
mod lexer;
mod library;
mod messages;
mod meter;
mod openapi;
mod parser;
mod pattern;
mod program;
mod schema;
mod stack;
mod string_format;
mod types;
mod value;

pub use devices::DeviceSelector;
pub use environments::{AdmissionCompiler, Purpose, SchemaRule};
pub use error::{CompileError, EvalError};
pub use evaluator::Scope;
pub use library::authorizer::{Attributes, Authorizer, Decision};
pub use openapi::PublishedSchema;
pub use pattern::Pattern;
pub use program::{Environment, Program};
pub use schema::{Reading, Schema};
pub use string_format::StringFormat;
pub use types::Type;
pub use value::Value;
