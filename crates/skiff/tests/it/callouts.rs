//! How the apiserver calls webhooks of every kind, and which of their replies it understands.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};

use crate::client::{Client, JSON};
use crate::peers::Peer;
use crate::programs::{Site, Store};

const HOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const PATCH: &[u8] = br#"[{"op": "add", "path": "/data", "value": {"set-by": "the webhook"}}]"#;

/// A server that answers with `answer(path, review, number of the call)`, and the calls that it got.
async fn webhook(
    answer: impl Fn(&str, Value, usize) -> Response<String> + Clone + Send + Sync + 'static,
) -> (Peer, Arc<Mutex<Vec<String>>>) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let log = calls.clone();
    let peer = Peer::start("127.0.0.1", move |request: Request<Bytes>| {
        let mut log = log.lock().unwrap();
        log.push(format!("{} {}", request.method(), request.uri().path()));
        let review = serde_json::from_slice(request.body()).unwrap_or_default();
        std::future::ready(answer(request.uri().path(), review, log.len()))
    });
    (peer.await, calls)
}

fn with_header(code: u16, name: &str, value: &str) -> Response<String> {
    Response::builder()
        .status(code)
        .header(name, value)
        .body(String::new())
        .unwrap()
}

/// An answer that applies [`PATCH`], with `changes` on top.
fn admission_reply(review: &Value, changes: &Value) -> String {
    let patch = BASE64_STANDARD.encode(PATCH);
    let mut response = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    response
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        .to_string()
}

/// Whether a ConfigMap comes back patched from a webhook at `path`. Otherwise its call must have failed.
async fn is_patched(admin: &Client, peer: &Peer, path: &str) -> bool {
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]});
    let hook = json!({"name": "a.example.com", "clientConfig": peer.client_config(path), "rules": [rule],
        "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    admin
        .ok(
            &format!("POST {HOOKS}"),
            json!({"metadata": {"name": "a"}, "webhooks": [hook]}),
        )
        .await;

    let create = "POST /api/v1/namespaces/default/configmaps?dryRun=All";
    let (code, answer) = admin.call(create, json!({"metadata": {"name": "a"}})).await;
    admin.ok(&format!("DELETE {HOOKS}/a"), Value::Null).await;

    assert!(
        answer["data"]["set-by"] == "the webhook" || code == 500,
        "{answer}"
    );
    code == 201
}

#[tokio::test]
async fn a_call_cleans_its_path_follows_redirects_and_waits_when_told_to() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let (peer, calls) = webhook(|path, review, number| match path {
        "/moved" => with_header(307, "location", "/a"),
        "/found" => with_header(302, "location", "a"),
        "/circle" => with_header(308, "location", "/circle"),
        "/busy" if number < 3 => with_header(429, "retry-after", "0"),
        "/always-busy" => with_header(503, "retry-after", "0"),
        "/refusing" => with_header(429, "content-type", JSON),
        _ => Response::new(admission_reply(&review, &json!({}))),
    })
    .await;

    let cases = [
        ("//mutate-x", true, vec!["POST /mutate-x"]),
        ("/a/./b/../c/", true, vec!["POST /a/c"]),
        ("", true, vec!["POST /"]),
        ("/moved", true, vec!["POST /moved", "POST /a"]),
        ("/found", false, vec!["POST /found", "GET /a"]),
        ("/circle", false, vec!["POST /circle"; 10]),
        ("/busy", true, vec!["POST /busy"; 3]),
        ("/always-busy", false, vec!["POST /always-busy"; 11]),
        ("/refusing", false, vec!["POST /refusing"]),
    ];
    for (path, succeeds, wanted) in cases {
        assert_eq!(
            is_patched(&apiserver.admin, &peer, path).await,
            succeeds,
            "{path}"
        );
        assert_eq!(std::mem::take(&mut *calls.lock().unwrap()), wanted);
    }
}

