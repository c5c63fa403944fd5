//! Starts the four components, and stops them in order.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use skiff_apiserver::{Companions, Config, FrontProxyConfig, Server, ServiceAccountConfig};
use skiff_controller::{Authority, Selection, Signers, SigningKey};
use skiff_kubelet_stub::Imported;
use skiff_pki::Identity;
use skiff_runtime::{ClientOptions, Connection};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::crew::{Crew, PATIENCE_IF_EMPTY, PATIENCE_IF_STORED};
use crate::home::{Home, key_pair};
use crate::{Error, Options, apply};

pub(crate) struct Plane {
    server: Server,
    crew: Arc<Crew>,
    dismiss: DropGuard,
    failures: mpsc::Receiver<Error>,
    pub(crate) access: Access,
    _home: Home,
}

/// How an administrator reaches the cluster.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) address: SocketAddr,
    pub(crate) kubeconfig: PathBuf,
    pub(crate) config: kube::Config,
}

impl Plane {
    /// Returns once the nodes are Ready and pods can be created in `default`.
    pub(crate) async fn start(options: Options) -> Result<Self, Error> {
        let chosen = Selection::parse_simulated(&options.controllers).map_err(Error::component)?;
        let manifests = apply::read(&options.apply)?;
        let mut home = Home::open(options.data_dir.as_deref())?;
        let mut config = apiserver_config(&options, &home)?;
        config.fill_aggregated_roles = chosen.has("clusterrole-aggregation");
        let metrics = config.metrics.clone();
        let server = Server::start(config).await.map_err(Error::component)?;
        let host = Some(options.bind_address).filter(|address| !address.is_unspecified());
        let url = format!(
            "https://{}",
            SocketAddr::new(
                host.unwrap_or(Ipv4Addr::LOCALHOST.into()),
                server.address().port()
            )
        );
        let administrator = home.kubeconfig(&url, &Identity::ADMINISTRATOR)?;
        let kubeconfig = home.publish(&administrator)?;

        let connect = async |user, component| {
            let options = ClientOptions {
                component,
                qps: None,
                burst: None,
            };
            let connection = Connection::from_yaml(&home.kubeconfig(&url, &user)?, options).await;
            connection
                .map(|connection| connection.measured_in(&metrics))
                .map_err(Error::component)
        };
        let controller = connect(Identity::CONTROLLER, "kube-controller-manager").await?;
        let config = client_config(&url, &administrator, controller.authorities())?;
        let access = Access {
            address: server.address(),
            kubeconfig,
            config,
        };
        let scheduler = connect(Identity::SCHEDULER, "kube-scheduler").await?;
        let real_node = options.real_node.as_ref();
        let kubelet = connect(
            real_node.map_or(Identity::KUBELET, |node| Identity::node(&node.node_name)),
            "kubelet",
        )
        .await?;
        let mut nodes = skiff_kubelet_stub::Options::default();
        nodes.nodes = options.nodes;
        nodes.profile = options.profile.clone();
        nodes.imported = if options.nodes_besides_imported {
            Imported::Besides
        } else {
            Imported::Instead
        };
        nodes.real_node = real_node.cloned();
        nodes.port = Some(kubelet_port(
            options.node_ip().unwrap_or(Ipv4Addr::LOCALHOST.into()),
            &home,
            &kubelet,
        )?);

        let controlling = controller_options(chosen.clone(), &home)?;

        let dismissed = CancellationToken::new();
        let (fail, failures) = mpsc::channel(1);
        let crew = Arc::new(Crew {
            controller: (controller, controlling),
            scheduler,
            kubelet: (kubelet, nodes),
            failures: fail,
            dismissed: dismissed.clone(),
            shift: Default::default(),
        });
        server.accompany(Arc::<Crew>::downgrade(&crew));
        let mut plane = Self {
            server,
            crew: crew.clone(),
            dismiss: dismissed.drop_guard(),
            failures,
            access,
            _home: home,
        };
        let is_empty = options.data_dir.is_none() && options.snapshot.is_none();
        tokio::select! {
            error = plane.failed() => return Err(error),
            () = crew.start_within(if is_empty { PATIENCE_IF_EMPTY } else { PATIENCE_IF_STORED }) => {}
        }
        if !manifests.is_empty() {
            let client = plane
                .access
                .config
                .clone()
                .try_into()
                .map_err(Error::request)?;
            if let Err(error) = apply::all(client, manifests, chosen.has("serviceaccount")).await {
                plane.stop().await;
                return Err(error);
            }
        }
        Ok(plane)
    }

