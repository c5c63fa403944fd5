//! Nothing is reachable without authentication and authorization.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::client::{Client, JSON};
use crate::programs::{Kubectl, Site, Store, up};

#[tokio::test]
async fn no_resource_route_answers_a_stranger() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let groups = apiserver.admin.get("/apis").await["groups"].take();
    let versions = groups
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|group| group["versions"].as_array().unwrap());
    let roots = versions
        .map(|version| format!("/apis/{}", version["groupVersion"].as_str().unwrap()))
        .chain(["/api/v1".into()]);
    let strangers = [(None, 403), (Some("nobody"), 403), (Some("wrong"), 401)]
        .map(|(token, code)| (Client::new(&apiserver.url, token), code));
    let mut refused = 0;
    for root in roots {
        for resource in apiserver.admin.get(&root).await["resources"]
            .as_array()
            .unwrap()
        {
            let name = resource["name"].as_str().unwrap();
            let (plural, subresource) = name.split_once('/').unwrap_or((name, ""));
            let collection = format!(
                "{root}{}/{plural}",
                if resource["namespaced"] == true {
                    "/namespaces/default"
                } else {
                    ""
                }
            );
            let item = format!("{collection}/default/{subresource}");
            let on_collection =
                ["GET", "POST", "DELETE"].map(|method| format!("{method} {collection}"));
            let on_item =
                ["GET", "POST", "PUT", "PATCH", "DELETE"].map(|method| format!("{method} {item}"));
            let watches = [
                format!("GET {collection}?watch=1"),
                format!("GET {root}/watch/{plural}"),
            ];
            // Anyone who is signed in may ask about themselves.
            for request in on_collection
                .iter()
                .chain(&on_item)
                .chain(&watches)
                .filter(|request| !request.starts_with("POST") || !name.starts_with("selfsubject"))
            {
                for (client, code) in &strangers {
                    assert_eq!(client.call(request, json!({})).await.0, *code, "{request}");
                    refused += 1;
                }
            }
        }
    }
    assert!(refused > 2000, "{refused}");
    assert_eq!(
        strangers[0].0.call("GET /healthz", Value::Null).await.0,
        200
    );
}

#[tokio::test]
async fn a_grant_and_its_revocation_hold_for_the_very_next_request() {
    let site = Site::new(Store::Etcd).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let user = Client::new(&apiserver.url, Some("nobody"));
    let bindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings";
    let binding = json!({"metadata": {"name": "a"}, "roleRef": {"kind": "ClusterRole", "name": "system:aggregate-to-view"}, "subjects": [{"kind": "User", "name": "nobody"}]});
    for _ in 0..20 {
        admin.ok(&format!("POST {bindings}"), binding.clone()).await;
        assert_eq!(
            user.call("GET /api/v1/namespaces/default/pods", Value::Null)
                .await
                .0,
            200
        );
        assert_eq!(
            user.call(
                "GET /api/v1/pods?fieldSelector=metadata.namespace=default",
                Value::Null
            )
            .await
            .0,
            403
        );
        admin.ok(&format!("DELETE {bindings}/a"), Value::Null).await;
        assert_eq!(
            user.call("GET /api/v1/namespaces/default/pods", Value::Null)
                .await
                .0,
            403
        );
    }
}

#[tokio::test]
async fn a_service_account_token_lasts_as_long_as_its_account() {
    let folder = tempfile::TempDir::new().unwrap();
    let (_cluster, kubeconfig) = up(folder.path(), &[]).await;
    let kubectl = Kubectl(kubeconfig.into());
    kubectl.run("create serviceaccount robot").await;
    let url = kubectl
        .run("config view -o jsonpath={.clusters[0].cluster.server}")
        .await;
    let robot = Client::new(&url, Some(&kubectl.run("create token robot").await));
    let who = "POST /apis/authentication.k8s.io/v1/selfsubjectreviews";
    assert_eq!(
        robot.ok(who, json!({})).await["status"]["userInfo"]["username"],
        "system:serviceaccount:default:robot"
    );
    kubectl.run("delete serviceaccount robot").await;
    assert_eq!(robot.call(who, json!({})).await.0, 401);
}

/// Lets the user `nobody` do what `rule` says, everywhere.
async fn grant(admin: &Client, rule: Value) {
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    admin
        .ok(
            &format!("POST {rbac}/clusterroles"),
            json!({"metadata": {"name": "a"}, "rules": [rule]}),
        )
        .await;
    let binding = json!({"metadata": {"name": "a"}, "roleRef": {"kind": "ClusterRole", "name": "a"},
        "subjects": [{"kind": "User", "name": "nobody"}]});
    admin
        .ok(&format!("POST {rbac}/clusterrolebindings"), binding)
        .await;
}

