//! The watch cache: turns a back end's snapshots and changes into collections of decoded entries.

mod collection;
mod crowd;
mod entries;
mod history;
mod list;
mod offers;
mod ordered;
mod progress;
mod registry;
mod snapshot;
mod watch;
mod watcher;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use self::collection::{Collection, Update};
use self::offers::Offers;
use self::progress::Progress;
use self::snapshot::Snapshot;
pub use self::watch::Watch;
use crate::driver::{Feed, Load, Record, Writers};
use crate::{Codec, Entry, Error, Listing, Page, Revision, Scope};

type SharedCodec<O> = Arc<dyn Codec<Object = O>>;

pub(crate) struct Cache<O> {
    pub(crate) codec: SharedCodec<O>,
    pub(crate) progress: Arc<Progress>,
    pub(crate) offers: Offers<O>,
    /// The keys whose values cannot be decoded, and why not.
    pub(crate) unreadable: Mutex<BTreeMap<Arc<str>, String>>,
    collections: RwLock<Collections<O>>,
}

struct Collections<O> {
    by_name: HashMap<String, Arc<Collection<O>>>,
    /// The revision of the last snapshot. A collection that is not in the map has been empty since.
    loaded_at: Revision,
}

impl<O: Send + Sync + 'static> Cache<O> {
    pub(crate) fn new(codec: SharedCodec<O>) -> Self {
        let collections = RwLock::new(Collections { by_name: HashMap::default(), loaded_at: 0 });
        Self { codec, progress: Arc::default(), offers: Offers::new(), unreadable: Mutex::default(), collections }
    }

    pub(crate) fn get(&self, key: &str) -> Option<Arc<Entry<O>>> {
        let collection = self.collections.read().by_name.get(self.codec.collection(key)?)?.clone();
        collection.state.read().entries.get(key).cloned()
    }

    pub(crate) fn collection(&self, name: &str) -> Arc<Collection<O>> {
        if let Some(collection) = self.collections.read().by_name.get(name) {
            return collection.clone();
        }
        let mut collections = self.collections.write();
        let floor = collections.loaded_at;
        let new = || Arc::new(Collection::new(self.codec.clone(), self.progress.clone(), floor));
        collections.by_name.entry(name.to_owned()).or_insert_with(new).clone()
    }

    /// Every collection as it was at one revision.
    pub(crate) fn list_everything(&self) -> Result<Listing<O>, Error> {
        list::at_the_present(|| {
            // In this order: a collection that comes later was empty at the revision.
            let revision = self.progress.revision();
            let (collections, mut items) = (self.collections.read().by_name.clone(), Vec::new());
            for (name, collection) in collections {
                let page = Page { at: Some(revision), ..Page::default() };
                items.extend(collection.list(&Scope::all(name), page, &|_| true)?.items);
            }
            Ok(Listing { items, revision, more: false, remaining: None })
        })
    }

    pub(crate) fn close(&self) {
        self.progress.close();
        for collection in self.collections.read().by_name.values() {
            collection.close();
        }
    }

    fn decode(&self, key: &Arc<str>, revision: Revision, value: Bytes, writers: Writers) -> Option<Arc<Entry<O>>> {
        let decoded = match writers {
            Writers::OnlyWe => self.codec.restore(key, value),
            Writers::Anybody => self.codec.decode(key, value),
        };
        match decoded {
            Ok(object) => Some(Arc::new(Entry { key: key.clone(), revision, object })),
            Err(cause) => {
                tracing::error!(%key, revision, %cause, "skipping a stored value that cannot be decoded");
                self.unreadable.lock().insert(key.clone(), cause);
                None
            }
        }
    }
}

impl<O: Send + Sync + 'static> Feed for Cache<O> {
    fn load(&self, writers: Writers) -> Box<dyn Load + '_> {
        self.unreadable.lock().clear();
        Box::new(Snapshot::new(self, writers))
    }

    fn apply(&self, records: Vec<Record>, through: Revision) {
        // Each collection takes its share under one lock, so nobody sees a part of a revision.
        let mut shares: HashMap<&str, Vec<Update<O>>> = HashMap::default();
        for Record { key, revision, value } in &records {
            let Some(name) = self.codec.collection(key) else { continue };
            let new = value.as_ref().and_then(|value| self.offers.take(key, value, *revision)).or_else(|| {
                self.unreadable.lock().remove(key);
                self.decode(key, *revision, value.clone()?, Writers::Anybody)
            });
            shares.entry(name).or_default().push(Update { key, revision: *revision, new });
        }
        let apply = |(name, updates)| {
            let collection = self.collection(name);
            (collection.apply(updates), collection)
        };
        let concerned: Vec<_> = shares.into_iter().map(apply).collect();
        self.progress.move_to(through);
        // Woken only now, a watcher takes the whole batch in one turn.
        concerned.into_iter().for_each(|(wakers, collection)| collection.crowd.wake(wakers));
    }
}
