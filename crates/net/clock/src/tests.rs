//! The clock by itself. What a cluster does under it is tested end to end.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{Clock, Instant, Mode, advance, hold, idle, now, pipes, settle, skipping, sleep};

const SIMULATED: Mode = Mode::Simulated(Timestamp::UNIX_EPOCH);
const HOUR: Duration = Duration::from_secs(3600);

fn run(mode: Mode, test: impl Future<Output = ()>) {
    Clock::runtime(mode, |_| {}).unwrap().block_on(test);
}

/// The hours, since its making, at which things were noted.
#[derive(Clone)]
struct Log(Instant, Arc<Mutex<Vec<String>>>);

impl Log {
    fn new() -> Self {
        Self(Instant::now(), Arc::default())
    }

    fn note(&self, what: &str) {
        let hours = self.0.elapsed().as_secs() / 3600;
        self.1.lock().push(format!("{what}@{hours}"));
    }

    fn after(&self, pause: Duration, what: &'static str) {
        let log = self.clone();
        tokio::spawn(async move {
            sleep(pause).await;
            log.note(what);
        });
    }

    fn text(&self) -> String {
        self.1.lock().join(" ")
    }
}

#[test]
fn what_a_timer_sets_off_comes_before_later_timers() {
    for mode in [Mode::Stepped, SIMULATED] {
        run(mode, async {
            let log = Log::new();
            log.after(5 * HOUR, "late");
            log.after(30 * HOUR, "too-late");
            let chained = log.clone();
            tokio::spawn(async move {
                sleep(HOUR).await;
                for _ in 0..1000 {
                    tokio::task::yield_now().await;
                }
                chained.note("first");
                chained.after(2 * HOUR, "second");
            });

            advance(24 * HOUR).await;
            log.note("end");
            assert_eq!(log.text(), "first@1 second@3 late@5 end@24");
        });
    }
}

#[test]
fn time_is_not_skipped_while_something_is_held_or_looked_at() {
    run(Mode::Stepped, async {
        let log = Log::new();
        let slow = log.clone();
        tokio::spawn(async move {
            sleep(HOUR).await;
            let held = hold();
            let disk = || std::thread::sleep(Duration::from_millis(20));
            tokio::task::spawn_blocking(disk).await.unwrap();
            slow.note("written");
            drop(held);

            idle().await;
            slow.note("seen");
        });

        advance(3 * HOUR).await;
        assert_eq!(log.text(), "written@1 seen@1");
    });
}

#[test]
fn settling_sees_out_brief_pauses_but_not_for_ever() {
    run(SIMULATED, async {
        let log = Log::new();
        log.after(Duration::from_secs(1), "brief");
        log.after(Duration::from_secs(3), "long");
        settle().await;
        assert_eq!((log.text(), now().as_second()), ("brief@0".into(), 1));

        tokio::spawn(async {
            loop {
                sleep(Duration::from_millis(500)).await;
            }
        });
        settle().await;
        assert_eq!(now().as_second(), 6);
    });
}

#[test]
fn an_advance_that_is_given_up_skips_no_more() {
    run(SIMULATED, async {
        tokio::select! {
            biased;
            () = advance(24 * HOUR) => panic!("the day ended before its first hour"),
            () = async { sleep(HOUR).await; assert_eq!(skipping(), 23 * HOUR) } => {}
        }
        assert_eq!((skipping(), now().as_second()), (Duration::ZERO, 3600));
    });
}

#[test]
fn a_simulation_reaches_only_its_own_ports() {
    run(SIMULATED, async {
        let address = pipes::simulated_address(([127, 0, 0, 1], 0).into()).unwrap();
        let mut incoming = pipes::listen(address).unwrap();

        assert!(
            pipes::connect("127.0.0.1", address.port())
                .unwrap()
                .is_some()
        );
        assert!(incoming.recv().await.is_some());
        assert!(pipes::connect("127.0.0.1", address.port() + 1).is_err());
    });
}
