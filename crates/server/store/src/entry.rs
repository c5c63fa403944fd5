//! What the store holds, and the conditions that a write can put on it.

use std::sync::Arc;

/// Counts writes across all keys. An empty store is at 1.
pub type Revision = u64;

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
