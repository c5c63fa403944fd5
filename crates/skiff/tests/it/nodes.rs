//! Simulated nodes through kubectl: each fault and its mending, what blocks a pod, logs, use, pools and silence.

mod addresses;
mod certificates;
mod charts;
mod confinement;
mod pools;
mod streams;

use futures::future::join_all;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::failover::{cluster, start};
use crate::programs::{Kubectl, eventually, skiff};
use crate::workloads::Up;

const STATE: &str =
    "{.status.phase}/{..waiting.reason}/{..terminated.reason}/{.status.containerStatuses[0].ready}";
const READY: &str = "{.status.phase}/{.status.conditions[?(@.type==\"Ready\")].status}";

impl Up {
    async fn with_profile(profile: &str) -> Self {
        Self::with_profile_and(profile, "--enable-clock=false").await
    }

    pub(crate) async fn with_clock(profile: &str) -> Self {
        Self::with_profile_and(profile, "--enable-clock").await
    }

    async fn with_profile_and(profile: &str, flag: &str) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, profile).unwrap();
        Self::start(&[flag, &format!("--profile={}", file.path().display())]).await
    }

    async fn pod(&self, name: &str, fault: Option<&str>, mut spec: Value) {
        spec["containers"][0]["name"] = json!("main");
        spec["containers"][0]["image"] = json!("app:1");
        let metadata = fault.map_or(
            json!({}),
            |fault| json!({"annotations": {"skiff/simulate": fault}}),
        );
        self.apply(
            &format!("v1 Pod {name}"),
            json!({"metadata": metadata, "spec": spec}),
        )
        .await;
    }

    async fn until_event(&self, object: &str, reason: &str, part: &str) {
        let command = format!(
            "get events --field-selector=involvedObject.name={object},reason={reason} -o jsonpath={{..message}}"
        );
        eventually(async || {
            let messages = self.kubectl.run(&command).await;
            messages
                .contains(part)
                .then_some(())
                .ok_or(format!("{part:?} among the Events of {object}: {messages}"))
        })
        .await;
    }
}

fn container(fields: Value) -> Value {
    json!({"containers": [fields]})
}

#[tokio::test]
async fn each_fault_shows_and_is_mended_by_removing_its_annotation() {
    let up = Up::start(&["--nodes=1"]).await;
    let mut probed = container(json!({"readinessProbe": {"httpGet": {"port": 80}}}));
    probed["terminationGracePeriodSeconds"] = json!(3600);
    let cases = [
        (
            "image-pull",
            "Pending/ImagePullBackOff//false",
            "Failed",
            "Failed to pull image \"app:1\"",
        ),
        (
            "crash",
            "Running/CrashLoopBackOff/Error/false",
            "BackOff",
            "Back-off restarting failed container main",
        ),
        (
            "oom",
            "Running/CrashLoopBackOff/OOMKilled/false",
            "BackOff",
            "in pod oom_default(",
        ),
        (
            "unready",
            "Running///false",
            "Unhealthy",
            "Readiness probe failed: HTTP probe failed with statuscode: 503",
        ),
        ("hang", "Running///false", "Unhealthy", "timed out"),
        (
            "crush",
            "Running///true",
            "InvalidSimulation",
            "\"crush\" is not a fault; use one of image-pull, crash",
        ),
    ];
    let mended = cases.map(async |(fault, state, reason, message)| {
        let pod = &format!("pod/{fault}");
        up.pod(fault, Some(fault), probed.clone()).await;
        up.until(pod, STATE, state).await;
        up.until_event(fault, reason, message).await;
        match fault {
            "image-pull" => {
                assert!(
                    up.kubectl
                        .try_run("logs image-pull")
                        .await
                        .unwrap_err()
                        .contains("is waiting to start")
                )
            }
            "crash" => assert!(
                up.kubectl
                    .run("logs crash --previous")
                    .await
                    .ends_with("exiting with code 1")
            ),
            _ => {}
        }
        up.kubectl
            .run(&format!("annotate {pod} skiff/simulate-"))
            .await;
        up.until(pod, READY, "Running/True").await;
    });
    join_all(mended).await;

    up.kubectl
        .run("annotate pod/hang skiff/simulate=hang")
        .await;
    up.until("pod/hang", READY, "Running/False").await;
    up.kubectl.run("delete pod/hang --wait=false").await;
    up.until_event("hang", "Killing", "Stopping container main")
        .await;
    up.until("pod/hang", READY, "Running/False").await;
    up.kubectl.run("delete pod/hang --grace-period=1").await;

    // A pod that has failed stays so; its owner makes another.
    up.kubectl.run("create job task --image=app:1").await;
    up.kubectl.run("create deployment web --image=app:1").await;
    up.until("job/task", "{.status.succeeded}/{.status.ready}", "1/0")
        .await;
    assert_eq!(
        up.kubectl.run("logs -f job/task").await,
        "simulated container task started from image app:1\nfinished"
    );
    up.kubectl
        .run("annotate pods -l app=web skiff/simulate=fail")
        .await;
    up.until(
        "pods -l app=web --sort-by=.status.phase",
        "{..phase}/{..exitCode}",
        "Failed Running/1",
    )
    .await;
}

