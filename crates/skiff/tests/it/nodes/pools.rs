//! What a pool gives its nodes: devices, reserved capacity, memory that runs out, and zones.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{READY, container};
use crate::programs::{Kubectl, skiff, up};
use crate::workloads::Up;

const PRESSURE: &str =
    r#"{.status.conditions[?(@.type=="MemoryPressure")].status}{..taints[*].key}"#;

#[tokio::test]
async fn slices_follow_their_pool_and_go_with_their_node() {
    let folder = TempDir::new().unwrap();
    let write = |pool: &str| {
        let profile = format!("nodes: [{{name: gpu, {pool}}}]");
        std::fs::write(folder.path().join("profile.yaml"), profile).unwrap();
    };
    let slices = "get resourceslices -o jsonpath={range.items[*]}{..nodeName}:{..pool.generation}:{.spec.devices[-1].name},{end}";

    write(
        "count: 2, devices: [{driver: gpu.example.com, count: 70, attributes: {model: a, v: {version: 1.0.0}}, capacity: {memory: 80Gi}}]",
    );
    let (mut first, kubeconfig) = up(folder.path(), &["--profile=profile.yaml"]).await;
    let kubectl = Kubectl(kubeconfig.into());
    assert_eq!(
        kubectl.run(slices).await,
        "gpu-1:1:gpu-63,gpu-1:1:gpu-69,gpu-2:1:gpu-63,gpu-2:1:gpu-69,"
    );
    assert_eq!(
        kubectl
            .run("get resourceslices -o jsonpath={.items[0].spec.devices[3]}")
            .await,
        r#"{"attributes":{"index":{"int":3},"model":{"string":"a"},"v":{"version":"1.0.0"}},"capacity":{"memory":{"value":"80Gi"}},"name":"gpu-3"}"#
    );
    first.kill().await.unwrap();

    write(
        "count: 1, reserved: {cpu: 500m, memory: 1Gi}, devices: [{driver: gpu.example.com, count: 2, extendedResourceName: example.com/gpu}]",
    );
    let (mut second, _) = up(folder.path(), &["--profile=profile.yaml"]).await;
    kubectl.until(slices, "gpu-1:2:gpu-1,").await;
    assert_eq!(
        kubectl
            .run("get deviceclass gpu.example.com -o jsonpath={..extendedResourceName}")
            .await,
        "example.com/gpu"
    );
    assert_eq!(
        kubectl.run("get node gpu-1 -o jsonpath={..capacity.cpu}/{..allocatable.cpu}/{..allocatable.memory}").await,
        "32/31500m/127Gi"
    );

    kubectl.run("delete resourceslices --all").await;
    kubectl.until(slices, "gpu-1:1:gpu-1,").await;
    second.kill().await.unwrap();

    write("count: 1");
    let (mut third, _) = up(folder.path(), &["--profile=profile.yaml"]).await;
    kubectl.until("get resourceslices -o name", "").await;
    third.kill().await.unwrap();

    for (devices, version, complaint) in [
        ("attributes: {not-a-name: 1}", "1.37", "not-a-name"),
        (
            "allowMultipleAllocations: true",
            "1.34",
            "DRAConsumableCapacity=true",
        ),
    ] {
        write(&format!(
            "count: 1, devices: [{{driver: a.example.com, count: 1, {devices}}}]"
        ));
        let flags = [
            "run",
            "--profile=profile.yaml",
            "--kubernetes-version",
            version,
            "--",
            "true",
        ];
        let output = skiff(folder.path(), &flags).output().await.unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(complaint),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_pod_starts_only_once_its_claim_is_reserved_for_it() {
    let up = Up::with_profile(
        "nodes: [{name: gpu, count: 1, devices: [{driver: gpu.example.com, count: 1}]}]",
    )
    .await;
    let request = json!({"name": "one", "exactly": {"deviceClassName": "gpu.example.com"}});
    up.apply(
        "resource.k8s.io/v1 ResourceClaim card",
        json!({"spec": {"devices": {"requests": [request]}}}),
    )
    .await;

    // It names its node, so no scheduler allocates the claim.
    let claims = [json!({"name": "card", "resourceClaimName": "card"})];
    up.pod(
        "user",
        None,
        json!({"nodeName": "gpu-1", "containers": [{}], "resourceClaims": claims}),
    )
    .await;
    up.until_event(
        "user",
        "FailedPrepareDynamicResources",
        "is not allowed to use ResourceClaim card",
    )
    .await;

    // The claim's controller then reserves it.
    let result =
        json!({"request": "one", "driver": "gpu.example.com", "pool": "gpu-1", "device": "gpu-0"});
    let status = json!({"status": {"allocation": {"devices": {"results": [result]}}}});
    up.kubectl
        .run(&format!(
            "patch resourceclaim card --subresource=status --type=merge -p {status}"
        ))
        .await;
    up.kubectl.run("label pod user again=yes").await;
    up.until("pod/user", READY, "Running/True").await;
}

#[tokio::test]
async fn pods_get_a_pools_devices_as_an_extended_resource() {
    let devices = "{driver: gpu.example.com, count: 2, extendedResourceName: example.com/gpu}";
    let up = Up::with_profile(&format!(
        "nodes: [{{name: gpu, count: 1, devices: [{devices}]}}]"
    ))
    .await;

    let asking = container(json!({"resources": {"limits": {"example.com/gpu": 2}}}));
    up.pod("first", None, asking.clone()).await;
    up.until("pod/first", READY, "Running/True").await;
    up.until("resourceclaims", "{..results[*].device}", "gpu-0 gpu-1")
        .await;

    up.pod("second", None, asking).await;
    up.until(
        "pod/second",
        "{.status.conditions[0].reason}",
        "Unschedulable",
    )
    .await;
    up.kubectl.run("delete pod first").await;
    up.until("pod/second", READY, "Running/True").await;
}

#[tokio::test]
async fn a_node_that_is_short_of_memory_evicts_and_refuses() {
    let up = Up::with_clock(
        "nodes: [{name: small, count: 1, size: {memory: 5Gi}, reserved: {memory: 1Gi}, evictionPressureTransitionPeriod: 20m}]",
    )
    .await;
    let pod = async |name, uses, request: Value| {
        let mut spec = container(json!({"resources": {"requests": request}}));
        spec["nodeName"] = json!("small-1");
        up.pod(name, Some(uses), spec).await;
    };

    pod("within", "memory=3Gi", json!({"memory": "3Gi"})).await;
    pod("over", "memory=1Gi", json!({"memory": "256Mi"})).await;
    up.until("pods", "{..phase}", "Running Running").await;
    up.until("node/small-1", PRESSURE, "False").await;

    up.kubectl
        .run("annotate --overwrite pod over skiff/simulate=memory=2Gi")
        .await;
    let fate = r#"{.status.phase}/{.status.reason}/{.status.conditions[?(@.type=="DisruptionTarget")].reason}"#;
    up.until("pod/over", fate, "Failed/Evicted/TerminationByKubelet")
        .await;
    pod("late", "none", json!({})).await;
    up.until(
        "pod/late",
        "{.status.message}",
        "Pod was rejected: The node had condition: [MemoryPressure].",
    )
    .await;
    up.until(
        "node/small-1",
        PRESSURE,
        "Truenode.kubernetes.io/memory-pressure",
    )
    .await;

    up.until_event(
        "over",
        "Evicted",
        "Container main was using 2Gi, request is 256Mi",
    )
    .await;
    up.until_event(
        "small-1",
        "EvictionThresholdMet",
        "Attempting to reclaim memory",
    )
    .await;

    up.clock("advance 10m").await;
    assert!(up.get("node/small-1", PRESSURE).await.starts_with("True"));
    up.clock("advance 11m").await;
    assert_eq!(up.get("node/small-1", PRESSURE).await, "False");
    up.until("pod/within", READY, "Running/True").await;
}

#[tokio::test]
async fn a_volume_belongs_to_a_zone() {
    let up = Up::with_profile("nodes: [{name: n, count: 3, zones: [a, b, c]}]").await;
    let only_b = json!([{"matchLabelExpressions": [{"key": "topology.kubernetes.io/zone", "values": ["b", "x"]}]}]);
    let class = |mode, topologies: &Value| json!({"provisioner": "simulated.skiff", "volumeBindingMode": mode, "allowedTopologies": topologies});
    up.apply(
        "storage.k8s.io/v1 StorageClass late",
        class("WaitForFirstConsumer", &Value::Null),
    )
    .await;
    up.apply(
        "storage.k8s.io/v1 StorageClass confined",
        class("Immediate", &only_b),
    )
    .await;

    let zone_of = async |claim: &str| {
        up.until(&format!("pvc/{claim}"), "{.status.phase}", "Bound")
            .await;
        let volume = up
            .kubectl
            .run(&format!("get pvc {claim} -o jsonpath={{.spec.volumeName}}"))
            .await;
        up.kubectl
            .run(&format!(
                "get pv {volume} -o jsonpath={{..nodeAffinity..values[*]}}"
            ))
            .await
    };
    for (name, class, mode) in [
        ("data-db-0", "standard", "ReadWriteOnce"),
        ("write-log-db-0", "standard", "ReadWriteOnce"),
        ("data-db-1", "standard", "ReadWriteOnce"),
        ("data-db-2", "standard", "ReadWriteOnce"),
        ("shared", "standard", "ReadWriteMany"),
        ("confined", "confined", "ReadWriteOnce"),
        ("late", "late", "ReadWriteOnce"),
    ] {
        let spec = json!({"storageClassName": class, "accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
        up.apply(
            &format!("v1 PersistentVolumeClaim {name}"),
            json!({"spec": spec}),
        )
        .await;
    }
    let volumes = [json!({"name": "data", "persistentVolumeClaim": {"claimName": "late"}})];
    let selector = json!({"kubernetes.io/hostname": "n-3"});
    up.pod(
        "user",
        None,
        json!({"containers": [{}], "volumes": volumes, "nodeSelector": selector}),
    )
    .await;

    let mut spread = [
        zone_of("data-db-0").await,
        zone_of("data-db-1").await,
        zone_of("data-db-2").await,
    ];
    assert_eq!(zone_of("write-log-db-0").await, spread[0]);
    spread.sort();
    assert_eq!(spread, ["a", "b", "c"]);
    assert_eq!(
        [
            zone_of("shared").await,
            zone_of("confined").await,
            zone_of("late").await
        ],
        ["", "b", "c"]
    );
}

#[tokio::test]
async fn a_lost_node_gives_up_its_load_and_stays_deleted() {
    let up = Up::with_profile("{nodes: [{name: n, count: 2}], pods: [{sharedCpu: 600m}]}").await;
    for node in ["n-1", "n-2"] {
        up.pod(node, None, json!({"containers": [{}], "nodeName": node}))
            .await;
    }
    let load = async |expected| up.until("podmetrics", "{..cpu}", expected).await;
    load("300m 300m").await;

    up.kubectl
        .run("annotate node n-2 skiff/simulate=silent")
        .await;
    load("600m").await;
    up.kubectl.run("annotate node n-2 skiff/simulate-").await;
    load("300m 300m").await;

    // A healthy node that is deleted later shows that the kubelet has dealt with the silent one.
    up.kubectl
        .run("annotate node n-2 skiff/simulate=silent")
        .await;
    up.kubectl.run("delete node n-2").await;
    up.kubectl.run("delete node n-1").await;
    up.until("nodes", "{..metadata.name}", "n-1").await;
}
