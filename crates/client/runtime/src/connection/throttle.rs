//! Spaces requests out to a steady rate, after an initial burst.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) struct Throttle {
    interval: Duration,
    /// How far the schedule may run ahead of the clock: the burst.
    lead: Duration,
    next_slot: Mutex<Instant>,
}

impl Throttle {
    /// `None` if there is no limit.
    pub(crate) fn new(qps: Option<f64>, burst: Option<u32>) -> Option<Self> {
        let qps = qps.filter(|qps| *qps > 0.0)?;
        let interval = Duration::from_secs_f64(qps.recip().min(86_400.0));
        let lead = interval.saturating_mul(burst.unwrap_or(qps.ceil() as u32).saturating_sub(1));
        Some(Self {
            interval,
            lead,
            next_slot: Mutex::new(Instant::now()),
        })
    }

    pub(crate) async fn wait(&self) {
        let delay = {
            let now = Instant::now();
            let mut next_slot = self.next_slot.lock();
            let slot = now.max(*next_slot);
            *next_slot = slot + self.interval;
            (slot - now).saturating_sub(self.lead)
        };

        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let start = Instant::now();
        let throttle = Throttle::new(Some(10.0), Some(3)).unwrap();
        for expected in [0, 0, 0, 100, 200] {
            throttle.wait().await;
            assert_eq!(start.elapsed().as_millis(), expected);
        }
        assert!(Throttle::new(Some(-1.0), None).is_none());
    }
}
