//! Attaching and detaching. The test plays the attacher and the kubelets.

use serde_json::{Value, json};

use super::either::{MANAGERS, until_event};
use super::{NODES, add_pod, until};
use crate::client::{Client, names};
use crate::failover::PODS;

const STORAGE: &str = "/apis/storage.k8s.io/v1";
const ATTACHMENTS: &str = "/apis/storage.k8s.io/v1/volumeattachments";
const UNIQUE_NAME: &str = "kubernetes.io/csi/disks.example.com^disk";
const ON_A: &str = "csi-c3a9d83397d34f3c2ce3a333c600d2e4a5430e5dab7b5db7bde0d1e75e98d89b";
const ON_B: &str = "csi-e9cc66115f438ce2a269a3d359ea6c92936891fb3b4974ab7bdcbe88561ee19a";

async fn add_bound_claim(admin: &Client, name: &str, driver: &str) {
    let claims = "/api/v1/namespaces/default/persistentvolumeclaims";
    let size = json!({"storage": "1Gi"});
    let modes = ["ReadWriteOnce"];

    let spec = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": name});
    let claim = json!({"metadata": {"name": name}, "spec": spec});
    let claim = admin.ok(&format!("POST {claims}"), claim).await;
    let bound = json!({"status": {"phase": "Bound"}});
    admin
        .ok(&format!("PATCH {claims}/{name}/status"), bound)
        .await;

    let spec = json!({
        "accessModes": modes,
        "capacity": size,
        "csi": {"driver": driver, "volumeHandle": name},
        "claimRef": {"namespace": "default", "name": name, "uid": claim["metadata"]["uid"]},
    });
    let volume = json!({"metadata": {"name": name}, "spec": spec});
    admin.ok("POST /api/v1/persistentvolumes", volume).await;
}

#[tokio::test]
async fn a_volume_follows_its_pods_and_is_on_one_node_at_a_time() {
    for manager in MANAGERS {
        let (site, apiserver) = manager.cluster(&[]).await;
        let admin = &apiserver.admin;
        let set_status = async |url: String, status: Value| {
            let patch = json!({"status": status});
            admin.ok(&format!("PATCH {url}/status"), patch).await;
        };
        let run = async |pod: &str, node: &str| {
            let volumes = ["disk", "share"]
                .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
            add_pod(
                admin,
                pod,
                json!({"nodeName": node, "volumes": volumes}),
                "Pending",
            )
            .await;
        };
        let reports = async |node: &str, attached: Value| {
            let node = format!("{NODES}/{node}");
            until(admin, &node, "/status/volumesAttached", attached).await;
        };

        let managed = json!({"volumes.kubernetes.io/controller-managed-attach-detach": "true"});
        for (name, annotations) in [("a", &managed), ("b", &managed), ("plain", &Value::Null)] {
            let node = json!({"metadata": {"name": name, "annotations": annotations}});
            admin.ok(&format!("POST {NODES}"), node).await;
        }
        let driver = json!({"metadata": {"name": "nfs"}, "spec": {"attachRequired": false}});
        admin
            .ok(&format!("POST {STORAGE}/csidrivers"), driver)
            .await;
        add_bound_claim(admin, "disk", "disks.example.com").await;
        add_bound_claim(admin, "share", "nfs").await;
        run("unmanaged", "plain").await;
        let _controller = manager.start(&site, "--controllers=attachdetach");

        run("first", "a").await;
        let on_a = format!("{ATTACHMENTS}/{ON_A}");
        let source = json!({"persistentVolumeName": "disk"});
        let spec = json!({"attacher": "disks.example.com", "nodeName": "a", "source": source});
        until(admin, &on_a, "/spec", spec).await;
        set_status(on_a.clone(), json!({"attachError": {"message": "no room"}})).await;
        let failure = r#"AttachVolume.Attach failed for volume "disk" : no room"#;
        until_event(admin, "first", "FailedAttachVolume", failure).await;

        set_status(on_a.clone(), json!({"attached": true, "attachError": null})).await;
        let attached = json!([{"name": UNIQUE_NAME, "devicePath": ""}]);
        reports("a", attached.clone()).await;
        until_event(admin, "first", "SuccessfulAttachVolume", "succeeded").await;

        // The first pod ends, but its node keeps the volume mounted.
        set_status(format!("{NODES}/a"), json!({"volumesInUse": [UNIQUE_NAME]})).await;
        run("second", "b").await;
        let heading = match &*manager.release() {
            "1.37" => "Waiting for detach",
            _ => "Multi-Attach error",
        };
        let conflict =
            format!(r#"{heading} for volume "disk" Volume is already used by pod(s) first"#);
        until_event(admin, "second", "FailedAttachVolume", &conflict).await;
        set_status(format!("{PODS}/first"), json!({"phase": "Succeeded"})).await;
        assert_eq!(names(&admin.get(ATTACHMENTS).await), [ON_A]);

        let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"});
        let patch = json!({"spec": {"taints": [taint]}});
        admin.ok(&format!("PATCH {NODES}/a"), patch).await;
        let on_b = format!("{ATTACHMENTS}/{ON_B}");
        until(admin, &on_b, "/spec/nodeName", json!("b")).await;
        reports("a", Value::Null).await;
        set_status(on_b.clone(), json!({"attached": true})).await;
        reports("b", attached).await;

        let removal = format!("DELETE {PODS}/second?gracePeriodSeconds=0");
        admin.ok(&removal, Value::Null).await;
        until(admin, ATTACHMENTS, "/items", json!([])).await;
        reports("b", Value::Null).await;
    }
}
