//! The embedded back end: one thread commits writes in groups, and one task shows each group to the cache.

mod acknowledged;
mod file;
mod guarded;
mod log;
mod segment;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use self::log::Log;
use crate::driver::{Content, Driver, Feed, Outcome, Record, Replacement, Write};
use crate::{Error, Fsync, OpenError, Revision};

/// etcd's default limit on a request, so that all back ends take the same objects.
pub(crate) const LARGEST_WRITE: usize = 1536 * 1024;
/// Further writers wait their turn.
const QUEUE: usize = 1024;
/// A group is closed at either of these.
const GROUP_WRITES: usize = 512;
const GROUP_BYTES: usize = 8 << 20;
/// A commit costs as much CPU as dozens of writes. So after a group of several, the next one stays open for up to
/// [`PAUSES`] of these, for as long as writes keep coming. A lone writer never waits.
const PAUSE: Duration = Duration::from_micros(250);
const PAUSES: usize = 4;

type Reply = oneshot::Sender<Result<Outcome, Error>>;

enum Request {
    Write(Write, Reply),
    Replace(Content, Revision, oneshot::Sender<Result<Revision, Error>>),
    Stop,
}

/// What is on disk, or has failed.
enum Committed {
    Group {
        records: Vec<Record>,
        replies: Vec<(Reply, Result<Outcome, Error>)>,
    },
    Replacement(
        Result<Replacement, Error>,
        oneshot::Sender<Result<Revision, Error>>,
    ),
}

pub(crate) struct Embedded {
    requests: mpsc::Sender<Request>,
    failed: Arc<AtomicBool>,
    tasks: TaskTracker,
}

impl Embedded {
    pub(crate) async fn open(
        directory: PathBuf,
        fsync: Fsync,
        feed: Arc<dyn Feed>,
    ) -> Result<Self, OpenError> {
        let (requests, queue) = mpsc::channel(QUEUE);
        let (committed, groups) = mpsc::channel(2);
        let (report, opened) = oneshot::channel();
        let failed = Arc::new(AtomicBool::new(false));
        let work = {
            let directory = directory.clone();
            let feed = feed.clone();
            let failed = failed.clone();
            move || match Log::open(&directory, fsync, &*feed) {
                Ok(log) => {
                    let _ = report.send(Ok(()));
                    Committer {
                        log,
                        queue,
                        put_off: None,
                        failed,
                        failure: None,
                    }
                    .run(&committed);
                }
                Err(error) => drop(report.send(Err(error))),
            }
        };
        let thread = std::thread::Builder::new().name("store-commit".to_owned());
        thread.spawn(work).map_err(|cause| OpenError::Io {
            path: directory.clone(),
            cause,
        })?;
        let panicked = |_| OpenError::Damaged {
            path: directory.join(file::NAME),
            cause: "unreadable".to_owned(),
        };
        opened.await.map_err(panicked)??;
        let tasks = TaskTracker::new();
        tasks.spawn(publish(groups, feed));
        tasks.close();
        Ok(Self {
            requests,
            failed,
            tasks,
        })
    }
}

impl Driver for Embedded {
    fn write(&self, write: Write) -> BoxFuture<'_, Result<Outcome, Error>> {
        Box::pin(async move {
            if size(&write) > LARGEST_WRITE {
                return Err(Error::TooLarge);
            }
            let (reply, outcome) = oneshot::channel();
            self.requests
                .send(Request::Write(write, reply))
                .await
                .map_err(|_| Error::closed())?;
            outcome
                .await
                .map_err(|_| Error::Unknown("the store stopped during the write".to_owned()))?
        })
    }

    fn replace(&self, content: Content, above: Revision) -> BoxFuture<'_, Result<Revision, Error>> {
        Box::pin(async move {
            let (reply, outcome) = oneshot::channel();
            self.requests
                .send(Request::Replace(content, above, reply))
                .await
                .map_err(|_| Error::closed())?;
            outcome
                .await
                .map_err(|_| Error::Unknown("the store stopped during the restore".to_owned()))?
        })
    }

    fn newest(&self) -> Option<BoxFuture<'_, Result<Revision, Error>>> {
        None
    }

    fn healthy(&self) -> bool {
        !self.failed.load(Ordering::Relaxed) && !self.requests.is_closed() && !self.tasks.is_empty()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let _ = self.requests.send(Request::Stop).await;
            self.tasks.wait().await;
        })
    }
}

/// Runs on the runtime, where waking each writer and watcher needs no system call. Ends once the file is released.
async fn publish(mut groups: mpsc::Receiver<Committed>, feed: Arc<dyn Feed>) {
    while let Some(committed) = groups.recv().await {
        let (records, replies) = match committed {
            Committed::Group { records, replies } => (records, replies),
            Committed::Replacement(new, reply) => {
                let feed = feed.clone();
                let revision = new.as_ref().map(|new| new.revision).map_err(Error::clone);
                let show = move || {
                    new.into_iter().for_each(|new| new.show_to(&*feed));
                    let _ = reply.send(revision);
                };
                if tokio::task::spawn_blocking(show).await.is_err() {
                    // The cache no longer shows the file, so nothing more is written.
                    return;
                }
                continue;
            }
        };
        if let Some(through) = records.last().map(|record| record.revision) {
            feed.apply(records, through);
        }
        for (reply, outcome) in replies {
            let _ = reply.send(outcome);
        }
    }
}

struct Committer {
    log: Log,
    queue: mpsc::Receiver<Request>,
    /// The replacement that closed the last group.
    put_off: Option<Request>,
    failed: Arc<AtomicBool>,
    /// After a failed commit nobody knows what the disk holds, so nothing more is written.
    failure: Option<String>,
}

impl Committer {
    fn run(mut self, committed: &mpsc::Sender<Committed>) {
        let mut pauses = 0;
        while let Some(first) = self.put_off.take().or_else(|| self.queue.blocking_recv()) {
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
                    bytes += size(&write);
                    group.push((write, reply));
                }
                Request::Replace(..) => {
                    self.put_off = Some(request);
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

pub(crate) fn size(write: &Write) -> usize {
    write.key.len() + write.value.as_ref().map_or(0, |value| value.len())
}
