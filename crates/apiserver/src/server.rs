//! Starts and stops an apiserver.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};

use skiff_admission::Chain;
use skiff_auth::{Authenticator, AuthenticatorConfig, Authorizer, Mode, ServiceAccountTokens};
use skiff_openapi::OpenApi;
use skiff_serving::{Listener, Stop};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::api::Api;
use crate::extensions::Extensions;
use crate::flow::FlowControl;
use crate::measures::{self, Measures};
use crate::pipeline::{self, Peer};
use crate::registry::Registry;
use crate::snapshots::{self, Companions, Restores, SnapshotError};
use crate::storage::{self, ObjectCodec, Store};
use crate::{Config, KUBERNETES_VERSION, upkeep};

/// Why a server did not start, in one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The port or its certificate is unusable.
    #[error(transparent)]
    Serving(#[from] skiff_serving::Error),
    /// The authentication settings are unusable.
    #[error(transparent)]
    Authentication(#[from] skiff_auth::ConfigError),
    /// The admission settings are unusable.
    #[error(transparent)]
    Admission(#[from] skiff_admission::ConfigError),
    /// The audit policy or log is unusable.
    #[error("cannot use {0}")]
    Audit(String),
    /// The certificates for kubelets are unusable.
    #[error("cannot call kubelets: {0}; check the --kubelet-* flags")]
    Kubelets(skiff_callout::Error),
    /// The encryption settings are unusable.
    #[error("cannot use {0}; check --encryption-provider-config")]
    Encryption(String),
    /// The store holds a cluster that this server cannot read, such as for lack of its keys.
    #[error("no stored namespace can be read: {0}")]
    Unreadable(String),
    /// A definition, an APIService, a webhook or a policy is stored but cannot be read.
    #[error(
        "{0}; give the server its encryption key, or remove it with etcdctl or `skiff snapshot save --skip-unreadable`"
    )]
    UnreadableConfiguration(skiff_store::Unreadable),
    /// A snapshot to start from would replace a cluster.
    #[error(
        "the store holds a cluster already; leave out --snapshot to resume it, or choose another --data-dir"
    )]
    NotEmpty,
    /// The snapshot cannot be restored, or an earlier restore has not finished.
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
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
    api: Weak<Api>,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Server {
    /// Returns once the server is ready.
    pub async fn start(mut config: Config) -> Result<Self, StartError> {
        let tokens = config.service_accounts.as_ref().map(|accounts| {
            let issuers = accounts.issuers.clone();
            let audiences = accounts.audiences.clone();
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
            anonymous: config.anonymous
                && !config
                    .authorization
                    .iter()
                    .any(|mode| matches!(mode, Mode::AlwaysAllow)),
            service_accounts: tokens.clone(),
            oidc: config.oidc.clone(),
            webhook: config.token_webhook.clone(),
        })?;
        let authorizer = Arc::new(Authorizer::new(&config.authorization)?);
        let audit = config
            .audit
            .as_ref()
            .map(crate::audit::Log::open)
            .transpose()?
            .map(Arc::new);
        let admission = Arc::new(Chain::new(&config.admission)?);
        let kubelets =
            crate::kubelets::Kubelets::new(&config.kubelets).map_err(StartError::Kubelets)?;
        let registry = Arc::new(Registry::new(skiff_kinds::resources()));
        let codec = ObjectCodec::new(
            registry.clone(),
            config.encryption_file.as_deref(),
            &config.store,
        )?;
        // Before the port: of two servers on one folder, the second should hear about the folder.
        let store = Store::open(config.store.clone(), codec.clone()).await?;
        if let Some(why) = storage::why_all_is_unreadable(&store) {
            store.close().await;
            return Err(StartError::Unreadable(why));
        }
        if let Some(value) = storage::unreadable_configuration(&store, &registry) {
            store.close().await;
            return Err(StartError::UnreadableConfiguration(value));
        }
        let listener = match Listener::bind(
            config.bind,
            config.serving.clone(),
            authenticator.client_verifier(),
        )
        .await
        {
            Ok(listener) => listener,
            Err(error) => {
                store.close().await;
                return Err(error.into());
            }
        };
        // After the port, so that a start that fails for it can be tried again.
        if let Err(error) = snapshots::begin(&store, &codec, config.snapshot.take().as_ref()).await
        {
            store.close().await;
            return Err(error);
        }
        let address = listener.address();
        let own_ip = if address.ip().is_unspecified() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            address.ip()
        };
        let advertised =
            SocketAddr::new(config.advertise_address.unwrap_or(own_ip), address.port());
        let key_set_url = config
            .service_accounts
            .as_ref()
            .and_then(|accounts| accounts.key_set_url.clone());
        let stop = CancellationToken::new();
        let api = Arc::new(Api {
            extensions: Arc::new(Extensions::new(
                registry.clone(),
                config.proxy_client.clone(),
            )),
            front_proxy: config.front_proxy.clone(),
            flow: Arc::new(FlowControl::new(config.flow, &config.metrics)),
            measures: Measures::new(config.metrics.clone()),
            health: Default::default(),
            leaving: stop.clone(),
            stopping: CancellationToken::new(),
            openapi: OpenApi::new(
                registry
                    .all()
                    .iter()
                    .map(|served| served.resource.clone())
                    .collect(),
                KUBERNETES_VERSION,
            ),
            discovery: Default::default(),
            registry,
            store,
            restores: Restores::new(codec, &config),
            authenticator,
            authorizer,
            audit,
            journal: config.journal.then(crate::journal::Journal::new),
            faults: config.enable_faults.then(Arc::default),
            key_set_url: key_set_url
                .unwrap_or_else(|| format!("https://{advertised}/openid/v1/jwks")),
            service_routes: config.service_routes.clone(),
            kubelets,
            admission,
            tokens,
            advertised,
            fill_aggregated_roles: config.fill_aggregated_roles,
            allow_privileged: config.allow_privileged,
            service_ranges: config.service_ranges.clone(),
            node_port_range: config.node_port_range.clone(),
            request_timeout: config.request_timeout,
        });
        upkeep::views::connect(&api);
        Extensions::connect(&api);
        crate::kubelets::metrics::Reporters::connect(&api);
        measures::connect(&api);
        let mut chores = match upkeep::start(&api, &config).await {
            Ok(chores) => chores,
            Err(status) => {
                api.store.close().await;
                return Err(StartError::Bootstrap(status));
            }
        };
        let served = api.clone();
        let patience = config.shutdown_patience.min(config.request_timeout);
        let serving = listener.serve(
            Stop {
                token: api.stopping.clone(),
                patience,
            },
            move |chain, address| {
                let peer = Arc::new(Peer {
                    identity: served.authenticator.connection(chain),
                    address,
                });
                let api = served.clone();
                move |request| pipeline::serve(api.clone(), peer.clone(), request)
            },
        );
        let delay = config.shutdown_delay;
        let handle = Arc::downgrade(&api);
        let task = tokio::spawn(async move {
            let leave = async {
                api.leaving.cancelled().await;
                tokio::join!(upkeep::withdraw(&api), tokio::time::sleep(delay));
                api.stopping.cancel();
            };
            tokio::join!(serving, leave);
            chores.shutdown().await;
            api.store.close().await;
        });
        Ok(Self {
            address,
            api: handle,
            stop: stop.drop_guard(),
            task,
        })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Has `companions` sit out each restore, for as long as they live. The first to be named stay.
    pub fn accompany(&self, companions: Weak<dyn Companions>) {
        self.api
            .upgrade()
            .into_iter()
            .for_each(|api| _ = api.restores.companions.set(companions.clone()));
    }

    /// Stops being ready, lets writes in flight finish, ends watches and releases the store.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}
