//! A Pod's row in `kubectl get`.

use std::collections::{HashMap, HashSet};

use skiff_meta::time::Timestamp;
use skiff_release::Release;
use skiff_value::{Value, json};

use super::status::{condition, has_true_condition, is_finished};
use super::{changes, is_sidecar};
use crate::engine::column::or;
use crate::{Cell, Column, Cursor};

pub(super) fn columns(release: Release) -> [Column; 9] {
    [
        Column::name(),
        Column::computed(
            "Ready",
            "The containers that are ready, out of all.",
            move |pod| {
                format!(
                    "{}/{}",
                    Summary::of(pod, release).ready,
                    pod.at("spec.containers").len() + sidecars(pod).len()
                )
            },
        ),
        Column::computed(
            "Status",
            "The state of the pod and its containers, in a word.",
            move |pod| Summary::of(pod, release).status,
        ),
        Column::computed(
            "Restarts",
            "How often containers were restarted, and when last.",
            move |pod| Summary::of(pod, release).restarts.cell(),
        ),
        Column::age(),
        Column::text("IP", "The pod's first address.", "status.podIP", "<none>").wide(),
        Column::text(
            "Node",
            "The node that the pod is assigned to.",
            "spec.nodeName",
            "<none>",
        )
        .wide(),
        Column::text(
            "Nominated Node",
            "The node on which room is being made.",
            "status.nominatedNodeName",
            "<none>",
        )
        .wide(),
        Column::new(
            "Readiness Gates",
            "The gates that are open, out of all.",
            readiness_gates,
        )
        .wide(),
    ]
}

pub(super) fn row_conditions(pod: Cursor) -> Option<Value> {
    let phase = pod.at("status.phase").str();
    let message = if phase == "Failed" {
        "The pod failed."
    } else {
        "The pod has completed successfully."
    };
    is_finished(pod).then(
        || json!([{"type": "Completed", "status": "True", "reason": phase, "message": message}]),
    )
}

fn readiness_gates(pod: Cursor) -> String {
    let gates = pod.at("spec.readinessGates");
    if !gates.is_set() {
        return "<none>".into();
    }

    let conditions = pod.at("status.conditions").items().rev();
    let states: HashMap<_, _> = conditions
        .map(|condition| (condition.get("type").str(), condition.get("status").str()))
        .collect();
    let open = gates
        .items()
        .filter(|gate| states.get(gate.get("conditionType").str()) == Some(&"True"));
    format!("{}/{}", open.count(), gates.len())
}

fn sidecars(pod: Cursor<'_>) -> HashSet<&str> {
    pod.at("spec.initContainers")
        .items()
        .filter(|container| is_sidecar(*container))
        .map(|it| it.get("name").str())
        .collect()
}

#[derive(Default)]
struct Restarts {
    count: i64,
    last: Option<Timestamp>,
}

impl Restarts {
    fn add(&mut self, container: Cursor) {
        self.count += container.get("restartCount").int();
        self.last = self
            .last
            .max(container.at("lastState.terminated.finishedAt").time());
    }

    fn cell(&self) -> Cell {
        match self.last.filter(|_| self.count != 0) {
            Some(last) => Cell::Age(format!("{} (", self.count), last, " ago)"),
            None => self.count.to_string().into(),
        }
    }
}

#[derive(Default)]
struct Summary {
    ready: usize,
    status: String,
    restarts: Restarts,
}

impl Summary {
    fn of(pod: Cursor, release: Release) -> Self {
        let reason = pod.at("status.reason").str();
        let mut summary = Self {
            status: or(reason, pod.at("status.phase").str()),
            ..Self::default()
        };

        if condition(pod, "PodScheduled")
            .is_some_and(|scheduled| scheduled.get("reason").str() == "SchedulingGated")
        {
            summary.status = "SchedulingGated".into();
        }

        let mut sidecar_restarts = Restarts::default();
        if summary.read_init_containers(pod, &mut sidecar_restarts)
            || has_true_condition(pod, "Initialized")
        {
            summary.restarts = sidecar_restarts;
            summary.read_containers(pod, release);
        }

        if pod.at("metadata.deletionTimestamp").is_set() && reason == "NodeLost" {
            summary.status = "Unknown".into();
        } else if pod.at("metadata.deletionTimestamp").is_set() && !is_finished(pod) {
            summary.status = "Terminating".into();
        }
        summary
    }

    /// Stops at the first that holds the pod up, and says whether there is none.
    fn read_init_containers(&mut self, pod: Cursor, sidecar_restarts: &mut Restarts) -> bool {
        let sidecars = sidecars(pod);
        for (index, container) in pod.at("status.initContainerStatuses").items().enumerate() {
            let ended = container.at("state.terminated");
            let waiting = container.at("state.waiting.reason").str();
            let is_sidecar = sidecars.contains(container.get("name").str());
            self.restarts.add(container);
            if is_sidecar {
                sidecar_restarts.add(container);
            }

            if ended.is_set() && ended.get("exitCode").int() == 0 {
                continue;
            } else if is_sidecar && container.get("started").bool() {
                self.ready += usize::from(container.get("ready").bool());
                continue;
            }

            self.status = match waiting {
                _ if ended.is_set() => format!("Init:{}", termination_reason(ended)),
                "" | "PodInitializing" => {
                    format!("Init:{index}/{}", pod.at("spec.initContainers").len())
                }
                _ => format!("Init:{waiting}"),
            };
            return false;
        }
        true
    }

    /// The first container with something to say gives the status.
    fn read_containers(&mut self, pod: Cursor, release: Release) {
        let mut failure = None;
        let mut any_running = false;
        for container in pod.at("status.containerStatuses").items().rev() {
            let ended = container.at("state.terminated");
            let waiting = container.at("state.waiting.reason");
            self.restarts.add(container);
            if waiting.is_set() {
                self.status = waiting.str().into();
            } else if ended.is_set() {
                self.status = termination_reason(ended);
                if ended.get("exitCode").int() != 0 && release.has(changes::ERROR_BEATS_COMPLETED) {
                    failure = Some(self.status.clone());
                }
            } else if container.get("ready").bool() && container.at("state.running").is_set() {
                any_running = true;
                self.ready += 1;
            }
        }

        if self.status != "Completed" {
            return;
        }

        if any_running && has_true_condition(pod, "Ready") {
            self.status = "Running".into();
        } else if let Some(failure) = failure {
            self.status = failure;
        } else if any_running {
            self.status = "NotReady".into();
        }
    }
}

fn termination_reason(terminated: Cursor) -> String {
    match (
        terminated.get("reason").str(),
        terminated.get("signal").int(),
    ) {
        ("", 0) => format!("ExitCode:{}", terminated.get("exitCode").int()),
        ("", signal) => format!("Signal:{signal}"),
        (reason, _) => reason.into(),
    }
}
