//! Wakes a crowd of watchers no more often than is worth it, so that each takes several events in one turn.

use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Fewer watchers are always woken at once.
const CROWD: usize = 100;
/// A few times what waking one costs.
const REST_A_WATCHER: Duration = Duration::from_micros(50);
const LONGEST_REST: Duration = Duration::from_millis(25);

/// Until when a collection's crowd rests.
#[derive(Default)]
pub(super) struct Crowd(Mutex<Option<Instant>>);

impl Crowd {
    /// A change that follows a quiet spell is not delayed.
    pub(super) fn wake(&self, wakers: Vec<Waker>) {
        if wakers.len() >= CROWD {
            let now = Instant::now();
            let mut rests_until = self.0.lock();
            let due = rests_until.unwrap_or(now).clamp(now, now + LONGEST_REST);
            *rests_until = Some(due + LONGEST_REST.min(REST_A_WATCHER * wakers.len() as u32));
            if due > now {
                tokio::spawn(async move {
                    tokio::time::sleep_until(due).await;
                    wakers.into_iter().for_each(Waker::wake);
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
    async fn delay(crowd: &Crowd, count: usize) -> u128 {
        let start = Instant::now();
        let mut crowd = Some(crowd);
        poll_fn(|context| match crowd.take() {
            Some(crowd) => {
                crowd.wake(vec![context.waker().clone(); count]);
                Poll::Pending
            }
            None => Poll::Ready(start.elapsed().as_millis()),
        })
        .await
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_crowd_that_was_just_woken_waits_and_never_long() {
        let crowd = Crowd::default();
        for (count, wanted) in [(200, 0), (99, 0), (5000, 10), (5000, 25)] {
            assert_eq!(delay(&crowd, count).await, wanted, "{count}");
        }
        tokio::time::sleep(LONGEST_REST).await;
        assert_eq!(delay(&crowd, 5000).await, 0);
    }
}