    /// Resolves only if a component fails.
    pub(crate) async fn failed(&mut self) -> Error {
        // The crew holds a sender.
        self.failures
            .recv()
            .await
            .unwrap_or_else(|| Error::component("the components are gone"))
    }

    /// Stops every component and releases the data folder.
    pub(crate) async fn stop(self) {
        drop(self.dismiss);
        self.crew.stop().await;
        self.server.stop().await;
    }
}

/// Put together here, since kube's loader would take a proxy from the environment, and fail on a malformed one.
fn client_config(
    url: &str,
    kubeconfig: &str,
    authorities: &[Vec<u8>],
) -> Result<kube::Config, Error> {
    let mut users = kube::config::Kubeconfig::from_yaml(kubeconfig)
        .map_err(Error::component)?
        .auth_infos;
    let mut config = kube::Config::new(url.parse().map_err(Error::component)?);
    config.root_cert = Some(authorities.into());
    config.auth_info = users
        .pop()
        .and_then(|user| user.auth_info)
        .unwrap_or_default();
    Ok(config)
}

fn apiserver_config(options: &Options, home: &Home) -> Result<Config, Error> {
    let advertised = Some(options.bind_address)
        .filter(|address| !address.is_unspecified())
        .or(options.node_ip());
    let domain = options
        .real_node
        .as_ref()
        .map_or("cluster.local", |node| &node.cluster_domain);
    // Pods know the apiserver by its Service.
    let hosts = [
        "10.96.0.1",
        "kubernetes",
        "kubernetes.default",
        "kubernetes.default.svc",
    ]
    .map(String::from)
    .into_iter();
    let hosts = hosts
        .chain([format!("kubernetes.default.svc.{domain}")])
        .chain(advertised.map(|it| it.to_string()));
    let serving = key_pair(
        home.authority
            .issue(&Identity::server("kube-apiserver", hosts))?,
    );
    let mut config = Config::new(
        (options.bind_address, options.port).into(),
        home.backend(),
        serving,
    );
    config.advertise_address = advertised;
    let token_key = home.token_key.clone().into_bytes();
    config.client_ca_pem = Some(home.authority.certificate().into());
    config.proxy_client = Some(key_pair(home.front_proxy.issue(&Identity::FRONT_PROXY)?));
    config.kubelets.client = Some(key_pair(home.authority.issue(&Identity::KUBELET_CLIENT)?));
    config.kubelets.ca_pem = config.client_ca_pem.clone();
    config.kubelets.address_types = ["InternalIP", "ExternalIP", "Hostname"]
        .map(Into::into)
        .into();
    config.front_proxy = Some(FrontProxyConfig {
        ca_pem: home.front_proxy.certificate().into(),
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
    // Without it a node could make itself a pod that names any Secret, and the Node authorizer would hand that over.
    config.admission.enable.push("NodeRestriction".into());
    config.service_routes = options.service_routes.clone();
    config.shutdown_patience = Duration::from_millis(200);
    config.allow_privileged = true;
    config.snapshot = options.snapshot.clone();
    config.journal = options.journal;
    config.enable_faults = options.enable_faults;
    config.service_ranges = "10.96.0.0/12".parse().into_iter().collect();
    Ok(config)
}

fn kubelet_port(
    address: IpAddr,
    home: &Home,
    own: &Connection,
) -> Result<skiff_port::Config, Error> {
    Ok(skiff_port::Config {
        bind: (address, 0).into(),
        certificate: key_pair(
            home.authority
                .issue(&Identity::server("kubelet", [address.to_string()]))?,
        )
        .into(),
        client_ca_pem: Some(home.authority.certificate().into()),
        authentication: own.clone(),
        authorization: own.clone(),
        open_paths: Vec::new(),
    })
}

fn controller_options(chosen: Selection, home: &Home) -> Result<skiff_controller::Options, Error> {
    let mut options = skiff_controller::Options::default();
    options.controllers = chosen;
    options.root_ca_pem = Some(home.authority.certificate().into());
    options.token_key = Some(SigningKey::from_pem(home.token_key.as_bytes())?);
    let key = SigningKey::from_pem(home.authority.key().as_bytes())?;
    options.signers = Signers::all(Some(Authority::new(
        home.authority.certificate().as_bytes(),
        key,
    )?));
    Ok(options)
}
