//! A point in cluster time, for measuring spans.

use std::ops::{Add, Sub};
use std::time::Duration;

use crate::clock::{Clock, lead};

/// Like tokio's, in cluster time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(tokio::time::Instant);

impl Instant {
    /// The present one.
    pub fn now() -> Self {
        Self(tokio::time::Instant::now() + lead())
    }

    /// When a pause that begins now is over. To [`settle`](crate::settle) is also to see a brief one out.
    pub fn after(pause: Duration) -> Self {
        let end = Self::now() + pause;
        if let Some(clock) = Clock::stepped() {
            clock.progress.note_pause(pause, end);
        }
        end
    }

    /// The time since it.
    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    /// `None` if that is out of range.
    pub fn checked_add(self, span: Duration) -> Option<Self> {
        self.0.checked_add(span).map(Self)
    }

    /// When it comes, if the clock is not advanced.
    pub(crate) fn in_real_time(self) -> tokio::time::Instant {
        let real = self.0.checked_sub(lead());
        real.unwrap_or_else(tokio::time::Instant::now)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0 + span)
    }
}

impl Sub for Instant {
    type Output = Duration;

    /// Zero if `earlier` is later.
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_duration_since(earlier.0)
    }
}
