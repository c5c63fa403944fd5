//! Where claims let a pod go, and which volumes they get.

use super::*;

/// Adds the fields of `more` to an object's metadata or spec, or to the object itself.
fn object(kind: &str, name: &str, mut spec: Value, more: Value) -> Value {
    let mut object = json!({"kind": kind, "metadata": {"name": name, "uid": name}, "status": {"phase": "Available"}});
    for (field, value) in more.as_object().unwrap().clone() {
        match (kind, field.as_str()) {
            (_, "labels" | "annotations" | "resourceVersion") => object["metadata"][field] = value,
            ("class" | "capacity", _) => object[field] = value,
            _ => spec[field] = value,
        }
    }
    object["spec"] = spec;
    object
}

fn claim(name: &str, more: Value) -> Value {
    let spec = json!({"storageClassName": "c", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "3"}}});
    let mut claim = object("claim", name, spec, more);
    claim["metadata"]["namespace"] = json!("n");
    claim
}

fn bound(name: &str, mode: &str) -> Value {
    claim(
        name,
        json!({"volumeName": name, "accessModes": [mode], "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}),
    )
}

fn volume(name: &str, size: &str, more: Value) -> Value {
    let spec = json!({"storageClassName": "c", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": size},
        "csi": {"driver": "d", "volumeHandle": name}});
    object("volume", name, spec, more)
}

fn class(provisioner: &str, topologies: Value) -> Value {
    let fields = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": topologies});
    object("class", "c", json!({}), fields)
}

fn using(claims: &[&str]) -> Value {
    let volumes: Vec<_> = claims
        .iter()
        .map(|name| json!({"persistentVolumeClaim": {"claimName": name}}))
        .collect();
    json!({"containers": [cpu("1")], "volumes": volumes})
}

fn add(scheduler: &mut Scheduler, object: Value) {
    match object["kind"].as_str().unwrap() {
        "claim" => scheduler.claim_changed(None, Some(&read(object))),
        "volume" => scheduler.volume_changed(None, Some(&read(object))),
        "class" => scheduler.class_changed(None, Some(&read(object))),
        "driver" => scheduler.driver_changed(None, Some(&read(object))),
        "capacity" => scheduler.capacity_changed(None, Some(&read(object))),
        "limit" => scheduler.csi_node_changed(None, Some(&read(object))),
        "attachment" => scheduler.attachment_changed(None, Some(&read(object))),
        _ => scheduler.pod_changed(
            None,
            Some(&pod(
                object["metadata"]["name"].as_str().unwrap(),
                object["spec"].clone(),
            )),
        ),
    }
}

/// Free room alone would pick `big`.
fn world(objects: Vec<Value>) -> Scheduler {
    let mut scheduler = cluster(
        &[
            node("big", "a", "64", json!({})),
            node("small", "b", "2", json!({})),
        ],
        &[],
    );
    for object in objects {
        add(&mut scheduler, object);
    }
    scheduler
}

#[test]
fn a_pod_goes_where_its_claims_can_be_served() {
    let none = || json!({});
    let in_zone = |zone| json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}]}}});
    let labelled = |zones| json!({"labels": {"failure-domain.beta.kubernetes.io/zone": zones}});
    let allowed = |zone| json!([{"matchLabelExpressions": [{"key": "zone", "values": [zone]}]}]);
    let fixed = || class("kubernetes.io/no-provisioner", json!([]));
    let dynamic = || class("d", json!([]));

    let waiting = || claim("v", none());
    let ready = || bound("v", "ReadWriteOnce");
    let user = |name, claim| object("pod", name, using(&[claim]), none());
    let tracked = || object("driver", "d", json!({"storageCapacity": true}), none());
    let capacity = |size| {
        object(
            "capacity",
            "k",
            none(),
            json!({"storageClassName": "c", "capacity": size, "nodeTopology": {"matchLabels": {"zone": "b"}}}),
        )
    };

    let limit = || {
        object(
            "limit",
            "big",
            json!({"drivers": [{"name": "d", "allocatable": {"count": 1}}]}),
            none(),
        )
    };

    let attached = object(
        "attachment",
        "t",
        json!({"nodeName": "big", "source": {"persistentVolumeName": "w"}}),
        none(),
    );

    let plain = |name| volume(name, "5", none());
    let cases = [
        (vec![], "persistentvolumeclaim \"v\" not found"),
        (vec![waiting()], "unbound immediate PersistentVolumeClaims"),
        (vec![ready()], "persistentvolume \"v\" not found"),
        (vec![ready(), volume("v", "5", in_zone("b"))], "small"),
        (
            vec![ready(), volume("v", "5", in_zone("c"))],
            "2 node(s) didn't match PersistentVolume's node affinity",
        ),
        (vec![ready(), volume("v", "5", labelled("b__c"))], "small"),
        (
            vec![ready(), volume("v", "5", labelled("c"))],
            "2 node(s) had no available volume zone",
        ),
        (
            vec![
                fixed(),
                waiting(),
                volume("p", "2", none()),
                volume("q", "9", in_zone("b")),
            ],
            "small q",
        ),
        (
            vec![
                fixed(),
                waiting(),
                volume("p", "9", none()),
                volume("q", "4", none()),
            ],
            "big q",
        ),
        (
            vec![
                fixed(),
                waiting(),
                plain("p"),
                volume(
                    "q",
                    "9",
                    json!({"claimRef": {"namespace": "n", "name": "v"}}),
                ),
            ],
            "big q",
        ),
        (
            vec![
                fixed(),
                waiting(),
                volume("p", "5", json!({"volumeMode": "Block"})),
            ],
            "2 node(s) didn't find available",
        ),
        (
            vec![
                fixed(),
                waiting(),
                volume("p", "5", json!({"accessModes": []})),
            ],
            "2 node(s) didn't find available",
        ),
        (
            vec![
                fixed(),
                waiting(),
                claim("w", none()),
                plain("p"),
                user("o", "w"),
            ],
            "2 node(s) didn't find available",
        ),
        (
            vec![fixed(), waiting(), plain("p"), plain("q"), user("o", "v")],
            "big p",
        ),
        (vec![class("d", allowed("b")), waiting()], "small new"),
        (
            vec![
                dynamic(),
                claim(
                    "v",
                    json!({"annotations": {"volume.kubernetes.io/selected-node": "small"}}),
                ),
            ],
            "small new",
        ),
        (
            vec![
                dynamic(),
                waiting(),
                object(
                    "pod",
                    "o",
                    using(&["v"]),
                    json!({"nodeSelector": {"zone": "b"}}),
                ),
            ],
            "small new",
        ),
        (
            vec![dynamic(), waiting(), tracked(), capacity("3")],
            "small new",
        ),
        (
            vec![dynamic(), waiting(), tracked(), capacity("2")],
            "2 node(s) did not have enough free storage",
        ),
        (
            vec![bound("v", "ReadWriteOncePod"), plain("v"), user("o", "v")],
            "2 node(s) unavailable due to",
        ),
        (vec![ready(), plain("v"), limit(), user("o", "v")], "big"),
        (
            vec![
                ready(),
                plain("v"),
                limit(),
                dynamic(),
                claim("w", none()),
                user("o", "w"),
            ],
            "small",
        ),
        (
            vec![ready(), plain("v"), limit(), plain("w"), attached],
            "small",
        ),
    ];

    for (index, (mut objects, expected)) in cases.into_iter().enumerate() {
        objects.push(user("x", "v"));
        let mut scheduler = world(objects);
        let mut found = outcome(&mut scheduler, "x");
        if let PodState::Assumed(placement) = scheduler.decision(&Key::new("n", "x")).unwrap().state
        {
            for binding in placement.bindings {
                found = format!(
                    "{found} {}",
                    binding
                        .volume
                        .as_ref()
                        .map_or("new", |volume| &volume.metadata.name)
                );
            }
        }

        assert!(
            found == expected
                || (found.starts_with("0/2") && expected.len() > 9 && found.contains(expected)),
            "{index}: {found}"
        );
    }
}

