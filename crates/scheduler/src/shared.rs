//! The state behind its lock, as the informers, the scheduling loop and the binder share it.

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::scheduler::Scheduler;

pub(crate) struct Shared {
    pub(crate) scheduler: Mutex<Scheduler>,
    /// Wakes the scheduling loop.
    pub(crate) changed: Notify,
}

impl Shared {
    /// Changes the state, and wakes the scheduling loop if that gives it work.
    pub(crate) fn change<R>(&self, change: impl FnOnce(&mut Scheduler) -> R) -> R {
        let mut scheduler = self.scheduler.lock();
        let result = change(&mut scheduler);
        if scheduler.has_work() || scheduler.wants_review() {
            self.changed.notify_one();
        }
        result
    }
}
