//! The configuration files, bootstrap tokens and the gates of access, on a running server.

use super::*;

const VERSION: &str = "apiserver.config.k8s.io/v1";

async fn until_code(client: &Client, request: &str, wanted: u16) {
    eventually(async || {
        let (code, body) = client.call(request, json!({})).await;
        (code == wanted).then_some(()).ok_or(body.to_string())
    })
    .await;
}

#[tokio::test]
async fn the_authentication_configuration_maps_claims_and_is_reloaded() {
    let home = Site::new(Store::Embedded).await;
    let issuer = issuer(&home, free_port()).await;
    bind(
        &issuer.admin,
        "system:service-account-issuer-discovery",
        "Group",
        "system:unauthenticated",
    )
    .await;
    issuer
        .admin
        .ok(
            &format!("POST {ACCOUNTS}"),
            json!({"metadata": {"name": "robot"}}),
        )
        .await;

    let site = Site::new(Store::Embedded).await;
    let authority = std::fs::read_to_string(home.folder.path().join("apiserver.crt")).unwrap();
    let configure = |user_rule: &str| {
        let unused = json!({
            "issuer": {"url": "https://127.0.0.1:1", "audiences": ["a"], "certificateAuthority": authority},
            "claimMappings": {"username": {"claim": "sub", "prefix": ""}},
        });
        let used = json!({
            "issuer": {"url": issuer.url, "audiences": ["a", "b"], "audienceMatchPolicy": "MatchAny", "certificateAuthority": authority},
            "claimValidationRules": [{"expression": "claims.exp - claims.nbf + 0.5 < 4000.0"}],
            "claimMappings": {
                "username": {"expression": "'sso:' + claims.kubernetes__dot__io.serviceaccount.name"},
                "groups": {"claim": "aud", "prefix": "for:"},
                "uid": {"claim": "sub"},
                "extra": [{"key": "acme.io/a", "valueExpression": "['x', '']"}],
            },
            "userValidationRules": [{"expression": user_rule}],
        });
        let anonymous = json!({"enabled": true, "conditions": [{"path": "/livez"}]});
        let file = json!({"apiVersion": VERSION, "kind": "AuthenticationConfiguration", "jwt": [unused, used], "anonymous": anonymous});
        write(&site, "authn.json", &file.to_string());
    };
    configure("user.username == 'sso:robot'");
    let server = site
        .apiserver(&["--authentication-config=authn.json"])
        .await;

    let client = async |audience: &str, seconds: u32| {
        let request = json!({"spec": {"audiences": [audience], "expirationSeconds": seconds}});
        let issued = issuer
            .admin
            .ok(&format!("POST {ACCOUNTS}/robot/token"), request)
            .await;
        Client::new(&server.url, issued["status"]["token"].as_str())
    };
    let robot = client("b", 3600).await;
    let user = robot.ok(WHO, json!({})).await["status"]["userInfo"].take();
    assert_eq!(user["username"], "sso:robot");
    assert_eq!(user["uid"], "system:serviceaccount:default:robot");
    assert_eq!(user["groups"], json!(["for:b", "system:authenticated"]));
    assert_eq!(user["extra"]["acme.io/a"], json!(["x"]));
    assert_eq!(client("c", 3600).await.call(WHO, json!({})).await.0, 401);
    assert_eq!(client("a", 7200).await.call(WHO, json!({})).await.0, 401);

    let anonymous = Client::new(&server.url, None);
    assert_eq!(anonymous.call("GET /livez", Value::Null).await.0, 200);
    assert_eq!(anonymous.call("GET /healthz", Value::Null).await.0, 401);

    configure("user.username != 'sso:robot'");
    until_code(&robot, WHO, 401).await;
}

#[tokio::test]
async fn a_configured_webhook_is_asked_only_about_what_matches() {
    let home = Site::new(Store::Embedded).await;
    let mut hook = home.apiserver(&[]).await;
    bind(&hook.admin, "cluster-admin", "User", "nobody").await;

    let site = Site::new(Store::Embedded).await;
    let url = format!(
        "{}/apis/authorization.k8s.io/v1/subjectaccessreviews",
        hook.url
    );
    let cluster =
        json!({"server": url, "certificate-authority": home.folder.path().join("apiserver.crt")});
    let kubeconfig = json!({"clusters": [{"name": "a", "cluster": cluster}], "users": [{"name": "a", "user": {"token": "admin"}}]});
    write(&site, "may.json", &kubeconfig.to_string());

    let configure = |failure_policy: &str| {
        let webhook = json!({
            "timeout": "20s", "cacheAuthorizedRequests": false, "failurePolicy": failure_policy,
            "subjectAccessReviewVersion": "v1", "matchConditionSubjectAccessReviewVersion": "v1",
            "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": site.folder.path().join("may.json")},
            "matchConditions": [{"expression": "request.resourceAttributes.namespace == 'default'"}, {"expression": "has(request.resourceAttributes)"}],
        });
        let authorizers = json!([{"type": "Webhook", "name": "hook", "webhook": webhook}, {"type": "RBAC", "name": "rbac"}]);
        let file = json!({"apiVersion": VERSION, "kind": "AuthorizationConfiguration", "authorizers": authorizers});
        write(&site, "authz.json", &file.to_string());
    };
    configure("Deny");
    let server = site.apiserver(&["--authorization-config=authz.json"]).await;

    let user = Client::new(&server.url, Some("nobody"));
    for (request, code) in [(PODS, 200), ("GET /api/v1/pods", 403), ("GET /api", 200)] {
        assert_eq!(user.call(request, Value::Null).await.0, code, "{request}");
    }

    bind(&server.admin, "system:aggregate-to-view", "User", "nobody").await;
    hook.process.kill().await.unwrap();
    assert_eq!(user.call(PODS, Value::Null).await.0, 500);
    configure("NoOpinion");
    until_code(&user, PODS, 200).await;
}

