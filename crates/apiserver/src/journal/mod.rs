//! The journal behind `skiff trace`: the latest writes, step by step, in a bounded amount of memory.
//!
//! It holds names, field paths and times. It holds no value of a field and no message, since messages quote values.

mod draft;
mod observer;
mod query;
mod record;
mod ring;

use std::sync::Arc;
use std::time::Instant;

use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use skiff_meta::Status;
use skiff_meta::time::Timestamp;

pub(crate) use self::draft::Draft;
pub(crate) use self::observer::Admission;
pub(crate) use self::query::{PATH, serve};
use self::record::{Kept, Record};
use self::ring::{Page, Ring};
use crate::web::Head;
use crate::web::reply::Response;

/// The oldest records make way beyond this.
const MOST_BYTES: usize = 8 << 20;
/// Requests without credentials have this much to themselves, so that they cannot push the others out.
const MOST_BYTES_OF_STRANGERS: usize = 128 << 10;
/// On the answer to a binding, it tells a scheduler that its remarks are kept.
const ANNOUNCEMENT: HeaderName = HeaderName::from_static("skiff-journal");

pub(crate) struct Journal {
    /// One moment by both clocks. Records go by the monotonic one.
    opened: (Instant, Timestamp),
    rings: Mutex<Rings>,
}

#[derive(Default)]
struct Rings {
    known: Ring,
    strangers: Ring,
    count: u64,
}

impl Journal {
    pub(crate) fn new() -> Self {
        Self {
            opened: (Instant::now(), Timestamp::now()),
            rings: Mutex::default(),
        }
    }

    /// Takes in a request that has been answered.
    pub(crate) fn close(
        &self,
        draft: Option<Mutex<Draft>>,
        head: &Head,
        response: &mut Response,
        failure: Option<&Status>,
    ) {
        if head.path.ends_with("/binding") {
            response
                .headers_mut()
                .insert(ANNOUNCEMENT, HeaderValue::from_static("on"));
        }
        if let Some(record) = draft.and_then(|draft| {
            draft
                .into_inner()
                .finish(head, response.status().as_u16(), failure)
        }) {
            self.keep(&record);
        }
    }

    fn keep(&self, record: &Record) {
        let rings = &mut *self.rings.lock();
        rings.count += 1;
        match record.is_of_stranger() {
            true => rings
                .strangers
                .push(rings.count, record, MOST_BYTES_OF_STRANGERS),
            false => rings.known.push(rings.count, record, MOST_BYTES),
        }
    }

    fn pages(&self) -> Vec<Arc<Page>> {
        let rings = self.rings.lock();
        rings.known.pages().chain(rings.strangers.pages()).collect()
    }

    /// In microseconds since 1970.
    fn time(&self, instant: Instant) -> i64 {
        self.opened.1.as_microsecond()
            + instant.saturating_duration_since(self.opened.0).as_micros() as i64
    }
}

/// Every record with its number, in the order in which the requests began.
fn in_order(pages: &[Arc<Page>]) -> Vec<(u64, Kept<'_>)> {
    let mut all: Vec<_> = pages.iter().flat_map(|page| page.records()).collect();
    all.sort_by_key(|(_, record)| record.start);
    all
}

#[cfg(test)]
mod tests {
    use super::record::Word;
    use super::*;

    #[test]
    fn the_oldest_records_make_way_and_strangers_push_out_only_their_own() {
        let journal = Journal::new();
        for user in ["alice", ""] {
            for _ in 0..40_000 {
                let mut record = Record::new("create", Instant::now());
                record.set(Word::User, user);
                record.set(Word::Name, &"n".repeat(10_000));
                journal.keep(&record);
            }
        }
        let pages = journal.pages();
        let records = in_order(&pages);
        let bytes = pages.iter().map(|page| page.bytes()).sum::<usize>();
        assert!(
            (MOST_BYTES..=MOST_BYTES + MOST_BYTES_OF_STRANGERS).contains(&bytes),
            "{bytes}"
        );
        let has = |wanted| records.iter().any(|(number, _)| *number == wanted);
        assert_eq!(
            [1, 40_000, 40_001, 80_000].map(has),
            [false, true, false, true]
        );
        let is_whole = |(number, it): &(u64, Kept)| {
            it.is_of_stranger() == (*number > 40_000) && it.word(Word::Name) == "n".repeat(320)
        };
        assert!(records.iter().all(is_whole));
    }
}
