//! The audit log, in Kubernetes' event format: one line of JSON for each stage of each request that the policy names.
//!
//! A [`Log`] is opened from a [`Config`]. [`Log::begin`] gives the [`Event`] of one request, which the server fills in
//! as the request goes on. Dropping the event writes its last line. `policy.rs` decides what is logged.

mod event;
mod log;
mod policy;
mod writer;

pub use event::Event;
pub use log::{Config, Log, OpenError, Request};