#[tokio::test]
async fn the_right_to_the_keys_of_secrets_shows_no_value() {
    const SECRETS: &str = "/api/v1/namespaces/default/secrets";
    const VALUE: &str = "aHVudGVyMg==";
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let user = Client::new(&apiserver.url, Some("nobody"));
    grant(
        &apiserver.admin,
        json!({"apiGroups": [""], "resources": ["secrets/keys"], "verbs": ["*"]}),
    )
    .await;

    // Watchers of the same event share its bytes where they can.
    let mut whole = apiserver
        .admin
        .watch(&format!("{SECRETS}?watch=true"))
        .await;
    let mut blanked = user
        .watch(&format!("{SECRETS}?watch=true&keysOnly=true"))
        .await;
    let secret = json!({"metadata": {"name": "a", "annotations": {"copy": VALUE}}, "data": {"password": VALUE}});
    apiserver.admin.ok(&format!("POST {SECRETS}"), secret).await;
    assert_eq!(
        whole.next().await["object"]["data"],
        json!({"password": VALUE})
    );
    assert_eq!(
        blanked.next().await["object"]["data"],
        json!({"password": ""})
    );

    for accept in [
        JSON,
        "application/vnd.kubernetes.protobuf",
        "application/json;as=Table;g=meta.k8s.io;v=v1",
    ] {
        for target in ["?", "/a?", "?watch=true&timeoutSeconds=1&"] {
            let request = format!("GET {SECRETS}{target}keysOnly=true&includeObject=Object");
            let reply = user
                .raw(&request, JSON, accept, Vec::new())
                .await
                .into_body();
            let text = String::from_utf8_lossy(&reply);
            assert!(
                text.contains("password") && !text.contains(VALUE) && !text.contains("hunter2"),
                "{text}"
            );
        }
    }

    for request in [
        "GET {}",
        "GET {}/a?keysOnly=false",
        "DELETE {}/a?keysOnly=true",
        "PATCH {}/a?keysOnly=true",
    ] {
        assert_eq!(
            user.call(&request.replace("{}", SECRETS), Value::Null)
                .await
                .0,
            403,
            "{request}"
        );
    }
}

#[tokio::test]
async fn a_custom_resource_is_not_the_built_in_one_whose_name_it_shares() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let user = Client::new(&apiserver.url, Some("nobody"));
    grant(
        &apiserver.admin,
        json!({"apiGroups": ["example.com"], "resources": ["*"], "verbs": ["create"]}),
    )
    .await;

    for kind in [
        "Role",
        "RoleBinding",
        "ClusterRole",
        "ClusterRoleBinding",
        "Pod",
        "Secret",
        "Namespace",
        "Job",
    ] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]});
        apiserver.admin.define(spec).await;

        let object = json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "a"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]});
        user.ok(
            &format!("POST /apis/example.com/v1/namespaces/default/{plural}"),
            object,
        )
        .await;
    }
}

#[tokio::test]
async fn a_refused_escalation_lists_the_missing_rules_by_resource() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    grant(
        &apiserver.admin,
        json!({"apiGroups": ["*"], "resources": ["clusterroles"], "verbs": ["create"]}),
    )
    .await;

    let rules = json!([{"apiGroups": ["example.com"], "resources": ["herds", "flocks"], "verbs": ["get", "list"]}]);
    let (_, refusal) = Client::new(&apiserver.url, Some("nobody"))
        .call(
            "POST /apis/rbac.authorization.k8s.io/v1/clusterroles",
            json!({"metadata": {"name": "b"}, "rules": rules}),
        )
        .await;

    let wanted = r#"(groups=["system:authenticated"]) is attempting to grant RBAC permissions not currently held:
{APIGroups:["example.com"], Resources:["flocks"], Verbs:["get" "list"]}
{APIGroups:["example.com"], Resources:["herds"], Verbs:["get" "list"]}"#;
    assert!(
        refusal["message"].as_str().unwrap().ends_with(wanted),
        "{refusal}"
    );
}

#[tokio::test]
async fn aggregated_roles_have_rules_only_where_their_controller_runs() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let role = apiserver
        .admin
        .get("/apis/rbac.authorization.k8s.io/v1/clusterroles/view")
        .await;
    assert_eq!(role.get("rules"), Some(&Value::Null));

    let (_plane, kubeconfig) = up(site.folder.path(), &[]).await;
    let verbs = Kubectl(kubeconfig.into())
        .run("get clusterrole view -o jsonpath={.rules[0].verbs[0]}")
        .await;
    assert_eq!(verbs, "get");
}

#[tokio::test]
async fn a_kubeconfig_has_its_key_in_the_form_that_fabric8_reads() {
    let folder = tempfile::TempDir::new().unwrap();
    let (_plane, kubeconfig) = up(folder.path(), &[]).await;

    let key = Kubectl(kubeconfig.into())
        .run("config view --raw -o jsonpath={.users[0].user.client-key-data}")
        .await;
    assert!(
        BASE64_STANDARD
            .decode(key)
            .unwrap()
            .starts_with(b"-----BEGIN EC PRIVATE KEY-----")
    );
}
