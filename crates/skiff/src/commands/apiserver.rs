//! `skiff apiserver`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ipnet::IpNet;
use skiff_apiserver::{
    AdmissionConfig, Backend, Certificate, Config, FlowConfig, KeyPair, KubeletConfig, Server,
};
use tokio_util::sync::CancellationToken;

use crate::flags::access::Access;
use crate::flags::serving_certificate;
use crate::flags::{Routes, boolean, duration, read_optional};

const NODE_RESTRICTION: &str = "NodeRestriction";
const ADDRESS_TYPES: [&str; 5] = [
    "Hostname",
    "InternalDNS",
    "InternalIP",
    "ExternalDNS",
    "ExternalIP",
];

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten, next_help_heading = "Serving")]
    serving: Serving,
    #[command(flatten, next_help_heading = "Storage")]
    storage: Storage,
    #[command(flatten, next_help_heading = "Access")]
    access: Access,
    #[command(flatten, next_help_heading = "Cluster")]
    cluster: Cluster,
    #[command(flatten, next_help_heading = "Kubelets")]
    kubelets: Kubelets,
    #[command(flatten)]
    routes: Routes,
    /// All of the above as text.
    #[arg(skip)]
    pub(crate) values: BTreeMap<String, String>,
}

#[derive(clap::Args)]
struct Serving {
    /// The address to listen on.
    #[arg(long, default_value = "0.0.0.0", value_name = "IP")]
    bind_address: IpAddr,
    /// The port to listen on.
    #[arg(long, default_value_t = 6443, value_name = "PORT")]
    secure_port: u16,
    /// The address that clients are told, if not the one bound.
    #[arg(long, value_name = "IP")]
    advertise_address: Option<IpAddr>,
    /// With none, the address is not published as an endpoint of the kubernetes Service.
    #[arg(long, default_value = "lease", value_parser = ["lease", "none"], value_name = "TYPE")]
    endpoint_reconciler_type: String,
    /// The server's certificate chain, in PEM.
    #[arg(long, requires = "tls_private_key_file", value_name = "FILE")]
    tls_cert_file: Option<PathBuf>,
    /// Its private key.
    #[arg(long, requires = "tls_cert_file", value_name = "FILE")]
    tls_private_key_file: Option<PathBuf>,
    /// Without those two: the folder of apiserver.crt and apiserver.key, which are made if missing [default: --data-dir]
    #[arg(long, value_name = "DIR")]
    cert_dir: Option<PathBuf>,
    /// How long any request but a watch may take.
    #[arg(long, default_value = "1m", value_parser = duration, value_name = "DURATION")]
    request_timeout: Duration,
    /// Whether FlowSchemas and priority levels share out the sum of the next two limits.
    #[arg(long, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    enable_priority_and_fairness: bool,
    /// The most reads at once. Without fairness, 0 is no limit.
    #[arg(long, default_value_t = 400, value_name = "N")]
    max_requests_inflight: u32,
    /// The same for writes.
    #[arg(long, default_value_t = 200, value_name = "N")]
    max_mutating_requests_inflight: u32,
    /// For how long after SIGTERM it serves on while failing /readyz, so that load balancers can notice.
    #[arg(long, default_value = "0", value_parser = duration, value_name = "DURATION")]
    shutdown_delay_duration: Duration,
}

#[derive(clap::Args)]
struct Storage {
    #[command(flatten)]
    store: crate::flags::store::Flags,
    /// How often etcd's history is compacted; 0 for never.
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    etcd_compaction_interval: Duration,
    /// Only false is supported: the file is read once, at start.
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    encryption_provider_config_automatic_reload: Option<bool>,
    /// How long an Event is kept after its last write; 0 for ever.
    #[arg(long, default_value = "1h", value_parser = duration, value_name = "DURATION")]
    event_ttl: Duration,
    /// With more Events than this, the oldest go early; 0 is no limit.
    #[arg(long, default_value_t = 200_000, value_name = "COUNT")]
    event_limit: usize,
}

