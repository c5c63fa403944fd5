//! Adds a pod's containers up to what the pod takes from its node.

use serde::Deserialize;
use skiff_rules::requests::{self, Lifetime, Resize};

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
    /// As an entry of `initContainers`.
    fn lifetime(&self) -> Lifetime {
        Lifetime::of_init_container(&self.restart_policy)
    }

    pub(super) fn is_sidecar(&self) -> bool {
        self.lifetime() == Lifetime::Pod
    }

    /// The name under which a node would list its image.
    pub(super) fn image(&self) -> Box<str> {
        if self.image.rfind(':') > self.image.rfind('/') {
            self.image.clone()
        } else {
            format!("{}:latest", self.image).into()
        }
    }

    /// During a resize it holds the larger of the old and the new, unless the node has refused the
    /// new for good.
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

        let resize = Resize {
            actual: &actual.requests,
            allocated: allocated_resources,
            is_infeasible,
        };
        resize.apply_to(&mut self.resources.requests);
    }
}

pub(super) struct RequestParts<'a> {
    pub(super) init_containers: &'a [Container],
    pub(super) containers: &'a [Container],
    pub(super) whole_pod: &'a Resources,
    pub(super) overhead: &'a Resources,
}

impl RequestParts<'_> {
    pub(super) fn requests(&self) -> Resources {
        self.effective(Resources::clone)
    }

    /// Processor and memory, with defaults for containers that ask for none.
    pub(super) fn estimated(&self) -> [i64; 2] {
        let estimate = |asked: &Resources| Resources {
            cpu: asked.cpu.or(Some(DEFAULT_CPU)),
            memory: asked.memory.or(Some(DEFAULT_MEMORY)),
            ..Resources::default()
        };
        self.effective(estimate).cpu_and_memory()
    }

    /// The pod's effective requests, if each container counts for `count` of its own.
    fn effective(&self, count: impl Fn(&Resources) -> Resources) -> Resources {
        let init = self
            .init_containers
            .iter()
            .map(|container| (container.lifetime(), container));
        let regular = self
            .containers
            .iter()
            .map(|container| (Lifetime::Pod, container));
        let containers = init
            .chain(regular)
            .map(|(lifetime, container)| (lifetime, count(&container.resources.requests)));

        Resources {
            pods: 1,
            ..requests::effective(containers, self.whole_pod, self.overhead)
        }
    }
}
