//! One priority level: its seats, and the fair queue of the requests that wait for one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;
use skiff_chance::HashMap;
use tokio::sync::oneshot;

/// What a level may use. A level without any is exempt.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) nominal: i64,
    /// How many of those other levels may use while it does not.
    pub(crate) lendable: i64,
    pub(crate) borrowable: i64,
    /// Without it, a request that finds no seat is refused.
    pub(crate) queuing: Option<Queuing>,
}

#[derive(Clone, Copy)]
pub(crate) struct Queuing {
    pub(crate) queues: u64,
    pub(crate) hand_size: u64,
    pub(crate) length_limit: usize,
}

pub(crate) struct PriorityLevel {
    state: Mutex<State>,
    /// The seats that all levels together could still lend.
    spare: Arc<AtomicI64>,
}

#[derive(Default)]
struct State {
    limits: Option<Limits>,
    in_use: i64,
    waiting: BTreeMap<VirtualTime, Waiter>,
    /// Only those that hold a request.
    queues: HashMap<u64, Queue>,
    /// The virtual time of the request that was dispatched last.
    clock: i64,
    serial: u64,
}

/// When a request is due, counted in seats given to its queue, and a serial number. A queue that was empty starts at
/// the level's clock, so a light flow goes ahead of a heavy one's backlog.
type VirtualTime = (i64, u64);

struct Waiter {
    seats: i64,
    queue: u64,
    admit: oneshot::Sender<()>,
}

#[derive(Clone, Copy, Default)]
struct Queue {
    length: usize,
    next_due: i64,
}

/// Seats, or a place in a queue. Dropping it gives up either.
pub(crate) struct Seats {
    level: Arc<PriorityLevel>,
    seats: i64,
    due: Option<VirtualTime>,
}

pub(crate) enum Dispatch {
    Now(Seats),
    /// The seats are held once the signal comes.
    Later(Seats, oneshot::Receiver<()>),
    Refused(Rejection),
}

#[derive(Clone, Copy)]
pub(crate) enum Rejection {
    ConcurrencyLimit,
    QueueFull,
    TimeOut,
}

impl Rejection {
    /// As metrics name it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::ConcurrencyLimit => "concurrency-limit",
            Self::QueueFull => "queue-full",
            Self::TimeOut => "time-out",
        }
    }
}

impl PriorityLevel {
    pub(crate) fn new(spare: &Arc<AtomicI64>) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            spare: spare.clone(),
        })
    }

    pub(crate) fn set_limits(&self, limits: Option<Limits>) {
        self.change(|state| state.limits = limits);
    }

    /// Its nominal seats, those in use, and the requests that wait.
    pub(crate) fn load(&self) -> [i64; 3] {
        let state = self.state.lock();
        [
            state.limits.map_or(0, |limits| limits.nominal),
            state.in_use,
            state.waiting.len() as i64,
        ]
    }

    /// No request takes more than 15% of the level's seats. `flow` gives the hash that chooses its queues.
    pub(crate) fn enter(self: &Arc<Self>, seats: i64, flow: impl FnOnce() -> u64) -> Dispatch {
        let mut state = self.state.lock();
        let max_seats = state
            .limits
            .map_or(1, |limits| (limits.nominal * 15 + 99) / 100);
        let seats = seats.min(max_seats).max(1);
        let hold = |due| Seats {
            level: self.clone(),
            seats,
            due,
        };

        if state.waiting.is_empty() && self.try_take_seats(&mut state, seats) {
            return Dispatch::Now(hold(None));
        }

        let Some(queuing) = state.limits.and_then(|limits| limits.queuing) else {
            return Dispatch::Refused(Rejection::ConcurrencyLimit);
        };
        let Some(queue) = state.shortest_queue(queuing, flow()) else {
            return Dispatch::Refused(Rejection::QueueFull);
        };

        let (admit, admitted) = oneshot::channel();
        let due = state.enqueue(Waiter {
            seats,
            queue,
            admit,
        });
        self.dispatch(&mut state);
        Dispatch::Later(hold(Some(due)), admitted)
    }

    /// Takes the seats if they are free. An idle level always has room, so that none is shut out.
    fn try_take_seats(&self, state: &mut State, seats: i64) -> bool {
        let fits = state.limits.is_none_or(|limits| {
            let excess = state.in_use + seats - limits.nominal;
            state.in_use == 0
                || excess <= 0
                || excess <= limits.borrowable && self.spare.load(Ordering::Relaxed) >= seats
        });
        if fits {
            self.account(state, |state| state.in_use += seats);
        }
        fits
    }

    fn change(&self, edit: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        self.account(&mut state, edit);
        self.dispatch(&mut state);
    }

    fn dispatch(&self, state: &mut State) {
        while let Some((due, seats)) = state
            .waiting
            .first_key_value()
            .map(|(due, first)| (*due, first.seats))
            && self.try_take_seats(state, seats)
        {
            state.clock = due.0;
            if let Some(waiter) = state.leave_queue(due) {
                let _ = waiter.admit.send(());
            }
        }
    }

    /// Makes a change, and keeps the count of spare seats in step with it.
    fn account(&self, state: &mut State, edit: impl FnOnce(&mut State)) {
        let lent = |state: &State| {
            state
                .limits
                .map_or(0, |it| it.lendable.min(it.nominal - state.in_use))
        };
        let before = lent(state);
        edit(state);
        if lent(state) != before {
            self.spare
                .fetch_add(lent(state) - before, Ordering::Relaxed);
        }
    }
}

