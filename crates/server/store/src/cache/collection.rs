//! One resource's entries, history, observers and watchers, changed together.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::budget::Budget;
use super::entries::Entries;
use super::history::{Change, History};
use super::paging::Paging;
use super::progress::Progress;
use super::throttle::WakeThrottle;
use super::watcher_index::WatcherIndex;
use crate::codec::SharedCodec;
use crate::{Entry, PageTurn, Revision, Unreadable, WatchEnd, Within};

type Observer<O> = Box<dyn Fn(Option<&Arc<Entry<O>>>, Option<&Arc<Entry<O>>>) + Send + Sync>;

/// Locks are taken in this order: `state`, `watchers`, a watcher's inbox.
pub(crate) struct Collection<O> {
    pub(super) codec: SharedCodec<O>,
    pub(super) progress: Arc<Progress>,
    pub(super) state: RwLock<State<O>>,
    pub(super) watchers: Mutex<WatcherIndex<O>>,
    pub(super) throttle: WakeThrottle,
    paging: Mutex<Paging>,
}

pub(super) struct State<O> {
    pub(super) entries: Entries<O>,
    /// The keys whose values cannot be decoded. Such a key keeps its last readable entry, if it had one, so that
    /// observers go on with that and never take the key for deleted.
    pub(super) unreadable: BTreeMap<Arc<str>, Unreadable>,
    pub(super) history: History<O>,
    observers: Vec<Observer<O>>,
    budget: Arc<Budget>,
}

pub(super) type Decoded<O> = Result<Arc<Entry<O>>, Unreadable>;

pub(super) struct Update<'k, O> {
    pub(super) key: &'k Arc<str>,
    pub(super) revision: Revision,
    /// `None` if the key was deleted.
    pub(super) new: Option<Decoded<O>>,
}

