//! The memory that all histories share.

use std::sync::atomic::{AtomicUsize, Ordering};

const BASE_BYTES: usize = 64 << 20;
/// Paging through a large cluster takes longer, so it may keep more.
const BYTES_PER_ENTRY: usize = 1024;

#[derive(Default)]
pub(crate) struct Budget {
    used: AtomicUsize,
    /// Of all collections.
    entries: AtomicUsize,
}

impl Budget {
    pub(crate) fn limit(&self) -> usize {
        BASE_BYTES + self.entries.load(Ordering::Relaxed) * BYTES_PER_ENTRY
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
}
