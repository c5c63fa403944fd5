//! Runs real skiff processes under faults or churn, as an API client. `CONTRIBUTING.md` explains both runs.
//!
//! Start in `campaign.rs`. It starts the processes (`site/`), injects `faults` while a `workload` records a `history`,
//! and has `check/` judge that.
#![allow(clippy::print_stdout)]

#[cfg(test)]
mod broken;
mod campaign;
mod check;
mod client;
mod convergence;
mod faults;
mod history;
mod server;
mod site;
mod soak;
mod workload;

use anyhow::{Result, bail};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
enum Run {
    /// Records what concurrent clients see under seeded faults, and checks it against a model. Then interrupts a whole
    /// control plane, and checks that it converges.
    Faults(campaign::Options),
    /// Churns a whole control plane, and checks that memory, file descriptors and the store stay flat.
    Soak(soak::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let run = Run::parse();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;

    let work = async {
        match &run {
            Run::Faults(options) => campaign::run(options).await,
            Run::Soak(options) => soak::run(options).await,
        }
    };

    // Dropping the work ends its processes and removes their folders.
    tokio::select! {
        outcome = Box::pin(work) => outcome,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}
