//! API Priority and Fairness: decides when a request may run, so that no flood shuts others out.
//!
//! The server tells [`FlowControl`] of each FlowSchema and PriorityLevelConfiguration, and calls
//! [`FlowControl::admit`] for each request. That finds the request's flow schema (`schema.rs`, `table.rs`) and waits for
//! seats in its priority level (`level.rs`). The request keeps them for as long as its [`Permit`] lives.
//!
//! Start reading at `controller.rs`.

mod controller;
mod level;
mod permit;
mod schema;
mod sending;
mod table;

pub use controller::{Config, FlowControl};
pub use permit::Permit;
pub use table::DanglingCondition;
