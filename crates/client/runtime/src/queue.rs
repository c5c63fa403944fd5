//! The work queue, and the one loop that every controller runs on.
//!
//! A key is queued at most once, has at most one timer and is never worked on twice at a time,
//! so the queue is bounded by the number of objects.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use skiff_chance::HashMap;
use skiff_clock::Instant;
use skiff_metrics::Metrics;
use tokio::sync::Notify;

use crate::metrics::QueueMetrics;
use crate::{ApiError, Backoff, Key};

/// Races at start-up fail a few times; only a failure that lasts is logged.
const QUIET_FAILURES: u32 = 7;
/// Below this many keys, spare room is not worth giving back.
const KEPT_ROOM: usize = 256;
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 86_400);

/// When a reconciled key is due again. A change brings it back sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Only when something changes.
    OnChange,
    /// After this long.
    After(Duration),
}

impl From<Option<Duration>> for Next {
    fn from(delay: Option<Duration>) -> Self {
        delay.map_or(Self::OnChange, Self::After)
    }
}

/// Keys that need attention. Clones share the queue.
#[derive(Clone)]
pub struct Queue<K = Key> {
    state: Arc<Mutex<State<K>>>,
    changed: Arc<Notify>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State {
            entries: HashMap::default(),
            ready: VecDeque::new(),
            timers: BTreeMap::new(),
            serial: 0,
            measures: None,
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            changed: Arc::default(),
        }
    }
}

impl<K: Clone + Eq + Hash + Display> Queue<K> {
    /// Asks for `key` to be reconciled; once more, if that is happening right now.
    pub fn add(&self, key: K) {
        if self.state.lock().add(key) {
            self.changed.notify_one();
        }
    }

    /// The same after a delay. Of several timers for one key, the earliest stays.
    pub fn add_after(&self, key: K, delay: Duration) {
        self.state.lock().add_after(key, delay);
        self.changed.notify_one();
    }

    /// Reports on this queue among `metrics`, as `name`.
    pub fn measure(&self, metrics: &Metrics, name: &str) {
        let mut state = self.state.lock();
        let measures = QueueMetrics::new(metrics, name);
        measures.depth.add(state.ready.len() as i64);
        state.measures = Some(measures);
    }

    /// Reconciles up to `concurrency` keys at a time until it is dropped. A key that fails backs off alone.
    pub async fn work<F>(
        &self,
        what: &'static str,
        concurrency: usize,
        reconcile: impl Fn(K) -> F + Sync,
    ) where
        F: Future<Output = Result<Next, ApiError>> + Send,
    {
        let reconcile = |key| reconcile(key).boxed();
        self.work_with(what, concurrency, &reconcile).await;
    }

    /// The loop is compiled once for each type of key, and not for each controller.
    async fn work_with<'r>(
        &self,
        what: &str,
        concurrency: usize,
        reconcile: &(dyn Fn(K) -> BoxFuture<'r, Result<Next, ApiError>> + Sync),
    ) {
        let mut running = FuturesUnordered::new();
        loop {
            let due = self.state.lock().fire_timers();
            while running.len() < concurrency {
                let Some(key) = self.state.lock().take() else {
                    break;
                };
                let outcome = reconcile(key.clone());
                running.push(async { (key, outcome.await) });
            }

            tokio::select! {
                biased;
                Some((key, outcome)) = running.next() => self.finish(what, key, outcome),
                () = self.changed.notified() => {}
                () = skiff_clock::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
            // Keys that need no I/O would otherwise hog the thread.
            tokio::task::consume_budget().await;
        }
    }

    fn finish(&self, what: &str, key: K, outcome: Result<Next, ApiError>) {
        let refusals = self.state.lock().finish(key.clone(), &outcome);
        match outcome {
            Err(error) if refusals == QUIET_FAILURES && !error.is_outage() => {
                tracing::warn!("{what} {key}: {error}; still trying");
            }
            Err(error) => tracing::debug!("{what} {key}: {error}"),
            Ok(_) => {}
        }
    }
}

struct State<K> {
    entries: HashMap<K, Entry>,
    /// Each with the time since when it waits.
    ready: VecDeque<(K, Instant)>,
    timers: BTreeMap<(Instant, u64), K>,
    serial: u64,
    measures: Option<QueueMetrics>,
}

#[derive(Default)]
struct Entry {
    wanted: bool,
    running_since: Option<Instant>,
    outages: u32,
    refusals: u32,
    timer: Option<(Instant, u64)>,
}

impl<K: Clone + Eq + Hash> State<K> {
    /// Returns whether the key became ready.
    fn add(&mut self, key: K) -> bool {
        let entry = self.entries.entry(key.clone()).or_default();
        let idle = !std::mem::replace(&mut entry.wanted, true) && entry.running_since.is_none();
        if idle {
            self.line_up(key);
        }
        idle
    }

