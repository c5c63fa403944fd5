//! The store's front: reads go to the cache; writes go to the back end and wait for the cache.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::cache::{Cache, Watch};
use crate::driver::{Driver, Expected, MAX_WRITE_BYTES, Outcome, Write};
use crate::embedded::Embedded;
#[cfg(feature = "etcd")]
use crate::etcd::Etcd;
use crate::{
    Backend, Codec, Entry, Error, Guard, Listing, OpenError, Page, PageTurn, Revision, Scope,
    Start, Unreadable, Usage,
};

/// How long the cache may take to reach a revision that the back end has reported.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(20);

/// A back end with the watch cache above it. Clones share both.
pub struct Store<C: Codec> {
    inner: Arc<Inner<C::Object>>,
}

struct Inner<O: Send + Sync + 'static> {
    cache: Arc<Cache<O>>,
    driver: Box<dyn Driver>,
    timer: OnceLock<Timer>,
}

type Timer = Box<dyn Fn(Timing) + Send + Sync>;

/// One request to the back end.
pub struct Timing<'a> {
    /// `create`, `update` or `delete`, or `get` for the read barrier.
    pub operation: &'static str,
    /// Empty for the barrier.
    pub collection: &'a str,
    /// Until the back end answered.
    pub took: Duration,
    /// Whether it gave no verdict.
    pub failed: bool,
}

impl<C: Codec> Store<C> {
    /// Opens the back end and loads all that it holds.
    pub async fn open(backend: Backend, codec: C) -> Result<Self, OpenError> {
        let cache = Arc::new(Cache::new(Arc::new(codec)));
        let driver: Box<dyn Driver> = match backend {
            Backend::Embedded { directory, fsync } => {
                Box::new(Embedded::open(directory, fsync, cache.clone()).await?)
            }
            #[cfg(not(feature = "etcd"))]
            Backend::Etcd(_) => return Err(OpenError::BuiltWithoutEtcd),
            #[cfg(feature = "etcd")]
            Backend::Etcd(config) => Box::new(Etcd::open(config, cache.clone()).await?),
            Backend::Memory(memory) => Box::new(memory.open(cache.clone())?),
        };

        Ok(Self {
            inner: Arc::new(Inner {
                cache,
                driver,
                timer: OnceLock::new(),
            }),
        })
    }

    /// Stops the tasks, releases the file and ends the watches.
    pub async fn close(&self) {
        self.inner.driver.close().await;
        self.inner.cache.close();
    }

    /// Whether the back end is reachable and the cache is following it.
    pub fn healthy(&self) -> bool {
        self.inner.driver.healthy()
    }

    /// The revision that the cache has applied.
    pub fn revision(&self) -> Revision {
        self.inner.cache.progress.revision()
    }

    /// Waits until the cache holds every write that any server acknowledged before this call.
    pub async fn barrier(&self) -> Result<(), Error> {
        match self.inner.driver.newest() {
            Some(newest) => {
                Box::pin(async { self.catch_up(self.timed("get", "", newest).await?).await }).await
            }
            None => Ok(()),
        }
    }

    /// Waits until the cache reaches `revision`, for as long as that takes.
    pub async fn wait_for(&self, revision: Revision) -> Result<(), Error> {
        self.inner.cache.progress.wait_for(revision).await
    }

    /// The cached entry at `key`, for a caller that acts only on what it finds. Where absence has a meaning, it takes
    /// [`Self::try_get`]: this also gives `None` for a value that cannot be decoded.
    pub fn get(&self, key: &str) -> Option<Arc<Entry<C::Object>>> {
        self.try_get(key).ok().flatten()
    }

    /// The cached entry at `key`, or `None` if nothing is stored there.
    pub fn try_get(&self, key: &str) -> Result<Option<Arc<Entry<C::Object>>>, Unreadable> {
        self.inner.cache.get(key)
    }

    /// The first value that cannot be decoded among the keys that start with `prefix`.
    pub fn first_unreadable(&self, prefix: &str) -> Option<Unreadable> {
        self.inner.cache.first_unreadable(prefix)
    }

    /// One page of the cached entries that are in `scope` and pass `filter`. No lock is held around `filter`.
    pub fn list(
        &self,
        scope: &Scope,
        page: Page<'_>,
        filter: impl Fn(&Entry<C::Object>) -> bool,
    ) -> Result<Listing<C::Object>, Error> {
        self.inner
            .cache
            .collection(&scope.collection)
            .list(scope, page, &filter)
    }

