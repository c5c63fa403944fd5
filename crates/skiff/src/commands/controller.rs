//! `skiff controller`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use ipnet::IpNet;
use skiff_controller::{
    Authority, Autoscaling, ClusterCidr, NodeCidrs, NodeMonitoring, Options, Selection, Signers,
    SigningKey,
};

use crate::flags::{boolean, duration, read};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    #[command(flatten)]
    pub(crate) client: crate::flags::component::Flags,
    #[command(flatten)]
    choice: Choice,
    /// Published as kube-root-ca.crt in every namespace, and in token Secrets.
    #[arg(long, value_name = "FILE")]
    root_ca_file: Option<PathBuf>,
    /// Signs the tokens in token Secrets.
    #[arg(long, value_name = "FILE")]
    service_account_private_key_file: Option<PathBuf>,
    #[command(flatten)]
    signing: Signing,
    #[command(flatten)]
    ranges: Ranges,
    /// Never take a mounted volume from a node that is not ready, unless it is out of service.
    #[arg(long, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    disable_force_detach_on_timeout: bool,
    /// Nodes are judged at multiples of this.
    #[arg(long, default_value = "5s", value_parser = period, value_name = "DURATION")]
    node_monitor_period: Duration,
    /// For how long a node may be silent.
    #[arg(long, default_value = "50s", value_parser = duration, value_name = "DURATION")]
    node_monitor_grace_period: Duration,
    /// The same for a node that has never reported.
    #[arg(long, default_value = "1m", value_parser = duration, value_name = "DURATION")]
    node_startup_grace_period: Duration,
    /// How many unready nodes a second get a NoExecute taint in each zone.
    #[arg(long, default_value_t = 0.1, value_parser = number, value_name = "RATE")]
    node_eviction_rate: f64,
    /// The same in a large zone that is unhealthy. In a small one, none do.
    #[arg(long, default_value_t = 0.01, value_parser = number, value_name = "RATE")]
    secondary_node_eviction_rate: f64,
    /// A zone with more nodes is large.
    #[arg(long, default_value_t = 50, value_name = "N")]
    large_cluster_size_threshold: usize,
    /// A zone is unhealthy if this share of its nodes, and at least three, are not ready.
    #[arg(long, default_value_t = 0.55, value_parser = number, value_name = "SHARE")]
    unhealthy_zone_threshold: f64,
    /// How many ended pods are kept; all of them with 0 or less.
    #[arg(
        long,
        default_value_t = 12_500,
        allow_negative_numbers = true,
        value_name = "N"
    )]
    terminated_pod_gc_threshold: i32,
    /// How often autoscalers read metrics.
    #[arg(long, default_value = "15s", value_parser = period, value_name = "DURATION")]
    horizontal_pod_autoscaler_sync_period: Duration,
    /// The window for scaling down, where an autoscaler names none.
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    horizontal_pod_autoscaler_downscale_stabilization: Duration,
    /// How far usage may be from its target before an autoscaler acts.
    #[arg(long, default_value_t = 0.1, value_parser = number, value_name = "SHARE")]
    horizontal_pod_autoscaler_tolerance: f64,
    /// For so long after its start, a pod's CPU counts only if it was ready when sampled.
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    horizontal_pod_autoscaler_cpu_initialization_period: Duration,
    /// A pod whose readiness last changed within this of its start has never been ready.
    #[arg(long, default_value = "30s", value_parser = duration, value_name = "DURATION")]
    horizontal_pod_autoscaler_initial_readiness_delay: Duration,
}

/// Shared with `up`.
#[derive(clap::Args)]
pub(crate) struct Choice {
    /// Which controllers run: NAME switches one on, -NAME off, and * stands for all others.
    #[arg(
        long,
        default_value = "*",
        value_delimiter = ',',
        allow_hyphen_values = true,
        value_name = "LIST"
    )]
    pub(crate) controllers: Vec<String>,
}

