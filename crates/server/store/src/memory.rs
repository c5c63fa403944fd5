//! The back end that keeps nothing beyond its process.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use skiff_chance::HashMap;

use crate::driver::{
    CacheWriter, Content, Driver, MAX_WRITE_BYTES, Outcome, Record, Replacement, Write, Writers,
};
use crate::{Error, Header, OpenError, Revision};

/// Keys and values in memory, empty at first. Clones share them, for one open store at a time.
#[derive(Clone)]
pub struct Memory(Arc<Mutex<Contents>>);

struct Contents {
    revision: Revision,
    /// The values share their bytes with the cache.
    entries: HashMap<Arc<str>, (Revision, Bytes)>,
}

pub(crate) struct OpenMemory {
    memory: Memory,
    /// `None` once it is closed. It stays locked during a write, so that changes reach the cache in order.
    feed: Mutex<Option<Arc<dyn CacheWriter>>>,
}

impl Memory {
    pub(crate) fn open(self, feed: Arc<dyn CacheWriter>) -> Result<OpenMemory, OpenError> {
        {
            let contents = self.0.lock();
            feed.open(Header {
                entry: contents.entries.get(feed.header_key()).cloned(),
                revision: contents.revision,
                is_empty: contents.entries.is_empty(),
            })?;

            let mut load = feed.load(Writers::ThisServer);
            for (key, (revision, value)) in &contents.entries {
                load.add(key.clone(), *revision, value.clone());
            }
            load.finish(contents.revision);
        }
        Ok(OpenMemory {
            memory: self,
            feed: Mutex::new(Some(feed)),
        })
    }
}

impl Driver for OpenMemory {
    fn write(&self, write: Write) -> BoxFuture<'_, Result<Outcome, Error>> {
        Box::pin(async move {
            if write.size() > MAX_WRITE_BYTES {
                return Err(Error::TooLarge);
            }
            // Nothing below waits, so a busy writer would starve its watchers.
            tokio::task::yield_now().await;

            let feed = self.feed.lock();
            let mut contents = self.memory.0.lock();
            let feed = feed.as_ref().ok_or_else(Error::closed)?;
            let revision_of = |key: &str| contents.entries.get(key).map(|(revision, _)| *revision);
            if let Some(refusal) = write.refusal(contents.revision, revision_of) {
                return Ok(refusal);
            }

            let Write { key, value, .. } = write;
            contents.revision += 1;
            let revision = contents.revision;
            match &value {
                Some(value) => contents
                    .entries
                    .insert(key.clone(), (revision, value.clone())),
                None => contents.entries.remove(&key),
            };
            crate::sparse::shrink_if_sparse(&mut contents.entries);

            let record = Record {
                key,
                revision,
                value,
            };
            feed.apply(vec![record], revision);
            Ok(Outcome::Written(revision))
        })
    }

    fn replace(&self, content: Content, above: Revision) -> BoxFuture<'_, Result<Revision, Error>> {
        Box::pin(async move {
            let feed = self.feed.lock();
            let mut contents = self.memory.0.lock();
            let feed = feed.as_ref().ok_or_else(Error::closed)?;
            let new = Replacement::after(contents.revision.max(above), content);
            let entries = new
                .entries
                .iter()
                .map(|(key, revision, value)| (key.clone(), (*revision, value.clone())));
            *contents = Contents {
                revision: new.revision,
                entries: entries.collect(),
            };
            new.load_into(&**feed);
            Ok(contents.revision)
        })
    }

    fn newest(&self) -> Option<BoxFuture<'_, Result<Revision, Error>>> {
        None
    }

    fn healthy(&self) -> bool {
        self.feed.lock().is_some()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { *self.feed.lock() = None })
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Contents {
            revision: 1,
            entries: HashMap::default(),
        })))
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Memory").finish_non_exhaustive()
    }
}
