//! What `why` says of the profile `charts`, with it and without.

use serde_json::json;
use tempfile::TempDir;

use super::{administrator, check, run};
use crate::faults::step;
use crate::programs::{Kubectl, eventually, up};

/// An operator that needs a Secret of its own making, a cloud's disk and a load balancer, and that
/// serves a webhook and an API.
async fn install(kubectl: &Kubectl) {
    let admin = &administrator(&kubectl.0).await;
    let create =
        async |object: &str, body| step(admin, "default", &format!("create {object}"), body).await;
    kubectl
        .run("create rolebinding edit --clusterrole=edit --serviceaccount=default:default")
        .await;
    create("job/setup", json!({})).await;

    let size = json!({"requests": {"storage": "1Gi"}});
    let claim =
        json!({"storageClassName": "gp2", "accessModes": ["ReadWriteOnce"], "resources": size});
    create("persistentvolumeclaim/data", json!({"spec": claim})).await;
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    create("deployment/store", json!({"pod": {"volumes": [volume]}})).await;

    let secret = json!({"envFrom": [{"secretRef": {"name": "made"}}]});
    create("deployment/hooks", json!({"container": secret})).await;
    let spec =
        json!({"type": "LoadBalancer", "selector": {"app": "hooks"}, "ports": [{"port": 443}]});
    create("service/hooks", json!({"spec": spec})).await;

    let service = |name| json!({"namespace": "default", "name": name});
    for name in ["hooks", "routed"] {
        let webhook = json!({
            "name": "hats.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": service(name)},
        });
        create(
            &format!("validatingwebhookconfiguration/{name}"),
            json!({"webhooks": [webhook]}),
        )
        .await;
    }
    let spec = json!({
        "group": "caps.example.com", "version": "v1", "service": service("hooks"),
        "groupPriorityMinimum": 1, "versionPriority": 1, "insecureSkipTLSVerify": true,
    });
    create("apiservice/v1.caps.example.com", json!({"spec": spec})).await;
}

async fn until_said(kubectl: &Kubectl, arguments: &str, status: i32, phrases: &[&str]) {
    eventually(async || {
        let (got, printed) = run(&kubectl.0, arguments).await;
        let is_it = got == status && phrases.iter().all(|it| printed.contains(it));
        is_it.then_some(()).ok_or(printed)
    })
    .await;
}

#[tokio::test]
async fn each_stand_in_shows() {
    let folder = TempDir::new().unwrap();
    let flags = [
        "--profile=charts",
        "--service-route=default/routed=127.0.0.1:1",
    ];
    let (_cluster, kubeconfig) = up(folder.path(), &flags).await;
    let kubectl = Kubectl(kubeconfig.into());
    install(&kubectl).await;

    let notes = [
        "secret/made is a stand-in",
        "storageclass/gp2 is a stand-in",
        "service/hooks has a stand-in",
        "validatingwebhookconfiguration/hooks has a stand-in",
        "apiservice/v1.caps.example.com has a stand-in",
        "cannot judge validatingwebhookconfiguration/routed",
    ];
    until_said(&kubectl, "why", 0, &notes).await;
    check(&kubectl.0, "why deploy/hooks", 0, &notes[..1]).await;
    check(&kubectl.0, "why deploy/store", 0, &notes[1..2]).await;

    let admin = &administrator(&kubectl.0).await;
    let probed = json!({"container": {"readinessProbe": {"tcpSocket": {"port": 80}}}});
    step(admin, "default", "create job/server", probed).await;
    until_said(
        &kubectl,
        "why job/server",
        0,
        &["is simulated (RunsAsServer)"],
    )
    .await;
}

#[tokio::test]
async fn the_profile_is_named_where_it_would_help() {
    let folder = TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let kubectl = Kubectl(kubeconfig.into());
    install(&kubectl).await;

    let hints = [
        "a Secret or ConfigMap",
        "the common storage classes",
        "a load balancer",
    ]
    .map(|what| format!("with --profile charts, skiff stands in for {what}"));
    until_said(&kubectl, "why", 1, &hints.each_ref().map(String::as_str)).await;
}
