//! Tables for the Deployment planner, and whole rollouts played against it.

use std::sync::Arc;

use serde_json::{Value, json};
use skiff_runtime::{Condition, Time};

use super::plan::{Plan, collides, plan, template_hash};
use super::revision::REVISION_ANNOTATION;
use super::scaling::{DESIRED_REPLICAS, MAX_REPLICAS};
use crate::fixture;
use crate::model::{Deployment, ReplicaSet};

const NOW: Time = Time(1000);

fn template(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"image": image}]}})
}

/// Six replicas of image `new`, with a surge of 2 and 1 unavailable.
fn deployment(changes: Value) -> Deployment {
    let strategy =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2, "maxUnavailable": 1}});
    let spec = json!({"replicas": 6, "progressDeadlineSeconds": 60, "strategy": strategy, "template": template("new"),
        "selector": {"matchLabels": {"app": "web"}}});
    fixture(
        json!({"metadata": {"name": "web", "uid": "web"}, "spec": spec}),
        changes,
    )
}

fn recreate() -> Value {
    json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": {"maxSurge": null, "maxUnavailable": null}}}})
}

/// Each is (image and name, replicas, available), in the order of their revisions.
fn sets(sets: &[(&str, i64, i64)]) -> Vec<Arc<ReplicaSet>> {
    let set = |(index, &(image, replicas, available)): (usize, _)| {
        let annotations = json!({REVISION_ANNOTATION: (index + 1).to_string(), DESIRED_REPLICAS: "6", MAX_REPLICAS: "8"});
        let set = json!({
            "metadata": {"name": image, "annotations": annotations, "labels": {"app": "web"}},
            "spec": {"replicas": replicas, "template": template(image)},
            "status": {"replicas": replicas, "readyReplicas": available, "availableReplicas": available},
        });
        Arc::new(fixture(
            set,
            json!({"spec": {"template": {"metadata": {"labels": {"pod-template-hash": image}}}}}),
        ))
    };
    sets.iter().enumerate().map(set).collect()
}

fn steps(plan: &Plan<'_>) -> String {
    let name = |desired_set: &super::DesiredSet<'_>| {
        desired_set
            .observed
            .map_or("create".into(), |_| desired_set.name.clone())
    };
    let scaled = plan
        .desired_sets
        .iter()
        .map(|desired_set| format!("{}={}", name(desired_set), desired_set.replicas));

    scaled
        .chain(
            plan.prune
                .iter()
                .map(|set| format!("prune {}", set.metadata.name)),
        )
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn each_step_keeps_to_the_strategy() {
    let spec = |spec| json!({"spec": spec});
    let rolling = |surge, unavailable| {
        spec(
            json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}),
        )
    };

    let deleting = json!({"metadata": {"deletionTimestamp": NOW}});
    let stuck = [("old", 5, 5), ("new", 3, 0)];
    let history = [("a", 0, 0), ("b", 0, 0), ("new", 6, 6)];
    let cases: &[(&str, Value, &[_], &str)] = &[
        ("first rollout", json!({}), &[], "create=6"),
        ("surge first", json!({}), &[("old", 6, 6)], "create=2"),
        (
            "percentages round up",
            rolling("25%", "25%"),
            &[("old", 6, 6)],
            "create=2",
        ),
        (
            "no room at all still moves",
            rolling("0%", "1%"),
            &[("old", 6, 6)],
            "create=0, old=5",
        ),
        (
            "then shrink",
            json!({}),
            &[("old", 6, 6), ("new", 2, 0)],
            "old=5",
        ),
        (
            "then grow",
            json!({}),
            &[("old", 5, 5), ("new", 2, 0)],
            "new=3",
        ),
        ("stuck", json!({}), &stuck, ""),
        (
            "unhealthy pods go first",
            json!({}),
            &[("a", 5, 5), ("b", 3, 0)],
            "create=0, b=0",
        ),
        (
            "status lags a scale-down",
            json!({}),
            &[("old", 5, 6), ("new", 3, 0)],
            "",
        ),
        (
            "scale up in proportion",
            spec(json!({"replicas": 14})),
            &stuck,
            "new=6, old=10",
        ),
        (
            "scale down in proportion",
            spec(json!({"replicas": 2})),
            &stuck,
            "new=2, old=2",
        ),
        (
            "scale to nothing",
            spec(json!({"replicas": 0})),
            &stuck,
            "new=0, old=0",
        ),
        (
            "paused",
            spec(json!({"paused": true})),
            &[("old", 6, 6)],
            "",
        ),
        (
            "paused and scaled",
            spec(json!({"paused": true, "replicas": 7})),
            &[("old", 6, 6)],
            "old=7",
        ),
        ("being deleted", deleting, &[("old", 6, 6)], ""),
        (
            "recreate empties first",
            recreate(),
            &[("old", 6, 6)],
            "old=0",
        ),
        (
            "recreate waits for pods",
            recreate(),
            &[("lingering", 0, 0)],
            "",
        ),
        ("recreate fills", recreate(), &[("old", 0, 0)], "create=6"),
        (
            "history limit",
            spec(json!({"revisionHistoryLimit": 1})),
            &history,
            "prune a",
        ),
        (
            "no pruning midway",
            spec(json!({"revisionHistoryLimit": 0})),
            &[("a", 0, 0), ("new", 6, 5)],
            "",
        ),
    ];

    for (name, changes, before, expected) in cases {
        let has_pods = |set: &ReplicaSet| &*set.metadata.name == "lingering";
        assert_eq!(
            steps(&plan(
                &deployment(changes.clone()),
                &sets(before),
                has_pods,
                NOW
            )),
            *expected,
            "{name}"
        );
    }
}

