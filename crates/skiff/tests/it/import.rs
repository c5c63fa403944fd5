//! `skiff snapshot import`: a twin of a real Kubernetes, and of a cluster of which little may be read.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::client::{Client, names};
use crate::programs::{Kubectl, Site, Store, eventually, skiff, up};
use crate::snapshots::{client_of, create_hat, hats, run};

const DEFAULT: &str = "/api/v1/namespaces/default";
const PODS: &str = "get pods -o jsonpath={.items[*].metadata.uid}{.items[*].status.phase}{.items[*].status.podIP}\
                    {..containerID}{..restartCount}{..ownerReferences}";

/// Writes the kubeconfig `limited`, of the user `nobody`.
fn limit(site: &Site) {
    let kubeconfig = std::fs::read_to_string(site.folder.path().join("kubeconfig")).unwrap();
    std::fs::write(
        site.folder.path().join("limited"),
        kubeconfig.replace(r#""token":"admin""#, r#""token":"nobody""#),
    )
    .unwrap();
}

/// Says of each pod what a kubelet on containerd would.
async fn run_pods(client: &Client, count: usize) {
    let pods = eventually(async || {
        let mut pods = client
            .get(&format!("{DEFAULT}/pods?fieldSelector=spec.nodeName!="))
            .await;
        if names(&pods).len() == count {
            Ok(pods["items"].take())
        } else {
            Err(pods.to_string())
        }
    });
    for (number, pod) in pods.await.as_array().unwrap().iter().enumerate() {
        let time = &pod["metadata"]["creationTimestamp"];
        let container = json!({
            "name": "nginx", "image": "docker.io/library/nginx:latest", "imageID": "sha256:1", "ready": true, "started": true,
            "containerID": format!("containerd://{number}"), "restartCount": 0, "state": {"running": {"startedAt": time}},
        });
        let status = json!({
            "phase": "Running", "startTime": time, "podIP": format!("127.1.0.{}", number + 1), "containerStatuses": [container],
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": time}],
        });
        let name = pod["metadata"]["name"].as_str().unwrap();
        client
            .ok(
                &format!("PATCH {DEFAULT}/pods/{name}/status"),
                json!({"status": status}),
            )
            .await;
    }
}

/// A webhook, a conversion webhook and an extension server, all at `port`.
async fn add_callers(client: &Client, port: u16) {
    let target = json!({"url": format!("https://127.0.0.1:{port}")});
    let mut definition = hats("a");
    let mut older = definition["spec"]["versions"][0].clone();
    older["name"] = json!("v1beta1");
    older["storage"] = json!(false);
    definition["spec"]["versions"]
        .as_array_mut()
        .unwrap()
        .push(older);
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": target}});
    client
        .ok(
            "POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            definition,
        )
        .await;
    create_hat(client, "top").await;
    let service = json!({"metadata": {"name": "far"}, "spec": {"type": "ExternalName", "externalName": "localhost"}});
    client
        .ok(&format!("POST {DEFAULT}/services"), service)
        .await;
    let extension = json!({"metadata": {"name": "v1.far.example.com"}, "spec": {
        "group": "far.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "far", "port": port},
    }});
    client
        .ok(
            "POST /apis/apiregistration.k8s.io/v1/apiservices",
            extension,
        )
        .await;
    let webhook = json!({"metadata": {"name": "guard"}, "webhooks": [{
        "name": "guard.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "clientConfig": target,
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
    }]});
    for kind in ["mutating", "validating"] {
        client
            .ok(
                &format!("POST /apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"),
                webhook.clone(),
            )
            .await;
    }
}

#[tokio::test]
async fn a_twin_of_kubernetes_runs_drains_and_calls_nobody() {
    let site = Site::new(Store::Etcd).await;
    let (mut source, controllers) = site.kubernetes().await;
    let folder = site.folder.path();
    let kubectl = Kubectl(site.kubeconfig(&source));
    let admin = &source.admin;
    // Every address in the source leads here.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for name in ["worker-a", "node-1"] {
        let size = json!({"cpu": "4", "memory": "8Gi", "pods": "20"});
        let status = json!({
            "capacity": size, "allocatable": size, "nodeInfo": {"kubeletVersion": "v1.33.1"},
            "conditions": [{"type": "Ready", "status": "True"}], "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        });
        admin
            .ok(
                "POST /api/v1/nodes",
                json!({"metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}}, "status": status}),
            )
            .await;
    }
    kubectl
        .run("create deployment web --image=nginx --replicas=4")
        .await;
    let template = json!({"metadata": {"labels": {"app": "agent"}}, "spec": {"containers": [{"name": "nginx", "image": "nginx"}]}});
    let agent = json!({"metadata": {"name": "agent"}, "spec": {"selector": {"matchLabels": {"app": "agent"}}, "template": template}});
    admin
        .ok("POST /apis/apps/v1/namespaces/default/daemonsets", agent)
        .await;
    run_pods(admin, 6).await;
    kubectl.run("rollout status deployment/web").await;

    let owner = admin
        .ok(
            &format!("POST {DEFAULT}/podtemplates"),
            json!({"metadata": {"name": "owner"}, "template": template}),
        )
        .await;
    let owned_by = |name: &str, uid: &Value| json!({"metadata": {"name": name, "ownerReferences": [{"apiVersion": "v1", "kind": "PodTemplate", "name": "owner", "uid": uid}]}});
    admin
        .ok(
            &format!("POST {DEFAULT}/configmaps"),
            owned_by("dependent", &owner["metadata"]["uid"]),
        )
        .await;
    let secret = json!({"metadata": {"name": "password", "annotations": {"copy": "aHVudGVyMiEh"}}, "data": {"k": "aHVudGVyMiEh"}});
    admin.ok(&format!("POST {DEFAULT}/secrets"), secret).await;
    let core = [
        "namespaces",
        "nodes",
        "pods",
        "configmaps",
        "secrets",
        "services",
        "serviceaccounts",
    ];
    let groups = [
        "apps",
        "example.com",
        "apiextensions.k8s.io",
        "apiregistration.k8s.io",
        "admissionregistration.k8s.io",
    ];
    let rules = json!([{"apiGroups": [""], "resources": core, "verbs": ["list"]}, {"apiGroups": groups, "resources": ["*"], "verbs": ["list"]}]);
    admin
        .ok(
            "POST /apis/rbac.authorization.k8s.io/v1/clusterroles",
            json!({"metadata": {"name": "reader"}, "rules": rules}),
        )
        .await;
    kubectl
        .run("create clusterrolebinding reader --clusterrole=reader --user=nobody")
        .await;
    let pods = kubectl.run(PODS).await;
    add_callers(admin, port).await;
    limit(&site);

    let said = run(folder, "snapshot import twin --kubeconfig=limited")
        .await
        .unwrap();
    let line = |start: &str| {
        said.lines()
            .find(|line| line.starts_with(start))
            .unwrap_or_else(|| panic!("{said}"))
    };
    assert!(
        line("not read (forbidden)").contains("podtemplates")
            && line("left out (they would").contains("/guard")
    );
    run(
        folder,
        "snapshot import whole --kubeconfig=kubeconfig --secret-values",
    )
    .await
    .unwrap();
    let holds_value = |file: &str| {
        String::from_utf8_lossy(&std::fs::read(folder.join(file)).unwrap()).contains("aHVudGVyMiEh")
    };
    assert!(holds_value("whole") && !holds_value("twin"));
    assert!(
        run(folder, "snapshot restore twin --kubeconfig=kubeconfig")
            .await
            .unwrap_err()
            .contains("not skiff's")
    );
    drop(controllers);
    source.process.kill().await.unwrap();
    listener.set_nonblocking(true).unwrap();
    while listener.accept().is_ok() {}

    let (_up, kubeconfig) = up(folder, &["--snapshot=twin"]).await;
    let kubectl = Kubectl(kubeconfig.clone().into());
    let twin = client_of(&kubeconfig).await;
    // Once this is collected, the other would have been.
    twin.ok(
        &format!("POST {DEFAULT}/configmaps"),
        owned_by("doomed", &json!("gone")),
    )
    .await;
    kubectl
        .until("get configmap doomed --ignore-not-found", "")
        .await;
    assert!(
        kubectl
            .run("get configmap dependent -o jsonpath={.metadata.annotations}")
            .await
            .contains("missing-owners")
    );
    assert_eq!(
        twin.get(&format!("{DEFAULT}/secrets/password")).await["data"],
        json!({"k": ""})
    );
    assert_eq!(
        twin.get("/apis/example.com/v1beta1/namespaces/default/hats/top")
            .await["a"],
        "a"
    );
    assert_eq!(kubectl.run(PODS).await, pods);

    for file in ["twin", "whole"] {
        run(
            folder,
            &format!("snapshot restore {file} --kubeconfig={kubeconfig}"),
        )
        .await
        .unwrap();
        kubectl
            .until(
                "get leases -n kube-node-lease -o jsonpath={..holderIdentity}",
                "node-1 worker-a",
            )
            .await;
        let nodes = r#"get nodes -o jsonpath={..kubeletVersion},{..conditions[?(@.type=="Ready")].status},{..allocatable.cpu}"#;
        assert_eq!(kubectl.run(nodes).await, "v1.33.1 v1.33.1,True True,4 4");
        assert!(!kubectl.run("logs deployment/web").await.is_empty());
        assert_eq!(kubectl.run(PODS).await, pods);
        kubectl.run("drain worker-a --ignore-daemonsets").await;
        kubectl
            .until(
                "get pods -l app=web -o jsonpath={..nodeName}",
                &["node-1"; 4].join(" "),
            )
            .await;
        kubectl.run("rollout status deployment/web").await;
    }
    assert!(
        kubectl
            .try_run("get --raw /api/v1/nodes/worker-a/proxy/healthz")
            .await
            .unwrap_err()
            .contains("simulated")
    );
    assert!(
        kubectl
            .try_run("get --raw /apis/far.example.com/v1")
            .await
            .is_err()
    );
    assert!(
        listener.accept().is_err(),
        "the twin has dialled an address of the source"
    );
}

#[tokio::test]
async fn a_user_of_one_namespace_gets_stand_ins_for_the_rest() {
    let site = Site::new(Store::Embedded).await;
    let source = site
        .apiserver(&["--disable-admission-plugins=ServiceAccount"])
        .await;
    let folder = site.folder.path();
    let kubectl = Kubectl(site.kubeconfig(&source));
    limit(&site);
    assert!(
        run(folder, "snapshot import twin --kubeconfig=limited")
            .await
            .unwrap_err()
            .contains("can list nothing")
    );
    let spec = json!({"nodeName": "far", "containers": [{"name": "nginx", "image": "nginx"}]});
    source
        .admin
        .ok(
            &format!("POST {DEFAULT}/pods"),
            json!({"metadata": {"name": "web"}, "spec": spec}),
        )
        .await;
    kubectl
        .run("create role reader --verb=list --resource=pods")
        .await;
    kubectl
        .run("create rolebinding reader --role=reader --user=nobody")
        .await;
    let said = run(folder, "snapshot import twin --kubeconfig=limited")
        .await
        .unwrap();
    assert!(
        said.contains("not read (forbidden, except in default): pods")
            && said.contains("namespaces/default, nodes/far"),
        "{said}"
    );

    // This time the components run apart.
    run(folder, "snapshot restore twin --kubeconfig=kubeconfig")
        .await
        .unwrap();
    let _kubelet = skiff(
        folder,
        &["kubelet", "--kubeconfig=kubeconfig", "--imported-nodes"],
    )
    .spawn()
    .unwrap();
    kubectl
        .until("get pod web -o jsonpath={.status.phase}", "Running")
        .await;
    assert_eq!(kubectl.run("get nodes -o name").await, "node/far");
}