#[tokio::test]
async fn a_reply_is_read_as_go_reads_it() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let in_lines =
        BASE64_STANDARD.encode(&PATCH[..30]) + "\r\n" + &BASE64_STANDARD.encode(&PATCH[30..]);
    let as_it_is: fn(String) -> String = |reply| reply;

    let cases = [
        (json!({"patch": PATCH}), as_it_is, true),
        (json!({"patch": in_lines}), as_it_is, true),
        (
            json!({"warnings": [null], "status": null, "auditAnnotations": {"a": null}, "other": 1}),
            as_it_is,
            true,
        ),
        (
            json!({}),
            |reply| reply.replacen('{', r#"{"kind": "Earlier", "#, 1),
            true,
        ),
        (json!({}), |reply| format!("\u{feff}{reply}"), true),
        (json!({"patch": [256]}), as_it_is, false),
        (json!({"allowed": "true"}), as_it_is, false),
        (json!({"status": {"code": "200"}}), as_it_is, false),
        (json!({"patchType": "MergePatch"}), as_it_is, false),
    ];
    for (changes, spell, is_understood) in cases {
        let name = changes.to_string();
        let (peer, _) =
            webhook(move |_, review, _| Response::new(spell(admission_reply(&review, &changes))))
                .await;
        assert_eq!(
            is_patched(&apiserver.admin, &peer, "/").await,
            is_understood,
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_conversion_webhook_is_called_in_the_same_way() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let (peer, calls) = webhook(|_, mut review, number| {
        if number == 1 {
            return with_header(429, "retry-after", "0");
        }
        let mut object = review["request"]["objects"][0].take();
        object["apiVersion"] = review["request"]["desiredAPIVersion"].take();
        let result = json!({"status": "Success", "message": null, "metadata": null});
        review["response"] = json!({"uid": review["request"]["uid"], "result": result, "convertedObjects": [object]});
        Response::new(review.to_string())
    })
    .await;

    apiserver
        .admin
        .define(peer.converting_things("//convert", "Cluster"))
        .await;

    let thing = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}});
    apiserver
        .admin
        .ok("POST /apis/example.com/v1/things", thing)
        .await;
    assert_eq!(
        apiserver.admin.get("/apis/example.com/v2/things/a").await["apiVersion"],
        "example.com/v2"
    );
    assert_eq!(*calls.lock().unwrap(), ["POST /convert"; 2]);
}

#[tokio::test]
async fn access_webhooks_are_asked_again_and_a_mistyped_answer_allows_nothing() {
    let site = Site::new(Store::Embedded).await;
    let (peer, calls) = webhook(|path, review, number| {
        let status = match path {
            _ if number == 1 => return with_header(500, "content-type", JSON),
            "/who" => json!({"authenticated": true, "user": {"username": "dana", "groups": null}, "audiences": null}),
            _ if review["spec"]["nonResourceAttributes"]["path"] == "/healthz/ping" => json!({"allowed": true}),
            _ => json!({"allowed": true, "denied": "true"}),
        };
        Response::new(json!({"status": status}).to_string())
    })
    .await;
    for name in ["who", "may"] {
        let server = format!("https://127.0.0.1:{}//{name}/", peer.port);
        let cluster = json!({"server": server, "certificate-authority-data": peer.ca_bundle});
        let kubeconfig = json!({"clusters": [{"name": "a", "cluster": cluster}]});
        std::fs::write(site.folder.path().join(name), kubeconfig.to_string()).unwrap();
    }

    let flags = [
        "--authentication-token-webhook-config-file=who",
        "--authorization-mode=Webhook",
        "--authorization-webhook-config-file=may",
    ];
    let apiserver = site.apiserver(&flags).await;
    let dana = Client::new(&apiserver.url, Some("dana's"));

    assert_eq!(dana.call("GET /healthz/ping", Value::Null).await.0, 200);
    assert_eq!(
        *calls.lock().unwrap(),
        ["POST /who", "POST /who", "POST /may"]
    );
    assert_eq!(dana.call("GET /api/v1/secrets", Value::Null).await.0, 500);
}
