//! How long to wait after repeated failures.

use std::time::Duration;

/// A delay that doubles with each failure, up to a limit.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// After the first failure.
    pub first: Duration,
    /// The longest delay.
    pub limit: Duration,
}

impl Backoff {
    /// While the server is away: short, so that work resumes soon after it is back.
    pub const OUTAGE: Self = Self {
        first: Duration::from_millis(10),
        limit: Duration::from_millis(500),
    };
    /// While the server refuses a request.
    pub const REFUSAL: Self = Self {
        first: Duration::from_millis(10),
        limit: Duration::from_secs(30),
    };

    /// The delay after so many failures in a row.
    pub fn after(self, failures: u32) -> Duration {
        self.first
            .saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)))
            .min(self.limit)
    }
}
