//! What the scheduler writes beside bindings. The test plays the kubelet and the volume controller.

use serde_json::{Value, json};

use crate::client::Client;
use crate::failover::{PODS, cluster, start};
use crate::programs::eventually;
use crate::workloads::Up;

const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const SELECTED_NODE: &str = "/metadata/annotations/volume.kubernetes.io~1selected-node";
const FLAGS: &[&str] = &["--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"];

/// The only node, which has room for one pod.
async fn add_node(admin: &Client) {
    admin
        .ok(
            "POST /api/v1/nodes",
            json!({"metadata": {"name": "a"}, "status": {"capacity": {"pods": "1"}}}),
        )
        .await;
}

async fn add_pod(admin: &Client, name: &str, mut spec: Value) {
    spec["containers"] = json!([{"name": "main", "image": "app"}]);
    admin
        .ok(
            &format!("POST {PODS}"),
            json!({"metadata": {"name": name}, "spec": spec}),
        )
        .await;
}

/// The object, once it has `wanted` at `pointer`.
async fn until(admin: &Client, url: &str, pointer: &str, wanted: impl Into<Value>) -> Value {
    let wanted = wanted.into();
    eventually(async || {
        let object = admin.get(url).await;
        if object.pointer(pointer) == Some(&wanted) {
            Ok(object)
        } else {
            Err(format!("{pointer} of {object}"))
        }
    })
    .await
}

#[tokio::test]
async fn a_preemptor_is_nominated_and_bound_once_its_victim_is_gone() {
    let (site, apiserver) = cluster(FLAGS).await;
    let admin = &apiserver.admin;
    let _scheduler = start(&site, "scheduler", "--leader-elect=false");
    let low = format!("{PODS}/low");
    let high = format!("{PODS}/high");
    add_node(admin).await;
    add_pod(admin, "low", json!({"nodeName": "a"})).await;
    add_pod(
        admin,
        "high",
        json!({"priorityClassName": "system-cluster-critical"}),
    )
    .await;

    let victim = until(admin, &low, "/metadata/deletionGracePeriodSeconds", 30).await;
    assert_eq!(
        victim["status"]["conditions"][0]["reason"],
        "PreemptionByScheduler"
    );
    let events = "/api/v1/namespaces/default/events?fieldSelector=reason=Preempted";
    until(admin, events, "/items/0/involvedObject/name", "low").await;
    assert_eq!(
        until(admin, &high, "/status/nominatedNodeName", "a").await["spec"]["nodeName"],
        Value::Null
    );
    admin
        .ok(&format!("DELETE {low}?gracePeriodSeconds=0"), Value::Null)
        .await;
    until(admin, &high, "/spec/nodeName", "a").await;
}

#[tokio::test]
async fn a_pod_waits_for_a_provisioner_and_takes_an_existing_volume_if_that_gives_up() {
    let (site, apiserver) = cluster(FLAGS).await;
    let admin = &apiserver.admin;
    let _scheduler = start(&site, "scheduler", "--leader-elect=false");
    let pod = format!("{PODS}/app");
    let claim = format!("{CLAIMS}/data");
    let volume = format!("{VOLUMES}/disk");
    let class = |provisioner| json!({"metadata": {"name": "late"}, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
    let spec = |mut spec: Value| {
        spec["storageClassName"] = json!("late");
        spec["accessModes"] = json!(["ReadWriteOnce"]);
        spec
    };
    add_node(admin).await;
    admin
        .ok(
            "POST /apis/storage.k8s.io/v1/storageclasses",
            class("example.com/disks"),
        )
        .await;
    let wanted = spec(json!({"resources": {"requests": {"storage": "1Gi"}}}));
    admin
        .ok(
            &format!("POST {CLAIMS}"),
            json!({"metadata": {"name": "data"}, "spec": wanted}),
        )
        .await;
    add_pod(
        admin,
        "app",
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}),
    )
    .await;
    until(admin, &claim, SELECTED_NODE, "a").await;
    until(admin, &pod, "/status/nominatedNodeName", "a").await;

    admin
        .ok(
            "DELETE /apis/storage.k8s.io/v1/storageclasses/late",
            Value::Null,
        )
        .await;
    admin
        .ok(
            "POST /apis/storage.k8s.io/v1/storageclasses",
            class("kubernetes.io/no-provisioner"),
        )
        .await;
    admin
        .ok(
            &format!("PATCH {claim}"),
            json!({"metadata": {"annotations": null}}),
        )
        .await;
    until(admin, &pod, "/status/conditions/0/reason", "Unschedulable").await;

    let offered = spec(json!({"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}));
    admin
        .ok(
            &format!("POST {VOLUMES}"),
            json!({"metadata": {"name": "disk"}, "spec": offered}),
        )
        .await;
    admin
        .ok(
            &format!("PATCH {volume}/status"),
            json!({"status": {"phase": "Available"}}),
        )
        .await;
    until(admin, &volume, "/spec/claimRef/name", "data").await;
    assert_eq!(admin.get(&pod).await["spec"]["nodeName"], Value::Null);
    let annotations = json!({"pv.kubernetes.io/bind-completed": "yes"});
    admin
        .ok(
            &format!("PATCH {claim}"),
            json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": "disk"}}),
        )
        .await;
    until(admin, &pod, "/spec/nodeName", "a").await;
}

#[tokio::test]
async fn a_gang_waits_for_its_last_pod() {
    let up = Up::start(&[
        "--nodes=1",
        "--feature-gates=GenericWorkload=true",
        "--runtime-config=scheduling.k8s.io/v1beta1=true,policy/v1=false",
    ])
    .await;
    let gang = json!({"spec": {"schedulingPolicy": {"gang": {"minCount": 2}}}});
    up.apply("scheduling.k8s.io/v1beta1 PodGroup g", gang).await;

    let containers = json!([{"name": "main", "image": "app"}]);
    let member =
        json!({"spec": {"containers": containers, "schedulingGroup": {"podGroupName": "g"}}});
    up.apply("v1 Pod a", member.clone()).await;

    // Pods are tried in the order in which they come, so the first has had its turn by now.
    up.apply("v1 Pod alone", json!({"spec": {"containers": containers}}))
        .await;
    up.until("pod/alone", "{.spec.nodeName}", "node-1").await;
    up.until("pod/a", "{.spec.nodeName}{.status.phase}", "Pending")
        .await;

    up.apply("v1 Pod b", member).await;
    for pod in ["pod/a", "pod/b"] {
        up.until(pod, "{.spec.nodeName}", "node-1").await;
    }
    up.until(
        "podgroup/g",
        "{..conditions[0].type}={..conditions[0].status}",
        "PodGroupInitiallyScheduled=True",
    )
    .await;
}
