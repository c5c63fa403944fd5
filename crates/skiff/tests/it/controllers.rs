//! `skiff controller` with short periods. The test plays the nodes and the metrics server.

mod attachments;
mod bootstrap;
mod custom_metrics;
mod either;
mod node_ranges;
mod releases;

use serde_json::{Value, json};

use crate::client::Client;
use crate::failover::{PODS, cluster, start};
use crate::programs::{eventually, skiff};

const NODES: &str = "/api/v1/nodes";

/// Waits until the object has `wanted` at `pointer`, and calls `meanwhile` before each look.
async fn until_with(
    admin: &Client,
    url: &str,
    pointer: &str,
    wanted: Value,
    meanwhile: impl AsyncFn(),
) {
    eventually(async || {
        meanwhile().await;
        let (_, object) = admin.call(&format!("GET {url}"), Value::Null).await;
        (*object.pointer(pointer).unwrap_or_default() == wanted)
            .then_some(())
            .ok_or(format!("{pointer} of {object}"))
    })
    .await;
}

async fn until(admin: &Client, url: &str, pointer: &str, wanted: Value) {
    until_with(admin, url, pointer, wanted, async || {}).await;
}

async fn add_pod(admin: &Client, name: &str, mut spec: Value, phase: &str) {
    spec["containers"] =
        json!([{"name": "main", "image": "app", "resources": {"requests": {"memory": "100Mi"}}}]);
    admin
        .ok(
            &format!("POST {PODS}"),
            json!({"metadata": {"name": name, "labels": {"app": "web"}}, "spec": spec}),
        )
        .await;
    let status = json!({"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]});
    admin
        .ok(
            &format!("PATCH {PODS}/{name}/status"),
            json!({"status": status}),
        )
        .await;
}

#[tokio::test]
async fn a_silent_node_is_evacuated_only_while_another_is_heard() {
    let (site, apiserver) = cluster(&["--disable-admission-plugins=ServiceAccount"]).await;
    let admin = &apiserver.admin;
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
    for name in ["heard", "silent"] {
        admin
            .ok(
                &format!("POST {NODES}"),
                json!({"metadata": {"name": name}, "status": ready}),
            )
            .await;
    }
    admin
        .ok(
            &format!("POST {leases}"),
            json!({"metadata": {"name": "heard"}}),
        )
        .await;
    let brief = json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}]);
    add_pod(
        admin,
        "brief",
        json!({"nodeName": "silent", "tolerations": brief}),
        "Running",
    )
    .await;
    add_pod(admin, "patient", json!({"nodeName": "silent"}), "Running").await;
    for name in ["ended-1", "ended-2"] {
        add_pod(admin, name, json!({}), "Succeeded").await;
    }
    let _controller = start(
        &site,
        "controller",
        "--node-monitor-period=100ms --node-monitor-grace-period=2s --terminated-pod-gc-threshold=1",
    );
    let renew = async || {
        drop(
            admin
                .ok(
                    &format!("PATCH {leases}/heard"),
                    json!({"spec": {"holderIdentity": fastrand::u64(..).to_string()}}),
                )
                .await,
        )
    };

    until_with(
        admin,
        &format!("{PODS}/brief"),
        "/metadata/deletionGracePeriodSeconds",
        json!(30),
        renew,
    )
    .await;
    until_with(
        admin,
        &format!("{PODS}/patient"),
        "/status/conditions/0/status",
        json!("False"),
        renew,
    )
    .await;
    assert_eq!(
        admin.get(&format!("{NODES}/heard")).await["spec"]["taints"],
        Value::Null
    );
    // With no node left, the fault is more likely ours.
    until(
        admin,
        &format!("{NODES}/heard"),
        "/spec/taints/0/key",
        json!("node.kubernetes.io/unreachable"),
    )
    .await;
    until(
        admin,
        &format!("{NODES}/silent"),
        "/spec/taints/1",
        Value::Null,
    )
    .await;

    let retired = json!([{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]);
    admin
        .ok(
            &format!("PATCH {NODES}/silent"),
            json!({"spec": {"taints": retired}}),
        )
        .await;
    until(admin, PODS, "/items/1", Value::Null).await;
    assert_eq!(
        admin.get(PODS).await["items"][0]["metadata"]["name"],
        "ended-2"
    );
}

