//! Makes sandboxes and containers.

use std::collections::HashMap;
use std::fs;

use super::client::wire::port_mapping::Protocol;
use super::client::{answer, id, unless_gone, wire};
use super::folder::{PodFolder, log_name, set_mode, unless_missing, unmount_and_remove};
use super::spec::{Container, Manifest, amount};
use super::{Cri, blocking, logs, names, security, volumes};
use crate::runtime::{RunOptions, RuntimeError};

/// A container's image as the pod named it.
pub(super) const IMAGE: &str = "skiff/image";
const CPU_PERIOD: i64 = 100_000;

impl Cri {
    pub(super) async fn run_sandbox(&self, pod: &Manifest) -> Result<(), RuntimeError> {
        let earlier = self.client.sandboxes(Some(&pod.metadata.uid)).await?;

        // Those that hold no run worth showing would pile up while the network cannot be set up.
        self.prune(pod, None).await?;
        fs::create_dir_all(self.folder(&pod.metadata.uid).logs())?;

        let config =
            Some(self.sandbox_config(pod, earlier.last().map_or(0, |last| last.attempt() + 1))?);
        answer(
            self.client
                .runtime()
                .run_pod_sandbox(wire::RunSandbox { config }),
        )
        .await
        .map(drop)
    }

    pub(super) async fn run_container(
        &self,
        pod: Manifest,
        name: &str,
        launch: &RunOptions,
    ) -> Result<(), RuntimeError> {
        let sub_paths = self.folder(&pod.metadata.uid).sub_paths(name);
        let outcome = self.create_and_start(pod, name, launch).await;

        // A container that runs has mounts of its own, so these need not outlast the kubelet.
        if launch.sub_paths.iter().any(|path| !path.is_empty())
            && let Err(why) = blocking(move || Ok(unmount_and_remove(&sub_paths)?)).await
        {
            tracing::debug!(
                "the subPath mounts of container {name} stay until its pod goes: {why}"
            );
        }

        outcome
    }

    async fn create_and_start(
        &self,
        pod: Manifest,
        name: &str,
        launch: &RunOptions,
    ) -> Result<(), RuntimeError> {
        let sandbox = self.live_sandbox(&pod.metadata.uid).await?;
        self.prune(&pod, Some(name)).await?;

        let container = pod.container(name)?;
        let image = self.image(&container.image).await?;
        let image = image.ok_or_else(|| {
            RuntimeError::Failed(format!("image {:?} is not on the node", container.image))
        })?;
        let target = self.target(&pod, container).await?;
        let security = security::of_container(
            &pod,
            container,
            &image,
            target.as_deref(),
            &self.folders.root.join("seccomp"),
        )?;

        let mut config = wire::ContainerConfig {
            metadata: Some(wire::ContainerName {
                name: name.into(),
                attempt: launch.restarts,
            }),
            // By id, so that the image whose user was checked is the one that runs.
            image: Some(wire::ImageName { name: image.id }),
            command: launch.command.clone(),
            args: launch.args.clone(),
            working_dir: container.working_dir.clone(),
            env: launch
                .env
                .clone()
                .into_iter()
                .map(|(name, value)| wire::Variable { name, value })
                .collect(),
            mounts: Vec::new(),
            labels: self.labels(
                &pod,
                [("io.kubernetes.container.name".into(), name.into())].into(),
            ),
            annotations: [(IMAGE.into(), container.image.clone())].into(),
            log_path: log_name(name, launch.restarts),
            stdin: container.stdin,
            stdin_once: container.stdin_once,
            tty: container.tty,
            linux: Some(wire::LinuxContainer {
                resources: Some(self.resources(&pod, container)),
                security: Some(security),
            }),
        };

        let sandbox_config = self.sandbox_config(&pod, sandbox.attempt())?;
        let hosts = self.hosts_file(&pod, &sandbox.id).await?;
        let folder = self.folder(&pod.metadata.uid);
        let name = name.to_owned();
        let sub_paths = launch.sub_paths.clone();
        let run = launch.restarts;
        config.mounts =
            blocking(move || container_mounts(&folder, &pod, &name, &sub_paths, run, &hosts))
                .await?;

        let request = wire::NewContainer {
            sandbox_id: sandbox.id,
            config: Some(config),
            sandbox: Some(sandbox_config),
        };
        let created = answer(self.client.runtime().create_container(request)).await?;
        let started = answer(self.client.runtime().start_container(created)).await;
        started
            .map(drop)
            .map_err(|why| RuntimeError::Start(why.to_string()))
    }

