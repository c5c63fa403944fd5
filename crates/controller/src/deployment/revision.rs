//! Numbers a Deployment's revisions, as `kubectl rollout history` and `undo` read them, and trims
//! the history.

pub(super) use skiff_meta::well_known::REVISION_ANNOTATION;

use super::plan::Rollout;
use super::scaling::{DESIRED_REPLICAS, MAX_REPLICAS};
use crate::model::{Annotations, Deployment, ReplicaSet};

/// The numbers that a set had before it was rolled back to.
const HISTORY: &str = "deployment.kubernetes.io/revision-history";
const MAX_HISTORY_LENGTH: usize = 2000;
const NOT_INHERITED: [&str; 6] = [
    REVISION_ANNOTATION,
    HISTORY,
    DESIRED_REPLICAS,
    MAX_REPLICAS,
    "kubectl.kubernetes.io/last-applied-configuration",
    "deprecated.deployment.rollback.to",
];

pub(super) fn of(annotations: &Annotations) -> i64 {
    annotations
        .get(REVISION_ANNOTATION)
        .and_then(|revision| revision.parse().ok())
        .unwrap_or(0)
}

/// Makes the new set the latest revision, and hands the Deployment's annotations and
/// `minReadySeconds` down to it.
pub(super) fn promote(deployment: &Deployment, rollout: &mut Rollout<'_>) {
    let Some(new) = &mut rollout.new else { return };
    let inherited = deployment
        .metadata
        .annotations
        .iter()
        .filter(|(key, _)| !NOT_INHERITED.contains(&key.as_str()));
    new.annotations
        .extend(inherited.map(|(key, value)| (key.clone(), value.clone())));

    new.min_ready_seconds = deployment.spec.min_ready_seconds;

    let latest = rollout
        .old
        .iter()
        .map(|old| of(&old.annotations))
        .max()
        .unwrap_or(0)
        .saturating_add(1);

    if of(&new.annotations) < latest
        && let Some(former) = new
            .annotations
            .insert(REVISION_ANNOTATION.into(), latest.to_string())
    {
        let whole = new
            .annotations
            .get(HISTORY)
            .map_or(former.clone(), |history| format!("{history},{former}"));
        let mut kept = whole.as_str();
        while kept.len() > MAX_HISTORY_LENGTH {
            kept = kept.split_once(',').map_or("", |(_, rest)| rest);
        }
        new.annotations.insert(HISTORY.into(), kept.into());
    }
}

/// The earliest revisions over the limit, as far as they are empty.
pub(super) fn beyond_limit<'a>(
    deployment: &Deployment,
    rollout: &Rollout<'a>,
) -> Vec<&'a ReplicaSet> {
    let mut old: Vec<_> = rollout
        .old
        .iter()
        .filter_map(|old| Some((old.observed?, old.replicas)))
        .collect();
    old.retain(|(set, _)| !set.metadata.is_deleting());

    old.sort_by_key(|(set, _)| of(&set.metadata.annotations));
    old.truncate(
        old.len()
            .saturating_sub(deployment.spec.revision_history_limit.unwrap_or(usize::MAX)),
    );

    let is_empty = |set: &ReplicaSet| {
        set.spec.replicas == 0
            && set.status.replicas == 0
            && set.status.observed_generation >= set.metadata.generation
    };

    old.into_iter()
        .filter(|(set, desired_replicas)| *desired_replicas == 0 && is_empty(set))
        .map(|(set, _)| set)
        .collect()
}
