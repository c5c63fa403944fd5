//! Who has to go for whom, and what the room is kept for afterwards.

use super::*;

fn sized(amount: &str, priority: i32) -> Value {
    json!({"containers": [cpu(amount)], "priority": priority})
}

fn with(mut spec: Value, field: &str, value: Value) -> Value {
    spec[field] = value;
    spec
}

/// The nominated node and the victims, or what the message says about preemption.
fn plan(scheduler: &mut Scheduler, name: &str) -> String {
    let message = outcome_of(scheduler, name);
    let decision = scheduler.decision(&Key::new("n", name)).unwrap();
    match message.split_once("preemption: ") {
        Some((_, obstacle)) => obstacle.into(),
        None => decision.victims.iter().fold(
            decision.nominated.as_deref().unwrap_or(&message).into(),
            |all, victim| format!("{all} -{}", victim.metadata.name),
        ),
    }
}

#[test]
fn the_least_harmful_victims_are_chosen() {
    let nodes = ["a", "b"].map(|name| node(name, name, "4", json!({})));
    let candidate = |name, node, amount, priority| (name, on(node, sized(amount, priority)));
    let since = |name, node, year| {
        (
            name,
            with(
                on(node, sized("4", 1)),
                "status",
                json!({"startTime": format!("{year}-01-01T00:00:00Z")}),
            ),
        )
    };

    let full_b = || candidate("z", "b", "4", 99);
    let shuns = with(
        sized("1", 9),
        "affinity",
        json!({"podAntiAffinity": {REQUIRED: [app_term("o")]}}),
    );

    let port = |spec| {
        with(
            spec,
            "containers",
            json!([{"ports": [{"hostPort": 80}]}, cpu("1")]),
        )
    };

    let mut spread = app_term("x");
    spread["maxSkew"] = json!(1);
    spread["whenUnsatisfiable"] = json!("DoNotSchedule");

    for (spec, others, expected) in [
        (
            sized("4", 9),
            vec![
                candidate("o", "a", "4", 2),
                candidate("p", "b", "2", 1),
                candidate("q", "b", "2", 1),
            ],
            "b -p -q",
        ),
        (
            sized("4", 9),
            vec![
                candidate("o", "a", "4", -1),
                candidate("p", "b", "2", -1),
                candidate("q", "b", "2", -5),
            ],
            "a -o",
        ),
        (
            sized("4", 9),
            vec![since("o", "a", 2020), since("p", "b", 2021)],
            "b -p",
        ),
        (
            sized("2", 9),
            vec![
                candidate("o", "a", "1", 1),
                candidate("p", "a", "2", 3),
                candidate("q", "a", "1", 2),
                full_b(),
            ],
            "a -q -o",
        ),
        (
            sized("4", 9),
            vec![candidate("g", "a", "4", 1), candidate("o", "b", "4", 5)],
            "a -g",
        ),
        (
            sized("4", 9),
            vec![
                candidate("g", "a", "2", 1),
                candidate("g2", "a", "2", 1),
                candidate("o", "b", "4", 5),
            ],
            "b -o",
        ),
        (
            sized("4", 9),
            vec![
                candidate("g", "a", "2", 1),
                candidate("g2", "a", "2", 1),
                full_b(),
            ],
            "a -g2 -g",
        ),
        (
            shuns,
            vec![
                candidate("o", "a", "1", 5),
                candidate("p", "a", "1", 1),
                full_b(),
            ],
            "a -o",
        ),
        (
            port(sized("1", 9)),
            vec![
                ("o", port(candidate("", "a", "1", 5).1)),
                candidate("p", "a", "1", 1),
                full_b(),
            ],
            "a -o",
        ),
        (
            with(sized("1", 9), "topologySpreadConstraints", json!([spread])),
            vec![candidate("x2", "a", "1", 1), full_b()],
            "a -x2",
        ),
        (
            with(sized("4", 9), "preemptionPolicy", json!("Never")),
            vec![candidate("o", "a", "4", 1), full_b()],
            "not eligible due to preemptionPolicy=Never.",
        ),
        (
            sized("5", 9),
            vec![candidate("o", "a", "4", 1)],
            "0/2 nodes are available: 2 Preemption is not helpful for scheduling.",
        ),
        (
            sized("4", 9),
            vec![
                candidate("o", "a", "1", 9),
                candidate("p", "a", "1", 1),
                full_b(),
            ],
            "0/2 nodes are available: 1 Insufficient cpu, 1 No preemption victims found for incoming pod.",
        ),
    ] {
        let pods: Vec<_> = others
            .into_iter()
            .chain([("x", spec)])
            .map(|(name, spec)| pod(name, spec))
            .collect();
        let mut scheduler = cluster(&nodes, &pods);
        let budget = json!({"metadata": {"namespace": "n"}, "spec": {"selector": {"matchLabels": {"app": "g"}}},
            "status": {"disruptionsAllowed": 1}});
        scheduler.budget_changed(None, Some(&read(budget)));
        assert_eq!(plan(&mut scheduler, "x"), expected);
    }
}

#[test]
fn room_is_kept_for_its_nominee_until_a_higher_pod_wants_it() {
    let victim = pod("o", on("a", sized("3", 0)));
    let mut scheduler = cluster(
        &[node("a", "a", "4", json!({}))],
        &[victim.clone(), pod("x", sized("4", 5))],
    );
    assert_eq!(plan(&mut scheduler, "x"), "a -o");

    scheduler.pod_changed(None, Some(&pod("small", sized("1", 0))));
    assert!(outcome(&mut scheduler, "small").contains("Insufficient cpu"));
    scheduler.node_changed(None, Some(&node("b", "b", "0", json!({}))));
    scheduler.review();
    assert_eq!(
        plan(&mut scheduler, "x"),
        "not eligible due to a terminating pod on the nominated node."
    );

    scheduler.pod_changed(None, Some(&pod("top", sized("4", 9))));
    assert_eq!(plan(&mut scheduler, "top"), "a -o");
    assert_eq!(
        scheduler.decision(&Key::new("n", "x")).unwrap().nominated,
        None
    );

    scheduler.pod_changed(Some(&victim), None);
    assert_eq!(outcome(&mut scheduler, "top"), "a");
}

#[test]
fn a_nomination_outlives_a_restart() {
    let nominee = pod(
        "x",
        with(sized("4", 0), "status", json!({"nominatedNodeName": "a"})),
    );
    let mut scheduler = cluster(
        &[node("a", "a", "4", json!({}))],
        &[pod("earlier", sized("4", 0)), nominee],
    );
    assert_eq!(outcome(&mut scheduler, "x"), "a");
}
