//! Custom resources: their life across apiservers and restarts, their versions, and other people's clients.

use serde_json::{Value, json};

use crate::client::{Client, names, version};
use crate::peers::Peer;
use crate::programs::{PATIENCE, Site, Store, up};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const DEFINITION: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/hats.example.com";
pub(crate) const HATS: &str = "/apis/example.com/v1/namespaces/default/hats";
const HATS_V2: &str = "/apis/example.com/v2/namespaces/default/hats";

fn declared(name: &str, storage: bool, spec_fields: Value) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec_fields}}});
    json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
}

pub(crate) fn v1() -> Value {
    declared("v1", true, json!({"size": {"type": "integer"}}))
}

/// Returns with the event that says that it is established.
pub(crate) async fn define(client: &Client, mut spec: Value) {
    spec["group"] = "example.com".into();
    spec["scope"] = "Namespaced".into();
    spec["names"] = json!({"plural": "hats", "kind": "Hat"});
    let definition = json!({"metadata": {"name": "hats.example.com"}, "spec": spec});
    let created = client.ok(&format!("POST {DEFINITIONS}"), definition).await;
    let mut watch = client
        .watch(&format!(
            "{DEFINITIONS}?watch=1&resourceVersion={}",
            version(&created)
        ))
        .await;
    assert_eq!(
        watch.next().await["object"]["status"]["conditions"][1]["status"],
        "True"
    );
}

pub(crate) fn hat(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Hat", "metadata": {"name": name}, "spec": spec})
}

#[tokio::test]
async fn a_definition_is_usable_at_once_on_every_apiserver_and_leaves_no_object_behind() {
    let site = Site::new(Store::Etcd).await;
    let servers = [site.apiserver(&[]).await, site.apiserver(&[]).await];
    for round in 0..6 {
        let one = &servers[round % 2].admin;
        let other = &servers[1 - round % 2].admin;
        define(one, json!({"versions": [v1()]})).await;
        assert_eq!(names(&other.get(HATS).await), [""; 0]);
        assert_eq!(
            other.get("/apis/example.com/v1").await["resources"][0]["kind"],
            "Hat"
        );

        let mut definitions = one.watch(&format!("{DEFINITIONS}?watch=1")).await;
        let create_until_refused = async {
            for number in 0.. {
                let (code, answer) = other
                    .call(
                        &format!("POST {HATS}"),
                        hat(&format!("h{number}"), json!({})),
                    )
                    .await;
                if code != 201 {
                    return assert!(matches!(code, 403 | 404), "{answer}");
                }
            }
        };
        let delete = format!("DELETE {DEFINITION}");
        tokio::join!(create_until_refused, one.ok(&delete, Value::Null));
        while definitions.next().await["type"] != "DELETED" {}
    }
}

#[tokio::test]
async fn objects_survive_a_restart_and_hold_back_their_definition_with_finalizers() {
    let site = Site::new(Store::Embedded).await;
    let mut server = site.apiserver(&[]).await;
    define(&server.admin, json!({"versions": [v1()]})).await;
    let mut held = hat("held", json!({"size": 1}));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    server.admin.ok(&format!("POST {HATS}"), held).await;
    server
        .admin
        .ok(&format!("DELETE {DEFINITION}"), Value::Null)
        .await;
    server.process.kill().await.unwrap();

    let server = site.apiserver(&[]).await;
    let mut hats = server.admin.watch(&format!("{HATS}?watch=1")).await;
    let mut definitions = server.admin.watch(&format!("{DEFINITIONS}?watch=1")).await;
    while hats.next().await["object"]["metadata"]["deletionTimestamp"].is_null() {}
    assert_eq!(
        server
            .admin
            .call(&format!("POST {HATS}"), hat("late", json!({})))
            .await
            .0,
        403
    );
    let released = server
        .admin
        .ok(
            &format!("PATCH {HATS}/held"),
            json!({"metadata": {"finalizers": null}}),
        )
        .await;
    assert_eq!(released["spec"], json!({"size": 1}));
    while definitions.next().await["type"] != "DELETED" {}
    assert_eq!(
        server
            .admin
            .call(&format!("GET {HATS}"), Value::Null)
            .await
            .0,
        404
    );
}