    fn line_up(&mut self, key: K) {
        self.ready.push_back((key, Instant::now()));
        if let Some(measures) = &self.measures {
            measures.adds.inc();
            measures.depth.inc();
        }
    }

    fn add_after(&mut self, key: K, delay: Duration) {
        self.serial += 1;
        let timer = (Instant::after(delay.min(LONGEST_DELAY)), self.serial);
        let entry = self.entries.entry(key.clone()).or_default();
        if entry.timer.is_none_or(|earlier| timer < earlier) {
            if let Some(later) = entry.timer.replace(timer) {
                self.timers.remove(&later);
            }
            self.timers.insert(timer, key);
        }
    }

    /// Returns when the next one is due.
    fn fire_timers(&mut self) -> Option<Instant> {
        loop {
            let timer = self.timers.first_entry()?;
            if timer.key().0 > Instant::now() {
                return Some(timer.key().0);
            }
            let key = timer.remove();
            self.entries.entry(key.clone()).or_default().timer = None;
            self.add(key);
        }
    }

    fn take(&mut self) -> Option<K> {
        let (key, since) = self.ready.pop_front()?;
        let now = Instant::now();
        if let Some(measures) = &self.measures {
            measures.depth.dec();
            measures.waited.observe((now - since).as_secs_f64());
        }

        let entry = self.entries.entry(key.clone()).or_default();
        entry.wanted = false;
        entry.running_since = Some(now);
        // The reconcile that now starts says anew when it wants to run again.
        if let Some(timer) = entry.timer.take() {
            self.timers.remove(&timer);
        }
        Some(key)
    }

    /// Returns how often in a row the key has been refused.
    fn finish(&mut self, key: K, outcome: &Result<Next, ApiError>) -> u32 {
        let entry = self.entries.entry(key.clone()).or_default();
        if let Some((since, measures)) = entry.running_since.take().zip(self.measures.as_ref()) {
            measures.worked.observe(since.elapsed().as_secs_f64());
            measures.retries.inc_by(outcome.is_err().into());
        }

        let next = match outcome {
            Ok(next) => {
                entry.outages = 0;
                entry.refusals = 0;
                *next
            }
            Err(error) if error.is_outage() || matches!(error, ApiError::Stale) => {
                entry.outages = entry.outages.saturating_add(1);
                Next::After(Backoff::OUTAGE.after(entry.outages))
            }
            Err(_) => {
                entry.refusals = entry.refusals.saturating_add(1);
                Next::After(Backoff::REFUSAL.after(entry.refusals))
            }
        };

        let refusals = entry.refusals;
        match next {
            _ if entry.wanted => self.line_up(key),
            Next::After(delay) => self.add_after(key, delay),
            Next::OnChange if entry.timer.is_none() => drop(self.entries.remove(&key)),
            Next::OnChange => {}
        }
        self.release_room();
        refusals
    }

