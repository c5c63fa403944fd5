//! Adds a pod's containers up to what the pod takes from its node.

use serde::Deserialize;

use super::{HostPort, Resources};

/// What a container that asks for nothing is taken to use, when nodes are scored.
const DEFAULT_CPU: i64 = 100;
const DEFAULT_MEMORY: i64 = 200 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    name: Box<str>,
    image: Box<str>,
    resources: Requirements,
    pub(super) ports: Vec<HostPort>,
    restart_policy: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    pub(super) requests: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    name: Box<str>,
    resources: Option<Requirements>,
    allocated_resources: Resources,
}

impl Container {
    pub(super) fn is_sidecar(&self) -> bool {
        &*self.restart_policy == "Always"
    }

    /// The name under which a node would list its image.
    pub(super) fn image(&self) -> Box<str> {
        if self.image.rfind(':') > self.image.rfind('/') {
            self.image.clone()
        } else {
            format!("{}:latest", self.image).into()
        }
    }

    /// During a resize it holds the larger of the old and the new, unless the node has refused the new for good.
    pub(super) fn allow_for_resize(&mut self, statuses: &[ContainerStatus], is_infeasible: bool) {
        let status = statuses.iter().find(|status| status.name == self.name);
        let Some(ContainerStatus {
            resources: Some(actual),
            allocated_resources,
            ..
        }) = status
        else {
            return;
        };
        let requests = &mut self.resources.requests;
        if is_infeasible {
            *requests = Resources::default();
        }
        requests.raise_to(&actual.requests);
        requests.raise_to(allocated_resources);
    }
}

pub(super) struct Demand<'a> {
    pub(super) init_containers: &'a [Container],
    pub(super) containers: &'a [Container],
    pub(super) whole_pod: &'a Resources,
    pub(super) overhead: &'a Resources,
}

impl Demand<'_> {
    pub(super) fn requests(&self) -> Resources {
        self.peak(Resources::clone)
    }

    /// Processor and memory, with defaults for containers that ask for none.
    pub(super) fn estimated(&self) -> [i64; 2] {
        let estimate = |asked: &Resources| Resources {
            cpu: asked.cpu.or(Some(DEFAULT_CPU)),
            memory: asked.memory.or(Some(DEFAULT_MEMORY)),
            ..Resources::default()
        };
        self.peak(estimate).cpu_and_memory()
    }

    /// The most that the pod needs at any one time: an init container runs beside the sidecars started before it.
    fn peak(&self, requests: impl Fn(&Resources) -> Resources) -> Resources {
        let mut running = Resources::default();
        let mut peak = Resources::default();
        for container in self.init_containers {
            let mut during = requests(&container.resources.requests);
            during.add(&running, 1);
            peak.raise_to(&during);
            if container.is_sidecar() {
                running = during;
            }
        }
        self.containers
            .iter()
            .for_each(|container| running.add(&requests(&container.resources.requests), 1));
        peak.raise_to(&running);
        (peak.cpu, peak.memory, peak.pods) = (
            self.whole_pod.cpu.or(peak.cpu),
            self.whole_pod.memory.or(peak.memory),
            1,
        );
        peak.other.extend(self.whole_pod.other.clone());
        peak.add(self.overhead, 1);
        peak
    }
}
