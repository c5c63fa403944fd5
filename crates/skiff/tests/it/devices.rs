//! Dynamic resource allocation and the scheduler's configuration, through the running programs.

use std::process::Stdio;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::client::Client;
use crate::failover::{PODS, cluster};
use crate::programs::{eventually, skiff};
use crate::workloads::Up;

const RESOURCE: &str = "/apis/resource.k8s.io/v1";
const SCENARIOS: u64 = 8;
const TURNS: usize = 4;
const SIDES: [&str; 2] = ["theirs", "ours"];

fn cel(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

fn slice(node: &str, devices: Value) -> Value {
    json!({"driver": "d.io", "nodeName": node, "pool": {"name": node, "resourceSliceCount": 1}, "devices": devices})
}

fn random_devices(random: &mut Rng) -> Value {
    let count = random.usize(4..10);
    let device = |index| {
        let attributes = json!({"numa": {"int": random.u8(..3)}, "fast": {"bool": random.bool()}});
        json!({"name": format!("g{index}"), "attributes": attributes})
    };
    (0..count).map(device).collect()
}

fn random_exact(random: &mut Rng) -> Value {
    let mut exact = match random.u8(..10) {
        0 => json!({"allocationMode": "All"}),
        1..=6 => json!({"count": 1}),
        _ => json!({"count": random.u8(2..4)}),
    };

    exact["deviceClassName"] = json!("gpu");
    exact["selectors"] = match random.u8(..4) {
        0 => cel("device.attributes['d.io'].fast"),
        1 => cel("device.attributes['d.io'].numa > 0"),
        _ => Value::Null,
    };
    exact
}

fn random_claim(random: &mut Rng) -> Value {
    let mut requests = Vec::new();
    for index in 0..random.usize(1..3) {
        let mut request = json!({"name": format!("r{index}")});
        if random.u8(..4) > 0 {
            request["exactly"] = random_exact(random);
        } else {
            request["firstAvailable"] = json!([random_exact(random), random_exact(random)]);
            request["firstAvailable"][0]["name"] = json!("first");
            request["firstAvailable"][1]["name"] = json!("second");
        }
        requests.push(request);
    }

    let constraints = (random.u8(..3) == 0).then(|| json!([{"matchAttribute": "d.io/numa"}]));
    json!({"devices": {"requests": requests, "constraints": constraints}})
}

async fn create(admin: &Client, url: &str, name: &str, spec: Value) {
    admin
        .ok(
            &format!("POST {url}"),
            json!({"metadata": {"name": name}, "spec": spec}),
        )
        .await;
}

/// The claim's allocation or else the pod's condition, with the side's name taken out.
async fn outcome(admin: &Client, side: &str, name: &str) -> String {
    let pod = eventually(async || {
        let pod = admin.get(&format!("{PODS}/{name}")).await;
        let is_decided = pod["status"]["conditions"].is_array();
        is_decided.then_some(pod).ok_or(name.into())
    })
    .await;

    let claim = admin
        .get(&format!(
            "{RESOURCE}/namespaces/default/resourceclaims/{name}"
        ))
        .await;
    let condition = &pod["status"]["conditions"][0];
    let outcome = json!([
        claim["status"]["allocation"],
        claim["metadata"]["finalizers"],
        condition["reason"],
        condition["message"]
    ]);
    outcome.to_string().replace(side, "")
}

/// Each scenario has a node for either scheduler, and its pods come one at a time.
#[tokio::test]
async fn claims_get_the_devices_that_kube_scheduler_gives_them() {
    let flags = [
        "--kubernetes-version=1.34",
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    ];
    let (site, apiserver) = cluster(&flags).await;
    let admin = &apiserver.admin;

    let class = json!({"selectors": cel("device.driver == 'd.io'"), "config": [{"opaque": {"driver": "d.io", "parameters": {"a": 1}}}]});
    create(admin, &format!("{RESOURCE}/deviceclasses"), "gpu", class).await;

    let mut claims = Vec::new();
    for scenario in 0..SCENARIOS {
        let mut random = Rng::with_seed(scenario);
        let devices = random_devices(&mut random);
        let specs: Vec<_> = (0..TURNS).map(|_| random_claim(&mut random)).collect();

        for side in SIDES {
            let node = format!("{side}-{scenario}");
            let object = json!({"metadata": {"name": node, "labels": {"name": node}}, "status": {"capacity": {"pods": "9"}}});
            admin.ok("POST /api/v1/nodes", object).await;
            create(
                admin,
                &format!("{RESOURCE}/resourceslices"),
                &node,
                slice(&node, devices.clone()),
            )
            .await;

            for (turn, spec) in specs.iter().enumerate() {
                let url = format!("{RESOURCE}/namespaces/default/resourceclaims");
                create(admin, &url, &format!("{node}-{turn}"), spec.clone()).await;
            }
        }
        claims.push(specs);
    }

    let folder = site.folder.path();
    for side in SIDES {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": "kubeconfig", "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": side}],
        });
        std::fs::write(folder.join(side), config.to_string()).unwrap();
    }

    let _ours = skiff(folder, &["scheduler", "--config=ours"])
        .spawn()
        .unwrap();
    let mut theirs = tokio::process::Command::new("kube-scheduler");
    theirs
        .args(["--config=theirs", "--secure-port=0"])
        .current_dir(folder)
        .stderr(Stdio::null());
    let _theirs = theirs
        .kill_on_drop(true)
        .spawn()
        .expect("kube-scheduler is on PATH");

    let mut allocated = 0;
    for (scenario, specs) in claims.iter().enumerate() {
        for (turn, spec) in specs.iter().enumerate() {
            let mut outcomes = Vec::new();
            for side in SIDES {
                let name = format!("{side}-{scenario}-{turn}");
                let pod = json!({
                    "schedulerName": side,
                    "nodeSelector": {"name": format!("{side}-{scenario}")},
                    "containers": [{"name": "main", "image": "app"}],
                    "resourceClaims": [{"name": "gpu", "resourceClaimName": name}],
                });
                create(admin, PODS, &name, pod).await;
                outcomes.push(outcome(admin, side, &name).await);
            }

            assert_eq!(outcomes[0], outcomes[1], "scenario {scenario}: {spec}");
            allocated += u64::from(outcomes[0].contains("results"));
        }
    }
    assert!(
        allocated > SCENARIOS,
        "the scenarios allocate too little to compare"
    );
}

