//! Behaviour that public bug reports showed to matter, as Kubernetes has it.

mod controllers;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};

use crate::client::{Client, JSON, MERGE};
use crate::custom::{HATS, define, hat};
use crate::failover::{PODS, cluster, start};
use crate::peers::Peer;
use crate::programs::{Site, Store, eventually};

const DEFINITION: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/hats.example.com";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const APPLY: &str = "application/apply-patch+yaml";
const JSON_PATCH: &str = "application/json-patch+json";

/// The code, the body and the warnings of a request such as `POST /api`.
async fn send(
    client: &Client,
    request: &str,
    content_type: &str,
    body: impl ToString,
) -> (u16, Value, Vec<String>) {
    let (method, url) = request.split_once(' ').unwrap();
    let request = Request::builder()
        .method(method)
        .uri(url)
        .header("content-type", content_type);
    let response = client
        .0
        .send(request.body(body.to_string().into_bytes().into()).unwrap())
        .await
        .unwrap();

    let (head, body) = response.into_parts();
    let warnings = head
        .headers
        .get_all("warning")
        .iter()
        .map(|it| it.to_str().unwrap().to_owned())
        .collect();
    (
        head.status.as_u16(),
        serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap(),
        warnings,
    )
}

#[track_caller]
fn assert_refused((code, status, _): &(u16, Value, Vec<String>), wanted: u16, says: &str) {
    assert!(
        *code == wanted && status["message"].as_str().unwrap().contains(says),
        "{code}: {status:.500}"
    );
}

async fn until(admin: &Client, url: &str, pointer: &str) -> Value {
    eventually(async || {
        admin
            .get(url)
            .await
            .pointer(pointer)
            .cloned()
            .ok_or(format!("no {pointer} in {url}"))
    })
    .await
}

fn version(name: &str, spec: Value) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
}

fn anything() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Registers a mutating webhook that answers each create with the JSON patch that `patch` gives for the object.
async fn mutating_webhook(
    admin: &Client,
    group: &str,
    resource: &str,
    patch: fn(&Value) -> Value,
) -> Peer {
    let peer = Peer::start("localhost", move |request: Request<Bytes>| async move {
        let mut review: Value = serde_json::from_slice(request.body()).unwrap();
        let patch = BASE64_STANDARD.encode(patch(&review["request"]["object"]).to_string());
        review["response"] =
            json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        Response::builder().header("content-type", JSON).body(review.to_string()).unwrap()
    })
    .await;

    let webhook = json!({
        "name": "a.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://localhost:{}/", peer.port), "caBundle": peer.ca_bundle},
        "rules": [{"operations": ["CREATE"], "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]}],
    });
    let url = "POST /apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    admin
        .ok(
            url,
            json!({"metadata": {"name": "a"}, "webhooks": [webhook]}),
        )
        .await;
    peer
}

#[tokio::test]
async fn what_a_webhook_adds_to_a_custom_object_is_validated_before_it_is_pruned() {
    let (_site, server) = cluster(&[]).await;
    let admin = &server.admin;
    let fields = json!({"tags": {"type": "array", "items": {"type": "string"}}, "tone": {"type": "string", "default": "soft"}});
    define(
        admin,
        json!({"versions": [version("v1", json!({"type": "object", "properties": fields}))]}),
    )
    .await;
    let nulls_its_name = |hat: &Value| json!([{"op": "add", "path": format!("/spec/{}", hat["metadata"]["name"].as_str().unwrap()), "value": null}]);
    let _webhook = mutating_webhook(admin, "example.com", "hats", nulls_its_name).await;

    let post = format!("POST {HATS}");
    let refusal = send(admin, &post, JSON, hat("tags", json!({}))).await;
    assert_refused(
        &refusal,
        422,
        r#"spec.tags in body must be of type array: "null""#,
    );
    for name in ["tone", "undeclared"] {
        assert_eq!(
            admin.ok(&post, hat(name, json!({"tags": null}))).await["spec"],
            json!({"tone": "soft"})
        );
    }
}

