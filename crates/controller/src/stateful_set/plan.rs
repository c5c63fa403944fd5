//! Decides a StatefulSet's next steps, and its status, from its pods.

use std::collections::BTreeMap;
use std::ops::Range;

use skiff_release::{Gate, Release};
use skiff_runtime::{Text, Time};

use super::identity::has_its_claims;
use crate::changes;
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

fn is_available(set: &StatefulSet, pod: &Pod, now: Time) -> bool {
    pod.is_active() && is_ready(pod) && pod.is_available(set.spec.min_ready_seconds, now)
}

fn is_parallel(set: &StatefulSet) -> bool {
    &*set.spec.pod_management_policy == "Parallel"
}

/// Fills the wanted ordinals, then removes the others, then updates. Under `OrderedReady`, the
/// first pod that is not as it should be holds up all that follows.
pub(super) fn steps(
    set: &StatefulSet,
    by_ordinal: &PodsByOrdinal<'_>,
    update_revision: &str,
    release: Release,
    now: Time,
) -> Vec<Step> {
    if set.metadata.is_deleting() {
        return Vec::new();
    }

    let in_order = !is_parallel(set);
    let is_healthy = |pod: &Pod| is_available(set, pod, now);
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

    if !set.spec.update_strategy.waits_for_deletion() {
        let outdated = pods_to_update(set, by_ordinal, update_revision, release, now);
        steps.extend(outdated.into_iter().take(BURST).map(Step::Delete));
    }

    steps
}

/// The ordinals that a rolling update replaces now. It goes from the highest down to the partition.
fn pods_to_update(
    set: &StatefulSet,
    by_ordinal: &PodsByOrdinal<'_>,
    update_revision: &str,
    release: Release,
    now: Time,
) -> Vec<i64> {
    let rolling = set.spec.update_strategy.rolling_update.as_ref();
    let wanted = wanted(set);
    let first = wanted.start + rolling.map_or(0, |rolling| rolling.partition);
    let mut candidates = (first..wanted.end).rev();

    let is_up = |ordinal: &i64| {
        by_ordinal
            .get(ordinal)
            .is_some_and(|pod| is_available(set, pod, now))
    };
    let is_outdated = |ordinal: &i64| {
        by_ordinal.get(ordinal).is_some_and(|pod| {
            pod.is_active() && pod.metadata.labels.get(REVISION_LABEL) != Some(update_revision)
        })
    };

    // Without the gate, one pod goes at a time, whatever the state of those below it.
    if !release.on(Gate::MaxUnavailableStatefulSet) {
        let next = candidates.find(|ordinal| is_outdated(ordinal) || !is_up(ordinal));
        return Vec::from_iter(next.filter(is_outdated));
    }

    let allowed = rolling.map_or(1, |rolling| {
        rolling.max_unavailable.rounded_down(set.spec.replicas)
    });
    let unavailable = wanted.filter(|ordinal| !is_up(ordinal)).count();
    let room = (allowed.max(1) as usize).saturating_sub(unavailable);

    let outdated = candidates.filter(is_outdated);
    if !is_parallel(set) || !release.has(changes::UNAVAILABLE_PODS_UPDATE_FIRST) {
        return outdated.take(room).collect();
    }

    // Replacing a pod that is down costs no availability.
    let (up, mut chosen): (Vec<_>, Vec<_>) = outdated.partition(is_up);
    chosen.extend(up.into_iter().take(room));
    chosen
}

pub(super) fn status(
    set: &StatefulSet,
    by_ordinal: &PodsByOrdinal<'_>,
    current: &Text,
    update: &Text,
    release: Release,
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
    let can_complete =
        !set.spec.update_strategy.waits_for_deletion() || release.has(changes::ON_DELETE_COMPLETES);
    let rolled_out = can_complete && ready_replicas.min(updated_replicas) >= set.spec.replicas;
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
    use skiff_release::Version;

    use super::Step::{Create, Delete};
    use super::*;
    use crate::fixture;

    fn check(spec: Value, pods: &str, expected: &[Step]) {
        check_in(Release::of(Version::V1_34), spec, pods, expected);
    }

    /// One letter an ordinal: ready, old and ready, old and broken, unready, just ready, failed,
    /// terminating, or `.` for none.
    fn check_in(release: Release, spec: Value, pods: &str, expected: &[Step]) {
        let set: StatefulSet = fixture(
            json!({"spec": {"replicas": 3, "minReadySeconds": 10}}),
            json!({"spec": spec}),
        );
        let pod = |letter| {
            let ready = json!({"type": "Ready", "status": if matches!(letter, 'u' | 'b') { "False" } else { "True" }, "lastTransitionTime": Time(if letter == 'j' { 99 } else { 0 })});
            let metadata = json!({"labels": {REVISION_LABEL: if matches!(letter, 'o' | 'b') { "old" } else { "new" }}, "deletionTimestamp": (letter == 't').then_some(Time(0))});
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
            steps(&set, &by_ordinal, "new", release, Time(100)),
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
            check_in(Release::default(), json!({}), pods, expected);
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

    #[test]
    fn max_unavailable_bounds_an_update() {
        let gated =
            |version, is_on| Release::of(version).with(Gate::MaxUnavailableStatefulSet, is_on);
        let newest = Release::default();

        for (release, policy, most, pods, expected) in [
            (
                newest,
                "OrderedReady",
                json!(2),
                "ooo",
                &[Delete(2), Delete(1)][..],
            ),
            (newest, "OrderedReady", json!("50%"), "ooo", &[Delete(2)]),
            (newest, "OrderedReady", json!(2), "oou", &[]),
            (newest, "Parallel", json!(2), "oou", &[Delete(1)]),
            (newest, "Parallel", json!(1), "uoo", &[]),
            (newest, "Parallel", json!(1), "bbo", &[Delete(1), Delete(0)]),
            (
                gated(Version::V1_36, true),
                "Parallel",
                json!(1),
                "bbo",
                &[],
            ),
            (
                gated(Version::V1_37, false),
                "Parallel",
                json!(2),
                "ooo",
                &[Delete(2)],
            ),
        ] {
            let strategy = json!({"rollingUpdate": {"maxUnavailable": most}});
            let spec = json!({"podManagementPolicy": policy, "updateStrategy": strategy});
            check_in(release, spec, pods, expected);
        }
    }

    #[test]
    fn an_update_by_deletion_completes_only_in_newer_releases() {
        let set = fixture(
            json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}),
            json!({}),
        );
        for (version, expected) in [(Version::V1_36, "old"), (Version::V1_37, "new")] {
            let status = status(
                &set,
                &BTreeMap::new(),
                &"old".into(),
                &"new".into(),
                Release::of(version),
                Time(0),
            );
            assert_eq!(&*status.current_revision, expected);
        }
    }
}
