//! Starts requests in a closed or an open loop, and accounts for every one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::statistics::{Failure, Statistics};

/// Makes one request at a time.
pub(crate) trait Worker: Send + 'static {
    fn step(&mut self, slot: Slot) -> impl Future<Output = Result<Span, Failure>> + Send;
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    /// Unique within a workload, from 1.
    pub(crate) number: u64,
    /// When it should be sent, in an open loop.
    pub(crate) planned: Option<Instant>,
    /// False during the warm-up.
    pub(crate) measured: bool,
}

/// Leaves out the tester's own encoding and checking.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) sent: Instant,
    pub(crate) answered: Instant,
}

#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub(crate) start: Instant,
    pub(crate) warm_up: Duration,
    pub(crate) duration: Duration,
    /// How long after the end an open loop may still send what it owes.
    pub(crate) grace: Duration,
    pub(crate) rate: Option<f64>,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) statistics: Statistics,
    pub(crate) warm_up_failures: u64,
    /// Measured slots that came due while every worker was busy.
    pub(crate) held_back: u64,
}

struct Shared {
    schedule: Schedule,
    taken: AtomicU64,
    outcome: Mutex<Outcome>,
    stop: CancellationToken,
}

/// Tokio's timers fire up to this late.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// After `stop`, requests in flight are still awaited, so that none lands after the clean-up.
pub(crate) async fn drive(
    workers: Vec<impl Worker>,
    schedule: Schedule,
    stop: &CancellationToken,
) -> Result<Outcome, Error> {
    let shared = Arc::new(Shared {
        schedule,
        taken: 0.into(),
        outcome: Mutex::default(),
        stop: stop.clone(),
    });
    let mut tasks: JoinSet<()> = workers
        .into_iter()
        .map(|worker| work(worker, shared.clone()))
        .collect();

    while let Some(ended) = tasks.join_next().await {
        ended?;
    }
    if stop.is_cancelled() {
        return Err(Error::Interrupted);
    }

    let mut outcome = std::mem::take(&mut *shared.outcome.lock());
    if let Some(rate) = schedule.rate {
        let measured = schedule.measured_slots(rate);
        let unsent = measured
            .end
            .saturating_sub(shared.taken.load(Ordering::Relaxed).max(measured.start));
        outcome.statistics.fail(
            Failure::new("unsent", "the run ended before a request could be sent"),
            unsent,
        );
        outcome.held_back += unsent;
    }
    Ok(outcome)
}

