//! Says why an object is not healthy, and what became of a change. A plain client of any Kubernetes cluster.
//!
//! [`Cluster::connect`] reads a kubeconfig, [`why`] gives a [`Diagnosis`], and [`trace`] a [`Timeline`].

mod cluster;
mod kinds;
mod trace;
mod why;
mod wording;

pub use cluster::Cluster;
pub use kinds::Subject;
pub use trace::{Conflicts, Follower, Manifests, Printer, Timeline, trace};
pub use why::{Diagnosis, Health, wait, why};
pub use wording::{Style, plain};

/// Why there is no answer, in one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kubeconfig is of no use.
    #[error(transparent)]
    Connect(#[from] skiff_runtime::ConnectError),
    /// A request that the answer depends on failed.
    #[error("{}", plain(&.0.to_string()))]
    Api(#[from] skiff_runtime::ApiError),
    /// A manifest cannot be read or applied.
    #[error("{}", plain(&.0.to_string()))]
    Manifest(#[from] skiff_files::ManifestError),
    /// The user asks for something that is not there.
    #[error("{}", plain(.0))]
    Input(String),
}
