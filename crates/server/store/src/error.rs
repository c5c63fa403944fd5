//! What can go wrong, at start and in a request.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Revision;

/// Why a read or a write did not succeed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A create found the key taken.
    #[error("the key already exists")]
    Exists,
    /// An update or a delete found no such key.
    #[error("the key does not exist")]
    NotFound,
    /// The key is no longer at the expected revision, or a write with guards was refused.
    #[error("the key has changed")]
    Conflict,
    /// History no longer reaches back to the revision.
    #[error("history starts at revision {floor}")]
    Expired {
        /// The oldest revision that can still be listed or watched from.
        floor: Revision,
    },
    /// A list or a watch would have to leave out a key that exists.
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// The back end takes no value of this size.
    #[error("the value is too large to store")]
    TooLarge,
    /// The request failed and certainly wrote nothing.
    #[error("{0}")]
    Unavailable(String),
    /// The write may have happened. The store never retries it.
    #[error("{0}")]
    Unknown(String),
}

/// A stored value that cannot be decoded, such as for damage or for lack of an encryption key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the value stored at {key:?} cannot be read: {cause}")]
pub struct Unreadable {
    /// Where it is stored.
    pub key: Arc<str>,
    /// What the codec says about it.
    pub cause: String,
}

impl Error {
    pub(crate) fn closed() -> Self {
        Self::Unavailable("the store is closed".to_owned())
    }
}

/// Why a store did not open. Each message is one line that says what to do.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum OpenError {
    /// Another process has the data folder.
    #[error(
        "the data folder {directory} is in use by another skiff: stop that one, or choose another --data-dir"
    )]
    Locked { directory: PathBuf },
    /// The operating system refused.
    #[error(
        "cannot use {path}: {cause}; check its permissions and free space, or choose another --data-dir"
    )]
    Io { path: PathBuf, cause: io::Error },
    /// The file is from a later release.
    #[error(
        "{path} has format version {found} and this skiff reads up to {known}: \
         upgrade skiff, or choose another --data-dir"
    )]
    NewerFormat {
        path: PathBuf,
        found: u64,
        known: u64,
    },
    /// The file fails its checksums, or is not a store at all.
    #[error(
        "{path} is damaged ({cause}) and was left untouched: restore it from a backup, or move it away"
    )]
    Damaged { path: PathBuf, cause: String },
    /// The file is whole only up to a revision before the last one that was acknowledged.
    #[error(
        "{path} is damaged or an old copy: writes were acknowledged up to revision {acknowledged}, but it is whole only \
         up to {revision}. It was left untouched: restore the folder from a backup, or delete {record} to go on \
         without those writes"
    )]
    LostWrites {
        path: PathBuf,
        record: PathBuf,
        revision: Revision,
        acknowledged: Revision,
    },
    /// The codec cannot read such a store, for this reason.
    #[error("{0}")]
    Refused(String),
    /// The feature `etcd` is off.
    #[error("this build of skiff has no client for etcd")]
    BuiltWithoutEtcd,
    /// An etcd endpoint or TLS file is unusable.
    #[error("{0}")]
    EtcdConfig(String),
    /// No etcd endpoint served the first load.
    #[error(
        "cannot read from etcd ({0}): check that it is running, and --etcd-servers and the --etcd-*file flags"
    )]
    Unreachable(String),
}
