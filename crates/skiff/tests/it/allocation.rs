//! Cluster IPs and node ports.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::client::names;
use crate::programs::{Site, Store};

const SERVICES: &str = "/api/v1/namespaces/default/services";
const ADDRESSES: &str = "/apis/networking.k8s.io/v1/ipaddresses";
/// Room for 13 Services beside the cluster's own.
const SMALL_RANGES: [&str; 2] = [
    "--service-cluster-ip-range=127.96.0.0/28",
    "--service-node-port-range=30000-30012",
];

fn service(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"type": "NodePort", "ports": [{"port": 80}]}})
}

#[tokio::test]
async fn two_apiservers_fill_a_range_without_a_double_or_a_leak() {
    let site = Site::new(Store::Etcd).await;
    let servers = [
        site.apiserver(&SMALL_RANGES).await,
        site.apiserver(&SMALL_RANGES).await,
    ];
    let create = async |n: usize, body| {
        servers[n % 2]
            .admin
            .call(&format!("POST {SERVICES}"), body)
            .await
    };
    for _ in 0..2 {
        // Of two creates of one name, the loser must give back what it took.
        let rivals = futures::future::join_all((0..2).map(|n| create(n, service("s-0")))).await;
        assert_eq!(
            rivals.iter().map(|rival| rival.0).collect::<HashSet<_>>(),
            [201, 409].into()
        );
        for (code, answer) in
            futures::future::join_all((1..13).map(|n| create(n, service(&format!("s-{n}"))))).await
        {
            assert_eq!(code, 201, "{answer}");
        }
        let list = servers[0]
            .admin
            .get(&format!("{SERVICES}?labelSelector=!provider"))
            .await;
        for pointer in ["/spec/clusterIP", "/spec/ports/0/nodePort"] {
            assert_eq!(
                list["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|item| item.pointer(pointer).unwrap())
                    .collect::<HashSet<_>>()
                    .len(),
                13
            );
        }
        assert!(
            create(0, service("extra")).await.1["message"]
                .as_str()
                .unwrap()
                .contains("full")
        );
        servers[1]
            .admin
            .ok(
                &format!("DELETE {SERVICES}?labelSelector=!provider"),
                Value::Null,
            )
            .await;
        assert_eq!(
            names(&servers[0].admin.get(ADDRESSES).await),
            ["127.96.0.1"]
        );
    }
}

#[tokio::test]
async fn what_a_crash_leaves_behind_is_repaired() {
    let site = Site::new(Store::Embedded).await;
    let mut crashed = site.apiserver(&SMALL_RANGES).await;
    let mut kept = service("kept");
    kept["spec"]["clusterIP"] = "127.96.0.5".into();
    crashed.admin.ok(&format!("POST {SERVICES}"), kept).await;
    // A Service without its claim, and a claim without its Service.
    let mut claim = crashed.admin.get(&format!("{ADDRESSES}/127.96.0.5")).await;
    crashed
        .admin
        .ok(&format!("DELETE {ADDRESSES}/127.96.0.5"), Value::Null)
        .await;
    claim["metadata"] = json!({"name": "127.96.0.6", "labels": claim["metadata"]["labels"]});
    crashed.admin.ok(&format!("POST {ADDRESSES}"), claim).await;
    crashed.process.kill().await.unwrap();

    assert_eq!(
        names(
            &site
                .apiserver(&SMALL_RANGES)
                .await
                .admin
                .get(ADDRESSES)
                .await
        ),
        ["127.96.0.1", "127.96.0.5"]
    );
}

#[tokio::test]
async fn the_repair_frees_nothing_while_a_service_cannot_be_read() {
    // On the embedded store both rounds of the repair run at start. Without its key, the Service cannot be read.
    let site = Site::new(Store::Embedded).await;
    let provider =
        json!({"aescbc": {"keys": [{"name": "a", "secret": "YWFhYWFhYWFhYWFhYWFhYQ=="}]}});
    let keys = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["services"], "providers": [provider, {"identity": {}}]}]});
    std::fs::write(site.folder.path().join("keys"), keys.to_string()).unwrap();
    site.apiserver(&SMALL_RANGES)
        .await
        .process
        .kill()
        .await
        .unwrap();

    let with_key = [
        SMALL_RANGES[0],
        SMALL_RANGES[1],
        "--encryption-provider-config=keys",
    ];
    let mut first = site.apiserver(&with_key).await;
    let held = first
        .admin
        .ok(&format!("POST {SERVICES}"), service("sealed"))
        .await["spec"]
        .take();
    first.process.kill().await.unwrap();

    let without_key = site.apiserver(&SMALL_RANGES).await;
    let admin = &without_key.admin;
    assert_eq!(
        admin
            .call(&format!("GET {SERVICES}/sealed"), Value::Null)
            .await
            .0,
        500
    );
    for (number, wish) in [
        json!({"clusterIP": held["clusterIP"]}),
        json!({"ports": held["ports"]}),
    ]
    .iter()
    .enumerate()
    {
        let mut rival = service(&format!("rival-{number}"));
        rival["spec"]
            .as_object_mut()
            .unwrap()
            .extend(wish.as_object().unwrap().clone());
        let (code, refusal) = admin.call(&format!("POST {SERVICES}"), rival).await;
        assert!(
            code == 422
                && refusal["message"]
                    .as_str()
                    .unwrap()
                    .contains("already allocated"),
            "{refusal}"
        );
    }
}
