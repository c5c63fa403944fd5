//! Counts outcomes: a latency for each success, and a code for each failure.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use skiff_runtime::ApiError;
use tokio::time::Instant;

use crate::report::{Errors, Figures, Latency};
use crate::table::plain;

/// Why a request or an event does not count as a success.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    /// An HTTP status code, or one of a few words.
    pub(crate) code: String,
    pub(crate) detail: String,
    /// How long the server has asked this client to send nothing.
    pub(crate) retry_after: Option<Duration>,
}

impl Failure {
    pub(crate) fn new(code: impl ToString, detail: impl ToString) -> Self {
        Self {
            code: code.to_string(),
            detail: detail.to_string().chars().take(300).collect(),
            retry_after: None,
        }
    }

    /// The server reported success, but the answer is not what was asked for.
    pub(crate) fn wrong(detail: impl ToString) -> Self {
        Self::new("wrong", detail)
    }

    pub(crate) fn is(&self, code: &str) -> bool {
        self.code == code
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match &error {
            ApiError::Refused(status) => Self::new(status.code, error.to_string()),
            ApiError::Unreachable(_) | ApiError::Credentials(_) => Self::new("unreachable", error),
            ApiError::Interrupted(_) => Self::new("broken", error),
            _ => Self::wrong(error),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({})", plain(&self.detail), self.code)
    }
}

pub(crate) struct Statistics {
    microseconds: Histogram<u64>,
    errors: BTreeMap<String, Errors>,
    last_success: Option<Instant>,
}

impl Default for Statistics {
    fn default() -> Self {
        let microseconds = Histogram::new_with_max(1 << 39, 3).expect("the bounds are valid");
        Self {
            microseconds,
            errors: BTreeMap::new(),
            last_success: None,
        }
    }
}

impl Statistics {
    pub(crate) fn succeed(&mut self, from: Instant, until: Instant) {
        self.microseconds
            .saturating_record((until - from).as_micros() as u64);
        self.last_success = self.last_success.max(Some(until));
    }

    pub(crate) fn fail(&mut self, failure: Failure, count: u64) {
        if count > 0 {
            self.errors
                .entry(failure.code)
                .or_insert(Errors {
                    count: 0,
                    example: failure.detail,
                })
                .count += count;
        }
    }

    /// Successes that came after `duration` lengthen the time that throughput is taken over.
    pub(crate) fn figures(&self, start: Instant, duration: Duration) -> Figures {
        let seconds = self
            .last_success
            .map_or(duration, |last| duration.max(last - start))
            .as_secs_f64();
        let at = |quantile| self.microseconds.value_at_quantile(quantile) as f64 / 1000.0;
        let successes = self.microseconds.len();
        Figures {
            successes,
            per_second: successes as f64 / seconds,
            latency_ms: (successes > 0).then(|| Latency {
                p50: at(0.5),
                p99: at(0.99),
                p999: at(0.999),
                max: at(1.0),
            }),
            errors: self.errors.clone(),
        }
    }
}
