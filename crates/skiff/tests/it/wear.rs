//! What churn, stalled clients and damaged data do to the apiserver.

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::client::{Client, JSON, names, version};
use crate::custom::{define, hat, v1};
use crate::limits::begin;
use crate::programs::{PATIENCE, Site, Store, eventually, skiff};

const DEFINITION: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/hats.example.com";
const HATS: &str = "/apis/example.com/v1/namespaces/default/hats";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";

async fn metrics(client: &Client) -> String {
    String::from_utf8(
        client
            .raw("GET /metrics", JSON, "*/*", Vec::new())
            .await
            .into_body(),
    )
    .unwrap()
}

async fn history_bytes(client: &Client) -> usize {
    let metrics = metrics(client).await;
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("skiff_history_used_bytes "))
        .unwrap()
        .parse()
        .unwrap()
}

#[tokio::test]
async fn a_deleted_definition_takes_its_history_and_its_metric_series_with_it() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    define(admin, json!({"versions": [v1()]})).await;

    let mut object = hat("a", json!({}));
    object["metadata"]["annotations"] = json!({"padding": "x".repeat(100_000)});
    let created = admin.ok(&format!("POST {HATS}"), object).await;
    let mut watch = admin
        .watch(&format!(
            "{HATS}?watch=1&resourceVersion={}",
            version(&created)
        ))
        .await;
    for size in 0..20 {
        admin
            .ok(&format!("PATCH {HATS}/a"), json!({"spec": {"size": size}}))
            .await;
        assert_eq!(watch.next().await["type"], "MODIFIED");
    }
    assert!(history_bytes(admin).await > 2_000_000);
    assert!(metrics(admin).await.contains(r#"group="example.com""#));

    admin.ok(&format!("DELETE {DEFINITION}"), Value::Null).await;
    assert_eq!(watch.next().await["type"], "DELETED");
    watch.end().await;
    eventually(async || {
        let bytes = history_bytes(admin).await;
        (bytes < 100_000)
            .then_some(())
            .ok_or(format!("{bytes} bytes of history"))
    })
    .await;
    let left = metrics(admin).await;
    assert!(
        !left.contains("example.com") && left.contains(r#"group="apiextensions.k8s.io""#),
        "{left}"
    );

    define(admin, json!({"versions": [v1()]})).await;
    let mut resumed = admin
        .watch(&format!(
            "{HATS}?watch=1&resourceVersion={}",
            version(&created)
        ))
        .await;
    assert_eq!(resumed.next().await["object"]["code"], 410);
}

#[tokio::test]
async fn a_watcher_that_stalls_in_its_initial_events_keeps_no_replaced_object() {
    const COUNT: usize = 24;

    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    for number in 0..COUNT {
        let map = json!({"metadata": {"name": format!("a{number:02}")}, "data": {"k": "x".repeat(900_000)}});
        admin.ok(&format!("POST {MAPS}"), map).await;
    }

    let (_, mut stalled) = begin(
        &apiserver,
        &format!("GET {MAPS}?watch=1"),
        "connection: close\r\n\r\n",
    )
    .await;
    // Until history has passed the objects as the watch found them.
    for round in ["1", "2", "3"] {
        for number in 0..COUNT {
            admin
                .ok(
                    &format!("PATCH {MAPS}/a{number:02}"),
                    json!({"metadata": {"labels": {"round": round}}}),
                )
                .await;
        }
    }

    let mut received = String::new();
    timeout(PATIENCE, stalled.read_to_string(&mut received))
        .await
        .unwrap()
        .unwrap();
    assert!(received.matches(r#"{"type":"ADDED""#).count() < COUNT);
    assert!(received.contains(r#"{"type":"ERROR""#) && received.contains(r#""code":410"#));
}

/// The codes are those of kube-apiserver 1.34.3.
#[tokio::test]
async fn an_unreadable_value_is_never_taken_for_absent() {
    let site = Site::new(Store::Etcd).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let map = |name| json!({"metadata": {"name": name, "labels": {"name": name}}});
    for name in ["a", "b", "c"] {
        admin.ok(&format!("POST {MAPS}"), map(name)).await;
    }
    let resume = format!(
        "{MAPS}?watch=1&resourceVersion={}",
        version(&admin.get(MAPS).await)
    );
    let (_, mut watch) = begin(
        &apiserver,
        &format!("GET {resume}"),
        "connection: close\r\n\r\n",
    )
    .await;

    let mut etcd = site.etcd().await;
    etcd.put("/registry/configmaps/default/b", "garbage", None)
        .await
        .unwrap();
    let mut received = String::new();
    timeout(PATIENCE, watch.read_to_string(&mut received))
        .await
        .unwrap()
        .unwrap();
    assert!(!received.contains(r#"{"type":"#), "{received}");

    for (request, body, wanted) in [
        (format!("GET {MAPS}/b"), Value::Null, 500),
        (format!("GET {MAPS}"), Value::Null, 500),
        (format!("GET {MAPS}?limit=1"), Value::Null, 200),
        (format!("GET {MAPS}?limit=2"), Value::Null, 500),
        (
            format!("GET {MAPS}?labelSelector=name%3Da"),
            Value::Null,
            500,
        ),
        (
            format!("GET {MAPS}?fieldSelector=metadata.name%3Da"),
            Value::Null,
            200,
        ),
        (
            format!("GET {MAPS}?fieldSelector=metadata.name%3Db"),
            Value::Null,
            500,
        ),
        (format!("GET {MAPS}?watch=1"), Value::Null, 429),
        (format!("GET {resume}"), Value::Null, 429),
        (format!("POST {MAPS}"), map("b"), 409),
        (format!("PUT {MAPS}/b"), map("b"), 500),
        (format!("PATCH {MAPS}/b"), json!({}), 500),
        (format!("DELETE {MAPS}/b"), Value::Null, 500),
        (format!("DELETE {MAPS}"), Value::Null, 500),
        (format!("GET {MAPS}/a"), Value::Null, 200),
    ] {
        let (code, answer) = admin.call(&request, body).await;
        assert_eq!(code, wanted, "{request}: {answer}");
        let names_key = answer["message"]
            .as_str()
            .is_some_and(|message| message.contains("configmaps/default/b"));
        assert_eq!(
            names_key,
            code > 409 && !request.contains("labelSelector"),
            "{request}: {answer}"
        );
    }

    etcd.delete("/registry/configmaps/default/b", None)
        .await
        .unwrap();
    assert_eq!(names(&admin.get(MAPS).await), ["a", "c"]);
    assert_eq!(
        admin.watch(&resume).await.next().await["object"]["code"],
        410
    );
}

#[tokio::test]
async fn a_definition_outlasts_damage_to_itself_and_to_its_objects() {
    let site = Site::new(Store::Etcd).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let mut etcd = site.etcd().await;
    define(admin, json!({"versions": [v1()]})).await;

    let key = "/registry/apiextensions.k8s.io/customresourcedefinitions/hats.example.com";
    let stored = etcd.get(key, None).await.unwrap().kvs()[0].value().to_vec();
    etcd.put(key, "garbage", None).await.unwrap();
    assert_eq!(
        admin
            .call(&format!("GET {DEFINITION}"), Value::Null)
            .await
            .0,
        500
    );
    admin.ok(&format!("POST {HATS}"), hat("a", json!({}))).await;

    let flags = [
        "apiserver",
        "--bind-address=127.0.0.1",
        "--secure-port=0",
        "--cert-dir=.",
        &site.store_flag,
    ];
    let second = timeout(PATIENCE, skiff(site.folder.path(), &flags).output())
        .await
        .unwrap()
        .unwrap();
    let complaint = String::from_utf8(second.stderr).unwrap();
    assert!(
        !second.status.success() && complaint.contains("hats.example.com"),
        "{complaint}"
    );
    etcd.put(key, stored, None).await.unwrap();

    etcd.put("/registry/example.com/hats/default/a", "garbage", None)
        .await
        .unwrap();
    admin.get(DEFINITION).await;
    admin.ok(&format!("DELETE {DEFINITION}"), Value::Null).await;
    eventually(async || {
        let status = admin.get(DEFINITION).await["status"].to_string();
        status
            .contains("InstanceDeletionFailed")
            .then_some(())
            .ok_or(status)
    })
    .await;
}

#[tokio::test]
async fn admission_refuses_a_write_that_it_cannot_check() {
    let site = Site::new(Store::Etcd).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let mut etcd = site.etcd().await;
    let account = json!({"metadata": {"name": "default"}});
    for namespace in ["default", "kube-public"] {
        admin
            .ok(
                &format!("POST /api/v1/namespaces/{namespace}/serviceaccounts"),
                account.clone(),
            )
            .await;
    }

    let pod =
        json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let create = async |namespace: &str| {
        admin
            .call(
                &format!("POST /api/v1/namespaces/{namespace}/pods?dryRun=All"),
                pod.clone(),
            )
            .await
    };
    for (key, code_elsewhere) in [
        ("resourcequotas/default/a", 201),
        ("limitranges/default/a", 201),
        ("priorityclasses/a", 500),
        ("namespaces/default", 201),
    ] {
        etcd.put(format!("/registry/{key}"), "garbage", None)
            .await
            .unwrap();
        // A read waits until the cache has the damage.
        admin.get(MAPS).await;

        let (code, answer) = create("default").await;
        assert!(
            code == 500 && answer.to_string().contains(key),
            "{key}: {answer}"
        );
        assert_eq!(create("kube-public").await.0, code_elsewhere, "{key}");
        admin
            .ok(
                "POST /api/v1/nodes?dryRun=All",
                json!({"metadata": {"name": "a"}}),
            )
            .await;

        etcd.delete(format!("/registry/{key}"), None).await.unwrap();
    }
}

#[tokio::test]
async fn deleted_webhooks_and_flow_schemas_take_their_metric_series_with_them() {
    const HOOKS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    const SCHEMAS: &str = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas";
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;

    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    for name in ["doomed", "kept"] {
        let hook = json!({"name": format!("{name}.example.com"), "rules": [rule], "failurePolicy": "Ignore",
            "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
            "sideEffects": "None", "admissionReviewVersions": ["v1"]});
        admin
            .ok(
                &format!("POST {HOOKS}"),
                json!({"metadata": {"name": name}, "webhooks": [hook]}),
            )
            .await;
        let spec = json!({"priorityLevelConfiguration": {"name": "global-default"}});
        admin
            .ok(
                &format!("POST {SCHEMAS}"),
                json!({"metadata": {"name": name}, "spec": spec}),
            )
            .await;
    }
    admin
        .ok(&format!("POST {MAPS}"), json!({"metadata": {"name": "a"}}))
        .await;

    let has_series = async |name: &str| {
        let metrics = metrics(admin).await;
        [
            format!("name=\"{name}.example.com\""),
            format!("flow_schema=\"{name}\""),
        ]
        .map(|it| metrics.contains(&it))
    };
    assert_eq!(has_series("doomed").await, [true; 2]);
    for collection in [HOOKS, SCHEMAS] {
        admin
            .ok(&format!("DELETE {collection}/doomed"), Value::Null)
            .await;
    }
    eventually(async || {
        (has_series("doomed").await == [false; 2])
            .then_some(())
            .ok_or("its series".into())
    })
    .await;
    assert_eq!(has_series("kept").await, [true; 2]);
}
