//! How many pods each of a Deployment's sets should have next.

use std::cmp::Reverse;

use super::plan::{DesiredSet, Rollout};
use crate::model::{Deployment, ReplicaSet};

/// The Deployment's `replicas` when the set was last scaled.
pub(super) const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
/// The same with the surge added.
pub(super) const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";

/// One step of a rolling update: grow the new set if the surge allows, else shrink the old ones.
pub(super) fn rolling_update(deployment: &Deployment, rollout: &mut Rollout<'_>) {
    rollout.ensure_new(deployment);
    let room = (max_replicas(deployment) - rollout.total()).max(0);
    let Rollout {
        new: Some(new),
        old,
    } = rollout
    else {
        return;
    };

    let size = (new.replicas + room).min(deployment.spec.replicas);
    if size != new.replicas {
        return scale(deployment, new, size);
    }

    // Old pods may go as long as those that stay would, if healthy, keep up the minimum with the
    // new set's.
    let mut spare = old.iter().map(|set| set.replicas).sum::<i64>() + new.available()
        - deployment.spec.min_available();

    let unhealthy_then_any: [fn(&DesiredSet<'_>) -> i64; 2] =
        [|set| set.replicas - set.available(), |set| set.replicas];
    for removable in unhealthy_then_any {
        for set in old.iter_mut() {
            let count = removable(set).min(spare);
            if count > 0 {
                scale(deployment, set, set.replicas - count);
                spare -= count;
            }
        }
    }
}

/// One step of a Recreate: empty the old sets, wait for their pods to end, then fill the new one.
pub(super) fn recreate(
    deployment: &Deployment,
    rollout: &mut Rollout<'_>,
    has_pods: impl Fn(&ReplicaSet) -> bool,
) {
    let has_old_pods = |set: &ReplicaSet| {
        let unseen = set.status.observed_generation < set.metadata.generation;
        set.spec.replicas > 0 || set.status.replicas > 0 || unseen || has_pods(set)
    };
    if rollout
        .old
        .iter()
        .filter_map(|set| set.observed)
        .any(has_old_pods)
    {
        return scale_to_zero(deployment, &mut rollout.old);
    }

    rollout.ensure_new(deployment);
    if let Some(new) = &mut rollout.new {
        scale(deployment, new, deployment.spec.replicas);
    }
}

/// Whether `replicas` has changed since a set that has pods was last scaled.
pub(super) fn is_scaling_event(deployment: &Deployment, rollout: &Rollout<'_>) -> bool {
    let mut noted = rollout
        .all()
        .filter(|set| set.replicas > 0)
        .filter_map(|set| number(set, DESIRED_REPLICAS));
    noted.any(|desired| desired != deployment.spec.replicas)
}

/// Follows `replicas` without moving the rollout on.
pub(super) fn resize(deployment: &Deployment, rollout: &mut Rollout<'_>) {
    let wanted = deployment.spec.replicas;
    let active = rollout.all().filter(|set| set.replicas > 0).count();
    let is_full = |new: &DesiredSet<'_>| new.replicas == wanted && new.available() == wanted;
    if active > 1
        && rollout
            .new
            .as_ref()
            .is_some_and(|new| is_full(new) && number(new, DESIRED_REPLICAS) == Some(wanted))
    {
        return scale_to_zero(deployment, &mut rollout.old);
    }

    let newest_first = rollout.new.iter_mut().chain(rollout.old.iter_mut().rev());
    let mut sets: Vec<_> = newest_first
        .filter(|set| set.replicas > 0 || active == 0)
        .collect();
    match &mut sets[..] {
        [] => {}
        [only, ..] if active <= 1 => scale(deployment, only, wanted),
        several => scale_proportionally(deployment, several),
    }
}

/// Grows or shrinks each set by the same factor, so that scaling does not tilt a rollout either
/// way.
fn scale_proportionally(deployment: &Deployment, newest_first: &mut [&mut DesiredSet<'_>]) {
    let total: i64 = newest_first.iter().map(|set| set.replicas).sum();
    let allowed = if deployment.spec.replicas > 0 {
        max_replicas(deployment)
    } else {
        0
    };

    let mut left = allowed - total;
    if left < 0 {
        newest_first.reverse();
    }

    newest_first.sort_by_key(|set| Reverse(set.replicas));
    let mut sizes = Vec::new();
    for set in newest_first.iter() {
        let before = number(set, MAX_REPLICAS)
            .filter(|before| *before > 0)
            .unwrap_or(total);
        let fair =
            (set.replicas as f64 * allowed as f64 / before as f64).round() as i64 - set.replicas;
        let change = fair.clamp(left.min(0), left.max(0));
        left -= change;
        sizes.push(set.replicas + change);
    }

    // What rounding leaves over goes to the largest.
    for (set, size) in newest_first.iter_mut().zip(sizes) {
        let settled = (size + left).max(0);
        left -= settled - size;
        scale(deployment, set, settled);
    }
}

pub(super) fn scale(deployment: &Deployment, set: &mut DesiredSet<'_>, replicas: i64) {
    set.replicas = replicas;
    set.annotations.insert(
        DESIRED_REPLICAS.into(),
        deployment.spec.replicas.to_string(),
    );
    set.annotations
        .insert(MAX_REPLICAS.into(), max_replicas(deployment).to_string());
}

fn scale_to_zero(deployment: &Deployment, sets: &mut [DesiredSet<'_>]) {
    sets.iter_mut()
        .filter(|set| set.replicas > 0)
        .for_each(|set| scale(deployment, set, 0));
}

fn max_replicas(deployment: &Deployment) -> i64 {
    (deployment.spec.replicas + deployment.spec.max_surge()).min(i32::MAX.into())
}

fn number(set: &DesiredSet<'_>, annotation: &str) -> Option<i64> {
    set.annotations.get(annotation)?.parse().ok()
}
