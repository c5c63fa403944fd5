//! Starts servers on loopback and runs `skiff bench` on them.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::parity::server::{Purpose, Server};
use crate::signals::Signals;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The skiff binary.
    #[arg(long, default_value = "target/release/skiff")]
    skiff: PathBuf,
    /// Where the reports and the plot go.
    #[arg(long, default_value = "target/bench")]
    reports: PathBuf,
    /// Passed to `skiff bench`.
    #[arg(last = true)]
    arguments: Vec<String>,
}

pub(crate) async fn load_test(options: &Options) -> Result<()> {
    let mut signals = Signals::catch()?;
    let folder = TempDir::new()?;

    let mut up = Command::new(&options.skiff);
    up.args(["up", "--port=0", "--data-dir"])
        .arg(folder.path())
        .stdout(Stdio::piped());
    let up = up.kill_on_drop(true).spawn();
    let mut up = up.with_context(|| format!("cannot run {}", options.skiff.display()))?;

    let mut output = BufReader::new(up.stdout.take().context("skiff up has no output")?).lines();
    signals
        .unless(async { output.next_line().await?.context("skiff up did not start") })
        .await?;

    let report = bench(
        options,
        &folder.path().join("kubeconfig"),
        "load-test",
        &mut signals,
    )
    .await;
    up.kill().await?;
    report.map(drop)
}

pub(crate) async fn compare(options: &Options) -> Result<()> {
    let mut signals = Signals::catch()?;
    let server = signals.unless(Server::kubernetes(Purpose::Load)).await?;
    let theirs = bench(options, &server.kubeconfig(), "kubernetes", &mut signals).await?;
    drop(server);

    let server = signals
        .unless(Server::skiff(&options.skiff, Purpose::Load))
        .await?;
    let ours = bench(options, &server.kubeconfig(), "skiff", &mut signals).await?;
    drop(server);

    let mut command = Command::new(&options.skiff);
    command
        .args(["bench", "compare"])
        .args([theirs, ours])
        .arg("--plot")
        .arg(options.reports.join("compare.svg"));
    ensure!(
        command.status().await?.success(),
        "skiff bench compare failed"
    );
    Ok(())
}

/// Returns where the report is.
async fn bench(
    options: &Options,
    kubeconfig: &Path,
    label: &str,
    signals: &mut Signals,
) -> Result<PathBuf> {
    std::fs::create_dir_all(&options.reports)?;
    let report = options.reports.join(label).with_extension("json");

    let mut command = Command::new(&options.skiff);
    command
        .arg("bench")
        .args(&options.arguments)
        .args(["--label", label]);
    command
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .arg("--output")
        .arg(&report);

    let mut child = command.kill_on_drop(true).spawn()?;
    // The server's data goes with its folder, so an interrupted run has nothing to clean up.
    let status = signals.unless(async { Ok(child.wait().await?) }).await?;
    ensure!(status.success(), "skiff bench failed");
    Ok(report)
}
