//! The ticks of `--node-monitor-period`.

use std::time::Duration;

use skiff_clock::Instant;

/// Nodes are checked on common ticks, so that nodes which fail together are judged together.
#[derive(Clone, Copy)]
pub(super) struct Ticks {
    pub(super) start: Instant,
    pub(super) period: Duration,
}

impl Ticks {
    pub(super) fn until_tick_after(self, time: Instant) -> Duration {
        let into_period = (time - self.start).as_nanos() % self.period.as_nanos().max(1);
        let rest = self
            .period
            .saturating_sub(Duration::from_nanos(into_period as u64));
        (time - Instant::now()).saturating_add(rest)
    }
}
