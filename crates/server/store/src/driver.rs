//! What a back end does for the store, and how it feeds the cache.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;

use crate::{Error, Guard, Header, OpenError, Revision};

/// etcd's default limit on a request, so that all back ends take the same objects.
pub(crate) const MAX_WRITE_BYTES: usize = 1536 * 1024;

/// A back end. On opening it loads its snapshot into a [`CacheWriter`]; after that it feeds it every change, in order.
pub(crate) trait Driver: Send + Sync {
    /// Creates, swaps or deletes one key in a revision of its own.
    fn write(&self, write: Write) -> BoxFuture<'_, Result<Outcome, Error>>;

    /// Puts `content` in place of all there is, as [`Store::replace`](crate::Store::replace) says. Returns the revision
    /// after it.
    fn replace(&self, content: Content, above: Revision) -> BoxFuture<'_, Result<Revision, Error>>;

    /// Whether a replacement has begun and not ended, where it is not atomic.
    fn is_half_replaced(&self) -> BoxFuture<'_, Result<bool, Error>> {
        Box::pin(async { Ok(false) })
    }

    /// Learns a revision that covers every write acknowledged before this call.
    /// `None` if nothing is ever acknowledged ahead of this cache.
    fn newest(&self) -> Option<BoxFuture<'_, Result<Revision, Error>>>;

    /// Whether writes can succeed and changes are arriving.
    fn healthy(&self) -> bool;

    /// Stops every task and releases what the back end holds.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// Distinct keys with their values.
pub(crate) type Content = Vec<(Arc<str>, Bytes)>;

/// A content on its way into a back end of our own.
pub(crate) struct Replacement {
    /// Each key has a revision to itself.
    pub(crate) entries: Vec<(Arc<str>, Revision, Bytes)>,
    /// A further one, so that even an empty content ends all history.
    pub(crate) revision: Revision,
}

impl Replacement {
    pub(crate) fn after(last: Revision, content: Content) -> Self {
        let revision = last + content.len() as Revision + 1;
        let entries = content
            .into_iter()
            .zip(last + 1..)
            .map(|((key, value), revision)| (key, revision, value));
        Self {
            entries: entries.collect(),
            revision,
        }
    }

    pub(crate) fn load_into(self, feed: &dyn CacheWriter) {
        let mut load = feed.load(Writers::ThisServer);
        self.entries
            .into_iter()
            .for_each(|(key, revision, value)| load.add(key, revision, value));
        load.finish(self.revision);
    }
}

pub(crate) struct Write {
    pub(crate) key: Arc<str>,
    pub(crate) expected: Expected,
    /// `None` deletes.
    pub(crate) value: Option<Bytes>,
    pub(crate) guards: Vec<Guard>,
}

/// The state that a write needs its own key to be in.
#[derive(Clone, Copy)]
pub(crate) enum Expected {
    Absent,
    At(Revision),
    Anything,
}

impl Write {
    pub(crate) fn size(&self) -> usize {
        self.key.len() + self.value.as_ref().map_or(0, Bytes::len)
    }

    /// For a back end of our own, which knows the revision of each key: the answer if a condition does not hold.
    pub(crate) fn refusal(
        &self,
        now: Revision,
        revision_of: impl Fn(&str) -> Option<Revision>,
    ) -> Option<Outcome> {
        let found = revision_of(&self.key);
        let is_expected = match self.expected {
            Expected::Absent => found.is_none(),
            Expected::At(revision) => found == Some(revision),
            Expected::Anything => true,
        };

        let holds = |guard: &Guard| match guard {
            Guard::At(key, revision) => revision_of(key) == Some(*revision),
            Guard::NotWrittenSince(key, revision) => {
                revision_of(key).is_none_or(|written| written <= *revision)
            }
        };

        let may_go_on = is_expected && self.guards.iter().all(holds);
        (!may_go_on).then_some(Outcome::Refused {
            revision: now,
            present: found.is_some(),
        })
    }
}

pub(crate) enum Outcome {
    Written(Revision),
    /// A condition did not hold at `revision`, where the key was `present` or not.
    Refused {
        revision: Revision,
        present: bool,
    },
}

/// The cache, as a back end sees it. One caller at a time.
pub(crate) trait CacheWriter: Send + Sync {
    /// The key that [`Self::open`] must be told of.
    fn header_key(&self) -> &str;

    /// Called once, before the first snapshot.
    fn open(&self, header: Header) -> Result<(), OpenError>;

    /// Begins a snapshot. Nothing changes until it is finished.
    fn load(&self, writers: Writers) -> Box<dyn Load + '_>;

    /// Applies whole revisions, in order, and moves the cache to `through`.
    fn apply(&self, records: Vec<Record>, through: Revision);
}

/// Who may have written a back end's values.
#[derive(Clone, Copy)]
pub(crate) enum Writers {
    ThisServer,
    Any,
}

/// A snapshot on its way into the cache, in any order of keys.
pub(crate) trait Load: Send {
    fn add(&mut self, key: Arc<str>, revision: Revision, value: Bytes);

    /// Replaces all that the cache holds.
    fn finish(self: Box<Self>, revision: Revision);
}

/// A committed change of one key.
pub(crate) struct Record {
    pub(crate) key: Arc<str>,
    pub(crate) revision: Revision,
    /// `None` for a deletion.
    pub(crate) value: Option<Bytes>,
}
