//! Ctrl-C and SIGTERM, caught so that servers and their folders are removed.

use anyhow::{Result, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(crate) struct Signals([Signal; 2]);

impl Signals {
    pub(crate) fn catch() -> Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    pub(crate) async fn unless<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            outcome = work => outcome,
            _ = interrupt.recv() => bail!("interrupted"),
            _ = terminate.recv() => bail!("terminated"),
        }
    }
}