#[derive(clap::Args)]
struct Cluster {
    /// Admission plugins to run besides the default ones.
    #[arg(long, value_delimiter = ',', value_name = "PLUGINS")]
    enable_admission_plugins: Vec<String>,
    /// Admission plugins not to run.
    #[arg(long, value_delimiter = ',', value_name = "PLUGINS")]
    disable_admission_plugins: Vec<String>,
    /// In place of those two: the only admission plugins to run.
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["enable_admission_plugins", "disable_admission_plugins"], value_name = "PLUGINS")]
    admission_control: Option<Vec<String>>,
    #[command(flatten)]
    release: crate::flags::release::ServerFlags,
    #[command(flatten)]
    faults: crate::flags::FaultSwitch,
    /// How long pods tolerate a node that is not ready, unless they say otherwise.
    #[arg(long, default_value_t = 300, value_name = "SECONDS")]
    default_not_ready_toleration_seconds: i64,
    /// The same for a node that is unreachable.
    #[arg(long, default_value_t = 300, value_name = "SECONDS")]
    default_unreachable_toleration_seconds: i64,
    /// Whether containers may be privileged [default: false]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    allow_privileged: Option<bool>,
    /// Keep the latest writes in memory, step by step, for `skiff trace` [default: false]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    journal: Option<bool>,
    /// Where cluster IPs come from: one range, or one of each family.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "10.0.0.0/24",
        value_name = "CIDRS"
    )]
    service_cluster_ip_range: Vec<IpNet>,
    /// Where node ports come from.
    #[arg(long, default_value = "30000-32767", value_parser = port_range, value_name = "FIRST-LAST")]
    service_node_port_range: RangeInclusive<u16>,
}

#[derive(clap::Args)]
struct Kubelets {
    /// The client certificate that this server shows to kubelets.
    #[arg(long, requires = "kubelet_client_key", value_name = "FILE")]
    kubelet_client_certificate: Option<PathBuf>,
    /// Its private key.
    #[arg(long, requires = "kubelet_client_certificate", value_name = "FILE")]
    kubelet_client_key: Option<PathBuf>,
    /// The authority of the kubelets' certificates [default: they are not checked]
    #[arg(long, value_name = "FILE")]
    kubelet_certificate_authority: Option<PathBuf>,
    /// Which of a node's addresses is dialled, from the best down.
    #[arg(long, value_delimiter = ',', default_values = ADDRESS_TYPES, value_parser = ADDRESS_TYPES, value_name = "TYPES")]
    kubelet_preferred_address_types: Vec<String>,
    /// How long a kubelet or a pod gets to take a connection.
    #[arg(long, default_value = "5s", value_parser = duration, value_name = "DURATION")]
    kubelet_timeout: Duration,
}

/// Calls `accepted` once the server runs, so that a failure to start is the only line printed.
pub(crate) async fn run(
    flags: Flags,
    stop: CancellationToken,
    accepted: impl FnOnce(),
) -> Result<()> {
    let Some(started) = stop
        .run_until_cancelled(Server::start(flags.into_config()?))
        .await
    else {
        return Ok(());
    };
    let server = started?;

    accepted();
    crate::flags::release::log_inert_gates(server.release());
    tracing::info!("ready at https://{}", server.address());
    stop.cancelled().await;
    server.stop().await;
    Ok(())
}

impl Flags {
    pub(crate) fn into_config(self) -> Result<Config> {
        let Self {
            serving,
            storage,
            access,
            cluster,
            kubelets,
            routes,
            values,
        } = self;
        ensure!(
            !serving.request_timeout.is_zero(),
            "--request-timeout must be longer than 0"
        );
        check_service_ranges(&cluster.service_cluster_ip_range)?;

        let bind = (serving.bind_address, serving.secure_port).into();
        let mut config = Config::new(bind, storage.backend()?, serving.certificate(&storage)?);
        config.flags = values;
        config.advertise_address = serving.advertise_address;
        config.publish_endpoints = serving.endpoint_reconciler_type != "none";
        config.request_timeout = serving.request_timeout;
        config.shutdown_delay = serving.shutdown_delay_duration;

        config.flow = FlowConfig {
            fairness: serving.enable_priority_and_fairness,
            max_reads: serving.max_requests_inflight,
            max_writes: serving.max_mutating_requests_inflight,
        };
        ensure!(
            !config.flow.fairness || config.flow.max_reads > 0 || config.flow.max_writes > 0,
            "priority levels need seats to share; raise --max-requests-inflight, or pass --enable-priority-and-fairness=false"
        );

        ensure!(
            storage.encryption_provider_config_automatic_reload != Some(true),
            "skiff reads the encryption keys only at start; drop --encryption-provider-config-automatic-reload, and restart to change them"
        );
        config.event_ttl = storage.event_ttl;
        config.event_limit = storage.event_limit;
        config.encryption_file = storage.store.encryption_provider_config;

        let has_default_authorizers = access.has_default_authorizers();
        access.configure(&mut config)?;
        config.kubelets = kubelets.into_config()?;
        config.service_routes = routes.into_map();

        config.release = cluster.release.settings()?;
        config.admission = cluster.admission(has_default_authorizers);
        config.enable_faults = cluster.faults.enable_faults;
        config.allow_privileged = cluster.allow_privileged == Some(true);
        config.journal = cluster.journal == Some(true);
        config.service_ranges = cluster.service_cluster_ip_range;
        config.node_port_range = cluster.service_node_port_range;
        Ok(config)
    }
}

