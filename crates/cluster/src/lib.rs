//! A whole control plane in one process: apiserver, controller, scheduler and simulated nodes, talking HTTPS on loopback.
//!
//! This is skiff's public Rust API. Clusters share no state, so several can run side by side.

mod apply;
mod crew;
mod error;
mod faults;
mod home;
mod host;
mod options;
mod plane;
mod snapshots;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

pub use skiff_apiserver::{Effect, Fault, Snapshot, SnapshotError};
pub use skiff_kubelet_stub::{CgroupDriver, Profile, ProfileError, RealNode};

pub use crate::error::Error;
use crate::host::Host;
pub use crate::options::Options;
use crate::plane::Access;

/// A running cluster, on threads of its own. Dropping it stops it, and waits until its ports and threads are gone.
pub struct Cluster {
    client: kube::Client,
    access: Access,
    host: Host,
}

impl Cluster {
    /// Returns once the nodes are Ready, pods can be created in `default`, and the manifests are applied.
    pub async fn start(options: Options) -> Result<Self, Error> {
        // kube panics if the caller links a second provider and has chosen none. An earlier choice stands.
        let _ = Arc::unwrap_or_clone(skiff_callout::crypto_provider()).install_default();
        let (host, access) = Host::start(options).await?;
        Ok(Self {
            client: access.config.clone().try_into().map_err(Error::request)?,
            access,
            host,
        })
    }

    /// A client of the administrator `skiff-admin`. It works while the runtime that started the cluster runs.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// A client of any other user, for RBAC and faults to tell apart. The group `system:masters` may do anything.
    pub fn client_as(&self, user: &str, groups: &[&str]) -> Result<kube::Client, Error> {
        let mut config = self.access.config.clone();
        config.auth_info.impersonate = Some(user.into());
        config.auth_info.impersonate_groups =
            Some(groups.iter().map(|&group| group.into()).collect());
        config.try_into().map_err(Error::request)
    }

    /// The file that gives an administrator access, for other programs. Without a data folder it goes with the cluster.
    pub fn kubeconfig(&self) -> &Path {
        &self.access.kubeconfig
    }

    /// Where the apiserver listens.
    pub fn address(&self) -> SocketAddr {
        self.access.address
    }

    /// Resolves only if a component fails.
    pub async fn failed(&mut self) -> Error {
        self.host.failed().await
    }

    /// Like dropping it, but lets other tasks run meanwhile.
    pub async fn stop(self) {
        self.host.stop().await;
    }
}
