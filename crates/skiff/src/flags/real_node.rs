//! The flags of a node that runs real containers, shared by `up` and `kubelet`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use skiff_kubelet_stub::{CgroupDriver, RealNode};
use skiff_meta::Quantity;

const ENDPOINT: &str = "container_runtime_endpoint";

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// Run one node with real containers, through the CRI runtime at this socket.
    #[arg(long, conflicts_with_all = ["nodes", "profile"], value_name = "unix:///PATH")]
    container_runtime_endpoint: Option<String>,
    /// Where its pods' volumes and logs are kept [default: /var/lib/skiff, or for `up` kubelet in --data-dir]
    #[arg(long, requires = ENDPOINT, value_name = "DIR")]
    root_dir: Option<PathBuf>,
    /// Its name [default: the host name]
    #[arg(long, requires = ENDPOINT, value_name = "NAME")]
    hostname_override: Option<String>,
    /// Its address [default: that of the default route]
    #[arg(long, requires = ENDPOINT, value_name = "IP")]
    node_ip: Option<IpAddr>,
    /// The DNS servers of its pods [default: those in --resolv-conf]
    #[arg(long, requires = ENDPOINT, value_delimiter = ',', value_name = "IPS")]
    cluster_dns: Vec<IpAddr>,
    /// The domain that Services are in [default: cluster.local]
    #[arg(long, requires = ENDPOINT, value_name = "DOMAIN")]
    cluster_domain: Option<String>,
    /// The node's own DNS settings; empty for none [default: /etc/resolv.conf]
    #[arg(long, requires = ENDPOINT, value_name = "FILE")]
    resolv_conf: Option<String>,
    /// How the runtime makes cgroups [default: what it says, or else cgroupfs]
    #[arg(long, requires = ENDPOINT, value_parser = ["cgroupfs", "systemd"], value_name = "DRIVER")]
    cgroup_driver: Option<String>,
    /// How many pods it takes [default: 110]
    #[arg(long, requires = ENDPOINT, value_name = "N")]
    max_pods: Option<u32>,
    /// The size at which a container's log is rotated [default: 10Mi]
    #[arg(long, requires = ENDPOINT, value_parser = size, value_name = "SIZE")]
    container_log_max_size: Option<u64>,
}

impl Flags {
    pub(crate) fn into_node(self, usual_root: &Path) -> Option<RealNode> {
        let mut node = RealNode::new(
            self.container_runtime_endpoint?,
            self.root_dir.unwrap_or(usual_root.into()),
        );

        node.node_name = self.hostname_override.unwrap_or(node.node_name);
        node.node_ip = self.node_ip.or(node.node_ip);
        node.cluster_dns = self.cluster_dns;
        node.cluster_domain = self.cluster_domain.unwrap_or(node.cluster_domain);
        node.resolv_conf = self.resolv_conf.map_or(node.resolv_conf, |file| {
            (!file.is_empty()).then(|| file.into())
        });

        node.cgroup_driver = self.cgroup_driver.map(|name| {
            if name == "systemd" {
                CgroupDriver::Systemd
            } else {
                CgroupDriver::Cgroupfs
            }
        });
        node.max_pods = self.max_pods.unwrap_or(node.max_pods);
        node.max_log_bytes = self.container_log_max_size.unwrap_or(node.max_log_bytes);
        Some(node)
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = text
        .parse()
        .ok()
        .and_then(|size: Quantity| size.whole().try_into().ok());
    bytes
        .filter(|bytes| *bytes > 0)
        .ok_or("write a size such as 10Mi")
}
