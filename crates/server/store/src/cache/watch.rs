//! The reading end of a watch.

use std::future::poll_fn;
use std::ops::Bound;
use std::sync::Arc;

use super::collection::Collection;
use super::list::retry_if_overtaken;
use super::watcher::{Filter, Watcher};
use super::watcher_index::IndexKey;
use crate::{Entry, Error, Event, Page, Revision, Scope, Start, WatchEnd};

/// Every change to a scope, once and in order. Dropping it ends the watch.
pub struct Watch<O> {
    collection: Arc<Collection<O>>,
    watcher: Arc<Watcher<O>>,
    index_key: IndexKey,
    state: Vec<Arc<Entry<O>>>,
}

impl<O: Send + Sync + 'static> Watch<O> {
    pub(crate) fn open(
        collection: Arc<Collection<O>>,
        scope: Scope,
        start: Start,
        filter: Filter<O>,
    ) -> Result<Self, Error> {
        let filter = Arc::new(filter);
        match start {
            Start::After(revision) => Self::register(collection, scope, Some(revision), filter),
            Start::Now => Self::register(collection, scope, None, filter),
            Start::WithState => retry_if_overtaken(|| {
                let listing = collection.list(&scope, Page::default(), &**filter)?;
                let mut watch = Self::register(
                    collection.clone(),
                    scope.clone(),
                    Some(listing.revision),
                    filter.clone(),
                )?;
                watch.state = listing.items;
                Ok(watch)
            }),
        }
    }

    /// For [`Start::WithState`], the matching entries at the start revision, in key order.
    pub fn take_state(&mut self) -> Vec<Arc<Entry<O>>> {
        std::mem::take(&mut self.state)
    }

    /// Events begin after this revision.
    pub fn start_revision(&self) -> Revision {
        self.watcher.after
    }

    /// Waits for a batch of events, which is never empty. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Vec<Event<O>>, WatchEnd> {
        loop {
            if let Some(events) = poll_fn(|context| self.watcher.poll(context)).await? {
                return Ok(events);
            }
            self.watcher.catch_up(
                &self.collection.state.read().history,
                &*self.collection.codec,
            );
        }
    }

    /// The newest revision through which every event has been handed out, unless some are pending.
    pub fn bookmark(&mut self) -> Option<Revision> {
        let state = self.collection.state.read();
        self.watcher
            .catch_up(&state.history, &*self.collection.codec);
        self.watcher
            .is_drained()
            .then(|| self.collection.revision(&state).max(self.watcher.after))
    }

    fn register(
        collection: Arc<Collection<O>>,
        scope: Scope,
        after: Option<Revision>,
        filter: Arc<Filter<O>>,
    ) -> Result<Self, Error> {
        let state = collection.state.read();
        if collection.progress.is_closed() {
            return Err(Error::closed());
        }

        if let Some(unreadable) =
            state.first_unreadable(&scope.within, Bound::Included(scope.within.start()))
        {
            return Err(Error::Unreadable(unreadable.clone()));
        }

        let after = after.unwrap_or_else(|| collection.revision(&state));
        let watcher = Arc::new(Watcher::new(
            scope,
            filter,
            after,
            state.history.position_after(after)?,
        ));

        watcher.catch_up(&state.history, &*collection.codec);
        let index_key = collection
            .watchers
            .lock()
            .add(watcher.clone(), &state.entries);
        drop(state);
        Ok(Self {
            collection,
            watcher,
            index_key,
            state: Vec::new(),
        })
    }
}

impl<O> Drop for Watch<O> {
    fn drop(&mut self) {
        self.collection.watchers.lock().remove(&self.index_key);
    }
}
