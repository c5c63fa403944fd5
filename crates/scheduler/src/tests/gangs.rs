//! PodGroups as preemptors and as victims.

use super::*;

fn group(scheduler: &mut Scheduler, name: &str, spec: Value) {
    let metadata = json!({"namespace": "n", "name": name, "uid": name});
    scheduler.pod_group_changed(
        None,
        Some(&read(json!({"metadata": metadata, "spec": spec}))),
    );
}

fn member(group: &str, priority: i32, amount: &str) -> Value {
    json!({"containers": [cpu(amount)], "priority": priority, "schedulingGroup": {"podGroupName": group}})
}

fn two_nodes(pods: &[Arc<Pod>]) -> Scheduler {
    let nodes = ["a", "b"].map(|name| node(name, name, "4", json!({})));
    cluster_of(
        Release::of(Version::V1_37).with(Gate::GenericWorkload, true),
        &nodes,
        pods,
    )
}

fn victims_of(scheduler: &mut Scheduler, name: &str) -> Vec<String> {
    scheduler.attempt(usize::MAX);
    let victims = scheduler.decision(&Key::new("n", name)).unwrap().victims;
    victims
        .iter()
        .map(|pod| pod.metadata.name.to_string())
        .collect()
}

#[test]
fn a_gang_preempts_only_if_all_of_it_gets_in_and_spares_what_it_can() {
    let low = |name, node, amount| pod(name, on(node, json!({"containers": [cpu(amount)]})));
    let others = [
        low("big-a", "a", "3"),
        low("big-b", "b", "3"),
        low("small", "a", "1"),
    ];

    for (size, expected) in [(3, &[][..]), (2, &["big-a", "big-b"])] {
        let members = (0..size).map(|index| pod(&format!("x{index}"), member("g", 9, "3")));
        let mut scheduler = two_nodes(&others.iter().cloned().chain(members).collect::<Vec<_>>());
        group(
            &mut scheduler,
            "g",
            json!({"priority": 9, "schedulingPolicy": {"gang": {"minCount": size}}}),
        );
        assert_eq!(victims_of(&mut scheduler, "x0"), expected);

        // One victim is not enough for any of them.
        scheduler.pod_changed(Some(&others[0]), None);
        assert!(outcome(&mut scheduler, "x0").len() > 1);

        scheduler.pod_changed(Some(&others[1]), None);
        let is_placed = ["x0", "x1"].map(|name| outcome(&mut scheduler, name).len() == 1);
        assert_eq!(is_placed, [size == 2; 2]);
    }
}

#[test]
fn a_group_that_is_disrupted_as_a_whole_loses_all_of_its_pods() {
    for (mode, expected) in [("all", 2), ("single", 1)] {
        let members =
            ["a", "b"].map(|node| pod(&format!("v{node}"), on(node, member("g", 0, "3"))));
        let mut scheduler = two_nodes(&members);
        group(&mut scheduler, "g", json!({"disruptionMode": {mode: {}}}));

        scheduler.pod_changed(
            None,
            Some(&pod("x", json!({"containers": [cpu("3")], "priority": 9}))),
        );
        assert_eq!(victims_of(&mut scheduler, "x").len(), expected, "{mode}");
    }
}

#[test]
fn a_pod_must_have_the_priority_of_its_group() {
    let mut scheduler = two_nodes(&[pod("x", member("g", 1, "1"))]);
    group(&mut scheduler, "g", json!({"priority": 9}));
    assert!(outcome(&mut scheduler, "x").ends_with("the pod group's priority, got 1 and 9"));
}