#[derive(clap::Args)]
struct Ranges {
    /// Give each node a part of --cluster-cidr for its pods.
    #[arg(long, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_parser = boolean, value_name = "BOOL")]
    allocate_node_cidrs: bool,
    /// Where pod addresses come from: one range, or one of each family.
    #[arg(long, value_delimiter = ',', value_name = "CIDRS")]
    cluster_cidr: Vec<IpNet>,
    /// No node gets addresses from these ranges.
    #[arg(long, value_delimiter = ',', value_name = "CIDRS")]
    service_cluster_ip_range: Vec<IpNet>,
    /// The prefix length of a node's part, where there is one range [default: 24 for IPv4, 64 for IPv6]
    #[arg(long, value_name = "BITS")]
    node_cidr_mask_size: Option<u8>,
    /// The same for the IPv4 range.
    #[arg(long, value_name = "BITS")]
    node_cidr_mask_size_ipv4: Option<u8>,
    /// The same for the IPv6 range.
    #[arg(long, value_name = "BITS")]
    node_cidr_mask_size_ipv6: Option<u8>,
    /// Who gives out the parts. Without a cloud, there is one choice.
    #[arg(long = "cidr-allocator-type", value_parser = ["RangeAllocator"], value_name = "TYPE")]
    _allocator: Option<String>,
}

#[derive(clap::Args)]
struct Signing {
    /// The authority that signs approved certificate requests.
    #[arg(long, value_name = "FILE")]
    cluster_signing_cert_file: Option<PathBuf>,
    /// Its key.
    #[arg(long, value_name = "FILE")]
    cluster_signing_key_file: Option<PathBuf>,
    /// The longest life of a certificate.
    #[arg(long, default_value = "8760h", value_parser = period, value_name = "DURATION")]
    cluster_signing_duration: Duration,
    /// Instead, an authority for the signer kubernetes.io/kube-apiserver-client alone.
    #[arg(long, value_name = "FILE")]
    cluster_signing_kube_apiserver_client_cert_file: Option<PathBuf>,
    /// Its key.
    #[arg(long, value_name = "FILE")]
    cluster_signing_kube_apiserver_client_key_file: Option<PathBuf>,
    /// The same for kubernetes.io/kube-apiserver-client-kubelet.
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_client_cert_file: Option<PathBuf>,
    /// Its key.
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_client_key_file: Option<PathBuf>,
    /// The same for kubernetes.io/kubelet-serving.
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_serving_cert_file: Option<PathBuf>,
    /// Its key.
    #[arg(long, value_name = "FILE")]
    cluster_signing_kubelet_serving_key_file: Option<PathBuf>,
    /// The same for kubernetes.io/legacy-unknown.
    #[arg(long, value_name = "FILE")]
    cluster_signing_legacy_unknown_cert_file: Option<PathBuf>,
    /// Its key.
    #[arg(long, value_name = "FILE")]
    cluster_signing_legacy_unknown_key_file: Option<PathBuf>,
}

impl Flags {
    pub(crate) fn options(&self) -> anyhow::Result<Options> {
        let mut options = Options::default();
        options.controllers = Selection::parse(&self.choice.controllers)?;

        options.root_ca_pem = self.root_ca_file.as_deref().map(root_ca).transpose()?;
        let token_key = self.service_account_private_key_file.as_deref();
        options.token_key = token_key
            .map(|path| key("service-account-private-key-file", path))
            .transpose()?;
        options.signers = self.signing.signers()?;

        options.node_cidrs = self.ranges.node_cidrs()?;
        options.force_detach_on_timeout = !self.disable_force_detach_on_timeout;

        options.terminated_pod_threshold =
            usize::try_from(self.terminated_pod_gc_threshold).unwrap_or(0);
        options.nodes = NodeMonitoring {
            period: self.node_monitor_period,
            grace: self.node_monitor_grace_period,
            startup_grace: self.node_startup_grace_period,
            eviction_rate: self.node_eviction_rate,
            secondary_eviction_rate: self.secondary_node_eviction_rate,
            large_zone: self.large_cluster_size_threshold,
            unhealthy_share: self.unhealthy_zone_threshold,
        };
        options.autoscaling = Autoscaling {
            period: self.horizontal_pod_autoscaler_sync_period,
            downscale_stabilization: self.horizontal_pod_autoscaler_downscale_stabilization,
            tolerance: self.horizontal_pod_autoscaler_tolerance,
            cpu_initialization: self.horizontal_pod_autoscaler_cpu_initialization_period,
            initial_readiness_delay: self.horizontal_pod_autoscaler_initial_readiness_delay,
        };
        Ok(options)
    }
}

