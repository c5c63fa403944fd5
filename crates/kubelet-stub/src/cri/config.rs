//! How a real node is set up, and the checks before it starts.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::net::IpAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use skiff_release::Release;

use super::client::wire::linux_config::Driver;
use super::client::{Client, answer_within, wire};
use super::folder::NodeFolders;
use super::{Cri, machine};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Marks a folder as skiff's, and says how it is laid out.
const FORMAT_FILE: &str = "skiff-format-1";

/// A node that runs real containers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The container runtime's socket, as `unix:///PATH`.
    pub endpoint: String,
    /// Holds the pods' volumes and logs. The runtime must see it under the same path.
    pub root_dir: PathBuf,
    /// The node's name.
    pub node_name: String,
    /// The node's address. It must be given on a machine without a default route.
    pub node_ip: Option<IpAddr>,
    /// The cluster's DNS servers. Without any, pods use the node's.
    pub cluster_dns: Vec<IpAddr>,
    /// The domain that Services are in.
    pub cluster_domain: String,
    /// The node's own DNS settings.
    pub resolv_conf: Option<PathBuf>,
    /// How the runtime makes cgroups. Without it, the runtime is asked; one that does not say is
    /// taken to use cgroupfs.
    pub cgroup_driver: Option<CgroupDriver>,
    /// How many pods the node takes.
    pub max_pods: u32,
    /// The size at which a container's log is rotated. One older file is kept.
    pub max_log_bytes: u64,
}

/// How a runtime makes cgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CgroupDriver {
    /// By itself.
    Cgroupfs,
    /// Through systemd.
    Systemd,
}

/// Why a real node cannot start, in one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum StartError {
    #[error(
        "{0:?} is no socket of a container runtime; write it like unix:///run/containerd/containerd.sock"
    )]
    Endpoint(String),
    #[error(
        "no CRI v1 runtime answers at {0}: {1}; check that it runs, that its CRI plugin is on, and that you are root"
    )]
    Runtime(String, String),
    #[error("cannot keep pods in {path}: {1}; choose another --root-dir", path = .0.display())]
    Folder(PathBuf, std::io::Error),
    #[error(
        "{0:?} cannot be a node's name; pass --hostname-override with lower-case letters, digits, dashes and dots"
    )]
    Name(String),
    #[error("this machine has no default route to take the node's address from; pass --node-ip")]
    Address,
    #[error("cannot read {path}: {1}; check --resolv-conf", path = .0.display())]
    ResolvConf(PathBuf, std::io::Error),
    #[error("real containers need Linux, with /proc mounted")]
    NotLinux,
}

impl Config {
    /// With this machine's name and address, and Kubernetes' defaults.
    pub fn new(endpoint: impl Into<String>, root_dir: impl Into<PathBuf>) -> Self {
        Self {
            endpoint: endpoint.into(),
            root_dir: root_dir.into(),
            node_name: machine::host_name(),
            node_ip: machine::own_address(),
            cluster_dns: Vec::new(),
            cluster_domain: "cluster.local".into(),
            resolv_conf: Some(PathBuf::from("/etc/resolv.conf")).filter(|path| path.exists()),
            cgroup_driver: None,
            max_pods: 110,
            max_log_bytes: 10 << 20,
        }
    }

    /// Takes the folder for this process alone. Unknown pods in it are removed, so it must be empty
    /// or skiff's.
    fn claim_folder(&self) -> std::io::Result<(NodeFolders, File)> {
        let pods = self.root_dir.join("pods");
        let marker = self.root_dir.join(FORMAT_FILE);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&pods)?;

        if !marker.exists() && fs::read_dir(&pods)?.next().is_some() {
            return Err(std::io::Error::other(
                "it holds the pods of another kubelet",
            ));
        }

        let lock = File::options().append(true).create(true).open(marker)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => std::io::Error::other("another skiff is using it"),
            TryLockError::Error(error) => error,
        })?;
        super::folder::set_mode(&pods, 0o700)?;

        let folders = NodeFolders::open(&self.root_dir)?;
        folders.release_sub_paths()?;
        Ok((folders, lock))
    }
}

impl Cri {
    pub(crate) async fn connect(config: Config, release: Release) -> Result<Self, StartError> {
        if let Some(path) = &config.resolv_conf {
            fs::read(path).map_err(|why| StartError::ResolvConf(path.clone(), why))?;
        }

        let client = Client::new(&config.endpoint)
            .ok_or_else(|| StartError::Endpoint(config.endpoint.clone()))?;
        let version = answer_within(TIMEOUT, client.runtime().version(wire::Empty {})).await;
        let name = version
            .map_err(|why| StartError::Runtime(config.endpoint.clone(), why.to_string()))?
            .name;
        if !skiff_meta::names::dns_subdomain(&config.node_name).is_empty() {
            return Err(StartError::Name(config.node_name));
        }

        let memory = machine::memory_bytes().ok_or(StartError::NotLinux)?;
        let address = config.node_ip.ok_or(StartError::Address)?;
        let (folders, _lock) = config
            .claim_folder()
            .map_err(|why| StartError::Folder(config.root_dir.clone(), why))?;
        let told = answer_within(TIMEOUT, client.runtime().runtime_config(wire::Empty {}))
            .await
            .ok();
        let says_systemd = told
            .and_then(|told| told.linux)
            .is_some_and(|linux| linux.cgroup_driver() == Driver::Systemd);

        let uses_systemd = config
            .cgroup_driver
            .map_or(says_systemd, |driver| driver == CgroupDriver::Systemd);
        let cgroup_parent = if uses_systemd {
            "skiffpods.slice"
        } else {
            "/skiffpods"
        };

        let client = client.owned_by(folders.root.to_string_lossy().into());
        Ok(Self {
            release,
            client,
            config,
            folders,
            name,
            address,
            memory,
            cgroup_parent,
            samples: Default::default(),
            orphans: Default::default(),
            _lock,
        })
    }
}
