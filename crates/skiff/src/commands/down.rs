//! `skiff down`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use rustix::process::{Signal, kill_process};

use crate::commands::up::{USUAL_DATA_DIR, pid_file};
use crate::flags::logging::tell;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The folder that `skiff up` was given. It stays, and the next `skiff up` resumes from it.
    #[arg(long, default_value = USUAL_DATA_DIR, value_name = "DIR")]
    data_dir: PathBuf,
}

/// Returns once the ports and the folder are free.
pub(crate) async fn run(flags: Flags) -> Result<()> {
    let folder = flags.data_dir.display();
    let holder = || {
        pid_file::holder(&flags.data_dir).map_err(|error| anyhow!("cannot read {folder}: {error}"))
    };

    let Some(lock) = holder()? else {
        ensure!(
            !is_in_use(&flags.data_dir),
            "{folder} is in use, but by a cluster that is still starting or that `skiff up` did not start"
        );
        tell(&format!("No cluster runs in the folder {folder}."));
        return Ok(());
    };
    let Some(pid) = lock.pid else {
        bail!(
            "the cluster in {folder} runs in another container or on another machine; stop it there"
        );
    };
    kill_process(pid, Signal::TERM)
        .map_err(|error| anyhow!("cannot stop process {pid}, which runs in {folder}: {error}"))?;

    let start = Instant::now();
    while holder()?.is_some_and(|lock| lock.pid == Some(pid)) {
        ensure!(
            start.elapsed() < PATIENCE,
            "process {pid} has not stopped after {PATIENCE:?}; a second `skiff down` ends it at once"
        );
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    tell(&format!(
        "Stopped the cluster. Its data stays in the folder {folder}."
    ));
    Ok(())
}

fn is_in_use(data_dir: &Path) -> bool {
    File::open(data_dir.join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
}
