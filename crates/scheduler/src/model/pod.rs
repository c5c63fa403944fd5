//! What a pod needs.

use serde::Deserialize;
use serde::de::IgnoredAny;
use skiff_runtime::{Condition, Labels, Meta, NoAnnotations, Object, Text, Toleration};

use super::Resources;
use super::rules::{Affinity, Rules, Spread};

/// What a container that asks for nothing is taken to use, when nodes are scored.
const DEFAULT_CPU: i64 = 100;
const DEFAULT_MEMORY: i64 = 200 << 20;

#[derive(Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct Pod {
    pub(crate) metadata: Meta,
    pub(crate) node: Option<Text>,
    pub(crate) needs: Needs,
    /// Its `PodScheduled` condition, while it is unbound.
    pub(crate) scheduled: Option<Box<Condition>>,
    /// It names this scheduler and has no scheduling gate.
    is_released: bool,
}

#[derive(PartialEq)]
pub(crate) struct Needs {
    pub(crate) priority: i32,
    pub(crate) requests: Resources,
    /// Processor and memory, with defaults for containers that ask for none.
    pub(crate) estimated: [i64; 2],
    pub(crate) ports: Box<[HostPort]>,
    /// Dropped once the pod is bound.
    pub(crate) tolerations: Box<[Toleration]>,
    /// A hard constraint that this scheduler cannot evaluate.
    pub(crate) unsupported: Option<&'static str>,
    /// Most pods have none.
    rules: Option<Box<Rules>>,
}

impl Needs {
    pub(crate) fn rules(&self) -> &Rules {
        static NONE: Rules = Rules::NONE;
        self.rules.as_deref().unwrap_or(&NONE)
    }

    /// All that matters to other pods.
    fn footprint(&self) -> impl PartialEq {
        (&self.requests, self.estimated, &self.ports, &self.rules)
    }
}

impl Pod {
    pub(crate) fn is_ours_to_place(&self) -> bool {
        self.is_released && !self.metadata.is_deleting()
    }

    /// Whether two states of a pod are the same to the scheduler, but for the binding.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let (own, other_meta) = (&self.metadata, &other.metadata);
        (&own.labels, own.controller(), own.is_deleting())
            == (&other_meta.labels, other_meta.controller(), other_meta.is_deleting())
            && if other.node.is_some() {
                self.needs.footprint() == other.needs.footprint()
            } else {
                self.needs == other.needs
            }
    }
}

impl Object for Pod {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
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
        let is_any = |port: &Self| matches!(&*port.address, "" | "0.0.0.0");
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && (is_any(self) || is_any(other) || self.address == other.address)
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
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    resources: Requirements,
    overhead: Resources,
    tolerations: Box<[Toleration]>,
    node_selector: Labels,
    affinity: Affinity,
    topology_spread_constraints: Vec<Spread>,
    resource_claims: Vec<IgnoredAny>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Requirements,
    ports: Vec<HostPort>,
    restart_policy: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Resources,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

impl Container {
    fn is_sidecar(&self) -> bool {
        &*self.restart_policy == "Always"
    }
}

impl Spec {
    /// The most that the pod needs at any one time: an init container runs beside the sidecars started before it.
    fn peak(&self, requests: impl Fn(&Resources) -> Resources) -> Resources {
        let (mut running, mut peak) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            let mut during = requests(&container.resources.requests);
            during.add(&running, 1);
            peak.raise_to(&during);
            if container.is_sidecar() {
                running = during;
            }
        }
        self.containers.iter().for_each(|container| running.add(&requests(&container.resources.requests), 1));
        peak.raise_to(&running);
        let whole_pod = &self.resources.requests;
        (peak.cpu, peak.memory, peak.pods) = (whole_pod.cpu.or(peak.cpu), whole_pod.memory.or(peak.memory), 1);
        peak.other.extend(whole_pod.other.clone());
        peak.add(&self.overhead, 1);
        peak
    }

    fn unsupported(&self) -> Option<&'static str> {
        let has_claim = |volume: &Volume| volume.persistent_volume_claim.or(volume.ephemeral).is_some();
        let claims = self.volumes.iter().any(has_claim).then_some("PersistentVolumeClaims");
        claims.or((!self.resource_claims.is_empty()).then_some("ResourceClaims"))
    }
}

impl From<Wire> for Pod {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let is_bound = spec.node_name.is_some();
        let estimate = |asked: &Resources| Resources {
            cpu: asked.cpu.or(Some(DEFAULT_CPU)),
            memory: asked.memory.or(Some(DEFAULT_MEMORY)),
            ..Resources::default()
        };
        let lasting = spec.init_containers.iter().filter(|container| container.is_sidecar()).chain(&spec.containers);
        let needs = Needs {
            priority: spec.priority,
            requests: spec.peak(Resources::clone),
            estimated: spec.peak(estimate).cpu_and_memory(),
            ports: lasting.flat_map(|container| &container.ports).filter(|port| port.number > 0).cloned().collect(),
            unsupported: spec.unsupported(),
            tolerations: if is_bound { Box::default() } else { spec.tolerations },
            rules: Rules::gather(spec.node_selector, spec.affinity, spec.topology_spread_constraints),
        };
        Self {
            metadata,
            needs,
            scheduled: Condition::find(&status.conditions, "PodScheduled").filter(|_| !is_bound).cloned().map(Box::new),
            is_released: *spec.scheduler_name == *crate::NAME && spec.scheduling_gates.is_empty(),
            node: spec.node_name,
        }
    }
}
