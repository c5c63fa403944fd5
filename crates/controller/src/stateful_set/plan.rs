//! Decides a StatefulSet's next steps, and its status, from its pods.

use std::collections::BTreeMap;
use std::ops::Range;

use skiff_runtime::{Text, Time};

use super::identity::has_its_claims;
use crate::history::REVISION_LABEL;
use crate::model::{Phase, Pod, StatefulSet, StatefulSetStatus};
use crate::pod_control::BURST;

/// By ordinal.
pub(super) type PodsByOrdinal<'a> = BTreeMap<i64, &'a Pod>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Create(i64),
    Delete(i64),
    /// Ask for the pod's volumes to be put right. The server refuses, so the set goes no further
    /// until the pod is gone.
    Update(i64),
}

pub(super) fn ordinal(set: &StatefulSet, pod: &Pod) -> Option<i64> {
    let digits = pod
        .metadata
        .name
        .strip_prefix(&*set.metadata.name)?
        .strip_prefix('-')?;
    digits
        .parse::<i32>()
        .ok()
        .filter(|number| *number >= 0 && number.to_string() == digits)
        .map(i64::from)
}

pub(super) fn wanted(set: &StatefulSet) -> Range<i64> {
    set.spec.ordinals.start..set.spec.ordinals.start + set.spec.replicas
}

/// Whether a new pod with this ordinal is still made from the current revision.
pub(super) fn is_held_back(set: &StatefulSet, ordinal: i64) -> bool {
    let strategy = &set.spec.update_strategy;
    let held = strategy
        .rolling_update
        .as_ref()
        .map_or(set.status.current_replicas, |rolling| rolling.partition);
    !strategy.waits_for_deletion() && ordinal < set.spec.ordinals.start + held
}

fn is_ready(pod: &Pod) -> bool {
    pod.phase == Phase::Running && pod.is_ready()
}

/// Fills the wanted ordinals, then removes the others, then updates. Under `OrderedReady`, the
/// first pod that is not as it should be holds up all that follows.
pub(super) fn steps(
    set: &StatefulSet,
    by_ordinal: &PodsByOrdinal<'_>,
    update_revision: &str,
    now: Time,
) -> Vec<Step> {
    if set.metadata.is_deleting() {
        return Vec::new();
    }

    let in_order = &*set.spec.pod_management_policy != "Parallel";
    let is_healthy = |pod: &Pod| {
        pod.is_active() && is_ready(pod) && pod.is_available(set.spec.min_ready_seconds, now)
    };
    let wanted = wanted(set);

    let mut steps = Vec::new();
    for ordinal in wanted.clone() {
        match by_ordinal.get(&ordinal) {
            None => steps.push(Step::Create(ordinal)),
            Some(pod) if pod.has_ended() && !pod.metadata.is_deleting() => {
                steps.push(Step::Delete(ordinal))
            }
            Some(pod) if (is_healthy(pod) || !in_order) && !has_its_claims(set, pod, ordinal) => {
                steps.push(Step::Update(ordinal));
                return steps;
            }
            Some(pod) if is_healthy(pod) => continue,
            Some(_) => {}
        }

        if in_order || steps.len() >= BURST {
            return steps;
        }
    }

    // Scaling down goes from the highest ordinal. An unhealthy pod goes only if no lower surplus
    // one is unhealthy too.
    let surplus = || {
        by_ordinal
            .iter()
            .filter(|(ordinal, _)| !wanted.contains(ordinal))
    };

    let first_unhealthy = surplus()
        .find(|(_, pod)| !is_healthy(pod))
        .map(|(ordinal, _)| ordinal);
    for (ordinal, pod) in surplus().rev() {
        if !pod.metadata.is_deleting()
            && (!in_order || is_healthy(pod) || first_unhealthy == Some(ordinal))
        {
            steps.push(Step::Delete(*ordinal));
        }
        if in_order || steps.len() >= BURST {
            return steps;
        }
    }

    // A rolling update replaces one pod at a time, from the highest ordinal down to the partition.
    let strategy = &set.spec.update_strategy;
    let first = wanted.start
        + strategy
            .rolling_update
            .as_ref()
            .map_or(0, |rolling| rolling.partition);
    if strategy.waits_for_deletion() {
        return steps;
    }

    for ordinal in (first..wanted.end).rev() {
        match by_ordinal.get(&ordinal) {
            Some(pod)
                if pod.is_active()
                    && pod.metadata.labels.get(REVISION_LABEL) != Some(update_revision) =>
            {
                steps.push(Step::Delete(ordinal));
            }
            Some(pod) if is_healthy(pod) => continue,
            _ => {}
        }
        break;
    }

    steps
}

