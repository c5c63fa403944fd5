//! `skiff up`.

use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;

use skiff_cluster::{Cluster, Options};
use tokio_util::sync::CancellationToken;

use crate::flags::boolean;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Where the store, the keys and the kubeconfig are kept. A cluster resumes from what it finds there.
    #[arg(long, default_value = ".skiff/up", value_name = "DIR")]
    data_dir: PathBuf,
    /// The apiserver's address. Real pods and other machines can reach it only if this is no loopback address.
    #[arg(long, default_value = "127.0.0.1", value_name = "IP")]
    bind_address: IpAddr,
    /// Its port; 0 takes any free one.
    #[arg(long, default_value_t = 6443)]
    port: u16,
    #[command(flatten)]
    simulation: crate::simulation::Flags,
    /// Keep the latest writes in memory, step by step, for `skiff trace` [default: true]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    journal: Option<bool>,
    #[command(flatten)]
    routes: crate::flags::Routes,
    #[command(flatten)]
    choice: crate::controller::Choice,
    #[command(flatten, next_help_heading = "A real node")]
    real_node: crate::real_node::Flags,
}

pub(crate) async fn run(flags: Flags, stop: CancellationToken) -> anyhow::Result<()> {
    let mut options = Options::default();
    (options.port, options.service_routes) = (flags.port, flags.routes.into_map());
    (options.nodes, options.profile) = flags.simulation.load()?;
    options.journal = flags.journal != Some(false);
    options.bind_address = flags.bind_address;
    options.real_node = flags.real_node.into_node(&flags.data_dir.join("kubelet"));
    options.data_dir = Some(flags.data_dir);
    options.controllers = flags.choice.controllers;
    let Some(started) = stop.run_until_cancelled(Cluster::start(options)).await else { return Ok(()) };
    let mut cluster = started?;
    tracing::info!("ready at https://{}; Ctrl-C stops it", cluster.address());
    // The cluster is of use even if nobody reads this.
    let _ = writeln!(std::io::stdout(), "export KUBECONFIG={}", shell_word(&cluster.kubeconfig().to_string_lossy()));
    let failure = stop.run_until_cancelled(cluster.failed()).await;
    cluster.stop().await;
    failure.map_or(Ok(()), |error| Err(error.into()))
}

/// The line is meant to be pasted into a shell, so a path must stay one word of text.
fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
