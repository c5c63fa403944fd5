//! Whether a user may do something. `authorizer.rs` asks each mode in turn.

mod abac;
pub(crate) mod attributes;
pub(crate) mod authorizer;
pub(crate) mod decision;
mod escalation;
mod impersonation;
pub(crate) mod node;
pub(crate) mod rbac;
mod reviews;
mod webhook;
