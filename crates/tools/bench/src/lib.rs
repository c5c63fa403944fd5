//! A load tester for any Kubernetes apiserver.
//!
//! [`Target::read`] finds the server without dialling it, [`run`] loads it and fills a [`Report`], and a [`Comparison`]
//! sets two reports side by side. Start with `session.rs`, which sets each workload up, has `driver.rs` start its
//! requests, and cleans up.

mod answer;
mod client;
mod compare;
mod driver;
mod error;
mod expectations;
mod objects;
mod plan;
mod plot;
mod report;
mod rollout;
mod sandbox;
mod saturation;
mod session;
mod statistics;
mod table;
mod target;
mod verbs;
mod watch;

pub use compare::Comparison;
pub use error::Error;
pub use plan::{Format, Kind, Load, Plan, Workload};
pub use report::Report;
pub use session::run;
pub use target::Target;
