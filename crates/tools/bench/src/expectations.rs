//! Matches writes with the events that every watcher owes for them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use crate::statistics::{Failure, Statistics};

/// Holds a write until all its events have come, or for `timeout` after its answer.
pub(crate) struct Expectations {
    pub(crate) statistics: Statistics,
    open: BTreeMap<u64, Write>,
    /// A deleted object bears the stamp of its last write. This leads from that to the open delete.
    deletions: HashMap<u64, u64>,
    watchers: usize,
    timeout: Duration,
}

struct Write {
    from: Instant,
    deletes: Option<u64>,
    acknowledged: Option<Instant>,
    /// An event can overtake the answer. It is timed only once the write is known to have succeeded.
    arrivals: Vec<Instant>,
    owed_by: Vec<bool>,
    owed: usize,
}

impl Expectations {
    pub(crate) fn new(watchers: usize, timeout: Duration) -> Self {
        Self {
            statistics: Statistics::default(),
            open: BTreeMap::new(),
            deletions: HashMap::new(),
            watchers,
            timeout,
        }
    }

    /// Call before sending. Events are timed from `from`. A delete names the stamp that its object bears.
    pub(crate) fn begin(&mut self, stamp: u64, from: Instant, deletes: Option<u64>) {
        self.deletions.extend(deletes.map(|last| (last, stamp)));
        let owed_by = vec![true; self.watchers];
        let owed = self.watchers;
        self.open.insert(
            stamp,
            Write {
                from,
                deletes,
                acknowledged: None,
                arrivals: Vec::new(),
                owed_by,
                owed,
            },
        );
    }

    pub(crate) fn acknowledge(&mut self, stamp: u64, now: Instant) {
        if let Some(write) = self.open.get_mut(&stamp) {
            write.acknowledged = Some(now);
        }
        self.settle(stamp);
        self.expire(now);
    }

    /// No more events are owed for this write, and none that comes is timed.
    pub(crate) fn close(&mut self, stamp: u64) {
        if let Some(last) = self.open.remove(&stamp).and_then(|write| write.deletes) {
            self.deletions.remove(&last);
        }
    }

    pub(crate) fn deletion_of(&self, last: u64) -> Option<u64> {
        self.deletions.get(&last).copied()
    }

    pub(crate) fn arrive(&mut self, stamp: u64, watcher: usize, now: Instant) {
        let Some(write) = self.open.get_mut(&stamp) else {
            return;
        };

        let in_time = write
            .acknowledged
            .is_none_or(|since| now - since < self.timeout);
        if in_time && write.owed_by.get_mut(watcher).is_some_and(std::mem::take) {
            write.owed -= 1;
            write.arrivals.push(now);
            self.settle(stamp);
        }
    }

    /// Counts overdue events as missed, and tells whether nothing is owed any more.
    pub(crate) fn expire(&mut self, now: Instant) -> bool {
        while let Some((&stamp, oldest)) = self.open.first_key_value()
            && oldest
                .acknowledged
                .is_some_and(|since| now - since >= self.timeout)
        {
            let failure = Failure::new(
                "missed",
                format!("no event within {:?} of a successful write", self.timeout),
            );
            self.statistics.fail(failure, oldest.owed as u64);
            self.close(stamp);
        }
        self.open.is_empty()
    }

    fn settle(&mut self, stamp: u64) {
        let Some(write) = self
            .open
            .get_mut(&stamp)
            .filter(|write| write.acknowledged.is_some())
        else {
            return;
        };

        for arrival in std::mem::take(&mut write.arrivals) {
            self.statistics.succeed(write.from, arrival);
        }
        if write.owed == 0 {
            self.close(stamp);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_watcher_owes_one_event_for_each_successful_write() {
        // One write, two watchers and a timeout of 5 ms. A step a millisecond: a watcher's event, the answer, or nothing.
        for (name, history, successes, slowest, errors) in [
            ("both come", "+01", 2, Some(3), "0"),
            ("they overtake the answer", "01..+", 2, Some(2), "0"),
            ("one is missed", "+0", 1, Some(2), "missed: 1"),
            (
                "a repeat makes up for nothing",
                "+00",
                1,
                Some(2),
                "missed: 1",
            ),
            ("a late one is missed", "+0....1", 1, Some(2), "missed: 1"),
            ("none comes", "+", 0, None, "missed: 2"),
            ("the write failed", "0-1", 0, None, "0"),
        ] {
            let start = Instant::now();
            let mut expectations = Expectations::new(2, Duration::from_millis(5));
            expectations.begin(7, start, None);
            for (step, now) in history
                .chars()
                .zip((1..).map(|n| start + Duration::from_millis(n)))
            {
                match step {
                    '+' => expectations.acknowledge(7, now),
                    '-' => expectations.close(7),
                    '0' | '1' => expectations.arrive(7, usize::from(step == '1'), now),
                    _ => {}
                }
            }
            assert!(
                expectations.expire(start + Duration::from_secs(1)),
                "{name}"
            );
            let figures = expectations
                .statistics
                .figures(start, Duration::from_secs(1));
            let found = (
                figures.successes,
                figures.latency_ms.map(|latency| latency.max as u64),
                figures.errors_by_code(),
            );
            assert_eq!(found, (successes, slowest, errors.into()), "{name}");
        }
    }
}