/// One node with one device, the class `gpu` and the template `one`.
async fn one_device(flags: &[&str], device: Value) -> Up {
    let up = Up::start(&[&["--nodes=1"], flags].concat()).await;
    let class = json!({"spec": {"extendedResourceName": "d.io/gpu"}});
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu"}});

    up.apply("resource.k8s.io/v1 DeviceClass gpu", class).await;
    up.apply(
        "resource.k8s.io/v1 ResourceSlice s",
        json!({"spec": slice("node-1", json!([device]))}),
    )
    .await;
    up.apply(
        "resource.k8s.io/v1 ResourceClaimTemplate one",
        json!({"spec": {"spec": {"devices": {"requests": [request]}}}}),
    )
    .await;
    up
}

fn claiming() -> Value {
    let entries = json!([{"name": "gpu", "resourceClaimTemplateName": "one"}]);
    json!({"spec": {"containers": [{"name": "main", "image": "app"}], "resourceClaims": entries}})
}

#[tokio::test]
async fn a_device_passes_from_pod_to_pod_and_a_taint_takes_it_away() {
    let up = one_device(&[], json!({"name": "g"})).await;
    up.apply("v1 Pod first", claiming()).await;
    up.until("pod/first", "{.status.phase}", "Running").await;

    up.apply("v1 Pod second", claiming()).await;
    up.until(
        "pod/second",
        "{.status.conditions[0].reason}",
        "Unschedulable",
    )
    .await;
    let home = up.kubectl.0.parent().unwrap();
    let why = skiff(home, &["why", "pod/second", "--kubeconfig"])
        .arg(&up.kubectl.0)
        .output()
        .await
        .unwrap();
    let why = String::from_utf8(why.stdout).unwrap();
    assert!(
        why.contains("node-1") && why.contains("(g) held by default/first-gpu-"),
        "{why}"
    );

    up.kubectl.run("delete pod first").await;
    up.until("pod/second", "{.status.phase}", "Running").await;

    let rule = json!({"spec": {"deviceSelector": {"device": "g"}, "taint": {"key": "broken", "effect": "NoExecute"}}});
    up.apply("resource.k8s.io/v1 DeviceTaintRule broken", rule)
        .await;
    up.until(
        "devicetaintrule/broken",
        "{.status.conditions[0].reason}",
        "Completed",
    )
    .await;
    up.until("pods,resourceclaims", "{.items}", "[]").await;
}

