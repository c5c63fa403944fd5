//! Why there is no plan.

use skiff_diagnose::plain;

use crate::Label;

/// Why a scenario could not be run, in one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A manifest is not valid. The message names its file and line.
    #[error("{}", plain(&.0.to_string()))]
    Manifest(#[from] skiff_files::ManifestError),
    /// Nodes are to be lost, but there are none of that sort.
    #[error("no node has the label {label}; {hint}")]
    NoSuchNode {
        /// What was asked for.
        label: Label,
        /// What the nodes have in its place.
        hint: String,
    },
    /// The cluster did not start, or did not go on.
    #[error(transparent)]
    Cluster(Box<dyn std::error::Error + Send + Sync>),
    /// The cluster refused a request of the plan's own.
    #[error(transparent)]
    Api(#[from] skiff_runtime::ApiError),
    /// A manifest's kind is unknown, or the cluster could not be read.
    #[error(transparent)]
    Diagnose(#[from] skiff_diagnose::Error),
}
