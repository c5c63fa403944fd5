//! The error of `why` and `trace`.

use crate::wording::plain;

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
