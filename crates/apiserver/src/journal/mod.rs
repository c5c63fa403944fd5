//! The journal behind `skiff trace`: the latest writes, step by step, in a bounded amount of memory.
//!
//! It holds names, field paths and times. It holds no value of a field and no message, since messages quote values.

mod pending;
mod record;
mod ring;
mod route;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use skiff_meta::Status;
use skiff_meta::time::Timestamp;

use self::record::{Record, StoredRecord};
use self::ring::{Page, Ring};
use crate::web::Request;

pub(crate) use self::pending::PendingRecord;
pub(crate) use self::record::{Callee, Stage};
pub(crate) use self::route::JournalRoute;

/// The oldest records make way beyond this.
const MAX_BYTES: usize = 8 << 20;
/// Requests without credentials have this much to themselves, so that they cannot push the others out.
const MAX_ANONYMOUS_BYTES: usize = 128 << 10;

pub(crate) struct Journal {
    /// One moment by both clocks. Records go by the monotonic one.
    opened: (Instant, Timestamp),
    rings: Mutex<Rings>,
}

#[derive(Default)]
struct Rings {
    known: Ring,
    anonymous: Ring,
    count: u64,
}

impl Journal {
    pub(crate) fn new() -> Self {
        Self {
            opened: (Instant::now(), skiff_clock::real_now()),
            rings: Mutex::default(),
        }
    }

    /// Takes in a request that has been answered with `code`.
    pub(crate) fn add(
        &self,
        pending: PendingRecord,
        request: &Request,
        code: u16,
        failure: Option<&Status>,
    ) {
        if let Some(record) = pending.finish(request, code, failure) {
            self.keep(&record);
        }
    }

    fn keep(&self, record: &Record) {
        let rings = &mut *self.rings.lock();
        rings.count += 1;
        match record.is_anonymous() {
            true => rings
                .anonymous
                .push(rings.count, record, MAX_ANONYMOUS_BYTES),
            false => rings.known.push(rings.count, record, MAX_BYTES),
        }
    }

    fn pages(&self) -> Vec<Arc<Page>> {
        let rings = self.rings.lock();
        rings.known.pages().chain(rings.anonymous.pages()).collect()
    }

    /// In microseconds since 1970.
    fn time(&self, instant: Instant) -> i64 {
        self.opened.1.as_microsecond()
            + instant.saturating_duration_since(self.opened.0).as_micros() as i64
    }
}

/// Every record with its number, in the order in which the requests began.
fn in_order(pages: &[Arc<Page>]) -> Vec<(u64, StoredRecord<'_>)> {
    let mut all: Vec<_> = pages.iter().flat_map(|page| page.records()).collect();
    all.sort_by_key(|(_, record)| record.start);
    all
}

#[cfg(test)]
mod tests {
    use super::record::TextField;
    use super::*;

    #[test]
    fn the_oldest_records_make_way_and_strangers_push_out_only_their_own() {
        let journal = Journal::new();
        for user in ["alice", ""] {
            for _ in 0..40_000 {
                let mut record = Record::new("create", Instant::now());
                record.set(TextField::User, user);
                record.set(TextField::Name, &"n".repeat(10_000));
                journal.keep(&record);
            }
        }

        let pages = journal.pages();
        let records = in_order(&pages);
        let bytes = pages.iter().map(|page| page.bytes()).sum::<usize>();
        assert!(
            (MAX_BYTES..=MAX_BYTES + MAX_ANONYMOUS_BYTES).contains(&bytes),
            "{bytes}"
        );
        let has = |wanted| records.iter().any(|(number, _)| *number == wanted);
        assert_eq!(
            [1, 40_000, 40_001, 80_000].map(has),
            [false, true, false, true]
        );

        let is_whole = |(number, it): &(u64, StoredRecord)| {
            it.is_anonymous() == (*number > 40_000) && it.get(TextField::Name) == "n".repeat(320)
        };
        assert!(records.iter().all(is_whole));
    }
}
