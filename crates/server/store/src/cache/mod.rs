//! The watch cache: turns a back end's snapshots and changes into collections of decoded entries.

mod budget;
mod collection;
mod entries;
mod history;
mod in_flight;
mod list;
mod load;
mod ordered;
mod paging;
mod progress;
mod throttle;
mod watch;
mod watcher;
mod watcher_index;

use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::RwLock;
use skiff_chance::HashMap;
use tokio::time::Instant;

use self::budget::Budget;
use self::collection::{Collection, Decoded, Update};
use self::in_flight::InFlightWrites;
use self::load::CacheLoad;
use self::progress::Progress;
use crate::codec::SharedCodec;
use crate::driver::{CacheWriter, Load, Record, Writers};
use crate::{Entry, Error, Listing, Page, Revision, Scope, Unreadable, Usage, Within};

pub use self::watch::Watch;

/// Choosing a history looks at all of them, so each choice frees at least this much.
const EVICTION_STEP_BYTES: usize = 512 << 10;

pub(crate) struct Cache<O> {
    pub(crate) codec: SharedCodec<O>,
    pub(crate) progress: Arc<Progress>,
    pub(crate) in_flight: InFlightWrites<O>,
    pub(crate) budget: Arc<Budget>,
    collections: RwLock<Collections<O>>,
}

struct Collections<O> {
    by_name: HashMap<String, Arc<Collection<O>>>,
    /// A collection that is not in the map has been empty since this revision.
    floor: Revision,
}

impl<O: Send + Sync + 'static> Cache<O> {
    pub(crate) fn new(codec: SharedCodec<O>) -> Self {
        let collections = RwLock::new(Collections {
            by_name: HashMap::default(),
            floor: 0,
        });
        Self {
            codec,
            progress: Arc::default(),
            in_flight: InFlightWrites::new(),
            budget: Arc::default(),
            collections,
        }
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<Arc<Entry<O>>>, Unreadable> {
        let Some(collection) = self.collection_of(key) else {
            return Ok(None);
        };
        let state = collection.state.read();
        match state.unreadable.get(key) {
            Some(unreadable) => Err(unreadable.clone()),
            None => Ok(state.entries.get(key).cloned()),
        }
    }

    pub(crate) fn first_unreadable(&self, prefix: &str) -> Option<Unreadable> {
        let collections = match self.codec.collection(prefix) {
            Some(_) => self.collection_of(prefix).into_iter().collect(),
            None => self.all(),
        };
        let within = Within::Prefix(prefix.to_owned());
        let first = |it: &Arc<Collection<O>>| {
            it.state
                .read()
                .first_unreadable(&within, Bound::Included(prefix))
                .cloned()
        };

        collections
            .iter()
            .filter_map(first)
            .min_by(|a, b| a.key.cmp(&b.key))
    }

    pub(crate) fn collection(&self, name: &str) -> Arc<Collection<O>> {
        if let Some(collection) = self.collections.read().by_name.get(name) {
            return collection.clone();
        }

        let mut collections = self.collections.write();
        let floor = collections.floor;
        let new = || {
            Arc::new(Collection::new(
                self.codec.clone(),
                self.progress.clone(),
                self.budget.clone(),
                floor,
            ))
        };

        collections
            .by_name
            .entry(name.to_owned())
            .or_insert_with(new)
            .clone()
    }

    /// Every collection as it was at one revision.
    pub(crate) fn list_everything(&self) -> Result<Listing<O>, Error> {
        list::retry_if_overtaken(|| {
            // In this order: a collection that comes later was empty at the revision.
            let revision = self.progress.revision();
            let collections = self.collections.read();
            if revision < collections.floor {
                return Err(Error::Expired {
                    floor: collections.floor,
                });
            }
            let by_name = collections.by_name.clone();
            drop(collections);

            let mut items = Vec::new();
            for (name, collection) in by_name {
                let page = Page {
                    at: Some(revision),
                    skip_unreadable: true,
                    ..Page::default()
                };
                items.extend(collection.list(&Scope::all(name), page, &|_| true)?.items);
            }
            Ok(Listing {
                items,
                revision,
                more: false,
                remaining: None,
            })
        })
    }

    pub(crate) fn usage(&self, name: &str) -> Usage {
        let collection = self.collections.read().by_name.get(name).cloned();
        collection.map_or_else(Usage::default, |collection| {
            let state = collection.state.read();
            Usage {
                entries: state.entries.len(),
                history_bytes: state.history.footprint(),
            }
        })
    }

    pub(crate) fn tidy(&self, is_wanted: impl Fn(&str) -> bool) -> usize {
        let now = Instant::now();
        self.all()
            .iter()
            .for_each(|collection| collection.tidy(now));

        let names: Vec<_> = self.collections.read().by_name.keys().cloned().collect();
        names
            .iter()
            .filter(|name| !is_wanted(name) && self.forget(name))
            .count()
    }

    pub(crate) fn close(&self) {
        self.progress.close();
        self.all().iter().for_each(|collection| collection.close());
    }

    /// Drops a collection with its history, if it is empty and nobody is using it.
    fn forget(&self, name: &str) -> bool {
        let mut collections = self.collections.write();
        // Every watch, list and change holds its collection, and can only get it from the map.
        let Some(collection) = collections.by_name.get_mut(name).and_then(Arc::get_mut) else {
            return false;
        };
        let state = collection.state.get_mut();
        if !state.is_vacant() {
            return false;
        }

        let newest = state.history.newest_revision();
        collections.floor = collections.floor.max(newest);
        let forgotten = collections.by_name.remove(name);
        drop(collections);
        forgotten.is_some()
    }

    /// Drops changes until the histories fit.
    ///
    /// One that has over half of the budget gives way first, so that a flood cannot take the others' history. After
    /// that it is the one with the most bytes times age, so that what is stale makes room for a burst.
    fn enforce_budget(&self) {
        let collections = self.all();
        let now = Instant::now();
        let half = self.budget.limit() / 2;
        let rank = |collection: &&Arc<Collection<O>>| {
            let history = &collection.state.read().history;
            let bytes = history.footprint();
            let staleness = bytes as u128 * (1 + history.age(now).as_millis());
            (bytes > half, staleness)
        };

        while self.budget.is_exceeded()
            && let Some(collection) = collections.iter().max_by_key(rank)
        {
            let dropped = collection.state.write().history.free(EVICTION_STEP_BYTES);
            if dropped.is_empty() {
                return;
            }
        }
    }

    fn all(&self) -> Vec<Arc<Collection<O>>> {
        self.collections.read().by_name.values().cloned().collect()
    }

    fn collection_of(&self, key: &str) -> Option<Arc<Collection<O>>> {
        self.collections
            .read()
            .by_name
            .get(self.codec.collection(key)?)
            .cloned()
    }

    fn decode(
        &self,
        key: &Arc<str>,
        revision: Revision,
        value: Bytes,
        writers: Writers,
    ) -> Decoded<O> {
        let decoded = match writers {
            Writers::ThisServer => self.codec.restore(key, revision, value),
            Writers::Any => self.codec.decode(key, value),
        };

        match decoded {
            Ok(object) => Ok(Arc::new(Entry {
                key: key.clone(),
                revision,
                object,
            })),
            Err(cause) => {
                tracing::error!(%key, revision, %cause, "a stored value cannot be read");
                Err(Unreadable {
                    key: key.clone(),
                    cause,
                })
            }
        }
    }
}

