//! Takes a back end's whole content into the cache, decoding it on every core.

use std::num::NonZero;
use std::sync::Arc;

use bytes::Bytes;
use skiff_chance::HashMap;

use super::Cache;
use super::collection::Decoded;
use crate::Revision;
use crate::driver::{Load, Writers};

/// Values are decoded when this much of them has come.
const BATCH_BYTES: usize = 16 << 20;
/// Fewer values are not worth a thread.
const MIN_VALUES_PER_THREAD: usize = 500;

pub(super) struct CacheLoad<'c, O> {
    cache: &'c Cache<O>,
    writers: Writers,
    batch: Vec<(Arc<str>, Revision, Bytes)>,
    batch_bytes: usize,
    entries: HashMap<String, Vec<Decoded<O>>>,
}

impl<'c, O: Send + Sync + 'static> CacheLoad<'c, O> {
    pub(super) fn new(cache: &'c Cache<O>, writers: Writers) -> Self {
        Self {
            cache,
            writers,
            batch: Vec::new(),
            batch_bytes: 0,
            entries: HashMap::default(),
        }
    }

    fn decode_batch(&mut self) {
        let cache = self.cache;
        let writers = self.writers;
        let decode = |(key, revision, value): &(Arc<str>, Revision, Bytes)| {
            // A reload keeps what has not changed, so that it does not hold everything twice.
            let kept =
                cache.get(key).ok().flatten().filter(|old| {
                    old.revision == *revision && cache.codec.value(&old.object) == value
                });
            kept.map_or_else(|| cache.decode(key, *revision, value.clone(), writers), Ok)
        };

        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let mut shares = self
            .batch
            .chunks(self.batch.len().div_ceil(cores).max(MIN_VALUES_PER_THREAD));
        let decoded: Vec<_> = std::thread::scope(|scope| {
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> = shares
                .map(|share| scope.spawn(move || share.iter().map(decode).collect::<Vec<_>>()))
                .collect();
            let others = others.into_iter().flat_map(|it| {
                it.join()
                    .unwrap_or_else(|why| std::panic::resume_unwind(why))
            });
            own.iter().map(decode).chain(others).collect()
        });

        for entry in decoded {
            let key = entry
                .as_ref()
                .map_or_else(|unreadable| &unreadable.key, |entry| &entry.key);
            let name = cache.codec.collection(key).unwrap_or_default();
            match self.entries.get_mut(name) {
                Some(entries) => entries.push(entry),
                None => drop(self.entries.insert(name.to_owned(), vec![entry])),
            }
        }

        self.batch.clear();
        self.batch_bytes = 0;
    }
}

impl<O: Send + Sync + 'static> Load for CacheLoad<'_, O> {
    fn add(&mut self, key: Arc<str>, revision: Revision, value: Bytes) {
        if self.cache.codec.collection(&key).is_some() {
            self.batch_bytes += key.len() + value.len();
            self.batch.push((key, revision, value));
        }
        if self.batch_bytes >= BATCH_BYTES {
            self.decode_batch();
        }
    }

    fn finish(mut self: Box<Self>, revision: Revision) {
        self.decode_batch();
        // While they are held, none can be forgotten for being empty.
        let _filled: Vec<_> = self
            .entries
            .keys()
            .map(|name| self.cache.collection(name))
            .collect();

        let mut collections = self.cache.collections.write();
        collections.floor = revision;
        let by_name = collections.by_name.clone();
        drop(collections);
        for (name, collection) in by_name {
            collection.replace(self.entries.remove(&name).unwrap_or_default(), revision);
        }
        self.cache.progress.move_to(revision);
    }
}
