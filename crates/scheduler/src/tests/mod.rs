//! Tables of placements, and histories of events, played against the scheduler's state.

mod config;
mod devices;
mod gangs;
mod preemption;
mod releases;
mod scores;
mod volumes;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skiff_clock::Instant;
use skiff_release::{Gate, Release, Version};
use skiff_runtime::{ApiError, Key};

use crate::model::{Node, Pod, SCHEDULER_NAME};
use crate::scheduler::{PodState, Scheduler};
use crate::snapshot::Snapshot;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn read<T: DeserializeOwned>(object: Value) -> Arc<T> {
    Arc::new(serde_json::from_value(object).unwrap())
}

fn node(name: &str, zone: &str, cpu: &str, spec: Value) -> Arc<Node> {
    let labels = json!({"topology.kubernetes.io/zone": zone, "kubernetes.io/hostname": name, "zone": zone, "cores": cpu});
    let size = json!({"cpu": cpu, "memory": "8Gi", "pods": "3"});
    let node = json!({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": {"allocatable": size}});
    read(node)
}

/// Pods whose names start with the same letter have the same `app` label and the same controller.
/// The status may be given within the spec.
fn pod(name: &str, mut spec: Value) -> Arc<Pod> {
    let status = spec
        .as_object_mut()
        .unwrap()
        .remove("status")
        .unwrap_or(json!({}));
    let app = &name[..1];

    spec.as_object_mut()
        .unwrap()
        .entry("schedulerName")
        .or_insert(json!(SCHEDULER_NAME));

    let metadata = json!({"name": name, "uid": name, "namespace": "n", "labels": {"app": app},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": true}]});
    read(json!({"metadata": metadata, "spec": spec, "status": status}))
}

fn cpu(amount: &str) -> Value {
    json!({"resources": {"requests": {"cpu": amount}}})
}

fn on(node: &str, mut spec: Value) -> Value {
    spec["nodeName"] = json!(node);
    spec
}

fn cluster(nodes: &[Arc<Node>], pods: &[Arc<Pod>]) -> Scheduler {
    cluster_of(Release::of(Version::V1_34), nodes, pods)
}

fn cluster_of(release: Release, nodes: &[Arc<Node>], pods: &[Arc<Pod>]) -> Scheduler {
    let mut scheduler = Scheduler::new(&crate::Options::new(release), 7);
    nodes
        .iter()
        .for_each(|node| scheduler.node_changed(None, Some(node)));
    pods.iter()
        .for_each(|pod| scheduler.pod_changed(None, Some(pod)));
    scheduler
}

/// The pod's node, or why it has none.
fn outcome_of(scheduler: &mut Scheduler, name: &str) -> String {
    scheduler.attempt(usize::MAX);
    match scheduler
        .decision(&Key::new("n", name))
        .map(|decision| decision.state)
    {
        Some(PodState::Assumed(placement)) => placement.node.to_string(),
        Some(PodState::Unschedulable(text)) => text.to_string(),
        Some(_) => "pending".into(),
        None => "ignored".into(),
    }
}

/// The same without the part on preemption.
fn outcome(scheduler: &mut Scheduler, name: &str) -> String {
    outcome_of(scheduler, name)
        .replace(" no new claims to deallocate,", "")
        .split(" preemption: ")
        .next()
        .unwrap()
        .into()
}

fn app_term(app: &str) -> Value {
    json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": app}}})
}

#[test]
fn a_pod_lands_where_its_rules_allow_or_is_told_why_not() {
    let tainted = json!({"taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]});
    let nodes = [
        node("big", "a", "4", json!({})),
        node("small", "b", "2", json!({})),
        node("tainted", "a", "64", tainted),
        node("cordoned", "a", "32", json!({"unschedulable": true})),
    ];
    let none = |why| {
        format!(
            "0/4 nodes are available: 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable, 2 {why}."
        )
    };

    let affinity =
        |kind: &str, rule: Value| json!({"containers": [cpu("1")], "affinity": {kind: rule}});
    let terms = |term| {
        affinity(
            "nodeAffinity",
            json!({REQUIRED: {"nodeSelectorTerms": [{}, term]}}),
        )
    };

    let near = |kind, app| affinity(kind, json!({REQUIRED: [app_term(app)]}));
    let spread = |domains| {
        json!({"topologySpreadConstraints": [{"topologyKey": "zone", "maxSkew": 1, "minDomains": domains,
        "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "x"}}}]})
    };
    let port = |address| json!({"containers": [{"ports": [{"hostPort": 80, "hostIP": address}]}]});

    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": "2"}}});
    let in_b = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]});
    let preferred = json!({PREFERRED: [{"weight": 1, "preference": in_b}]});
    let resizing = |wanted, held, reason| {
        let condition = json!({"type": "PodResizePending", "status": "True", "reason": reason});
        on(
            "big",
            json!({"containers": [cpu(wanted)], "status": {"containerStatuses": [cpu(held)], "conditions": [condition]}}),
        )
    };

    let across = |namespaces| {
        let mut term = app_term("o");
        term["namespaceSelector"] = namespaces;
        affinity("podAffinity", json!({REQUIRED: [term]}))
    };
    let empty = || json!({});
    let cases: Vec<(_, _, String)> = vec![
        (json!({"containers": [cpu("1")]}), vec![], "big".into()),
        (
            json!({"containers": [cpu("1")]}),
            vec![("o", on("big", json!({"containers": [cpu("3")]})))],
            "small".into(),
        ),
        (
            json!({"containers": [cpu("1")]}),
            vec![("o", resizing("1", "4", ""))],
            "small".into(),
        ),
        (
            json!({"containers": [cpu("3")]}),
            vec![("o", resizing("4", "1", "Deferred"))],
            none("Insufficient cpu"),
        ),
        (
            json!({"containers": [cpu("3")]}),
            vec![("o", resizing("4", "1", "Infeasible"))],
            "big".into(),
        ),
        (
            across(json!({"matchLabels": {"team": "a"}})),
            vec![("o", on("small", empty()))],
            none("node(s) didn't match pod affinity rules"),
        ),
        (
            across(empty()),
            vec![("o", on("small", empty()))],
            "small".into(),
        ),
        (
            json!({"containers": [cpu("3"), cpu("2")]}),
            vec![],
            none("Insufficient cpu"),
        ),
        (
            json!({"initContainers": [cpu("4"), cpu("3")], "containers": [cpu("4")]}),
            vec![],
            "big".into(),
        ),
        (
            json!({"initContainers": [sidecar], "containers": [cpu("3")]}),
            vec![],
            none("Insufficient cpu"),
        ),
        (
            json!({"initContainers": [sidecar, cpu("3")]}),
            vec![],
            none("Insufficient cpu"),
        ),
        (
            json!({"initContainers": [cpu("3"), sidecar]}),
            vec![],
            "big".into(),
        ),
        (
            json!({"containers": [cpu("4")], "overhead": {"cpu": "1m"}}),
            vec![],
            none("Insufficient cpu"),
        ),
        (
            json!({"resources": {"requests": {"cpu": "5"}}}),
            vec![],
            none("Insufficient cpu"),
        ),
        (
            json!({"overhead": {"example.com/gpu": "1"}}),
            vec![],
            none("Insufficient example.com/gpu"),
        ),
        (
            json!({"containers": [cpu("9")], "tolerations": [{"key": "k", "value": "v"}]}),
            vec![],
            "tainted".into(),
        ),
        (
            json!({"nodeSelector": {"zone": "c"}}),
            vec![],
            none("node(s) didn't match Pod's node affinity/selector"),
        ),
        (
            terms(
                json!({"matchExpressions": [{"key": "cores", "operator": "Lt", "values": ["3"]}]}),
            ),
            vec![],
            "small".into(),
        ),
        (
            terms(json!({"matchFields": [{"operator": "In", "values": ["small"]}]})),
            vec![],
            "small".into(),
        ),
        (affinity("nodeAffinity", preferred), vec![], "small".into()),
        (
            port("10.0.0.1"),
            vec![
                ("o", on("big", port(""))),
                ("p", on("small", port("10.0.0.2"))),
            ],
            "small".into(),
        ),
        (
            near("podAffinity", "o"),
            vec![],
            none("node(s) didn't match pod affinity rules"),
        ),
        (
            near("podAffinity", "o"),
            vec![("o", on("small", empty()))],
            "small".into(),
        ),
        (near("podAffinity", "x"), vec![], "big".into()),
        (
            near("podAntiAffinity", "o"),
            vec![("o", on("tainted", empty()))],
            "small".into(),
        ),
        (
            json!({"containers": [cpu("1")]}),
            vec![("o", on("tainted", near("podAntiAffinity", "x")))],
            "small".into(),
        ),
        (
            spread(1),
            vec![("x2", on("tainted", empty()))],
            "small".into(),
        ),
        (
            spread(3),
            vec![("x2", on("big", empty())), ("x3", on("small", empty()))],
            none("node(s) didn't match pod topology spread constraints"),
        ),
        (
            json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "absent"}]}),
            vec![],
            "pending".into(),
        ),
        (
            json!({"schedulingGates": [{"name": "gate"}]}),
            vec![],
            "ignored".into(),
        ),
        (json!({"schedulerName": "other"}), vec![], "ignored".into()),
    ];

    for (spec, others, expected) in cases {
        let pods: Vec<_> = others
            .into_iter()
            .chain([("x", spec.clone())])
            .map(|(name, spec)| pod(name, spec))
            .collect();
        assert_eq!(
            outcome(&mut cluster(&nodes, &pods), "x"),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn freed_room_goes_at_once_to_the_highest_priority() {
    let whole = |priority| json!({"containers": [cpu("4")], "priority": priority});
    let holder = pod("holder", on("a", whole(9)));
    let mut scheduler = cluster(
        &[node("a", "a", "4", json!({}))],
        &[holder.clone(), pod("low", whole(0))],
    );
    scheduler.attempt(usize::MAX);

    scheduler.pod_changed(None, Some(&pod("top", whole(9))));
    assert!(outcome(&mut scheduler, "top").contains("1 Insufficient cpu") && !scheduler.has_work());
    scheduler.pod_changed(Some(&holder), None);
    assert_eq!(
        scheduler.attempt(usize::MAX),
        [Key::new("n", "top")],
        "the other is not even tried"
    );

    assert_eq!(outcome(&mut scheduler, "top"), "a");
}

#[test]
fn a_pod_that_waits_for_a_partner_is_reviewed_when_one_comes() {
    let waiter = pod(
        "x",
        json!({"affinity": {"podAffinity": {REQUIRED: [app_term("o")]}}}),
    );
    let mut scheduler = cluster(&[node("a", "a", "4", json!({}))], &[waiter]);
    assert!(outcome(&mut scheduler, "x").contains("pod affinity"));
    scheduler.pod_changed(None, Some(&pod("o", on("a", json!({})))));
    assert!(scheduler.wants_review());
    scheduler.review();
    assert_eq!(outcome(&mut scheduler, "x"), "a");
}

#[test]
fn a_failed_binding_holds_its_room_until_the_server_denies_it() {
    let [first, second] =
        ["first", "second"].map(|name| pod(name, json!({"containers": [cpu("4")]})));
    let mut scheduler = cluster(&[node("a", "a", "4", json!({}))], &[first.clone(), second]);
    assert_eq!(outcome(&mut scheduler, "first"), "a");
    scheduler.bind_ended(&first, &Err(ApiError::Interrupted(String::new())));
    scheduler.pod_changed(Some(&first), Some(&first));
    assert!(outcome(&mut scheduler, "second").contains("Insufficient cpu"));
    scheduler.forget_placement(&first, Instant::now());
    assert_eq!(outcome(&mut scheduler, "second"), "a");
    scheduler.end_backoff(&first.metadata.key());
    assert!(outcome(&mut scheduler, "first").contains("Insufficient cpu"));
}

#[test]
fn no_history_overcommits_a_node_or_strands_a_pod_that_fits() {
    const NODES: [&str; 3] = ["a", "b", "c"];
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut scheduler = cluster(&NODES.map(|name| node(name, name, "4", json!({}))), &[]);
        let mut pods: Vec<(Arc<Pod>, i64, Option<String>)> = Vec::new();
        for step in 0..100 {
            let spec = |size: i64| json!({"containers": [cpu(&size.to_string())]});
            let chosen = random.usize(..pods.len().max(1));
            match (random.u8(..4), pods.get_mut(chosen)) {
                (0, Some(_)) => scheduler.pod_changed(Some(&pods.swap_remove(chosen).0), None),
                (1, Some((old, size, Some(node)))) => {
                    let bound = pod(&old.metadata.name, on(node, spec(*size)));
                    scheduler
                        .pod_changed(Some(&std::mem::replace(old, bound.clone())), Some(&bound));
                }
                _ => {
                    let size = random.i64(0..4);
                    pods.push((pod(&format!("p{step}"), spec(size)), size, None));
                    scheduler.pod_changed(None, pods.last().map(|(pod, ..)| pod));
                }
            }

            for (pod, _, node) in pods.iter_mut().filter(|(_, _, node)| node.is_none()) {
                *node = Some(outcome(&mut scheduler, &pod.metadata.name))
                    .filter(|node| NODES.contains(&&**node));
            }

            for name in NODES {
                let sizes = || {
                    pods.iter()
                        .filter(|(.., node)| node.as_deref() == Some(name))
                        .map(|(_, size, _)| size)
                };
                let count = sizes().count();

                let free = 4 - sizes().sum::<i64>();
                assert!(
                    count <= 3 && free >= 0,
                    "seed {seed}: {name} is overcommitted"
                );

                let stranded = pods
                    .iter()
                    .any(|(_, size, node)| node.is_none() && count < 3 && *size <= free);
                assert!(!stranded, "seed {seed}: a waiting pod fits on {name}");
            }
        }
    }
}

#[test]
fn the_snapshot_keeps_nothing_of_what_has_left() {
    let mut snapshot = Snapshot::new(&crate::Options::new(Release::default()), 1);
    let name = "a".into();
    let pod = pod(
        "x",
        json!({"affinity": {"podAntiAffinity": {REQUIRED: [app_term("x")]}}, "volumes": [{"ephemeral": {}}]}),
    );
    snapshot.place(&pod, &name);

    for zone in [Some("one"), Some("two"), None] {
        snapshot.set_node(&name, zone.map(|zone| node("a", zone, "4", json!({}))));
        let zones = snapshot
            .pod_index
            .terms_picking(&pod)
            .into_iter()
            .flat_map(|(_, domains)| domains.keys());
        assert_eq!(
            zones.map(|zone| &**zone).collect::<Vec<_>>(),
            zone.as_slice()
        );
    }

    snapshot.unplace(&pod.metadata.uid);
    assert!(snapshot.is_empty());
}
