//! A child process that logs to a file, can be started again, and ends with its owner.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use tokio::process::{Child, Command};

use super::TIMEOUT;

pub(crate) struct Process {
    pub(crate) name: String,
    command: Command,
    log: PathBuf,
    child: Child,
}

impl Process {
    /// Runs in `folder`, and appends to `NAME.log` there. `arguments` are split at spaces.
    pub(crate) fn start(
        name: &str,
        program: &Path,
        arguments: &str,
        folder: &Path,
    ) -> Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;

        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(folder)
            .kill_on_drop(true);
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file);

        let child = command
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self {
            name: name.to_owned(),
            command,
            log,
            child,
        })
    }

    pub(crate) fn start_again(&mut self) -> Result<()> {
        self.child = self.command.spawn()?;
        Ok(())
    }

    pub(crate) fn id(&self) -> Result<u32> {
        self.child
            .id()
            .with_context(|| format!("{} has ended", self.name))
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Fails if it has ended by itself.
    pub(crate) fn check(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!(
                "{} ended, {status}: {}",
                self.name,
                self.log().lines().last().unwrap_or_default()
            ),
            None => Ok(()),
        }
    }

    /// `kill -9`.
    pub(crate) async fn kill(&mut self) -> Result<()> {
        self.check()?;
        Ok(self.child.kill().await?)
    }

    /// SIGTERM, and its end.
    pub(crate) async fn stop(&mut self) -> Result<()> {
        self.signal("TERM").await?;
        let ended = tokio::time::timeout(TIMEOUT, self.child.wait()).await;
        Ok(ended
            .with_context(|| format!("{} does not stop", self.name))?
            .map(drop)?)
    }

    pub(crate) async fn signal(&mut self, name: &str) -> Result<()> {
        self.check()?;
        let kill = format!("kill -s {name} {}", self.id()?);
        ensure!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .await?
                .success(),
            "{kill} failed"
        );
        Ok(())
    }
}
