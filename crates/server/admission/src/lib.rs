//! Admission: Kubernetes' built-in plugins, and mutating and validating webhooks.

mod chain;
mod criteria;
mod expressions;
mod plugins;
mod policy;
mod quota;
pub mod reach;
mod request;
mod service;
mod webhook;

pub use chain::{Chain, Config, ConfigError};
pub use criteria::operation_name;
pub use request::{Cluster, Names, Observer, Operation, Request, Versions};
pub use service::{ServiceReference, Unresolved};
pub use webhook::{CallError, Client as WebhookClient};
