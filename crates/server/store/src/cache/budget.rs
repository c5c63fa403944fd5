//! The memory that all histories share, and which of them gives way when it is used up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::time::Instant;

use super::collection::Collection;

const LEAST_BYTES: usize = 64 << 20;
/// Paging through a large cluster takes longer, so it may keep more.
const BYTES_AN_ENTRY: usize = 1024;
/// Choosing a history looks at all of them, so each choice frees at least this much.
const STEP_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(crate) struct Budget {
    used: AtomicUsize,
    /// Of all collections.
    entries: AtomicUsize,
}

impl Budget {
    pub(crate) fn limit(&self) -> usize {
        LEAST_BYTES + self.entries.load(Ordering::Relaxed) * BYTES_AN_ENTRY
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub(super) fn is_exceeded(&self) -> bool {
        self.used() > self.limit()
    }

    pub(super) fn charge(&self, bytes: usize) {
        self.used.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(super) fn refund(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }

    pub(super) fn add_entry(&self) {
        self.entries.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn remove_entry(&self) {
        self.entries.fetch_sub(1, Ordering::Relaxed);
    }

    /// Drops changes until the histories fit.
    ///
    /// One that has over half of the budget gives way first, so that a flood cannot take the others' history. After
    /// that it is the one with the most bytes times age, so that what is stale makes room for a burst.
    pub(super) fn enforce<O: Send + Sync + 'static>(&self, collections: &[Arc<Collection<O>>]) {
        let now = Instant::now();
        let half = self.limit() / 2;
        let rank = |collection: &&Arc<Collection<O>>| {
            let history = &collection.state.read().history;
            let bytes = history.footprint();
            (
                bytes > half,
                bytes as u128 * (1 + history.age(now).as_millis()),
            )
        };

        while self.is_exceeded()
            && let Some(collection) = collections.iter().max_by_key(rank)
        {
            let dropped = collection.state.write().history.free(STEP_BYTES);
            if dropped.is_empty() {
                return;
            }
        }
    }
}
