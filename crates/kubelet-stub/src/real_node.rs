//! How a real node is set up. These types exist in every build, and `cri/` only where a real node can run.

use std::net::{IpAddr, UdpSocket};
use std::path::PathBuf;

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
    #[error("this build has no real nodes; turn on the feature `real-node` of skiff-cluster")]
    NotBuilt,
}

impl Config {
    /// With this machine's name and address, and Kubernetes' defaults.
    pub fn new(endpoint: impl Into<String>, root_dir: impl Into<PathBuf>) -> Self {
        Self {
            endpoint: endpoint.into(),
            root_dir: root_dir.into(),
            node_name: rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .to_lowercase(),
            node_ip: own_address(),
            cluster_dns: Vec::new(),
            cluster_domain: "cluster.local".into(),
            resolv_conf: Some(PathBuf::from("/etc/resolv.conf")).filter(|path| path.exists()),
            cgroup_driver: None,
            max_pods: 110,
            max_log_bytes: 10 << 20,
        }
    }
}

/// The source address of the default route. Connecting a UDP socket sends nothing.
fn own_address() -> Option<IpAddr> {
    [("0.0.0.0:0", "192.0.2.1:9"), ("[::]:0", "[2001:db8::1]:9")]
        .into_iter()
        .find_map(|(any, far)| {
            let socket = UdpSocket::bind(any).ok()?;
            socket
                .connect(far)
                .and_then(|()| socket.local_addr())
                .ok()
                .map(|own| own.ip())
        })
}
