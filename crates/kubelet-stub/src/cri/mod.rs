//! Runs real containers through the Container Runtime Interface. The runtime and the pods' folders
//! hold all state.

#![allow(
    clippy::disallowed_methods,
    reason = "real containers run in real time"
)]

mod client;
mod config;
mod confined;
mod files;
mod folder;
mod images;
mod launch;
mod logs;
mod machine;
mod mounts;
mod names;
mod observe;
mod probes;
mod security;
mod spec;
mod support;
mod volumes;

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use skiff_runtime::Text;

use self::client::{Client, POD_UID, TIMEOUT, answer, answer_within, id, unless_gone, wire};
use self::folder::{NodeFolders, PodFolder};
use self::spec::Manifest;
use crate::pods::{Container, Pod};
use crate::real_node::Config;
use crate::runtime::{
    Attempt, Log, LogOptions, MachineInfo, Pipes, Run, RunOptions, Runtime, RuntimeError, Sandbox,
    Stream, Usage, Volume, Waker,
};

const ORPHAN_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Cri {
    release: skiff_release::Release,
    client: Client,
    config: Config,
    folders: NodeFolders,
    /// The runtime's name, which is the scheme of container ids.
    name: String,
    address: IpAddr,
    /// The node's, in bytes.
    memory: i64,
    cgroup_parent: &'static str,
    /// By container id.
    samples: Mutex<HashMap<String, observe::Sample>>,
    /// The uids of pods that were deleted while the kubelet was down, and could not be removed yet.
    orphans: Mutex<Vec<String>>,
    _lock: std::fs::File,
}

impl Cri {
    fn folder(&self, uid: &str) -> PodFolder {
        self.folders.pod(uid)
    }

    /// Removes all that a pod has on the node.
    async fn clear(&self, uid: &str) -> Result<(), RuntimeError> {
        for sandbox in self.client.sandboxes(Some(uid)).await? {
            self.remove_sandbox(&sandbox.id).await?;
        }
        let folder = self.folder(uid);
        blocking(move || Ok(folder.remove()?)).await
    }

    async fn retry_orphans(&self) {
        loop {
            tokio::time::sleep(ORPHAN_INTERVAL).await;
            let orphans = std::mem::take(&mut *self.orphans.lock());
            for uid in orphans {
                if self.clear(&uid).await.is_err() {
                    self.orphans.lock().push(uid);
                }
            }
        }
    }

    /// With its containers.
    async fn remove_sandbox(&self, sandbox: &str) -> Result<(), RuntimeError> {
        unless_gone(self.client.runtime().stop_pod_sandbox(id(sandbox))).await?;
        unless_gone(self.client.runtime().remove_pod_sandbox(id(sandbox)))
            .await
            .map(drop)
    }
}

impl Runtime for Cri {
    const REAL: bool = true;

    async fn machine(&self, _: &str) -> Result<MachineInfo, RuntimeError> {
        self.describe().await
    }

    async fn watch(&self, waker: Waker) {
        tokio::join!(self.poll(waker), self.retry_orphans());
    }

    async fn adopt(&self, pods: &[&Pod]) -> Result<(), RuntimeError> {
        let sandboxes = self.client.sandboxes(None).await?;
        let mut orphans: HashSet<_> = sandboxes
            .into_iter()
            .filter_map(|mut sandbox| sandbox.labels.remove(POD_UID))
            .collect();
        orphans.extend(self.folders.uids()?);

        for pod in pods.iter() {
            _ = orphans.remove(&*pod.metadata.uid);
        }

        for uid in orphans {
            // One that will not go must not keep the others from running.
            if let Err(why) = self.clear(&uid).await {
                tracing::warn!(
                    "cannot remove what is left of the deleted pod {uid}: {why}; still trying"
                );
                self.orphans.lock().push(uid);
            }
        }

        Ok(())
    }

    fn unsupported(&self, pod: &Pod) -> Option<String> {
        support::unsupported(pod.manifest(), machine::has_apparmor())
    }

    async fn inspect(&self, pod: &Pod) -> Result<Option<Sandbox>, RuntimeError> {
        self.observe(&Manifest::read(pod.manifest())?).await
    }

    async fn has_image(&self, _: &Pod, container: &Container) -> Result<bool, RuntimeError> {
        Ok(self.image(&container.image).await?.is_some())
    }

    async fn pull(
        &self,
        _: &Pod,
        container: &Container,
        secrets: &[Value],
    ) -> Result<(), RuntimeError> {
        self.pull_image(&container.image, secrets).await
    }