async fn work(mut worker: impl Worker, shared: Arc<Shared>) {
    let mut has_measured = false;
    while let Some(Some(slot)) = shared
        .stop
        .run_until_cancelled(shared.next_slot(has_measured))
        .await
    {
        has_measured |= slot.measured;
        let result = worker.step(slot).await;
        let unreachable = result
            .as_ref()
            .is_err_and(|failure| failure.is("unreachable"));
        let retry_after = result
            .as_ref()
            .err()
            .and_then(|failure| failure.retry_after);

        match result {
            Ok(span) if slot.measured => {
                shared
                    .outcome
                    .lock()
                    .statistics
                    .succeed(slot.planned.unwrap_or(span.sent), span.answered);
            }
            Ok(_) => {}
            Err(failure) if slot.measured => shared.outcome.lock().statistics.fail(failure, 1),
            Err(_) => shared.outcome.lock().warm_up_failures += 1,
        }

        if let Some(pause) = retry_after {
            // A worker that has yet to measure a request may send one after the end.
            let latest = shared.schedule.end()
                + if has_measured {
                    Duration::ZERO
                } else {
                    shared.schedule.grace
                };
            shared
                .stop
                .run_until_cancelled(sleep_until(latest.min(Instant::now() + pause)))
                .await;
        }

        // These fail at once, so a closed loop would spin.
        if unreachable && slot.planned.is_none() {
            sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Shared {
    async fn next_slot(&self, has_measured: bool) -> Option<Slot> {
        let Schedule {
            start,
            warm_up,
            rate,
            ..
        } = self.schedule;
        let now = Instant::now();
        let take = || self.taken.fetch_add(1, Ordering::Relaxed);
        let Some(rate) = rate else {
            // However slow a request is, each worker measures one.
            let goes_on = now < self.schedule.end() || !has_measured;
            return goes_on.then(|| Slot {
                number: take() + 1,
                planned: None,
                measured: now >= start + warm_up,
            });
        };

        let measured_slots = self.schedule.measured_slots(rate);
        let index = (now < self.schedule.end())
            .then(take)
            .filter(|index| *index < measured_slots.end)?;
        let planned = start + Duration::from_secs_f64(index as f64 / rate);
        let measured = measured_slots.contains(&index);

        if measured && now > planned + TIMER_SLACK {
            self.outcome.lock().held_back += 1;
        }
        wait_precisely(planned).await;
        Some(Slot {
            number: index + 1,
            planned: Some(planned),
            measured,
        })
    }
}

impl Schedule {
    /// When the last request may be sent.
    fn end(&self) -> Instant {
        self.start + self.warm_up + self.duration + self.rate.map_or(Duration::ZERO, |_| self.grace)
    }

    fn measured_slots(&self, rate: f64) -> std::ops::Range<u64> {
        let due_before = |time: Duration| (time.as_nanos() as f64 * rate / 1e9).ceil() as u64;
        due_before(self.warm_up)..due_before(self.warm_up + self.duration)
    }
}

/// A late timer would count as the server's latency, so a thread sleeps through the last stretch.
async fn wait_precisely(planned: Instant) {
    if planned - Instant::now() > TIMER_SLACK {
        sleep_until(planned - TIMER_SLACK).await;
    }
    if Instant::now() < planned {
        _ = tokio::task::spawn_blocking(move || std::thread::sleep(planned - Instant::now())).await;
    }
    if Instant::now() < planned {
        sleep_until(planned).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each slot's number: how many milliseconds the server takes, and its code.
    struct Scripted(fn(u64) -> (u64, u16));

    impl Worker for Scripted {
        async fn step(&mut self, slot: Slot) -> Result<Span, Failure> {
            let sent = Instant::now();
            let (takes, code) = self.0(slot.number);
            sleep(Duration::from_millis(takes)).await;
            if code == 200 {
                Ok(Span {
                    sent,
                    answered: Instant::now(),
                })
            } else {
                Err(Failure::new(code, ""))
            }
        }
    }

    /// One worker, measured for a second.
    async fn check(
        rate: Option<f64>,
        warm_up_ms: u64,
        script: fn(u64) -> (u64, u16),
        expected: &str,
    ) {
        let second = Duration::from_secs(1);
        let warm_up = Duration::from_millis(warm_up_ms);
        let schedule = Schedule {
            start: Instant::now(),
            warm_up,
            duration: second,
            grace: second,
            rate,
        };
        let outcome = drive(vec![Scripted(script)], schedule, &CancellationToken::new())
            .await
            .unwrap();
        let figures = outcome.statistics.figures(schedule.start + warm_up, second);
        let latency = figures
            .latency_ms
            .map(|latency| (latency.p50 as u64, latency.max as u64));
        let successes = figures.successes;
        let per_second = figures.per_second;
        let errors = figures.errors_by_code();
        let Outcome {
            warm_up_failures,
            held_back,
            ..
        } = outcome;
        let found = format!(
            "{successes} at {per_second:.0}/s, {latency:?}, errors {errors}, {warm_up_failures} early, {held_back} held"
        );
        assert_eq!(found, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_counted_and_never_timed() {
        let script = |number| {
            if number % 2 == 0 {
                (90, 429)
            } else {
                (10, 200)
            }
        };
        check(
            None,
            0,
            script,
            "10 at 10/s, Some((10, 10)), errors 429: 10, 0 early, 0 held",
        )
        .await;
        check(
            None,
            0,
            |_| (100, 500),
            "0 at 0/s, None, errors 500: 10, 0 early, 0 held",
        )
        .await;
    }

    #[tokio::test(start_paused = true)]
    async fn the_warm_up_is_left_out() {
        let script = |number| match number {
            1 => (400, 200),
            2 => (100, 503),
            _ => (50, 200),
        };
        check(
            None,
            500,
            script,
            "20 at 20/s, Some((50, 50)), errors 0, 1 early, 0 held",
        )
        .await;
        check(
            Some(4.0),
            500,
            script,
            "4 at 4/s, Some((50, 50)), errors 0, 1 early, 0 held",
        )
        .await;
    }

    #[tokio::test(start_paused = true)]
    async fn an_open_loop_charges_a_stall_to_every_request_that_was_due() {
        let script = |number| (if number == 1 { 900 } else { 10 }, 200);
        check(
            None,
            0,
            script,
            "11 at 11/s, Some((10, 900)), errors 0, 0 early, 0 held",
        )
        .await;
        check(
            Some(10.0),
            0,
            script,
            "10 at 10/s, Some((450, 900)), errors 0, 0 early, 9 held",
        )
        .await;
    }

    #[tokio::test(start_paused = true)]
    async fn what_an_open_loop_never_sent_is_an_error() {
        check(
            Some(10.0),
            0,
            |_| (500, 200),
            "4 at 2/s, Some((900, 1700)), errors unsent: 6, 0 early, 9 held",
        )
        .await;
    }
}