impl<O: Send + Sync + 'static> Collection<O> {
    pub(super) fn new(
        codec: SharedCodec<O>,
        progress: Arc<Progress>,
        budget: Arc<Budget>,
        floor: Revision,
    ) -> Self {
        let state = State {
            entries: Entries::new(codec.clone()),
            unreadable: BTreeMap::new(),
            history: History::new(floor, budget.clone()),
            observers: Vec::new(),
            budget,
        };

        Self {
            codec,
            progress,
            state: RwLock::new(state),
            watchers: Mutex::new(WatcherIndex::new()),
            throttle: WakeThrottle::default(),
            paging: Mutex::default(),
        }
    }

    /// Applies whole revisions, and returns the watchers that should be woken.
    pub(super) fn apply(&self, updates: Vec<Update<'_, O>>) -> Vec<Waker> {
        let applied = Instant::now();
        let mut wakers = Vec::new();
        let mut state = self.state.write();
        let mut watchers = self.watchers.lock();
        let size_before = state.entries.len();

        for Update { key, revision, new } in updates {
            let new = match new.transpose() {
                Ok(new) => new,
                Err(unreadable) => {
                    state.unreadable.insert(key.clone(), unreadable);
                    watchers.end_all(WatchEnd::Unreadable);
                    continue;
                }
            };
            let old = state.set(key, new.as_ref());

            // What the key held meanwhile is unknown, so nothing from before can be served.
            if state.unreadable.remove(key).is_some() {
                state.history.restart(revision);
                watchers.end_all(WatchEnd::Expired);
                continue;
            }
            if old.is_none() && new.is_none() {
                continue;
            }

            let change = self.change(revision, old, new, applied);
            let position = state.history.end();
            for watcher in watchers.concerned(&change, &*self.codec) {
                wakers.extend(watcher.deliver(&change, position, &*self.codec));
            }
            state.history.push(change, size_before);
        }
        wakers
    }

    fn change(
        &self,
        revision: Revision,
        old: Option<Arc<Entry<O>>>,
        new: Option<Arc<Entry<O>>>,
        applied: Instant,
    ) -> Change<O> {
        let size = |entry: &Option<Arc<Entry<O>>>| {
            entry
                .as_ref()
                .map_or(0, |it| self.codec.value(&it.object).len())
        };
        let kept = |old: &Arc<Entry<O>>| {
            size_of::<Entry<O>>() + old.key.len() + self.codec.footprint(&old.object)
        };
        let footprint = size_of::<Change<O>>() + old.as_ref().map_or(0, kept);

        Change {
            revision,
            old_bytes: size(&old),
            new_bytes: size(&new),
            footprint,
            old,
            new,
            applied,
        }
    }

    /// Takes the content of a new snapshot. What happened in between is unknown, so history and watches end.
    pub(super) fn replace(&self, content: Vec<Decoded<O>>, revision: Revision) {
        let mut entries = Vec::with_capacity(content.len());
        let mut unreadable = BTreeMap::new();
        for decoded in content {
            match decoded {
                Ok(entry) => entries.push(entry),
                Err(value) => drop(unreadable.insert(value.key.clone(), value)),
            }
        }
        entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));

        let mut state = self.state.write();
        let is_gone = |key: &Arc<str>| {
            entries
                .binary_search_by(|entry| entry.key.cmp(key))
                .is_err()
                && !unreadable.contains_key(key)
        };

        let gone: Vec<_> = state
            .entries
            .iter()
            .map(|old| old.key.clone())
            .filter(is_gone)
            .collect();

        for key in gone {
            state.set(&key, None);
        }

        for entry in &entries {
            if !state
                .entries
                .get(&entry.key)
                .is_some_and(|old| Arc::ptr_eq(old, entry))
            {
                state.set(&entry.key, Some(entry));
            }
        }

        state.unreadable = unreadable;
        state.history.restart(revision);
        self.watchers.lock().end_all(WatchEnd::Expired);
    }

    /// Drops the history that is too old, or that is large, idle and of use to no present reader.
    pub(super) fn tidy(&self, now: Instant) {
        let mut state = self.state.write();
        let is_unwanted = state.history.is_large_and_idle(now)
            && !self.paging.lock().is_under_way(now)
            && !self
                .watchers
                .lock()
                .all()
                .any(|watcher| watcher.needs(&state.history));

        let dropped = if is_unwanted {
            state.history.free(usize::MAX)
        } else {
            state.history.expire(now)
        };
        state.entries.shrink();

        drop(state);
        drop(dropped);
    }

    pub(crate) fn note_page(&self, turn: PageTurn) {
        self.paging.lock().note(turn, Instant::now());
    }

    pub(crate) fn observe(&self, observer: Observer<O>) {
        let mut state = self.state.write();
        state
            .entries
            .iter()
            .for_each(|entry| observer(None, Some(entry)));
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
        self.progress
            .revision()
            .max(state.history.newest_revision())
    }
}

impl<O: Send + Sync + 'static> State<O> {
    /// The first key of `within`, from `lower` on, whose value cannot be decoded.
    pub(super) fn first_unreadable(
        &self,
        within: &Within,
        lower: Bound<&str>,
    ) -> Option<&Unreadable> {
        let (key, unreadable) = self
            .unreadable
            .range::<str, _>((lower, Bound::Unbounded))
            .next()?;
        within.contains(key).then_some(unreadable)
    }

    /// Whether it has nothing but history.
    pub(super) fn is_vacant(&self) -> bool {
        self.entries.len() == 0 && self.unreadable.is_empty() && self.observers.is_empty()
    }

    fn set(&mut self, key: &Arc<str>, new: Option<&Arc<Entry<O>>>) -> Option<Arc<Entry<O>>> {
        let old = self.entries.set(key, new);
        match (&old, new) {
            (None, None) => return None,
            (None, Some(_)) => self.budget.add_entry(),
            (Some(_), None) => self.budget.remove_entry(),
            (Some(_), Some(_)) => {}
        }
        self.observers
            .iter()
            .for_each(|observer| observer(old.as_ref(), new));
        old
    }
}
