//! `skiff why`, which is also `kubectl why`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use skiff_diagnose::{Health, Scope, Subject};
use tokio_util::sync::CancellationToken;

use crate::flags::duration;
use crate::flags::target::Client;
use crate::terminal::{Output, print, style};

/// The status for "could not tell", whatever the reason.
pub(crate) const UNKNOWN: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// KIND/NAME or KIND NAME, such as deploy/web [default: the whole namespace]
    #[arg(value_name = "OBJECT")]
    object: Vec<String>,
    /// Look at every namespace, and at what lies in none.
    #[arg(short = 'A', long, conflicts_with = "object")]
    all_namespaces: bool,
    /// Wait until it is healthy, and give up early on a cause that will not mend by itself.
    #[arg(long)]
    wait: bool,
    /// How long --wait waits.
    #[arg(long, default_value = "5m", value_parser = duration, requires = "wait", value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    client: Client,
}

pub(crate) async fn run(flags: Flags, stop: CancellationToken) -> Result<ExitCode> {
    let subject = Subject::parse(&flags.object)?;
    let scope = match &subject {
        Some(subject) => Scope::Object(subject),
        None if flags.all_namespaces => Scope::Cluster,
        None => Scope::Namespace,
    };
    let cluster = flags.client.connect().await?;

    let diagnose = async {
        if flags.wait {
            let progress = |line: &str| _ = writeln!(std::io::stderr(), "waiting: {line}");
            skiff_diagnose::wait(&cluster, scope, flags.timeout, progress).await
        } else {
            skiff_diagnose::why(&cluster, scope).await
        }
    };
    let diagnosis = stop
        .run_until_cancelled(diagnose)
        .await
        .context("interrupted")??;

    print(&match flags.client.output {
        Output::Json => diagnosis.json(),
        Output::Text => diagnosis.text(style()),
    })?;
    Ok(match diagnosis.health {
        Health::Healthy => ExitCode::SUCCESS,
        Health::Unhealthy => ExitCode::FAILURE,
        Health::Unknown => UNKNOWN.into(),
    })
}
