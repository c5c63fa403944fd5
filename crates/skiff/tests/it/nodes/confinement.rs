//! Neither a node nor the simulating kubelet gets at Secrets that are not its business.

use serde_json::json;
use tempfile::TempDir;

use crate::programs::{Kubectl, Site, Store, skiff, up};

const NODE: &str = "--as=system:node:node-1 --as-group=system:nodes";
const SIMULATOR: &str = "--as=skiff:kubelet";
const MOUNTS_PAYROLL: &str = r#""volumes":[{"name":"v","secret":{"secretName":"payroll"}}]"#;

/// Whether a node may make itself a pod, through which it could read any Secret.
async fn node_makes_a_pod(kubectl: &Kubectl) -> bool {
    let overrides = format!(r#"{{"spec":{{"nodeName":"node-1",{MOUNTS_PAYROLL}}}}}"#);
    match kubectl
        .try_run(&format!(
            "{NODE} run reader --image=a --overrides={overrides}"
        ))
        .await
    {
        Ok(_) => true,
        Err(complaint) if complaint.contains("mirror pods") => false,
        Err(complaint) => panic!("{complaint}"),
    }
}

async fn assert_simulator_is_confined(kubectl: &Kubectl) {
    for command in [
        "get secret payroll",
        "get secrets --all-namespaces",
        "create token default",
    ] {
        let complaint = kubectl
            .try_run(&format!("{SIMULATOR} {command}"))
            .await
            .unwrap_err();
        assert!(complaint.contains("forbidden"), "{command}: {complaint}");
    }
    let keys = kubectl
        .run(&format!(
            "{SIMULATOR} get --raw /api/v1/secrets?keysOnly=true"
        ))
        .await;
    assert!(keys.contains(r#""salary":"""#), "{keys}");
}

#[tokio::test]
async fn node_restriction_is_on_unless_the_flags_say_otherwise() {
    let cases: [(&[&str], _); 5] = [
        (&[], false),
        (&["--disable-admission-plugins=NodeRestriction"], true),
        (&["--admission-control=ServiceAccount"], true),
        (&["--authorization-mode=Node,RBAC"], true),
        (
            &[
                "--authorization-mode=Node,RBAC",
                "--enable-admission-plugins=NodeRestriction",
            ],
            false,
        ),
    ];
    for (flags, expected) in cases {
        let site = Site::new(Store::Embedded).await;
        let server = site.apiserver(flags).await;
        let kubectl = Kubectl(site.kubeconfig(&server));
        kubectl.run("create serviceaccount default").await;
        assert_eq!(node_makes_a_pod(&kubectl).await, expected, "{flags:?}");
    }
}

#[tokio::test]
async fn up_confines_both_and_takes_back_what_an_earlier_release_granted() {
    let folder = TempDir::new().unwrap();
    let (mut process, kubeconfig) = up(folder.path(), &["--nodes=1"]).await;
    let kubectl = Kubectl(kubeconfig.into());
    kubectl
        .run("create secret generic payroll --from-literal=salary=1")
        .await;
    assert!(!node_makes_a_pod(&kubectl).await);
    assert_simulator_is_confined(&kubectl).await;

    let snapshot = async |verb| {
        let output = skiff(folder.path(), &["snapshot", verb, "saved"])
            .env("KUBECONFIG", &kubectl.0)
            .output()
            .await;
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    };

    // The role as skiff 0.1.0 stored it, in part, and a rule of the user's own.
    let rule = |verbs: &[&str], resources: &[&str]| json!({"apiGroups": [""], "verbs": verbs, "resources": resources});
    let rules = json!({"rules": [
        rule(&["get", "list", "watch"], &["configmaps", "persistentvolumeclaims", "secrets"]),
        rule(&["create"], &["serviceaccounts/token"]),
        rule(&["get"], &["namespaces"]),
    ]});
    kubectl
        .run(&format!(
            "patch clusterrole skiff:kubelet --type=merge --patch={rules}"
        ))
        .await;
    kubectl
        .run(&format!("{SIMULATOR} get secret payroll"))
        .await;
    snapshot("save").await;
    process.kill().await.unwrap();

    let _process = up(folder.path(), &["--nodes=1"]).await;
    assert_simulator_is_confined(&kubectl).await;
    kubectl
        .run(&format!("{SIMULATOR} get namespace default"))
        .await;
    snapshot("restore").await;
    assert_simulator_is_confined(&kubectl).await;

    // The names of keys are enough to tell which pods can start.
    for (key, state) in [
        ("salary", "Running/"),
        ("bonus", "Pending/CreateContainerConfigError"),
    ] {
        let variable =
            json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "payroll", "key": key}}});
        let spec =
            json!({"spec": {"containers": [{"name": "a", "image": "a", "env": [variable]}]}});
        kubectl
            .run(&format!("run {key} --image=a --overrides={spec}"))
            .await;
        kubectl
            .until(
                &format!("get pod {key} -o jsonpath={{.status.phase}}/{{..waiting.reason}}"),
                state,
            )
            .await;
    }
    let message = kubectl
        .run("get pod bonus -o jsonpath={..waiting.message}")
        .await;
    assert_eq!(message, "couldn't find key bonus in Secret default/payroll");
}