#[test]
fn a_pod_is_bound_only_once_its_volume_is_there() {
    let selected = json!({"resourceVersion": "2", "annotations": {"volume.kubernetes.io/selected-node": "big"}});
    for (later, expected) in [
        (vec![], Ok(None)),
        (vec![claim("v", selected)], Ok(None)),
        (vec![bound("v", "ReadWriteOnce")], Ok(None)),
        (
            vec![bound("v", "ReadWriteOnce"), volume("v", "5", json!({}))],
            Ok(Some("big".into())),
        ),
        (
            vec![claim("v", json!({"resourceVersion": "3"}))],
            Err("selectedNode annotation reset for PVC \"v\"".into()),
        ),
    ] {
        let pod = pod("x", using(&["v"]));
        let mut scheduler = world(vec![class("d", json!([])), claim("v", json!({}))]);
        scheduler.pod_changed(None, Some(&pod));
        assert_eq!(outcome(&mut scheduler, "x"), "big");
        scheduler.await_claims(&pod, Instant::now());
        let wakes = !later.is_empty();
        for object in later {
            add(&mut scheduler, object);
        }
        let node = scheduler
            .node_with_volumes(&pod.metadata.key())
            .map(|ready| ready.map(|it| it.node));
        assert_eq!((scheduler.has_work(), node), (wakes, expected));
    }
}

