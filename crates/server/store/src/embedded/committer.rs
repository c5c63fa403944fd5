//! The thread that owns the file. It gathers writes into groups, and commits each group in one transaction.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::file;
use super::log::Log;
use crate::driver::{Content, Outcome, Record, Replacement, Write};
use crate::{Error, Revision};

/// A group is closed at either of these.
const GROUP_WRITES: usize = 512;
const GROUP_BYTES: usize = 8 << 20;
/// A commit costs as much CPU as dozens of writes. So after a group of several, the next one stays open for up to
/// [`PAUSES`] of these, for as long as writes keep coming. A lone writer never waits.
const PAUSE: Duration = Duration::from_micros(250);
const PAUSES: usize = 4;

pub(super) type Reply = oneshot::Sender<Result<Outcome, Error>>;

pub(super) enum Request {
    Write(Write, Reply),
    Replace(Content, Revision, oneshot::Sender<Result<Revision, Error>>),
    Stop,
}

/// What is on disk, or has failed.
pub(super) enum Committed {
    Group {
        records: Vec<Record>,
        replies: Vec<(Reply, Result<Outcome, Error>)>,
    },
    Replacement(
        Result<Replacement, Error>,
        oneshot::Sender<Result<Revision, Error>>,
    ),
}

pub(super) struct Committer {
    log: Log,
    queue: mpsc::Receiver<Request>,
    /// The replacement that closed the last group.
    postponed: Option<Request>,
    failed: Arc<AtomicBool>,
    /// After a failed commit nobody knows what the disk holds, so nothing more is written.
    failure: Option<String>,
}

impl Committer {
    pub(super) fn new(log: Log, queue: mpsc::Receiver<Request>, failed: Arc<AtomicBool>) -> Self {
        Self {
            log,
            queue,
            postponed: None,
            failed,
            failure: None,
        }
    }

    pub(super) fn run(mut self, committed: &mpsc::Sender<Committed>) {
        let mut pauses = 0;
        while let Some(first) = self.postponed.take().or_else(|| self.queue.blocking_recv()) {
            let done = if let Request::Replace(content, above, reply) = first {
                Committed::Replacement(self.attempt(|log| log.replace(content, above)), reply)
            } else {
                let group = self.gather(first, pauses);
                pauses = if group.len() > 1 { PAUSES } else { 0 };
                self.commit(group)
            };
            if committed.blocking_send(done).is_err() {
                break;
            }
        }
    }

    fn gather(&mut self, first: Request, mut pauses: usize) -> Vec<(Write, Reply)> {
        let mut group = Vec::new();
        let mut bytes = 0;
        let mut next = Some(first);

        while let Some(request) = next.take() {
            match request {
                Request::Write(write, reply) => {
                    bytes += write.size();
                    group.push((write, reply));
                }
                Request::Replace(..) => {
                    self.postponed = Some(request);
                    break;
                }
                Request::Stop => self.queue.close(),
            }

            if group.len() >= GROUP_WRITES || bytes >= GROUP_BYTES {
                break;
            }
            if pauses > 0 && self.queue.is_empty() {
                pauses -= 1;
                std::thread::sleep(PAUSE);
            }
            next = self.queue.try_recv().ok();
        }
        group
    }

    fn commit(&mut self, group: Vec<(Write, Reply)>) -> Committed {
        let (writes, replies): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let (records, outcomes): (_, Vec<_>) = match self.attempt(|log| log.commit(writes)) {
            Ok((records, outcomes)) => (records, outcomes.into_iter().map(Ok).collect()),
            Err(error) => (
                Vec::new(),
                replies.iter().map(|_| Err(error.clone())).collect(),
            ),
        };
        Committed::Group {
            records,
            replies: replies.into_iter().zip(outcomes).collect(),
        }
    }

    fn attempt<T>(
        &mut self,
        change: impl FnOnce(&mut Log) -> Result<T, redb::Error>,
    ) -> Result<T, Error> {
        if let Some(failure) = &self.failure {
            return Err(Error::Unavailable(failure.clone()));
        }
        change(&mut self.log).map_err(|cause| {
            let failure = format!(
                "cannot write {}: {cause}; check the disk, then restart",
                file::NAME
            );
            tracing::error!("{failure}");
            self.failed.store(true, Ordering::Relaxed);
            Error::Unknown(self.failure.insert(failure).clone())
        })
    }
}
