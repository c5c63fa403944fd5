//! A whole control plane in one process: apiserver, controller, scheduler and simulated nodes, talking HTTPS on loopback.
//!
//! This is skiff's public Rust API. It uses no process globals, so several clusters can run side by side.

mod folder;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use skiff_apiserver::{Backend, Config, FrontProxyConfig, Server, ServiceAccountConfig};
use skiff_controller::{Authority, Selection, Signers, SigningKey};
pub use skiff_kubelet_stub::{CgroupDriver, Profile, ProfileError, RealNode};
use skiff_pki::Identity;
use skiff_runtime::resources::SERVICE_ACCOUNTS;
use skiff_runtime::{Api, ClientOptions, Connection, Key, Resource};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::folder::{DataFolder, key_pair};

/// What to start.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Holds the store, the keys and the kubeconfig. A cluster resumes from what it finds there.
    pub data_dir: PathBuf,
    /// The apiserver's address.
    pub bind_address: IpAddr,
    /// Its port. With 0, it takes any free one.
    pub port: u16,
    /// How many simulated nodes there are, besides those of the profile's pools.
    pub nodes: usize,
    /// Pools of further nodes, and how simulated pods behave.
    pub profile: Profile,
    /// One node with real containers, in place of all simulated ones.
    pub real_node: Option<RealNode>,
    /// The host and port that webhook calls to a Service go to, by its `NAMESPACE/NAME`.
    pub service_routes: BTreeMap<String, (String, u16)>,
    /// Which controllers run, as in `--controllers`: `NAME`, `-NAME`, and `*` for all others.
    pub controllers: Vec<String>,
    /// Whether the apiserver keeps a journal for `skiff trace`.
    pub journal: bool,
}

impl Options {
    /// Three nodes, every controller and any free port on loopback.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: data_dir.into(),
            bind_address: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            real_node: None,
            nodes: 3,
            profile: Profile::default(),
            service_routes: BTreeMap::new(),
            controllers: vec!["*".into()],
            journal: true,
        }
    }

    fn node_ip(&self) -> Option<IpAddr> {
        self.real_node.as_ref()?.node_ip
    }
}