#[tokio::test]
async fn a_new_schema_prunes_defaults_and_selects_stored_objects() {
    let site = Site::new(Store::Embedded).await;
    let server = site.apiserver(&[]).await;
    let admin = &server.admin;
    define(admin, json!({"versions": [v1()]})).await;
    let before = admin
        .ok(&format!("POST {HATS}"), hat("a", json!({"size": 1})))
        .await;
    let hash = async || {
        admin.get("/openapi/v3").await["paths"]["apis/example.com/v1"]["serverRelativeURL"].take()
    };
    let old_url = hash().await;

    let mut changed = declared(
        "v1",
        true,
        json!({"colour": {"type": "string", "default": "red"}}),
    );
    changed["selectableFields"] = json!([{"jsonPath": ".spec.colour"}]);
    admin
        .ok(
            &format!("PATCH {DEFINITION}"),
            json!({"spec": {"versions": [changed]}}),
        )
        .await;
    assert_eq!(
        admin.get(&format!("{HATS}/a")).await["spec"],
        json!({"colour": "red"})
    );
    let new_url = hash().await;
    assert_ne!(new_url, old_url);
    let published =
        admin.get(new_url.as_str().unwrap()).await["components"]["schemas"]["com.example.v1.Hat"]
            .take();
    assert_eq!(
        published["properties"]["spec"]["properties"]["colour"]["default"],
        "red"
    );

    let mut red = admin
        .watch(&format!("{HATS}?watch=1&fieldSelector=spec.colour%3Dred"))
        .await;
    let patch = async |spec: Value| {
        admin
            .ok(&format!("PATCH {HATS}/a"), json!({"spec": spec}))
            .await
    };
    let migrated = patch(json!({})).await;
    assert_ne!(version(&migrated), version(&before));
    assert_eq!(version(&patch(json!({})).await), version(&migrated));
    patch(json!({"colour": "blue"})).await;
    patch(json!({"colour": null})).await;
    for wanted in ["ADDED", "MODIFIED", "DELETED", "ADDED"] {
        assert_eq!(red.next().await["type"], wanted);
    }
}

#[tokio::test]
async fn a_table_has_the_columns_of_the_present_definition() {
    let site = Site::new(Store::Embedded).await;
    let server = site.apiserver(&[]).await;
    let admin = &server.admin;
    define(admin, json!({"versions": [v1()]})).await;
    admin
        .ok(&format!("POST {HATS}"), hat("a", json!({"size": 7})))
        .await;

    for (path, cell) in [(".spec.size", "7"), (".kind", "Hat")] {
        let mut changed = v1();
        changed["additionalPrinterColumns"] =
            json!([{"name": "Shown", "type": "string", "jsonPath": path}]);
        admin
            .ok(
                &format!("PATCH {DEFINITION}"),
                json!({"spec": {"versions": [changed]}}),
            )
            .await;

        let as_table = "application/json;as=Table;g=meta.k8s.io;v=v1";
        let table = admin
            .raw(
                &format!("GET {HATS}"),
                "application/json",
                as_table,
                Vec::new(),
            )
            .await;
        let table: Value = serde_json::from_slice(table.body()).unwrap();
        assert_eq!(table["rows"][0]["cells"], json!(["a", cell]));
        assert_eq!(table["rows"][0]["object"]["metadata"]["name"], "a");
    }
}