#[tokio::test]
async fn an_extended_resource_is_served_from_a_device_and_charged_once() {
    let up = one_device(&[], json!({"name": "g"})).await;
    let hard = json!({"requests.d.io/gpu": "1", "count/resourceclaims.resource.k8s.io": "9"});
    up.apply("v1 ResourceQuota q", json!({"spec": {"hard": hard}}))
        .await;
    up.until("quota/q", r"{.status.used.requests\.d\.io/gpu}", "0")
        .await;
    up.until(
        "quota/q",
        r"{.status.used.count/resourceclaims\.resource\.k8s\.io}",
        "0",
    )
    .await;

    let container =
        json!({"name": "main", "image": "app", "resources": {"limits": {"d.io/gpu": "1"}}});
    up.apply("v1 Pod p", json!({"spec": {"containers": [container]}}))
        .await;
    up.until(
        "pod/p",
        "{.status.phase}:{..requestMappings[0].requestName}",
        "Running:container-0-request-0",
    )
    .await;
    up.until("resourceclaims", "{..results[0].device}", "g")
        .await;

    // A new limit has the controller count again.
    up.apply(
        "v1 ResourceQuota other",
        json!({"spec": {"hard": {"requests.d.io/gpu": "5"}}}),
    )
    .await;
    up.until("quota", r"{..status.used.requests\.d\.io/gpu}", "1 1")
        .await;
}

#[tokio::test]
async fn the_pods_of_a_group_share_its_claim_and_wait_for_its_device() {
    let flags = [
        "--feature-gates=GenericWorkload=true,DRAWorkloadResourceClaims=true",
        "--runtime-config=scheduling.k8s.io/v1beta1=true",
    ];
    let up = one_device(&flags, json!({"name": "g", "bindingConditions": ["Attached"], "bindingFailureConditions": ["Lost"]})).await;

    let mut member = claiming();
    member["spec"]["schedulingGroup"] = json!({"podGroupName": "g"});
    up.apply("v1 Pod a", member.clone()).await;
    up.apply("v1 Pod b", member.clone()).await;

    let group = json!({"schedulingPolicy": {"gang": {"minCount": 2}}, "resourceClaims": member["spec"]["resourceClaims"]});
    up.apply(
        "scheduling.k8s.io/v1beta1 PodGroup g",
        json!({"spec": group}),
    )
    .await;
    up.until(
        "pods",
        "{..nominatedNodeName}/{..nodeName}",
        "node-1 node-1/",
    )
    .await;
    up.until("resourceclaims", "{..reservedFor[*].resource}", "podgroups")
        .await;

    let claim = up.kubectl.run("get resourceclaims -o name").await;
    let condition = json!({"type": "Attached", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = json!({"status": {"devices": [{"driver": "d.io", "pool": "node-1", "device": "g", "conditions": [condition]}]}});
    up.kubectl
        .run(&format!(
            "patch {} --subresource=status --type=merge -p {status}",
            claim.trim()
        ))
        .await;
    up.until("pods", "{..nodeName}", "node-1 node-1").await;

    up.kubectl.run("delete pods,podgroups --all").await;
    up.until("resourceclaims", "{.items}", "[]").await;
}

#[tokio::test]
async fn up_packs_pods_by_a_scheduler_configuration() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let fit =
        json!({"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}});
    let only_fit =
        json!({"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesFit"}]}});
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"plugins": only_fit, "pluginConfig": [fit]}],
    });
    std::fs::write(&file, config.to_string()).unwrap();
    let up = Up::start(&[
        "--nodes=5",
        "--scheduler-config",
        file.path().to_str().unwrap(),
    ])
    .await;

    let mut spec = json!({"containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": "1"}}}]});
    up.apply("v1 Pod b", json!({"spec": spec})).await;
    up.until("pod/b", "{.status.phase}", "Running").await;
    let node = up
        .kubectl
        .run("get pod/b -o jsonpath={.spec.nodeName}")
        .await;

    spec["containers"][0]["resources"]["requests"]["cpu"] = json!("100m");
    for name in ["c", "d", "e"] {
        up.apply(&format!("v1 Pod {name}"), json!({"spec": spec}))
            .await;
        up.until(&format!("pod/{name}"), "{.spec.nodeName}", node.trim())
            .await;
    }
}
