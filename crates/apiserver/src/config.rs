//! How an apiserver is set up.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use skiff_audit::Config as AuditConfig;
use skiff_auth::{FrontProxyConfig, Mode, OidcConfig, WebhookConfig};
use skiff_flow_control::Config as FlowConfig;
use skiff_metrics::Metrics;
use skiff_serving::{Certificate, KeyPair};
use skiff_store::Backend;

/// Everything that an apiserver needs. [`Config::new`] gives Kubernetes' defaults.
#[non_exhaustive]
pub struct Config {
    /// Where to listen. Port 0 takes any free one.
    pub bind: SocketAddr,
    /// The address that clients are told, if not the one bound.
    pub advertise_address: Option<IpAddr>,
    /// Whether that address is published as an endpoint of the `kubernetes` Service.
    pub publish_endpoints: bool,
    /// The version of Kubernetes to play, with its gates and API versions.
    pub release: skiff_release::Settings,
    /// Where objects are kept.
    pub store: Backend,
    /// An `apiserver.config.k8s.io/v1` EncryptionConfiguration. Without it, objects are stored plain.
    pub encryption_file: Option<PathBuf>,
    /// What the store begins with. It must be new.
    pub snapshot: Option<crate::Snapshot>,
    /// The server's own certificate.
    pub serving: Certificate,
    /// The authorities whose client certificates authenticate.
    pub client_ca_pem: Option<Vec<u8>>,
    /// The proxies that may name the user in headers. Extension servers are told to trust them too.
    pub front_proxy: Option<FrontProxyConfig>,
    /// What this server shows to extension servers, as their front proxy.
    pub proxy_client: Option<KeyPair>,
    /// How kubelets are called.
    pub kubelets: KubeletConfig,
    /// A CSV file of static tokens.
    pub token_file: Option<PathBuf>,
    /// Whether a request without credentials is `system:anonymous`, or refused.
    pub anonymous: bool,
    /// Whether that was asked for, so that `authentication_file` may not decide it.
    pub anonymous_is_explicit: bool,
    /// Whether the bootstrap tokens in `kube-system` authenticate.
    pub bootstrap_tokens: bool,
    /// An AuthenticationConfiguration, which is read again when it changes. It excludes `oidc`.
    pub authentication_file: Option<PathBuf>,
    /// Without it, no service-account token is issued or accepted.
    pub service_accounts: Option<ServiceAccountConfig>,
    /// An issuer whose ID tokens authenticate.
    pub oidc: Option<OidcConfig>,
    /// Asked about tokens that nothing else knows.
    pub token_webhook: Option<WebhookConfig>,
    /// Without it, nothing is audited.
    pub audit: Option<AuditConfig>,
    /// Whether the latest writes are kept in memory, for `skiff trace`.
    pub journal: bool,
    /// Whether a pod that is created, and not applied, gets `managedFields`. They are half of its bytes.
    pub tracks_pod_fields: bool,
    /// Whether administrators may inject faults.
    pub enable_faults: bool,
    /// Whether `admin`, `edit` and `view` start with the rules that their controller will give them. It spares a plane
    /// that runs this controller the wait. Without it they start empty, as in Kubernetes.
    pub fill_aggregated_roles: bool,
    /// The host and port that calls to a Service go to, by its `NAMESPACE/NAME`.
    pub service_routes: BTreeMap<String, (String, u16)>,
    /// The authorizers, in the order in which they are asked.
    pub authorization: Vec<Mode>,
    /// An AuthorizationConfiguration, which is read again when it changes. It replaces `authorization`, of which only
    /// the policy file of ABAC still counts.
    pub authorization_file: Option<PathBuf>,
    /// The admission plugins.
    pub admission: skiff_admission::Config,
    /// How many requests run at once.
    pub flow: FlowConfig,
    /// Whether containers may be privileged.
    pub allow_privileged: bool,
    /// Where cluster IPs come from: one range, or one of each family.
    pub service_ranges: Vec<IpNet>,
    /// Where node ports come from.
    pub node_port_range: RangeInclusive<u16>,
    /// How long an Event is kept after its last write. Zero keeps it for ever.
    pub event_ttl: Duration,
    /// With more Events than this, the oldest go early. Zero is no limit.
    pub event_limit: usize,
    /// How long any request but a watch may take.
    pub request_timeout: Duration,
    /// Once told to stop, for how long it serves on while failing `/readyz`.
    pub shutdown_delay: Duration,
    /// After that, how long requests in flight get, if less than their time-out.
    pub shutdown_timeout: Duration,
    /// What `/flagz` shows: the value of each flag that this was made from, by name.
    pub flags: BTreeMap<String, String>,
    /// What `/metrics` shows. Others in the process may add to it.
    pub metrics: Metrics,
}

