//! `--encryption-provider-config`: against kube-apiserver, through a rotation, and with mistakes in the file.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::client::version;
use crate::programs::{Site, Store, skiff};

pub(crate) const FLAG: &str = "--encryption-provider-config=keys.yaml";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";

/// A provider with one key, whose secret follows from its name.
pub(crate) fn key(provider: &str, name: &str, length: usize) -> Value {
    json!({provider: {"keys": [{"name": name, "secret": BASE64_STANDARD.encode(&name.repeat(length)[..length])}]}})
}

pub(crate) fn configure(site: &Site, resources: Value) {
    let file = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources});
    std::fs::write(site.folder.path().join("keys.yaml"), file.to_string()).unwrap();
}

async fn refusal(site: &Site, flags: &[&str]) -> String {
    let fixed = [
        "apiserver",
        "--bind-address=127.0.0.1",
        "--secure-port=0",
        "--cert-dir=.",
        &site.store_flag,
    ];
    let output = skiff(site.folder.path(), &fixed).args(flags).output();
    let output = tokio::time::timeout(crate::programs::PATIENCE, output)
        .await
        .unwrap()
        .unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn each_server_reads_what_the_other_encrypted() {
    let site = Site::new(Store::Etcd).await;
    let rule =
        |resource: &str, provider: Value| json!({"resources": [resource], "providers": [provider]});
    configure(
        &site,
        json!([
            rule("secrets", key("aesgcm", "a", 32)),
            rule("configmaps", key("aescbc", "b", 24)),
            rule("serviceaccounts", json!({"identity": {}})),
            rule("*.example.com", key("aescbc", "c", 16)),
            rule("*.", key("aescbc", "d", 32)),
            rule("*.*", key("aesgcm", "e", 16)),
        ]),
    );
    let flags = [
        FLAG,
        "--etcd-prefix=/own",
        "--service-cluster-ip-range=127.96.0.0/16",
    ];
    let kubernetes = site.kube_apiserver(&flags.join(" ")).await;
    let definition = json!({"metadata": {"name": "hats.example.com"}, "spec": {
        "group": "example.com", "scope": "Namespaced", "names": {"plural": "hats", "kind": "Hat"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
    }});
    kubernetes
        .admin
        .ok(
            "POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            definition,
        )
        .await;
    let ours = site.apiserver(&flags).await;
    for server in [&ours, &kubernetes] {
        let list = async || {
            server
                .admin
                .call("GET /apis/example.com/v1/hats", Value::Null)
                .await
        };
        crate::programs::eventually(async || {
            Some(list().await.1)
                .filter(|it| it["items"].is_array())
                .ok_or("hats".into())
        })
        .await;
    }
    let service = json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}});
    let mut etcd = site.etcd().await;
    for (root, plural, collection, object, prefix) in [
        (
            "api/v1",
            "secrets",
            "secrets",
            json!({"stringData": {"a": "b"}}),
            "k8s:enc:aesgcm:v1:a:",
        ),
        (
            "api/v1",
            "configmaps",
            "configmaps",
            json!({"data": {"a": "b"}}),
            "k8s:enc:aescbc:v1:b:",
        ),
        (
            "api/v1",
            "serviceaccounts",
            "serviceaccounts",
            json!({}),
            "",
        ),
        (
            "apis/example.com/v1",
            "hats",
            "example.com/hats",
            json!({"apiVersion": "example.com/v1", "kind": "Hat"}),
            "k8s:enc:aescbc:v1:c:",
        ),
        (
            "api/v1",
            "services",
            "services/specs",
            service,
            "k8s:enc:aescbc:v1:d:",
        ),
        (
            "apis/coordination.k8s.io/v1",
            "leases",
            "leases",
            json!({}),
            "k8s:enc:aesgcm:v1:e:",
        ),
    ] {
        // Each Service also takes the bitmap of node ports from the other server.
        for (name, writer, reader) in [
            ("a", &kubernetes, &ours),
            ("b", &ours, &kubernetes),
            ("c", &kubernetes, &ours),
        ] {
            let url = format!("/{root}/namespaces/default/{plural}");
            let mut object = object.clone();
            object["metadata"] = json!({"name": name});
            let written = writer.admin.ok(&format!("POST {url}"), object).await;
            assert_eq!(reader.admin.get(&format!("{url}/{name}")).await, written);
            let stored = etcd
                .get(format!("/own/{collection}/default/{name}"), None)
                .await
                .unwrap();
            let stored = String::from_utf8_lossy(stored.kvs()[0].value());
            assert!(
                stored.starts_with(prefix) && stored.contains("default") == prefix.is_empty(),
                "{plural}: {stored}"
            );
        }
    }

    let moved = etcd.get("/own/secrets/default/a", None).await.unwrap();
    etcd.put("/own/secrets/default/moved", moved.kvs()[0].value(), None)
        .await
        .unwrap();
    let (code, answer) = ours
        .admin
        .call(&format!("GET {SECRETS}/moved"), Value::Null)
        .await;
    assert!(
        code == 500 && answer.to_string().contains("does not decrypt"),
        "{answer}"
    );
    assert!(
        refusal(&site, &flags[1..])
            .await
            .contains("no stored namespace can be read")
    );
}