    async fn mount(&self, pod: &Pod, volumes: &[Volume]) -> Result<(), RuntimeError> {
        let folder = self.folder(&pod.metadata.uid);
        let pod = Manifest::read(pod.manifest())?;
        let given = volumes.to_vec();
        blocking(move || Ok(volumes::set_up(&folder, &pod, &given)?)).await
    }

    async fn create_sandbox(
        &self,
        pod: &Pod,
        _: Option<ipnet::Ipv4Net>,
    ) -> Result<(), RuntimeError> {
        self.run_sandbox(&Manifest::read(pod.manifest())?).await
    }

    async fn start(
        &self,
        pod: &Pod,
        container: &Container,
        launch: &RunOptions,
    ) -> Result<(), RuntimeError> {
        // An ephemeral container is added after the pod was admitted, and concerns no other.
        let mut own = pod.manifest().clone();
        let name = &*container.name;
        let added = own["spec"]["ephemeralContainers"]
            .as_array_mut()
            .into_iter()
            .flatten();
        added
            .filter(|other| other["name"] != name)
            .for_each(|other| *other = Value::Null);

        if let Some(why) = support::unsupported(&own, machine::has_apparmor()) {
            return Err(RuntimeError::Config(why));
        }

        self.run_container(Manifest::read(pod.manifest())?, name, launch)
            .await
    }

    async fn resize(&self, pod: &Pod, run: &Run) -> Result<(), RuntimeError> {
        let pod = Manifest::read(pod.manifest())?;
        let resize = wire::Resize {
            id: id(&run.id).id,
            resources: Some(self.resources(&pod, pod.container(&run.name)?)),
        };
        answer(self.client.runtime().update_container_resources(resize))
            .await
            .map(drop)
    }

    async fn stop(&self, _: &Pod, run: &Run, grace: Duration) -> Result<(), RuntimeError> {
        let stop = wire::Stop {
            id: id(&run.id).id,
            seconds: grace.as_millis().div_ceil(1000).min(i32::MAX as u128) as i64,
        };
        answer_within(
            grace.saturating_add(TIMEOUT),
            self.client.runtime().stop_container(stop),
        )
        .await
        .map(drop)
    }

    async fn stop_sandbox(&self, pod: &Pod) -> Result<(), RuntimeError> {
        for sandbox in self.client.sandboxes(Some(&pod.metadata.uid)).await? {
            unless_gone(self.client.runtime().stop_pod_sandbox(id(&sandbox.id))).await?;
        }
        Ok(())
    }

    async fn remove(&self, pod: &Pod) -> Result<(), RuntimeError> {
        self.clear(&pod.metadata.uid).await
    }

    async fn perform(&self, _: &Pod, attempt: Attempt<'_>) -> Result<(), String> {
        probes::perform(&self.client, attempt, self.release.version()).await
    }

    async fn logs(&self, pod: &Pod, run: &Run, options: LogOptions) -> Result<Log, RuntimeError> {
        let followed = options
            .follow
            .then(|| (self.client.clone(), run.id.to_string()));
        Ok(logs::read(
            self.folder(&pod.metadata.uid).log(&run.name, run.restarts),
            options,
            followed,
        )
        .await?)
    }

    async fn usage(&self, pod: &Pod) -> Result<Vec<(Text, Usage)>, RuntimeError> {
        self.measure(&pod.metadata.uid).await
    }

    async fn stream(&self, pod: &Pod, request: Stream<'_>) -> Result<String, RuntimeError> {
        let mut runtime = self.client.runtime();
        let reply = match request {
            Stream::Exec(
                run,
                words,
                Pipes {
                    stdin,
                    stdout,
                    stderr,
                    tty,
                },
            ) => {
                answer(runtime.exec(wire::ExecStream {
                    id: id(&run.id).id,
                    words,
                    tty,
                    stdin,
                    stdout,
                    stderr,
                }))
                .await
            }

            Stream::Attach(
                run,
                Pipes {
                    stdin,
                    stdout,
                    stderr,
                    tty,
                },
            ) => {
                answer(runtime.attach(wire::AttachStream {
                    id: id(&run.id).id,
                    stdin,
                    tty,
                    stdout,
                    stderr,
                }))
                .await
            }

            Stream::PortForward(ports) => {
                let sandbox_id = self.live_sandbox(&pod.metadata.uid).await?.id;
                let ports = ports.into_iter().map(i32::from);
                answer(runtime.port_forward(wire::PortStream {
                    sandbox_id,
                    ports: ports.collect(),
                }))
                .await
            }
        };
        Ok(reply?.url)
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, RuntimeError> + Send + 'static,
) -> Result<T, RuntimeError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|why| RuntimeError::Failed(why.to_string()))?
}