pub(super) fn status(
    set: &StatefulSet,
    by_ordinal: &PodsByOrdinal<'_>,
    current: &Text,
    update: &Text,
    now: Time,
) -> StatefulSetStatus {
    let count =
        |test: &dyn Fn(&Pod) -> bool| by_ordinal.values().filter(|pod| test(pod)).count() as i64;
    let at = |revision: &str| {
        count(&|pod| {
            !pod.metadata.is_deleting() && pod.metadata.labels.get(REVISION_LABEL) == Some(revision)
        })
    };

    let ready_replicas = count(&is_ready);
    let updated_replicas = at(update);
    let rolled_out = !set.spec.update_strategy.waits_for_deletion()
        && ready_replicas.min(updated_replicas) >= set.spec.replicas;
    let current = if rolled_out { update } else { current };

    StatefulSetStatus {
        observed_generation: set.metadata.generation,
        replicas: by_ordinal.len() as i64,
        ready_replicas,
        available_replicas: count(&|pod| {
            is_ready(pod) && pod.is_available(set.spec.min_ready_seconds, now)
        }),
        current_replicas: at(current),
        updated_replicas,
        current_revision: current.clone(),
        update_revision: update.clone(),
        collision_count: set.status.collision_count,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::Step::{Create, Delete};
    use super::*;
    use crate::fixture;

    /// One letter an ordinal: ready, old and ready, unready, just ready, failed, terminating, or
    /// `.` for none.
    fn check(spec: Value, pods: &str, expected: &[Step]) {
        let set: StatefulSet = fixture(
            json!({"spec": {"replicas": 3, "minReadySeconds": 10}}),
            json!({"spec": spec}),
        );
        let pod = |letter| {
            let ready = json!({"type": "Ready", "status": if letter == 'u' { "False" } else { "True" }, "lastTransitionTime": Time(if letter == 'j' { 99 } else { 0 })});
            let metadata = json!({"labels": {REVISION_LABEL: if letter == 'o' { "old" } else { "new" }}, "deletionTimestamp": (letter == 't').then_some(Time(0))});
            fixture::<Pod>(
                json!({"metadata": metadata}),
                json!({"status": {"phase": if letter == 'f' { "Failed" } else { "Running" }, "conditions": [ready]}}),
            )
        };

        let made: Vec<_> = (0..)
            .zip(pods.chars())
            .filter(|(_, letter)| *letter != '.')
            .map(|(ordinal, letter)| (ordinal, pod(letter)))
            .collect();
        let by_ordinal = made.iter().map(|(ordinal, pod)| (*ordinal, pod)).collect();

        assert_eq!(
            steps(&set, &by_ordinal, "new", Time(100)),
            expected,
            "{spec} {pods}"
        );
    }

    #[test]
    fn ordered_pods_move_one_at_a_time() {
        for (pods, expected) in [
            ("", &[Create(0)][..]),
            ("r.r", &[Create(1)]),
            ("u", &[]),
            ("j", &[]),
            ("t", &[]),
            ("rf.", &[Delete(1)]),
            ("rrr", &[]),
            ("rrrrr", &[Delete(4)]),
            ("rrrrt", &[]),
            ("rurrr", &[]),
            ("rrrru", &[Delete(4)]),
            ("rrruu", &[]),
            ("ooo", &[Delete(2)]),
            ("oor", &[Delete(1)]),
            ("ooj", &[]),
        ] {
            check(json!({}), pods, expected);
        }
    }

    #[test]
    fn policies_change_what_waits() {
        let parallel = json!({"podManagementPolicy": "Parallel"});
        check(
            parallel.clone(),
            "u..uu",
            &[Create(1), Create(2), Delete(4), Delete(3)],
        );

        check(parallel.clone(), "uoo", &[Delete(2)]);
        check(parallel, "oo.", &[Create(2)]);
        check(json!({"updateStrategy": {"type": "OnDelete"}}), "ooo", &[]);
        check(
            json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}}),
            "oor",
            &[],
        );

        check(json!({"ordinals": {"start": 1}}), "rrr", &[Create(3)]);
        check(json!({"ordinals": {"start": 1}}), "rrrr", &[Delete(0)]);
    }
}
