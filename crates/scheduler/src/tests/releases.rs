//! What depends on the release and its gates.

use skiff_release::Version::{V1_35, V1_36, V1_37};

use super::*;

#[test]
fn each_release_places_and_explains_in_its_own_way() {
    let taint = json!({"taints": [{"key": "k", "value": "9", "effect": "NoSchedule"}]});
    let nodes = [node("a", "a", "4", taint)];
    let any = json!([{"operator": "Exists"}]);

    let greater = json!({"tolerations": [{"key": "k", "operator": "Gt", "value": "5"}]});
    let rules = json!({"restartPolicyRules": [{"action": "RestartAllContainers"}]});
    let restarting = json!({"tolerations": any, "containers": [rules]});
    let grouped = json!({"tolerations": any, "workloadRef": {"name": "g"}});

    let with = |version, gate| Release::of(version).with(gate, true);
    for (release, spec, expected) in [
        (
            Release::of(V1_36),
            &greater,
            "taint(s). no new claims to deallocate, preemption: ",
        ),
        (Release::of(V1_37), &greater, "taint(s). preemption: "),
        (
            with(V1_37, Gate::TaintTolerationComparisonOperators),
            &greater,
            "=a",
        ),
        (Release::of(V1_35), &restarting, "=a"),
        (
            with(V1_35, Gate::NodeDeclaredFeatures),
            &restarting,
            "requirements: RestartAllContainersOnContainerExits.",
        ),
        (
            Release::of(V1_37),
            &restarting,
            "1 node(s) didn't match Pod's required features.",
        ),
        (
            with(V1_35, Gate::GenericWorkload),
            &grouped,
            "workloadRef, which skiff does not schedule",
        ),
    ] {
        let mut scheduler = cluster_of(release, &nodes, &[pod("x", spec.clone())]);
        let found = format!("={}", outcome_of(&mut scheduler, "x"));
        assert!(found.contains(expected), "{release}: {found}");
    }
}

#[test]
fn a_pod_in_the_middle_of_a_resize_holds_what_its_release_says() {
    let named = |name, amount| json!({"name": name, "resources": {"requests": {"cpu": amount}}});
    let trading = json!({
        "containers": [named("a", "1"), named("b", "2")],
        "status": {"containerStatuses": [named("a", "2"), named("b", "1")]},
    });
    let mut shrinking = cpu("1");
    shrinking["status"] = cpu("4");

    for (version, spec, has_room) in [
        (V1_36, &trading, false),
        (V1_37, &trading, true),
        (V1_35, &shrinking, true),
        (V1_36, &shrinking, false),
    ] {
        let pods = [
            pod("o", on("a", spec.clone())),
            pod("x", json!({"containers": [cpu("1")]})),
        ];
        let nodes = [node("a", "a", "4", json!({}))];
        let mut scheduler = cluster_of(Release::of(version), &nodes, &pods);
        assert_eq!(
            outcome(&mut scheduler, "x") == "a",
            has_room,
            "{version} {spec}"
        );
    }
}

#[test]
fn a_gang_is_placed_all_or_nothing() {
    let release = Release::of(V1_37).with(Gate::GenericWorkload, true);
    let member = |name| {
        pod(
            name,
            json!({"containers": [cpu("2")], "schedulingGroup": {"podGroupName": "g"}}),
        )
    };
    let nodes = [node("a", "a", "3", json!({}))];
    let mut scheduler = cluster_of(release, &nodes, &[member("x1")]);
    assert_eq!(outcome(&mut scheduler, "x1"), "pending");

    let spec = json!({"schedulingPolicy": {"gang": {"minCount": 2}}});
    let group = read(json!({"metadata": {"namespace": "n", "name": "g"}, "spec": spec}));
    scheduler.pod_group_changed(None, Some(&group));
    assert_eq!(outcome(&mut scheduler, "x1"), "pending");

    scheduler.pod_changed(None, Some(&member("x2")));
    let first = outcome(&mut scheduler, "x1");
    assert!(
        first.starts_with(
            "pod group is unschedulable, minCount (2) cannot be satisfied: 1 scheduled"
        ),
        "{first}"
    );
    assert_eq!(
        outcome(&mut scheduler, "x2"),
        "0/1 nodes are available: 1 Insufficient cpu."
    );
    assert!(!scheduler.has_work());

    // The trial holds no room.
    let other = pod("o", json!({"containers": [cpu("3")]}));
    scheduler.pod_changed(None, Some(&other));
    assert_eq!(outcome(&mut scheduler, "o"), "a");

    scheduler.pod_changed(None, Some(&member("x3")));
    scheduler.node_changed(None, Some(&node("b", "b", "4", json!({}))));
    let [first, second, third] = ["x1", "x2", "x3"].map(|name| outcome(&mut scheduler, name));
    assert_eq!([first, second], ["b", "b"]);
    assert!(third.starts_with("0/2 nodes are available"), "{third}");
}