impl<O: Send + Sync + 'static> CacheWriter for Cache<O> {
    fn header_key(&self) -> &str {
        self.codec.header_key()
    }

    fn open(&self, header: crate::Header) -> Result<(), crate::OpenError> {
        self.codec.open(header).map_err(crate::OpenError::Refused)
    }

    fn load(&self, writers: Writers) -> Box<dyn Load + '_> {
        Box::new(CacheLoad::new(self, writers))
    }

    fn apply(&self, records: Vec<Record>, through: Revision) {
        // Each collection takes its share under one lock, so nobody sees a part of a revision.
        let mut shares: HashMap<&str, Vec<Update<O>>> = HashMap::default();
        for Record {
            key,
            revision,
            value,
        } in &records
        {
            let Some(name) = self.codec.collection(key) else {
                continue;
            };

            let new =
                value
                    .as_ref()
                    .map(|value| match self.in_flight.take(key, value, *revision) {
                        Some(own) => Ok(own),
                        None => self.decode(key, *revision, value.clone(), Writers::Any),
                    });

            shares.entry(name).or_default().push(Update {
                key,
                revision: *revision,
                new,
            });
        }

        let apply = |(name, updates)| {
            let collection = self.collection(name);
            (collection.apply(updates), collection)
        };
        let concerned: Vec<_> = shares.into_iter().map(apply).collect();
        self.progress.move_to(through);
        // Woken only now, a watcher takes the whole batch in one turn.
        for (wakers, collection) in concerned {
            collection.throttle.wake(wakers);
        }

        if self.budget.is_exceeded() {
            self.enforce_budget();
        }
    }
}
