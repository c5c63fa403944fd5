//! Admission: Kubernetes' built-in plugins, and mutating and validating webhooks.

mod chain;
mod plugins;
mod request;
mod webhook;

pub use chain::{Chain, Config, ConfigError};
pub use request::{Cluster, Names, Operation, Request};
