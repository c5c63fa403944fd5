//! Custom resources that are named like built-in ones, which `--apply`, `why` and `trace` must tell apart by their group.

use std::path::Path;

use serde_json::{Value, json};

use crate::programs::{Kubectl, up};
use crate::why::{check, run};

fn definition(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}})
}

fn object(kind: &str, metadata: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": metadata})
}

fn write(folder: &Path, name: &str, objects: &[Value]) {
    std::fs::write(
        folder.join(name),
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    )
    .unwrap();
}

#[tokio::test]
async fn apply_neither_hurries_nor_awaits_a_namesake() {
    // Taken for built-in ones, these would go ahead of their definitions, or be waited for in vain.
    let kinds = ["Namespace", "CustomResourceDefinition"];
    let folder = tempfile::tempdir().unwrap();
    let objects = kinds.map(|kind| object(kind, json!({"name": "a"})));
    write(
        folder.path(),
        "all.json",
        &[objects, kinds.map(definition)].concat(),
    );

    let (_cluster, kubeconfig) = up(folder.path(), &["--apply=all.json"]).await;
    let applied = Kubectl(kubeconfig.into())
        .run("get namespaces.example.com,customresourcedefinitions.example.com -o name")
        .await;
    assert_eq!(
        applied,
        "namespace.example.com/a\ncustomresourcedefinition.example.com/a"
    );
}

#[tokio::test]
async fn why_and_trace_treat_a_namesake_as_any_custom_object() {
    let folder = tempfile::tempdir().unwrap();
    let mut deployment = object("Deployment", json!({"name": "a"}));
    deployment["status"] =
        json!({"conditions": [{"type": "Ready", "status": "False", "reason": "OutOfRope"}]});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "dock"}});
    let held = object(
        "Event",
        json!({"name": "party", "namespace": "dock", "finalizers": ["example.com/hold"]}),
    );
    write(
        folder.path(),
        "all.json",
        &[
            definition("Deployment"),
            definition("Event"),
            namespace,
            deployment,
            held,
        ],
    );
    let (_cluster, kubeconfig) = up(folder.path(), &["--apply=all.json"]).await;
    let kubectl = Kubectl(kubeconfig.into());
    let kubeconfig = &kubectl.0;

    // Its conditions count, and not a Deployment's replicas.
    check(
        kubeconfig,
        "why deployments.example.com/a",
        1,
        &["OutOfRope"],
    )
    .await;

    // A built-in Event is no step of its own in a trace, and holds back no deletion.
    kubectl.run("create configmap owner").await;
    let uid = kubectl
        .run("get configmap owner -o jsonpath={.metadata.uid}")
        .await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid, "controller": true, "blockOwnerDeletion": true});
    let owned = object(
        "Event",
        json!({"name": "launch", "ownerReferences": [owner], "finalizers": ["example.com/hold"]}),
    );
    write(folder.path(), "owned.json", &[owned]);
    kubectl
        .run(&format!(
            "create -f {}",
            folder.path().join("owned.json").display()
        ))
        .await;
    let traced = run(kubeconfig, "trace configmap/owner").await.1;
    assert!(traced.contains("launch"), "{traced}");

    kubectl
        .run("delete configmap owner --cascade=foreground --wait=false")
        .await;
    kubectl.run("delete namespace dock --wait=false").await;
    for (deleted, held) in [
        ("configmap/owner", "launch -n default"),
        ("namespace/dock", "party -n dock"),
    ] {
        let is_marked = format!(
            "get events.example.com {held} -o jsonpath={{.metadata.deletionGracePeriodSeconds}}"
        );
        kubectl.until(&is_marked, "0").await;
        let name = held.split(' ').next().unwrap();
        check(
            kubeconfig,
            &format!("why {deleted}"),
            1,
            &[name, "example.com/hold"],
        )
        .await;
    }
}
