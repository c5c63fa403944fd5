//! Builds the parts of a server, and hands each what it uses.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use skiff_auth::{Authenticator, AuthenticatorConfig, Authorizer, Mode, ServiceAccountTokens};
use skiff_flow_control::FlowControl;
use skiff_release::{Gate, Release};
use skiff_store::Backend;
use tokio_util::sync::CancellationToken;

use crate::allocation::ServiceRanges;
use crate::cache::Cache;
use crate::chain::{Authentication, Authorization, HandlerChain};
use crate::clock::ClockRoute;
use crate::config::Config;
use crate::controllers::{Bootstrap, Controllers, StorageMetrics};
use crate::error::StartError;
use crate::extensions::Extensions;
use crate::faults::{Fault, FaultRoute};
use crate::journal::{Journal, JournalRoute};
use crate::kubelets::{KubeletClient, Kubelets};
use crate::observers::{Observers, RequestMetrics};
use crate::paths::{Catalog, Discovery, Health, OpenApiRoute, Paths, ZPages};
use crate::routes::Routes;
use crate::snapshots::SnapshotRoute;
use crate::storage::{self, Entry, ObjectCodec};
use crate::verbs::{Identities, ResourceHandler, RestStorage};
use crate::web::relay::Relay;

/// How often the authentication and the authorization configuration are checked for changes.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// The parts that read keys and policy files. They are made first, so that a bad one is reported before the store is
/// opened.
pub(super) struct Security {
    tokens: Option<Arc<ServiceAccountTokens>>,
    pub(super) authenticator: Arc<Authenticator>,
    authorizer: Arc<Authorizer>,
    audit: Option<skiff_audit::Log>,
    admission: Arc<skiff_admission::Chain>,
    kubelet_client: KubeletClient,
}

/// The two moments of an orderly stop.
#[derive(Default)]
pub(super) struct Shutdown {
    /// Cancelled when the server is told to stop.
    pub(super) leaving: CancellationToken,
    /// Cancelled when it takes no more requests.
    pub(super) stopping: CancellationToken,
}

pub(super) struct Components {
    pub(super) chain: HandlerChain,
    pub(super) controllers: Controllers,
}

impl Security {
    pub(super) fn new(config: &Config, release: Release) -> Result<Self, StartError> {
        let tokens = match &config.service_accounts {
            Some(accounts) => Some(Arc::new(ServiceAccountTokens::new(
                accounts.issuers.clone(),
                accounts.audiences.clone(),
                &accounts.signing_key_pem,
                &accounts.verification_pems,
                accounts.max_expiration,
            )?)),
            None => None,
        };

        // With every request allowed, anonymous ones would open the server to anybody.
        let allows_all = config
            .authorization
            .iter()
            .any(|mode| matches!(mode, Mode::AlwaysAllow));
        let authenticator = Authenticator::new(AuthenticatorConfig {
            client_ca_pem: config.client_ca_pem.clone(),
            front_proxy: config.front_proxy.clone(),
            token_file: config.token_file.clone(),
            anonymous: config.anonymous && !allows_all,
            anonymous_is_explicit: config.anonymous_is_explicit,
            bootstrap_tokens: config.bootstrap_tokens,
            config_file: config.authentication_file.clone(),
            release,
            service_accounts: tokens.clone(),
            oidc: config.oidc.clone(),
            webhook: config.token_webhook.clone(),
        })?;

        Ok(Self {
            tokens,
            authenticator: Arc::new(authenticator),
            authorizer: Arc::new(authorizer(config, release)?),
            audit: config
                .audit
                .as_ref()
                .map(skiff_audit::Log::open)
                .transpose()?,
            admission: Arc::new(skiff_admission::Chain::new(&config.admission, release)?),
            kubelet_client: KubeletClient::new(&config.kubelets).map_err(StartError::Kubelets)?,
        })
    }

    /// A task that follows the configuration files, if there are any.
    pub(super) fn reloader(&self, config: &Config) -> Option<impl Future<Output = ()> + use<>> {
        config
            .authentication_file
            .as_ref()
            .or(config.authorization_file.as_ref())?;
        let authenticator = self.authenticator.clone();
        let authorizer = self.authorizer.clone();
        let reload = move || {
            authenticator.reload();
            authorizer.reload();
        };

        Some(async move {
            loop {
                tokio::time::sleep(RELOAD_INTERVAL).await;
                if let Err(why) = skiff_clock::blocking(reload.clone()).await {
                    tracing::debug!("the configuration files were not checked: {why}");
                }
            }
        })
    }
}

