//! What can go wrong.

use std::path::PathBuf;

/// Why a cluster did not start, did not go on or refused a call, in one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another cluster runs in the data folder.
    #[error("{} is in use by another skiff; stop that one, or choose another --data-dir", .0.display())]
    Locked(PathBuf),
    /// A file in the data folder cannot be read or written.
    #[error("cannot use {path}: {1}; check it, or choose another --data-dir", path = .0.display())]
    File(PathBuf, #[source] std::io::Error),
    /// The certificate authority cannot be read or used.
    #[error(
        "cannot issue certificates: {0}; remove the pki folder under --data-dir to get a new authority"
    )]
    Certificates(String),
    /// A manifest cannot be read or applied. The message names its file and line.
    #[error("cannot apply {0}")]
    Manifest(String),
    /// The cluster refused a call, or did not answer it.
    #[error("{0}")]
    Request(String),
    /// A component failed.
    #[error(transparent)]
    Component(Box<dyn std::error::Error + Send + Sync>),
}

impl From<skiff_files::ManifestError> for Error {
    fn from(error: skiff_files::ManifestError) -> Self {
        Error::Manifest(error.to_string())
    }
}

impl Error {
    pub(crate) fn component(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Error::Component(error.into())
    }

    pub(crate) fn request(error: kube::Error) -> Self {
        Error::Request(match error {
            kube::Error::Api(status) => status.message,
            other => other.to_string(),
        })
    }
}
