//! `skiff up`.

mod background;
pub(crate) mod pid_file;
mod summary;

use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use skiff_cluster::{Cluster, Options};
use tokio_util::sync::CancellationToken;

use self::summary::Summary;
use crate::flags::boolean;
use crate::terminal::shell_word;

pub(crate) const USUAL_DATA_DIR: &str = ".skiff/up";

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Where the store, the keys and the kubeconfig are kept. A cluster resumes from what it finds there.
    #[arg(long, default_value = USUAL_DATA_DIR, value_name = "DIR")]
    data_dir: PathBuf,
    /// The apiserver's address. Real pods and other machines can reach it only if this is no loopback address.
    #[arg(long, default_value = "127.0.0.1", value_name = "IP")]
    bind_address: IpAddr,
    /// Its port; 0 takes any free one.
    #[arg(long, default_value_t = 6443)]
    port: u16,
    /// Return once the cluster is ready, and leave it running until `skiff down`. It logs to skiff.log in --data-dir.
    #[arg(short, long)]
    detach: bool,
    /// Marks the process that --detach starts.
    #[arg(long, hide = true, requires = "detach")]
    in_background: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten, next_help_heading = "A real node")]
    real_node: crate::flags::real_node::Flags,
}

/// Shared with `run`.
#[derive(clap::Args)]
pub(crate) struct ClusterFlags {
    #[command(flatten)]
    release: crate::flags::release::ServerFlags,
    /// Apply the YAML and JSON manifests in this file or folder at start; may be repeated.
    #[arg(long, value_name = "PATH")]
    apply: Vec<PathBuf>,
    #[command(flatten)]
    faults: crate::flags::FaultSwitch,
    #[command(flatten)]
    clock: crate::flags::ClockSwitch,
    #[command(flatten)]
    simulation: crate::flags::simulation::Flags,
    /// A KubeSchedulerConfiguration: the scheduler's profiles, plugins and their arguments.
    #[arg(long, value_name = "FILE")]
    scheduler_config: Option<PathBuf>,
    /// Begin with the objects of a file from `skiff snapshot`. A data folder must not hold a cluster yet.
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    /// Keep the latest writes in memory, step by step, for `skiff trace` [default: true]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    journal: Option<bool>,
    #[command(flatten)]
    routes: crate::flags::Routes,
    #[command(flatten)]
    choice: crate::commands::controller::Choice,
}

impl ClusterFlags {
    pub(crate) fn into_options(self) -> anyhow::Result<Options> {
        let mut options = Options::default();
        self.release.apply_to(&mut options)?;
        self.simulation.apply_to(&mut options)?;

        if let Some(path) = &self.scheduler_config {
            options.scheduler_config = skiff_cluster::SchedulerConfig::read(path)?;
        }
        options.service_routes = self.routes.into_map();
        options.controllers = self.choice.controllers;
        options.apply = self.apply;
        options.enable_faults = self.faults.enable_faults;
        options.enable_clock = self.clock.enable_clock;
        options.snapshot = self
            .snapshot
            .as_deref()
            .map(crate::commands::snapshot::read)
            .transpose()?;
        options.journal = self.journal != Some(false);
        Ok(options)
    }
}

pub(crate) async fn run(flags: Flags, stop: CancellationToken) -> anyhow::Result<ExitCode> {
    if flags.in_background {
        // So that closing the terminal does not end it.
        rustix::process::setsid()?;
    } else if flags.detach {
        return background::start(stop).await;
    }
    serve(flags, stop).await.map(|()| ExitCode::SUCCESS)
}

async fn serve(flags: Flags, stop: CancellationToken) -> anyhow::Result<()> {
    let mut options = flags.cluster.into_options()?;
    options.port = flags.port;
    options.bind_address = flags.bind_address;
    options.real_node = flags.real_node.into_node(&flags.data_dir.join("kubelet"));
    options.data_dir = Some(flags.data_dir.clone());
    let summary = Summary {
        data_dir: &flags.data_dir,
        has_real_node: options.real_node.is_some(),
        is_detached: flags.detach,
    };

    let Some(started) = stop.run_until_cancelled(Cluster::start(options)).await else {
        return Ok(());
    };
    let mut cluster = started?;
    let _pid_file = pid_file::hold(&flags.data_dir)
        .map_err(|error| skiff_cluster::Error::File(flags.data_dir.clone(), error))?;
    let log = flags
        .detach
        .then(|| background::open_log(&flags.data_dir))
        .transpose()?;

    crate::flags::release::log_inert_gates(cluster.release());
    // The cluster is of use even if nobody reads this.
    let _ = writeln!(
        std::io::stdout(),
        "export KUBECONFIG={}",
        shell_word(&cluster.kubeconfig().to_string_lossy())
    );
    crate::flags::logging::tell(&summary.text(&cluster).await);
    if let Some(log) = log {
        background::leave_caller(&log)?;
    }

    let failure = stop.run_until_cancelled(cluster.failed()).await;
    cluster.stop().await;
    failure.map_or(Ok(()), |error| Err(error.into()))
}
