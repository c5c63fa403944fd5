//! The choice of a back end.

use std::path::PathBuf;

use crate::{EtcdConfig, Fsync, Memory};

/// Where the data lives.
#[derive(Debug, Clone)]
pub enum Backend {
    /// A file that one process has to itself.
    Embedded {
        /// The folder of `store.redb`. It is created if it is missing.
        directory: PathBuf,
        /// Whether a write waits for the disk.
        fsync: Fsync,
    },
    /// An etcd cluster, which several servers may share.
    Etcd(EtcdConfig),
    /// This process's memory, for a cluster that is thrown away.
    Memory(Memory),
}

impl Backend {
    /// The embedded store in `directory`, with every write fsynced.
    pub fn embedded(directory: impl Into<PathBuf>) -> Self {
        Self::Embedded {
            directory: directory.into(),
            fsync: Fsync::Always,
        }
    }
}