#[test]
fn a_rolling_update_ends_and_never_leaves_its_bounds() {
    for (surge, unavailable) in [(0, 1), (1, 0), (2, 1), (0, 6), (9, 0), (3, 3)] {
        let bounds = json!({"maxSurge": surge, "maxUnavailable": unavailable});
        let deployment = deployment(json!({"spec": {"strategy": {"rollingUpdate": bounds}}}));
        let mut state = [("old", 6, 6), ("new", 0, 0)];
        for turn in 0..60 {
            for desired_set in plan(&deployment, &sets(&state), |_| false, NOW).desired_sets {
                let set = state
                    .iter_mut()
                    .find(|set| set.0 == desired_set.name)
                    .unwrap();
                *set = (set.0, desired_set.replicas, set.2.min(desired_set.replicas));
            }
            let [old, new] = &mut state;
            assert!(
                old.1 + new.1 <= 6 + surge && old.2 + new.2 >= 6 - unavailable,
                "{bounds}: {old:?} {new:?}"
            );
            new.2 = new.1.min(new.2 + i64::from(turn % 3 == 0));
        }

        assert_eq!(state, [("old", 0, 0), ("new", 6, 6)], "{bounds}");
    }
}

#[test]
fn a_rollback_gives_the_old_set_the_next_revision() {
    let annotations = json!({"kubernetes.io/change-cause": "undo", REVISION_ANNOTATION: "2"});
    let before = sets(&[("new", 0, 0), ("bad", 6, 6)]);
    let plan = plan(
        &deployment(json!({"metadata": {"annotations": annotations}})),
        &before,
        |_| false,
        NOW,
    );

    let expected = json!({REVISION_ANNOTATION: "3", "deployment.kubernetes.io/revision-history": "1",
        "kubernetes.io/change-cause": "undo", DESIRED_REPLICAS: "6", MAX_REPLICAS: "8"});
    assert_eq!(
        (
            json!(plan.desired_sets[0].annotations),
            plan.revision.as_deref()
        ),
        (expected, Some("3"))
    );
}

#[test]
fn the_progress_condition_follows_the_rollout() {
    let stuck = [("old", 5, 5), ("new", 3, 0)];
    // The reason so far, its age, paused, the sets; then the new reason and the seconds to the
    // deadline.
    let cases: &[(_, _, _, &[_], _, _)] = &[
        ("", 0, false, &[], "NewReplicaSetCreated", Some(60)),
        ("", 0, false, &stuck, "FoundNewReplicaSet", Some(60)),
        (
            "ReplicaSetUpdated",
            59,
            false,
            &stuck,
            "ReplicaSetUpdated",
            Some(1),
        ),
        (
            "ReplicaSetUpdated",
            60,
            false,
            &stuck,
            "ProgressDeadlineExceeded",
            None,
        ),
        (
            "ReplicaSetUpdated",
            60,
            true,
            &stuck,
            "DeploymentPaused",
            None,
        ),
        (
            "DeploymentPaused",
            900,
            false,
            &stuck,
            "DeploymentResumed",
            Some(60),
        ),
        (
            "ProgressDeadlineExceeded",
            900,
            false,
            &[("old", 5, 5), ("new", 3, 1)],
            "ReplicaSetUpdated",
            Some(60),
        ),
        (
            "ReplicaSetUpdated",
            900,
            false,
            &[("new", 6, 6)],
            "NewReplicaSetAvailable",
            None,
        ),
        (
            "NewReplicaSetAvailable",
            900,
            false,
            &[("new", 6, 0)],
            "NewReplicaSetAvailable",
            None,
        ),
    ];

    for &(reason, age, paused, before, expected, recheck) in cases {
        let condition = json!({"type": "Progressing", "status": "True", "reason": reason, "lastUpdateTime": NOW.plus(-age)});
        let status = json!({"replicas": 8, "updatedReplicas": 3, "readyReplicas": 5, "availableReplicas": 5,
            "conditions": if reason.is_empty() { json!([]) } else { json!([condition]) }});

        let mut deployment = deployment(json!({"spec": {"paused": paused}, "status": status}));
        if before.is_empty() {
            deployment.status = Default::default();
        }

        let before = sets(before);
        let plan = plan(&deployment, &before, |_| false, NOW);
        let progress = Condition::find(&plan.status.conditions, "Progressing").unwrap();
        assert_eq!(
            (&*progress.reason, plan.recheck.map(|delay| delay.as_secs())),
            (expected, recheck),
            "{reason}"
        );
    }
}

#[test]
fn a_taken_name_leads_to_another_hash() {
    let first = deployment(json!({}));
    let second = deployment(json!({"status": {"collisionCount": 1}}));
    assert_ne!(template_hash(&first), template_hash(&second));
    let holders = sets(&[("new", 0, 0), ("other", 0, 0)]);
    assert_eq!(
        [collides(&first, &holders[0]), collides(&first, &holders[1])],
        [false, true]
    );
}
