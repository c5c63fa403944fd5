//! Revisions and the watch cache, over etcd, an embedded file or memory. The store knows keys and bytes, not kinds.
//!
//! Keys are relative to the etcd prefix (`pods/default/a`) and sort by their bytes. A *collection* is the leading
//! part of a key that names a resource, with its trailing slash (`pods/`, `services/specs/`).

mod cache;
mod driver;
mod embedded;
mod error;
mod etcd;
mod memory;
mod query;
mod store;

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

pub use crate::cache::Watch;
pub use crate::error::{Error, OpenError, Unreadable};
pub use crate::etcd::EtcdConfig;
pub use crate::memory::Memory;
pub use crate::query::{
    Event, EventKind, Listing, Page, PageTurn, Scope, Start, Usage, WatchEnd, Within,
};
pub use crate::store::{Store, Timing};

/// Counts writes across all keys. An empty store is at 1.
pub type Revision = u64;

/// What the store needs to know about keys and values.
pub trait Codec: Send + Sync + 'static {
    /// A value as the cache holds it. Objects with the same key and bytes must be interchangeable.
    type Object: Send + Sync + 'static;

    /// The collection that `key` belongs to. `None`: it is not ours, and is not cached.
    fn collection<'k>(&self, key: &'k str) -> Option<&'k str>;

    /// Decodes a loaded value, or another server's write. `value` owns an allocation of exactly its size.
    /// A failure is logged, and fails the lists and watches that would include the key.
    fn decode(&self, key: &str, value: Bytes) -> Result<Self::Object, String>;

    /// The same for bytes that are known to come from [`Codec::seal`], which allows for a quicker way.
    fn restore(&self, key: &str, value: Bytes) -> Result<Self::Object, String> {
        self.decode(key, value)
    }

    /// The object's bytes. This must be cheap.
    fn value(&self, object: &Self::Object) -> Bytes;

    /// About how much memory the object owns, with whatever has been derived from it. This must be cheap.
    fn footprint(&self, object: &Self::Object) -> usize {
        self.value(object).len()
    }

    /// What to store at `key`, if not those bytes as they are. It is called once a write, and may differ each time.
    fn seal(&self, _key: &str, object: &Self::Object) -> Result<Bytes, String> {
        Ok(self.value(object))
    }

    /// Hashes of the object's indexed terms, such as label pairs. They may collide: filters decide.
    fn terms<'o>(&self, object: &'o Self::Object) -> &'o [u64];
}

/// One version of one key.
#[derive(Debug)]
pub struct Entry<O> {
    /// The key.
    pub key: Arc<str>,
    /// The revision that wrote this version.
    pub revision: Revision,
    /// The decoded value.
    pub object: O,
}

/// A condition on a key other than the one that is written. The back end checks it in one step with the write.
#[derive(Clone, Debug)]
pub enum Guard {
    /// The key exists, at this revision.
    At(Arc<str>, Revision),
    /// The key is absent, or was last written no later than this revision.
    NotWrittenSince(Arc<str>, Revision),
}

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

/// Whether the embedded store waits for the disk before it acknowledges a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fsync {
    /// An acknowledged write survives a power cut.
    Always,
    /// As with etcd's `--unsafe-no-fsync`: writes survive `kill -9`, but a power cut may damage the file.
    Never,
}

/// A map never gives up room by itself.
fn shrink_if_sparse<K: Eq + Hash, V>(map: &mut foldhash::HashMap<K, V>) {
    if map.capacity() > 1024 && map.len() < map.capacity() / 8 {
        map.shrink_to(map.len() * 2);
    }
}
