//! Whether a user may do something. `authorizer.rs` asks each mode in turn.

mod abac;
pub(crate) mod attributes;
pub(crate) mod authorizer;
mod configuration;
pub(crate) mod decision;
mod escalation;
pub(crate) mod impersonation;
mod link;
pub(crate) mod node;
pub(crate) mod rbac;
mod reviews;
mod webhook;
