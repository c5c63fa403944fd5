//! Field owners and admission for kinds that have two versions. The expectations are those of kube-apiserver.

use base64::prelude::*;
use http::Response;
use serde_json::{Value, json};

use crate::client::Client;
use crate::peers::Peer;
use crate::programs::{Site, Store};

fn managers(object: &Value) -> Vec<&str> {
    let entries = object["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    entries
        .map(|entry| entry["manager"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn an_update_that_cannot_be_attributed_keeps_the_managers_since_1_37() {
    let accounts = "/api/v1/namespaces/default/serviceaccounts";

    for (version, expected) in [("1.36", &[][..]), ("1.37", &["one"])] {
        let site = Site::new(Store::Embedded).await;
        let flag = format!("--kubernetes-version={version}");
        let apiserver = site.apiserver(&[&flag]).await;
        let admin = &apiserver.admin;

        let account = json!({"metadata": {"name": "a"}, "secrets": [{"name": "a"}]});
        let mut account = admin
            .ok(&format!("POST {accounts}?fieldManager=one"), account)
            .await;

        // The name is the key of this list.
        account["secrets"] = json!([{}]);
        let updated = admin
            .ok(&format!("PUT {accounts}/a?fieldManager=two"), account)
            .await;
        assert_eq!(managers(&updated), expected, "{version}");
    }
}

#[tokio::test]
async fn a_write_through_one_group_of_events_forgets_the_managers_of_the_other() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let core = "/api/v1/namespaces/default/events";
    let newer = "/apis/events.k8s.io/v1/namespaces/default/events";

    let event = json!({"metadata": {"name": "a"}, "involvedObject": {"namespace": "default"}, "reason": "R"});
    admin
        .ok(&format!("POST {core}?fieldManager=one"), event)
        .await;
    let labelled = admin
        .ok(
            &format!("PATCH {core}/a?fieldManager=two"),
            json!({"metadata": {"labels": {"a": "1"}}}),
        )
        .await;
    assert_eq!(managers(&labelled), ["one", "two"]);

    let relabelled = admin
        .ok(
            &format!("PATCH {newer}/a?fieldManager=three"),
            json!({"metadata": {"labels": {"b": "1"}}}),
        )
        .await;
    assert_eq!(managers(&relabelled), ["three"]);

    let unchanged = admin.get(&format!("{core}/a")).await;
    assert_eq!(
        managers(&admin.ok(&format!("PUT {core}/a"), unchanged).await),
        [""; 0]
    );
}

#[tokio::test]
async fn the_writer_of_an_autoscalers_v1_status_owns_the_annotation_that_follows_from_it() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let autoscalers = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers";

    let spec = json!({"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
    let mut autoscaler = admin
        .ok(
            &format!("POST {autoscalers}?fieldManager=one"),
            json!({"metadata": {"name": "a"}, "spec": spec}),
        )
        .await;
    autoscaler["status"]["currentCPUUtilizationPercentage"] = 5.into();
    let written = admin
        .ok(
            &format!("PUT {autoscalers}/a/status?fieldManager=two"),
            autoscaler,
        )
        .await;

    let owned = json!({
        "f:metadata": {"f:annotations": {".": {}, "f:autoscaling.alpha.kubernetes.io/current-metrics": {}}},
        "f:status": {"f:currentCPUUtilizationPercentage": {}},
    });
    assert_eq!(managers(&written), ["one", "two"]);
    assert_eq!(written["metadata"]["managedFields"][1]["fieldsV1"], owned);
}

/// Both versions have `spec.shared`. Only v1 has `spec.old`, and only v2, the stored one, has `spec.new`.
async fn define_things(admin: &Client) {
    let versions = [("v1", "old"), ("v2", "new")].map(|(name, own)| {
        let spec = json!({"type": "object", "properties": {"shared": {"type": "string"}, own: {"type": "string"}}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        json!({"name": name, "served": true, "storage": name == "v2", "schema": schema})
    });
    let names = json!({"kind": "Thing", "plural": "things"});
    admin.define(json!({"group": "example.com", "scope": "Cluster", "names": names, "versions": versions})).await;
}

/// The message of the refusal, which is empty if the apply succeeds.
async fn apply_thing(
    admin: &Client,
    name: &str,
    manager: &str,
    version: &str,
    field: &str,
) -> String {
    let api_version = format!("example.com/{version}");
    let thing = json!({"apiVersion": api_version, "kind": "Thing", "metadata": {"name": name}, "spec": {field: "x"}});
    let request = format!("PATCH /apis/{api_version}/things/{name}?fieldManager={manager}");
    let response = admin
        .raw(
            &request,
            "application/apply-patch+yaml",
            "application/json",
            thing.to_string().into(),
        )
        .await;
    let answer: Value = serde_json::from_slice(response.body()).unwrap();
    answer["message"].as_str().unwrap_or_default().into()
}

#[tokio::test]
async fn a_custom_object_must_fit_the_version_of_each_of_its_managers() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&["--kubernetes-version=1.36"]).await;
    let admin = &apiserver.admin;
    define_things(admin).await;

    let steps = [
        ("a", "one", "v1", "shared", ""),
        (
            "a",
            "two",
            "v2",
            "new",
            "failed to convert new object: .spec.new: field not declared in schema",
        ),
        (
            "a",
            "one",
            "v2",
            "new",
            "to last applied version: .spec.new: field not declared in schema",
        ),
        ("b", "one", "v2", "new", ""),
        ("b", "two", "v1", "shared", ""),
        (
            "b",
            "two",
            "v1",
            "old",
            "at version example.com/v2: .spec.old: field not declared in schema",
        ),
    ];
    for (name, manager, version, field, refusal) in steps {
        let message = apply_thing(admin, name, manager, version, field).await;
        assert!(
            message.contains(refusal) && message.is_empty() == refusal.is_empty(),
            "{name} {field}: {message}"
        );
    }

    let patched = admin
        .ok(
            "PATCH /apis/example.com/v2/things/a",
            json!({"spec": {"new": "x"}}),
        )
        .await;
    assert_eq!(patched["spec"], json!({"shared": "x", "new": "x"}));
    assert_eq!(managers(&patched), [""; 0]);
}

#[tokio::test]
async fn a_webhook_for_another_version_sees_and_keeps_the_fields_that_its_version_lacks() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    define_things(admin).await;

    let webhook = Peer::start("127.0.0.1", async |request| {
        let review: Value = serde_json::from_slice(request.body()).unwrap();
        let object = &review["request"]["object"];
        let seen = format!("{} {}", object["apiVersion"], object["spec"]["new"]);
        let patch = BASE64_STANDARD.encode(json!([{"op": "add", "path": "/spec/shared", "value": seen}]).to_string());
        let response =
            json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Response::new(answer.to_string())
    })
    .await;
    let hook = json!({"name": "things.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": webhook.client_config("/"),
        "rules": [{"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["things"]}]});
    let configuration = json!({"metadata": {"name": "things"}, "webhooks": [hook]});
    admin
        .ok(
            "POST /apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
            configuration,
        )
        .await;

    let thing = json!({"apiVersion": "example.com/v2", "kind": "Thing", "metadata": {"name": "a"}, "spec": {"new": "x"}});
    let created = admin.ok("POST /apis/example.com/v2/things", thing).await;

    assert_eq!(
        created["spec"],
        json!({"new": "x", "shared": r#""example.com/v1" "x""#})
    );
}
