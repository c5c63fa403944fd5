//! Notices when the tester, and not the server, set the pace.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::time::{Instant, sleep, sleep_until};

use crate::driver::Schedule;

const TICK: Duration = Duration::from_millis(10);
const LATE: Duration = Duration::from_millis(5);

/// How hard the tester worked while a workload was measured.
#[derive(Clone, Copy, Default)]
pub(crate) struct Saturation {
    /// Unknown until it has been observed.
    pub(crate) busy_cores: Option<f64>,
    cores: usize,
    /// The share of its timers that fired late.
    late: f64,
}

impl Saturation {
    pub(crate) async fn observe(schedule: Schedule) -> Self {
        sleep_until(schedule.start + schedule.warm_up).await;
        let start = Instant::now();
        let before = cpu_seconds();
        let mut ticks = 0_u32;
        let mut late = 0_u32;

        while start.elapsed() < schedule.duration {
            let due = Instant::now() + TICK;
            sleep(TICK).await;
            ticks += 1;
            late += u32::from(due.elapsed() > LATE);
        }

        Self {
            busy_cores: Some((cpu_seconds() - before) / start.elapsed().as_secs_f64()),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            late: f64::from(late) / f64::from(ticks.max(1)),
        }
    }

    /// `held_back` is the share of an open loop's requests that had to wait for a worker.
    pub(crate) fn warnings(&self, shares_machine: bool, held_back: f64) -> Vec<String> {
        let cores = self.cores;
        let mut causes = Vec::new();
        let most = cores as f64 * if shares_machine { 0.4 } else { 0.8 };

        if let Some(busy) = self.busy_cores.filter(|busy| *busy >= most) {
            let shared = if shares_machine {
                ", which the server shares"
            } else {
                ""
            };
            causes.push(format!("it used {busy:.1} of {cores} cores{shared}"));
        }

        if self.late > 0.1 {
            causes.push(format!(
                "{:.0}% of its timers fired over {LATE:?} late",
                self.late * 100.0
            ));
        }

        if held_back > 0.01 {
            let share = held_back * 100.0;
            causes.push(format!(
                "{share:.0}% of requests were sent late or never; raise the concurrency or lower the rate"
            ));
        }

        causes
            .into_iter()
            .map(|cause| format!("the tester may have been the bottleneck: {cause}"))
            .collect()
    }
}

/// User and system time.
fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sign_of_strain_gets_its_warning() {
        for (busy_cores, shares_machine, late, held_back, expected) in [
            (Some(2.0), false, 0.05, 0.005, None),
            (None, true, 0.0, 0.0, None),
            (Some(3.5), false, 0.0, 0.0, Some("3.5 of 4 cores")),
            (Some(2.0), true, 0.0, 0.0, Some("the server shares")),
            (Some(0.1), true, 0.5, 0.0, Some("50% of its timers")),
            (Some(0.1), true, 0.0, 0.2, Some("20% of requests")),
        ] {
            let warnings = Saturation {
                busy_cores,
                cores: 4,
                late,
            }
            .warnings(shares_machine, held_back);
            assert_eq!(
                warnings.len(),
                usize::from(expected.is_some()),
                "{warnings:?}"
            );
            assert!(
                warnings.concat().contains(expected.unwrap_or_default()),
                "{warnings:?}"
            );
        }
    }
}