#[tokio::test]
async fn an_autoscaler_follows_the_metrics_and_says_what_it_cannot_read() {
    let (site, apiserver) = cluster(&["--disable-admission-plugins=ServiceAccount"]).await;
    let admin = &apiserver.admin;
    let flags = "--controllers=horizontalpodautoscaling --horizontal-pod-autoscaler-sync-period=50ms --horizontal-pod-autoscaler-downscale-stabilization=0";
    let _controller = start(&site, "controller", flags);
    let sets = "/api/v1/namespaces/default/replicationcontrollers";
    let autoscalers = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";
    let set = format!("{sets}/web");
    let autoscaler = format!("{autoscalers}/web");
    let samples = "/apis/metrics.k8s.io/v1beta1/namespaces/default/pods";
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": "app"}]}});
    admin
        .ok(
            &format!("POST {sets}"),
            json!({"metadata": {"name": "web"}, "spec": {"template": template}}),
        )
        .await;
    add_pod(admin, "a", json!({}), "Running").await;
    let memory = json!({"type": "Resource", "resource": {"name": "memory", "target": {"type": "Utilization", "averageUtilization": 50}}});
    let spec = json!({"maxReplicas": 6, "scaleTargetRef": {"apiVersion": "v1", "kind": "ReplicationController", "name": "web"}, "metrics": [memory]});
    admin
        .ok(
            &format!("POST {autoscalers}"),
            json!({"metadata": {"name": "web"}, "spec": spec}),
        )
        .await;
    until(
        admin,
        &autoscaler,
        "/status/conditions/1/reason",
        json!("FailedGetResourceMetric"),
    )
    .await;

    // A custom resource stands in for the metrics server.
    let version = json!({"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let definition = json!({
        "metadata": {"name": "pods.metrics.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved, a mock"}},
        "spec": {"group": "metrics.k8s.io", "scope": "Namespaced", "names": {"plural": "pods", "kind": "PodMetrics"}, "versions": [version]},
    });
    admin
        .ok(
            "POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            definition,
        )
        .await;
    until(admin, samples, "/items", json!([])).await;
    let sample = |memory| json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": {"name": "a", "labels": {"app": "web"}}, "containers": [{"name": "main", "usage": {"memory": memory}}]});
    admin.ok(&format!("POST {samples}"), sample("400Mi")).await;
    until(admin, &set, "/spec/replicas", json!(6)).await;
    until(
        admin,
        &autoscaler,
        "/status/conditions/2/reason",
        json!("TooManyReplicas"),
    )
    .await;
    until(
        admin,
        &autoscaler,
        "/status/currentMetrics/0/resource/current/averageUtilization",
        json!(400),
    )
    .await;
    admin
        .ok(&format!("PATCH {samples}/a"), sample("100Mi"))
        .await;
    until(admin, &set, "/spec/replicas", json!(2)).await;

    let queue = json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": {"type": "Value", "value": "1"}}});
    admin
        .ok(
            &format!("PATCH {autoscaler}"),
            json!({"spec": {"metrics": [queue]}}),
        )
        .await;
    until(
        admin,
        &autoscaler,
        "/status/conditions/1/reason",
        json!("FailedGetExternalMetric"),
    )
    .await;
    assert_eq!(
        admin.get(PODS).await["items"][1],
        Value::Null,
        "the controller that makes pods is off"
    );
}

