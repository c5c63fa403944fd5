//! Authenticators and authorizers besides tokens and RBAC. A second skiff plays the issuer and the webhooks.

mod configuration;

use serde_json::{Value, json};

use crate::client::Client;
use crate::programs::{Apiserver, Site, Store, eventually, free_port};

const WHO: &str = "POST /apis/authentication.k8s.io/v1/selfsubjectreviews";
const PODS: &str = "GET /api/v1/namespaces/default/pods";
const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";

fn write(site: &Site, name: &str, text: &str) {
    std::fs::write(site.folder.path().join(name), text).unwrap();
}

async fn bind(admin: &Client, role: &str, kind: &str, name: &str) {
    let binding = json!({"metadata": {"generateName": "a-"}, "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": kind, "name": name}]});
    admin
        .ok(
            "POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
            binding,
        )
        .await;
}

/// An apiserver that signs tokens with a new key.
async fn issuer(site: &Site, port: u16) -> Apiserver {
    issuer_with(site, port, &[]).await
}

async fn issuer_with(site: &Site, port: u16, more_flags: &[&str]) -> Apiserver {
    write(
        site,
        "signing.key",
        &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
            .unwrap()
            .serialize_pem(),
    );
    let url = format!("--service-account-issuer=https://127.0.0.1:{port}");
    let port = format!("--secure-port={port}");
    let flags = [
        url.as_str(),
        &port,
        "--service-account-signing-key-file=signing.key",
    ];
    site.apiserver(&[&flags, more_flags].concat()).await
}

#[tokio::test]
async fn id_tokens_are_checked_and_follow_a_key_rotation() {
    let home = Site::new(Store::Embedded).await;
    let site = Site::new(Store::Embedded).await;
    let port = free_port();
    let mut first = issuer(&home, port).await;
    bind(
        &first.admin,
        "system:service-account-issuer-discovery",
        "Group",
        "system:unauthenticated",
    )
    .await;
    first
        .admin
        .ok(
            &format!("POST {ACCOUNTS}"),
            json!({"metadata": {"name": "robot"}}),
        )
        .await;
    let url = format!("--oidc-issuer-url={}", first.url);
    let authority = format!(
        "--oidc-ca-file={}/apiserver.crt",
        home.folder.path().display()
    );
    let server = site
        .apiserver(&[
            &url,
            &authority,
            "--oidc-client-id=cluster",
            "--oidc-signing-algs=ES256",
            "--oidc-username-prefix=sso:",
        ])
        .await;
    let token = async |issuer: &Apiserver, audience: &str| {
        let issued = issuer
            .admin
            .ok(
                &format!("POST {ACCOUNTS}/robot/token"),
                json!({"spec": {"audiences": [audience]}}),
            )
            .await;
        Client::new(&server.url, issued["status"]["token"].as_str())
    };
    let old = token(&first, "cluster").await;
    assert_eq!(
        old.ok(WHO, json!({})).await["status"]["userInfo"]["username"],
        "sso:system:serviceaccount:default:robot"
    );
    assert_eq!(
        token(&first, "other").await.call(WHO, json!({})).await.0,
        401
    );

    first.process.kill().await.unwrap();
    let second = issuer(&home, port).await;
    let new = token(&second, "cluster").await;
    eventually(async || {
        Some(new.call(WHO, json!({})).await)
            .filter(|answer| answer.0 == 201)
            .ok_or("the new key".into())
    })
    .await;
    assert_eq!(old.call(WHO, json!({})).await.0, 401);
}