fn authorizer(config: &Config, release: Release) -> Result<Authorizer, skiff_auth::ConfigError> {
    let Some(path) = &config.authorization_file else {
        return Authorizer::new(&config.authorization, release);
    };

    let policy_file = config.authorization.iter().find_map(|mode| match mode {
        Mode::Abac(path) => Some(path.as_path()),
        _ => None,
    });
    Authorizer::from_file(path, policy_file, release)
}

impl Components {
    /// From the bottom up: the verbs, what runs beside requests, the routes, and the chain in front of those.
    pub(super) fn new(
        config: &Config,
        security: Security,
        cache: &Arc<Cache>,
        codec: ObjectCodec,
        bound: SocketAddr,
        shutdown: &Shutdown,
    ) -> Self {
        let advertised = advertised_address(config, bound);
        let rest = Arc::new(rest_storage(config, &security, cache));
        let relay = Relay {
            front_proxy: config.front_proxy.clone(),
            sends_uid: cache.registry.release.on(Gate::RemoteRequestHeaderUID),
            stopping: shutdown.stopping.clone(),
        };
        let kubelets = Arc::new(Kubelets::new(security.kubelet_client, relay.clone()));

        // The route that clears faults must answer while delayed requests fill the queues, and authorizes by itself.
        let exempt_path = config.enable_faults.then_some(Fault::PATH);
        let flow_control = flow_control(config, exempt_path);
        follow_policies(&rest, &flow_control);
        rest.extensions.follow(cache);
        kubelets.follow_nodes(cache, &rest.extensions);

        let observers = observers(config, cache, security.audit);
        let bootstrap = Arc::new(Bootstrap::new(rest.clone(), config, advertised));
        let controllers = Controllers {
            rest: rest.clone(),
            bootstrap: bootstrap.clone(),
            flow_control: flow_control.clone(),
            storage_metrics: StorageMetrics::export(cache, &rest.extensions, &config.metrics),
            webhook_durations: observers.metrics.webhook_durations.clone(),
            leaving: shutdown.leaving.clone(),
        };

        let paths = paths(
            config,
            &rest,
            &kubelets,
            security.tokens.clone(),
            advertised,
            shutdown,
        );
        let exclusive = Arc::<tokio::sync::Mutex<()>>::default();
        let routes = Routes {
            resources: ResourceHandler {
                rest: rest.clone(),
                identities: Identities {
                    authenticator: security.authenticator.clone(),
                    tokens: security.tokens,
                },
                kubelets,
                stopping: shutdown.stopping.clone(),
            },
            paths,
            snapshots: Arc::new(SnapshotRoute {
                rest: rest.clone(),
                codec,
                bootstrap,
                faults: observers.faults.clone(),
                is_on_etcd: matches!(config.store, Backend::Etcd(_)),
                exclusive: exclusive.clone(),
            }),
            clock: skiff_clock::is_enabled().then(|| ClockRoute {
                rest: rest.clone(),
                exclusive,
                stopping: shutdown.stopping.clone(),
            }),
            journal: observers.journal.clone().map(|journal| JournalRoute {
                journal,
                authorizer: rest.authorizer.clone(),
            }),
            faults: observers.faults.clone().map(|faults| FaultRoute {
                faults,
                authorizer: rest.authorizer.clone(),
                extensions: rest.extensions.clone(),
            }),
            relay,
        };

        let chain = HandlerChain {
            authentication: Authentication {
                authenticator: security.authenticator,
                authorizer: security.authorizer.clone(),
                cache: cache.clone(),
            },
            flow_control,
            authorization: Authorization {
                authorizer: security.authorizer,
                exempt_path,
            },
            routes,
            observers,
            restore_lock: rest.restore_lock.clone(),
            request_timeout: config.request_timeout,
            stopping: shutdown.stopping.clone(),
        };
        Self { chain, controllers }
    }
}

