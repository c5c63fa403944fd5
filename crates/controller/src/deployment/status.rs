//! Works out a Deployment's counts and conditions.

use std::sync::Arc;

use skiff_runtime::{Condition, ConditionStatus, Time};

use super::plan::Rollout;
use crate::model::{Deployment, DeploymentStatus, ReplicaSet, ReplicaSetStatus};

const PROGRESSING: &str = "Progressing";
const REPLICA_FAILURE: &str = "ReplicaFailure";
const COMPLETE: &str = "NewReplicaSetAvailable";
const UPDATED: &str = "ReplicaSetUpdated";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const PAUSED: &str = "DeploymentPaused";

/// Progress is judged only while `rolling`: not during a pause, a resize or a deletion.
pub(super) fn observe(
    deployment: &Deployment,
    rollout: &Rollout<'_>,
    rolling: bool,
    now: Time,
) -> DeploymentStatus {
    let sum = |field: fn(&ReplicaSetStatus) -> i64| {
        rollout.all().map(|set| set.count(field)).sum::<i64>()
    };
    let available = sum(|status| status.available_replicas);
    let mut status = DeploymentStatus {
        observed_generation: deployment.metadata.generation,
        replicas: sum(|status| status.replicas),
        updated_replicas: rollout
            .new
            .as_ref()
            .map_or(0, |new| new.count(|status| status.replicas)),
        ready_replicas: sum(|status| status.ready_replicas),
        available_replicas: available,
        unavailable_replicas: (rollout.total() - available).max(0),
        ..deployment.status.clone()
    };

    if deployment.spec.progress_deadline().is_none() {
        status
            .conditions
            .retain(|condition| &*condition.kind != PROGRESSING);
    } else if !deployment.metadata.is_deleting() {
        note_pause(deployment, &mut status, now);
        if rolling {
            note_start(rollout, &mut status, now);
        }
    }

    set(&mut status, availability(deployment, available), now);
    if rolling && deployment.spec.progress_deadline().is_some() {
        note_progress(deployment, rollout, &mut status, now);
    }

    // A ReplicaSet that cannot make its pods says so on its Deployment too.
    let mut sets = rollout.all().filter_map(|set| set.observed);
    match sets.find_map(|set| Condition::find(&set.status.conditions, REPLICA_FAILURE)) {
        Some(failure) => set(&mut status, failure.clone(), now),
        None => status
            .conditions
            .retain(|condition| &*condition.kind != REPLICA_FAILURE),
    }

    status
}

/// Unknown while the status of some set that has been synced does not tell.
pub(super) fn terminating_replicas(sets: &[Arc<ReplicaSet>]) -> Option<i64> {
    sets.iter()
        .filter(|set| set.status.observed_generation > 0)
        .map(|set| set.status.terminating_replicas)
        .sum()
}

fn availability(deployment: &Deployment, available: i64) -> Condition {
    if available >= deployment.spec.min_available() {
        let message = "Deployment has minimum availability.";
        Condition::new("Available", true, "MinimumReplicasAvailable", message)
    } else {
        let message = "Deployment does not have minimum availability.";
        Condition::new("Available", false, "MinimumReplicasUnavailable", message)
    }
}

/// The status after the server has refused the new set.
pub(super) fn after_refusal(deployment: &Deployment, message: &str, now: Time) -> DeploymentStatus {
    let mut status = deployment.status.clone();
    if deployment.spec.progress_deadline().is_some() {
        set(
            &mut status,
            Condition::new(PROGRESSING, false, "ReplicaSetCreateError", message),
            now,
        );
    }
    status
}

pub(super) fn is_complete(deployment: &Deployment, status: &DeploymentStatus) -> bool {
    [
        status.replicas,
        status.updated_replicas,
        status.available_replicas,
    ] == [deployment.spec.replicas; 3]
}

/// When a rollout that is under way will have failed, unless it moves.
pub(super) fn deadline(deployment: &Deployment, status: &DeploymentStatus) -> Option<Time> {
    let progress = Condition::find(&status.conditions, PROGRESSING)?;
    let last_move = progress
        .last_update_time
        .filter(|_| ![COMPLETE, TIMED_OUT].contains(&&*progress.reason))?;
    Some(last_move.plus(deployment.spec.progress_deadline()?))
}

/// Resuming restarts the clock, so that a pause never counts against the deadline.
fn note_pause(deployment: &Deployment, status: &mut DeploymentStatus, now: Time) {
    let (reason, message) = match (deployment.spec.paused, progress_reason(status)) {
        (_, TIMED_OUT) => return,
        (true, _) => (PAUSED, "Deployment is paused"),
        (false, PAUSED) => ("DeploymentResumed", "Deployment is resumed"),
        (false, _) => return,
    };
    set(
        status,
        Condition::new(PROGRESSING, ConditionStatus::Unknown, reason, message),
        now,
    );
}

fn note_start(rollout: &Rollout<'_>, status: &mut DeploymentStatus, now: Time) {
    let Some(new) = &rollout.new else { return };
    let (reason, verb) = match new.observed {
        None => ("NewReplicaSetCreated", "Created"),
        Some(_) if progress_reason(status).is_empty() => ("FoundNewReplicaSet", "Found"),
        Some(_) => return,
    };

    renew(
        status,
        Condition::new(
            PROGRESSING,
            true,
            reason,
            &format!("{verb} new replica set {:?}", new.name),
        ),
        now,
    );
}

fn note_progress(
    deployment: &Deployment,
    rollout: &Rollout<'_>,
    status: &mut DeploymentStatus,
    now: Time,
) {
    // Pods that fail after a finished rollout are a matter of availability, not of progress.
    if progress_reason(status) == COMPLETE && status.replicas == status.updated_replicas {
        return;
    }

    let subject = match &rollout.new {
        Some(new) => format!("ReplicaSet {:?}", new.name),
        None => format!("Deployment {:?}", deployment.metadata.name),
    };
    let progress = |holds: bool, reason, text| {
        Condition::new(PROGRESSING, holds, reason, &format!("{subject} {text}."))
    };

    let before = &deployment.status;
    let moved = status.updated_replicas > before.updated_replicas
        || status.replicas - status.updated_replicas < before.replicas - before.updated_replicas
        || status.ready_replicas > before.ready_replicas
        || status.available_replicas > before.available_replicas;

    if is_complete(deployment, status) {
        set(
            status,
            progress(true, COMPLETE, "has successfully progressed"),
            now,
        );
    } else if moved {
        renew(status, progress(true, UPDATED, "is progressing"), now);
    } else if deadline(deployment, status).is_some_and(|deadline| deadline <= now) {
        set(
            status,
            progress(false, TIMED_OUT, "has timed out progressing"),
            now,
        );
    }
}

fn progress_reason(status: &DeploymentStatus) -> &str {
    Condition::find(&status.conditions, PROGRESSING).map_or("", |condition| &condition.reason)
}

/// Leaves a condition that has this status and reason as it is.
fn set(status: &mut DeploymentStatus, new: Condition, now: Time) {
    let old = Condition::find(&status.conditions, &new.kind);
    if !old.is_some_and(|old| old.status == new.status && old.reason == new.reason) {
        renew(status, new, now);
    }
}

/// Sets a condition with a fresh `lastUpdateTime`, from which the progress deadline counts.
fn renew(status: &mut DeploymentStatus, new: Condition, now: Time) {
    let new = Condition {
        last_update_time: Some(now),
        ..new.following(&status.conditions, now)
    };
    status.conditions.retain(|old| old.kind != new.kind);
    status.conditions.push(new);
}
