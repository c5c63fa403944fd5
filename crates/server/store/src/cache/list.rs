//! Lists one snapshot a chunk at a time, so that a long list does not hold up writes.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::RwLockReadGuard;

use super::collection::{Collection, State};
use super::entries::is_below;
use super::history::Position;
use crate::codec::has_terms;
use crate::{Entry, Error, Listing, Page, Revision, Scope, Unreadable};

/// The most entries that are copied under one hold of the lock.
const CHUNK: usize = 1024;
const ATTEMPTS: usize = 4;

impl<O: Send + Sync + 'static> Collection<O> {
    pub(crate) fn list(
        &self,
        scope: &Scope,
        page: Page<'_>,
        filter: &dyn Fn(&Entry<O>) -> bool,
    ) -> Result<Listing<O>, Error> {
        let attempt = || self.list_once(scope, page, filter);
        if page.at.is_some() {
            attempt()
        } else {
            retry_if_overtaken(attempt)
        }
    }

    fn list_once(
        &self,
        scope: &Scope,
        page: Page<'_>,
        filter: &dyn Fn(&Entry<O>) -> bool,
    ) -> Result<Listing<O>, Error> {
        let first = Bound::Included(scope.within.start().max(page.from.unwrap_or_default()));
        let mut past = PastView::open(self, scope, first, page.at)?;
        let limit = page.limit.unwrap_or(usize::MAX);
        let mut listing = Listing {
            items: Vec::new(),
            revision: past.revision,
            more: false,
            remaining: None,
        };

        let mut passed: Option<Arc<str>> = None;
        loop {
            // One entry past the limit tells whether there is more.
            let size = if passed.is_none() {
                limit.min(CHUNK - 1) + 1
            } else {
                CHUNK
            };

            let (chunk, through) =
                past.chunk(passed.as_deref().map_or(first, Bound::Excluded), size)?;
            let mut wanted = chunk
                .into_iter()
                .filter(|entry| has_terms(&*self.codec, entry, scope) && filter(entry));
            listing
                .items
                .extend(wanted.by_ref().take(limit - listing.items.len()));
            listing.more = wanted.next().is_some();

            passed = through;
            if listing.more || passed.is_none() {
                break;
            }
        }

        if let Some(unreadable) = past.unreadable.take() {
            self.handle_unreadable(&mut listing, unreadable, page)?;
        }

        if listing.more && page.count_remaining {
            let lower = listing
                .items
                .last()
                .map_or(first, |last| Bound::Excluded(&*last.key));
            listing.remaining = Some(past.count(lower)?);
        }
        Ok(listing)
    }

    /// `unreadable` is the first value in the listing's range that cannot be decoded.
    fn handle_unreadable(
        &self,
        listing: &mut Listing<O>,
        unreadable: Unreadable,
        page: Page<'_>,
    ) -> Result<(), Error> {
        if page.skip_unreadable {
            let state = self.state.read();
            listing
                .items
                .retain(|entry| !state.unreadable.contains_key(&entry.key));
            return Ok(());
        }

        // Whether it would pass the filter is unknown, so only a page that ends before it is whole.
        let ends_before = listing.more
            && listing
                .items
                .last()
                .is_some_and(|last| last.key < unreadable.key);

        if ends_before {
            Ok(())
        } else {
            Err(Error::Unreadable(unreadable))
        }
    }
}

/// Repeats a read of the present if a reload or a flood of writes overtakes it.
pub(super) fn retry_if_overtaken<T>(
    mut read: impl FnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    (0..ATTEMPTS)
        .map(|_| read())
        .find(|result| !matches!(result, Err(Error::Expired { .. })))
        .unwrap_or_else(|| {
            Err(Error::Unavailable(
                "the collection changes faster than it can be read".to_owned(),
            ))
        })
}

/// A scope as it was at one revision: the present, with the later changes undone.
struct PastView<'a, O> {
    collection: &'a Collection<O>,
    scope: &'a Scope,
    first: Bound<&'a str>,
    revision: Revision,
    /// What each key that has changed since held at `revision`.
    undone: BTreeMap<Arc<str>, Option<Arc<Entry<O>>>>,
    /// The first change that `undone` does not know.
    position: Position,
    /// The first value from `first` on that cannot be decoded.
    unreadable: Option<Unreadable>,
}

/// Entries in key order, and the last key that they cover unless they reach the end.
type Chunk<O> = (Vec<Arc<Entry<O>>>, Option<Arc<str>>);

impl<'a, O: Send + Sync + 'static> PastView<'a, O> {
    fn open(
        collection: &'a Collection<O>,
        scope: &'a Scope,
        first: Bound<&'a str>,
        at: Option<Revision>,
    ) -> Result<Self, Error> {
        let state = collection.state.read();
        let newest = collection.revision(&state);
        let revision = at.unwrap_or(newest);
        if revision > newest {
            return Err(Error::Unavailable(format!(
                "revision {revision} is ahead of the cache, which is at {newest}"
            )));
        }

        let position = state.history.position_after(revision)?;
        let unreadable = state.first_unreadable(&scope.within, first).cloned();
        Ok(Self {
            collection,
            scope,
            first,
            revision,
            undone: BTreeMap::new(),
            position,
            unreadable,
        })
    }

    fn chunk(&mut self, lower: Bound<&str>, size: usize) -> Result<Chunk<O>, Error> {
        let mut entries = self.lock()?.entries.candidates(self.scope, lower, size);
        let through = entries.get(size - 1).map(|last| last.key.clone());
        if !self.undone.is_empty() {
            entries.retain(|entry| entry.revision <= self.revision);
            let range = (
                lower,
                through.as_deref().map_or(Bound::Unbounded, Bound::Included),
            );
            entries.extend(
                self.undone
                    .range::<str, _>(range)
                    .filter_map(|(_, old)| old.clone()),
            );
            entries.sort_by(|a, b| a.key.cmp(&b.key));
        }
        Ok((entries, through))
    }

    fn count(&mut self, lower: Bound<&str>) -> Result<usize, Error> {
        let state = self.lock()?;
        let mut count = state.entries.count(&self.scope.within, lower);
        for (key, old) in self.undone.range::<str, _>((lower, Bound::Unbounded)) {
            count =
                count + usize::from(old.is_some()) - usize::from(state.entries.get(key).is_some());
        }
        Ok(count)
    }

    /// Locks the collection, and undoes what has changed since the last time.
    fn lock(&mut self) -> Result<RwLockReadGuard<'a, State<O>>, Error> {
        let state = self.collection.state.read();
        for change in state.history.since(self.position)? {
            if let Some(key) = change
                .key()
                .filter(|key| self.scope.within.contains(key) && !is_below(key, self.first))
            {
                self.undone
                    .entry(key.clone())
                    .or_insert_with(|| change.old.clone());
            }
        }

        self.position = state.history.end();
        Ok(state)
    }
}
