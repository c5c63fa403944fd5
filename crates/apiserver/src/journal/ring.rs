//! The latest records, packed into pages. With allocations of its own, each old record would hand the allocator blocks
//! that have long left the cache, and the next request would pay for using them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::record::{Record, Step, StoredRecord};

const PAGE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Ring {
    full: VecDeque<Arc<Page>>,
    /// Of the full pages.
    bytes: usize,
    open: Page,
}

#[derive(Clone, Default)]
pub(super) struct Page {
    records: Vec<(u64, Placed)>,
    steps: Vec<Step>,
    text: String,
}

/// A record that says where in the page its steps and its text are.
type Placed = Record<Range<usize>, Range<usize>>;

impl Ring {
    /// The oldest pages make way if the ring would hold over `limit` bytes.
    pub(super) fn push(&mut self, number: u64, record: &Record, limit: usize) {
        self.open.push(number, record);
        if self.open.bytes() >= PAGE_BYTES {
            // The copy has no spare room, and the original is still in the cache.
            self.bytes += self.open.bytes();
            self.full.push_back(Arc::new(self.open.clone()));
            self.open.clear();
        }
        while self.bytes + self.open.bytes() > limit
            && let Some(oldest) = self.full.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }

    pub(super) fn pages(&self) -> impl Iterator<Item = Arc<Page>> {
        self.full
            .iter()
            .cloned()
            .chain([Arc::new(self.open.clone())])
    }
}

impl Page {
    pub(super) fn records(&self) -> impl Iterator<Item = (u64, StoredRecord<'_>)> {
        let kept =
            |it: &Placed| it.with(&self.steps[it.steps.clone()], &self.text[it.text.clone()]);
        self.records
            .iter()
            .map(move |(number, record)| (*number, kept(record)))
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.records) + size_of_val(&*self.steps) + self.text.len()
    }

    fn push(&mut self, number: u64, record: &Record) {
        let step = self.steps.len();
        let byte = self.text.len();
        self.steps.extend_from_slice(&record.steps);
        self.text.push_str(&record.text);
        self.records.push((
            number,
            record.with(step..self.steps.len(), byte..self.text.len()),
        ));
    }

    fn clear(&mut self) {
        self.records.clear();
        self.steps.clear();
        self.text.clear();
    }
}
