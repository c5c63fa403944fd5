//! The thread and the runtime that a cluster runs on.
//!
//! With its own, a cluster answers while a test blocks, ignores a paused clock, and has no task that outlives it.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures::future::BoxFuture;
use skiff_clock::{Clock, Mode};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::control_plane::{Access, ControlPlane};
use crate::error::Error;
use crate::options::Options;

/// Deep objects are walked recursively. Only the part of a stack that is used takes memory.
const STACK_BYTES: usize = 8 << 20;
/// Tests run many clusters at once, each of which would otherwise have a thread for every core.
const MOST_THREADS_IN_MEMORY: usize = 4;
const NAME: &str = "skiff-cluster";

pub(crate) struct ClusterThread {
    stop: CancellationToken,
    /// Closed when the thread has nothing left to do.
    failures: mpsc::Receiver<Error>,
    handle: Option<JoinHandle<()>>,
}

impl ClusterThread {
    pub(crate) fn start(options: Options) -> BoxFuture<'static, Result<(Self, Access), Error>> {
        Box::pin(async move {
            let stop = CancellationToken::new();
            let (report, started) = oneshot::channel();
            let (fail, failures) = mpsc::channel(1);

            let mode = if options.enable_clock {
                Mode::Stepped
            } else {
                Mode::Real
            };
            let stopped = stop.clone();
            let work = move || match runtime(mode, &options) {
                Ok(runtime) => {
                    runtime.block_on(run(options, report, &fail, stopped));
                    // Only a name lookup could take longer.
                    runtime.shutdown_timeout(Duration::from_secs(2));
                }
                Err(error) => drop(report.send(Err(Error::component(error)))),
            };
            let handle = Some(spawn(work)?);

            // Made before the wait, so that a start which fails or is given up stops the thread.
            let this = Self {
                stop,
                failures,
                handle,
            };
            let access = started
                .await
                .map_err(|_| Error::component("the cluster crashed as it started"))??;
            Ok((this, access))
        })
    }

    pub(crate) async fn failed(&mut self) -> Error {
        self.failures
            .recv()
            .await
            .unwrap_or_else(|| Error::component("the cluster has crashed"))
    }

    pub(crate) async fn stop(mut self) {
        self.stop.cancel();
        while self.failures.recv().await.is_some() {}
    }
}

pub(crate) fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    let builder = thread::Builder::new()
        .name(NAME.into())
        .stack_size(STACK_BYTES);
    builder.spawn(work).map_err(Error::component)
}

pub(crate) fn runtime(mode: Mode, options: &Options) -> std::io::Result<Runtime> {
    Clock::runtime(mode, |builder| {
        builder.thread_name(NAME).thread_stack_size(STACK_BYTES);
        if options.data_dir.is_none() {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            builder.worker_threads(cores.min(MOST_THREADS_IN_MEMORY));
        }
    })
}

async fn run(
    options: Options,
    report: oneshot::Sender<Result<Access, Error>>,
    fail: &mpsc::Sender<Error>,
    stop: CancellationToken,
) {
    let mut plane = match stop.run_until_cancelled(ControlPlane::start(options)).await {
        Some(Ok(plane)) => plane,
        Some(Err(error)) => return drop(report.send(Err(error))),
        None => return,
    };
    let _ = report.send(Ok(plane.access.clone()));

    while let Some(error) = stop.run_until_cancelled(plane.failed()).await {
        let _ = fail.try_send(error);
    }
    plane.stop().await;
}

impl Drop for ClusterThread {
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.handle.take().map(JoinHandle::join);
    }
}
