//! The checks before a real node starts.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::time::Duration;

use skiff_release::Release;

use super::client::wire::linux_config::Driver;
use super::client::{Client, answer_within, wire};
use super::folder::NodeFolders;
use super::{Cri, machine};
use crate::real_node::{CgroupDriver, Config, StartError};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Marks a folder as skiff's, and says how it is laid out.
const FORMAT_FILE: &str = "skiff-format-1";

impl Config {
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
