//! Owns the tasks of a component, so that they end together.

use futures::future::BoxFuture;
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

/// A task of a component panicked, and the component has stopped.
#[derive(Debug, thiserror::Error)]
#[error("internal error, please report it: {0}")]
pub struct Crashed(#[from] JoinError);

/// The tasks of one component. Dropping this aborts them.
#[derive(Default)]
pub struct Tasks(JoinSet<()>);

impl Tasks {
    /// Starts a task.
    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_boxed(Box::pin(task));
    }

    /// tokio compiles all of its machinery anew for each type of task.
    fn spawn_boxed(&mut self, task: BoxFuture<'static, ()>) {
        self.0.spawn(task);
    }

    /// Runs until `stop` is cancelled or a task panics, and returns once every task has ended.
    pub async fn run_until(mut self, stop: &CancellationToken) -> Result<(), Crashed> {
        let outcome = loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break Ok(()),
                Some(ended) = self.0.join_next() => if let Err(panic) = ended {
                    break Err(panic.into());
                },
            }
        };

        self.0.shutdown().await;
        outcome
    }
}
