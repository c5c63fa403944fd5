//! One resource's entries, history, observers and watchers, changed together.

use std::sync::Arc;
use std::task::Waker;

use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::SharedCodec;
use super::crowd::Crowd;
use super::entries::Entries;
use super::history::{Change, History};
use super::progress::Progress;
use super::registry::Registry;
use crate::{Entry, Revision, WatchEnd};

type Observer<O> = Box<dyn Fn(Option<&Arc<Entry<O>>>, Option<&Arc<Entry<O>>>) + Send + Sync>;

/// Locks are taken in this order: `state`, `watchers`, a watcher's inbox.
pub(crate) struct Collection<O> {
    pub(super) codec: SharedCodec<O>,
    pub(super) progress: Arc<Progress>,
    pub(super) state: RwLock<State<O>>,
    pub(super) watchers: Mutex<Registry<O>>,
    pub(super) crowd: Crowd,
}

pub(super) struct State<O> {
    pub(super) entries: Entries<O>,
    pub(super) history: History<O>,
    observers: Vec<Observer<O>>,
}

pub(super) struct Update<'k, O> {
    pub(super) key: &'k Arc<str>,
    pub(super) revision: Revision,
    /// `None` if the key was deleted or cannot be decoded.
    pub(super) new: Option<Arc<Entry<O>>>,
}

impl<O: Send + Sync + 'static> Collection<O> {
    pub(super) fn new(codec: SharedCodec<O>, progress: Arc<Progress>, floor: Revision) -> Self {
        let state = State { entries: Entries::new(codec.clone()), history: History::new(floor), observers: Vec::new() };
        Self {
            codec,
            progress,
            state: RwLock::new(state),
            watchers: Mutex::new(Registry::new()),
            crowd: Crowd::default(),
        }
    }

    /// Applies whole revisions, and returns the watchers that should be woken.
    pub(super) fn apply(&self, updates: Vec<Update<'_, O>>) -> Vec<Waker> {
        let (applied, mut wakers) = (Instant::now(), Vec::new());
        let size = |entry: &Option<Arc<Entry<O>>>| entry.as_ref().map_or(0, |it| self.codec.value(&it.object).len());
        let mut state = self.state.write();
        let (watchers, size_before) = (self.watchers.lock(), state.entries.len());
        for Update { key, revision, new } in updates {
            let old = state.set(key, new.as_ref());
            if old.is_none() && new.is_none() {
                continue;
            }
            let change = Change { revision, old_bytes: size(&old), new_bytes: size(&new), old, new, applied };
            let position = state.history.end();
            for watcher in watchers.concerned(&change, &*self.codec) {
                wakers.extend(watcher.offer(&change, position, &*self.codec));
            }
            state.history.push(change, size_before);
        }
        wakers
    }

    /// Takes the entries of a new snapshot. What happened in between is unknown, so history and watches end.
    pub(super) fn replace(&self, mut entries: Vec<Arc<Entry<O>>>, revision: Revision) {
        entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let mut state = self.state.write();
        let is_gone = |key: &Arc<str>| entries.binary_search_by(|entry| entry.key.cmp(key)).is_err();
        let gone: Vec<_> = state.entries.iter().map(|old| old.key.clone()).filter(is_gone).collect();
        for key in gone {
            state.set(&key, None);
        }
        for entry in &entries {
            if !state.entries.get(&entry.key).is_some_and(|old| Arc::ptr_eq(old, entry)) {
                state.set(&entry.key, Some(entry));
            }
        }
        state.history.restart(revision);
        self.watchers.lock().end_all(WatchEnd::Expired);
    }

    pub(crate) fn observe(&self, observer: Observer<O>) {
        let mut state = self.state.write();
        state.entries.iter().for_each(|entry| observer(None, Some(entry)));
        state.observers.push(observer);
    }

    pub(super) fn close(&self) {
        let mut state = self.state.write();
        self.watchers.lock().end_all(WatchEnd::Closed);
        let observers = std::mem::take(&mut state.observers);
        // An observer may own things whose destructors use the store.
        drop(state);
        drop(observers);
    }

    /// The revision that `state` shows. It is ahead of the cache's while other collections take their share.
    pub(super) fn revision(&self, state: &State<O>) -> Revision {
        self.progress.revision().max(state.history.newest_revision())
    }
}

impl<O: Send + Sync + 'static> State<O> {
    fn set(&mut self, key: &Arc<str>, new: Option<&Arc<Entry<O>>>) -> Option<Arc<Entry<O>>> {
        let old = self.entries.set(key, new);
        if old.is_some() || new.is_some() {
            self.observers.iter().for_each(|observer| observer(old.as_ref(), new));
        }
        old
    }
}
