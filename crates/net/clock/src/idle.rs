//! Tells when a cluster has nothing left to do at the present time.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinError;

use crate::clock::Clock;

#[derive(Default)]
pub(crate) struct Idleness(Mutex<State>);

#[derive(Default)]
struct State {
    holds: usize,
    /// Those who want to look at the cluster before its time moves on.
    observers: Vec<oneshot::Sender<()>>,
    /// Those who want to move it.
    movers: Vec<oneshot::Sender<()>>,
}

impl Idleness {
    /// The runtime calls this when no task can run.
    pub(crate) fn announce(&self) {
        let mut state = self.0.lock();
        if state.holds > 0 {
            return;
        }

        state.observers.retain(|waiter| !waiter.is_closed());
        let waiters = if state.observers.is_empty() {
            std::mem::take(&mut state.movers)
        } else {
            std::mem::take(&mut state.observers)
        };
        drop(state);

        for waiter in waiters {
            let _ = waiter.send(());
        }
    }

    /// Returns once the cluster is idle and every observer has had its look.
    pub(crate) async fn may_move(&self) {
        let (waiter, announced) = oneshot::channel();
        self.0.lock().movers.push(waiter);
        let _ = announced.await;
    }
}

/// Returns once the cluster has nothing to do at the present time, and before an advance goes on.
/// It returns at once if the clock cannot be advanced.
pub async fn idle() {
    if let Some(clock) = Clock::stepped() {
        let (waiter, announced) = oneshot::channel();
        clock.idleness.0.lock().observers.push(waiter);
        let _ = announced.await;
    }
}

/// While it lives, the cluster is not idle.
#[must_use]
pub struct Hold(Option<Arc<Clock>>);

/// For a task that waits for something other than a task or cluster time: the disk, a webhook, or real time.
/// It must not sleep in cluster time meanwhile, or an advance would have to sit that out.
pub fn hold() -> Hold {
    let clock = Clock::stepped();
    if let Some(clock) = &clock {
        clock.idleness.0.lock().holds += 1;
    }
    Hold(clock)
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(clock) = &self.0 {
            clock.idleness.0.lock().holds -= 1;
        }
    }
}

/// Runs slow work off the threads that serve requests. A clock that can be advanced would not see it there, and has it run in place.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    if crate::is_enabled() {
        Ok(work())
    } else {
        tokio::task::spawn_blocking(work).await
    }
}
