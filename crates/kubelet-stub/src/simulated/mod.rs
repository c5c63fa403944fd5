//! A runtime that runs nothing, and dials nothing: its containers do what the profile and their
//! pod's annotation say.

mod addresses;
mod behaviour;
mod log;
mod probes;
mod sandboxes;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ipnet::Ipv4Net;
use parking_lot::Mutex;
use serde_json::Value;
use skiff_chance::HashSet;
use skiff_runtime::{Event, Informer, Text};
use skiff_streams::Output;

use self::addresses::Network;
use self::behaviour::Behaviour;
use self::sandboxes::{Process, Sandboxes};
use crate::clock::Clock;
use crate::image::repository;
use crate::nodes::{self, Membership, Node, NodeSet};
use crate::pods::{Container, Pod};
use crate::profile::{Fault, Profile, Rule};
use crate::runtime::{
    Attempt, Log, LogOptions, MachineInfo, Purpose, Run, RunOptions, Runtime, RuntimeError,
    Sandbox, Usage, Volume, Waker,
};
use crate::sharing::{self, fingerprint};

/// Beyond so many, all nodes forget their images.
const MAX_IMAGES: usize = 1 << 20;

pub(crate) struct Simulated {
    node_set: NodeSet,
    profile: Profile,
    clock: Clock,
    waker: OnceLock<Waker>,
    sandboxes: Mutex<Sandboxes>,
    network: Network,
    /// Fingerprints of node and image, kept only where a pull takes time.
    images: Mutex<HashSet<u64>>,
}

impl Simulated {
    pub(crate) fn new(
        node_set: &NodeSet,
        nodes: Informer<Node>,
        profile: Profile,
        clock: Clock,
    ) -> Self {
        Self {
            node_set: node_set.clone(),
            profile,
            clock,
            waker: OnceLock::new(),
            sandboxes: Mutex::default(),
            network: Network::new(node_set, nodes),
            images: Mutex::default(),
        }
    }

    fn behaviour(&self, pod: &Pod, run: &Run) -> Behaviour {
        let container = pod.spec.container(&run.name);
        container
            .map(|container| Behaviour::of(&self.profile, pod, container, run.restarts))
            .unwrap_or_default()
    }

    /// That of the container's coming run.
    fn next_behaviour(&self, pod: &Pod, container: &Container) -> Behaviour {
        let latest = self
            .sandboxes
            .lock()
            .processes(pod)
            .filter(|it| it.run.name == container.name)
            .map(|it| it.run.restarts)
            .max();

        Behaviour::of(
            &self.profile,
            pod,
            container,
            latest.map_or(0, |restarts| restarts.saturating_add(1)),
        )
    }

    fn wake(&self, pod: &Pod, delay: Duration) {
        if let Some(wake) = self.waker.get() {
            wake(&pod.metadata.uid, delay);
        }
    }
}

impl Runtime for Simulated {
    const REAL: bool = false;

    async fn machine(&self, node: &str) -> Result<MachineInfo, RuntimeError> {
        let position = match self.node_set.member(node) {
            Some(Membership::Wanted(Some(position))) => position,
            // An imported node's status says what it is.
            Some(Membership::Wanted(None)) => {
                let address = Ipv4Addr::UNSPECIFIED.into();
                return Ok(MachineInfo {
                    address,
                    capacity: BTreeMap::new(),
                    info: BTreeMap::new(),
                });
            }
            _ => return Err(RuntimeError::Failed("the node is in no pool".into())),
        };

        let info = BTreeMap::from([
            (
                "containerRuntimeVersion",
                concat!("skiff://", env!("CARGO_PKG_VERSION")).into(),
            ),
            ("operatingSystem", "linux".into()),
            ("architecture", "amd64".into()),
            ("osImage", "skiff simulated node".into()),
            ("kernelVersion", "simulated".into()),
            ("machineID", format!("{:032x}", fingerprint(node))),
        ]);

        Ok(MachineInfo {
            address: nodes::addresses::preferred(&self.node_set.name, position.serial),
            capacity: position.template().capacity(),
            info,
        })
    }

    fn watch(&self, waker: Waker) -> impl Future<Output = ()> + Send {
        self.waker.get_or_init(|| waker);
        std::future::pending()
    }

    /// A pod's own status is the only record that a simulation leaves.
    async fn adopt(&self, pods: &[&Pod]) -> Result<(), RuntimeError> {
        for pod in pods {
            let runs = pod
                .status
                .containers()
                .flat_map(|status| status.runs().map(|run| (run, status.ready)));
            let processes = runs.map(|(run, is_ready)| {
                let behaviour = self.behaviour(pod, &run);
                self.images
                    .lock()
                    .extend(behaviour.pull.map(|_| fingerprint((&pod.node, &run.image))));
                Process::new(run.started.into(), run, behaviour.sharers, is_ready)
            });
            let processes = processes.collect();

            let address = pod.status.pod_address.filter(|_| !pod.spec.host_network);
            self.network.exchange(None, address);
            self.sandboxes.lock().adopt(pod, address, processes);
        }

        Ok(())
    }

