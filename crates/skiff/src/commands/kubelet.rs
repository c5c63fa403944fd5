//! `skiff kubelet`.

use std::net::Ipv4Addr;

use skiff_kubelet_stub::{Imported, Options};
use tokio_util::sync::CancellationToken;

use crate::flags::component::ConnectionFlags;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    simulation: crate::flags::simulation::Flags,
    /// Nodes are named PREFIX-1 and so on. Give each kubelet of a cluster its own.
    #[arg(
        long,
        default_value = "node",
        conflicts_with = "container_runtime_endpoint",
        value_name = "PREFIX"
    )]
    node_prefix: String,
    /// Simulate the nodes of a restored `skiff snapshot import`; without --nodes, in place of plain ones.
    #[arg(long, conflicts_with = "container_runtime_endpoint")]
    imported_nodes: bool,
    /// Where the apiserver finds this process, for simulated logs and metrics [default: --bind-address, or 127.0.0.1]
    #[arg(long, value_parser = crate::flags::host, conflicts_with = "container_runtime_endpoint", value_name = "HOST")]
    advertise_host: Option<String>,
    #[command(flatten, next_help_heading = "A real node")]
    real_node: crate::flags::real_node::Flags,
}

pub(crate) async fn run(flags: Flags, stop: CancellationToken) -> anyhow::Result<()> {
    let (nodes, profile) = flags.simulation.load()?;
    let settings = flags.connection.release.settings()?;
    let (connection, port) = flags.connection.connect("kubelet").await?;

    let release = crate::flags::release::of_client(settings, &connection);
    let Some(release) = stop.run_until_cancelled(release).await.transpose()? else {
        return Ok(());
    };

    let imported = match (flags.imported_nodes, flags.simulation.insists_on_nodes()) {
        (false, _) => Imported::Ignored,
        (true, true) => Imported::Besides,
        (true, false) => Imported::Instead,
    };
    let bound = port.as_ref().map(|port| port.bind.ip());
    let bound = bound
        .filter(|address| !address.is_unspecified())
        .unwrap_or(Ipv4Addr::LOCALHOST.into());
    let options = Options {
        release,
        imported,
        real_node: flags.real_node.into_node("/var/lib/skiff".as_ref()),
        nodes,
        name_prefix: flags.node_prefix,
        profile,
        expects_pod_ranges: false,
        stand_in_connection: None,
        routed_services: Vec::new(),
        port,
        advertised_host: flags.advertise_host.unwrap_or(bound.to_string()),
    };

    let ready = match &options.real_node {
        _ if flags.imported_nodes => "the nodes are ready".into(),
        Some(node) => format!("node {} is ready", node.node_name),
        None => format!(
            "{} nodes are ready",
            nodes.saturating_add(options.profile.pooled_nodes())
        ),
    };
    let run = async |connection, stop| {
        let ready = ready.clone();
        let on_ready = move || tracing::info!("{ready}");
        skiff_kubelet_stub::run(connection, options.clone(), stop, on_ready).await
    };
    Ok(connection.restarting_after_restores(&stop, run).await?)
}
