//! How the controller, the scheduler and the kubelet connect, and how the first two elect a leader.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use skiff_release::Release;
use skiff_runtime::port::Port;
use skiff_runtime::{ClientOptions, Connection, Election, Key, Tasks};
use skiff_scheduler::ClientSettings;
use tokio_util::sync::CancellationToken;

use crate::flags::{boolean, duration, release};

#[derive(clap::Args)]
pub(crate) struct ConnectionFlags {
    /// The file that names the apiserver and this component's identity.
    #[arg(long, required = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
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
    /// Work only while holding a Lease, so that several copies can run [default: true]
    #[arg(long, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    leader_elect: Option<bool>,
    /// How long other copies must see the Lease unchanged before they take it [default: 15s]
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    leader_elect_lease_duration: Option<Duration>,
    /// How long the leader works on without renewing the Lease. Then it exits [default: 10s]
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    leader_elect_renew_deadline: Option<Duration>,
    /// The pause between two attempts to take or renew the Lease [default: 2s]
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    leader_elect_retry_period: Option<Duration>,
    /// The Lease's name [default: kube-controller-manager or kube-scheduler]
    #[arg(long, value_name = "NAME")]
    leader_elect_resource_name: Option<String>,
    /// The Lease's namespace [default: kube-system]
    #[arg(long, value_name = "NAMESPACE")]
    leader_elect_resource_namespace: Option<String>,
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
        let kubeconfig = self.kubeconfig.as_deref();
        let kubeconfig = kubeconfig
            .context("give --kubeconfig, or clientConnection.kubeconfig in the file of --config")?;
        let connection = Connection::from_kubeconfig(kubeconfig, options).await?;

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
    /// As in kube-scheduler, a file's connection overrides the flags, and the flags override its election.
    pub(crate) fn adopt(&mut self, file: ClientSettings) {
        let connection = &mut self.connection;
        connection.kubeconfig = file.kubeconfig.or(connection.kubeconfig.take());
        connection.kube_api_qps = file.qps.or(connection.kube_api_qps);
        connection.kube_api_burst = file.burst.or(connection.kube_api_burst);

        self.leader_elect = self.leader_elect.or(file.leader_elect);
        self.leader_elect_lease_duration = self.leader_elect_lease_duration.or(file.lease_duration);
        self.leader_elect_renew_deadline = self.leader_elect_renew_deadline.or(file.renew_deadline);
        self.leader_elect_retry_period = self.leader_elect_retry_period.or(file.retry_period);
        self.leader_elect_resource_name = self
            .leader_elect_resource_name
            .take()
            .or(file.resource_name);
        self.leader_elect_resource_namespace = self
            .leader_elect_resource_namespace
            .take()
            .or(file.resource_namespace);
    }

    /// Runs `work` on what `prepare` makes of the release, as the leader unless that is switched off.
    /// Calls `accepted` once the flags are known to be good.
    pub(crate) async fn run<T: Clone, E: Into<anyhow::Error>>(
        &self,
        component: &'static str,
        stop: &CancellationToken,
        accepted: impl FnOnce(),
        prepare: impl FnOnce(Release) -> anyhow::Result<T>,
        work: impl AsyncFn(Connection, T, CancellationToken) -> Result<(), E>,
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
        let prepared = prepare(release)?;
        let work = async |connection: Connection| {
            let run = async |connection, stop| work(connection, prepared.clone(), stop).await;
            let outcome = connection.restarting_after_restores(stop, run).await;
            outcome.map_err(Into::into)
        };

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
        (self.leader_elect != Some(false)).then(|| Election {
            lease: Key::new(
                self.leader_elect_resource_namespace
                    .as_deref()
                    .unwrap_or("kube-system"),
                name,
            ),
            component: if component == "kube-scheduler" {
                "default-scheduler"
            } else {
                component
            },
            lease_duration: self
                .leader_elect_lease_duration
                .unwrap_or(Duration::from_secs(15)),
            renew_deadline: self
                .leader_elect_renew_deadline
                .unwrap_or(Duration::from_secs(10)),
            retry_period: self
                .leader_elect_retry_period
                .unwrap_or(Duration::from_secs(2)),
        })
    }
}