    /// Says that a client got a page of a longer list. Until its last, the collection's history does not count as idle.
    pub fn note_page(&self, collection: &str, turn: PageTurn) {
        self.inner.cache.collection(collection).note_page(turn);
    }

    /// The readable entries of every collection at one revision, in no order.
    pub fn list_everything(&self) -> Result<Listing<C::Object>, Error> {
        self.inner.cache.list_everything()
    }

    /// Follows the entries that are in `scope` and pass `filter`.
    /// `filter` runs while changes are applied: it must be quick and must not call the store.
    pub fn watch(
        &self,
        scope: Scope,
        start: Start,
        filter: impl Fn(&Entry<C::Object>) -> bool + Send + Sync + 'static,
    ) -> Result<Watch<C::Object>, Error> {
        Watch::open(
            self.inner.cache.collection(&scope.collection),
            scope,
            start,
            Box::new(filter),
        )
    }

    /// Stores `object` if `key` is absent.
    ///
    /// Like every write, it returns once the cache and its observers have applied the write, or the cause of its
    /// refusal. If the future is dropped, the write happens whole or not at all.
    pub async fn create(
        &self,
        key: &str,
        object: C::Object,
    ) -> Result<Arc<Entry<C::Object>>, Error> {
        self.put(key, None, object, Vec::new()).await
    }

    /// Replaces the object at `key` if that is still at revision `expected`.
    pub async fn update(
        &self,
        key: &str,
        expected: Revision,
        object: C::Object,
    ) -> Result<Arc<Entry<C::Object>>, Error> {
        self.put(key, Some(expected), object, Vec::new()).await
    }

    /// Removes `key` if it is still at revision `expected`, and returns the revision of the removal.
    pub async fn delete(&self, key: &str, expected: Revision) -> Result<Revision, Error> {
        self.write(Write {
            key: key.into(),
            expected: Expected::At(expected),
            value: None,
            guards: Vec::new(),
        })
        .await
    }

    /// Moves `key` to a new revision if all `guards` hold, and so fails the writes that are guarded by
    /// [`Guard::NotWrittenSince`] an earlier one. It is for a key that belongs to no collection, and makes it if need be.
    pub async fn touch(&self, key: &str, guards: Vec<Guard>) -> Result<Revision, Error> {
        self.set(key, Bytes::from_static(b"{}"), guards).await
    }

    /// The same with a value.
    pub async fn set(
        &self,
        key: &str,
        value: Bytes,
        guards: Vec<Guard>,
    ) -> Result<Revision, Error> {
        self.write(Write {
            key: key.into(),
            expected: Expected::Anything,
            value: Some(value),
            guards,
        })
        .await
    }

    /// Removes `key` if all `guards` hold. It is for a value that cannot be decoded, whose revision is not known.
    pub async fn remove(&self, key: &str, guards: Vec<Guard>) -> Result<Revision, Error> {
        self.write(Write {
            key: key.into(),
            expected: Expected::Anything,
            value: None,
            guards,
        })
        .await
    }

    /// Puts distinct keys, with values from [`Codec::seal`], in place of all there is. They get new revisions, in order.
    ///
    /// In a file or in memory this is atomic, the revisions also lie `above` the one given, and every watch expires.
    /// The cache changes over a collection at a time. In etcd it takes many transactions, and fails with
    /// [`Error::Exists`] unless the prefix is empty or [half replaced](Self::is_half_replaced).
    pub async fn replace(
        &self,
        content: Vec<(Arc<str>, Bytes)>,
        above: Revision,
    ) -> Result<(), Error> {
        if content
            .iter()
            .any(|(key, value)| key.len() + value.len() > MAX_WRITE_BYTES)
        {
            return Err(Error::TooLarge);
        }
        self.catch_up(self.inner.driver.replace(content, above).await?)
            .await
    }

    /// Whether etcd holds part of a replacement, which is under way or was interrupted.
    pub async fn is_half_replaced(&self) -> Result<bool, Error> {
        self.inner.driver.is_half_replaced().await
    }

    /// Calls `observer(old, new)` in order: at once for each present entry, then for each change before its write
    /// is acknowledged, and for each difference after a reload. It hears nothing of a value that cannot be
    /// decoded, and must not call the store.
    pub fn observe(
        &self,
        collection: &str,
        observer: impl Fn(Option<&Arc<Entry<C::Object>>>, Option<&Arc<Entry<C::Object>>>)
        + Send
        + Sync
        + 'static,
    ) {
        self.inner
            .cache
            .collection(collection)
            .observe(Box::new(observer));
    }