impl Cluster {
    fn admission(&self, has_default_authorizers: bool) -> AdmissionConfig {
        let named = |plugins: &[String]| {
            plugins
                .iter()
                .filter(|name| !name.is_empty())
                .cloned()
                .collect()
        };
        let mut admission = AdmissionConfig {
            enable: named(&self.enable_admission_plugins),
            disable: named(&self.disable_admission_plugins),
            not_ready_toleration_seconds: self.default_not_ready_toleration_seconds,
            unreachable_toleration_seconds: self.default_unreachable_toleration_seconds,
            ..Default::default()
        };
        if let Some(plugins) = &self.admission_control {
            admission.choose_only(named(plugins));
        }

        // Without it a node could make itself a pod that names any Secret, and the Node authorizer would hand that
        // over. Whoever names the authorizers is using kube-apiserver's flags, and gets its default plugins.
        let is_disabled = admission
            .disable
            .iter()
            .any(|name| name == NODE_RESTRICTION);
        if has_default_authorizers && !is_disabled {
            admission.enable.push(NODE_RESTRICTION.into());
        }
        admission
    }
}

impl Serving {
    fn certificate(&self, storage: &Storage) -> Result<Certificate> {
        match (
            &self.tls_cert_file,
            &self.tls_private_key_file,
            self.cert_dir.as_ref().or(storage.store.data_dir.as_ref()),
        ) {
            (Some(certificate), Some(key), _) => serving_certificate::from_files(certificate, key),
            (.., Some(folder)) => serving_certificate::from_folder(
                folder,
                self.advertise_address
                    .into_iter()
                    .chain([self.bind_address]),
            ),
            _ => bail!(
                "there is no serving certificate; pass --tls-cert-file and --tls-private-key-file, or --cert-dir to have one made"
            ),
        }
    }
}

impl Kubelets {
    fn into_config(self) -> Result<KubeletConfig> {
        ensure!(
            !self.kubelet_timeout.is_zero(),
            "--kubelet-timeout must be longer than 0"
        );

        let certificate = read_optional(
            "kubelet-client-certificate",
            self.kubelet_client_certificate.as_deref(),
        )?;
        let key = read_optional("kubelet-client-key", self.kubelet_client_key.as_deref())?;
        let authority = self.kubelet_certificate_authority.as_deref();
        Ok(KubeletConfig {
            client: certificate
                .zip(key)
                .map(|(certificate_pem, key_pem)| KeyPair {
                    certificate_pem,
                    key_pem,
                }),
            ca_pem: read_optional("kubelet-certificate-authority", authority)?,
            address_types: self.kubelet_preferred_address_types,
            timeout: self.kubelet_timeout,
        })
    }
}

impl Storage {
    fn backend(&self) -> Result<Backend> {
        let backend = self.store.backend(self.etcd_compaction_interval);
        backend.ok_or_else(|| {
            anyhow::anyhow!("there is nowhere to store objects; pass --data-dir or --etcd-servers")
        })
    }
}

fn check_service_ranges(ranges: &[IpNet]) -> Result<()> {
    let one_per_family = matches!(ranges, [_])
        || matches!(ranges, [a, b] if a.addr().is_ipv4() != b.addr().is_ipv4());
    let roomy = ranges
        .iter()
        .all(|range| range.max_prefix_len() - range.prefix_len() >= 3);
    ensure!(
        one_per_family && roomy,
        "--service-cluster-ip-range takes one range of at least 8 addresses, or one of each IP family"
    );
    Ok(())
}

fn port_range(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let ends = text
        .split_once('-')
        .and_then(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?));
    ends.filter(|range: &RangeInclusive<u16>| !range.is_empty() && *range.start() > 0)
        .ok_or("write two ports such as 30000-32767")
}
