//! `skiff controller`, `skiff scheduler` and `skiff kubelet`.

use std::path::PathBuf;

use skiff_runtime::{ClientOptions, Connection};
use tokio_util::sync::CancellationToken;

use crate::flags::boolean;

#[derive(clap::Args)]
struct ConnectionFlags {
    /// The file that names the apiserver and this component's identity.
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// The most requests a second. There is no limit without it.
    #[arg(long, value_name = "RATE")]
    kube_api_qps: Option<f64>,
    /// The most requests at once under --kube-api-qps.
    #[arg(long, value_name = "N")]
    kube_api_burst: Option<u32>,
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    connection: ConnectionFlags,
    /// Only false is supported: run one copy of this component.
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    leader_elect: Option<bool>,
}

#[derive(clap::Args)]
pub(crate) struct KubeletFlags {
    #[command(flatten)]
    connection: ConnectionFlags,
    /// How many simulated nodes there are.
    #[arg(long, default_value_t = 3, value_name = "N")]
    nodes: usize,
    /// Nodes are named PREFIX-1 and so on. Give each kubelet of a cluster its own.
    #[arg(long, default_value = "node", value_name = "PREFIX")]
    node_prefix: String,
}

impl ConnectionFlags {
    async fn connect(&self, component: &'static str) -> anyhow::Result<Connection> {
        let options = ClientOptions { component, qps: self.kube_api_qps, burst: self.kube_api_burst };
        Ok(Connection::from_kubeconfig(&self.kubeconfig, options).await?)
    }
}

impl Flags {
    /// Calls `accepted` once the flags are known to be good.
    pub(crate) async fn connect(&self, component: &'static str, accepted: impl FnOnce()) -> anyhow::Result<Connection> {
        anyhow::ensure!(
            self.leader_elect != Some(true),
            "there is no leader election; pass --leader-elect=false and run one copy"
        );
        self.connection.connect(component).await.inspect(|_| accepted())
    }
}

impl KubeletFlags {
    pub(crate) async fn run(self, stop: CancellationToken) -> anyhow::Result<()> {
        let (connection, nodes) = (self.connection.connect("kubelet").await?, self.nodes);
        let options = skiff_kubelet_stub::Options { nodes, name_prefix: self.node_prefix };
        Ok(skiff_kubelet_stub::run(connection, options, stop, move || tracing::info!("{nodes} nodes are ready"))
            .await?)
    }
}
