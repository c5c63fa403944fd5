//! Why a server did not start, or a snapshot was not taken or restored.

use std::path::PathBuf;

use skiff_formats::FormatError;
use skiff_meta::Status;
use skiff_release::{UnknownVersion, Version};

/// Why a server did not start, in one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The port or its certificate is unusable.
    #[error(transparent)]
    Serving(#[from] skiff_serving::Error),
    /// The version, the gates or the API versions cannot be played.
    #[error(transparent)]
    Release(#[from] skiff_release::Error),
    /// The authentication settings are unusable.
    #[error(transparent)]
    Authentication(#[from] skiff_auth::ConfigError),
    /// The admission settings are unusable.
    #[error(transparent)]
    Admission(#[from] skiff_admission::ConfigError),
    /// The audit policy or log is unusable.
    #[error("cannot use {0}")]
    Audit(#[from] skiff_audit::OpenError),
    /// The certificates for kubelets are unusable.
    #[error("cannot call kubelets: {0}; check the --kubelet-* flags")]
    Kubelets(skiff_callout::Error),
    /// The encryption settings are unusable.
    #[error("cannot use {0}; check --encryption-provider-config")]
    Encryption(String),
    /// The store holds a cluster that this server cannot read, such as for lack of its keys.
    #[error("no stored namespace can be read: {0}")]
    Unreadable(String),
    /// The store holds this value, which is of a release after the one being played.
    #[error(
        "the store is not of Kubernetes {1}, since it holds {0}; pass a later --kubernetes-version"
    )]
    LaterRelease(String, Version),
    /// A definition, an APIService, a webhook or a policy is stored but cannot be read.
    #[error(
        "{0}; give the server its encryption key, or remove it with etcdctl or `skiff snapshot save --skip-unreadable`"
    )]
    UnreadableConfiguration(skiff_store::Unreadable),
    /// A snapshot to start from would replace a cluster.
    #[error(
        "the store holds a cluster already; leave out --snapshot to resume it, or choose another --data-dir"
    )]
    NotEmpty,
    /// The snapshot cannot be restored, or an earlier restore has not finished.
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
    /// The store cannot be opened.
    #[error(transparent)]
    Store(#[from] skiff_store::OpenError),
    /// The store does not take the cluster's first objects.
    #[error("cannot write the cluster's first objects: {0}")]
    Bootstrap(skiff_meta::Status),
}

/// Why a snapshot was not read, taken or restored, in one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotError {
    /// The operating system refused.
    #[error("cannot use {path}: {1}", path = .0.display())]
    File(PathBuf, std::io::Error),
    /// The bytes are something else.
    #[error("{}", FormatError::Foreign)]
    Foreign,
    /// They fail their checksum.
    #[error("{}", FormatError::Damaged)]
    Damaged,
    /// They are from a later release.
    #[error("{}", FormatError::Newer(*.0))]
    Newer(u32),
    /// They are of a Kubernetes that only a later skiff plays.
    #[error("{}", FormatError::Kubernetes(.0.clone()))]
    UnknownKubernetes(UnknownVersion),
    /// The snapshot is of a later Kubernetes than the running cluster.
    #[error(
        "the snapshot is of Kubernetes {snapshot} and the cluster is {cluster}; nothing was changed. Restore it into a cluster with --kubernetes-version {snapshot}"
    )]
    #[allow(missing_docs)]
    LaterKubernetes { snapshot: Version, cluster: Version },
    /// The store holds a value that cannot be read.
    #[error("{0}; pass --skip-unreadable to save the rest")]
    Incomplete(String),
    /// The snapshot holds one, at this key.
    #[error("the snapshot's value at {0:?} cannot be read: {1}; nothing was changed")]
    Unreadable(String, String),
    /// The store is an etcd with keys under its prefix.
    #[error(
        "etcd has keys under this prefix: restore with --etcd-servers and an --etcd-prefix that is empty"
    )]
    Occupied,
    /// The store or the server failed.
    #[error("{0}")]
    Failed(String),
}

impl From<FormatError> for SnapshotError {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Foreign => Self::Foreign,
            FormatError::Damaged => Self::Damaged,
            FormatError::Newer(format) => Self::Newer(format),
            FormatError::Kubernetes(unknown) => Self::UnknownKubernetes(unknown),
        }
    }
}

impl From<SnapshotError> for Status {
    fn from(error: SnapshotError) -> Self {
        match error {
            SnapshotError::Occupied => Status::new(409, "Conflict", error),
            SnapshotError::Failed(_) | SnapshotError::Incomplete(_) => {
                Status::new(500, "InternalError", error)
            }
            _ => Status::bad_request(error),
        }
    }
}
