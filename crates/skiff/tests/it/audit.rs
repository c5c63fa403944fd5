//! The audit log.

use serde_json::{Value, json};

use crate::client::Client;
use crate::programs::{Site, Store};

#[tokio::test]
async fn requests_are_logged_as_the_policy_says_and_secrets_never_are() {
    let site = Site::new(Store::Embedded).await;
    let policy = "{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived], rules: [{level: None, nonResourceURLs: ['*']}, {level: RequestResponse}]}";
    std::fs::write(site.folder.path().join("policy.yaml"), policy).unwrap();
    let server = site
        .apiserver(&[
            "--audit-policy-file=policy.yaml",
            "--audit-log-path=audit.log",
        ])
        .await;
    let body = json!({"metadata": {"name": "a"}, "data": {"k": "aGlkZGVu"}});
    server.admin.get("/version").await;
    server
        .admin
        .ok("POST /api/v1/namespaces/default/secrets", body)
        .await;
    server
        .admin
        .ok(
            "POST /apis/authentication.k8s.io/v1/tokenreviews",
            json!({"spec": {"token": "aGlkZGVu"}}),
        )
        .await;
    server
        .admin
        .ok(
            "POST /api/v1/namespaces/default/configmaps",
            json!({"metadata": {"name": "a"}, "data": {"k": "shown\u{7f}"}}),
        )
        .await;
    Client::new(&server.url, Some("nobody"))
        .call("GET /api/v1/pods", Value::Null)
        .await;
    Client::new(&server.url, Some("aGlkZGVu"))
        .call("GET /api/v1/nodes", Value::Null)
        .await;
    let _watch = server.admin.watch("/api/v1/pods?watch=1").await;

    let log = std::fs::read_to_string(site.folder.path().join("audit.log")).unwrap();
    assert!(!log.contains("aGlkZGVu"), "{log}");
    let pointers = "/stage /user/username /objectRef/resource /responseStatus/code /annotations/authorization.k8s.io~1decision /responseObject/data/k";
    let summary = |event: Value| {
        pointers
            .split(' ')
            .map(|pointer| event.pointer(pointer).cloned().unwrap_or_default())
            .collect::<Value>()
    };
    let want = json!([
        ["ResponseComplete", "admin", "secrets", 201, "allow", null],
        [
            "ResponseComplete",
            "admin",
            "tokenreviews",
            201,
            "allow",
            null
        ],
        [
            "ResponseComplete",
            "admin",
            "configmaps",
            201,
            "allow",
            "shown\u{7f}"
        ],
        ["ResponseComplete", "nobody", "pods", 403, "forbid", null],
        ["ResponseComplete", null, "nodes", 401, null, null],
        ["ResponseStarted", "admin", "pods", 200, "allow", null],
    ]);
    assert_eq!(
        log.lines()
            .map(|line| summary(serde_json::from_str(line).unwrap()))
            .collect::<Value>(),
        want
    );
}

#[tokio::test]
async fn an_audit_annotation_cannot_ask_the_authorizer() {
    let site = Site::new(Store::Embedded).await;
    let server = site.apiserver(&[]).await;
    let api = "/apis/admissionregistration.k8s.io/v1";

    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    let annotation = json!({"key": "k", "valueExpression": "string(authorizer.path('/').check('get').allowed())"});
    let policy =
        json!({"matchConstraints": {"resourceRules": [rule]}, "auditAnnotations": [annotation]});
    let binding = json!({"policyName": "a", "validationActions": ["Deny"]});
    for (resource, spec) in [
        ("validatingadmissionpolicies", policy),
        ("validatingadmissionpolicybindings", binding),
    ] {
        server
            .admin
            .ok(
                &format!("POST {api}/{resource}"),
                json!({"metadata": {"name": "a"}, "spec": spec}),
            )
            .await;
    }

    let (code, refusal) = server
        .admin
        .call(
            "POST /api/v1/namespaces/default/configmaps",
            json!({"metadata": {"name": "a"}}),
        )
        .await;
    assert_eq!(code, 422);
    assert!(
        refusal["message"]
            .as_str()
            .unwrap()
            .contains("no such attribute(s): authorizer"),
        "{refusal}"
    );
}
