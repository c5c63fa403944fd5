//! The embedded back end: one thread commits writes in groups, and one task shows each group to the cache.

mod acknowledged;
mod committer;
mod deferred;
mod file;
mod fsync;
mod log;
mod segment;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use self::committer::{Committed, Committer, Request};
use self::log::Log;
use crate::driver::{CacheWriter, Content, Driver, MAX_WRITE_BYTES, Outcome, Write};
use crate::{Error, OpenError, Revision};

pub use self::fsync::Fsync;

/// Further writers wait their turn.
const QUEUE_LENGTH: usize = 1024;

pub(crate) struct Embedded {
    requests: mpsc::Sender<Request>,
    failed: Arc<AtomicBool>,
    tasks: TaskTracker,
}

impl Embedded {
    pub(crate) async fn open(
        directory: PathBuf,
        fsync: Fsync,
        feed: Arc<dyn CacheWriter>,
    ) -> Result<Self, OpenError> {
        let (requests, queue) = mpsc::channel(QUEUE_LENGTH);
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
                    Committer::new(log, queue, failed).run(&committed);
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
            if write.size() > MAX_WRITE_BYTES {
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
async fn publish(mut groups: mpsc::Receiver<Committed>, feed: Arc<dyn CacheWriter>) {
    while let Some(committed) = groups.recv().await {
        let (records, replies) = match committed {
            Committed::Group { records, replies } => (records, replies),
            Committed::Replacement(new, reply) => {
                let feed = feed.clone();
                let revision = new.as_ref().map(|new| new.revision).map_err(Error::clone);
                let show = move || {
                    new.into_iter().for_each(|new| new.load_into(&*feed));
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
