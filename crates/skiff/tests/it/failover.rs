//! The controller and the scheduler as processes that die, freeze and take over from each other.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Child;

use crate::client::Client;
use crate::programs::{Apiserver, PATIENCE, Site, Store, eventually, skiff};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler";
pub(crate) const PODS: &str = "/api/v1/namespaces/default/pods";
/// The name, collection and kind of pod owner of each workload.
const WORKLOADS: [(&str, &str, &str); 4] = [
    (
        "web",
        "/apis/apps/v1/namespaces/default/deployments",
        "ReplicaSet",
    ),
    (
        "db",
        "/apis/apps/v1/namespaces/default/statefulsets",
        "StatefulSet",
    ),
    (
        "agent",
        "/apis/apps/v1/namespaces/default/daemonsets",
        "DaemonSet",
    ),
    ("batch", "/apis/batch/v1/namespaces/default/jobs", "Job"),
];
const NODES: u64 = 5;
/// A simulated node has 32 processors, so that four of these fill it.
const CPU: &str = "8";
const PODS_PER_NODE: usize = 4;

pub(crate) async fn cluster(flags: &[&str]) -> (Site, Apiserver) {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(flags).await;
    site.kubeconfig(&apiserver);
    (site, apiserver)
}

pub(crate) fn start(site: &Site, component: &str, flags: &str) -> Child {
    skiff(site.folder.path(), &[component, "--kubeconfig=kubeconfig"])
        .args(flags.split(' '))
        .spawn()
        .unwrap()
}

pub(crate) fn signal(process: &Child, signal: &str) {
    assert!(
        std::process::Command::new("kill")
            .args([signal, &process.id().unwrap().to_string()])
            .status()
            .unwrap()
            .success()
    );
}

pub(crate) async fn exit_code(process: &mut Child) -> Option<i32> {
    tokio::time::timeout(PATIENCE, process.wait())
        .await
        .unwrap()
        .unwrap()
        .code()
}

/// Waits until the Lease has changed hands so often, and then until its holder has placed a pod.
async fn leader_works(admin: &Client, transitions: u64) {
    eventually(async || {
        let (_, lease) = admin.call(&format!("GET {LEASE}"), Value::Null).await;
        (lease["spec"]["leaseTransitions"] == transitions)
            .then_some(())
            .ok_or(lease.to_string())
    })
    .await;
    let pod = json!({"metadata": {"name": format!("p{transitions}")},
        "spec": {"containers": [{"name": "a", "image": "a"}], "tolerations": [{"operator": "Exists"}]}});
    admin.ok(&format!("POST {PODS}"), pod).await;
    eventually(async || {
        let pod = admin.get(&format!("{PODS}/p{transitions}")).await;
        pod["spec"]["nodeName"]
            .as_str()
            .map(drop)
            .ok_or(pod.to_string())
    })
    .await;
}

#[tokio::test]
async fn the_lease_passes_on_when_the_leader_dies_freezes_or_stops() {
    let (site, apiserver) = cluster(&["--disable-admission-plugins=ServiceAccount"]).await;
    let admin = &apiserver.admin;
    admin
        .ok(
            "POST /api/v1/nodes",
            json!({"metadata": {"name": "a"}, "status": {"capacity": {"pods": "9"}}}),
        )
        .await;
    let candidate = |lease: u32, renew: u32| {
        let times = format!(
            "--leader-elect-lease-duration={lease}s --leader-elect-renew-deadline={renew}s"
        );
        start(
            &site,
            "scheduler",
            &format!("{times} --leader-elect-retry-period=100ms"),
        )
    };
    let mut first = candidate(4, 3);
    leader_works(admin, 0).await;

    let mut second = candidate(4, 3);
    first.kill().await.unwrap();
    leader_works(admin, 1).await;

    // Its Lease outlasts the test, so only a release can pass it on.
    let mut third = candidate(3600, 600);
    signal(&second, "-STOP");
    leader_works(admin, 2).await;
    signal(&second, "-CONT");
    assert_eq!(exit_code(&mut second).await, Some(1));

    let mut fourth = candidate(3600, 600);
    signal(&third, "-TERM");
    assert_eq!(exit_code(&mut third).await, Some(0));
    leader_works(admin, 3).await;

    admin
        .ok(
            &format!("PATCH {LEASE}"),
            json!({"spec": {"holderIdentity": "another"}}),
        )
        .await;
    assert_eq!(exit_code(&mut fourth).await, Some(1));
    assert_eq!(admin.get(LEASE).await["spec"]["holderIdentity"], "another");
}

fn template(name: &str, image: &str) -> Value {
    let container =
        json!({"name": "main", "image": image, "resources": {"requests": {"cpu": CPU}}});
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}})
}

/// The spec of a workload in one round, and the image and number of pods that it asks for.
fn spec(name: &str, round: u32, count: u64) -> (Value, String, u64) {
    // A Job's template is fixed.
    let image = format!("app:{}", if name == "batch" { 0 } else { round });
    let mut spec =
        json!({"template": template(name, &image), "selector": {"matchLabels": {"app": name}}});
    match name {
        // Its pods cannot wait for room elsewhere, so they ask for none.
        "agent" => spec["template"]["spec"]["containers"][0]["resources"] = json!({}),
        "batch" => {
            // Its pods are to run on, and to go soon when they are deleted.
            spec["template"]["metadata"]["annotations"] = json!({"skiff/simulate": "hang"});
            spec["template"]["spec"]["terminationGracePeriodSeconds"] = json!(1);
            spec["template"]["spec"]["restartPolicy"] = json!("Never");
            spec["parallelism"] = json!(count);
            spec["manualSelector"] = json!(true);
            spec["backoffLimit"] = json!(999);
        }
        _ => spec["replicas"] = json!(count),
    }
    (spec, image, if name == "agent" { NODES } else { count })
}

