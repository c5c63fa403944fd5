//! Reads what the runtime has: a pod's runs, what has changed, and what containers use.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use skiff_runtime::{Text, Time};

use super::client::wire::ContainerState;
use super::client::{POD_UID, id, unless_gone, wire};
use super::launch::IMAGE;
use super::spec::Manifest;
use super::{Cri, logs};
use crate::runtime::{Exit, Run, RuntimeError, Sandbox, Usage, Waker};

/// containerd before 1.7 has no stream of events.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const SECOND: i64 = 1_000_000_000;

/// A reading of a container's processor time, and the rate up to it.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    time: i64,
    total: u64,
    rate: u64,
}

impl Cri {
    pub(super) async fn observe(&self, pod: &Manifest) -> Result<Option<Sandbox>, RuntimeError> {
        let uid = Some(&*pod.metadata.uid);
        let Some(sandbox) = self.client.sandboxes(uid).await?.pop() else {
            return Ok(None);
        };

        let has_address = sandbox.is_up() && !pod.spec.host_network;
        let address = if has_address {
            self.client.address(&sandbox.id).await?
        } else {
            None
        };

        let mut runs = Vec::new();
        for container in self.client.containers(uid).await? {
            let details = self.client.details(&container.id).await?;
            let Some(details) =
                details.filter(|details| details.state() != ContainerState::Created)
            else {
                continue;
            };

            let is_running = details.state() == ContainerState::Running;
            runs.push(Run {
                name: container.name().into(),
                id: format!("{}://{}", self.name, container.id).into(),
                image: container
                    .annotations
                    .get(IMAGE)
                    .map_or("", String::as_str)
                    .into(),
                image_name: details
                    .image
                    .as_ref()
                    .map_or("", |image| &image.name)
                    .into(),
                image_id: details.image_ref.as_str().into(),
                restarts: container.attempt(),
                started: Time(details.started_at / SECOND),
                exit: if is_running {
                    None
                } else {
                    Some(Box::new(self.exit(pod, &container, &details).await))
                },
                is_in_sandbox: container.sandbox_id == sandbox.id,
            });
        }

        Ok(Some(Sandbox {
            is_up: sandbox.is_up(),
            address,
            runs,
        }))
    }

    async fn exit(
        &self,
        pod: &Manifest,
        container: &wire::Container,
        details: &wire::ContainerDetails,
    ) -> Exit {
        if details.state() == ContainerState::Unknown {
            let reason = "ContainerStatusUnknown".into();
            let message = "The runtime has lost track of it".into();
            return Exit {
                code: 137,
                time: Time(details.started_at / SECOND),
                reason,
                message,
            };
        }

        let folder = self.folder(&pod.metadata.uid);
        let name = container.name();
        let run = container.attempt();
        let mut own = logs::end_of(&folder.termination_message(name, run), 4096)
            .await
            .unwrap_or_default();

        let falls_back = pod
            .container(name)
            .is_ok_and(|it| it.termination_message_policy == "FallbackToLogsOnError");
        if own.is_empty() && falls_back && details.exit_code != 0 {
            own = logs::last_output(folder.log(name, run)).await;
        }

        let own = String::from_utf8_lossy(&own);
        let parts: Vec<_> = [&*details.message, &own]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect();
        let time = Time(details.finished_at / SECOND);

        Exit {
            code: details.exit_code,
            time,
            reason: details.reason.as_str().into(),
            message: parts.join(": ").into(),
        }
    }

    /// Wakes the pods whose containers or sandboxes change, and rotates logs on the way.
    pub(super) async fn poll(&self, waker: Waker) {
        let mut known = HashSet::new();
        loop {
            // While the runtime does not answer, the node says so.
            if let Ok((sandboxes, containers)) =
                tokio::try_join!(self.client.sandboxes(None), self.client.containers(None))
            {
                let of_sandboxes = sandboxes
                    .iter()
                    .map(|it| (pod_uid(&it.labels), it.id.clone(), it.state));
                let now: HashSet<_> = of_sandboxes
                    .chain(
                        containers
                            .iter()
                            .map(|it| (pod_uid(&it.labels), it.id.clone(), it.state)),
                    )
                    .collect();

                now.symmetric_difference(&known)
                    .for_each(|(uid, ..)| waker(uid, Duration::ZERO));
                known = now;
                self.samples
                    .lock()
                    .retain(|id, _| containers.iter().any(|container| container.id == *id));

                self.rotate_logs(&containers).await;
            }

            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn rotate_logs(&self, containers: &[wire::Container]) {
        for container in containers.iter().filter(|container| container.is_running()) {
            let log = self
                .folder(&pod_uid(&container.labels))
                .log(container.name(), container.attempt());
            if let Err(why) =
                logs::rotate(&self.client, &container.id, &log, self.config.max_log_bytes).await
            {
                tracing::warn!("cannot rotate {}: {why}", log.display());
            }
        }
    }

    /// Processor use is the mean since the last reading, or at first since the start.
    pub(super) async fn measure(&self, uid: &str) -> Result<Vec<(Text, Usage)>, RuntimeError> {
        let mut found = Vec::new();
        let running = self
            .client
            .containers(Some(uid))
            .await?
            .into_iter()
            .filter(wire::Container::is_running);

        for container in running {
            let stats = unless_gone(self.client.runtime().container_stats(id(&container.id)))
                .await?
                .stats;
            let Some((cpu, memory)) = stats.and_then(|stats| stats.cpu.zip(stats.memory)) else {
                continue;
            };

            let time = cpu.timestamp;
            let total = cpu.core_nanoseconds.unwrap_or_default().value;
            let mut samples = self.samples.lock();

            let last = samples.entry(container.id.clone()).or_insert(Sample {
                time: container.created_at,
                total: 0,
                rate: 0,
            });
            if time - last.time >= SECOND {
                let rate = total.saturating_sub(last.total) as f64 * SECOND as f64
                    / (time - last.time) as f64;
                *last = Sample {
                    time,
                    total,
                    rate: rate as u64,
                };
            }

            found.push((
                container.name().into(),
                Usage {
                    cpu: last.rate,
                    memory: memory.working_set.unwrap_or_default().value,
                },
            ));
        }

        Ok(found)
    }
}

fn pod_uid(labels: &HashMap<String, String>) -> Text {
    labels.get(POD_UID).map_or("", String::as_str).into()
}
