//! A collection's watchers, indexed so that a change visits only those that might want it.

use std::sync::Arc;

use skiff_chance::HashMap;

use super::entries::Entries;
use super::history::Change;
use super::watcher::Watcher;
use crate::{Codec, Scope, WatchEnd, Within};

type Watchers<O> = HashMap<u64, Arc<Watcher<O>>>;

pub(super) struct WatcherIndex<O> {
    by_path: HashMap<String, Watchers<O>>,
    by_term: HashMap<u64, Watchers<O>>,
    serial: u64,
}

/// Where one watcher is indexed: under `term` if it has one, else under `path`.
pub(super) struct IndexKey {
    /// A key, a prefix that ends in a slash, or empty.
    path: String,
    term: Option<u64>,
    serial: u64,
}

impl<O> WatcherIndex<O> {
    pub(super) fn new() -> Self {
        Self {
            by_path: HashMap::default(),
            by_term: HashMap::default(),
            serial: 0,
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Watcher<O>>> {
        self.by_path
            .values()
            .chain(self.by_term.values())
            .flat_map(Watchers::values)
    }

    pub(super) fn remove(&mut self, index_key: &IndexKey) {
        let empties = |watchers: &mut Watchers<O>| {
            watchers.remove(&index_key.serial).is_some() && watchers.is_empty()
        };
        match index_key.term {
            Some(term) if self.by_term.get_mut(&term).is_some_and(empties) => {
                self.by_term.remove(&term)
            }
            None if self.by_path.get_mut(&index_key.path).is_some_and(empties) => {
                self.by_path.remove(&index_key.path)
            }
            _ => None,
        };
    }
}

impl<O: Send + Sync + 'static> WatcherIndex<O> {
    pub(super) fn add(&mut self, watcher: Arc<Watcher<O>>, entries: &Entries<O>) -> IndexKey {
        self.serial += 1;
        let path = match &watcher.scope.within {
            Within::All => "",
            Within::Prefix(prefix) => directories(prefix).last().unwrap_or_default(),
            Within::Key(key) => key,
        };

        let term = self.rarest_term(&watcher.scope, path, entries);
        let index_key = IndexKey {
            path: path.to_owned(),
            term,
            serial: self.serial,
        };

        let watchers = match term {
            Some(term) => self.by_term.entry(term).or_default(),
            None => self.by_path.entry(index_key.path.clone()).or_default(),
        };
        watchers.insert(index_key.serial, watcher);
        index_key
    }

    /// Each watcher that might want `change`, once.
    pub(super) fn concerned<'a>(
        &'a self,
        change: &'a Change<O>,
        codec: &dyn Codec<Object = O>,
    ) -> impl Iterator<Item = &'a Arc<Watcher<O>>> {
        let key: &str = change.key().map_or("", |key| key);
        let paths = directories(key)
            .filter(move |path| path.len() < key.len())
            .chain([key]);
        let terms = change
            .entries()
            .flat_map(|entry| codec.terms(&entry.object));
        let mut terms: Vec<u64> = terms
            .copied()
            .filter(|term| self.by_term.contains_key(term))
            .collect();

        terms.sort_unstable();
        terms.dedup();
        let by_term = terms.into_iter().filter_map(|term| self.by_term.get(&term));
        paths
            .filter_map(|path| self.by_path.get(path))
            .chain(by_term)
            .flat_map(Watchers::values)
    }

    pub(super) fn end_all(&mut self, end: WatchEnd) {
        let all = self.by_path.drain().map(|(_, watchers)| watchers);
        let all = all.chain(self.by_term.drain().map(|(_, watchers)| watchers));
        all.flat_map(Watchers::into_values)
            .for_each(|watcher| watcher.end(end));
    }

    /// The term that is a better place for a watcher than its path, if any. Watchers count along with entries,
    /// since they often come first: thousands that share a label and differ in node must not all go under the label.
    fn rarest_term(&self, scope: &Scope, path: &str, entries: &Entries<O>) -> Option<u64> {
        let population = |term: &u64| {
            entries.count_with(*term) + self.by_term.get(term).map_or(0, Watchers::len)
        };
        let term = scope.terms.iter().copied().min_by_key(population)?;
        let path_population = match &scope.within {
            Within::All => usize::MAX,
            Within::Key(_) => 0,
            prefix => {
                entries.count(prefix, std::ops::Bound::Unbounded)
                    + self.by_path.get(path).map_or(0, Watchers::len)
            }
        };
        (population(&term) < path_population).then_some(term)
    }
}

/// The empty string, then each prefix of `key` that ends in a slash.
fn directories(key: &str) -> impl Iterator<Item = &str> {
    std::iter::once("").chain(
        key.match_indices('/')
            .filter_map(|(slash, _)| key.get(..=slash)),
    )
}