    fn unsupported(&self, _: &Pod) -> Option<String> {
        None
    }

    /// A run ends when it is first looked at after its time.
    async fn inspect(&self, pod: &Pod) -> Result<Option<Sandbox>, RuntimeError> {
        let mut sandboxes = self.sandboxes.lock();
        let now = (self.clock)();
        let running = sandboxes
            .processes(pod)
            .filter(|process| process.run.exit.is_none());
        for process in running {
            let Behaviour { end, sharers, .. } = self.behaviour(pod, &process.run);
            process.share = sharers;

            let Some(end) = end else { continue };
            match now.until(process.started + end.after) {
                Duration::ZERO => process.end(end.code, end.is_oom, now),
                left => self.wake(pod, left),
            }
        }

        Ok(sandboxes.sandbox(pod))
    }

    async fn has_image(&self, pod: &Pod, container: &Container) -> Result<bool, RuntimeError> {
        let Behaviour { fault, pull, .. } = self.next_behaviour(pod, container);
        let is_there = pull.is_none()
            || container.is_never_pulled()
            || self
                .images
                .lock()
                .contains(&fingerprint((&pod.node, &container.image)));
        Ok(is_there && fault != Some(Fault::ImagePull))
    }

    async fn pull(
        &self,
        pod: &Pod,
        container: &Container,
        _: &[Value],
    ) -> Result<(), RuntimeError> {
        let Behaviour { fault, pull, .. } = self.next_behaviour(pod, container);
        let image = &container.image;
        let id = fingerprint((&pod.node, image));
        let is_there = self.images.lock().contains(&id);

        // With the layers there, only the manifest is fetched.
        pause(pull.map(|pull| if is_there { pull / 4 } else { pull })).await;
        if fault == Some(Fault::ImagePull) {
            let cause = format!("failed to resolve reference {image:?}: not found (simulated)");
            return Err(RuntimeError::Failed(format!(
                "failed to pull and unpack image {image:?}: {cause}"
            )));
        }

        let mut images = self.images.lock();
        if images.len() >= MAX_IMAGES {
            images.clear();
        }

        images.extend(pull.map(|_| id));
        Ok(())
    }

    async fn mount(&self, _: &Pod, _: &[Volume]) -> Result<(), RuntimeError> {
        Ok(())
    }

    async fn create_sandbox(&self, pod: &Pod, range: Option<Ipv4Net>) -> Result<(), RuntimeError> {
        self.remove(pod).await?;
        let address = if pod.spec.host_network {
            None
        } else {
            Some(self.network.allocate(&pod.node, range).await?)
        };

        self.sandboxes.lock().create(pod, address);
        Ok(())
    }

    async fn start(
        &self,
        pod: &Pod,
        container: &Container,
        launch: &RunOptions,
    ) -> Result<(), RuntimeError> {
        let behaviour = Behaviour::of(&self.profile, pod, container, launch.restarts);
        pause(behaviour.start).await;

        let now = (self.clock)();
        let image = &container.image;
        let image_id = if image.contains('@') {
            image.to_string()
        } else {
            format!(
                "{}@sha256:{}",
                repository(image),
                digest(fingerprint(image))
            )
        };

        let run = Run {
            name: container.name.clone(),
            id: format!("skiff://{}", digest(fastrand::u64(..))).into(),
            image: image.clone(),
            image_name: image.clone(),
            image_id: sharing::text(&image_id),
            restarts: launch.restarts,
            started: now.time(),
            exit: None,
            is_in_sandbox: true,
        };

        self.sandboxes
            .lock()
            .add(pod, Process::new(now, run, behaviour.sharers, false));
        Ok(())
    }

    async fn resize(&self, _: &Pod, _: &Run) -> Result<(), RuntimeError> {
        Ok(())
    }

    async fn stop(&self, pod: &Pod, run: &Run, grace: Duration) -> Result<(), RuntimeError> {
        let Behaviour { fault, stop, .. } = self.behaviour(pod, run);
        let needs = if fault == Some(Fault::Hang) {
            Duration::MAX
        } else {
            stop.unwrap_or_default()
        };
        pause(Some(needs.min(grace))).await;

        if let Some(process) = self.sandboxes.lock().process(pod, run) {
            // A task that is cut short has not succeeded.
            let is_task = self.behaviour(pod, run).end.is_some()
                || fault == Some(Fault::Unready) && &*pod.owner_kind == "Job";
            // As if by SIGKILL, by SIGTERM, or in good order.
            let code = if needs > grace {
                137
            } else if is_task {
                143
            } else {
                0
            };
            process.end(code, false, (self.clock)());
        }

        Ok(())
    }

