//! `skiff snapshot save` and `restore`: on a live cluster, between stores, and when things go wrong.

mod other_processes;
mod refusals;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::client::{Client, JSON, names, version};
use crate::encryption::{self, configure, key};
use crate::programs::{Kubectl, PATIENCE, Site, Store, eventually, skiff, up};

/// A namespace `kept`, and in it a ConfigMap and a Secret that is encrypted with `key("aesgcm", "a", 32)`.
const FORMAT_1: &[u8] = include_bytes!("../data/format-1.snapshot");
const ROUTE: &str = "/snapshot.skiff/v1";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// Runs `skiff` to its end, and returns all that it printed.
pub(crate) async fn run(folder: &Path, arguments: &str) -> Result<String, String> {
    let arguments: Vec<_> = arguments.split(' ').collect();
    let output = skiff(folder, &arguments).env_remove("KUBECONFIG").output();
    let output = tokio::time::timeout(PATIENCE, output)
        .await
        .unwrap()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() {
        Ok(text)
    } else {
        Err(text)
    }
}

pub(crate) async fn client_of(kubeconfig: &str) -> Client {
    let kubeconfig = kube::config::Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default())
        .await
        .unwrap();
    config.proxy_url = None;
    Client(config.try_into().unwrap())
}

/// Hats with one field.
pub(crate) fn hats(field: &str) -> Value {
    let schema =
        json!({"openAPIV3Schema": {"type": "object", "properties": {field: {"type": "string"}}}});
    json!({"metadata": {"name": "hats.example.com"}, "spec": {
        "group": "example.com", "scope": "Namespaced", "names": {"plural": "hats", "kind": "Hat"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }})
}

pub(crate) async fn create_hat(client: &Client, name: &str) -> Value {
    let hat = json!({"apiVersion": "example.com/v1", "kind": "Hat", "metadata": {"name": name}, "a": "a", "b": "b", "c": "c"});
    eventually(async || {
        match client
            .call(
                "POST /apis/example.com/v1/namespaces/default/hats",
                hat.clone(),
            )
            .await
        {
            (201, created) => Ok(created),
            (_, refusal) => Err(refusal.to_string()),
        }
    })
    .await
}

fn number(object: &Value) -> u64 {
    version(object).parse().unwrap()
}

#[tokio::test]
async fn a_live_restore_resets_the_cluster_and_everything_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let (_up, kubeconfig) = up(folder.path(), &[]).await;
    let kubectl = Kubectl(kubeconfig.clone().into());
    let client = client_of(&kubeconfig).await;
    let snapshot = async |arguments: &str| {
        run(
            folder.path(),
            &format!("snapshot {arguments} --kubeconfig={kubeconfig}"),
        )
        .await
        .unwrap()
    };
    let pods = "get pods -o jsonpath={.items[*].metadata.uid}{.items[*].status.podIP}{.items[*].status.containerStatuses}";
    let service = async |name: &str, port: u16| {
        let service = json!({"metadata": {"name": name}, "spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]}});
        client
            .call("POST /api/v1/namespaces/default/services", service)
            .await
            .0
    };
    kubectl
        .run("create deployment web --image=nginx --replicas=2")
        .await;
    kubectl
        .run("create rolebinding early --clusterrole=edit --user=early")
        .await;
    assert_eq!(service("early", 30001).await, 201);
    client.ok(&format!("POST {DEFINITIONS}"), hats("a")).await;
    create_hat(&client, "early").await;
    kubectl.run("rollout status deployment/web").await;
    let pods_before = kubectl.run(pods).await;
    snapshot("save first").await;
    assert_eq!(
        folder
            .path()
            .join("first")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );

    kubectl
        .run("delete deployment/web service/early rolebinding/early")
        .await;
    kubectl.until(pods, "").await;
    kubectl
        .run("create rolebinding late --clusterrole=edit --user=late")
        .await;
    assert_eq!(service("late", 30002).await, 201);
    client
        .ok(&format!("PATCH {DEFINITIONS}/hats.example.com"), hats("b"))
        .await;
    snapshot("save second").await;
    let webhook = json!({"metadata": {"name": "late"}, "webhooks": [{
        "name": "late.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "absent", "name": "absent"}},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods", "services"]}],
    }]});
    let last = client
        .ok(
            "POST /apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
            webhook,
        )
        .await;
    let from_last = format!("{MAPS}?watch=1&resourceVersion={}", version(&last));
    let mut watch = client.watch(&from_last).await;

    snapshot("restore first").await;
    assert_eq!(watch.next().await["object"]["code"], 410);
    assert_eq!(
        client.watch(&from_last).await.next().await["object"]["code"],
        410
    );
    assert!(number(&client.get("/api/v1/namespaces/default").await) > number(&last));
    assert_eq!(kubectl.run("auth can-i get pods --as=early").await, "yes");
    assert!(
        kubectl
            .try_run("auth can-i get pods --as=late")
            .await
            .is_err()
    );
    assert_eq!(
        [service("other", 30001).await, service("late", 30002).await],
        [422, 201]
    );
    assert_eq!(create_hat(&client, "late").await["a"], "a");
    // By the time that new pods have come and gone, the old ones would have been collected or restarted.
    kubectl.run("create deployment other --image=nginx").await;
    kubectl.run("rollout status deployment/other").await;
    kubectl
        .run("delete deployment/other --cascade=foreground")
        .await;
    assert_eq!(kubectl.run(pods).await, pods_before);
    assert!(!kubectl.run("logs deployment/web").await.is_empty());

    // The same uid and generation as in the second snapshot, with another schema.
    client
        .ok(&format!("PATCH {DEFINITIONS}/hats.example.com"), hats("c"))
        .await;
    assert_eq!(create_hat(&client, "third").await["c"], "c");
    // Its deletion is under way, and must not go on afterwards.
    let hold = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    client
        .ok(
            "PATCH /apis/example.com/v1/namespaces/default/hats/third",
            hold,
        )
        .await;
    client
        .ok(
            &format!("DELETE {DEFINITIONS}/hats.example.com"),
            Value::Null,
        )
        .await;
    kubectl
        .run("wait crd/hats.example.com --for=condition=Terminating --timeout=90s")
        .await;
    snapshot("restore second").await;
    assert_eq!(create_hat(&client, "third").await["b"], "b");

    let again = "up --port=0 --data-dir=other --snapshot=first";
    let (mut other, kubeconfig) =
        up(folder.path(), &again.split(' ').skip(2).collect::<Vec<_>>()).await;
    assert_eq!(Kubectl(kubeconfig.into()).run(pods).await, pods_before);
    other.kill().await.unwrap();
    assert!(
        run(folder.path(), again)
            .await
            .unwrap_err()
            .contains("holds a cluster already")
    );
    assert_eq!(
        names(&client.get("/apis/example.com/v1/hats").await),
        ["early", "third"]
    );
    assert!(
        !client
            .get(DEFINITIONS)
            .await
            .to_string()
            .contains("Terminating")
    );
}

