//! A workload's life, through the real kubectl.

use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use crate::programs::{Kubectl, Site, Store, skiff, up};

const ROLLED_OUT: &str = "rollout status deployment/web --timeout=80s";
const PODS: &str =
    "get pods -o jsonpath={range.items[*]}{.status.phase}/{.spec.containers[0].image},{end}";

#[tokio::test]
async fn a_deployment_is_applied_updated_survives_kill_9_and_is_deleted() {
    let folder = TempDir::new().unwrap();
    let (mut cluster, kubeconfig) = up(folder.path(), &["--data-dir", "data"]).await;
    let kubectl = Kubectl(kubeconfig.into());
    assert_eq!(
        kubectl.run("apply -f examples/web.yaml").await,
        "deployment.apps/web created\nservice/web created"
    );
    kubectl.run(ROLLED_OUT).await;
    assert_eq!(kubectl.run(PODS).await, "Running/nginx:1.27,".repeat(3));
    assert_eq!(
        kubectl.run("apply -f examples/web.yaml").await,
        "deployment.apps/web unchanged\nservice/web unchanged"
    );

    kubectl.run("set image deployment/web web=nginx:1.28").await;
    kubectl.run(ROLLED_OUT).await;
    kubectl.until(PODS, &"Running/nginx:1.28,".repeat(3)).await;
    let identities =
        "get pods,services,nodes -o jsonpath={.items[*].metadata.uid}{..podIP}{..clusterIP}";
    let before = kubectl.run(identities).await;

    cluster.kill().await.unwrap();
    let (mut cluster, _) = up(folder.path(), &["--data-dir", "data"]).await;
    assert_eq!(kubectl.run(identities).await, before);

    // This time it dies in the middle of a rollout.
    kubectl.run("scale deployment/web --replicas=12").await;
    kubectl.run("rollout undo deployment/web").await;
    cluster.kill().await.unwrap();
    let (_cluster, _) = up(folder.path(), &["--data-dir", "data"]).await;
    kubectl.run(ROLLED_OUT).await;
    kubectl.until(PODS, &"Running/nginx:1.27,".repeat(12)).await;

    kubectl.run("delete -f examples/web.yaml").await;
    kubectl
        .until("get deployments,replicasets,pods -o name", "")
        .await;
}

#[tokio::test]
async fn up_keeps_its_keys_private_and_stops_on_ctrl_c() {
    let folder = TempDir::new().unwrap();
    let (mut cluster, printed) = up(folder.path(), &["--data-dir=it's here", "--nodes=2"]).await;
    let data = folder.path().canonicalize().unwrap().join("it's here");
    let echoed = std::process::Command::new("sh")
        .args(["-c", &format!("printf %s {printed}")])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8(echoed.stdout).unwrap(),
        data.join("kubeconfig").to_str().unwrap()
    );
    for file in [
        "kubeconfig",
        "pki/ca.key",
        "pki/service-account.key",
        "store.redb",
    ] {
        assert_eq!(
            data.join(file).metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{file}"
        );
    }
    assert!(!folder.path().join(".kube").exists());

    let kubectl = Kubectl(data.join("kubeconfig"));
    assert_eq!(
        kubectl.run("get nodes -o name").await,
        "node/node-1\nnode/node-2"
    );
    kubectl.run("create namespace short-lived").await;
    kubectl
        .run("create deployment app --image=app:1 -n short-lived")
        .await;
    kubectl
        .run("rollout status deployment/app -n short-lived --timeout=80s")
        .await;
    kubectl
        .run("delete namespace short-lived --timeout=80s")
        .await;
    assert_eq!(kubectl.run("get pods -A -o name").await, "");

    assert!(
        std::process::Command::new("kill")
            .args(["-INT", &cluster.id().unwrap().to_string()])
            .status()
            .unwrap()
            .success()
    );
    assert!(cluster.wait().await.unwrap().success());
}

#[tokio::test]
async fn the_components_also_run_as_processes_of_their_own_on_etcd() {
    let site = Site::new(Store::Etcd).await;
    let apiserver = site.apiserver(&[]).await;
    let kubectl = Kubectl(site.kubeconfig(&apiserver));
    let _components = ["controller", "scheduler", "kubelet"].map(|name| {
        skiff(site.folder.path(), &[name, "--kubeconfig", "kubeconfig"])
            .spawn()
            .unwrap()
    });
    kubectl
        .run("apply --server-side -f examples/web.yaml")
        .await;
    kubectl.run(ROLLED_OUT).await;
    kubectl
        .until(
            "get pods -o jsonpath={.items[*].status.phase}",
            "Running Running Running",
        )
        .await;

    kubectl.run("drain node-1 --timeout=80s").await;
    kubectl.until(PODS, &"Running/nginx:1.27,".repeat(3)).await;
    assert_eq!(
        kubectl
            .run("get pods --field-selector=spec.nodeName=node-1 -o name")
            .await,
        ""
    );
}