#[tokio::test]
async fn what_a_pod_lacks_blocks_it_until_it_is_there() {
    // Later releases refuse an infeasible resize before the node sees it.
    let up = Up::start(&["--nodes=1", "--kubernetes-version=1.34"]).await;
    let mounting = |mut volume: Value| {
        volume["name"] = json!("data");
        json!({"containers": [{"volumeMounts": [{"name": "data", "mountPath": "/data"}]}], "volumes": [volume]})
    };
    up.kubectl
        .run("create configmap partial --from-literal=a=1")
        .await;
    let config = "Pending/CreateContainerConfigError//false";
    let mount = "Pending/ContainerCreating//false";
    let key =
        json!({"name": "B", "valueFrom": {"configMapKeyRef": {"name": "partial", "key": "b"}}});
    let cases = [
        (
            "secret",
            container(json!({"envFrom": [{"secretRef": {"name": "s"}}]})),
            config,
            "Failed",
            "Error: secret \"s\" not found",
            "create secret generic s",
        ),
        (
            "key",
            container(json!({"env": [key]})),
            config,
            "Failed",
            "couldn't find key b in ConfigMap default/partial",
            r#"patch configmap partial -p {"data":{"b":"2"}}"#,
        ),
        (
            "volume",
            mounting(json!({"configMap": {"name": "c"}})),
            mount,
            "FailedMount",
            "volume \"data\" : configmap \"c\" not found",
            "create configmap c",
        ),
    ];
    let mended = cases.map(async |(name, spec, state, reason, message, mend)| {
        up.pod(name, None, spec).await;
        up.until(&format!("pod/{name}"), STATE, state).await;
        up.until_event(name, reason, message).await;
        up.kubectl.run(mend).await;
        up.until(&format!("pod/{name}"), READY, "Running/True")
            .await;
    });
    join_all(mended).await;

    // These name their node, since the scheduler would hold them back.
    let size = json!({"storage": "1Gi"});
    let mode = ["ReadWriteOnce"];
    let claim =
        json!({"storageClassName": "", "accessModes": mode, "resources": {"requests": size}});
    up.apply("v1 PersistentVolumeClaim late", json!({"spec": claim}))
        .await;
    let asking = |cpu| container(json!({"resources": {"requests": {"cpu": cpu}}}));
    for (name, mut spec) in [
        (
            "claim",
            mounting(json!({"persistentVolumeClaim": {"claimName": "late"}})),
        ),
        ("big", asking("30")),
        ("extra", asking("3")),
    ] {
        spec["nodeName"] = json!("node-1");
        up.pod(name, None, spec).await;
    }
    up.until(
        "pod/extra",
        "{.status.phase}/{.status.reason}",
        "Failed/OutOfcpu",
    )
    .await;
    up.until_event("claim", "FailedMount", "PVC is not bound")
        .await;
    up.apply(
        "v1 PersistentVolume disk",
        json!({"spec": {"accessModes": mode, "capacity": size, "hostPath": {"path": "/none"}}}),
    )
    .await;
    up.until("pod/claim", READY, "Running/True").await;

    let resize = |cpu| {
        format!(
            r#"patch pod big --subresource=resize -p {{"spec":{{"containers":[{{"name":"main","resources":{{"requests":{{"cpu":"{cpu}"}}}}}}]}}}}"#
        )
    };
    let granted =
        "{..allocatedResources.cpu}/{.status.conditions[?(@.type==\"PodResizePending\")].reason}";
    for (cpu, expected) in [(40, "30/Infeasible"), (20, "20/")] {
        up.kubectl.run(&resize(cpu)).await;
        up.until("pod/big", granted, expected).await;
    }
    up.kubectl.run("delete pods --all").await;
}