impl State {
    /// Shuffle sharding: a flow is dealt a few queues out of many, so two flows rarely share all of theirs.
    /// `None` if they are all full.
    fn shortest_queue(&self, queuing: Queuing, flow: u64) -> Option<u64> {
        let mut dealer = fastrand::Rng::with_seed(flow);
        let hand = (0..queuing.hand_size).map(|_| dealer.u64(..queuing.queues.max(1)));

        let length = |number: &u64| self.queues.get(number).map_or(0, |queue| queue.length);
        hand.min_by_key(length)
            .filter(|number| length(number) < queuing.length_limit)
    }

    fn enqueue(&mut self, waiter: Waiter) -> VirtualTime {
        let queue = self.queues.entry(waiter.queue).or_default();
        let start = queue.next_due.max(self.clock);
        queue.length += 1;
        queue.next_due = start + waiter.seats;

        self.serial += 1;
        let due = (start, self.serial);
        self.waiting.insert(due, waiter);
        due
    }

    fn leave_queue(&mut self, due: VirtualTime) -> Option<Waiter> {
        let waiter = self.waiting.remove(&due)?;
        match self.queues.get_mut(&waiter.queue) {
            Some(queue) if queue.length > 1 => queue.length -= 1,
            _ => drop(self.queues.remove(&waiter.queue)),
        }
        Some(waiter)
    }
}

impl Drop for Seats {
    fn drop(&mut self) {
        self.level.change(|state| {
            if self.due.and_then(|due| state.leave_queue(due)).is_none() {
                state.in_use -= self.seats;
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn level(
        spare: &Arc<AtomicI64>,
        nominal: i64,
        lendable: i64,
        length_limit: usize,
    ) -> Arc<PriorityLevel> {
        let level = PriorityLevel::new(spare);
        let queuing = Queuing {
            queues: 64,
            hand_size: 1,
            length_limit,
        };

        let queuing = Some(queuing).filter(|_| length_limit > 0);
        level.set_limits(Some(Limits {
            nominal,
            lendable,
            borrowable: i64::MAX,
            queuing,
        }));
        level
    }

    fn fill(level: &Arc<PriorityLevel>) -> Vec<Seats> {
        std::iter::from_fn(|| {
            if let Dispatch::Now(held) = level.enter(1, || 0) {
                Some(held)
            } else {
                None
            }
        })
        .collect()
    }

    #[test]
    fn a_level_borrows_what_others_can_spare_and_never_keeps_them_from_their_own() {
        let spare = Arc::default();
        let busy = level(&spare, 4, 2, 0);
        let quiet = level(&spare, 10, 5, 0);
        let held = fill(&busy);
        assert_eq!((held.len(), fill(&quiet).len()), (9, 10));
        drop(held);
        assert_eq!(spare.load(Ordering::Relaxed), 7);
    }

    #[test]
    fn a_light_flow_passes_a_heavy_ones_backlog_and_leavers_hold_nothing() {
        let level = level(&Arc::default(), 1, 0, 5);
        let wait = |flow| match level.enter(1, || flow) {
            Dispatch::Later(held, admitted) => (held, admitted),
            _ => panic!("it should wait"),
        };
        let running = fill(&level);
        let mut heavy: Vec<_> = (0..5).map(|_| wait(1)).collect();
        assert!(matches!(
            level.enter(1, || 1),
            Dispatch::Refused(Rejection::QueueFull)
        ));

        let mut light = wait(2);
        drop(running);
        assert!(heavy[0].1.try_recv().is_ok() && light.1.try_recv().is_err());
        heavy.remove(0);
        assert!(light.1.try_recv().is_ok() && heavy[0].1.try_recv().is_err());
        drop((heavy, light));
        assert_eq!(level.load(), [1, 0, 0]);
    }
}
