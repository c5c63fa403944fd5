//! A collection's recent changes, which serve resumed watches and past snapshots.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::{Entry, Error, Revision};

const MOST_CHANGES: usize = 16_384;
/// Counts replaced values only: the others are in the cache anyway.
const MOST_BYTES: usize = 32 << 20;
/// Paging through a large collection takes longer, so it may keep more.
const BYTES_AN_ENTRY: usize = 1024;
/// Older changes go when a new one comes, except for the last [`KEPT_AT_ANY_AGE`].
const LONGEST_AGE: Duration = Duration::from_secs(300);
const KEPT_AT_ANY_AGE: usize = 1024;

/// Counts a collection's changes. A revision cannot, because it may hold several.
pub(super) type Position = u64;

/// At least one of `old` and `new` is set.
pub(super) struct Change<O> {
    pub(super) revision: Revision,
    pub(super) old: Option<Arc<Entry<O>>>,
    pub(super) new: Option<Arc<Entry<O>>>,
    pub(super) old_bytes: usize,
    pub(super) new_bytes: usize,
    pub(super) applied: Instant,
}

impl<O> Change<O> {
    pub(super) fn entries(&self) -> impl Iterator<Item = &Arc<Entry<O>>> {
        self.old.iter().chain(&self.new)
    }

    pub(super) fn key(&self) -> Option<&Arc<str>> {
        self.entries().next().map(|entry| &entry.key)
    }
}

pub(super) struct History<O> {
    changes: VecDeque<Change<O>>,
    first: Position,
    /// Every change after this revision is here.
    floor: Revision,
    bytes: usize,
}

impl<O> History<O> {
    pub(super) fn new(floor: Revision) -> Self {
        Self { changes: VecDeque::new(), first: 0, floor, bytes: 0 }
    }

    /// `entries` is the size of the collection.
    pub(super) fn push(&mut self, change: Change<O>, entries: usize) {
        let (now, most_bytes) = (change.applied, MOST_BYTES.max(entries * BYTES_AN_ENTRY));
        self.bytes += change.old_bytes;
        while let Some(oldest) = self.changes.front() {
            let stale = self.changes.len() >= KEPT_AT_ANY_AGE && now - oldest.applied > LONGEST_AGE;
            if !stale && self.changes.len() < MOST_CHANGES && self.bytes <= most_bytes {
                break;
            }
            self.floor = oldest.revision;
            self.bytes -= oldest.old_bytes;
            self.first += 1;
            self.changes.pop_front();
        }
        self.changes.push_back(change);
    }

    /// Forgets everything, and makes every earlier position invalid.
    pub(super) fn restart(&mut self, floor: Revision) {
        *self = Self { first: self.end() + 1, ..Self::new(floor) };
    }

    /// The position of the next change.
    pub(super) fn end(&self) -> Position {
        self.first + self.changes.len() as Position
    }

    pub(super) fn newest_revision(&self) -> Revision {
        self.changes.back().map_or(self.floor, |change| change.revision)
    }

    /// The position of the first change after `revision`.
    pub(super) fn position_after(&self, revision: Revision) -> Result<Position, Error> {
        if revision < self.floor {
            return Err(Error::Expired { floor: self.floor });
        }
        Ok(self.first + self.changes.partition_point(|change| change.revision <= revision) as Position)
    }

    /// The changes from `position` on, which this history must have handed out.
    pub(super) fn since(&self, position: Position) -> Result<impl Iterator<Item = &Change<O>>, Error> {
        let offset = position.checked_sub(self.first).ok_or(Error::Expired { floor: self.floor })?;
        Ok(self.changes.range(offset as usize..))
    }
}