#[tokio::test]
async fn a_bootstrap_token_holds_for_as_long_as_its_secret() {
    let site = Site::new(Store::Embedded).await;
    let server = site.apiserver(&["--enable-bootstrap-token-auth"]).await;
    let secrets = "/api/v1/namespaces/kube-system/secrets";
    let secret = json!({
        "metadata": {"name": "bootstrap-token-abcdef"},
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {"token-id": "abcdef", "token-secret": "0123456789abcdef", "usage-bootstrap-authentication": "true"},
    });
    let joiner = Client::new(&server.url, Some("abcdef.0123456789abcdef"));

    server.admin.ok(&format!("POST {secrets}"), secret).await;
    assert_eq!(joiner.call(WHO, json!({})).await.0, 201);
    server
        .admin
        .ok(
            &format!("DELETE {secrets}/bootstrap-token-abcdef"),
            json!({}),
        )
        .await;
    assert_eq!(joiner.call(WHO, json!({})).await.0, 401);
}

#[tokio::test]
async fn gates_decide_on_exec_by_get_and_on_a_token_for_another_uid() {
    for (is_on, exec_code, token_code) in [(true, 403, 409), (false, 404, 201)] {
        let site = Site::new(Store::Embedded).await;
        let gates = format!(
            "--feature-gates=AuthorizePodWebsocketUpgradeCreatePermission={is_on},TokenRequestServiceAccountUIDValidation={is_on}"
        );
        let server = issuer_with(&site, free_port(), &[&gates]).await;

        let role = json!({"metadata": {"name": "reader"}, "rules": [{"verbs": ["get"], "apiGroups": [""], "resources": ["pods/exec"]}]});
        server
            .admin
            .ok("POST /apis/rbac.authorization.k8s.io/v1/clusterroles", role)
            .await;
        bind(&server.admin, "reader", "User", "nobody").await;
        let reader = Client::new(&server.url, Some("nobody"));
        let exec = format!("{PODS}/a/exec?command=ls&stdout=true");
        assert_eq!(reader.call(&exec, Value::Null).await.0, exec_code);

        server
            .admin
            .ok(
                &format!("POST {ACCOUNTS}"),
                json!({"metadata": {"name": "robot"}}),
            )
            .await;
        let request = json!({"metadata": {"uid": "other"}, "spec": {}});
        assert_eq!(
            server
                .admin
                .call(&format!("POST {ACCOUNTS}/robot/token"), request)
                .await
                .0,
            token_code
        );
    }
}

#[tokio::test]
async fn an_upgraded_cluster_gains_the_newer_rules() {
    let site = Site::new(Store::Embedded).await;
    for (version, has_rule) in [("1.34", false), ("1.37", true)] {
        let mut server = site
            .apiserver(&[&format!("--kubernetes-version={version}")])
            .await;
        let role = server
            .admin
            .text("/apis/rbac.authorization.k8s.io/v1/clusterroles/system:node")
            .await;
        assert_eq!(role.contains("clustertrustbundles"), has_rule);
        server.process.kill().await.unwrap();
    }
}

#[tokio::test]
async fn the_audit_log_names_the_constraint_of_an_impersonation() {
    let site = Site::new(Store::Embedded).await;
    write(
        &site,
        "policy.yaml",
        "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}",
    );
    let server = site
        .apiserver(&[
            "--audit-policy-file=policy.yaml",
            "--audit-log-path=audit.log",
        ])
        .await;

    let request = http::Request::get("/api").header("impersonate-user", "dana");
    server
        .admin
        .0
        .request_text(request.body(Vec::new()).unwrap())
        .await
        .unwrap();

    let log = std::fs::read_to_string(site.folder.path().join("audit.log")).unwrap();
    assert!(
        log.contains(
            r#""authenticationMetadata":{"impersonationConstraint":"impersonate:user-info"}"#
        ),
        "{log}"
    );
}

#[tokio::test]
async fn a_configuration_file_excludes_the_flags_that_it_replaces() {
    let site = Site::new(Store::Embedded).await;
    for [file, flag] in [
        ["--authentication-config", "--oidc-username-claim"],
        ["--authorization-config", "--authorization-mode"],
    ] {
        let mut command =
            crate::programs::skiff(site.folder.path(), &["apiserver", file, "a", flag, "RBAC"]);
        let output = command
            .stderr(std::process::Stdio::piped())
            .output()
            .await
            .unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            error.contains("cannot be used with") && error.contains(flag),
            "{error}"
        );
    }
}
