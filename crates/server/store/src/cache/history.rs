//! A collection's recent changes, which serve resumed watches and past snapshots.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::budget::Budget;
use crate::{Entry, Error, Revision};

const MAX_CHANGES: usize = 16_384;
/// Counts replaced values only: the others are in the cache anyway.
const MAX_BYTES: usize = 32 << 20;
/// Paging through a large collection takes longer, so it may keep more.
const BYTES_PER_ENTRY: usize = 1024;
pub(super) const MAX_AGE: Duration = Duration::from_secs(300);
/// A history is idle after this long without a change. Unless it is small, it then goes early.
const IDLE_AFTER: Duration = Duration::from_secs(20);
const SMALL_BYTES: usize = 4 << 20;
/// The last changes stay at any age, as in Kubernetes' watch cache, so that a watch of a quiet resource can resume.
const TAIL_CHANGES: usize = 100;
const TAIL_BYTES: usize = 128 << 10;

/// Counts a collection's changes. A revision cannot, because it may hold several.
pub(super) type Position = u64;

/// At least one of `old` and `new` is set.
pub(super) struct Change<O> {
    pub(super) revision: Revision,
    pub(super) old: Option<Arc<Entry<O>>>,
    pub(super) new: Option<Arc<Entry<O>>>,
    pub(super) old_bytes: usize,
    pub(super) new_bytes: usize,
    /// The memory that only this change keeps in use.
    pub(super) footprint: usize,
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
    /// The sums of the changes' `old_bytes` and `footprint`.
    bytes: usize,
    footprint: usize,
    budget: Arc<Budget>,
}

impl<O> History<O> {
    pub(super) fn new(floor: Revision, budget: Arc<Budget>) -> Self {
        Self {
            changes: VecDeque::new(),
            first: 0,
            floor,
            bytes: 0,
            footprint: 0,
            budget,
        }
    }

    /// `entries` is the size of the collection.
    pub(super) fn push(&mut self, change: Change<O>, entries: usize) {
        let max_bytes = MAX_BYTES.max(entries * BYTES_PER_ENTRY);
        self.bytes += change.old_bytes;
        self.footprint += change.footprint;
        self.budget.charge(change.footprint);

        while (self.changes.len() >= MAX_CHANGES || self.bytes > max_bytes) && self.pop().is_some()
        {
        }
        self.changes.push_back(change);
    }

    /// Takes out the oldest changes, at least `bytes` of them if there are as many.
    pub(super) fn free(&mut self, bytes: usize) -> Vec<Change<O>> {
        let wanted = self.footprint.saturating_sub(bytes);
        self.take_while(|history| history.footprint > wanted)
    }

    /// Takes out the changes that are too old.
    pub(super) fn expire(&mut self, now: Instant) -> Vec<Change<O>> {
        self.take_while(|history| history.exceeds_tail() && history.age(now) > MAX_AGE)
    }

    pub(super) fn is_large_and_idle(&self, now: Instant) -> bool {
        self.footprint > SMALL_BYTES
            && self
                .changes
                .back()
                .is_some_and(|newest| now - newest.applied > IDLE_AFTER)
    }

    /// Forgets everything, and makes every earlier position invalid.
    pub(super) fn restart(&mut self, floor: Revision) {
        let first = self.end() + 1;
        *self = Self::new(floor, self.budget.clone());
        self.first = first;
    }

    pub(super) fn footprint(&self) -> usize {
        self.footprint
    }

    /// That of the oldest change.
    pub(super) fn age(&self, now: Instant) -> Duration {
        self.changes
            .front()
            .map_or(Duration::ZERO, |oldest| now - oldest.applied)
    }

    /// The position of the next change.
    pub(super) fn end(&self) -> Position {
        self.first + self.changes.len() as Position
    }

    pub(super) fn newest_revision(&self) -> Revision {
        self.changes
            .back()
            .map_or(self.floor, |change| change.revision)
    }

    /// The position of the first change after `revision`.
    pub(super) fn position_after(&self, revision: Revision) -> Result<Position, Error> {
        if revision < self.floor {
            return Err(Error::Expired { floor: self.floor });
        }
        Ok(self.first
            + self
                .changes
                .partition_point(|change| change.revision <= revision) as Position)
    }

    /// The changes from `position` on, which this history must have handed out.
    pub(super) fn since(
        &self,
        position: Position,
    ) -> Result<impl Iterator<Item = &Change<O>>, Error> {
        let offset = position
            .checked_sub(self.first)
            .ok_or(Error::Expired { floor: self.floor })?;
        Ok(self.changes.range(offset as usize..))
    }

    fn exceeds_tail(&self) -> bool {
        self.changes.len() > TAIL_CHANGES || self.footprint > TAIL_BYTES
    }

    /// The caller drops the changes, once it has released the collection's lock.
    fn take_while(&mut self, goes_on: impl Fn(&Self) -> bool) -> Vec<Change<O>> {
        let taken = std::iter::from_fn(|| goes_on(self).then(|| self.pop())?).collect();
        if self.changes.len() < self.changes.capacity() / 4 {
            self.changes.shrink_to_fit();
        }
        taken
    }

    fn pop(&mut self) -> Option<Change<O>> {
        let oldest = self.changes.pop_front()?;
        self.floor = oldest.revision;
        self.first += 1;
        self.bytes -= oldest.old_bytes;
        self.footprint -= oldest.footprint;
        self.budget.refund(oldest.footprint);
        Some(oldest)
    }
}

impl<O> Drop for History<O> {
    fn drop(&mut self) {
        self.budget.refund(self.footprint);
    }
}
