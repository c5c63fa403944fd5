//! Keeps a component from deciding on a cache that has not yet seen the component's own writes.
//!
//! Every write returns a resource version, and the watch passes through each of them in order. So two numbers
//! replace a count of creates and deletes per owner. A create whose answer was lost has no known version:
//! it raises a doubt, which only a list started afterwards settles.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::ApiError;

/// After this long the key backs off, and waits again at its next turn.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    listed: bool,
    written: u64,
    seen: u64,
    doubts: u64,
    settled: u64,
}

#[derive(Default)]
pub(crate) struct Expectations {
    marks: Mutex<Marks>,
    /// Unlike tokio's `watch`, it wakes its waiters in order, so that a simulation is repeatable.
    progressed: Notify,
    doubted: Notify,
}

impl Expectations {
    pub(crate) fn wrote(&self, version: &str) {
        let mut marks = self.marks.lock();
        marks.written = marks.written.max(number(version));
    }

    pub(crate) fn saw(&self, version: &str) {
        let mut marks = self.marks.lock();
        let was_behind = marks.seen < marks.written;
        marks.seen = marks.seen.max(number(version));
        drop(marks);

        if was_behind {
            self.progressed.notify_waiters();
        }
    }

    pub(crate) fn doubt(&self) {
        self.marks.lock().doubts += 1;
        self.doubted.notify_one();
    }

    /// Returns once a doubt calls for a fresh list.
    pub(crate) async fn doubted(&self) {
        while matches!(self.marks(), marks if marks.settled == marks.doubts) {
            self.doubted.notified().await;
        }
    }

    pub(crate) fn marks(&self) -> Marks {
        *self.marks.lock()
    }

    /// A list covers all that happened `before` it began, even if the server's versions have been reset.
    pub(crate) fn listed(&self, before: Marks, version: &str) {
        let mut marks = self.marks.lock();
        marks.listed = true;
        marks.settled = before.doubts;
        marks.seen = number(version);
        if marks.written == before.written {
            marks.written = marks.seen;
        }
        drop(marks);

        self.progressed.notify_waiters();
    }

    pub(crate) async fn first_list(&self) {
        self.reach(|marks| marks.listed).await;
    }

    /// Waits for the first list and for every write made so far.
    pub(crate) async fn met(&self) -> Result<(), ApiError> {
        let due = self.marks();
        let met = |marks: &Marks| {
            marks.listed
                && marks.settled >= due.doubts
                && marks.seen >= due.written.min(marks.written)
        };
        if met(&due) {
            return Ok(());
        }
        tokio::time::timeout(TIMEOUT, self.reach(met))
            .await
            .map_err(|_| ApiError::Stale)
    }

    async fn reach(&self, condition: impl Fn(&Marks) -> bool) {
        loop {
            let progressed = self.progressed.notified();
            if condition(&self.marks()) {
                return;
            }
            progressed.await;
        }
    }
}

/// An aggregated API may use versions that are not numbers; nothing is expected of those.
fn number(version: &str) -> u64 {
    version.parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(expectations: &Expectations, version: &str) {
        expectations.listed(expectations.marks(), version);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stale_cache_is_never_trusted() {
        type Step = fn(&Expectations);
        let steps: [(&str, Step, bool); 10] = [
            ("before the first list", |_| {}, false),
            ("listed", |e| list(e, "5"), true),
            ("own write unseen", |e| e.wrote("9"), false),
            ("only an earlier event seen", |e| e.saw("8"), false),
            ("own write seen", |e| e.saw("9"), true),
            ("an answer was lost", |e| e.doubt(), false),
            ("events settle no doubt", |e| e.saw("20"), false),
            ("a list does", |e| list(e, "21"), true),
            ("another write", |e| e.wrote("30"), false),
            ("the server's versions were reset", |e| list(e, "2"), true),
        ];
        let expectations = Expectations::default();
        for (name, step, met) in steps {
            step(&expectations);
            assert_eq!(expectations.met().await.is_ok(), met, "{name}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_does_not_cover_what_happened_after_it_began() {
        for step in [(|e| e.wrote("9")) as fn(&Expectations), |e| e.doubt()] {
            let expectations = Expectations::default();
            let before = expectations.marks();
            step(&expectations);
            expectations.listed(before, "5");
            assert!(expectations.met().await.is_err());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiter_wakes_with_the_event() {
        let expectations = Expectations::default();
        list(&expectations, "5");
        expectations.wrote("9");
        let (met, ()) = tokio::join!(biased; expectations.met(), async { expectations.saw("9") });
        assert!(met.is_ok());
    }
}