fn paths(
    config: &Config,
    rest: &RestStorage,
    kubelets: &Arc<Kubelets>,
    tokens: Option<Arc<ServiceAccountTokens>>,
    advertised: SocketAddr,
    shutdown: &Shutdown,
) -> Paths {
    let cache = &rest.cache;
    let catalog = Catalog {
        registry: cache.registry.clone(),
        extensions: rest.extensions.clone(),
        kubelets: kubelets.clone(),
    };

    Paths {
        discovery: Discovery::new(catalog, advertised),
        openapi: Arc::new(OpenApiRoute::new(&cache.registry, rest.extensions.clone())),
        health: Health::new(cache.clone(), shutdown.leaving.clone()),
        zpages: ZPages {
            release: cache.registry.release,
            started: skiff_clock::real_now(),
            flags: config.flags.clone(),
        },
        metrics: config.metrics.clone(),
        tokens,
        key_set_url: key_set_url(config, advertised),
    }
}

fn flow_control(config: &Config, exempt_path: Option<&'static str>) -> Arc<FlowControl> {
    Arc::new(FlowControl::new(
        config.flow,
        config.request_timeout,
        exempt_path,
        &config.metrics,
    ))
}

fn observers(config: &Config, cache: &Cache, audit: Option<skiff_audit::Log>) -> Observers {
    Observers {
        registry: cache.registry.clone(),
        metrics: RequestMetrics::new(&config.metrics),
        audit,
        journal: config.journal.then(|| Arc::new(Journal::new())),
        faults: config.enable_faults.then(Arc::default),
    }
}

fn rest_storage(config: &Config, security: &Security, cache: &Arc<Cache>) -> RestStorage {
    RestStorage {
        cache: cache.clone(),
        extensions: Arc::new(Extensions::new(
            cache.registry.clone(),
            config.proxy_client.clone(),
        )),
        admission: security.admission.clone(),
        authorizer: security.authorizer.clone(),
        restore_lock: Arc::default(),
        tracks_pod_fields: config.tracks_pod_fields,
        ranges: ServiceRanges {
            cluster_ips: config.service_ranges.clone(),
            node_ports: config.node_port_range.clone(),
        },
        allow_privileged: config.allow_privileged,
        service_routes: config.service_routes.clone(),
    }
}

fn advertised_address(config: &Config, bound: SocketAddr) -> SocketAddr {
    let own_ip = if bound.ip().is_unspecified() {
        Ipv4Addr::LOCALHOST.into()
    } else {
        bound.ip()
    };
    SocketAddr::new(config.advertise_address.unwrap_or(own_ip), bound.port())
}

fn key_set_url(config: &Config, advertised: SocketAddr) -> String {
    let given = config
        .service_accounts
        .as_ref()
        .and_then(|accounts| accounts.key_set_url.clone());
    given.unwrap_or_else(|| format!("https://{advertised}/openid/v1/jwks"))
}

/// Keeps what authorization, flow control and admission have compiled in step with the cache.
fn follow_policies(rest: &RestStorage, flow_control: &Arc<FlowControl>) {
    let cache = &rest.cache;
    let parse = |entry: Option<&Arc<Entry>>| entry.map(|entry| storage::parse(entry));

    rest.authorizer
        .set_node_objects(Arc::<Cache>::downgrade(cache));
    for plural in [
        "roles",
        "clusterroles",
        "rolebindings",
        "clusterrolebindings",
    ] {
        let authorizer = rest.authorizer.clone();
        cache.follow(
            "rbac.authorization.k8s.io",
            plural,
            move |namespace, name, entry| {
                authorizer.observe(plural, namespace, name, parse(entry).as_ref());
            },
        );
    }

    for plural in ["prioritylevelconfigurations", "flowschemas"] {
        let flow_control = flow_control.clone();
        cache.follow(
            "flowcontrol.apiserver.k8s.io",
            plural,
            move |_, name, entry| {
                flow_control.observe(plural, name, parse(entry).as_ref());
            },
        );
    }

    for plural in [
        "mutatingadmissionpolicies",
        "mutatingadmissionpolicybindings",
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ] {
        let admission = rest.admission.clone();
        cache.follow(
            "admissionregistration.k8s.io",
            plural,
            move |_, name, entry| {
                admission.observe(plural, name, parse(entry).as_ref());
            },
        );
    }
}