#[tokio::test]
async fn an_object_too_deep_to_read_back_is_refused() {
    let site = Site::new(Store::Embedded).await;
    let server = site.apiserver(&[]).await;
    let open = json!({"any": {"x-kubernetes-preserve-unknown-fields": true}});
    define(
        &server.admin,
        json!({"versions": [declared("v1", true, open)]}),
    )
    .await;
    for (depth, code) in [(100, 201), (123, 400)] {
        let nested = (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
        assert_eq!(
            server
                .admin
                .call(
                    &format!("POST {HATS}"),
                    hat(&format!("d{depth}"), json!({"any": nested}))
                )
                .await
                .0,
            code
        );
    }
}

/// v1's `size` is v2's `width`.
async fn convert(request: http::Request<bytes::Bytes>) -> http::Response<String> {
    let mut review: Value = serde_json::from_slice(request.body()).unwrap();
    let mut request = review["request"].take();
    let wanted = request["desiredAPIVersion"].take();
    for object in request["objects"].as_array_mut().unwrap() {
        let (from, to) = if wanted == "example.com/v2" {
            ("size", "width")
        } else {
            ("width", "size")
        };
        (object["apiVersion"], object["spec"]) =
            (wanted.clone(), json!({to: object["spec"][from]}));
        object["metadata"]["generation"] = 99.into();
    }
    review["response"] = json!({"uid": request["uid"], "convertedObjects": request["objects"], "result": {"status": "Success"}});
    http::Response::new(review.to_string())
}

#[tokio::test]
async fn a_webhook_converts_every_verb_and_its_failure_spares_the_stored_version() {
    let site = Site::new(Store::Embedded).await;
    let webhook = Peer::start("convert.default.svc", convert).await;
    let server = site.apiserver(&[]).await;
    let admin = &server.admin;
    let service = json!({"metadata": {"name": "convert"}, "spec": {"type": "ExternalName", "externalName": "localhost"}});
    admin
        .ok("POST /api/v1/namespaces/default/services", service)
        .await;
    let client = json!({"service": {"namespace": "default", "name": "convert", "port": webhook.port}, "caBundle": webhook.ca_bundle});
    let conversion = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    let v2 = declared("v2", false, json!({"width": {"type": "integer"}}));
    define(
        admin,
        json!({"versions": [v1(), v2], "conversion": conversion}),
    )
    .await;

    let mut watch = admin.watch(&format!("{HATS_V2}?watch=1")).await;
    let apply = async |path: &str, manager: &str, object: Value| {
        let request = format!("PATCH {path}/a?fieldManager={manager}");
        admin
            .raw(
                &request,
                "application/apply-patch+yaml",
                "*/*",
                object.to_string().into(),
            )
            .await
            .status()
    };
    assert_eq!(apply(HATS, "one", hat("a", json!({"size": 1}))).await, 201);
    let added = watch.next().await["object"].take();
    assert_eq!(
        (&added["spec"], &added["metadata"]["generation"]),
        (&json!({"width": 1}), &json!(1))
    );
    let mut rival = hat("a", json!({"width": 2}));
    rival["apiVersion"] = "example.com/v2".into();
    assert_eq!(apply(HATS_V2, "two", rival).await, 409);
    admin
        .ok(&format!("PATCH {HATS_V2}/a"), json!({"spec": {"width": 3}}))
        .await;
    assert_eq!(
        admin.get(HATS_V2).await["items"][0]["spec"],
        json!({"width": 3})
    );

    drop(webhook);
    let (code, failure) = admin.call(&format!("GET {HATS_V2}/a"), Value::Null).await;
    assert!(
        code == 500
            && failure["message"]
                .as_str()
                .unwrap()
                .starts_with("conversion webhook for"),
        "{failure}"
    );
    assert_eq!(
        admin.get(&format!("{HATS}/a")).await["spec"],
        json!({"size": 3})
    );
    admin.ok(&format!("DELETE {HATS}/a"), Value::Null).await;
}

#[tokio::test]
async fn the_official_python_client_works_on_built_in_and_custom_objects() {
    let folder = tempfile::TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let mut python = tokio::process::Command::new("python-kubernetes");
    let run = python
        .arg("tests/python/official_client.py")
        .env("KUBECONFIG", kubeconfig)
        .kill_on_drop(true)
        .output();
    let output = tokio::time::timeout(PATIENCE, run)
        .await
        .unwrap()
        .expect("`make test` puts python-kubernetes on PATH");
    assert_eq!(
        output.stdout,
        b"passed\n",
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
