//! `skiff up --detach`: the same command again, in a process that leaves the terminal once the cluster is ready.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Pid, Signal, kill_process};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use tokio_util::sync::CancellationToken;

pub(super) const LOG_FILE: &str = "skiff.log";

/// Passes on what the second process prints until it is ready or has failed.
pub(super) async fn start(stop: CancellationToken) -> Result<ExitCode> {
    let mut words = std::env::args_os();
    let child = Command::new(std::env::current_exe()?)
        .arg0(words.next().unwrap_or_default())
        .args(words)
        .arg("--in-background")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start skiff a second time")?;
    let pid = Pid::from_child(&child);

    let mut relayed = tokio::task::spawn_blocking(|| relay(child));
    if let Some(outcome) = stop.run_until_cancelled(&mut relayed).await {
        return outcome?;
    }

    // Ctrl-C does not reach it, since it has a session of its own.
    let _ = kill_process(pid, Signal::TERM);
    let _ = relayed.await;
    bail!("interrupted")
}

/// Both pipes close when the child leaves them or ends.
fn relay(mut child: Child) -> Result<ExitCode> {
    let mut messages = child.stderr.take().context("no pipe")?;
    if io::copy(&mut messages, &mut io::stderr()).is_err() {
        io::copy(&mut messages, &mut io::sink())?;
    }

    let mut export_line = String::new();
    let mut output = child.stdout.take().context("no pipe")?;
    output.read_to_string(&mut export_line)?;
    if !export_line.is_empty() {
        crate::terminal::print(&export_line)?;
        return Ok(ExitCode::SUCCESS);
    }

    let status = child.wait()?;
    match status.code().and_then(|code| u8::try_from(code).ok()) {
        // It has said why.
        Some(code @ 1..) => Ok(code.into()),
        _ => bail!("the cluster ended before it was ready ({status})"),
    }
}

/// Empties the last run's log.
pub(super) fn open_log(data_dir: &Path) -> Result<File> {
    let path = data_dir.join(LOG_FILE);
    let log = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(&path);
    log.and_then(|log| log.set_len(0).map(|()| log))
        .map_err(|error| anyhow!("cannot write to {}: {error}", path.display()))
}

/// Lets go of the caller's streams, so that neither it nor a `$(...)` around it waits any longer.
pub(super) fn leave_caller(log: &File) -> io::Result<()> {
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&nothing)?;
    dup2_stdout(&nothing)?;
    Ok(dup2_stderr(log)?)
}
