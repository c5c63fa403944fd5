//! What can go wrong.

use skiff_formats::FormatError;
use skiff_runtime::ApiError;

/// Why a cluster was not saved, restored or imported, in one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The server is not skiff's.
    #[error(
        "the kubeconfig names a cluster that is not skiff's; `skiff snapshot import` copies any cluster"
    )]
    NotSkiff,
    /// What it sent is no whole snapshot.
    #[error(transparent)]
    Snapshot(#[from] FormatError),
    /// Every list was refused.
    #[error("the kubeconfig's user can list nothing")]
    NothingReadable,
}
