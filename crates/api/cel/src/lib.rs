//! The Common Expression Language (CEL) as Kubernetes configures it, with Kubernetes' libraries and cost limits.
//!
//! An expression is compiled once into a [`Program`]. [`AdmissionCompiler`] does that for admission policies and
//! webhooks, [`SchemaRule`] for the validation rules of custom resources and [`DeviceSelector`] for device
//! selectors. An [`Environment`] takes any other set of variables. A [`Scope`] gives the variables their
//! [`Value`]s, and evaluates programs within a budget.
//!
//! ```
//! use skiff_cel::{Environment, Scope, Type};
//!
//! let mut environment = Environment::default();
//! environment.declare("replicas", Type::INT);
//! let program = environment.compile("replicas <= 5", &[Type::BOOL]).unwrap();
//!
//! let mut scope = Scope::new(1000);
//! scope.bind("replicas", 3_i64);
//! assert_eq!(scope.evaluate(&program).unwrap().as_bool(), Some(true));
//! ```
//!
//! Start reading at `compile.rs`, which takes the source through `parser`, `checker`, `cost` and `constants`.
//! `evaluator` runs the result, and calls the functions in `library`. `estimate` works out the worst-case cost
//! of a rule without running it. A [`Dialect`] says which libraries a release has, and `changes.rs` names the rest.

mod amount;
mod authorization;
mod changes;
mod checker;
mod compile;
mod constants;
mod cost;
mod devices;
mod dialect;
mod environment;
mod environments;
mod equality;
mod error;
mod estimate;
mod evaluator;
mod lexer;
mod library;
mod messages;
mod meter;
mod mutation;
mod openapi;
mod parser;
mod pattern;
mod program;
mod schema;
mod stack;
mod string_format;
mod time;
mod types;
mod url;
mod value;

pub use authorization::{Attributes, Authorizer, Decision};
pub use devices::{DeviceField, DeviceFields, DeviceSelector};
pub use dialect::Dialect;
pub use environment::Environment;
pub use environments::{AdmissionCompiler, Purpose, SchemaRule};
pub use error::{CompileError, EvalError};
pub use evaluator::Scope;
pub use meter::set_blocking_runner;
pub use mutation::PatchError;
pub use openapi::PublishedSchema;
pub use pattern::Pattern;
pub use program::Program;
pub use schema::{Reading, Schema};
pub use string_format::StringFormat;
pub use types::Type;
pub use value::Value;
