//! A whole control plane in one process: apiserver, controllers, scheduler and simulated nodes,
//! which talk HTTPS on loopback.
//!
//! This is skiff's public Rust API, and what `skiff up` and `skiff run` are made of. Start a
//! [`Cluster`] with [`Options`], and use it through kube. Clusters share no state, so tests can
//! each have their own and run side by side.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use k8s_openapi::api::core::v1::Secret;
//! use kube::Api;
//!
//! let cluster = skiff_cluster::Cluster::start(Default::default()).await?;
//!
//! let as_administrator = Api::<Secret>::all(cluster.client());
//! assert!(as_administrator.list(&Default::default()).await.is_ok());
//!
//! let as_alice = Api::<Secret>::all(cluster.client_as("alice", &["developers"])?);
//! assert!(as_alice.list(&Default::default()).await.is_err());
//! # Ok(())
//! # }
//! ```
//!
//! [`Cluster::add_fault`] makes requests go wrong, [`Cluster::advance`] lets time pass, and
//! [`Cluster::restore`] resets a cluster.
//! To read the code, begin with `ControlPlane::start` in `control_plane.rs`.

mod apply;
mod clock;
mod components;
mod configs;
mod control_plane;
mod data_dir;
mod error;
mod faults;
mod options;
mod simulation;
mod snapshots;
mod thread;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

pub use skiff_apiserver::{Effect, Fault, Snapshot, SnapshotError};
pub use skiff_kubelet_stub::{CgroupDriver, Profile, ProfileError, RealNode};
pub use skiff_release::{UnknownVersion, Version as KubernetesVersion};
pub use skiff_scheduler::{ConfigError as SchedulerConfigError, SchedulerConfig};

pub use crate::apply::apply_to;
use crate::control_plane::Access;
pub use crate::error::Error;
pub use crate::options::{Options, version_or_variable};
pub use crate::simulation::simulate;
use crate::thread::ClusterThread;

/// A running cluster, on threads of its own. Dropping it stops it, and waits until its ports and threads are gone.
pub struct Cluster {
    client: kube::Client,
    access: Access,
    thread: ClusterThread,
}

impl Cluster {
    /// Returns once the nodes are Ready, pods can be created in `default`, and the manifests are applied.
    pub async fn start(options: Options) -> Result<Self, Error> {
        // kube panics if the caller links a second provider and has chosen none. An earlier choice stands.
        let _ = Arc::unwrap_or_clone(skiff_callout::crypto_provider()).install_default();

        let (thread, access) = ClusterThread::start(options).await?;
        Ok(Self {
            client: access.config.clone().try_into().map_err(Error::request)?,
            access,
            thread,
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

    /// The release that it plays.
    pub fn kubernetes_version(&self) -> KubernetesVersion {
        self.release().version()
    }

    /// The same with its gates.
    #[doc(hidden)]
    pub fn release(&self) -> skiff_release::Release {
        self.access.release
    }

    /// Resolves only if a component fails.
    pub async fn failed(&mut self) -> Error {
        self.thread.failed().await
    }

    /// Like dropping it, but lets other tasks run meanwhile.
    pub async fn stop(self) {
        self.thread.stop().await;
    }
}
