//! skiff and kube-apiserver on one etcd, and values in it that cannot be read.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skiff_schema::{Findings, yaml};

use crate::client::{Client, names};
use crate::programs::{Site, Store, eventually};

/// The samples include quotas, policies and webhooks, which must not act on the others.
const FLAGS: [&str; 4] = [
    "--emulated-version=1.34",
    "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ValidatingAdmissionPolicy,ResourceQuota,PodSecurity,ServiceAccount",
    "--service-cluster-ip-range=127.96.0.0/16",
    "--allow-privileged",
];

struct Listed {
    /// Such as `/apis/apps/v1`.
    root: String,
    entry: Value,
}

impl Listed {
    fn url(&self, namespace: &Value) -> String {
        let scope = namespace
            .as_str()
            .filter(|_| self.entry["namespaced"] == true)
            .map(|it| format!("/namespaces/{it}"));
        format!(
            "{}{}/{}",
            self.root,
            scope.unwrap_or_default(),
            self.entry["name"].as_str().unwrap()
        )
    }
}

/// Every version of every resource that is stored.
async fn resources(client: &Client) -> Vec<Listed> {
    let groups = client.get("/apis").await;
    let versions = groups["groups"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|group| group["versions"].as_array().unwrap());
    let roots =
        versions.map(|version| format!("/apis/{}", version["groupVersion"].as_str().unwrap()));
    let mut found = Vec::new();
    // The samples' APIServices have no server behind them.
    for root in roots
        .chain(["/api/v1".into()])
        .filter(|root| !root.contains(".example.com"))
    {
        let entries = client.get(&root).await["resources"]
            .as_array()
            .unwrap()
            .clone();
        let stored = entries
            .into_iter()
            .filter(|entry| entry["verbs"].as_array().unwrap().contains(&json!("watch")));
        found.extend(stored.map(|entry| Listed {
            root: root.clone(),
            entry,
        }));
    }
    found
}

/// The objects of the differential test, each in a namespace of its own, and those of the kinds that it leaves out.
async fn create_samples(client: &Client) {
    let resources = resources(client).await;
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../dev/xtask/parity");
    let mut files: Vec<_> = std::fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    files.sort();
    let texts: Vec<_> = files
        .iter()
        .map(|file| std::fs::read_to_string(file).unwrap())
        .collect();
    for (number, document) in texts
        .iter()
        .flat_map(|text| text.split("\n---"))
        // Those need a gate, a newer release or an API version that is off by default.
        .filter(|document| !document.contains("# only: "))
        .enumerate()
    {
        let object = json!(yaml::parse(document.as_bytes(), &mut Findings::default()).unwrap());
        let Some(api_version) = object["apiVersion"].as_str() else {
            continue;
        };
        let is_it = |it: &&Listed| {
            it.entry["kind"] == object["kind"] && it.root.splitn(3, '/').last() == Some(api_version)
        };
        let namespace = object["metadata"]
            .get("namespace")
            .cloned()
            .unwrap_or(json!(format!("sample-{number}")));
        client
            .call(
                "POST /api/v1/namespaces",
                json!({"metadata": {"name": namespace}}),
            )
            .await;
        client
            .ok(
                &format!(
                    "POST {}",
                    resources.iter().find(is_it).unwrap().url(&namespace)
                ),
                object.clone(),
            )
            .await;
    }
    let containers = json!([{"name": "a", "image": "a"}]);
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": containers}});
    let set = json!({"metadata": {"name": "a"}, "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": template}});
    client
        .ok("POST /apis/apps/v1/namespaces/default/replicasets", set)
        .await;
    let revision = json!({"metadata": {"name": "a"}, "revision": 1, "data": template});
    client
        .ok(
            "POST /apis/apps/v1/namespaces/default/controllerrevisions",
            revision,
        )
        .await;
    let coat = json!({"apiVersion": "example.com/v1", "kind": "Coat", "metadata": {"name": "long"}, "size": 3});
    eventually(async || {
        match client
            .call(
                "POST /apis/example.com/v1/namespaces/default/coats",
                coat.clone(),
            )
            .await
        {
            (201, _) => Ok(()),
            (_, refusal) => Err(refusal.to_string()),
        }
    })
    .await;
}

/// By URL.
async fn objects(client: &Client, resources: &[Listed]) -> BTreeMap<String, Value> {
    let mut all = BTreeMap::new();
    for resource in resources {
        // Kubernetes answers 429 until its cache of a custom resource is filled.
        let list = eventually(async || {
            match client
                .call(&format!("GET {}", resource.url(&Value::Null)), Value::Null)
                .await
            {
                (200, list) => Ok(list),
                (_, refusal) => Err(refusal.to_string()),
            }
        });
        let list = list.await;
        assert!(
            !names(&list).is_empty(),
            "there is no sample of {}",
            resource.entry["name"]
        );
        for (name, item) in names(&list)
            .into_iter()
            .zip(list["items"].as_array().unwrap())
        {
            all.insert(
                format!("{}/{name}", resource.url(&item["metadata"]["namespace"])),
                item.clone(),
            );
        }
    }
    all
}

