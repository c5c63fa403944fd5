//! `skiff why`, which is also `kubectl why`.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use skiff_diagnose::{Cluster, Health, Style, Subject};
use tokio_util::sync::CancellationToken;

use crate::flags::duration;

/// The status for "could not tell", whatever the reason.
pub(crate) const UNKNOWN: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// KIND/NAME or KIND NAME, such as deploy/web [default: the whole namespace]
    #[arg(value_name = "OBJECT")]
    object: Vec<String>,
    /// Wait until it is healthy, and give up early on a cause that will not mend by itself.
    #[arg(long)]
    wait: bool,
    /// How long --wait waits.
    #[arg(long, default_value = "5m", value_parser = duration, requires = "wait", value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    client: Client,
}

/// Shared with `trace`.
#[derive(clap::Args)]
pub(crate) struct Client {
    /// The file that names the cluster [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Use this context instead of the current one.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    pub(crate) namespace: Option<String>,
    /// The form of the output.
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub(crate) output: Output,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Output {
    Text,
    Json,
}

impl Client {
    pub(crate) async fn connect(&self) -> Result<Cluster> {
        Ok(Cluster::connect(
            self.kubeconfig.as_deref(),
            self.context.clone(),
            self.namespace.clone(),
        )
        .await?)
    }
}

/// The process's arguments. kubectl runs its plugin `why` as the program `kubectl-why`.
pub(crate) fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments
        .first()
        .is_some_and(|program| Path::new(program).ends_with("kubectl-why"))
    {
        arguments.splice(..1, ["kubectl".into(), "why".into()]);
    }
    arguments
}

pub(crate) async fn run(flags: Flags, stop: CancellationToken) -> Result<ExitCode> {
    let subject = Subject::parse(&flags.object)?;
    let cluster = flags.client.connect().await?;
    let progress = |line: &str| _ = writeln!(std::io::stderr(), "waiting: {line}");
    let look = async {
        match flags.wait {
            true => skiff_diagnose::wait(&cluster, subject.as_ref(), flags.timeout, progress).await,
            false => skiff_diagnose::why(&cluster, subject.as_ref()).await,
        }
    };
    let diagnosis = stop
        .run_until_cancelled(look)
        .await
        .context("interrupted")??;
    print(&if flags.client.output == Output::Json {
        diagnosis.json()
    } else {
        diagnosis.text(style())
    })?;
    Ok(match diagnosis.health {
        Health::Healthy => ExitCode::SUCCESS,
        Health::Unhealthy => ExitCode::FAILURE,
        Health::Unknown => UNKNOWN.into(),
    })
}

pub(crate) fn style() -> Style {
    let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_wanted && std::io::stdout().is_terminal() {
        Style::Coloured
    } else {
        Style::Plain
    }
}

/// A reader that has had enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> std::io::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}
