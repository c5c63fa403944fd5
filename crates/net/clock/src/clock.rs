//! A cluster's clock, and the runtime that it belongs to.

use std::cell::RefCell;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use tokio::runtime::{Builder, Runtime};

use crate::advance::Progress;
use crate::idle::Idleness;
use crate::pipes::Ports;
use crate::timers::{self, Timers};

thread_local! {
    static CURRENT: RefCell<Option<Arc<Clock>>> = const { RefCell::new(None) };
}

/// How a cluster's time passes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// As real time does, on many threads.
    Real,
    /// As real time does, and it can be advanced. The cluster has one thread.
    Stepped,
    /// From the given time on, and only while nothing else can be done, so that the machine's speed does not matter.
    /// The cluster has one thread, and no sockets.
    Simulated(Timestamp),
}

/// The time of one cluster: real time plus a lead, which only grows.
pub struct Clock {
    pub(crate) mode: Mode,
    lead_nanoseconds: AtomicU64,
    /// When a simulation began, by tokio's stopped clock.
    began: OnceLock<tokio::time::Instant>,
    pub(crate) timers: Timers,
    pub(crate) idleness: Idleness,
    pub(crate) progress: Progress,
    pub(crate) ports: Ports,
}

impl Clock {
    /// Builds a runtime with a new clock, which also becomes that of the calling thread. `configure` adds the caller's settings.
    pub fn runtime(mode: Mode, configure: impl FnOnce(&mut Builder)) -> io::Result<Runtime> {
        let mut builder = match mode {
            Mode::Real => Builder::new_multi_thread(),
            Mode::Stepped | Mode::Simulated(_) => Builder::new_current_thread(),
        };
        match mode {
            Mode::Real | Mode::Stepped => builder.enable_all(),
            Mode::Simulated(_) => builder.enable_time().start_paused(true),
        };
        configure(&mut builder);

        let clock = Arc::new(Self::new(mode));
        CURRENT.set(Some(clock.clone()));
        let shared = clock.clone();
        builder.on_thread_start(move || CURRENT.set(Some(shared.clone())));
        if mode == Mode::Real {
            return builder.build();
        }

        let parking = clock.clone();
        builder.on_thread_park(move || parking.idleness.announce());
        let runtime = builder.build()?;
        let _ = clock
            .began
            .set(runtime.block_on(async { tokio::time::Instant::now() }));
        runtime.spawn(timers::fire_when_due(clock));
        Ok(runtime)
    }

    fn new(mode: Mode) -> Self {
        Self {
            mode,
            lead_nanoseconds: AtomicU64::new(0),
            began: OnceLock::new(),
            timers: Timers::default(),
            idleness: Idleness::default(),
            progress: Progress::default(),
            ports: Ports::default(),
        }
    }

    /// The clock of this thread, if it can be advanced.
    pub(crate) fn stepped() -> Option<Arc<Self>> {
        with_current(|clock| (clock.mode != Mode::Real).then(|| clock.clone())).flatten()
    }

    fn lead(&self) -> Duration {
        Duration::from_nanos(self.lead_nanoseconds.load(Ordering::Relaxed))
    }

    pub(crate) fn raise_lead(&self, lead: Duration) {
        let nanoseconds = u64::try_from(lead.as_nanos()).unwrap_or(u64::MAX);
        self.lead_nanoseconds
            .fetch_max(nanoseconds, Ordering::Relaxed);
        self.timers.review();
    }

    fn now(&self) -> Timestamp {
        let (base, since) = match (self.mode, self.began.get()) {
            (Mode::Simulated(start), Some(began)) => (start, began.elapsed()),
            _ => (real_now(), Duration::ZERO),
        };
        base.checked_add(since + self.lead())
            .unwrap_or(Timestamp::MAX)
    }
}

/// `None` also while the thread is ending.
fn with_current<T>(read: impl FnOnce(&Arc<Clock>) -> T) -> Option<T> {
    let read = CURRENT.try_with(|current| current.borrow().as_ref().map(read));
    read.ok().flatten()
}

/// The cluster's time of day.
pub fn now() -> Timestamp {
    with_current(|clock| clock.now()).unwrap_or_else(real_now)
}

/// The machine's time of day, which is that of credentials and of other processes.
pub fn real_now() -> Timestamp {
    Timestamp::now()
}

/// Whether this thread's clock can be advanced.
pub fn is_enabled() -> bool {
    with_current(|clock| clock.mode != Mode::Real).unwrap_or(false)
}

/// How far cluster time is ahead of real time.
pub fn lead() -> Duration {
    with_current(|clock| clock.lead()).unwrap_or_default()
}

/// Takes up the lead of stored objects at once, unless the clock has a greater one. Returns `false` if the thread has no clock.
pub fn catch_up(lead: Duration) -> bool {
    // A simulation was told when to begin.
    let raise = |clock: &Arc<Clock>| {
        if !matches!(clock.mode, Mode::Simulated(_)) {
            clock.raise_lead(lead);
        }
    };
    with_current(raise).is_some()
}