impl Ranges {
    fn node_cidrs(&self) -> anyhow::Result<NodeCidrs> {
        if !self.allocate_node_cidrs {
            return Ok(NodeCidrs::default());
        }

        let count = |is_ipv4| {
            let ranges = self.cluster_cidr.iter();
            ranges.filter(|it| it.addr().is_ipv4() == is_ipv4).count()
        };
        ensure!(
            count(true).max(count(false)) == 1,
            "--allocate-node-cidrs needs --cluster-cidr, with one range or one of each IP family"
        );

        // As in Kubernetes, a mask of 0 is no mask.
        let [any, ipv4, ipv6] = [
            self.node_cidr_mask_size,
            self.node_cidr_mask_size_ipv4,
            self.node_cidr_mask_size_ipv6,
        ]
        .map(|mask| mask.filter(|mask| *mask > 0));
        ensure!(
            any.is_none() || (self.cluster_cidr.len() == 1 && ipv4.or(ipv6).is_none()),
            "--node-cidr-mask-size is for one range and stands alone; use its -ipv4 and -ipv6 forms"
        );
        ensure!(
            (ipv4.is_none() || count(true) == 1) && (ipv6.is_none() || count(false) == 1),
            "a node mask is given for an IP family that --cluster-cidr does not have"
        );

        let split = |range: &IpNet| {
            let own = if range.addr().is_ipv4() { ipv4 } else { ipv6 };
            ClusterCidr::new(*range, any.or(own))
                .map_err(|error| anyhow!("{error}; check --cluster-cidr and --node-cidr-mask-size"))
        };
        Ok(NodeCidrs {
            cluster: self
                .cluster_cidr
                .iter()
                .map(split)
                .collect::<Result<_, _>>()?,
            services: self.service_cluster_ip_range.clone(),
        })
    }
}

impl Signing {
    fn signers(&self) -> anyhow::Result<Signers> {
        let shared = authority(
            "",
            &self.cluster_signing_cert_file,
            &self.cluster_signing_key_file,
        )?;
        let own = |signer, certificate, key| {
            let own = authority(signer, certificate, key)?;
            ensure!(
                own.is_none() || shared.is_none(),
                "pass either --cluster-signing-cert-file or --cluster-signing-{signer}cert-file"
            );
            Ok(own.or(shared.clone()))
        };

        Ok(Signers {
            client: own(
                "kube-apiserver-client-",
                &self.cluster_signing_kube_apiserver_client_cert_file,
                &self.cluster_signing_kube_apiserver_client_key_file,
            )?,
            kubelet_client: own(
                "kubelet-client-",
                &self.cluster_signing_kubelet_client_cert_file,
                &self.cluster_signing_kubelet_client_key_file,
            )?,
            kubelet_serving: own(
                "kubelet-serving-",
                &self.cluster_signing_kubelet_serving_cert_file,
                &self.cluster_signing_kubelet_serving_key_file,
            )?,
            legacy: own(
                "legacy-unknown-",
                &self.cluster_signing_legacy_unknown_cert_file,
                &self.cluster_signing_legacy_unknown_key_file,
            )?,
            duration: self.cluster_signing_duration,
        })
    }
}

fn authority(
    signer: &str,
    certificate: &Option<PathBuf>,
    key_file: &Option<PathBuf>,
) -> anyhow::Result<Option<Authority>> {
    let [certificate_flag, key_flag] =
        ["cert", "key"].map(|part| format!("cluster-signing-{signer}{part}-file"));
    match (certificate, key_file) {
        (None, None) => Ok(None),
        (Some(path), Some(key_file)) => {
            let authority =
                Authority::new(&read(&certificate_flag, path)?, key(&key_flag, key_file)?);
            authority
                .map(Some)
                .map_err(|error| unusable(&certificate_flag, path, error))
        }
        _ => bail!("pass --{certificate_flag} and --{key_flag} together"),
    }
}

fn key(flag: &str, path: &Path) -> anyhow::Result<SigningKey> {
    SigningKey::from_pem(&read(flag, path)?).map_err(|error| unusable(flag, path, error))
}

/// Every pod can read it, so a key in it would be everybody's.
fn root_ca(path: &Path) -> anyhow::Result<String> {
    let pem = String::from_utf8(read("root-ca-file", path)?).ok();
    let pem = pem.filter(|pem| pem.contains("BEGIN CERTIFICATE") && !pem.contains("PRIVATE KEY"));
    pem.ok_or_else(|| {
        unusable(
            "root-ca-file",
            path,
            "it must hold PEM certificates and no key",
        )
    })
}

fn unusable(flag: &str, path: &Path, why: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("cannot use {}: {why}; check --{flag}", path.display())
}

fn period(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?)
        .filter(|period| !period.is_zero())
        .ok_or("write a duration above zero")
}

fn number(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("write a number that is not negative")
}
