//! What a pod needs.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use skiff_release::Release;
use skiff_rules::requests::{Lifetime, Reported};
use skiff_rules::taints::Toleration;
use skiff_rules::{host_ports, requests};
use skiff_runtime::{Condition, ConditionStatus, Key, Labels, Meta, Selector, Text, Time};

use super::Resources;
use super::demand::{Container, ContainerStatus, RequestParts, Requirements};
use super::devices::{ClaimEntry, PodDevices};
use super::mounts::{Mounts, Source};
use super::rules::{Affinity, Rules, Spread};

/// The `schedulerName` of the default profile.
pub(crate) const SCHEDULER_NAME: &str = "default-scheduler";

#[derive(Clone, Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Pod {
    pub(crate) metadata: Meta,
    pub(crate) node: Option<Text>,
    pub(crate) needs: PodInfo,
    /// Its PodGroup.
    pub(crate) group: Option<Box<Key>>,
    pub(crate) started: Option<Time>,
    /// It is terminating because a scheduler has made room for another.
    pub(crate) is_preempted: bool,
    /// Dropped once the pod is bound.
    unbound: Option<Box<Unbound>>,
    /// Kept while its status differs from its spec, for [`Self::in_release`].
    resizing: Option<Box<RequestParts>>,
}

#[derive(Clone, Default)]
pub(crate) struct Unbound {
    /// Its `PodScheduled` condition.
    pub(crate) scheduled: Option<Condition>,
    pub(crate) nominated: Option<Text>,
    pub(crate) tolerations: Vec<Toleration>,
    pub(crate) images: Vec<Box<str>>,
    pub(crate) never_preempts: bool,
    /// If it has ResourceClaims or extended resources.
    pub(crate) devices: Option<Box<PodDevices>>,
    pub(crate) has_workload_ref: bool,
    pub(crate) can_restart_all: bool,
    pub(crate) scheduler_name: Box<str>,
    pub(crate) has_gates: bool,
}

/// All that matters to other pods.
#[derive(Clone, PartialEq)]
pub(crate) struct PodInfo {
    pub(crate) priority: i32,
    pub(crate) requests: Resources,
    /// Processor and memory, with defaults for containers that ask for none.
    pub(crate) estimated: [i64; 2],
    pub(crate) ports: Box<[HostPort]>,
    /// Most pods have neither.
    rules: Option<Arc<Rules>>,
    mounts: Option<Arc<Mounts>>,
}

impl PodInfo {
    pub(crate) fn rules(&self) -> &Rules {
        static NONE: Rules = Rules::NONE;
        self.rules.as_deref().unwrap_or(&NONE)
    }

    pub(crate) fn mounts(&self) -> &Mounts {
        static NONE: Mounts = Mounts::NONE;
        self.mounts.as_deref().unwrap_or(&NONE)
    }
}

impl Pod {
    /// The pod as a release sees it, which is nearly always as it was read.
    pub(crate) fn in_release(self: &Arc<Self>, release: Release) -> Arc<Self> {
        let mut pod = self.clone();
        if let Some(parts) = &self.resizing {
            let needs = &mut Arc::make_mut(&mut pod).needs;
            (needs.requests, needs.estimated) = parts.held(release);
        }

        let works = |toleration: &Toleration| toleration.works_in(release);
        if !self.unbound().tolerations.iter().all(works)
            && let Some(unbound) = &mut Arc::make_mut(&mut pod).unbound
        {
            unbound.tolerations.retain(works);
        }

        pod
    }

    pub(crate) fn unbound(&self) -> &Unbound {
        static NONE: std::sync::LazyLock<Unbound> = std::sync::LazyLock::new(Unbound::default);
        self.unbound.as_deref().unwrap_or_else(|| &NONE)
    }

    /// The pod with these constraints for the pods that `selector` picks, unless it has its own.
    pub(crate) fn with_spread(&self, defaults: &[Spread], selector: &Selector) -> Option<Self> {
        let rules = self.needs.rules().with_spread(defaults, selector)?;
        let mut pod = self.clone();
        pod.needs.rules = Some(Arc::new(rules));
        Some(pod)
    }

    /// Whether two states of a pod are the same to the scheduler, but for binding and deletion.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let own = self.unbound();
        let theirs = other.unbound();
        (&self.metadata.labels, &self.needs) == (&other.metadata.labels, &other.needs)
            && (other.node.is_some()
                || own.tolerations == theirs.tolerations && own.devices == theirs.devices)
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct HostPort {
    #[serde(rename = "hostPort")]
    number: i32,
    #[serde(rename = "hostIP")]
    address: Box<str>,
    protocol: Box<str>,
}

impl HostPort {
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.view().conflicts_with(other.view())
    }