/// How service-account tokens are signed and checked.
pub struct ServiceAccountConfig {
    /// The first signs; all are accepted.
    pub issuers: Vec<String>,
    /// The audiences of this server; the first issuer if there are none.
    pub audiences: Vec<String>,
    /// An RSA or P-256 private key.
    pub signing_key_pem: Vec<u8>,
    /// Keys or certificates whose signatures are accepted.
    pub verification_pems: Vec<Vec<u8>>,
    /// The longest life that a token is given.
    pub max_expiration: Option<Duration>,
    /// Where others are told to get the keys, if not from this server.
    pub key_set_url: Option<String>,
}

/// How kubelets are called.
pub struct KubeletConfig {
    /// What this server shows to them.
    pub client: Option<KeyPair>,
    /// The authorities of their certificates. Without any, these are not checked.
    pub ca_pem: Option<Vec<u8>>,
    /// The types of a node's addresses, from the best down.
    pub address_types: Vec<String>,
    /// How long a kubelet or a pod gets to take a connection.
    pub timeout: Duration,
}

impl Default for KubeletConfig {
    fn default() -> Self {
        let address_types = [
            "Hostname",
            "InternalDNS",
            "InternalIP",
            "ExternalDNS",
            "ExternalIP",
        ];

        Self {
            client: None,
            ca_pem: None,
            address_types: address_types.map(Into::into).into(),
            timeout: Duration::from_secs(5),
        }
    }
}

impl Config {
    /// With the Node and RBAC authorizers, and no way to authenticate yet.
    pub fn new(bind: SocketAddr, store: Backend, serving: impl Into<Certificate>) -> Self {
        Self {
            bind,
            advertise_address: None,
            publish_endpoints: true,
            release: Default::default(),
            store,
            encryption_file: None,
            snapshot: None,
            serving: serving.into(),
            client_ca_pem: None,
            front_proxy: None,
            proxy_client: None,
            kubelets: KubeletConfig::default(),
            token_file: None,
            anonymous: true,
            anonymous_is_explicit: false,
            bootstrap_tokens: false,
            authentication_file: None,
            service_accounts: None,
            oidc: None,
            token_webhook: None,
            audit: None,
            journal: false,
            tracks_pod_fields: true,
            enable_faults: false,
            fill_aggregated_roles: false,
            service_routes: BTreeMap::new(),
            authorization: vec![Mode::Node, Mode::Rbac],
            authorization_file: None,
            admission: skiff_admission::Config::default(),
            flow: FlowConfig {
                fairness: true,
                max_reads: 400,
                max_writes: 200,
            },
            allow_privileged: false,
            service_ranges: vec![IpNet::new_assert([10, 0, 0, 0].into(), 24)],
            node_port_range: 30000..=32767,
            event_ttl: Duration::from_secs(3600),
            event_limit: 200_000,
            request_timeout: Duration::from_secs(60),
            shutdown_delay: Duration::ZERO,
            shutdown_timeout: Duration::MAX,
            flags: BTreeMap::new(),
            metrics: Metrics::default(),
        }
    }
}
