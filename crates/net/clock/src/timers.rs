//! Sleeping in cluster time.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::Clock;
use crate::instant::Instant;

/// A longer sleep is as good as endless, and its end could be out of range.
const LONGEST_SLEEP: Duration = Duration::from_secs(200 * 365 * 86_400);

/// The sleepers of a clock that can be advanced. Any other leaves them to tokio.
#[derive(Default)]
pub(crate) struct Timers {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// Those that are due together wake in the order in which they fell asleep.
    sleepers: BTreeMap<(Instant, u64), Waker>,
    serial: u64,
    /// What [`fire_when_due`] is waiting for.
    alarm: Option<Instant>,
}

impl Timers {
    pub(crate) fn next_due(&self) -> Option<Instant> {
        self.state.lock().next_due()
    }

    /// For when the lead has changed.
    pub(crate) fn review(&self) {
        self.changed.notify_one();
    }

    async fn sleep_until(&self, due: Instant) {
        let mut timer = Timer {
            timers: self,
            key: None,
        };
        poll_fn(|context| {
            if due <= Instant::now() {
                return Poll::Ready(());
            }

            let mut state = self.state.lock();
            state.serial += 1;
            let key = *timer.key.get_or_insert((due, state.serial));
            state.sleepers.insert(key, context.waker().clone());
            if state.alarm.is_none_or(|alarm| due < alarm) {
                state.alarm = Some(due);
                self.changed.notify_one();
            }
            Poll::Pending
        })
        .await;
    }

    /// Returns when the next is due.
    fn fire(&self) -> Option<Instant> {
        let now = Instant::now();
        let mut state = self.state.lock();
        while let Some(first) = state.sleepers.first_entry().filter(|it| it.key().0 <= now) {
            first.remove().wake();
        }

        state.alarm = state.next_due();
        state.alarm
    }
}

impl State {
    fn next_due(&self) -> Option<Instant> {
        self.sleepers.keys().next().map(|&(due, _)| due)
    }
}

/// Takes a sleeper that is dropped off the list.
struct Timer<'a> {
    timers: &'a Timers,
    key: Option<(Instant, u64)>,
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            // The waker is dropped after the lock, since it may be the last owner of a task with timers of its own.
            let waker = self.timers.state.lock().sleepers.remove(&key);
            drop(waker);
        }
    }
}

/// Wakes the sleepers as their time comes, be it by itself or by an advance.
pub(crate) async fn fire_when_due(clock: Arc<Clock>) {
    loop {
        let changed = clock.timers.changed.notified();
        match clock.timers.fire() {
            Some(due) => drop(tokio::time::timeout_at(due.in_real_time(), changed).await),
            None => changed.await,
        }
    }
}

/// Returns when so much cluster time has passed.
pub async fn sleep(pause: Duration) {
    sleep_until(Instant::after(pause.min(LONGEST_SLEEP))).await;
}

/// Returns when that time has come.
pub async fn sleep_until(due: Instant) {
    match Clock::stepped() {
        Some(clock) => clock.timers.sleep_until(due).await,
        None => tokio::time::sleep_until(due.in_real_time()).await,
    }
}

/// `None` if `work` takes more cluster time than `limit`.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        outcome = work => Some(outcome),
        () = sleep(limit) => None,
    }
}
