//! The time of day in milliseconds, from a source that tests can replace.

use std::ops::Add;
use std::time::Duration;

use skiff_runtime::Time;

pub(crate) type Clock = fn() -> Moment;

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) i64);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(skiff_clock::now().as_millisecond())
    }

    /// Zero if `later` has come.
    pub(crate) fn until(self, later: Self) -> Duration {
        Duration::from_millis(later.0.saturating_sub(self.0).max(0).unsigned_abs())
    }

    pub(crate) fn time(self) -> Time {
        Time(self.0.div_euclid(1000))
    }
}

impl From<Time> for Moment {
    fn from(time: Time) -> Self {
        Self(time.0.saturating_mul(1000))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(
            self.0
                .saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX)),
        )
    }
}

/// A count of seconds from a spec. A negative one is none.
pub(crate) fn seconds(count: i64) -> Duration {
    Duration::from_secs(count.max(0).unsigned_abs())
}

/// As Go writes a duration, to the millisecond.
pub(crate) fn format_duration(span: Duration) -> String {
    match (span.as_secs(), span.subsec_millis()) {
        (0, millis @ 1..) => format!("{millis}ms"),
        (whole @ 60.., _) => format!("{}m{}s", whole / 60, whole % 60),
        _ => format!("{}s", span.as_millis() as f64 / 1000.0),
    }
}