    fn view(&self) -> host_ports::HostPort<'_> {
        host_ports::HostPort {
            number: self.number,
            protocol: &self.protocol,
            address: &self.address,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<Text>,
    scheduler_name: Box<str>,
    scheduling_gates: Vec<IgnoredAny>,
    priority: i32,
    preemption_policy: Box<str>,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    resources: Requirements,
    overhead: Resources,
    tolerations: Vec<Toleration>,
    node_selector: Labels,
    affinity: Affinity,
    topology_spread_constraints: Vec<Spread>,
    resource_claims: Vec<ClaimEntry>,
    workload_ref: Option<IgnoredAny>,
    scheduling_group: SchedulingGroup,
    volumes: Vec<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    nominated_node_name: Option<Text>,
    start_time: Option<Time>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
    resources: Option<Requirements>,
    allocated_resources: Option<Resources>,
    resource_claim_statuses: Vec<ClaimEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SchedulingGroup {
    pod_group_name: Option<Text>,
}

fn request_parts(spec: &Spec, status: &Status) -> RequestParts {
    let init = spec
        .init_containers
        .iter()
        .map(|container| container.reported(container.lifetime(), &status.init_container_statuses));
    let regular = spec
        .containers
        .iter()
        .map(|container| container.reported(Lifetime::Pod, &status.container_statuses));

    let whole_pod = Reported {
        lifetime: Lifetime::Pod,
        desired: spec.resources.requests.clone(),
        actual: status.resources.as_ref().map(|it| it.requests.clone()),
        allocated: status.allocated_resources.clone(),
    };
    let is_infeasible = status
        .conditions
        .iter()
        .any(|condition| requests::is_infeasible_resize(&condition.kind, &condition.reason));

    RequestParts {
        containers: init.chain(regular).collect(),
        whole_pod,
        overhead: spec.overhead.clone(),
        is_infeasible,
    }
}

/// `requests` are those of the whole pod.
fn pod_devices(spec: &Spec, status: &Status, requests: &Resources) -> Option<Box<PodDevices>> {
    if spec.node_name.is_some() || spec.resource_claims.is_empty() && !requests.has_extended() {
        return None;
    }

    let init = spec.init_containers.iter().map(|it| (it, !it.is_sidecar()));
    let regular = spec.containers.iter().map(|it| (it, false));
    let containers = init.chain(regular).filter(|_| requests.has_extended());

    Some(Box::new(PodDevices {
        entries: spec.resource_claims.clone(),
        statuses: status.resource_claim_statuses.clone(),
        containers: containers
            .map(|(it, is_brief)| it.requests_by_name(is_brief))
            .collect(),
    }))
}

impl From<Wire> for Pod {
    fn from(
        Wire {
            metadata,
            spec,
            status,
        }: Wire,
    ) -> Self {
        let holds = |kind, reason: &str| {
            Condition::find(&status.conditions, kind)
                .is_some_and(|it| it.status == ConditionStatus::True && *it.reason == *reason)
        };

        let parts = request_parts(&spec, &status);
        let (requests, estimated) = parts.desired();
        let devices = pod_devices(&spec, &status, &requests);

        let init_containers = &spec.init_containers;
        let containers = &spec.containers;

        let lasting = init_containers
            .iter()
            .filter(|container| container.is_sidecar())
            .chain(containers);
        let needs = PodInfo {
            priority: spec.priority,
            requests,
            estimated,
            ports: lasting
                .flat_map(|container| &container.ports)
                .filter(|port| port.number > 0)
                .cloned()
                .collect(),
            rules: Rules::gather(
                &metadata,
                spec.node_selector,
                spec.affinity,
                spec.topology_spread_constraints,
            )
            .map(Arc::from),
            mounts: Mounts::gather(&metadata, spec.volumes).map(Arc::from),
        };

        let unbound = spec.node_name.is_none().then(|| Unbound {
            scheduled: Condition::find(&status.conditions, "PodScheduled").cloned(),
            nominated: status.nominated_node_name,
            tolerations: spec.tolerations,
            images: init_containers
                .iter()
                .chain(containers)
                .map(Container::image)
                .collect(),
            never_preempts: &*spec.preemption_policy == "Never",
            devices,
            has_workload_ref: spec.workload_ref.is_some(),
            can_restart_all: init_containers
                .iter()
                .chain(containers)
                .any(Container::can_restart_all),
            scheduler_name: spec.scheduler_name,
            has_gates: !spec.scheduling_gates.is_empty(),
        });

        let group = spec.scheduling_group.pod_group_name;
        Self {
            group: group.map(|name| Box::new(Key::new(metadata.namespace.clone(), name))),
            is_preempted: metadata.is_deleting()
                && holds("DisruptionTarget", "PreemptionByScheduler"),
            metadata,
            needs,
            started: status.start_time,
            unbound: unbound.map(Box::new),
            resizing: parts.is_resizing().then(|| Box::new(parts)),
            node: spec.node_name,
        }
    }
}
