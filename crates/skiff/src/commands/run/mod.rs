//! `skiff run`: a cluster in memory for as long as one command runs.

pub(crate) mod keeper;
mod processes;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process};
use skiff_cluster::Cluster;

use self::processes::Supervisor;

/// The status for a failure of skiff's own, as with `env` and `timeout`.
pub(crate) const OWN_FAILURE: u8 = 125;

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    cluster: crate::commands::up::ClusterFlags,
    /// The program and its arguments. It finds the cluster through KUBECONFIG.
    #[arg(trailing_var_arg = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Until the command runs there is nothing to clean up, so signals keep their usual effect.
pub(crate) async fn run(flags: Flags) -> Result<ExitCode> {
    let mut cluster = Cluster::start(flags.cluster.into_options()?).await?;
    let folder = std::path::absolute(std::env::temp_dir())?
        .join(format!("skiff-run-{}", uuid::Uuid::new_v4().simple()));

    let mut supervisor = Supervisor::new()?;
    let mut keeper = Command::new(skiff_platform::own_executable()?);
    keeper
        .arg0(keeper::NAME)
        .arg(std::process::id().to_string())
        .arg(&folder)
        .arg(cluster.kubeconfig());
    let child = keeper.args(flags.command).spawn();
    let keeper = Pid::from_child(&child.context("cannot start skiff a second time")?);

    let mut ended = tokio::task::spawn_blocking(move || {
        let status = supervisor.follow(keeper, || false)?;
        // A keeper that was killed has left its work to us.
        if status.signaled() {
            processes::end_all(processes::mark(&folder));
            let _ = skiff_files::remove_tree(&folder);
        }
        Some(processes::code(status))
    });

    tokio::select! {
        code = &mut ended => Ok(code?.unwrap_or(OWN_FAILURE).into()),
        error = cluster.failed() => {
            let _ = kill_process(keeper, Signal::TERM);
            ended.await?;
            Err(anyhow!(error))
        }
    }
}
