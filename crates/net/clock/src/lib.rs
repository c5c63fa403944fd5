//! Cluster time, which can be advanced.
//!
//! Timestamps, schedules, deadlines, back-offs and simulated delays use [`now`], [`Instant`] and [`sleep`]. Credentials,
//! connections and leader election use the system's clock and tokio's.
//!
//! A [`Clock`] belongs to the runtime that it has built, as tokio's own does, and the functions here use that of the
//! calling thread. Where there is none, as in a component that is a process of its own, cluster time is real time.
//!
//! ```
//! use std::time::Duration;
//!
//! use skiff_clock::{Clock, Instant, Mode};
//!
//! const DAY: Duration = Duration::from_secs(86_400);
//!
//! let runtime = Clock::runtime(Mode::Stepped, |_| {}).unwrap();
//! runtime.block_on(async {
//!     let start = Instant::now();
//!     let sleeper = tokio::spawn(skiff_clock::sleep(DAY));
//!
//!     skiff_clock::advance(2 * DAY).await;
//!     assert!(sleeper.is_finished() && start.elapsed() >= 2 * DAY);
//! });
//! ```
//!
//! A clock that can be advanced must know when its cluster has nothing left to do. So that cluster runs on one thread, its
//! components reach each other in memory ([`pipes`]), and whatever waits for the world outside has a [`Hold`]. The cluster is
//! then idle exactly when its thread is about to sleep and nothing is held.

mod advance;
mod beside;
mod clock;
mod idle;
mod instant;
pub mod pipes;
#[cfg(test)]
mod tests;
mod timers;

pub use self::advance::{MOST_SKIPPED_TO_SETTLE, advance, settle, skipping};
pub use self::beside::beside;
pub use self::clock::{Clock, Mode, catch_up, is_enabled, lead, now, real_now};
pub use self::idle::{Hold, blocking, hold, idle};
pub use self::instant::Instant;
pub use self::timers::{sleep, sleep_until, timeout};
