//! Deletes that take two writes, or leave something behind.

use serde_json::{Value, json};

use crate::client::{JSON, names};
use crate::failover::start;
use crate::programs::{Site, Store, eventually};

const PODS: &str = "/api/v1/namespaces/default/pods";

#[tokio::test]
async fn a_pod_that_was_marked_and_not_removed_is_removed() {
    let site = Site::new(Store::Etcd).await;
    let mut apiserver = site
        .apiserver(&["--disable-admission-plugins=ServiceAccount"])
        .await;
    let mut etcd = site.etcd().await;

    // What a server leaves that ends between the two writes.
    let mut mark = async |name: &str, grace: u32, finalizers: &[&str]| {
        let metadata = json!({"name": name, "namespace": "default", "uid": name, "finalizers": finalizers,
            "deletionTimestamp": "2025-01-01T00:00:00Z", "deletionGracePeriodSeconds": grace});
        let spec = json!({"containers": [{"name": "a", "image": "a"}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        etcd.put(
            format!("/registry/pods/default/{name}"),
            pod.to_string(),
            None,
        )
        .await
        .unwrap();
    };
    mark("held", 0, &["example.com/hold"]).await;
    mark("stopping", 30, &[]).await;

    for restarts in [false, true] {
        if restarts {
            apiserver.process.kill().await.unwrap();
        }
        mark("marked", 0, &[]).await;
        if restarts {
            apiserver = site.apiserver(&[]).await;
        }

        eventually(async || {
            let pods = apiserver.admin.get(PODS).await;
            (names(&pods) == ["held", "stopping"])
                .then_some(())
                .ok_or(pods.to_string())
        })
        .await;
    }
}

#[tokio::test]
async fn the_kubelet_repeats_a_final_delete_that_kubernetes_did_not_finish() {
    // skiff's apiserver would remove the pod by itself. Kubernetes' own leaves it to the kubelet.
    let site = Site::new(Store::Etcd).await;
    let apiserver = site
        .kube_apiserver("--disable-admission-plugins=ServiceAccount")
        .await;
    site.kubeconfig(&apiserver);
    let _kubelet = start(&site, "kubelet", "--nodes=1");
    let node = eventually(async || {
        let nodes = apiserver.admin.get("/api/v1/nodes").await;
        names(&nodes)
            .first()
            .map(|name| name.to_string())
            .ok_or("there is no node".into())
    })
    .await;

    let mut etcd = site.etcd().await;
    for (name, finalizers) in [("held", &["example.com/hold"][..]), ("marked", &[])] {
        let metadata = json!({"name": name, "namespace": "default", "uid": name, "finalizers": finalizers,
            "deletionTimestamp": "2025-01-01T00:00:00Z", "deletionGracePeriodSeconds": 0});
        let spec = json!({"nodeName": node, "containers": [{"name": "a", "image": "a"}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Succeeded"}});
        etcd.put(
            format!("/registry/pods/default/{name}"),
            pod.to_string(),
            None,
        )
        .await
        .unwrap();
    }

    eventually(async || {
        let pods = apiserver.admin.get(PODS).await;
        (names(&pods) == ["held"])
            .then_some(())
            .ok_or(pods.to_string())
    })
    .await;
}

#[tokio::test]
async fn deleting_a_job_warns_of_its_pods_unless_a_policy_is_named() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let jobs = "/apis/batch/v1/namespaces/default/jobs";
    let template =
        json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}});
    let job: Value = json!({"metadata": {"name": "a"}, "spec": {"template": template}});
    apiserver.admin.ok(&format!("POST {jobs}"), job).await;

    for (query, warns) in [
        ("", true),
        ("&propagationPolicy=Orphan", false),
        ("&orphanDependents=false", false),
    ] {
        let reply = apiserver
            .admin
            .raw(
                &format!("DELETE {jobs}/a?dryRun=All{query}"),
                JSON,
                JSON,
                Vec::new(),
            )
            .await;
        let warning = reply
            .headers()
            .get("warning")
            .map(|warning| warning.to_str().unwrap());
        assert_eq!(
            warning.is_some_and(|text| text.contains("child pods are preserved by default")),
            warns,
            "{query}"
        );
    }
}
