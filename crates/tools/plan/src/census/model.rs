//! The fields of pods, nodes, workloads, autoscalers and Events that a census reads.

use serde::Deserialize;
use skiff_runtime::{Condition, Meta, NoAnnotations, Object, Term, Text, Time};

/// Without a node.
pub(super) const WAITING: Term = Term::Is("waiting");
/// With a node, but starting, failing or stopping.
pub(super) const UNREADY: Term = Term::Is("unready");
/// Not ended, and free to go to another node.
pub(super) const MOVABLE: Term = Term::Is("movable");
/// A node that is not Ready.
pub(super) const LOST: Term = Term::Is("lost");
/// A workload with fewer pods than it wants.
pub(super) const SHORT: Term = Term::Is("short");

/// The owners that make a new pod when one goes.
const REPLACING: [&str; 5] = [
    "DaemonSet",
    "Job",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

macro_rules! objects {
    ($($kind:ty),*) => {$(
        impl Object for $kind {
            type Annotations = NoAnnotations;

            fn meta(&self) -> &Meta {
                &self.metadata
            }

            fn terms(&self) -> Vec<Term> {
                self.index_terms()
            }
        }
    )*};
}

objects!(Pod, Node, Workload, Autoscaler, Event);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub(super) metadata: Meta,
    pub(super) spec: PodSpec,
    pub(super) status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub(super) node_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodStatus {
    pub(super) phase: String,
    reason: String,
    conditions: Vec<PodCondition>,
}

#[derive(Deserialize)]
struct PodCondition {
    r#type: String,
    status: String,
}

impl Pod {
    pub(super) fn has_ended(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub(super) fn is_active(&self) -> bool {
        !self.has_ended() && !self.metadata.is_deleting()
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.is_active() && self.spec.node_name.is_none()
    }

    /// Whether its kubelet has evicted it, or refused it.
    pub(super) fn is_evicted(&self) -> bool {
        self.status.phase == "Failed" && !matches!(&*self.status.reason, "" | "DeadlineExceeded")
    }

    /// Empty if it has no controller.
    pub(super) fn owner_kind(&self) -> &str {
        self.metadata.controller().map_or("", |owner| &owner.kind)
    }

    /// A daemon or a static pod, which is not missed when its node is gone.
    pub(super) fn belongs_to_its_node(&self) -> bool {
        matches!(self.owner_kind(), "DaemonSet" | "Node")
    }

    pub(super) fn would_be_replaced(&self) -> bool {
        REPLACING.contains(&self.owner_kind())
    }

    fn index_terms(&self) -> Vec<Term> {
        if self.has_ended() {
            return Vec::new();
        }

        let mut conditions = self.status.conditions.iter();
        let is_ready = conditions.any(|it| it.r#type == "Ready" && it.status == "True");
        let is_serving = is_ready && self.is_active();
        let is_unready = !self.is_waiting() && !is_serving;

        let terms = [
            self.spec.node_name.clone().map(Term::Node),
            self.is_waiting().then_some(WAITING),
            is_unready.then_some(UNREADY),
            (!self.belongs_to_its_node()).then_some(MOVABLE),
        ];
        terms.into_iter().flatten().collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub(super) metadata: Meta,
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    conditions: Vec<Condition>,
}

impl Node {
    pub(super) fn is_ready(&self) -> bool {
        Condition::holds(&self.status.conditions, "Ready")
    }

    fn index_terms(&self) -> Vec<Term> {
        Vec::from_iter((!self.is_ready()).then_some(LOST))
    }
}

/// Of any of the built-in kinds. Each has only some of these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Workload {
    pub(super) metadata: Meta,
    pub(super) spec: WorkloadSpec,
    pub(super) status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WorkloadSpec {
    replicas: usize,
    parallelism: usize,
    completions: Option<usize>,
    pub(super) suspend: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WorkloadStatus {
    pub(super) replicas: usize,
    pub(super) ready_replicas: usize,
    desired_number_scheduled: usize,
    current_number_scheduled: usize,
    /// A count for a Job, and a list for a CronJob.
    active: serde_json::Value,
    succeeded: usize,
    conditions: Vec<Condition>,
    pub(super) last_schedule_time: Option<Time>,
    pub(super) last_successful_time: Option<Time>,
}

impl Workload {
    /// How many pods it wants and does not have.
    pub(super) fn shortfall(&self) -> usize {
        let Self { spec, status, .. } = self;
        let has_ended = ["Complete", "Failed"].map(|end| Condition::holds(&status.conditions, end));
        if self.metadata.is_deleting() || spec.suspend || has_ended.contains(&true) {
            return 0;
        }

        // Without `completions`, a Job starts no more pods once one has succeeded.
        let runs_left = match spec.completions {
            Some(completions) => completions.saturating_sub(status.succeeded),
            None if status.succeeded > 0 => 0,
            None => usize::MAX,
        };
        let active = status.active.as_u64().unwrap_or_default() as usize;

        let wanted =
            spec.replicas + status.desired_number_scheduled + spec.parallelism.min(runs_left);
        wanted.saturating_sub(status.replicas + status.current_number_scheduled + active)
    }

    fn index_terms(&self) -> Vec<Term> {
        let owner = self.metadata.controller();
        let owner = owner.map(|owner| Term::Controller(owner.uid.clone()));
        owner
            .into_iter()
            .chain((self.shortfall() > 0).then_some(SHORT))
            .collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Autoscaler {
    pub(super) metadata: Meta,
    pub(super) spec: AutoscalerSpec,
    pub(super) status: AutoscalerStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct AutoscalerSpec {
    pub(super) max_replicas: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct AutoscalerStatus {
    pub(super) desired_replicas: usize,
    pub(super) conditions: Vec<Condition>,
}

impl Autoscaler {
    pub(super) fn has_reason(&self, reason: &str) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|condition| &*condition.reason == reason)
    }

    /// Whether it wants more pods, and only its `behavior` holds it back.
    pub(super) fn is_rising(&self) -> bool {
        self.has_reason("ScaleUpStabilized") || self.has_reason("ScaleUpLimit")
    }

    fn index_terms(&self) -> Vec<Term> {
        Vec::new()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Event {
    metadata: Meta,
    involved_object: InvolvedObject,
    pub(super) last_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct InvolvedObject {
    uid: Text,
}

impl Event {
    fn index_terms(&self) -> Vec<Term> {
        vec![Term::Controller(self.involved_object.uid.clone())]
    }
}