    async fn hosts_file(&self, pod: &Manifest, sandbox: &str) -> Result<String, RuntimeError> {
        let address = if pod.spec.host_network {
            None
        } else {
            self.client.address(sandbox).await?
        };
        let of_node = if address.is_none() {
            fs::read_to_string("/etc/hosts")?
        } else {
            String::new()
        };

        Ok(names::hosts_file(
            pod,
            &self.config.cluster_domain,
            address,
            &of_node,
        ))
    }

    pub(super) async fn live_sandbox(&self, uid: &str) -> Result<wire::Sandbox, RuntimeError> {
        let newest = self.client.sandboxes(Some(uid)).await?.pop();
        newest
            .filter(wire::Sandbox::is_up)
            .ok_or_else(|| RuntimeError::Failed("the pod's sandbox is not running".into()))
    }

    /// The container that a debugger is aimed at.
    async fn target(
        &self,
        pod: &Manifest,
        container: &Container,
    ) -> Result<Option<String>, RuntimeError> {
        let name = &container.target_container_name;
        if name.is_empty() {
            return Ok(None);
        }

        let found = self.client.containers(Some(&pod.metadata.uid)).await?;
        let running = found
            .into_iter()
            .find(|other| other.name() == name && other.is_running());

        Ok(Some(
            running
                .ok_or_else(|| {
                    RuntimeError::Config(format!("unable to find target container {name}"))
                })?
                .id,
        ))
    }

    /// Forgets all but the last run of a container that is about to start, and each stopped sandbox
    /// without runs.
    async fn prune(&self, pod: &Manifest, starting: Option<&str>) -> Result<(), RuntimeError> {
        let uid = &*pod.metadata.uid;
        let mut kept = Vec::<wire::Container>::new();
        for container in self.client.containers(Some(uid)).await? {
            let name = container.name();
            let run = container.attempt();
            let is_last = container.state() != wire::ContainerState::Created
                && !kept.iter().any(|it| it.name() == name);
            if starting != Some(name) || is_last {
                kept.push(container);
                continue;
            }

            unless_gone(self.client.runtime().remove_container(id(&container.id))).await?;
            let log = self.folder(uid).log(name, run);
            let message = self.folder(uid).termination_message(name, run);
            [logs::rotated(&log), log, message]
                .iter()
                .try_for_each(|file| unless_missing(fs::remove_file(file)))?;
        }

        for sandbox in self.client.sandboxes(Some(uid)).await? {
            if !sandbox.is_up()
                && !kept
                    .iter()
                    .any(|container| container.sandbox_id == sandbox.id)
            {
                self.remove_sandbox(&sandbox.id).await?;
            }
        }

        Ok(())
    }

    fn labels(
        &self,
        pod: &Manifest,
        mut labels: HashMap<String, String>,
    ) -> HashMap<String, String> {
        labels.insert("io.kubernetes.pod.name".into(), pod.metadata.name.clone());
        labels.insert(
            "io.kubernetes.pod.namespace".into(),
            pod.metadata.namespace.clone(),
        );
        labels.extend(self.client.labels(Some(&pod.metadata.uid)));
        labels
    }