#[tokio::test]
async fn webhooks_decide_and_a_dead_one_lets_nobody_in() {
    let home = Site::new(Store::Embedded).await;
    let site = Site::new(Store::Embedded).await;
    write(
        &home,
        "tokens.csv",
        "admin,admin,1,system:masters\nremote,dana,3\n",
    );
    let mut hook = home.apiserver(&[]).await;
    bind(&hook.admin, "system:aggregate-to-view", "User", "dana").await;
    for (file, path) in [
        ("who.yaml", "authentication.k8s.io/v1/tokenreviews"),
        ("may.yaml", "authorization.k8s.io/v1/subjectaccessreviews"),
    ] {
        let cluster = json!({"server": format!("{}/apis/{path}", hook.url), "certificate-authority": home.folder.path().join("apiserver.crt")});
        write(&site, file, &json!({"clusters": [{"name": "a", "cluster": cluster}], "users": [{"name": "a", "user": {"token": "admin"}}]}).to_string());
    }
    let flags = "--authentication-token-webhook-config-file=who.yaml --authentication-token-webhook-version=v1 --authentication-token-webhook-cache-ttl=0 \
                 --authorization-mode=RBAC,Webhook --authorization-webhook-config-file=may.yaml --authorization-webhook-version=v1";
    let server = site
        .apiserver(&flags.split_whitespace().collect::<Vec<_>>())
        .await;
    let [remote, local, unknown] =
        ["remote", "nobody", "unknown"].map(|token| Client::new(&server.url, Some(token)));
    assert_eq!(remote.call(PODS, Value::Null).await.0, 200);
    assert_eq!(remote.call("GET /api/v1/secrets", Value::Null).await.0, 403);
    assert_eq!(unknown.call(PODS, Value::Null).await.0, 401);
    let review = json!({"spec": {"user": "dana", "resourceAttributes": {"verb": "get", "resource": "services"}}});
    assert_eq!(
        server
            .admin
            .ok(
                "POST /apis/authorization.k8s.io/v1/subjectaccessreviews",
                review
            )
            .await["status"]["allowed"],
        true
    );

    hook.process.kill().await.unwrap();
    assert_eq!(remote.call(PODS, Value::Null).await.0, 401);
    assert_eq!(local.call(PODS, Value::Null).await.0, 500);
}

#[tokio::test]
async fn abac_policies_read_the_same_from_a_windows_editor() {
    let site = Site::new(Store::Embedded).await;
    let line = |spec: Value| json!({"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": spec});
    let reader = line(
        json!({"user": "nobody", "namespace": "default", "resource": "pods", "readonly": true}),
    );
    let anyone = line(json!({"user": "*", "nonResourcePath": "/api*"}));
    write(
        &site,
        "policy",
        &format!("\u{feff}{reader}\r\n\r\n# everybody\r\n{anyone}\r\n"),
    );
    let server = site
        .apiserver(&[
            "--authorization-mode=ABAC",
            "--authorization-policy-file=policy",
        ])
        .await;
    let cases = [
        (Some("nobody"), PODS, 200),
        (Some("nobody"), "GET /api/v1/pods", 403),
        (
            Some("nobody"),
            "DELETE /api/v1/namespaces/default/pods/a",
            403,
        ),
        (Some("nobody"), "GET /apis", 200),
        (None, "GET /apis", 403),
    ];
    for (token, request, code) in cases {
        assert_eq!(
            Client::new(&server.url, token)
                .call(request, Value::Null)
                .await
                .0,
            code,
            "{token:?} {request}"
        );
    }
}

#[tokio::test]
async fn a_node_reaches_only_what_its_pods_need() {
    let site = Site::new(Store::Embedded).await;
    write(
        &site,
        "tokens.csv",
        "admin,admin,1,system:masters\nnode,system:node:one,3,system:nodes\n",
    );
    let server = site
        .apiserver(&["--disable-admission-plugins=ServiceAccount"])
        .await;
    for (name, node) in [("mine", "one"), ("theirs", "two")] {
        let spec = json!({"nodeName": node, "containers": [{"name": "a", "image": "a", "envFrom": [{"secretRef": {"name": name}}]}]});
        server
            .admin
            .ok(
                "POST /api/v1/namespaces/default/pods",
                json!({"metadata": {"name": name}, "spec": spec}),
            )
            .await;
        server
            .admin
            .ok(
                "POST /api/v1/namespaces/default/secrets",
                json!({"metadata": {"name": name}}),
            )
            .await;
    }
    let cases = [
        ("namespaces/default/secrets/mine", 200),
        (
            "namespaces/default/secrets?fieldSelector=metadata.name=mine",
            200,
        ),
        ("namespaces/default/secrets/theirs", 403),
        ("namespaces/default/secrets", 403),
        ("namespaces/kube-system/secrets/mine", 403),
        ("pods?fieldSelector=spec.nodeName=one", 200),
        ("pods?fieldSelector=spec.nodeName!=one", 403),
        (
            "namespaces/default/pods/theirs?fieldSelector=spec.nodeName=one",
            403,
        ),
        ("services", 200),
    ];
    for (path, code) in cases {
        assert_eq!(
            Client::new(&server.url, Some("node"))
                .call(&format!("GET /api/v1/{path}"), Value::Null)
                .await
                .0,
            code,
            "{path}"
        );
    }
}
