//! Works out a pod's status from its sandbox.

use std::net::Ipv4Addr;

use serde_json::{Value, json};
use skiff_runtime::{Condition, Time};

use super::model::{ContainerStatus, Phase, Running, State, Status, Terminated, Waiting};
use super::{Container, Pod};
use crate::runtime::{Run, Sandbox};

/// The status to write, with only the kubelet's own conditions. `None` if the pod has it already.
pub(super) fn update(pod: &Pod, sandbox: Option<&Sandbox>, host: Ipv4Addr, now: Time) -> Option<Status> {
    let run = |container: &Container| sandbox?.run(container);
    let is_done = |init: &Container| {
        run(init).is_some_and(|run| !pod.runs_to_completion(init) || run.exit.is_some_and(|exit| exit.code == 0))
    };
    let incomplete: Vec<_> = pod.spec.init_containers.iter().filter(|init| !is_done(init)).collect();
    let waits_for = if incomplete.is_empty() { "ContainerCreating" } else { "PodInitializing" };
    let statuses = |containers: &[Container]| {
        containers.iter().map(|container| container_status(pod, container, run(container), waits_for)).collect()
    };
    let mut status = Status {
        observed_generation: Some(pod.metadata.generation),
        phase: phase(pod, sandbox),
        conditions: Box::default(),
        start_time: pod.status.start_time.or(Some(now)),
        host_address: Some(host.to_string().into()),
        pod_address: sandbox.map(|sandbox| sandbox.address.unwrap_or(host).to_string().into()),
        init_container_statuses: statuses(&pod.spec.init_containers),
        container_statuses: statuses(&pod.spec.containers),
    };
    status.conditions = conditions(pod, &status, &incomplete)
        .map(|new| Condition {
            observed_generation: status.observed_generation,
            ..new.following(&pod.status.conditions, now)
        })
        .into();
    (!is_reported(&status, &pod.status)).then_some(status)
}

/// The status as a strategic merge patch.
pub(super) fn patch(status: &Status) -> Value {
    let mut patch = json!(status);
    for (list, address) in [("hostIPs", &status.host_address), ("podIPs", &status.pod_address)] {
        patch[list] = json!(address.as_ref().map(|address| json!([{"ip": address}, {"$patch": "replace"}])));
    }
    patch
}

fn is_reported(new: &Status, old: &Status) -> bool {
    // A server without generation tracking drops `observedGeneration`.
    let is_current = |seen: Option<i64>| seen.is_none() || seen == new.observed_generation;
    let has = |new: &Condition| {
        Condition::find(&old.conditions, &new.kind)
            .is_some_and(|old| (old.status, &old.reason, &old.message) == (new.status, &new.reason, &new.message))
    };
    is_current(old.observed_generation)
        && new.conditions.iter().all(has)
        && (new.phase, &new.host_address, &new.pod_address) == (old.phase, &old.host_address, &old.pod_address)
        && (&new.init_container_statuses, &new.container_statuses)
            == (&old.init_container_statuses, &old.container_statuses)
}

fn phase(pod: &Pod, sandbox: Option<&Sandbox>) -> Phase {
    let runs = || pod.spec.containers.iter().map(|container| sandbox?.run(container));
    if pod.has_ended() {
        pod.status.phase
    } else if runs().all(|run| run.is_some()) && runs().flatten().any(|run| run.exit.is_none()) {
        Phase::Running
    } else if !pod.metadata.is_deleting() {
        if runs().all(|run| run.is_some()) { Phase::Running } else { Phase::Pending }
    } else if runs().all(|run| run.and_then(|run| run.exit).is_some_and(|exit| exit.code == 0)) {
        Phase::Succeeded
    } else {
        Phase::Failed
    }
}

fn container_status(pod: &Pod, container: &Container, run: Option<&Run>, waits_for: &str) -> ContainerStatus {
    let name = container.name.clone();
    let Some(run) = run else {
        let state = State { waiting: Some(Waiting { reason: waits_for.into() }), ..State::default() };
        return ContainerStatus { name, image: container.image.clone(), state, ..ContainerStatus::default() };
    };
    let terminated = run.exit.map(|exit| Terminated {
        exit_code: exit.code,
        reason: if exit.code == 0 { "Completed" } else { "Error" }.into(),
        started_at: Some(run.started),
        finished_at: Some(exit.time),
        container_id: run.id.clone(),
    });
    let running = run.exit.is_none().then_some(Running { started_at: Some(run.started) });
    let has_succeeded = run.exit.is_some_and(|exit| exit.code == 0);
    ContainerStatus {
        name,
        image: run.image.clone(),
        image_id: run.image_id.clone(),
        container_id: run.id.clone(),
        ready: if pod.runs_to_completion(container) { has_succeeded } else { running.is_some() },
        started: running.is_some(),
        restart_count: run.restarts,
        state: State { waiting: None, running, terminated: terminated.map(Box::new) },
    }
}

fn conditions(pod: &Pod, status: &Status, incomplete: &[&Container]) -> [Condition; 5] {
    let ending = match status.phase {
        Phase::Succeeded => Some("PodCompleted"),
        Phase::Failed => Some("PodFailed"),
        _ => None,
    };
    // True unless something is named.
    let unless = |kind, reason, lead: &str, names: Vec<&str>| match names[..] {
        [] => Condition::new(kind, true, "", ""),
        _ => Condition::new(kind, false, reason, &format!("{lead}: [{}]", names.join(" "))),
    };
    let incomplete = incomplete.iter().map(|init| &*init.name).collect();
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    let unready = containers.filter(|container| !container.ready).map(|container| &*container.name).collect();
    let containers_ready = match ending {
        Some(reason) => Condition::new("ContainersReady", false, reason, ""),
        None => unless("ContainersReady", "ContainersNotReady", "containers with unready status", unready),
    };
    let ready = if containers_ready.status == true.into() {
        let gates = pod.spec.readiness_gates.iter().map(|gate| &*gate.condition_type);
        let closed = gates.filter(|gate| !Condition::holds(&pod.status.conditions, gate)).collect();
        unless("Ready", "ReadinessGatesNotReady", "readiness gates that are not true", closed)
    } else {
        Condition { kind: "Ready".into(), ..containers_ready.clone() }
    };
    [
        Condition::new("PodReadyToStartContainers", status.pod_address.is_some() && ending.is_none(), "", ""),
        unless("Initialized", "ContainersNotInitialized", "containers with incomplete status", incomplete),
        ready,
        containers_ready,
        Condition::new("PodScheduled", true, "", ""),
    ]
}
