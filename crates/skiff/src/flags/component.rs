//! How the controller, the scheduler and the kubelet connect, and how the first two elect a leader.

use std::path::PathBuf;
use std::time::Duration;

use skiff_release::Release;
use skiff_runtime::port::Port;
use skiff_runtime::{ClientOptions, Connection, Election, Key, Tasks};
use tokio_util::sync::CancellationToken;

use crate::flags::{boolean, duration, release};

#[derive(clap::Args)]
pub(crate) struct ConnectionFlags {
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
    status_port: crate::flags::status_port::Flags,
    #[command(flatten)]
    pub(crate) release: release::Flags,
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    connection: ConnectionFlags,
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

impl ConnectionFlags {
    /// With the settings of the component's port, if it has one.
    pub(crate) async fn connect(
        &self,
        component: &'static str,
    ) -> anyhow::Result<(Connection, Option<skiff_runtime::port::Config>)> {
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
        work: impl AsyncFnOnce(Connection, Release) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let election = self.election(component);
        election.iter().try_for_each(Election::check)?;
        let settings = self.connection.release.settings()?;

        let (connection, port) = self.connection.connect(component).await?;
        let mut serving = Tasks::default();
        if let Some(config) = port {
            serving.spawn(
                Port::bind(config)
                    .await?
                    .serve((), connection.clone(), stop.clone()),
            );
        }

        let release = release::of_client(settings, &connection);
        let Some(release) = stop.run_until_cancelled(release).await.transpose()? else {
            return Ok(());
        };
        let work = async |connection| work(connection, release).await;

        accepted();
        match election {
            Some(election) => election
                .lead(&connection, stop, work)
                .await?
                .unwrap_or(Ok(())),
            None => work(connection).await,
        }
    }

    fn election(&self, component: &'static str) -> Option<Election> {
        let name = self
            .leader_elect_resource_name
            .as_deref()
            .unwrap_or(component);
        self.leader_elect.then(|| Election {
            lease: Key::new(&*self.leader_elect_resource_namespace, name),
            component: if component == "kube-scheduler" {
                "default-scheduler"
            } else {
                component
            },
            lease_duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        })
    }
}
