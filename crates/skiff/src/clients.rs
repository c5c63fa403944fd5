//! `skiff controller`, `skiff scheduler` and `skiff kubelet`.

use std::path::PathBuf;
use std::time::Duration;

use skiff_kubelet_stub::Imported;
use skiff_port::Port;
use skiff_runtime::{ClientOptions, Connection, Election, Key, Tasks};
use tokio_util::sync::CancellationToken;

use crate::flags::{boolean, duration};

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
    #[command(flatten)]
    status_port: crate::status_port::Flags,
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    _gates: crate::features::Gates,
    /// Work only while holding a Lease, so that several copies can run.
    #[arg(long, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    leader_elect: bool,
    /// How long other copies must see the Lease unchanged before they take it.
    #[arg(long, default_value = "15s", value_parser = duration, value_name = "DURATION")]
    leader_elect_lease_duration: Duration,
    /// How long the leader works on without renewing the Lease. Then it exits.
    #[arg(long, default_value = "10s", value_parser = duration, value_name = "DURATION")]
    leader_elect_renew_deadline: Duration,
    /// The pause between two attempts to take or renew the Lease.
    #[arg(long, default_value = "2s", value_parser = duration, value_name = "DURATION")]
    leader_elect_retry_period: Duration,
    /// The Lease's name [default: kube-controller-manager or kube-scheduler]
    #[arg(long, value_name = "NAME")]
    leader_elect_resource_name: Option<String>,
    /// The Lease's namespace.
    #[arg(long, default_value = "kube-system", value_name = "NAMESPACE")]
    leader_elect_resource_namespace: String,
    /// The kind of object that is the lock.
    #[arg(long = "leader-elect-resource-lock", default_value = "leases", value_parser = ["leases"], value_name = "KIND")]
    _leader_elect_resource_lock: String,
}

#[derive(clap::Args)]
pub(crate) struct KubeletFlags {
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    simulation: crate::simulation::Flags,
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
    #[arg(long, value_parser = crate::pki::host, conflicts_with = "container_runtime_endpoint", value_name = "HOST")]
    advertise_host: Option<String>,
    #[command(flatten, next_help_heading = "A real node")]
    real_node: crate::real_node::Flags,
}

impl ConnectionFlags {
    /// With the settings of the component's port, if it has one.
    async fn connect(
        &self,
        component: &'static str,
    ) -> anyhow::Result<(Connection, Option<skiff_port::Config>)> {
        let options = ClientOptions {
            component,
            qps: self.kube_api_qps,
            burst: self.kube_api_burst,
        };
        let connection = Connection::from_kubeconfig(&self.kubeconfig, options).await?;
        let port = match component {
            "kube-controller-manager" => 10257,
            "kube-scheduler" => 10259,
            _ => 10250,
        };
        let port = self.status_port.config(port, options, &connection).await?;
        Ok((connection, port))
    }
}

impl Flags {
    /// Runs `work`, as the leader unless that is switched off. Calls `accepted` once the flags are known to be good.
    pub(crate) async fn run(
        &self,
        component: &'static str,
        stop: &CancellationToken,
        accepted: impl FnOnce(),
        work: impl AsyncFnOnce(Connection) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let name = self
            .leader_elect_resource_name
            .as_deref()
            .unwrap_or(component);
        let election = self.leader_elect.then(|| Election {
            lease: Key::new(&*self.leader_elect_resource_namespace, name),
            component: if component == "kube-scheduler" {
                "default-scheduler"
            } else {
                component
            },
            lease_duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        });
        election.iter().try_for_each(Election::check)?;
        let (connection, port) = self.connection.connect(component).await?;
        let mut serving = Tasks::default();
        if let Some(config) = port {
            serving.spawn(
                Port::bind(config)
                    .await?
                    .serve((), connection.clone(), stop.clone()),
            );
        }
        accepted();
        match election {
            Some(election) => election
                .lead(&connection, stop, work)
                .await?
                .unwrap_or(Ok(())),
            None => work(connection).await,
        }
    }
}

impl KubeletFlags {
    pub(crate) async fn run(self, stop: CancellationToken) -> anyhow::Result<()> {
        let (nodes, profile) = self.simulation.load()?;
        let (connection, port) = self.connection.connect("kubelet").await?;
        let count = nodes.saturating_add(profile.pooled_nodes());
        let real_node = self.real_node.into_node("/var/lib/skiff".as_ref());
        let ready = real_node
            .as_ref()
            .map_or(format!("{count} nodes are ready"), |node| {
                format!("node {} is ready", node.node_name)
            });
        let bound = port
            .as_ref()
            .map(|port| port.bind.ip())
            .filter(|address| !address.is_unspecified());
        let advertised_host = self
            .advertise_host
            .unwrap_or(bound.unwrap_or([127, 0, 0, 1].into()).to_string());
        let (imported, ready) = match (self.imported_nodes, self.simulation.insists_on_nodes()) {
            (false, _) => (Imported::Ignored, ready),
            (true, insists) => (
                if insists {
                    Imported::Besides
                } else {
                    Imported::Instead
                },
                "the nodes are ready".into(),
            ),
        };
        let options = skiff_kubelet_stub::Options {
            imported,
            real_node,
            nodes,
            name_prefix: self.node_prefix,
            profile,
            port,
            advertised_host,
        };
        Ok(
            skiff_kubelet_stub::run(connection, options, stop, move || tracing::info!("{ready}"))
                .await?,
        )
    }
}
