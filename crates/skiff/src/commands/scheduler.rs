//! `skiff scheduler`.

use std::path::PathBuf;

use skiff_scheduler::SchedulerConfig;
use tokio_util::sync::CancellationToken;

use crate::flags::component;

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("kubeconfig", |flag| flag.required(false).required_unless_present("config")))]
pub(crate) struct Flags {
    /// A KubeSchedulerConfiguration: profiles, plugins and their arguments. Its clientConnection comes before the
    /// flags, and its leaderElection after them.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    client: component::Flags,
}

pub(crate) async fn run(
    mut flags: Flags,
    stop: CancellationToken,
    accepted: impl FnOnce(),
) -> anyhow::Result<()> {
    let config = flags
        .config
        .as_deref()
        .map(SchedulerConfig::read)
        .transpose()?
        .unwrap_or_default();
    flags.client.adopt(config.client()?);

    // A copy that waits for the Lease must not find out about a bad file only when it is needed.
    let prepare = |release| Ok(config.options(release)?);
    flags
        .client
        .run(
            "kube-scheduler",
            &stop,
            accepted,
            prepare,
            skiff_scheduler::run,
        )
        .await
}
