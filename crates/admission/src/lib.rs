//! Admission: Kubernetes' built-in plugins, and mutating and validating webhooks.

mod chain;
mod criteria;
mod expressions;
mod plugins;
mod policy;
mod quota;
mod request;
mod webhook;

pub use chain::{Chain, Config, ConfigError};
pub use request::{Cluster, Names, Operation, Request};
