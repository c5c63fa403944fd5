//! Wakes a large number of watchers no more often than is worth it, so that each takes several events in one turn.

use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Fewer watchers are always woken at once.
const THROTTLED_FROM: usize = 100;
/// A few times what waking one costs.
const PAUSE_PER_WATCHER: Duration = Duration::from_micros(50);
const MAX_PAUSE: Duration = Duration::from_millis(25);

/// Until when a collection's watchers are not woken again.
#[derive(Default)]
pub(super) struct WakeThrottle(Mutex<Option<Instant>>);

impl WakeThrottle {
    /// A change that follows a quiet spell is not delayed.
    pub(super) fn wake(&self, wakers: Vec<Waker>) {
        if wakers.len() >= THROTTLED_FROM {
            let now = Instant::now();
            let mut paused_until = self.0.lock();
            let due = paused_until.unwrap_or(now).clamp(now, now + MAX_PAUSE);
            *paused_until = Some(due + MAX_PAUSE.min(PAUSE_PER_WATCHER * wakers.len() as u32));
            if due > now {
                let hold = skiff_clock::hold();
                tokio::spawn(async move {
                    tokio::time::sleep_until(due).await;
                    wakers.into_iter().for_each(Waker::wake);
                    drop(hold);
                });
                return;
            }
        }
        wakers.into_iter().for_each(Waker::wake);
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::task::Poll;

    use super::*;

    /// How long this task sleeps if it is woken as `count` watchers.
    async fn delay(throttle: &WakeThrottle, count: usize) -> u128 {
        let start = Instant::now();
        let mut throttle = Some(throttle);
        poll_fn(|context| match throttle.take() {
            Some(throttle) => {
                throttle.wake(vec![context.waker().clone(); count]);
                Poll::Pending
            }
            None => Poll::Ready(start.elapsed().as_millis()),
        })
        .await
    }

    #[tokio::test(start_paused = true)]
    async fn only_many_watchers_that_were_just_woken_wait_and_never_long() {
        let throttle = WakeThrottle::default();
        for (count, wanted) in [(200, 0), (99, 0), (5000, 10), (5000, 25)] {
            assert_eq!(delay(&throttle, count).await, wanted, "{count}");
        }
        tokio::time::sleep(MAX_PAUSE).await;
        assert_eq!(delay(&throttle, 5000).await, 0);
    }
}