    async fn stop_sandbox(&self, pod: &Pod) -> Result<(), RuntimeError> {
        self.sandboxes.lock().shut(pod);
        Ok(())
    }

    async fn remove(&self, pod: &Pod) -> Result<(), RuntimeError> {
        let address = self.sandboxes.lock().remove(pod);
        self.network.exchange(address, None);
        Ok(())
    }

    async fn perform(&self, pod: &Pod, attempt: Attempt<'_>) -> Result<(), String> {
        self.answer(pod, attempt)
    }

    fn predict_probe(&self, pod: &Pod, run: &Run, purpose: Purpose) -> Option<Result<(), String>> {
        self.predict(pod, run, purpose)
    }

    fn pod_failure(&self, pod: &Pod, run: &Run) -> Option<String> {
        let code = run
            .exit
            .as_ref()
            .filter(|exit| exit.code != 0 && !pod.metadata.is_deleting())?
            .code;
        let is_fatal = self.behaviour(pod, run).fault == Some(Fault::Fail);
        is_fatal.then(|| format!("container {} exited with code {code} (simulated)", run.name))
    }

    fn warning(&self, pod: &Pod) -> Option<String> {
        Rule::of_annotation(pod)?
            .err()
            .map(|problem| format!("The annotation skiff/simulate is ignored: {problem}"))
    }

    fn note_foreign(&self, old: Option<IpAddr>, new: Option<IpAddr>) {
        self.network.exchange(old, new);
    }

    fn notice(&self, pod: &Pod, container: &Container) -> Option<Event> {
        behaviour::notice(&self.profile, pod, container)
    }

    /// A run that is going to fail creates nothing.
    fn creations(&self, pod: &Pod, container: &Container) -> Vec<Arc<Value>> {
        let Behaviour { end, .. } = self.next_behaviour(pod, container);
        if end.is_some_and(|end| end.code != 0) {
            return Vec::new();
        }

        let rules = self.profile.rules.iter();
        let rules = rules.filter(|rule| rule.matches(pod, container) && rule.aims_at(container));
        rules
            .flat_map(|rule| &rule.creates)
            .map(|manifest| manifest.0.clone())
            .collect()
    }

    fn exec_output(&self, pod: &Pod, run: &Run, command: &str) -> Option<Output> {
        let container = pod.spec.container(&run.name)?;
        let rules = self.profile.rules.iter().rev();
        let answer = rules
            .filter(|rule| rule.matches(pod, container))
            .find_map(|rule| rule.answer(command))?;

        Some(Output {
            stdout: answer.stdout.clone(),
            stderr: answer.stderr.clone(),
            exit_code: answer.exit_code,
        })
    }

    fn note_lost(&self, pod: &Pod) {
        for process in self.sandboxes.lock().processes(pod) {
            process.share = None;
        }
    }

    fn has_set_memory(&self, pod: &Pod) -> bool {
        let could_have = pod.metadata.annotations.simulate.is_some()
            || self.profile.rules.iter().any(|rule| rule.memory.is_some());

        let mut containers = pod.spec.containers.iter();
        could_have && containers.any(|it| Behaviour::of(&self.profile, pod, it, 0).memory.is_some())
    }

    async fn logs(&self, pod: &Pod, run: &Run, options: LogOptions) -> Result<Log, RuntimeError> {
        let mut sandboxes = self.sandboxes.lock();
        let process = sandboxes
            .process(pod, run)
            .ok_or_else(|| RuntimeError::Failed("the container is gone".into()))?;
        Ok(log::read(
            log::Script::new(run, &self.behaviour(pod, run), process.started),
            process.ending(),
            options,
            self.clock,
        ))
    }

    fn load_fingerprint(&self) -> Option<u64> {
        let now = (self.clock)().time();
        Some(self.profile.rules.iter().fold(0, |sum, rule| {
            let load = rule.load().map(|load| load.at(now).0);
            fingerprint((sum, load, Arc::strong_count(&rule.sharers)))
        }))
    }

    async fn usage(&self, pod: &Pod) -> Result<Vec<(Text, Usage)>, RuntimeError> {
        let now = (self.clock)().time();
        let mut sandboxes = self.sandboxes.lock();
        let running = sandboxes
            .processes(pod)
            .map(|process| &process.run)
            .filter(|run| run.exit.is_none());

        Ok(running
            .filter_map(|run| {
                Some((
                    run.name.clone(),
                    self.behaviour(pod, run)
                        .usage(pod.spec.container(&run.name)?, now),
                ))
            })
            .collect())
    }
}

/// Without a delay it is ready at once, so that its step needs no task.
async fn pause(delay: Option<Duration>) {
    if let Some(delay) = delay.filter(|delay| !delay.is_zero()) {
        skiff_clock::sleep(delay).await;
    }
}

fn digest(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    format!("{:032x}{:032x}", random.u128(..), random.u128(..))
}