#[tokio::test]
async fn snapshots_move_between_stores_and_stay_encrypted() {
    let file = Site::new(Store::Embedded).await;
    let etcd = Site::new(Store::Etcd).await;
    for site in [&file, &etcd] {
        configure(
            site,
            json!([{"resources": ["secrets"], "providers": [key("aesgcm", "a", 32)]}]),
        );
    }
    let folder = file.folder.path();
    let flag = encryption::FLAG;
    let mut server = file.apiserver(&[flag]).await;
    let secrets = "/api/v1/namespaces/default/secrets";
    server
        .admin
        .ok(
            &format!("POST {secrets}"),
            json!({"metadata": {"name": "a"}, "data": {"k": "aHVudGVyMiEh"}}),
        )
        .await;
    // Together they pass the limit on a request's body.
    for name in ["a", "b", "c", "d"] {
        server
            .admin
            .ok(
                &format!("POST {MAPS}"),
                json!({"metadata": {"name": name}, "data": {"k": name.repeat(900_000)}}),
            )
            .await;
    }
    let state = async |client: &Client| {
        let mut lists = [
            client.get(secrets).await["items"].take(),
            client.get(MAPS).await["items"].take(),
        ];
        lists
            .iter_mut()
            .flat_map(|list| list.as_array_mut().unwrap())
            .for_each(|it| it["metadata"]["resourceVersion"] = json!(0));
        lists
    };
    let wanted = state(&server.admin).await;
    assert!(
        run(folder, "snapshot save one --data-dir=data")
            .await
            .unwrap_err()
            .contains("in use")
    );
    server.process.kill().await.unwrap();
    assert!(
        run(folder, "snapshot save one --data-dir=data")
            .await
            .unwrap_err()
            .contains("secrets/default/a")
    );
    run(
        folder,
        "snapshot save partial --data-dir=data --skip-unreadable",
    )
    .await
    .unwrap();
    run(folder, &format!("snapshot save one --data-dir=data {flag}"))
        .await
        .unwrap();
    let saved = String::from_utf8_lossy(&std::fs::read(folder.join("one")).unwrap()).into_owned();
    assert!(saved.contains("k8s:enc:aesgcm:v1:a:") && !saved.contains("aHVudGVyMiEh"));

    let into_etcd = format!(
        "snapshot restore one {} --etcd-prefix=/own",
        etcd.store_flag
    );
    assert!(
        run(folder, &into_etcd)
            .await
            .unwrap_err()
            .contains("encrypted with the aesgcm key")
    );
    // What a restore leaves if it is killed.
    etcd.etcd()
        .await
        .put("/own/skiff-unfinished-restore", "", None)
        .await
        .unwrap();
    let serve = format!(
        "apiserver --bind-address=127.0.0.1 --secure-port=0 --cert-dir=. {} --etcd-prefix=/own",
        etcd.store_flag
    );
    assert!(
        run(folder, &serve)
            .await
            .unwrap_err()
            .contains("has not finished")
    );
    run(folder, &format!("{into_etcd} {flag}")).await.unwrap();
    assert!(
        run(folder, &format!("{into_etcd} {flag}"))
            .await
            .unwrap_err()
            .contains("has keys under this prefix")
    );
    let on_etcd = etcd.apiserver(&[flag, "--etcd-prefix=/own"]).await;
    assert!(state(&on_etcd.admin).await == wanted);

    let live = format!("--kubeconfig={}", etcd.kubeconfig(&on_etcd).display());
    run(folder, &format!("snapshot save two {live}"))
        .await
        .unwrap();
    assert!(
        run(folder, &format!("snapshot restore two {live}"))
            .await
            .unwrap_err()
            .contains("has keys under")
    );
    run(folder, "snapshot restore partial --data-dir=data")
        .await
        .unwrap();
    let server = file.apiserver(&[flag]).await;
    assert!(names(&server.admin.get(secrets).await).is_empty());
    run(
        folder,
        &format!(
            "snapshot restore two --kubeconfig={}",
            file.kubeconfig(&server).display()
        ),
    )
    .await
    .unwrap();
    assert!(state(&server.admin).await == wanted);
}
