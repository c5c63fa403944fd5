//! Why an allocation could not be tried to its end, in Kubernetes' phrases.

use crate::text::Text;

/// Something other than a lack of free devices.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum AllocationError {
    #[error("request {request}: device class {class} does not exist")]
    NoClass { request: String, class: Text },
    /// No node can take the claim.
    #[error("{0}")]
    Unsupported(String),
    /// A selector cannot be evaluated, or the claim cannot be met as it is written.
    #[error("{0}")]
    Failed(String),
    /// The node has too few devices outside its invalid pools.
    #[error("invalid resource pools were encountered")]
    InvalidPools,
    /// The search has used up its steps.
    #[error("timed out trying to allocate devices")]
    TimedOut,
}
