//! The status that a kubelet writes, in a form that is small enough to cache for every pod.

use std::net::IpAddr;

use serde::{Deserialize, Deserializer, Serialize};
use skiff_runtime::{ConditionStatus, Text, Time};

use super::claims::{ExtendedResourceClaim, PodClaim};
use crate::runtime::{Exit, Run};
use crate::sharing;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(super) observed_generation: Option<i64>,
    pub(super) phase: Phase,
    pub(super) conditions: Box<[Condition]>,
    pub(super) start_time: Option<Time>,
    #[serde(rename = "hostIP", deserialize_with = "address")]
    pub(crate) host_address: Option<IpAddr>,
    #[serde(rename = "podIP", deserialize_with = "address")]
    pub(crate) pod_address: Option<IpAddr>,
    pub(super) init_container_statuses: Box<[ContainerStatus]>,
    pub(super) container_statuses: Box<[ContainerStatus]>,
    pub(super) ephemeral_container_statuses: Box<[ContainerStatus]>,
    // These two are written by others.
    pub(crate) resource_claim_statuses: Box<[PodClaim]>,
    pub(crate) extended_resource_claim_status: Option<Box<ExtendedResourceClaim>>,
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<IpAddr>, D::Error> {
    Ok(Option::<String>::deserialize(input)?.and_then(|text| text.parse().ok()))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Phase {
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

/// An empty reason or message is written out, so that a strategic merge clears the old one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition {
    #[serde(rename = "type", deserialize_with = "sharing::read")]
    pub(super) kind: Text,
    pub(super) status: ConditionStatus,
    #[serde(deserialize_with = "sharing::read")]
    pub(super) reason: Text,
    #[serde(deserialize_with = "sharing::read")]
    pub(super) message: Text,
    pub(super) last_transition_time: Option<Time>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContainerStatus {
    #[serde(deserialize_with = "sharing::read")]
    pub(super) name: Text,
    #[serde(deserialize_with = "sharing::read")]
    pub(super) image: Text,
    #[serde(rename = "imageID", deserialize_with = "sharing::read")]
    pub(super) image_id: Text,
    #[serde(rename = "containerID")]
    pub(super) container_id: Text,
    pub(crate) ready: bool,
    pub(crate) started: bool,
    pub(super) restart_count: u32,
    pub(super) state: State,
    pub(super) last_state: State,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) waiting: Option<Box<Reason>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) running: Option<Running>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) terminated: Option<Box<Terminated>>,
}

/// Why a container waits, a step has failed, or a pod has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reason {
    pub(super) reason: Box<str>,
    pub(super) message: Box<str>,
}

impl Reason {
    pub(super) fn new(reason: &str, message: impl ToString) -> Self {
        Self {
            reason: reason.into(),
            message: message.to_string().into(),
        }
    }
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Running {
    pub(super) started_at: Time,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Terminated {
    pub(super) exit_code: i32,
    #[serde(deserialize_with = "sharing::read")]
    pub(super) reason: Text,
    pub(super) message: Text,
    pub(super) started_at: Option<Time>,
    pub(super) finished_at: Option<Time>,
    #[serde(rename = "containerID")]
    pub(super) container_id: Text,
}

impl Status {
    pub(crate) fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses
            .iter()
            .chain(&self.container_statuses)
            .chain(&self.ephemeral_container_statuses)
    }

    pub(super) fn container(&self, name: &str) -> Option<&ContainerStatus> {
        self.containers().find(|status| *status.name == *name)
    }

    pub(super) fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| *condition.kind == *kind)
    }
}

impl State {
    pub(super) fn of(run: &Run) -> Self {
        let terminated = run.exit.as_ref().map(|exit| Terminated {
            exit_code: exit.code,
            reason: exit.reason.clone(),
            message: exit.message.clone(),
            started_at: Some(run.started),
            finished_at: Some(exit.time),
            container_id: run.id.clone(),
        });

        let running = run.exit.is_none().then_some(Running {
            started_at: run.started,
        });
        Self {
            waiting: None,
            running,
            terminated: terminated.map(Box::new),
        }
    }
}

impl ContainerStatus {
    /// The id, the start and the exit of the run that one of its states tells of.
    fn run_in(&self, state: &State) -> Option<(Text, Time, Option<Box<Exit>>)> {
        if let Some(running) = &state.running {
            return Some((self.container_id.clone(), running.started_at, None));
        }

        let end = state.terminated.as_ref()?;
        let exit = Exit {
            code: end.exit_code,
            time: end.finished_at?,
            reason: end.reason.clone(),
            message: end.message.clone(),
        };
        Some((
            end.container_id.clone(),
            end.started_at?,
            Some(Box::new(exit)),
        ))
    }

    /// The runs that it tells of, the latest first.
    pub(crate) fn runs(&self) -> impl Iterator<Item = Run> {
        let reported = [&self.state, &self.last_state]
            .into_iter()
            .filter_map(|state| self.run_in(state));

        reported
            .zip((0..=self.restart_count).rev())
            .map(|((id, started, exit), restarts)| Run {
                name: self.name.clone(),
                id,
                image: self.image.clone(),
                image_name: self.image.clone(),
                image_id: self.image_id.clone(),
                restarts,
                started,
                exit,
                is_in_sandbox: true,
            })
    }
}