    fn sandbox_config(
        &self,
        pod: &Manifest,
        attempt: u32,
    ) -> Result<wire::SandboxConfig, RuntimeError> {
        let metadata = &pod.metadata;
        let resolv_conf = &self.config.resolv_conf;
        let of_node = resolv_conf.as_ref().map(fs::read_to_string).transpose();
        let of_node = of_node
            .map_err(|why| RuntimeError::Failed(format!("cannot read --resolv-conf: {why}")))?;

        let published = pod
            .containers()
            .flat_map(|container| &container.ports)
            .filter(|port| port.host_port > 0);
        let port_mappings = published.map(|port| wire::PortMapping {
            protocol: Protocol::from_str_name(&port.protocol)
                .unwrap_or_default()
                .into(),
            container_port: port.container_port,
            host_port: port.host_port,
            host_ip: port.host_ip.clone(),
        });

        let sysctls = pod.spec.security_context.sysctls.iter().map(|sysctl| {
            (
                sysctl.name.replace('/', "."),
                sysctl.value.clone().unwrap_or_default(),
            )
        });

        Ok(wire::SandboxConfig {
            metadata: Some(wire::SandboxName {
                name: metadata.name.clone(),
                uid: metadata.uid.clone(),
                namespace: metadata.namespace.clone(),
                attempt,
            }),
            hostname: names::hostname(pod, &self.config.cluster_domain)?,
            log_directory: self.folder(&metadata.uid).logs().to_string_lossy().into(),
            dns: Some(names::dns(pod, &self.config, &of_node.unwrap_or_default())),
            port_mappings: port_mappings.collect(),
            labels: self.labels(pod, metadata.labels.clone()),
            annotations: metadata.annotations.clone(),
            linux: Some(wire::LinuxSandbox {
                cgroup_parent: self.cgroup_parent.into(),
                security: Some(security::of_sandbox(pod)),
                sysctls: sysctls.collect(),
            }),
        })
    }

    pub(super) fn resources(&self, pod: &Manifest, container: &Container) -> wire::Resources {
        let requests = &container.resources.requests;
        let limits = &container.resources.limits;
        let cpu_limit = amount(limits.get("cpu")).milli();

        // When memory runs out, those who asked for the least of it are killed first.
        let thousandths = amount(requests.get("memory")).whole() / (self.memory / 1000).max(1);
        wire::Resources {
            cpu_period: CPU_PERIOD,
            cpu_quota: if cpu_limit > 0 {
                cpu_limit.saturating_mul(CPU_PERIOD / 1000).max(1000)
            } else {
                0
            },
            cpu_shares: (amount(requests.get("cpu")).milli().saturating_mul(1024) / 1000)
                .clamp(2, 1 << 18),
            memory_limit: amount(limits.get("memory")).whole(),
            oom_score_adj: match &*pod.status.qos_class {
                "Guaranteed" => -997,
                "BestEffort" => 1000,
                _ => (1000 - thousandths).clamp(3, 999),
            },
        }
    }
}

/// The container's volumes, its hosts file and the file for its termination message.
fn container_mounts(
    folder: &PodFolder,
    pod: &Manifest,
    name: &str,
    sub_paths: &[String],
    run: u32,
    hosts: &str,
) -> Result<Vec<wire::Mount>, RuntimeError> {
    let container = pod.container(name)?;
    let mounts = volumes::mounts(folder, pod, container, sub_paths);
    let mut mounts = mounts.map_err(|why| RuntimeError::Config(why.to_string()))?;
    let own_files = [
        (folder.files.join("hosts"), "/etc/hosts", hosts, 0o644),
        (
            folder.termination_message(name, run),
            &*container.termination_message_path,
            "",
            0o666,
        ),
    ];

    for (source, target, text, mode) in own_files {
        if target.is_empty() || mounts.iter().any(|mount| mount.container_path == target) {
            continue;
        }

        // The pod's other containers are reading its hosts file.
        if !fs::read(&source).is_ok_and(|old| old == text.as_bytes()) {
            fs::write(&source, text)?;
        }

        set_mode(&source, mode)?;
        let read_only =
            target == "/etc/hosts" && container.security_context.read_only_root_filesystem;
        mounts.push(wire::Mount {
            read_only,
            ..volumes::own_mount(&source, target)
        });
    }

    Ok(mounts)
}
