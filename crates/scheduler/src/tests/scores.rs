//! The points that each node gets.

use super::*;
use crate::plugins::{CycleState, Subject};

/// The totals of three nodes, less the lowest. `a` and `b` share a zone; `c` is in another and
/// holds an image.
fn points(version: Version, spec: &Value, others: &[(&str, Value)]) -> [i64; 3] {
    let mut snapshot = Snapshot::new(&crate::Options::new(Release::of(version)), 1);
    for (name, zone) in [("a", "one"), ("b", "one"), ("c", "two")] {
        let mut node = Arc::into_inner(node(name, zone, "4", json!({}))).unwrap();
        node.images
            .extend((name == "c").then(|| ("big:latest".into(), 1536 << 20)));
        snapshot.set_node(&name.into(), Some(Arc::new(node)));
    }

    let group =
        |selector| read(json!({"metadata": {"namespace": "n"}, "spec": {"selector": selector}}));
    snapshot.pod_index.set_controller(
        "ReplicaSet",
        Key::new("n", "r"),
        Some(group(json!({"matchLabels": {"app": "r"}}))),
    );

    snapshot
        .pod_index
        .set_service(&group(json!({"app": "s"})), true);

    for other in others.iter().map(|(name, spec)| pod(name, spec.clone())) {
        snapshot.place(&other, other.node.as_ref().unwrap());
    }

    let pod = pod(spec["name"].as_str().unwrap_or("x"), spec.clone());
    let totals = CycleState::new(Subject::new(&pod, &snapshot).unwrap())
        .ok()
        .unwrap()
        .score(&["a", "b", "c"].map(|name| snapshot.named(name).unwrap()));
    [0, 1, 2].map(|index| totals[index] - totals.iter().min().unwrap())
}

#[test]
fn nodes_get_the_points_that_kubernetes_formulas_give() {
    let prefers = |kind: &str, app| json!({"affinity": {kind: {PREFERRED: [{"weight": 5, "podAffinityTerm": app_term(app)}]}}});
    let spread = |key, skew| {
        json!({"topologySpreadConstraints": [{"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {}, "matchLabelKeys": ["app"]}]})
    };
    let candidate = |name, node| (name, on(node, json!({})));

    let needs = json!({"affinity": {"podAffinity": {REQUIRED: [app_term("x")]}}});
    for (spec, others, expected) in [
        (json!({}), vec![candidate("x2", "a")], [0, 0, 0]),
        (
            prefers("podAffinity", "o"),
            vec![candidate("o", "a")],
            [200, 200, 0],
        ),
        (
            prefers("podAntiAffinity", "o"),
            vec![candidate("o", "a")],
            [0, 0, 200],
        ),
        (
            json!({}),
            vec![("o", on("c", prefers("podAntiAffinity", "x")))],
            [200, 200, 0],
        ),
        (
            json!({}),
            vec![("o", on("c", prefers("podAffinity", "y")))],
            [0, 0, 0],
        ),
        (json!({}), vec![("o", on("c", needs))], [0, 0, 200]),
        (
            spread("zone", 1),
            vec![candidate("x2", "a"), candidate("o", "c")],
            [0, 0, 200],
        ),
        (spread("zone", 4), vec![candidate("x2", "a")], [0, 0, 50]),
        (
            spread("kubernetes.io/hostname", 1),
            vec![
                candidate("x2", "a"),
                candidate("x3", "a"),
                candidate("x4", "b"),
            ],
            [0, 66, 200],
        ),
        (spread("rack", 1), vec![candidate("x2", "a")], [0, 0, 0]),
        (
            json!({"name": "r"}),
            vec![candidate("r2", "a")],
            [0, 44, 68],
        ),
        (
            json!({"name": "s"}),
            vec![candidate("s2", "a")],
            [0, 44, 68],
        ),
        (
            json!({"containers": [{"image": "big"}]}),
            vec![],
            [0, 0, 50],
        ),
        (
            json!({"containers": [{"image": "big"}, {"image": "other"}]}),
            vec![],
            [0, 0, 24],
        ),
        (
            json!({"containers": [cpu("1")]}),
            vec![("o", on("a", json!({"overhead": {"cpu": "2"}})))],
            [0, 50, 50],
        ),
    ] {
        assert_eq!(points(Version::V1_34, &spec, &others), expected, "{spec}");
    }
}

#[test]
fn newer_releases_score_the_change_in_balance() {
    let spec = json!({"containers": [cpu("1")]});
    let others = [("o", on("a", json!({"overhead": {"cpu": "2"}})))];

    assert_eq!(points(Version::V1_35, &spec, &others), [0, 50, 50]);
    assert_eq!(points(Version::V1_36, &spec, &others), [0, 25, 25]);
}