#[tokio::test]
async fn keys_rotate_on_both_stores() {
    for store in [Store::Embedded, Store::Etcd] {
        let site = Site::new(store).await;
        let start = async |providers: &[&Value]| {
            configure(
                &site,
                json!([{"resources": ["secrets"], "providers": providers}]),
            );
            site.apiserver(&[FLAG]).await
        };
        let plain = json!({"identity": {}});
        let old = key("aescbc", "old", 32);
        let new = key("aesgcm", "new", 32);
        let mut server = start(&[&plain]).await;
        server
            .admin
            .ok(
                &format!("POST {SECRETS}"),
                json!({"metadata": {"name": "kept"}, "data": {"k": "a2VwdA=="}}),
            )
            .await;
        for providers in [[&old, &plain], [&new, &old]] {
            server.process.kill().await.unwrap();
            server = start(&providers).await;
            let secret =
                json!({"metadata": {"generateName": "left-"}, "data": {"k": "aHVudGVyMiEh"}});
            server.admin.ok(&format!("POST {SECRETS}"), secret).await;
            let before = server.admin.get(&format!("{SECRETS}/kept")).await;
            let rewritten = server
                .admin
                .ok(&format!("PUT {SECRETS}/kept"), before.clone())
                .await;
            let again = server
                .admin
                .ok(&format!("PUT {SECRETS}/kept"), rewritten.clone())
                .await;
            assert!(
                version(&before) != version(&rewritten) && rewritten == again,
                "{store:?}"
            );
        }
        server.process.kill().await.unwrap();
        server = start(&[&new]).await;
        assert_eq!(
            server.admin.get(&format!("{SECRETS}/kept")).await["data"]["k"],
            "a2VwdA=="
        );
        let (code, answer) = server
            .admin
            .call(&format!("GET {SECRETS}"), Value::Null)
            .await;
        assert!(
            code == 500 && answer.to_string().contains("secrets/default/left-"),
            "one has the old key: {answer}"
        );

        let file = if matches!(store, Store::Etcd) {
            "etcd/member/snap/db"
        } else {
            "data/store.redb"
        };
        let holds = |text: &str| {
            std::fs::read(site.folder.path().join(file))
                .unwrap()
                .windows(text.len())
                .any(|it| it == text.as_bytes())
        };
        assert!(
            holds("k8s:enc:aescbc:v1:old:") && !holds("aHVudGVyMiEh"),
            "{store:?}"
        );
    }
}

#[tokio::test]
async fn a_mistake_in_the_file_stops_start_up_and_quotes_no_key() {
    let site = Site::new(Store::Embedded).await;
    let with = |provider: Value| json!([{"resources": ["secrets"], "providers": [provider]}]);
    let named = |names: &[&str]| json!({"resources": names, "providers": [{"identity": {}}]});
    for (resources, phrase) in [
        (
            with(key("secretbox", "a", 32)),
            "providers[0].secretbox is not supported",
        ),
        (
            with(json!({"kms": {"apiVersion": "v2", "name": "a"}})),
            "providers[0].kms is not supported",
        ),
        (with(key("aesgmc", "a", 32)), "no fields but aesgcm"),
        (with(key("aesgcm", "a", 31)), "has 31 bytes"),
        (
            with(json!({"aescbc": {"keys": [{"name": "a", "secret": "YWFh!"}]}})),
            "is not base64",
        ),
        (with(json!({"aescbc": {"keys": []}})), "at least one"),
        (json!([named(&["*"])]), "'*.*'"),
        (json!([named(&["secrets", "*."])]), "overlaps"),
        (json!([named(&["*.*"]), named(&["secrets"])]), "masked"),
    ] {
        configure(&site, resources);
        let message = refusal(&site, &[FLAG]).await;
        assert!(
            message.contains(phrase) && message.lines().count() == 1 && !message.contains("YWFh"),
            "{message}"
        );
    }
    assert!(!site.folder.path().join("data").exists());
}