/// Both servers write now and then, so a difference counts only if it lasts.
async fn agreed_objects(
    ours: &Client,
    theirs: &Client,
    resources: &[Listed],
) -> BTreeMap<String, Value> {
    eventually(async || {
        let (ours, theirs) = tokio::join!(objects(ours, resources), objects(theirs, resources));
        let differing = ours
            .keys()
            .chain(theirs.keys())
            .filter(|url| ours.get(*url) != theirs.get(*url));
        let show = |url: &String| {
            format!(
                "{url}\nskiff: {}\nKubernetes: {}\n",
                json!(ours.get(url)),
                json!(theirs.get(url))
            )
        };
        let differences: std::collections::BTreeSet<_> = differing.map(show).collect();
        if differences.is_empty() {
            Ok(ours)
        } else {
            Err(differences.into_iter().collect())
        }
    })
    .await
}

#[tokio::test]
async fn each_server_serves_what_the_other_stored() {
    let site = Site::new(Store::Etcd).await;
    let mut first = site.apiserver(&FLAGS).await;
    create_samples(&first.admin).await;
    let resources = resources(&first.admin).await;
    let kubernetes = site.kube_apiserver(&FLAGS.join(" ")).await;
    let written_by_skiff = agreed_objects(&first.admin, &kubernetes.admin, &resources).await;
    first.process.kill().await.unwrap();

    let touch = json!({"metadata": {"annotations": {"example.com/rewritten": "yes"}}});
    for url in written_by_skiff.keys() {
        kubernetes
            .admin
            .ok(&format!("PATCH {url}"), touch.clone())
            .await;
    }
    let stored = site
        .etcd()
        .await
        .get(
            "/registry/resourceclaims/",
            Some(etcd_client::GetOptions::new().with_prefix()),
        )
        .await;
    let stored = String::from_utf8_lossy(stored.unwrap().kvs()[0].value()).into_owned();
    assert!(
        stored.starts_with("k8s\0") && stored.contains("resource.k8s.io/v1beta2"),
        "{stored}"
    );
    let second = site.apiserver(&FLAGS).await;
    agreed_objects(&second.admin, &kubernetes.admin, &resources).await;

    // What one has allocated, the other refuses.
    let create = "POST /api/v1/namespaces/default/services";
    for (name, one, other) in [("a", &second, &kubernetes), ("b", &kubernetes, &second)] {
        let spec = json!({"type": "NodePort", "ports": [{"port": 80}]});
        let taken = one
            .admin
            .ok(create, json!({"metadata": {"name": name}, "spec": spec}))
            .await["spec"]
            .take();
        let same_address = json!({"clusterIP": taken["clusterIP"], "ports": [{"port": 80}]});
        for spec in [
            same_address,
            json!({"type": "NodePort", "ports": taken["ports"]}),
        ] {
            let (code, answer) = other
                .admin
                .call(create, json!({"metadata": {"name": "again"}, "spec": spec}))
                .await;
            assert!(
                code == 422 && answer.to_string().contains("already allocated"),
                "{name}: {answer}"
            );
        }
    }

    // An Event goes with its etcd lease.
    let events = "/api/v1/namespaces/default/events";
    let event = json!({"metadata": {"name": "brief"}, "involvedObject": {"namespace": "default"}});
    kubernetes.admin.ok(&format!("POST {events}"), event).await;
    let mut watch = second
        .admin
        .watch(&format!(
            "{events}?watch=1&fieldSelector=metadata.name=brief"
        ))
        .await;
    assert_eq!(watch.next().await["type"], "ADDED");
    let mut etcd = site.etcd().await;
    let lease = etcd
        .get("/registry/events/default/brief", None)
        .await
        .unwrap()
        .kvs()[0]
        .lease();
    etcd.lease_revoke(lease).await.unwrap();
    assert_eq!(watch.next().await["type"], "DELETED");
}

#[tokio::test]
async fn an_unreadable_value_is_named_and_never_quoted() {
    let site = Site::new(Store::Etcd).await;
    let url = "/api/v1/namespaces/default/secrets";
    let cases: [(&str, &[u8], &str); 4] = [
        ("cut", b"k8s\0\x0a\xffhunter2", "neither JSON nor"),
        (
            "mistyped",
            br#"{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"},"data":"hunter2"}"#,
            "neither JSON nor",
        ),
        (
            "sealed",
            b"k8s:enc:kms:v2:vault:hunter2",
            "encrypted with the kms key",
        ),
        ("text", b"hunter2", "neither JSON nor"),
    ];
    let mut etcd = site.etcd().await;
    // One is there at the start, and the others arrive later.
    etcd.put("/registry/secrets/default/cut", cases[0].1, None)
        .await
        .unwrap();
    let client = &site.apiserver(&[]).await;
    let client = &client.admin;
    client
        .ok(
            &format!("POST {url}"),
            json!({"metadata": {"name": "good"}}),
        )
        .await;
    for (name, value, cause) in cases {
        if name != "cut" {
            etcd.put(format!("/registry/secrets/default/{name}"), value, None)
                .await
                .unwrap();
        }
        let object = json!({"metadata": {"name": name}});
        for (request, body) in [
            (format!("GET {url}/{name}"), Value::Null),
            (format!("PUT {url}/{name}"), object),
            (format!("DELETE {url}/{name}"), Value::Null),
        ] {
            let (code, answer) = client.call(&request, body).await;
            let says = |phrase: &str| answer["message"].as_str().unwrap().contains(phrase);
            assert!(
                code == 500 && says(&format!("secrets/default/{name}")) && says(cause),
                "{request}: {answer}"
            );
            assert!(!says("hunter2"), "{answer}");
        }
    }
    etcd.delete("/registry/secrets/default/cut", None)
        .await
        .unwrap();
    client
        .ok(&format!("POST {url}"), json!({"metadata": {"name": "cut"}}))
        .await;
}
