//! Starts and stops an apiserver.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use skiff_admission::Chain;
use skiff_auth::{Authenticator, AuthenticatorConfig, Authorizer, Mode, ServiceAccountTokens};
use skiff_openapi::OpenApi;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::api::Api;
use crate::extensions::Extensions;
use crate::registry::Registry;
use crate::storage::{ObjectCodec, Store};
use crate::web::{listener, tls};
use crate::{Config, KUBERNETES_VERSION, upkeep};

/// Why a server did not start, in one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The address cannot be bound.
    #[error("cannot listen on {address}: {why}; stop what uses it, or choose another port")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The system's reason.
        why: io::Error,
    },
    /// The serving certificate or its key is unusable.
    #[error("cannot use the serving certificate: {0}; give a PEM certificate and its private key")]
    Certificate(String),
    /// The authentication settings are unusable.
    #[error(transparent)]
    Authentication(#[from] skiff_auth::ConfigError),
    /// The admission settings are unusable.
    #[error(transparent)]
    Admission(#[from] skiff_admission::ConfigError),
    /// The audit policy or log is unusable.
    #[error("cannot use {0}")]
    Audit(String),
    /// The store cannot be opened.
    #[error(transparent)]
    Store(#[from] skiff_store::OpenError),
    /// The store does not take the cluster's first objects.
    #[error("cannot write the cluster's first objects: {0}")]
    Bootstrap(skiff_meta::Status),
}

/// A running apiserver. Dropping it stops it in the background.
pub struct Server {
    address: SocketAddr,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Server {
    /// Returns once the server is ready.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        let tokens = config.service_accounts.as_ref().map(|accounts| {
            let (issuers, audiences) = (accounts.issuers.clone(), accounts.audiences.clone());
            ServiceAccountTokens::new(
                issuers,
                audiences,
                &accounts.signing_key_pem,
                &accounts.verification_pems,
                accounts.max_expiration,
            )
        });
        let tokens = tokens.transpose()?.map(Arc::new);
        let authenticator = Authenticator::new(AuthenticatorConfig {
            client_ca_pem: config.client_ca_pem.clone(),
            front_proxy: config.front_proxy.clone(),
            token_file: config.token_file.clone(),
            // With every request allowed, anonymous ones would open the server to anybody.
            anonymous: config.anonymous && !config.authorization.iter().any(|mode| matches!(mode, Mode::AlwaysAllow)),
            service_accounts: tokens.clone(),
            oidc: config.oidc.clone(),
            webhook: config.token_webhook.clone(),
        })?;
        let authorizer = Arc::new(Authorizer::new(&config.authorization)?);
        let audit = config.audit.as_ref().map(crate::audit::Log::open).transpose()?.map(Arc::new);
        let tls = tls::acceptor(&config.serving, &authenticator)?;
        let admission = Arc::new(Chain::new(&config.admission)?);
        let registry = Arc::new(Registry::new(skiff_kinds::resources()));
        // Before the port: of two servers on one folder, the second should hear about the folder.
        let store = Store::open(config.store.clone(), ObjectCodec(registry.clone())).await?;
        let bound =
            async { TcpListener::bind(config.bind).await.and_then(|socket| Ok((socket.local_addr()?, socket))) };
        let (address, socket) = match bound.await {
            Ok(bound) => bound,
            Err(why) => {
                store.close().await;
                return Err(StartError::Listen { address: config.bind, why });
            }
        };
        let own_ip = if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
        let advertised = SocketAddr::new(config.advertise_address.unwrap_or(own_ip), address.port());
        let key_set_url = config.service_accounts.as_ref().and_then(|accounts| accounts.key_set_url.clone());
        let stop = CancellationToken::new();
        let api = Arc::new(Api {
            extensions: Arc::new(Extensions::new(registry.clone(), config.proxy_client.clone())),
            front_proxy: config.front_proxy.clone(),
            stopping: stop.clone(),
            openapi: OpenApi::new(
                registry.all().iter().map(|served| served.resource.clone()).collect(),
                KUBERNETES_VERSION,
            ),
            discovery: Default::default(),
            registry,
            store,
            authenticator,
            authorizer,
            audit,
            key_set_url: key_set_url.unwrap_or_else(|| format!("https://{advertised}/openid/v1/jwks")),
            service_routes: config.service_routes.clone(),
            admission,
            tokens,
            advertised,
            allow_privileged: config.allow_privileged,
            service_ranges: config.service_ranges.clone(),
            node_port_range: config.node_port_range.clone(),
            request_timeout: config.request_timeout,
        });
        upkeep::views::connect(&api);
        Extensions::connect(&api);
        let mut chores = match upkeep::start(&api, &config).await {
            Ok(chores) => chores,
            Err(status) => {
                api.store.close().await;
                return Err(StartError::Bootstrap(status));
            }
        };
        let serving = listener::serve(socket, tls, api.clone(), stop.clone());
        let task = tokio::spawn(async move {
            serving.await;
            chores.shutdown().await;
            api.store.close().await;
        });
        Ok(Self { address, stop: stop.drop_guard(), task })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Lets writes in flight finish, ends watches and releases the store.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}
