//! Moves cluster time on, from one due timer to the next.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::{Clock, lead, now};
use crate::instant::Instant;

/// A pause that is no longer than this is part of the work, as before a retry or before a namespace is emptied.
const BRIEF: Duration = Duration::from_secs(1);
/// Something that pauses briefly again and again, such as a probe that fails each second, is followed no further.
const LONGEST_SETTLING: Duration = Duration::from_secs(5);
/// How much more time than it was asked for an advance can skip.
pub const MOST_SKIPPED_TO_SETTLE: Duration = Duration::from_secs(6);

#[derive(Default)]
pub(crate) struct Progress {
    /// When the advance that is under way ends.
    target: Mutex<Option<Instant>>,
    /// When the last brief pause ends.
    busy_until: Mutex<Option<Instant>>,
}

impl Progress {
    pub(crate) fn note_pause(&self, pause: Duration, end: Instant) {
        if pause <= BRIEF {
            let mut busy_until = self.busy_until.lock();
            *busy_until = busy_until.max(Some(end));
        }
    }
}

/// Forgets the target even if the advance is given up.
struct Advancing<'a>(&'a Progress);

impl Drop for Advancing<'_> {
    fn drop(&mut self) {
        *self.0.target.lock() = None;
    }
}

/// Lets `span` pass, and returns when all that is due in it has happened, in order, and the cluster has settled.
///
/// # Panics
///
/// If this thread's clock cannot be advanced.
pub async fn advance(span: Duration) {
    let clock = stepped();
    let target = Instant::now() + span;
    *clock.progress.target.lock() = Some(target);
    let advancing = Advancing(&clock.progress);

    step_until(&clock, || Some(target)).await;
    skip_to(&clock, target);
    drop(advancing);

    // Objects have their times in whole seconds, so a timer for one of those can be up to a second late.
    let into_second = Duration::from_nanos(now().subsec_nanosecond().unsigned_abs().into());
    let end_of_second =
        Instant::now() + (Duration::from_secs(1) - into_second - Duration::from_nanos(1));
    step_until(&clock, || Some(end_of_second)).await;

    settle().await;
}

/// Returns when nothing is left to do. It skips pauses of up to a second, and leaves longer ones to run.
///
/// # Panics
///
/// If this thread's clock cannot be advanced.
pub async fn settle() {
    let clock = stepped();
    let most_lead = lead() + LONGEST_SETTLING;

    let horizon = || {
        let limit = Instant::now() + most_lead.saturating_sub(lead());
        let busy_until = *clock.progress.busy_until.lock();
        busy_until.map(|end| end.min(limit))
    };
    step_until(&clock, horizon).await;
}

/// How much of an advance is still to come; otherwise zero. What only shows that something is alive need not be repeated meanwhile.
pub fn skipping() -> Duration {
    let target = Clock::stepped().and_then(|clock| *clock.progress.target.lock());
    target.map_or(Duration::ZERO, |target| target - Instant::now())
}

fn stepped() -> Arc<Clock> {
    Clock::stepped().expect("only a cluster with an enabled clock advances it")
}

/// Returns when the cluster is idle and no timer is due by `horizon`.
async fn step_until(clock: &Clock, horizon: impl Fn() -> Option<Instant>) {
    loop {
        clock.idleness.may_move().await;
        match clock.timers.next_due() {
            Some(due) if Some(due) <= horizon() || due <= Instant::now() => skip_to(clock, due),
            _ => return,
        }
    }
}

fn skip_to(clock: &Clock, time: Instant) {
    clock.raise_lead(lead() + (time - Instant::now()));
}
