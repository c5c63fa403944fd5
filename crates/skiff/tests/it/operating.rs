//! Metrics, health, logs, stopping and certificate renewal.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::client::{Client, JSON};
use crate::failover::{cluster, exit_code, signal, start};
use crate::peers::Peer;
use crate::programs::{Kubectl, Site, Store, eventually, free_port, skiff};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

async fn get(client: &Client, path: &str) -> (u16, String) {
    let response = client
        .raw(&format!("GET {path}"), JSON, "*/*", Vec::new())
        .await;
    (
        response.status().as_u16(),
        String::from_utf8_lossy(response.body()).into(),
    )
}

/// Waits for a line that has all these parts.
async fn until_metric(client: &Client, parts: &[&str]) {
    eventually(async || {
        let text = client
            .0
            .request_text(http::Request::get("/metrics").body(Vec::new()).unwrap())
            .await
            .map_err(|why| why.to_string())?;
        text.lines()
            .any(|line| parts.iter().all(|part| line.contains(part)))
            .then_some(())
            .ok_or(format!("{parts:?}"))
    })
    .await;
}

#[tokio::test]
async fn every_component_serves_health_to_all_and_metrics_to_the_authorized() {
    let (site, mut apiserver) = cluster(&[]).await;
    let components = ["controller", "scheduler", "kubelet"].map(|name| {
        let port = free_port();
        (
            start(&site, name, &format!("--secure-port={port}")),
            format!("https://127.0.0.1:{port}"),
        )
    });
    let [controller, scheduler, kubelet] = components
        .each_ref()
        .map(|it| Client::new(&it.1, Some("admin")));
    let kubectl = Kubectl(site.kubeconfig(&apiserver));
    kubectl
        .run("create deployment a --image=a --replicas=2")
        .await;
    get(&apiserver.admin, "/apis/made.up/v1/by-a-client").await;
    get(&apiserver.admin, "/api/v1/nodes/node-1/by-a-client").await;

    let deployments = r#"group="apps",resource="deployments""#;
    until_metric(
        &apiserver.admin,
        &[
            "apiserver_request_total{code=\"201\"",
            deployments,
            "verb=\"POST\"",
            "} 1",
        ],
    )
    .await;
    until_metric(
        &apiserver.admin,
        &[
            "etcd_request_duration_seconds_count",
            "operation=\"create\",resource=\"pods\"} 2",
        ],
    )
    .await;
    until_metric(
        &apiserver.admin,
        &["apiserver_storage_objects{resource=\"pods\"} 2"],
    )
    .await;
    until_metric(&controller, &["workqueue_depth{name=\"deployment\"} 0"]).await;
    until_metric(
        &controller,
        &["leader_election_master_status{name=\"kube-controller-manager\"} 1"],
    )
    .await;
    until_metric(
        &scheduler,
        &[
            "scheduler_schedule_attempts_total",
            "result=\"scheduled\"} 2",
        ],
    )
    .await;
    until_metric(&kubelet, &["kubelet_running_pods 2"]).await;
    kubectl
        .run(r#"run b --image=b --overrides={"spec":{"nodeSelector":{"no":"such"}}}"#)
        .await;
    until_metric(
        &scheduler,
        &["scheduler_pending_pods{queue=\"unschedulable\"} 1"],
    )
    .await;
    assert!(
        !get(&apiserver.admin, "/metrics")
            .await
            .1
            .contains("by-a-client")
    );

    for url in components.iter().map(|it| &it.1).chain([&apiserver.url]) {
        for (token, path, code) in [
            (None, "/healthz", 200),
            (None, "/readyz", 200),
            (None, "/metrics", 403),
            (Some("nobody"), "/metrics", 403),
            (Some("wrong"), "/metrics", 401),
        ] {
            assert_eq!(
                get(&Client::new(url, token), path).await.0,
                code,
                "{url}{path} as {token:?}"
            );
        }
    }
    apiserver.process.kill().await.unwrap();
    for (path, code) in [("/livez", 200), ("/readyz", 500), ("/metrics", 503)] {
        assert_eq!(get(&kubelet, path).await.0, code, "{path}");
    }
}

#[tokio::test]
async fn sigterm_ends_readiness_then_finishes_writes_and_closes_watches() {
    let arrived = Arc::new(Notify::new());
    let release = Arc::new(Notify::new());
    let gates = (arrived.clone(), release.clone());
    let webhook = Peer::start("localhost", move |request: http::Request<bytes::Bytes>| {
        let (arrived, release) = gates.clone();
        async move {
            arrived.notify_one();
            release.notified().await;
            let mut review: Value = serde_json::from_slice(request.body()).unwrap();
            review["response"] = json!({"uid": review["request"]["uid"], "allowed": true});
            http::Response::new(review.to_string())
        }
    })
    .await;
    let site = Site::new(Store::Embedded).await;
    let mut server = site
        .apiserver(&[
            "--shutdown-delay-duration=2s",
            "--advertise-address=192.0.2.1",
        ])
        .await;
    let hook = json!({"name": "slow.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://localhost:{}", webhook.port), "caBundle": webhook.ca_bundle},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}]});
    let configuration = json!({"metadata": {"name": "slow"}, "webhooks": [hook]});
    server
        .admin
        .ok(
            "POST /apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
            configuration,
        )
        .await;
    let mut endpoints = server
        .admin
        .watch("/api/v1/namespaces/default/endpoints?watch=1")
        .await;
    assert_eq!(
        endpoints.next().await["object"]["subsets"][0]["addresses"][0]["ip"],
        "192.0.2.1"
    );

    let create = format!("POST {MAPS}");
    let stop = async {
        arrived.notified().await;
        signal(&server.process, "-TERM");
        assert_eq!(endpoints.next().await["object"]["subsets"], Value::Null);
        assert_eq!(
            (
                get(&server.admin, "/readyz").await.0,
                get(&server.admin, "/livez").await.0
            ),
            (500, 200)
        );
        endpoints.end().await;
        release.notify_one();
    };
    tokio::join!(
        server
            .admin
            .ok(&create, json!({"metadata": {"name": "late"}})),
        stop
    );
    assert_eq!(exit_code(&mut server.process).await, Some(0));
    site.apiserver(&[])
        .await
        .admin
        .get(&format!("{MAPS}/late"))
        .await;
}

#[tokio::test]
async fn a_renewed_certificate_is_served_without_a_restart() {
    let (site, server) = cluster(&[]).await;
    let kubectl = Kubectl(site.kubeconfig(&server));
    let write =
        |name: &str, pem: String| std::fs::write(site.folder.path().join(name), pem).unwrap();
    let renewed = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    // kubectl trusts this very file. Without its key the server must go on with the old one.
    write("apiserver.crt", renewed.cert.pem());
    assert!(
        kubectl
            .try_run("get --raw /livez")
            .await
            .unwrap_err()
            .contains("certificate")
    );
    write("apiserver.key", renewed.signing_key.serialize_pem());
    kubectl.until("get --raw /livez", "ok").await;
}

#[tokio::test]
async fn a_json_log_has_an_object_on_each_line() {
    let folder = tempfile::TempDir::new().unwrap();
    let failed = skiff(
        folder.path(),
        &[
            "scheduler",
            "--logging-format=json",
            "--kubeconfig=no\n\"such",
        ],
    )
    .output()
    .await
    .unwrap();
    let line: Value = serde_json::from_slice(&failed.stderr).unwrap();
    assert!(
        line["level"] == "ERROR" && line["message"].as_str().unwrap().contains("kubeconfig"),
        "{line}"
    );
}