#[tokio::test]
async fn nodes_are_those_of_their_release() {
    let features = r#"["ExtendWebSocketsToKubelet","InPlacePodLevelResourcesVerticalScaling","InPlacePodVerticalScalingInitContainers","RestartAllContainersOnContainerExits"]"#;
    let said = "{.status.nodeInfo.kubeletVersion}{.status.declaredFeatures}";
    let gates = "--feature-gates=PodObservedGenerationTracking=false,PodReadyToStartContainersCondition=false";
    let old = Up::start(&["--nodes=1", "--kubernetes-version=1.34", gates]).await;
    old.until("node/node-1", said, "v1.34.3").await;
    old.pod("plain", None, json!({"containers": [{}]})).await;
    let gated = "{.status.phase}{..observedGeneration}{..conditions[?(@.type==\"PodReadyToStartContainers\")].type}";
    old.until("pod/plain", gated, "Running").await;

    let up = Up::start(&["--nodes=1", "--kubernetes-version=1.37"]).await;
    up.until("node/node-1", said, &format!("v1.37.2{features}"))
        .await;

    let held = "{.status.allocatedResources.cpu}/{.status.resources.requests.cpu}";
    let resize = |cpu| {
        format!(
            r#"patch pod whole --subresource=resize -p {{"spec":{{"resources":{{"requests":{{"cpu":"{cpu}"}}}}}}}}"#
        )
    };
    up.pod(
        "whole",
        None,
        json!({"containers": [{}], "resources": {"requests": {"cpu": "1"}}}),
    )
    .await;
    up.until("pod/whole", held, "1/1").await;
    up.kubectl.run(&resize(2)).await;
    up.until("pod/whole", held, "2/2").await;

    let refusal = up.kubectl.try_run(&resize(999)).await.unwrap_err();
    assert!(refusal.contains("Forbidden"), "{refusal}");
}

#[tokio::test]
async fn a_simulated_pod_waits_for_its_image_volumes_and_certificates() {
    let up = Up::start(&["--nodes=1"]).await;
    let projected = |source| json!({"projected": {"sources": [source]}});
    let bundle = |optional| {
        projected(
            json!({"clusterTrustBundle": {"name": "roots", "path": "a", "optional": optional}}),
        )
    };

    for (name, mut volume, reason, message) in [
        (
            "image",
            json!({"image": {"reference": "Not/Valid"}}),
            "InspectFailed",
            "Not/Valid",
        ),
        (
            "bundle",
            bundle(false),
            "FailedMount",
            "clustertrustbundle \"roots\" not found",
        ),
        ("optional", bundle(true), "Started", "Container started"),
    ] {
        volume["name"] = json!("data");
        let container = json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        up.pod(
            name,
            None,
            json!({"containers": [container], "volumes": [volume]}),
        )
        .await;
        up.until_event(name, reason, message).await;
    }
}

#[tokio::test]
async fn a_profile_gives_pools_logs_and_a_load_that_the_autoscaler_spreads() {
    let folder = TempDir::new().unwrap();
    let profile = folder.path().join("profile.yaml");
    std::fs::write(&profile, "pods:\n- fault: crush\n").unwrap();
    let refused = skiff(folder.path(), &["up", "--port=0", "--profile=profile.yaml"])
        .output()
        .await
        .unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr)
            .contains("profile.yaml:2: \"crush\" is not a fault"),
        "{refused:?}"
    );

    let pools = "nodes:
- {name: main, count: 2, size: {cpu: 2}, zones: [a, b]}
- {name: gpu, count: 1, labels: {kind: gpu}, taints: [{key: gpu, effect: NoSchedule}]}";
    let rule = "pods: [{match: {labels: {app: web}}, sharedCpu: 600m, memory: 48Mi, logs: [hello], logEvery: 50ms}]";
    std::fs::write(&profile, format!("{pools}\n{rule}")).unwrap();
    let up = Up::start(&[
        "--enable-clock",
        &format!("--profile={}", profile.display()),
    ])
    .await;
    let facts = r"{range.items[*]}{.metadata.name}:{..allocatable.cpu}:{..labels.topology\.kubernetes\.io/zone}{..labels.kind},{end}";
    up.until("nodes", facts, "gpu-1:32:gpu,main-1:2:a,main-2:2:b,")
        .await;
    up.until("nodes", "{..taints[*].key}", "gpu").await;

    let main =
        json!({"name": "main", "image": "app:1", "resources": {"requests": {"cpu": "400m"}}});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [main]}});
    up.apply(
        "apps/v1 Deployment web",
        json!({"spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template}}),
    )
    .await;
    up.until("deployment/web", "{.status.readyReplicas}", "1")
        .await;
    assert_eq!(
        up.kubectl
            .run("logs deployment/web -f --limit-bytes=180")
            .await,
        ["hello"; 30].join("\n")
    );
    let columns = async |command, picked: &[usize]| {
        let table = up.kubectl.run(command).await;
        let rows = table
            .lines()
            .map(|row| row.split_whitespace().collect::<Vec<_>>());
        let mut rows: Vec<_> = rows
            .map(|row| {
                picked
                    .iter()
                    .map(|at| row[*at])
                    .collect::<Vec<_>>()
                    .join(" ")
            })
            .collect();
        rows.sort();
        rows
    };
    assert_eq!(
        columns("top pods --no-headers", &[1, 2]).await,
        ["600m 48Mi"]
    );
    assert_eq!(
        columns("top nodes --no-headers -l kind!=gpu", &[1, 2]).await,
        ["0m 0%", "600m 30%"]
    );
    assert_eq!(
        columns("get nodemetrics gpu-1 --no-headers", &[0, 1]).await,
        ["gpu-1 0"]
    );

    up.kubectl
        .run("autoscale deployment web --cpu-percent=50 --max=9")
        .await;
    up.clock("advance 10m").await;
    assert_eq!(
        up.get("deployment/web", "{.status.readyReplicas}").await,
        "3"
    );
    assert_eq!(columns("top pods --no-headers", &[1]).await, ["200m"; 3]);
    up.kubectl.run("create namespace brief").await;
    up.kubectl.run("delete namespace brief").await;
}

#[tokio::test]
async fn the_pods_of_a_silent_node_move_and_a_changed_pool_changes_its_nodes() {
    let (site, apiserver) = cluster(&["--disable-admission-plugins=ServiceAccount"]).await;
    let kubectl = Kubectl(site.kubeconfig(&apiserver));
    assert!(!kubectl.run("api-versions").await.contains("metrics.k8s.io"));
    let kubelet = |pool: &str| {
        std::fs::write(
            site.folder.path().join("profile.yaml"),
            format!("nodes: [{{name: far, {pool}}}]"),
        )
        .unwrap();
        start(&site, "kubelet", "--profile=profile.yaml")
    };
    let mut first = kubelet("count: 3, labels: {old: a}, size: {example.com/gpu: 1}");
    // A node renews its Lease at least every 11 seconds.
    let _others = [
        start(
            &site,
            "controller",
            "--node-monitor-period=200ms --node-monitor-grace-period=15s",
        ),
        start(&site, "scheduler", "--leader-elect=false"),
    ];
    kubectl
        .run("create deployment web --image=app:1 --replicas=0")
        .await;
    let impatient =
        r#"{"tolerations":[{"operator":"Exists","effect":"NoExecute","tolerationSeconds":0}]}"#;
    kubectl
        .run(&format!(r#"patch deployment web -p {{"spec":{{"replicas":1,"template":{{"spec":{impatient}}}}}}}"#))
        .await;
    kubectl
        .until("get pods -o jsonpath={..phase}", "Running")
        .await;
    let node = kubectl.run("get pods -o jsonpath={..nodeName}").await;
    let ready =
        format!("get node {node} -o jsonpath={{.status.conditions[?(@.type==\"Ready\")].status}}");

    kubectl
        .run(&format!("annotate node {node} skiff/simulate=silent"))
        .await;
    kubectl.until(&ready, "Unknown").await;
    kubectl
        .until(
            &format!("get pods --field-selector=spec.nodeName!={node} -o jsonpath={{..phase}}"),
            "Running",
        )
        .await;
    // Nobody is there to confirm the old pod's end.
    let stranded = format!(
        "get pods --field-selector=spec.nodeName={node} -o jsonpath={{..deletionGracePeriodSeconds}}"
    );
    assert_eq!(kubectl.run(&stranded).await, "30");
    kubectl
        .run(&format!("annotate node {node} skiff/simulate-"))
        .await;
    kubectl.until(&ready, "True").await;
    kubectl.until(&stranded, "").await;

    first.kill().await.unwrap();
    let _second = kubelet(
        "count: 1, labels: {new: b}, size: {cpu: 4}, taints: [{key: t, effect: PreferNoSchedule}]",
    );
    let shape = r"{..labels.old}{..labels.new}/{..allocatable.cpu}{..allocatable.example\.com/gpu}/{..taints[*].key}";
    kubectl
        .until(&format!("get nodes -o jsonpath={shape}"), "b/4/t")
        .await;
}
