//! How a cluster is set up.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use skiff_apiserver::Snapshot;
use skiff_kubelet_stub::{Profile, RealNode};
use skiff_release::Version as KubernetesVersion;
use skiff_scheduler::SchedulerConfig;

use crate::error::Error;

const VERSION_VARIABLE: &str = "SKIFF_KUBERNETES_VERSION";

/// What to start.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use k8s_openapi::api::core::v1::Node;
/// use skiff_cluster::{Cluster, Options};
///
/// let mut options = Options::default();
/// options.nodes = 10;
/// options.controllers.push("-cronjob".into());
/// let cluster = Cluster::start(options).await?;
///
/// let nodes = kube::Api::<Node>::all(cluster.client());
/// assert_eq!(nodes.list(&Default::default()).await?.items.len(), 10);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Holds the store, the keys and the kubeconfig. A cluster resumes from what it finds there.
    /// Without it, all is in memory.
    pub data_dir: Option<PathBuf>,
    /// The release to play. Without one it is that of `SKIFF_KUBERNETES_VERSION`, else that of the data folder or the
    /// snapshot, else the newest.
    pub kubernetes_version: Option<KubernetesVersion>,
    /// As in `--feature-gates`, such as `("ImageVolume".into(), true)`.
    pub feature_gates: Vec<(String, bool)>,
    /// As in `--runtime-config`, such as `("api/beta".into(), true)`.
    pub runtime_config: Vec<(String, bool)>,
    /// The apiserver's address.
    pub bind_address: IpAddr,
    /// Its port. With 0, it takes any free one.
    pub port: u16,
    /// How many simulated nodes there are, besides those of the profile's pools.
    pub nodes: usize,
    /// Whether those are there even while the cluster has the nodes of an imported snapshot.
    pub nodes_besides_imported: bool,
    /// Pools of further nodes, and how simulated pods behave.
    pub profile: Profile,
    /// One node with real containers, in place of all simulated ones. It needs Linux and the feature `real-node`.
    pub real_node: Option<RealNode>,
    /// The host and port that webhook calls to a Service go to, by its `NAMESPACE/NAME`.
    pub service_routes: BTreeMap<String, (String, u16)>,
    /// Which controllers run, as in `--controllers`: `NAME`, `-NAME`, and `*` for all others.
    pub controllers: Vec<String>,
    /// The scheduler's profiles, plugins and their arguments.
    pub scheduler_config: SchedulerConfig,
    /// Whether the apiserver keeps a journal for `skiff trace`.
    pub journal: bool,
    /// Whether administrators may inject faults.
    pub enable_faults: bool,
    /// Whether administrators may advance the cluster's time. It then runs on one thread.
    pub enable_clock: bool,
    /// What the cluster begins with. A data folder must not hold a cluster yet.
    pub snapshot: Option<Snapshot>,
    /// Files and folders of manifests that are applied at start.
    pub apply: Vec<PathBuf>,
    /// Leaves out what only people read: Events that are no warnings, and the `managedFields` of controllers' pods.
    /// No component decides anything by those, and they are half of the work.
    #[doc(hidden)]
    pub lean: bool,
    /// Pods get no volume with their ServiceAccount's token unless they ask, which nearly halves a small pod.
    #[doc(hidden)]
    pub omits_tokens: bool,
}

impl Default for Options {
    /// In memory, with three nodes, every controller and any free port on loopback.
    fn default() -> Self {
        Self {
            data_dir: None,
            kubernetes_version: None,
            feature_gates: Vec::new(),
            runtime_config: Vec::new(),
            bind_address: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            real_node: None,
            nodes: 3,
            nodes_besides_imported: false,
            profile: Profile::default(),
            service_routes: BTreeMap::new(),
            controllers: vec!["*".into()],
            scheduler_config: SchedulerConfig::default(),
            journal: true,
            enable_faults: false,
            enable_clock: false,
            snapshot: None,
            apply: Vec::new(),
            lean: false,
            omits_tokens: false,
        }
    }
}

impl Options {
    /// The bind address, unless it stands for every address.
    pub(crate) fn specific_address(&self) -> Option<IpAddr> {
        Some(self.bind_address).filter(|address| !address.is_unspecified())
    }

    pub(crate) fn node_ip(&self) -> Option<IpAddr> {
        self.real_node.as_ref()?.node_ip
    }
}

/// `version`, or else the one that the environment names.
#[doc(hidden)]
pub fn version_or_variable(
    version: Option<KubernetesVersion>,
) -> Result<Option<KubernetesVersion>, Error> {
    let text = std::env::var_os(VERSION_VARIABLE).unwrap_or_default();
    if version.is_some() || text.is_empty() {
        return Ok(version);
    }

    let version = text.to_string_lossy().parse();
    version
        .map(Some)
        .map_err(|error| Error::component(format!("{VERSION_VARIABLE}: {error}")))
}
