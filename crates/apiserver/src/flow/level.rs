//! One priority level: its seats, and the fair queue of the requests that wait for one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// What a level may use. A level without any is exempt.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) nominal: i64,
    /// How many of those other levels may use while it does not.
    pub(super) lendable: i64,
    pub(super) borrowable: i64,
    /// Without it, a request that finds no seat is refused.
    pub(super) queuing: Option<Queuing>,
}

#[derive(Clone, Copy)]
pub(super) struct Queuing {
    pub(super) queues: u64,
    pub(super) hand_size: u64,
    pub(super) length_limit: usize,
}

pub(super) struct Level {
    state: Mutex<State>,
    /// The seats that all levels together could still lend.
    spare: Arc<AtomicI64>,
}

#[derive(Default)]
struct State {
    limits: Option<Limits>,
    in_use: i64,
    waiting: BTreeMap<Turn, Waiter>,
    /// Only those that hold a request.
    queues: HashMap<u64, Queue>,
    /// The turn that was served last.
    clock: i64,
    serial: u64,
}

/// When a request is due, counted in seats given to its queue, and a serial number. A queue that was empty starts at
/// the level's clock, so a light flow goes ahead of a heavy one's backlog.
type Turn = (i64, u64);

struct Waiter {
    seats: i64,
    queue: u64,
    admit: oneshot::Sender<()>,
}

#[derive(Clone, Copy, Default)]
struct Queue {
    length: usize,
    next_turn: i64,
}

/// Seats, or a place in a queue. Dropping it gives up either.
pub(crate) struct Ticket {
    level: Arc<Level>,
    seats: i64,
    turn: Option<Turn>,
}

pub(super) enum Admission {
    Now(Ticket),
    /// The ticket holds its seats once the signal comes.
    Later(Ticket, oneshot::Receiver<()>),
    /// With the reason, as metrics name it.
    Refused(&'static str),
}

impl Level {
    pub(super) fn new(spare: &Arc<AtomicI64>) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            spare: spare.clone(),
        })
    }

    pub(super) fn set_limits(&self, limits: Option<Limits>) {
        self.change(|state| state.limits = limits);
    }

    /// Its nominal seats, those in use, and the requests that wait.
    pub(super) fn load(&self) -> [i64; 3] {
        let state = self.state.lock();
        [
            state.limits.map_or(0, |limits| limits.nominal),
            state.in_use,
            state.waiting.len() as i64,
        ]
    }

    /// No request takes more than 15% of the level's seats. `flow` gives the hash that chooses its queues.
    pub(super) fn enter(self: &Arc<Self>, seats: i64, flow: impl FnOnce() -> u64) -> Admission {
        let mut state = self.state.lock();
        let seats = seats
            .min(
                state
                    .limits
                    .map_or(1, |limits| (limits.nominal * 15 + 99) / 100),
            )
            .max(1);
        if state.waiting.is_empty() && self.seat(&mut state, seats) {
            return Admission::Now(Ticket {
                level: self.clone(),
                seats,
                turn: None,
            });
        }
        let Some(queuing) = state.limits.and_then(|limits| limits.queuing) else {
            return Admission::Refused("concurrency-limit");
        };
        // A flow has a few queues out of many, so two flows rarely share all of theirs.
        let mut dealer = fastrand::Rng::with_seed(flow());
        let hand = (0..queuing.hand_size).map(|_| dealer.u64(..queuing.queues.max(1)));
        let known = hand.map(|number| {
            (
                number,
                state.queues.get(&number).copied().unwrap_or_default(),
            )
        });
        let shortest = known
            .min_by_key(|(_, queue)| queue.length)
            .filter(|it| it.1.length < queuing.length_limit);
        let Some((number, queue)) = shortest else {
            return Admission::Refused("queue-full");
        };
        state.serial += 1;
        let turn = (queue.next_turn.max(state.clock), state.serial);
        let (admit, admitted) = oneshot::channel();
        state.queues.insert(
            number,
            Queue {
                length: queue.length + 1,
                next_turn: turn.0 + seats,
            },
        );
        state.waiting.insert(
            turn,
            Waiter {
                seats,
                queue: number,
                admit,
            },
        );
        self.dispatch(&mut state);
        Admission::Later(
            Ticket {
                level: self.clone(),
                seats,
                turn: Some(turn),
            },
            admitted,
        )
    }

    /// Takes the seats if they are free. An idle level always has room, so that none is shut out.
    fn seat(&self, state: &mut State, seats: i64) -> bool {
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
        while let Some((turn, seats)) = state
            .waiting
            .first_key_value()
            .map(|(turn, first)| (*turn, first.seats))
            && self.seat(state, seats)
        {
            state.clock = turn.0;
            state
                .leave_queue(turn)
                .into_iter()
                .for_each(|waiter| _ = waiter.admit.send(()));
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
    fn leave_queue(&mut self, turn: Turn) -> Option<Waiter> {
        let waiter = self.waiting.remove(&turn)?;
        match self.queues.get_mut(&waiter.queue) {
            Some(queue) if queue.length > 1 => queue.length -= 1,
            _ => drop(self.queues.remove(&waiter.queue)),
        }
        Some(waiter)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.level.change(|state| {
            if self.turn.and_then(|turn| state.leave_queue(turn)).is_none() {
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
    ) -> Arc<Level> {
        let level = Level::new(spare);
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

    fn fill(level: &Arc<Level>) -> Vec<Ticket> {
        std::iter::from_fn(|| {
            if let Admission::Now(ticket) = level.enter(1, || 0) {
                Some(ticket)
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
            Admission::Later(ticket, admitted) => (ticket, admitted),
            _ => panic!("it should wait"),
        };
        let running = fill(&level);
        let mut heavy: Vec<_> = (0..5).map(|_| wait(1)).collect();
        assert!(matches!(
            level.enter(1, || 1),
            Admission::Refused("queue-full")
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
