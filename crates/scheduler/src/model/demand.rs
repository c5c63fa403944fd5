//! Adds a pod's containers up to what the pod takes from its node.

use serde::Deserialize;
use skiff_devices::ContainerRequests;
use skiff_release::{Gate, Release};
use skiff_rules::requests::{self, Amount, Comparison, Lifetime, Reported};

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
    restart_policy_rules: Vec<RestartRule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RestartRule {
    action: Box<str>,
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
    allocated_resources: Option<Resources>,
}

impl Container {
    /// As an entry of `initContainers`.
    pub(super) fn lifetime(&self) -> Lifetime {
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

    pub(super) fn can_restart_all(&self) -> bool {
        let mut rules = self.restart_policy_rules.iter();
        rules.any(|rule| &*rule.action == "RestartAllContainers")
    }

    pub(super) fn requests_by_name(&self, is_brief: bool) -> ContainerRequests {
        let Resources {
            cpu, memory, other, ..
        } = &self.resources.requests;
        let usual = [("cpu", cpu), ("memory", memory)]
            .into_iter()
            .filter_map(|(name, amount)| Some((name.into(), (*amount)?)));

        let mut amounts: Vec<_> = other
            .iter()
            .map(|(name, amount)| ((**name).into(), *amount))
            .chain(usual)
            .collect();
        amounts.sort();
        ContainerRequests {
            name: (*self.name).into(),
            is_brief,
            amounts,
        }
    }

    /// Its requests, and what `statuses` say of them.
    pub(super) fn reported(
        &self,
        lifetime: Lifetime,
        statuses: &[ContainerStatus],
    ) -> Reported<Resources> {
        let status = statuses.iter().find(|status| status.name == self.name);
        Reported {
            lifetime,
            desired: self.resources.requests.clone(),
            actual: status.and_then(|it| Some(it.resources.as_ref()?.requests.clone())),
            allocated: status.and_then(|it| it.allocated_resources.clone()),
        }
    }
}

#[derive(Clone)]
pub(super) struct RequestParts {
    pub(super) containers: Vec<Reported<Resources>>,
    pub(super) whole_pod: Reported<Resources>,
    pub(super) overhead: Resources,
    pub(super) is_infeasible: bool,
}

/// What a pod takes from its node, and its processor and memory with defaults for containers that
/// ask for none.
pub(super) type Demand = (Resources, [i64; 2]);

impl RequestParts {
    /// Whether the status has other amounts than the spec, which releases count differently.
    pub(super) fn is_resizing(&self) -> bool {
        let differs = |part: &Reported<Resources>| {
            let mut reported = part.actual.iter().chain(&part.allocated);
            reported.any(|amounts| *amounts != part.desired)
        };

        self.is_infeasible
            || self.containers.iter().any(differs)
            || self.has_pod_level() && differs(&self.whole_pod)
    }

    /// By the spec alone.
    pub(super) fn desired(&self) -> Demand {
        let peak = |count: fn(&Resources) -> Resources| {
            requests::peak(
                self.containers
                    .iter()
                    .map(|it| (it.lifetime, count(&it.desired))),
            )
        };
        self.demand(&self.whole_pod.desired, peak)
    }

    /// During a resize a pod holds the larger of the old and the new, unless the node has refused
    /// the new for good.
    pub(super) fn held(&self, release: Release) -> Demand {
        let peak = |count: fn(&Resources) -> Resources| {
            let counted = self.containers.iter().map(|it| Reported {
                lifetime: it.lifetime,
                desired: count(&it.desired),
                actual: it.actual.as_ref().map(count),
                allocated: it.allocated.as_ref().map(count),
            });
            Comparison::of(release).peak(&counted.collect::<Vec<_>>(), self.is_infeasible)
        };

        let mut whole_pod = self.whole_pod.desired.clone();
        if release.on(Gate::InPlacePodLevelResourcesVerticalScaling) {
            // The status has the pod's total of every resource, also of those that only its
            // containers ask for.
            let held = self.whole_pod.held(self.is_infeasible);
            whole_pod.cpu = whole_pod.cpu.and(held.cpu);
            whole_pod.memory = whole_pod.memory.and(held.memory);
        }
        self.demand(&whole_pod, peak)
    }

    fn has_pod_level(&self) -> bool {
        self.whole_pod.desired != Resources::default()
    }

    /// `peak` adds the containers up, each counted by the function that it is given.
    fn demand(
        &self,
        whole_pod: &Resources,
        peak: impl Fn(fn(&Resources) -> Resources) -> Resources,
    ) -> Demand {
        let effective = |count| {
            let mut total = peak(count);
            total.override_with(whole_pod);
            total.add(&self.overhead);
            Resources { pods: 1, ..total }
        };
        (
            effective(Resources::clone),
            effective(estimate).cpu_and_memory(),
        )
    }
}

fn estimate(asked: &Resources) -> Resources {
    Resources {
        cpu: asked.cpu.or(Some(DEFAULT_CPU)),
        memory: asked.memory.or(Some(DEFAULT_MEMORY)),
        ..Resources::default()
    }
}
