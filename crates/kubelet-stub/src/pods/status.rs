//! Works out a pod's status.

use skiff_release::{Gate, Release};
use skiff_runtime::ConditionStatus;

use super::eviction::EVICTED;
use super::plan::PodState;
use super::reported::{Condition, ContainerStatus, Phase, Reason, State, Status, Terminated};
use super::worker::AdmittedPod;
use super::{Container, Pod, Role};
use crate::runtime::Purpose;
use crate::sharing;

pub(super) const RESIZE_PENDING: &str = "PodResizePending";

pub(super) fn status(state: &PodState, admitted: &AdmittedPod, release: Release) -> Status {
    let pod = state.pod;
    let phase = phase(state);
    let statuses = |list| {
        let listed = state
            .containers()
            .filter(|(_, container)| container.list() == list);
        listed
            .map(|(index, container)| container_status(state, index, container, phase))
            .collect()
    };

    let own_address = state
        .sandbox
        .and_then(|sandbox| sandbox.address)
        .or(pod.status.pod_address);

    // A pod that has the field keeps it up to date even without the gate.
    let is_tracked =
        release.on(Gate::PodObservedGenerationTracking) || pod.status.observed_generation.is_some();
    let mut status = Status {
        observed_generation: is_tracked.then_some(pod.metadata.generation),
        phase,
        conditions: Box::default(),
        start_time: Some(admitted.start_time),
        host_address: Some(admitted.host_address),
        pod_address: if pod.spec.host_network {
            Some(admitted.host_address)
        } else {
            own_address
        },
        init_container_statuses: statuses("initContainers"),
        container_statuses: statuses("containers"),
        ephemeral_container_statuses: statuses("ephemeralContainers"),
        ..Status::default()
    };

    let resize = admitted
        .resize_refusal
        .as_ref()
        .map(|why| condition(RESIZE_PENDING, true, &why.reason, &why.message));
    let date = |new: Condition| {
        let unchanged = pod
            .status
            .condition(&new.kind)
            .filter(|old| old.status == new.status);
        let since = unchanged
            .and_then(|old| old.last_transition_time)
            .unwrap_or(state.now.time());
        Condition {
            last_transition_time: Some(since),
            ..new
        }
    };

    let has_sandbox = state.sandbox.is_some_and(|sandbox| sandbox.is_up);
    let sandbox = release
        .on(Gate::PodReadyToStartContainersCondition)
        .then(|| condition("PodReadyToStartContainers", has_sandbox, "", ""));

    status.conditions = sandbox
        .into_iter()
        .chain(conditions(state, &status))
        .chain(all_restarting(state, phase))
        .chain(resize)
        .chain(disruption(state, phase))
        .map(date)
        .collect();
    status
}

/// A pod has ended only once nothing of it runs or is about to.
fn phase(state: &PodState) -> Phase {
    let regular = || state.with_role(Role::Regular);
    let is_down = state.sandbox.is_none_or(|sandbox| !sandbox.is_up);
    let initializes_again =
        || regular().any(|index| state.starts_over(index)) && state.awaited().is_some();

    if state.pod.has_ended() {
        state.pod.status.phase
    } else if state.is_ending() && is_down && !state.has_running() && state.is_idle() {
        let is_fine = state.progress.pod_failure.is_none()
            && regular().all(|index| state.has_succeeded(index));
        if is_fine {
            Phase::Succeeded
        } else {
            Phase::Failed
        }
    } else if regular().all(|index| state.run(index).is_some()) && !initializes_again() {
        Phase::Running
    } else {
        Phase::Pending
    }
}

fn container_status(
    pod_state: &PodState,
    index: usize,
    container: &Container,
    phase: Phase,
) -> ContainerStatus {
    let progress = &pod_state.progress.containers[index];
    let name = container.name.clone();
    let waits = |reason| State {
        waiting: Some(Box::new(reason)),
        ..State::default()
    };

    let Some(run) = pod_state.run(index) else {
        let is_cut_off = phase == Phase::Failed && pod_state.pod.metadata.is_deleting();
        let state = if is_cut_off {
            never_started()
        } else {
            waits(
                progress
                    .waiting
                    .clone()
                    .unwrap_or_else(|| first_wait(pod_state.pod)),
            )
        };

        return ContainerStatus {
            name,
            image: container.image.clone(),
            state,
            ..ContainerStatus::default()
        };
    };

    let previous = || pod_state.sandbox?.previous(&name).map(State::of);
    let is_between_runs = pod_state.will_start(index) && !pod_state.is_ending();

    let (state, last_state) = match progress.waiting.as_ref().filter(|_| is_between_runs) {
        Some(reason) => (waits(reason.clone()), State::of(run)),
        None => (State::of(run), previous().unwrap_or_default()),
    };

    let ready = match container.role {
        Role::Init => pod_state.has_succeeded(index),
        Role::Sidecar | Role::Regular => {
            pod_state.is_started(index) && progress.run.passes(Purpose::Readiness)
        }
        Role::Ephemeral => false,
    };

    ContainerStatus {
        name,
        image: run.image_name.clone(),
        image_id: run.image_id.clone(),
        container_id: run.id.clone(),
        ready,
        started: pod_state.is_started(index),
        restart_count: run.restarts,
        state,
        last_state,
    }
}