    /// A burst, such as the first list of a large cluster, would otherwise hold its room for good.
    fn release_room(&mut self) {
        if self.entries.capacity() > 4 * self.entries.len().max(KEPT_ROOM) {
            self.entries.shrink_to(2 * self.entries.len());
        }
        if self.ready.capacity() > 4 * self.ready.len().max(KEPT_ROOM) {
            self.ready.shrink_to(2 * self.ready.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Outcome = Result<Next, ApiError>;
    const DONE: Outcome = Ok(Next::OnChange);

    fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// `adds` are (when, key, delay). A run takes 100 ms and ends as `script` says for its key and turn.
    async fn check(
        adds: &[(u64, &'static str, u64)],
        script: fn(&str, usize) -> Outcome,
        expected: &str,
    ) {
        let queue = Queue::default();
        let start = Instant::now();
        let runs = Mutex::new(Vec::<String>::new());
        let work = queue.work("test", 2, |key: &'static str| {
            let turn = runs
                .lock()
                .iter()
                .filter(|run| run.starts_with(key))
                .count();
            runs.lock()
                .push(format!("{key}@{}", start.elapsed().as_millis()));
            async move {
                tokio::time::sleep(millis(100)).await;
                script(key, turn)
            }
        });
        let shared_informer = async {
            for &(when, key, delay) in adds {
                skiff_clock::sleep_until(start + millis(when)).await;
                if delay == 0 {
                    queue.add(key)
                } else {
                    queue.add_after(key, millis(delay))
                }
            }
            tokio::time::sleep(Duration::from_secs(3600)).await;
        };
        tokio::select! { biased; () = shared_informer => {}, () = work => {} }
        assert_eq!(runs.lock().join(" "), expected);
        let state = queue.state.lock();
        assert!(
            state.entries.is_empty() && state.timers.is_empty(),
            "an idle queue holds nothing"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_is_queued_once_and_never_runs_twice_at_a_time() {
        check(&[(0, "a", 0), (0, "a", 0)], |_, _| DONE, "a@0").await;
        check(
            &[(0, "a", 0), (10, "a", 0), (20, "a", 0)],
            |_, _| DONE,
            "a@0 a@100",
        )
        .await;
        check(
            &[(0, "a", 0), (10, "b", 0), (20, "c", 0)],
            |_, _| DONE,
            "a@0 b@10 c@100",
        )
        .await;
    }

    #[test]
    fn the_room_for_a_burst_is_given_back() {
        let queue = Queue::default();
        (0..50_000).for_each(|key| queue.add(key));
        let mut state = queue.state.lock();
        let mut worked = Vec::new();
        while let Some(key) = state.take() {
            state.finish(key, &DONE);
            worked.push(key);
        }
        assert!(worked.into_iter().eq(0..50_000));
        assert!(state.entries.capacity().max(state.ready.capacity()) <= 4 * KEPT_ROOM);
    }

    #[tokio::test(start_paused = true)]
    async fn the_earliest_timer_wins() {
        check(
            &[(0, "a", 900), (0, "a", 300), (0, "a", 600)],
            |_, _| DONE,
            "a@300",
        )
        .await;
        let again = |_: &str, turn| {
            if turn == 0 {
                Ok(Next::After(millis(1000)))
            } else {
                DONE
            }
        };
        check(&[(0, "a", 0)], again, "a@0 a@1100").await;
        check(&[(0, "a", 0), (500, "a", 0)], again, "a@0 a@500").await;
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_key_backs_off_alone_and_starts_afresh_after_success() {
        let script = |key: &str, turn| match (key, turn) {
            ("a", 0..=2 | 4) => Err(ApiError::Malformed(String::new())),
            _ => DONE,
        };
        let adds = [(0, "a", 0), (150, "b", 0), (1000, "a", 0)];
        check(&adds, script, "a@0 a@110 b@150 a@230 a@370 a@1000 a@1110").await;
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_never_builds_up_a_long_delay() {
        let script = |_: &str, turn| {
            if turn < 8 {
                Err(ApiError::Unreachable(String::new()))
            } else {
                DONE
            }
        };
        check(
            &[(0, "a", 0)],
            script,
            "a@0 a@110 a@230 a@370 a@550 a@810 a@1230 a@1830 a@2430",
        )
        .await;
    }
}
