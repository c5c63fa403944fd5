//! The revision that the cache has applied, and the tasks that wait for a later one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{Error, Revision};

#[derive(Default)]
pub(crate) struct Progress {
    revision: AtomicU64,
    waiters: Mutex<Waiters>,
}

/// The awaited revision, and a serial number.
type Ticket = (Revision, u64);

#[derive(Default)]
struct Waiters {
    queue: BTreeMap<Ticket, oneshot::Sender<()>>,
    serial: u64,
    closed: bool,
}

impl Progress {
    pub(crate) fn revision(&self) -> Revision {
        self.revision.load(Ordering::Acquire)
    }

    pub(crate) async fn wait_for(&self, revision: Revision) -> Result<(), Error> {
        let (sender, reached) = oneshot::channel();
        let _guard = {
            let mut waiters = self.waiters.lock();
            if self.revision() >= revision {
                return Ok(());
            }
            if waiters.closed {
                return Err(Error::closed());
            }
            waiters.serial += 1;
            let ticket = (revision, waiters.serial);
            waiters.queue.insert(ticket, sender);
            WaitGuard {
                progress: self,
                ticket,
            }
        };
        reached.await.map_err(|_| Error::closed())
    }

    pub(super) fn move_to(&self, revision: Revision) {
        let mut waiters = self.waiters.lock();
        self.revision.store(revision, Ordering::Release);
        while let Some(first) = waiters
            .queue
            .first_entry()
            .filter(|first| first.key().0 <= revision)
        {
            let _ = first.remove().send(());
        }
    }

    pub(super) fn close(&self) {
        let mut waiters = self.waiters.lock();
        waiters.closed = true;
        waiters.queue.clear();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.waiters.lock().closed
    }
}

/// Leaves the queue when a waiter gives up, since its revision may never come.
struct WaitGuard<'p> {
    progress: &'p Progress,
    ticket: Ticket,
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        self.progress.waiters.lock().queue.remove(&self.ticket);
    }
}
