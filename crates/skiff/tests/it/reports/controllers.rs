//! Behaviour of the controllers that public bug reports describe.

use super::*;

#[tokio::test]
async fn a_policy_is_warned_of_expressions_that_do_not_fit_its_kinds() {
    const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
    let (site, server) = cluster(&[]).await;
    let admin = &server.admin;
    let _controller = start(
        &site,
        "controller",
        "--controllers=validatingadmissionpolicy-status-controller",
    );
    define(admin, json!({"versions": [crate::custom::v1()]})).await;

    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments", "daemonsets"]});
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "paramKind": {"apiVersion": "example.com/v1", "kind": "Hat"},
        "validations": [
            {"expression": "object.spec.replicas < params.spec.size"},
            {"expression": "object.spec == oldObject.spec", "messageExpression": "'over ' + params.spec.size"},
        ],
    });
    admin
        .ok(
            &format!("POST {POLICIES}"),
            json!({"metadata": {"name": "a"}, "spec": spec}),
        )
        .await;

    let url = format!("{POLICIES}/a");
    let found = until(admin, &url, "/status/typeChecking/expressionWarnings").await;
    let [first, second] = &found.as_array().unwrap()[..] else {
        panic!("{found}")
    };
    assert_eq!(
        [&first["fieldRef"], &second["fieldRef"]],
        [
            "spec.validations[0].expression",
            "spec.validations[1].messageExpression"
        ]
    );
    let warning = first["warning"].as_str().unwrap();
    assert!(
        warning.starts_with(
            "apps/v1, Kind=DaemonSet: ERROR: <input>:1:12: undefined field 'replicas'"
        ),
        "{warning}"
    );
    assert!(!warning.contains("Deployment"), "{warning}");

    admin
        .ok(
            &format!("PATCH {url}"),
            json!({"spec": {"validations": [{"expression": "true"}]}}),
        )
        .await;
    let mended = json!({"observedGeneration": 2, "typeChecking": {}});
    eventually(async || {
        (admin.get(&url).await["status"] == mended)
            .then_some(())
            .ok_or("old warnings".into())
    })
    .await;
}

#[tokio::test]
async fn a_namespace_keeps_its_other_content_while_a_pod_is_held() {
    const NAMESPACE: &str = "/api/v1/namespaces/a";
    let (site, server) = cluster(&["--disable-admission-plugins=ServiceAccount"]).await;
    let admin = &server.admin;
    let _controller = start(&site, "controller", "--controllers=namespace");
    let held = json!({"name": "a", "finalizers": ["example.com/hold"]});
    let pod = json!({"metadata": held, "spec": {"containers": [{"name": "main", "image": "app"}]}});
    admin
        .ok(
            "POST /api/v1/namespaces",
            json!({"metadata": {"name": "a"}}),
        )
        .await;
    admin.ok(&format!("POST {NAMESPACE}/pods"), pod).await;
    admin
        .ok(
            &format!("POST {NAMESPACE}/secrets"),
            json!({"metadata": held}),
        )
        .await;
    admin.ok(&format!("DELETE {NAMESPACE}"), Value::Null).await;

    let conditions = until(admin, NAMESPACE, "/status/conditions").await;
    assert!(
        conditions
            .as_array()
            .unwrap()
            .iter()
            .all(|condition| condition["status"] == "False"),
        "{conditions}"
    );
    let secret = format!("{NAMESPACE}/secrets/a");
    assert_eq!(
        admin.get(&secret).await["metadata"].get("deletionTimestamp"),
        None
    );

    admin
        .ok(
            &format!("PATCH {NAMESPACE}/pods/a"),
            json!({"metadata": {"finalizers": null}}),
        )
        .await;
    until(admin, &secret, "/metadata/deletionTimestamp").await;
}

#[tokio::test]
async fn a_stateful_set_stops_at_an_adopted_pod_that_lacks_its_claim() {
    let (site, server) = cluster(&["--disable-admission-plugins=ServiceAccount"]).await;
    let admin = &server.admin;
    let _controller = start(&site, "controller", "--controllers=statefulset");
    let mut pod = json!({"metadata": {"name": "db-0", "labels": {"app": "a"}}, "spec": {"containers": [{"name": "main", "image": "app"}]}});
    let created = admin.ok(&format!("POST {PODS}"), pod.clone()).await;

    pod["metadata"]["name"] = Value::Null;
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let spec = json!({
        "selector": {"matchLabels": {"app": "a"}}, "template": pod, "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    });
    let set = json!({"metadata": {"name": "db"}, "spec": spec});
    admin
        .ok("POST /apis/apps/v1/namespaces/default/statefulsets", set)
        .await;

    let event = until(
        admin,
        "/api/v1/namespaces/default/events?fieldSelector=reason=FailedUpdate",
        "/items/0",
    )
    .await;
    assert!(
        event["message"]
            .as_str()
            .unwrap()
            .contains("pod updates may not change fields"),
        "{event}"
    );
    assert_eq!(
        admin.get(&format!("{PODS}/db-0")).await["metadata"]["uid"],
        created["metadata"]["uid"]
    );
}

#[tokio::test]
async fn the_status_of_a_component_follows_its_lease() {
    let (site, apiserver) = cluster(&[]).await;
    let admin = &apiserver.admin;
    let statuses = async || {
        let list = admin.get("/api/v1/componentstatuses").await;
        let items = list["items"].as_array().unwrap().iter();
        Value::from_iter(items.map(|item| {
            (
                item["metadata"]["name"].as_str().unwrap(),
                item["conditions"][0]["status"].clone(),
            )
        }))
    };
    assert_eq!(
        statuses().await,
        json!({"controller-manager": "Unknown", "etcd-0": "True", "scheduler": "Unknown"})
    );

    let scheduler = start(&site, "scheduler", "--leader-elect=true");
    eventually(async || {
        (statuses().await["scheduler"] == "True")
            .then_some(())
            .ok_or("no leader yet".into())
    })
    .await;
    drop(scheduler);

    let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
    admin
        .ok(
            &format!("POST {leases}"),
            json!({"metadata": {"name": "kube-controller-manager"}}),
        )
        .await;
    for (holder, renewed, status) in [
        ("a", "2999", "True"),
        ("a", "1999", "False"),
        ("", "2999", "False"),
    ] {
        let renewed = format!("{renewed}-01-01T00:00:00.000000Z");
        let spec =
            json!({"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 15});
        admin
            .ok(
                &format!("PATCH {leases}/kube-controller-manager"),
                json!({"spec": spec}),
            )
            .await;

        let component = admin
            .get("/api/v1/componentstatuses/controller-manager")
            .await;
        assert_eq!(component["conditions"][0]["status"], status, "{spec}");
    }
}
