//! Pods, reduced to their containers and the status that a kubelet writes.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use skiff_runtime::{Condition, Meta, NoAnnotations, Object, Term, Text, Time};

use crate::runtime::{Exit, Run, Sandbox};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    pub(crate) metadata: Meta,
    pub(crate) spec: Spec,
    pub(super) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) host_network: bool,
    pub(super) node_name: Text,
    pub(super) init_containers: Box<[Container]>,
    pub(super) containers: Box<[Container]>,
    pub(super) readiness_gates: Box<[ReadinessGate]>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub(crate) name: Text,
    pub(crate) image: Text,
    restart_policy: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ReadinessGate {
    pub(super) condition_type: Box<str>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) observed_generation: Option<i64>,
    pub(super) phase: Phase,
    pub(super) conditions: Box<[Condition]>,
    pub(super) start_time: Option<Time>,
    #[serde(rename = "hostIP")]
    pub(super) host_address: Option<Box<str>>,
    #[serde(rename = "podIP")]
    pub(super) pod_address: Option<Box<str>>,
    pub(super) init_container_statuses: Box<[ContainerStatus]>,
    pub(super) container_statuses: Box<[ContainerStatus]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    pub(super) name: Text,
    pub(super) image: Text,
    #[serde(rename = "imageID")]
    pub(super) image_id: Text,
    #[serde(rename = "containerID")]
    pub(super) container_id: Text,
    pub(super) ready: bool,
    pub(super) started: bool,
    pub(super) restart_count: u32,
    pub(super) state: State,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) waiting: Option<Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) running: Option<Running>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) terminated: Option<Box<Terminated>>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Waiting {
    pub(super) reason: Box<str>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Running {
    pub(super) started_at: Option<Time>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Terminated {
    pub(super) exit_code: i32,
    pub(super) reason: Box<str>,
    pub(super) started_at: Option<Time>,
    pub(super) finished_at: Option<Time>,
    #[serde(rename = "containerID")]
    pub(super) container_id: Text,
}

impl Pod {
    /// In the order in which they start.
    pub(super) fn all_containers(&self) -> impl DoubleEndedIterator<Item = &Container> {
        self.spec.init_containers.iter().chain(&self.spec.containers)
    }

    pub(super) fn is_init(&self, container: &Container) -> bool {
        self.spec.init_containers.iter().any(|init| init.name == container.name)
    }

    /// Whether it is an init container and no sidecar.
    pub(crate) fn runs_to_completion(&self, container: &Container) -> bool {
        self.is_init(container) && container.restart_policy.as_deref() != Some("Always")
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.status.phase, Phase::Succeeded | Phase::Failed)
    }

    /// The sandbox that its status describes.
    pub(crate) fn reported_sandbox(&self) -> Option<Sandbox> {
        let address = match self.status.pod_address.as_ref()?.parse().ok()? {
            IpAddr::V4(address) if !self.spec.host_network => Some(address),
            _ => None,
        };
        let containers = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        Some(Sandbox { address, runs: containers.filter_map(ContainerStatus::run).collect() })
    }
}

impl ContainerStatus {
    fn run(&self) -> Option<Run> {
        let (started, exit) = match (&self.state.running, &self.state.terminated) {
            (Some(running), _) => (running.started_at?, None),
            (_, Some(end)) => (end.started_at?, Some(Exit { code: end.exit_code, time: end.finished_at? })),
            (None, None) => return None,
        };
        Some(Run {
            name: self.name.clone(),
            id: self.container_id.clone(),
            image: self.image.clone(),
            image_id: self.image_id.clone(),
            restarts: self.restart_count,
            started,
            exit,
        })
    }
}

impl Object for Pod {
    type Annotations = NoAnnotations;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn terms(&self) -> Vec<Term> {
        vec![Term::Node(self.spec.node_name.clone())]
    }
}