    /// Drops old and idle history, and should be called every few seconds. It also forgets each collection that is
    /// empty, unwatched and not `is_wanted`, and returns how many those were.
    ///
    /// A collection that is first used after that has no history from before, unless it was [tracked](Self::track).
    pub fn tidy(&self, is_wanted: impl Fn(&str) -> bool) -> usize {
        self.inner.cache.tidy(is_wanted)
    }

    /// Begins a collection's history now, if it has not been used yet.
    pub fn track(&self, collection: &str) {
        self.inner.cache.collection(collection);
    }

    /// What the cache holds of a collection.
    pub fn usage(&self, collection: &str) -> Usage {
        self.inner.cache.usage(collection)
    }

    /// The bytes that the histories of all collections take together.
    pub fn history_bytes(&self) -> usize {
        self.inner.cache.budget.used()
    }

    /// The most that [`Self::history_bytes`] may be. It grows with the number of entries.
    pub fn history_budget(&self) -> usize {
        self.inner.cache.budget.limit()
    }

    /// Tells `timer` of each request to the back end from now on. The first timer stays.
    pub fn time_with(&self, timer: impl Fn(Timing) + Send + Sync + 'static) {
        self.inner.timer.get_or_init(|| Box::new(timer));
    }

    /// [`Self::update`], or without `expected` [`Self::create`], if all `guards` hold as well. With any guard, each
    /// refusal is an [`Error::Conflict`].
    pub async fn put(
        &self,
        key: &str,
        expected: Option<Revision>,
        object: C::Object,
        guards: Vec<Guard>,
    ) -> Result<Arc<Entry<C::Object>>, Error> {
        let cache = &self.inner.cache;
        let key: Arc<str> = key.into();
        let value = cache
            .codec
            .seal(&key, &object)
            .map_err(Error::Unavailable)?;
        let in_flight = cache.in_flight.register(key.clone(), value.clone(), object);

        let write = Write {
            key: key.clone(),
            expected: expected.map_or(Expected::Absent, Expected::At),
            value: Some(value.clone()),
            guards,
        };
        let revision = self.write(write).await?;

        match in_flight.finish(revision) {
            Some(entry) => Ok(entry),
            None => {
                let object = cache.codec.decode(&key, value).map_err(Error::Unknown)?;
                Ok(Arc::new(Entry {
                    key,
                    revision,
                    object,
                }))
            }
        }
    }

    async fn write(&self, write: Write) -> Result<Revision, Error> {
        let _hold = skiff_clock::hold();
        let is_guarded = !write.guards.is_empty();
        let is_create = matches!(write.expected, Expected::Absent);
        let operation = match write {
            Write { value: None, .. } => "delete",
            _ if is_create => "create",
            _ => "update",
        };

        let key = write.key.clone();
        match self
            .timed(operation, &key, self.inner.driver.write(write))
            .await?
        {
            Outcome::Written(revision) => match self.catch_up(revision).await {
                Ok(()) => Ok(revision),
                Err(cause) => Err(Error::Unknown(format!("the write was stored, but {cause}"))),
            },
            Outcome::Refused { revision, present } => {
                self.catch_up(revision).await?;
                Err(match (is_guarded, present) {
                    (false, false) => Error::NotFound,
                    (false, true) if is_create => Error::Exists,
                    _ => Error::Conflict,
                })
            }
        }
    }

    async fn timed<T>(
        &self,
        operation: &'static str,
        key: &str,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let start = Instant::now();
        let outcome = request.await;
        if let Some(timer) = self.inner.timer.get() {
            let collection = self.inner.cache.codec.collection(key).unwrap_or_default();
            timer(Timing {
                operation,
                collection,
                took: start.elapsed(),
                failed: outcome.is_err(),
            });
        }
        outcome
    }

    async fn catch_up(&self, revision: Revision) -> Result<(), Error> {
        if self.revision() >= revision {
            return Ok(());
        }
        tokio::time::timeout(CATCH_UP_TIMEOUT, self.wait_for(revision))
            .await
            .map_err(|_| {
                Error::Unavailable(format!(
                    "the cache did not reach revision {revision} in time"
                ))
            })?
    }
}

impl<C: Codec> Clone for Store<C> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
        }
    }
}

impl<O: Send + Sync + 'static> Drop for Inner<O> {
    fn drop(&mut self) {
        self.cache.close();
    }
}