/// Follows every change of every pod up to the one named `last`, so that not even a moment's overcommitment passes.
async fn audit_nodes(admin: Client, since: String) {
    let mut watch = admin
        .watch(&format!("{PODS}?watch=true&resourceVersion={since}"))
        .await;
    let mut nodes = BTreeMap::new();
    loop {
        let event = watch.next().await;
        let pod = &event["object"];
        if pod["metadata"]["name"] == "last" {
            return;
        }
        let uid = pod["metadata"]["uid"].as_str().unwrap().to_owned();
        let node = pod["spec"]["nodeName"].clone();
        let has_ended = matches!(
            pod["status"]["phase"].as_str(),
            Some("Succeeded" | "Failed")
        );
        if event["type"] == "DELETED"
            || has_ended
            || node.is_null()
            || pod["metadata"]["labels"]["app"] == "agent"
        {
            nodes.remove(&uid);
        } else {
            nodes.insert(uid, node.clone());
            assert!(
                nodes.values().filter(|other| **other == node).count() <= PODS_PER_NODE,
                "{node} is overcommitted"
            );
        }
    }
}

/// How many pods there are of each workload, image, phase and kind of owner.
fn census(pods: &Value) -> BTreeMap<String, u64> {
    let mut census = BTreeMap::new();
    for pod in pods["items"].as_array().unwrap() {
        let traits = [
            "/metadata/labels/app",
            "/spec/containers/0/image",
            "/status/phase",
            "/metadata/ownerReferences/0/kind",
        ];
        *census
            .entry(
                traits
                    .map(|path| pod.pointer(path).and_then(Value::as_str).unwrap_or("-"))
                    .join(" "),
            )
            .or_default() += 1;
    }
    census
}

#[tokio::test]
async fn rollouts_end_with_exactly_the_wanted_pods_however_often_the_components_are_killed() {
    const SEED: u64 = 5;
    const ROUNDS: u32 = 6;
    let (site, apiserver) = cluster(&[]).await;
    let admin = &apiserver.admin;
    let mut random = fastrand::Rng::with_seed(SEED);
    let audit = tokio::spawn(audit_nodes(
        admin.clone(),
        crate::client::version(&admin.get(PODS).await).into(),
    ));
    let _kubelet = start(&site, "kubelet", &format!("--nodes={NODES}"));
    let mut components =
        ["controller", "scheduler"].map(|name| (name, start(&site, name, "--leader-elect=false")));
    for (name, url, _) in WORKLOADS {
        admin
            .ok(
                &format!("POST {url}"),
                json!({"metadata": {"name": name}, "spec": spec(name, 0, 1).0}),
            )
            .await;
    }

    let mut wanted = BTreeMap::new();
    for round in 1..=ROUNDS {
        let since = admin.get(PODS).await;
        let mut changes = admin
            .watch(&format!(
                "{PODS}?watch=true&resourceVersion={}",
                crate::client::version(&since)
            ))
            .await;
        wanted.clear();
        for (name, url, owner) in WORKLOADS {
            // All but the last round may ask for more than the nodes hold.
            let (spec, image, count) = spec(
                name,
                round,
                random.u64(3..if round == ROUNDS { 5 } else { 12 }),
            );
            let spec = if name == "batch" {
                json!({"parallelism": count})
            } else {
                spec
            };
            admin
                .ok(&format!("PATCH {url}/{name}"), json!({"spec": spec}))
                .await;
            wanted.insert(format!("{name} {image} Running {owner}"), count);
        }
        random.shuffle(&mut components);
        for (name, process) in &mut components {
            // The kill comes in the thick of the rollout, or where it has stalled.
            for _ in 0..random.u32(1..25) {
                if tokio::time::timeout(Duration::from_millis(300), changes.next())
                    .await
                    .is_err()
                {
                    break;
                }
            }
            process.kill().await.unwrap();
            *process = start(&site, name, "--leader-elect=false");
        }
    }
    eventually(async || {
        let found = census(&admin.get(PODS).await);
        (found == wanted)
            .then_some(())
            .ok_or(format!("{found:?}, which should be {wanted:?}"))
    })
    .await;

    // A pod whose owner is not the one that it should have would outlive this.
    for (name, url, _) in WORKLOADS {
        admin
            .ok(
                &format!("DELETE {url}/{name}?propagationPolicy=Background"),
                Value::Null,
            )
            .await;
    }
    eventually(async || {
        let found = census(&admin.get(PODS).await);
        found.is_empty().then_some(()).ok_or(format!("{found:?}"))
    })
    .await;
    admin
        .ok(
            &format!("POST {PODS}"),
            json!({"metadata": {"name": "last"}, "spec": template("", "app")["spec"]}),
        )
        .await;
    audit.await.unwrap();
}