/// Why a container that has not run waits, if nothing has failed.
fn first_wait(pod: &Pod) -> Reason {
    match pod.spec.containers[0].role {
        Role::Init | Role::Sidecar => Reason::new("PodInitializing", ""),
        Role::Regular | Role::Ephemeral => Reason::new("ContainerCreating", ""),
    }
}

fn never_started() -> State {
    let reason = "ContainerStatusUnknown";
    let message = "The container could not be located when the pod was terminated";
    let end = Terminated {
        exit_code: 137,
        reason: reason.into(),
        message: message.into(),
        ..Terminated::default()
    };

    State {
        terminated: Some(Box::new(end)),
        ..State::default()
    }
}

fn condition(kind: &str, holds: bool, reason: &str, message: &str) -> Condition {
    let [kind, reason, message] = [kind, reason, message].map(sharing::text);
    Condition {
        kind,
        status: holds.into(),
        reason,
        message,
        last_transition_time: None,
    }
}

fn conditions(state: &PodState, status: &Status) -> [Condition; 4] {
    let pod = state.pod;

    // True unless something is named.
    let unless = |kind, reason, lead: &str, names: Vec<&str>| match names[..] {
        [] => condition(kind, true, "", ""),
        _ => condition(
            kind,
            false,
            reason,
            &format!("{lead}: [{}]", names.join(" ")),
        ),
    };

    let incomplete = status
        .init_container_statuses
        .iter()
        .skip(state.awaited().unwrap_or(usize::MAX));
    let incomplete = incomplete.map(|init| &*init.name).collect();
    let initialized = match status.phase {
        Phase::Succeeded => condition("Initialized", true, "PodCompleted", ""),
        _ => unless(
            "Initialized",
            "ContainersNotInitialized",
            "containers with incomplete status",
            incomplete,
        ),
    };

    let lasting = state.containers().zip(status.containers());
    let lasting = lasting
        .filter(|((_, container), _)| matches!(container.role, Role::Sidecar | Role::Regular));
    let unready = lasting
        .filter(|(_, status)| !status.ready)
        .map(|(_, status)| &*status.name)
        .collect();
    let containers_ready = match status.phase {
        Phase::Succeeded => condition("ContainersReady", false, "PodCompleted", ""),
        Phase::Failed => condition("ContainersReady", false, "PodFailed", ""),
        _ => unless(
            "ContainersReady",
            "ContainersNotReady",
            "containers with unready status",
            unready,
        ),
    };

    let closed = closed_readiness_gates(pod);
    let ready = match containers_ready.status {
        ConditionStatus::True if !closed.is_empty() => {
            condition("Ready", false, "ReadinessGatesNotReady", &closed)
        }
        _ => Condition {
            kind: sharing::text("Ready"),
            ..containers_ready.clone()
        },
    };

    [
        initialized,
        ready,
        containers_ready,
        condition("PodScheduled", true, "", ""),
    ]
}

/// An evicted pod gets it with its last status.
fn disruption(state: &PodState, phase: Phase) -> Option<Condition> {
    let failure = state.progress.pod_failure.as_ref()?;
    let is_evicted = phase == Phase::Failed && &*failure.reason == EVICTED;
    is_evicted.then(|| {
        condition(
            "DisruptionTarget",
            true,
            "TerminationByKubelet",
            &failure.message,
        )
    })
}

/// Only a pod with a rule that restarts all its containers has this condition.
fn all_restarting(state: &PodState, phase: Phase) -> Option<Condition> {
    state
        .containers()
        .find(|(_, container)| container.can_restart_all())?;

    let kind = "AllContainersRestarting";
    Some(match phase {
        Phase::Succeeded => condition(kind, false, "PodCompleted", ""),
        Phase::Failed => condition(kind, false, "PodFailed", ""),
        _ if state.is_stopping_all() => {
            let message = "container exited with restart policy rule";
            condition(kind, true, "RestartAllContainersStarted", message)
        }
        _ => condition(kind, false, "", ""),
    })
}

/// What the `Ready` condition says of the readiness gates that are not True. Empty if all are.
fn closed_readiness_gates(pod: &Pod) -> String {
    let closed =
        pod.spec
            .readiness_gates
            .iter()
            .filter_map(|gate| match pod.status.condition(gate) {
                None => Some(format!(
                    "corresponding condition of pod readiness gate {gate:?} does not exist."
                )),
                Some(Condition {
                    status: ConditionStatus::True,
                    ..
                }) => None,
                Some(Condition { status, .. }) => Some(format!(
                    "the status of pod readiness gate {gate:?} is not \"True\", but {status:?}"
                )),
            });
    closed.collect::<Vec<_>>().join(", ")
}