#[tokio::test]
async fn a_webhook_sees_the_labels_that_a_job_inherits() {
    let (_site, server) = cluster(&[]).await;
    let marks_some = |job: &Value| match job["metadata"]["name"] == "marked" {
        true => {
            json!([{"op": "add", "path": "/metadata/labels/seen", "value": job["metadata"]["labels"]["app"]}])
        }
        false => json!([]),
    };
    let _webhook = mutating_webhook(&server.admin, "batch", "jobs", marks_some).await;

    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "app"}]});
    let spec = json!({"template": {"metadata": {"labels": {"app": "a"}}, "spec": pod}});
    let create = async |name| {
        let job = json!({"metadata": {"name": name}, "spec": spec});
        server
            .admin
            .ok("POST /apis/batch/v1/namespaces/default/jobs", job)
            .await
    };
    assert_eq!(
        create("marked").await["metadata"]["labels"],
        json!({"app": "a", "seen": "a"})
    );
    assert_eq!(
        create("plain").await["metadata"]["labels"]["job-name"],
        "plain"
    );
}

#[tokio::test]
async fn an_object_too_large_to_store_sheds_its_managed_fields_unless_it_is_applied() {
    let wide: Value = (0..8000)
        .map(|number| (format!("k{number:0>100}"), 1))
        .collect();
    let huge = json!({"text": "a".repeat(1_700_000)});

    for store in [Store::Embedded, Store::Etcd] {
        let site = Site::new(store).await;
        let server = site.apiserver(&[]).await;
        let admin = &server.admin;
        define(admin, json!({"versions": [version("v1", anything())]})).await;

        for (request, content_type, name) in [
            (format!("POST {HATS}"), JSON, "new"),
            (format!("PUT {HATS}/put"), JSON, "put"),
            (format!("PATCH {HATS}/patched"), MERGE, "patched"),
            (
                format!("PATCH {HATS}/applied?fieldManager=a"),
                APPLY,
                "applied",
            ),
        ] {
            let mut object = hat(name, json!({}));
            if name != "new" {
                let created = admin.ok(&format!("POST {HATS}"), object.clone()).await;
                object["metadata"]["resourceVersion"] =
                    created["metadata"]["resourceVersion"].clone();
            }

            object["spec"] = huge.clone();
            assert_refused(
                &send(admin, &request, content_type, &object).await,
                500,
                "etcdserver: request is too large",
            );

            object["spec"] = wide.clone();
            let answer = send(admin, &request, content_type, &object).await;
            if content_type == APPLY {
                assert_refused(&answer, 500, "etcdserver: request is too large");
            } else {
                let stored = admin.get(&format!("{HATS}/{name}")).await;
                assert!(
                    stored["spec"] == wide && stored["metadata"].get("managedFields").is_none(),
                    "{request}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_manager_from_a_removed_version_blocks_applies_until_an_update_clears_the_managers() {
    let (_site, server) = cluster(&["--kubernetes-version=1.36"]).await;
    let admin = &server.admin;
    define(
        admin,
        json!({"versions": [version("v1", anything()), version("v2", anything())]}),
    )
    .await;
    let mut old = hat("a", json!({"size": 1}));
    old["apiVersion"] = json!("example.com/v2");
    admin
        .ok("POST /apis/example.com/v2/namespaces/default/hats", old)
        .await;
    admin
        .ok(
            &format!("PATCH {DEFINITION}"),
            json!({"spec": {"versions": [version("v1", anything())]}}),
        )
        .await;

    let apply = async || {
        send(
            admin,
            &format!("PATCH {HATS}/a?fieldManager=a"),
            APPLY,
            hat("a", json!({"b": 1})),
        )
        .await
    };
    assert_refused(
        &apply().await,
        500,
        "request to convert CR to an invalid group/version: example.com/v2",
    );
    let patched = admin
        .ok(&format!("PATCH {HATS}/a"), json!({"spec": {"size": 2}}))
        .await;
    assert_eq!(patched["metadata"].get("managedFields"), None);
    assert_eq!(apply().await.1["spec"], json!({"size": 2, "b": 1}));
}

#[tokio::test]
async fn a_forgiven_rule_warns_even_if_the_write_is_refused() {
    let (_site, server) = cluster(&[]).await;
    let admin = &server.admin;
    let versions = |rule: &str| {
        let number = json!({"type": "integer", "x-kubernetes-validations": [{"rule": rule, "message": "too big"}]});
        json!({"versions": [version("v1", json!({"type": "object", "properties": {"a": number, "b": number}}))]})
    };
    define(admin, versions("true")).await;
    admin
        .ok(&format!("POST {HATS}"), hat("a", json!({"a": 50})))
        .await;
    admin
        .ok(
            &format!("PATCH {DEFINITION}"),
            json!({"spec": versions("self < 10")}),
        )
        .await;

    let patch = async |b: Value| {
        send(
            admin,
            &format!("PATCH {HATS}/a"),
            MERGE,
            json!({"spec": {"b": b}}),
        )
        .await
    };
    let (code, _, warnings) = patch(json!(60)).await;
    assert_eq!(
        (code, warnings),
        (
            422,
            vec![r#"299 - "spec.a: Invalid value: 50: too big""#.to_owned()]
        )
    );
    let (code, _, warnings) = patch(json!("text")).await;
    assert_eq!(
        (code, warnings),
        (422, vec![]),
        "no rule runs beside a wrong type"
    );
}

#[tokio::test]
async fn requests_are_refused_as_kubernetes_refuses_them() {
    let (_site, server) = cluster(&[
        "--kubernetes-version=1.34",
        "--disable-admission-plugins=ServiceAccount",
    ])
    .await;
    let admin = &server.admin;
    let named = |name: &str| json!({"metadata": {"name": name}});
    admin.ok(&format!("POST {MAPS}"), named("a")).await;

    let pod = json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "main", "image": "app"}]}});
    admin.ok(&format!("POST {PODS}"), pod).await;
    admin
        .ok(
            &format!("POST {PODS}/a/binding"),
            json!({"metadata": {"name": "a"}, "target": {"name": "No_Node"}}),
        )
        .await;

    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    let account = admin
        .ok(
            &format!("POST {accounts}"),
            json!({"metadata": {"name": "a"}, "secrets": [{}]}),
        )
        .await;
    assert_eq!(account["metadata"].get("managedFields"), None);

    let post = format!("POST {MAPS}");
    let strict = format!("PATCH {MAPS}/a?fieldValidation=Strict");
    let cases = [
        (
            &*strict,
            JSON_PATCH,
            r#"[{"op":"add","path":"/data","vaule":{}}]"#,
            422,
            r#"json patch unknown field "[0].vaule""#,
        ),
        (
            &strict,
            JSON_PATCH,
            r#"[{"op":"add","op":"add","path":"/data"}]"#,
            422,
            r#"json patch duplicate field "[0].op""#,
        ),
        (
            &strict,
            JSON_PATCH,
            r#"[{"op":"add","path":"/data","from":1}]"#,
            400,
            "[0].from must be a string",
        ),
        (
            &post,
            JSON,
            r#"{"Kind":"Secret","metadata":{"name":"b"}}"#,
            400,
            "the kind in the data (Secret)",
        ),
        (
            &format!("{post}?fieldManager=a%C2%A0b"),
            JSON,
            "{}",
            422,
            "printable",
        ),
        (
            &format!("PUT {MAPS}/a"),
            JSON,
            r#"{"metadata":{"name":"a","uid":"x"}}"#,
            409,
            "StorageError: invalid object",
        ),
        (
            &format!("PATCH {PODS}/a"),
            MERGE,
            r#"{"metadata":{"labels":{"a":"b"}}}"#,
            422,
            "spec.nodeName",
        ),
        (
            &format!("PATCH {accounts}/a?fieldManager=a"),
            APPLY,
            "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}",
            500,
            "omits all key fields",
        ),
        (
            "POST /api/v1/namespaces/default/services",
            JSON,
            r#"{"metadata":{"name":"a"},"spec":{"clusterIP":"127.1.0.1","ports":[{"port":80}]}}"#,
            422,
            "failed to allocate IP 127.1.0.1: the provided network does not match the current range",
        ),
    ];
    for (request, content_type, body, code, says) in cases {
        assert_refused(&send(admin, request, content_type, body).await, code, says);
    }
}

#[tokio::test]
async fn an_autoscaler_keeps_its_cpu_target_when_its_manager_moves_to_another_version() {
    let (_site, server) = cluster(&[]).await;
    let apply = async |version: &str, mut spec: Value| {
        spec["scaleTargetRef"] =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"});
        spec["maxReplicas"] = json!(5);
        let url = format!(
            "PATCH /apis/{version}/namespaces/default/horizontalpodautoscalers/a?fieldManager=a"
        );
        let object = json!({"apiVersion": version, "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec});
        send(&server.admin, &url, APPLY, object).await.1["spec"].take()
    };

    apply(
        "autoscaling/v1",
        json!({"minReplicas": 2, "targetCPUUtilizationPercentage": 50}),
    )
    .await;
    let spec = apply("autoscaling/v2", json!({})).await;
    assert_eq!(
        [
            &spec["minReplicas"],
            &spec["metrics"][0]["resource"]["target"]["averageUtilization"]
        ],
        [1, 50]
    );
}