#[test]
fn a_driver_can_keep_pods_off_nodes_that_lack_it() {
    let refused = "0/1 nodes are available: 1 d CSI driver is not installed on the node.";
    for (version, before) in [(Version::V1_36, "a"), (Version::V1_37, refused)] {
        let mut scheduler =
            cluster_of(Release::of(version), &[node("a", "a", "4", json!({}))], &[]);
        let strict = json!({"preventPodSchedulingIfMissing": true});
        add(&mut scheduler, object("driver", "d", strict, json!({})));
        add(&mut scheduler, class("d", json!([])));
        add(&mut scheduler, claim("v", json!({})));
        add(&mut scheduler, object("pod", "x", using(&["v"]), json!({})));
        assert_eq!(outcome(&mut scheduler, "x"), before);

        let installed = json!({"drivers": [{"name": "d"}]});
        add(&mut scheduler, object("limit", "a", installed, json!({})));
        scheduler.review();
        assert_eq!(outcome(&mut scheduler, "x"), "a");
    }
}

#[test]
fn a_new_volume_goes_where_most_storage_is_left_if_that_is_scored() {
    // Without the score, the larger node wins.
    let nodes = [
        node("a", "a", "8", json!({})),
        node("b", "b", "4", json!({})),
    ];
    let mount = json!({"containers": [cpu("1")], "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]});

    for (is_scored, expected) in [(false, "a"), (true, "b")] {
        let release = Release::default().with(Gate::StorageCapacityScoring, is_scored);
        let mut scheduler = cluster_of(release, &nodes, &[pod("x", mount.clone())]);

        let class = json!({"metadata": {"name": "s"}, "provisioner": "d", "volumeBindingMode": "WaitForFirstConsumer"});
        let spec = json!({"storageClassName": "s", "resources": {"requests": {"storage": "8Gi"}}});
        scheduler.class_changed(None, Some(&read(class)));
        scheduler.driver_changed(
            None,
            Some(&read(
                json!({"metadata": {"name": "d"}, "spec": {"storageCapacity": true}}),
            )),
        );
        scheduler.claim_changed(
            None,
            Some(&read(
                json!({"metadata": {"namespace": "n", "name": "c"}, "spec": spec}),
            )),
        );

        for (zone, left) in [("a", "10Gi"), ("b", "100Gi")] {
            let topology = json!({"matchLabels": {"zone": zone}});
            let capacity = json!({"metadata": {"name": zone}, "storageClassName": "s", "nodeTopology": topology, "capacity": left});
            scheduler.capacity_changed(None, Some(&read(capacity)));
        }
        assert_eq!(outcome(&mut scheduler, "x"), expected);
    }
}