/// Why a cluster did not start or did not go on, in one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another cluster runs in the data folder.
    #[error("{} is in use by another skiff; stop that one, or choose another --data-dir", .0.display())]
    Locked(PathBuf),
    /// A file in the data folder cannot be read or written.
    #[error("cannot use {path}: {1}; check it, or choose another --data-dir", path = .0.display())]
    File(PathBuf, #[source] std::io::Error),
    /// The certificate authority cannot be read or used.
    #[error("cannot issue certificates: {0}; remove the pki folder under --data-dir to get a new authority")]
    Certificates(String),
    /// A component failed.
    #[error(transparent)]
    Component(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    fn component(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Error::Component(error.into())
    }
}

/// A running cluster. Dropping it stops it in the background.
pub struct Cluster {
    server: Server,
    clients: JoinSet<Result<(), Error>>,
    stop_clients: DropGuard,
    kubeconfig: PathBuf,
    _folder: DataFolder,
}

impl Cluster {
    /// Returns once the nodes are Ready and pods can be created in `default`.
    pub async fn start(options: Options) -> Result<Self, Error> {
        let chosen = Selection::parse_simulated(&options.controllers).map_err(Error::component)?;
        let folder = DataFolder::open(&options.data_dir)?;
        let config = apiserver_config(&options, &folder)?;
        let metrics = config.metrics.clone();
        let server = Server::start(config).await.map_err(Error::component)?;
        let host = Some(options.bind_address).filter(|address| !address.is_unspecified());
        let url =
            format!("https://{}", SocketAddr::new(host.unwrap_or(Ipv4Addr::LOCALHOST.into()), server.address().port()));
        let kubeconfig = folder.files.write("kubeconfig", &folder.kubeconfig(&url, &Identity::ADMINISTRATOR)?)?;

        let connect = async |user, component| {
            let options = ClientOptions { component, qps: None, burst: None };
            let connection = Connection::from_yaml(&folder.kubeconfig(&url, &user)?, options).await;
            connection.map(|connection| connection.measured_in(&metrics)).map_err(Error::component)
        };
        let controller = connect(Identity::CONTROLLER, "kube-controller-manager").await?;
        let scheduler = connect(Identity::SCHEDULER, "kube-scheduler").await?;
        let real_node = options.real_node.as_ref();
        let kubelet =
            connect(real_node.map_or(Identity::KUBELET, |node| Identity::node(&node.node_name)), "kubelet").await?;
        let mut nodes = skiff_kubelet_stub::Options::default();
        (nodes.nodes, nodes.profile) = (options.nodes, options.profile.clone());
        let node_count = options.nodes.saturating_add(options.profile.pooled_nodes());
        nodes.real_node = real_node.cloned();
        nodes.port = Some(kubelet_port(options.node_ip().unwrap_or(Ipv4Addr::LOCALHOST.into()), &folder, &kubelet)?);

        let controlling = controller_options(chosen.clone(), &folder)?;

        let (stop, mut clients) = (CancellationToken::new(), JoinSet::new());
        let (nodes_ready, on_nodes_ready) = tokio::sync::oneshot::channel();
        spawn(&mut clients, skiff_kubelet_stub::run(kubelet, nodes, stop.clone(), move || _ = nodes_ready.send(())));
        spawn(&mut clients, skiff_controller::run(controller.clone(), controlling, stop.clone()));
        spawn(&mut clients, skiff_scheduler::run(scheduler, stop.clone()));
        let mut cluster = Self { server, clients, stop_clients: stop.drop_guard(), kubeconfig, _folder: folder };
        let ready = async {
            first_objects(&controller, &chosen).await;
            on_nodes_ready.await
        };
        tokio::select! {
            error = cluster.failed() => return Err(error),
            Ok(()) = ready => {}
            // A stored webhook that nothing serves can block both. Its owner needs a running cluster to remove it.
            () = tokio::time::sleep(Duration::from_secs(5) + Duration::from_millis(2).saturating_mul(node_count as u32)) => {
                tracing::warn!("the nodes or the default ServiceAccount are not ready yet; an admission webhook may be refusing them");
            }
        }
        Ok(cluster)
    }

    /// The file that gives an administrator access.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Where the apiserver listens.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Resolves only if a component fails.
    pub async fn failed(&mut self) -> Error {
        loop {
            match self.clients.join_next().await {
                Some(Ok(Ok(()))) => {}
                Some(Ok(Err(error))) => return error,
                Some(Err(crash)) => return Error::component(crash),
                None => std::future::pending().await,
            }
        }
    }

    /// Stops every component and releases the data folder.
    pub async fn stop(mut self) {
        drop(self.stop_clients);
        while self.clients.join_next().await.is_some() {}
        self.server.stop().await;
    }
}

fn spawn<E>(clients: &mut JoinSet<Result<(), Error>>, client: impl Future<Output = Result<(), E>> + Send + 'static)
where
    E: std::error::Error + Send + Sync + 'static,
{
    clients.spawn(async move { client.await.map_err(Error::component) });
}

fn apiserver_config(options: &Options, folder: &DataFolder) -> Result<Config, Error> {
    let store = Backend::Embedded { directory: folder.files.path().into() };
    let advertised = Some(options.bind_address).filter(|address| !address.is_unspecified()).or(options.node_ip());
    let domain = options.real_node.as_ref().map_or("cluster.local", |node| &node.cluster_domain);
    // Pods know the apiserver by its Service.
    let hosts =
        ["10.96.0.1", "kubernetes", "kubernetes.default", "kubernetes.default.svc"].map(String::from).into_iter();
    let hosts = hosts.chain([format!("kubernetes.default.svc.{domain}")]).chain(advertised.map(|it| it.to_string()));
    let serving = key_pair(folder.authority.issue(&Identity::server("kube-apiserver", hosts))?);
    let mut config = Config::new((options.bind_address, options.port).into(), store, serving);
    config.advertise_address = advertised;
    let token_key = folder.token_key.clone().into_bytes();
    config.client_ca_pem = Some(folder.authority.certificate().into());
    config.proxy_client = Some(key_pair(folder.front_proxy.issue(&Identity::FRONT_PROXY)?));
    config.kubelets.client = Some(key_pair(folder.authority.issue(&Identity::KUBELET_CLIENT)?));
    config.kubelets.ca_pem = config.client_ca_pem.clone();
    config.kubelets.address_types = ["InternalIP", "ExternalIP", "Hostname"].map(Into::into).into();
    config.front_proxy = Some(FrontProxyConfig {
        ca_pem: folder.front_proxy.certificate().into(),
        allowed_names: vec![Identity::FRONT_PROXY.name.into()],
        username_headers: vec!["X-Remote-User".into()],
        uid_headers: vec!["X-Remote-Uid".into()],
        group_headers: vec!["X-Remote-Group".into()],
        extra_prefixes: vec!["X-Remote-Extra-".into()],
    });
    config.service_accounts = Some(ServiceAccountConfig {
        issuers: vec!["https://kubernetes.default.svc.cluster.local".into()],
        audiences: Vec::new(),
        verification_pems: vec![token_key.clone()],
        signing_key_pem: token_key,
        max_expiration: None,
        key_set_url: None,
    });
    config.service_routes = options.service_routes.clone();
    config.shutdown_patience = Duration::from_millis(200);
    config.allow_privileged = true;
    config.journal = options.journal;
    config.service_ranges = "10.96.0.0/12".parse().into_iter().collect();
    Ok(config)
}

fn kubelet_port(address: IpAddr, folder: &DataFolder, own: &Connection) -> Result<skiff_port::Config, Error> {
    Ok(skiff_port::Config {
        bind: (address, 0).into(),
        certificate: key_pair(folder.authority.issue(&Identity::server("kubelet", [address.to_string()]))?).into(),
        client_ca_pem: Some(folder.authority.certificate().into()),
        authentication: own.clone(),
        authorization: own.clone(),
        open_paths: Vec::new(),
    })
}

fn controller_options(chosen: Selection, folder: &DataFolder) -> Result<skiff_controller::Options, Error> {
    let mut options = skiff_controller::Options::default();
    options.controllers = chosen;
    options.root_ca_pem = Some(folder.authority.certificate().into());
    options.token_key = Some(SigningKey::from_pem(folder.token_key.as_bytes())?);
    let key = SigningKey::from_pem(folder.authority.key().as_bytes())?;
    options.signers = Signers::all(Some(Authority::new(folder.authority.certificate().as_bytes(), key)?));
    Ok(options)
}

/// Without the default ServiceAccount, admission refuses every pod in `default`. Without a class, it gives claims none.
async fn first_objects(connection: &Connection, chosen: &Selection) {
    let accounts = Api::new(connection, SERVICE_ACCOUNTS);
    let classes = Api::new(connection, Resource::new("storage.k8s.io/v1", "StorageClass", "storageclasses"));
    while chosen.has("serviceaccount") && accounts.get_metadata(&Key::new("default", "default")).await.is_err()
        || chosen.has("simulated-provisioner") && !classes.list_metadata("").await.is_ok_and(|all| !all.is_empty())
    {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