#[tokio::test]
async fn a_resource_claim_is_made_reserved_and_freed_with_its_pod() {
    let (site, apiserver) = cluster(&["--disable-admission-plugins=ServiceAccount"]).await;
    let admin = &apiserver.admin;
    let _controller = start(
        &site,
        "controller",
        "--controllers=resourceclaim-controller",
    );
    let claims = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
    let pod = format!("{PODS}/a");
    let template = json!({"metadata": {"name": "gpu"}, "spec": {"spec": {}}});
    admin
        .ok(
            "POST /apis/resource.k8s.io/v1/namespaces/default/resourceclaimtemplates",
            template,
        )
        .await;
    add_pod(
        admin,
        "a",
        json!({"nodeName": "n", "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}),
        "Pending",
    )
    .await;
    until(
        admin,
        &pod,
        "/status/resourceClaimStatuses/0/name",
        json!("gpu"),
    )
    .await;
    let claim = format!(
        "{claims}/{}",
        admin.get(&pod).await["status"]["resourceClaimStatuses"][0]["resourceClaimName"]
            .as_str()
            .unwrap()
    );
    admin
        .ok(
            &format!("PATCH {claim}"),
            json!({"metadata": {"finalizers": ["resource.kubernetes.io/delete-protection"]}}),
        )
        .await;
    admin
        .ok(
            &format!("PATCH {claim}/status"),
            json!({"status": {"allocation": {}}}),
        )
        .await;
    until(admin, &claim, "/status/reservedFor/0/name", json!("a")).await;
    let owner = &admin.get(&claim).await["metadata"]["ownerReferences"][0];
    assert_eq!(owner["blockOwnerDeletion"], Value::Null);
    admin
        .ok(
            &format!("PATCH {pod}/status"),
            json!({"status": {"phase": "Succeeded"}}),
        )
        .await;
    until(admin, claims, "/items", json!([])).await;
}

#[tokio::test]
async fn flags_that_cannot_be_followed_stop_start_up() {
    let folder = tempfile::TempDir::new().unwrap();
    let [key, other] = [(); 2].map(|()| rcgen::KeyPair::generate().unwrap());
    std::fs::write(folder.path().join("key"), key.serialize_pem()).unwrap();
    std::fs::write(
        folder.path().join("crt"),
        rcgen::CertificateParams::default()
            .self_signed(&other)
            .unwrap()
            .pem(),
    )
    .unwrap();
    for (flags, advice) in [
        ("--controllers=*,-jobs", "no controller named \"jobs\""),
        ("--controllers=*,route", "does not have the controller"),
        ("--allocate-node-cidrs", "needs --cluster-cidr"),
        (
            "--allocate-node-cidrs --cluster-cidr=10.0.0.0/16,10.1.0.0/16",
            "one of each IP family",
        ),
        (
            "--allocate-node-cidrs --cluster-cidr=10.0.0.0/25",
            "from 25 to 32",
        ),
        (
            "--allocate-node-cidrs --cluster-cidr=fd00::/32",
            "from 32 to 48",
        ),
        (
            "--allocate-node-cidrs --cluster-cidr=10.0.0.0/16,fd00::/56 --node-cidr-mask-size=24",
            "is for one range",
        ),
        (
            "--allocate-node-cidrs --cluster-cidr=10.0.0.0/16 --node-cidr-mask-size-ipv6=64",
            "does not have",
        ),
        ("--node-monitor-period=0", "above zero"),
        ("--root-ca-file=key", "no key"),
        (
            "--service-account-private-key-file=crt",
            "no unencrypted PEM private key",
        ),
        ("--cluster-signing-cert-file=crt", "together"),
        (
            "--cluster-signing-cert-file=crt --cluster-signing-key-file=key",
            "does not belong to the key",
        ),
    ] {
        let output = skiff(folder.path(), &["controller", "--kubeconfig=absent"])
            .args(flags.split(' '))
            .output()
            .await
            .unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && printed.lines().count() == 1 && printed.contains(advice),
            "{flags}: {printed}"
        );
    }
}
