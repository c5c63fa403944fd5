//! Starts the four components, and stops them in order.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use skiff_apiserver::{InProcessClients, Server};
use skiff_controller::{Selection, StorageStandIns};
use skiff_pki::Identity;
use skiff_release::Release;
use skiff_runtime::{ClientOptions, Connection};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::components::{Components, READY_TIMEOUT_IF_EMPTY, READY_TIMEOUT_IF_STORED};
use crate::data_dir::DataDir;
use crate::error::Error;
use crate::options::Options;
use crate::{apply, configs};

pub(crate) struct ControlPlane {
    server: Server,
    components: Arc<Components>,
    shutdown: DropGuard,
    failures: mpsc::Receiver<Error>,
    pub(crate) access: Access,
    _data_dir: DataDir,
}

/// How an administrator reaches the cluster.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) address: SocketAddr,
    pub(crate) release: Release,
    pub(crate) kubeconfig: PathBuf,
    pub(crate) config: kube::Config,
}

impl ControlPlane {
    /// Returns once the nodes are Ready, pods can be created in `default`, and the manifests are applied.
    pub(crate) async fn start(options: Options) -> Result<Self, Error> {
        // Mistakes in the options are found before anything is written.
        if options.enable_clock && options.real_node.is_some() {
            return Err(Error::component(
                "the clock cannot be enabled with a real node, whose containers keep real time",
            ));
        }
        let controllers =
            Selection::parse_simulated(&options.controllers).map_err(Error::component)?;
        let manifests = skiff_files::read_all_manifests(&options.apply)?;

        let mut plane = Self::start_apiserver(&options, controllers.clone()).await?;

        let is_empty = options.data_dir.is_none() && options.snapshot.is_none();
        let timeout = if is_empty {
            READY_TIMEOUT_IF_EMPTY
        } else {
            READY_TIMEOUT_IF_STORED
        };
        let components = plane.components.clone();
        tokio::select! {
            biased;
            error = plane.failed() => return Err(error),
            () = components.start_within(timeout) => {}
        }

        if !manifests.is_empty() {
            let client =
                kube::Client::try_from(plane.access.config.clone()).map_err(Error::request)?;
            if let Err(error) =
                apply::all(client, manifests, controllers.has("serviceaccount")).await
            {
                plane.stop().await;
                return Err(error);
            }
        }
        Ok(plane)
    }

    /// The other components get their connections, but do not run yet.
    async fn start_apiserver(options: &Options, controllers: Selection) -> Result<Self, Error> {
        let mut data_dir = DataDir::open(options.data_dir.as_deref())?;
        let mut config = configs::apiserver(options, &data_dir)?;
        config.fill_aggregated_roles = controllers.has("clusterrole-aggregation");
        let metrics = config.metrics.clone();
        let server = Server::start(config).await.map_err(Error::component)?;

        let host = options
            .specific_address()
            .unwrap_or(Ipv4Addr::LOCALHOST.into());
        let url = format!("https://{}", SocketAddr::new(host, server.address().port()));
        let administrator = data_dir.kubeconfig(&url, &Identity::ADMINISTRATOR)?;
        let kubeconfig = data_dir.publish(&administrator)?;

        let is_lean = options.lean;
        let connect = async |user, component| {
            let options = ClientOptions {
                component,
                qps: None,
                burst: None,
            };
            let kubeconfig = data_dir.kubeconfig(&url, &user)?;
            let in_memory = skiff_clock::is_enabled().then(|| server.in_memory());
            let connection = Connection::in_process(&kubeconfig, in_memory, options).await;
            let connection = connection.map_err(Error::component)?;
            Ok::<_, Error>(
                connection
                    .with_normal_events(!is_lean)
                    .measured_in(&metrics),
            )
        };
        let controller = connect(Identity::CONTROLLER, "kube-controller-manager").await?;
        let scheduler = connect(Identity::SCHEDULER, "kube-scheduler").await?;
        let node = options
            .real_node
            .as_ref()
            .map(|node| Identity::node(&node.node_name));
        let kubelet = connect(node.unwrap_or(Identity::KUBELET), "kubelet").await?;

        let release = server.release();
        let access = Access {
            address: server.address(),
            release,
            kubeconfig,
            config: configs::client(&url, &administrator, controller.authorities())?,
        };

        let shutdown = CancellationToken::new();
        let (report_failure, failures) = mpsc::channel(1);
        let mut kubelet_options = configs::kubelet(options, release, &data_dir, &kubelet)?;
        kubelet_options.expects_pod_ranges = controllers.has("nodeipam");
        if options.profile.writes_stand_ins() {
            kubelet_options.stand_in_connection =
                Some(connect(Identity::STAND_IN, "skiff-stand-in").await?);
        }

        let mut controller_options = configs::controller(controllers, release, &data_dir)?;
        controller_options.storage_stand_ins = StorageStandIns {
            classes: options.profile.storage_classes(),
            other_provisioners: options.profile.stands_in_for_provisioners(),
        };

        let components = Arc::new(Components {
            controller: (controller, controller_options),
            scheduler: (
                scheduler,
                options
                    .scheduler_config
                    .options(release)
                    .map_err(Error::component)?,
            ),
            kubelet: (kubelet, kubelet_options),
            failures: report_failure,
            shutdown: shutdown.clone(),
            running: Default::default(),
        });
        server.set_in_process_clients(Arc::<Components>::downgrade(&components));

        Ok(Self {
            server,
            components,
            shutdown: shutdown.drop_guard(),
            failures,
            access,
            _data_dir: data_dir,
        })
    }

    /// For a client on the cluster's own thread.
    pub(crate) async fn connect_as_administrator(&self) -> Result<Connection, Error> {
        let options = ClientOptions {
            component: "skiff",
            qps: None,
            burst: None,
        };
        let kubeconfig =
            std::fs::read_to_string(&self.access.kubeconfig).map_err(Error::component)?;
        let connection =
            Connection::in_process(&kubeconfig, Some(self.server.in_memory()), options).await;
        connection.map_err(Error::component)
    }

    /// Resolves only if a component fails.
    pub(crate) async fn failed(&mut self) -> Error {
        let failure = self.failures.recv().await;
        failure.unwrap_or_else(|| Error::component("the components are gone"))
    }

    /// Stops every component and releases the data folder.
    pub(crate) async fn stop(self) {
        drop(self.shutdown);
        self.components.stop().await;
        self.server.stop().await;
    }
}
