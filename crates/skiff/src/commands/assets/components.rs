//! The controllers, scheduler and nodes that `SKIFF_COMPONENTS` adds to the `kube-apiserver` entry.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Result, anyhow};
use kube::config::Kubeconfig;
use skiff_apiserver::{Config, KeyPair};
use skiff_controller::{Selection, SigningKey};
use skiff_pki::{Authority, Identity, Purpose};
use skiff_runtime::{ClientOptions, Connection};
use tokio_util::sync::CancellationToken;

const VARIABLE: &str = "SKIFF_COMPONENTS";

pub(super) struct Components {
    /// The launcher keeps its own authority's key, so they get their certificates from this one.
    authority: Authority,
    controllers: skiff_controller::Options,
    has_scheduler: bool,
    nodes: usize,
}

impl Components {
    /// `None` if it names none. Otherwise `config` is made to trust them.
    pub(super) fn from_environment(config: &mut Config) -> Result<Option<Self>> {
        let list = std::env::var_os(VARIABLE).unwrap_or_default();
        let mut names = Vec::new();
        let mut has_scheduler = false;
        let mut nodes = 0;

        for item in list
            .to_string_lossy()
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
        {
            match item.split_once('=') {
                None if item == "scheduler" => has_scheduler = true,
                None if item == "nodes" => nodes = 3,
                Some(("nodes", count)) => {
                    nodes = count
                        .parse()
                        .map_err(|_| anyhow!("{VARIABLE} has {item:?}; write nodes=N"))?
                }
                _ => names.push(item.to_owned()),
            }
        }

        if nodes > 0 {
            // It lifts the taint that a node is created with.
            names.push("nodelifecycle".into());
        }
        if names.is_empty() && !has_scheduler && nodes == 0 {
            return Ok(None);
        }

        let mut controllers = skiff_controller::Options::default();
        let misnamed = |error: skiff_controller::BadSelection| {
            anyhow!(error.to_string().replace("--controllers", VARIABLE))
        };
        controllers.controllers = Selection::parse_simulated(&names).map_err(misnamed)?;

        // The launcher's authority is in no flag, and clients take a server's own certificate in its place.
        let own = String::from_utf8(config.serving.pair.certificate_pem.clone());
        controllers.root_ca_pem = own.ok().filter(|pem| !pem.contains("PRIVATE KEY"));

        let token_key = config
            .service_accounts
            .as_ref()
            .map(|accounts| SigningKey::from_pem(&accounts.signing_key_pem));
        controllers.token_key = token_key.transpose()?;

        let authority = Authority::create(Purpose::Cluster)?;
        config
            .client_ca_pem
            .get_or_insert_default()
            .extend(format!("\n{}", authority.certificate()).bytes());
        if config.kubelets.client.is_none() {
            config.kubelets.client = Some(issue(&authority, &Identity::KUBELET_CLIENT)?);
        }

        Ok(Some(Self {
            authority,
            controllers,
            has_scheduler,
            nodes,
        }))
    }

    /// Until `stop` is cancelled, or one of them fails.
    pub(super) async fn run(
        self,
        mut apiserver: SocketAddr,
        release: skiff_release::Release,
        stop: &CancellationToken,
    ) -> Result<()> {
        let Self {
            authority,
            mut controllers,
            has_scheduler,
            nodes,
        } = self;
        controllers.release = release;

        if apiserver.ip().is_unspecified() {
            apiserver.set_ip(if apiserver.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                IpAddr::V6(Ipv6Addr::LOCALHOST)
            });
        }

        let connect = async |user: Identity, component| -> Result<Connection> {
            let text = authority.kubeconfig(
                &format!("https://{apiserver}"),
                &user.name,
                &authority.issue(&user)?,
            );

            let mut kubeconfig = Kubeconfig::from_yaml(&text)?;
            // The other end is this very process.
            for cluster in kubeconfig
                .clusters
                .iter_mut()
                .filter_map(|named| named.cluster.as_mut())
            {
                cluster.certificate_authority_data = None;
                cluster.insecure_skip_tls_verify = Some(true);
            }

            Ok(Connection::new(
                kubeconfig,
                ClientOptions {
                    component,
                    qps: None,
                    burst: None,
                },
            )
            .await?)
        };

        let control = async {
            let connection = connect(Identity::CONTROLLER, "kube-controller-manager").await?;
            anyhow::Ok(skiff_controller::run(connection, controllers, stop.clone()).await?)
        };

        let schedule = async {
            if has_scheduler {
                skiff_scheduler::run(
                    connect(Identity::SCHEDULER, "kube-scheduler").await?,
                    skiff_scheduler::Options::new(release),
                    stop.clone(),
                )
                .await?;
            }
            Ok(())
        };

        let simulate = async {
            if nodes > 0 {
                let connection = connect(Identity::KUBELET, "kubelet").await?;
                let port = Some(skiff_runtime::port::Config {
                    bind: (Ipv4Addr::LOCALHOST, 0).into(),
                    certificate: issue(&authority, &Identity::server("kubelet", []))?.into(),
                    client_ca_pem: Some(authority.certificate().into()),
                    authentication: connection.clone(),
                    authorization: connection.clone(),
                    open_paths: Vec::new(),
                });
                let options = skiff_kubelet_stub::Options {
                    release,
                    nodes,
                    port,
                    ..Default::default()
                };
                skiff_kubelet_stub::run(connection, options, stop.clone(), || ()).await?;
            }
            Ok(())
        };

        tokio::try_join!(control, schedule, simulate)?;
        stop.cancelled().await;
        Ok(())
    }
}

fn issue(authority: &Authority, identity: &Identity) -> Result<KeyPair> {
    let credential = authority.issue(identity)?;
    Ok(KeyPair {
        certificate_pem: credential.certificate.into(),
        key_pem: credential.key.into(),
    })
}
