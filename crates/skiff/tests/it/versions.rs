//! Field owners of the built-in kinds that have two APIs. The expectations are those of kube-apiserver 1.34.3.

use serde_json::{Value, json};

use crate::programs::{Site, Store};

fn managers(object: &Value) -> Vec<&str> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.map(|entry| entry["manager"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_write_through_one_group_of_events_forgets_the_managers_of_the_other() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let core = "/api/v1/namespaces/default/events";
    let newer = "/apis/events.k8s.io/v1/namespaces/default/events";

    let event = json!({"metadata": {"name": "a"}, "involvedObject": {"namespace": "default"}, "reason": "R"});
    admin.ok(&format!("POST {core}?fieldManager=one"), event).await;
    let labelled =
        admin.ok(&format!("PATCH {core}/a?fieldManager=two"), json!({"metadata": {"labels": {"a": "1"}}})).await;
    assert_eq!(managers(&labelled), ["one", "two"]);

    let relabelled =
        admin.ok(&format!("PATCH {newer}/a?fieldManager=three"), json!({"metadata": {"labels": {"b": "1"}}})).await;
    assert_eq!(managers(&relabelled), ["three"]);

    let unchanged = admin.get(&format!("{core}/a")).await;
    assert_eq!(managers(&admin.ok(&format!("PUT {core}/a"), unchanged).await), [""; 0]);
}

#[tokio::test]
async fn the_writer_of_an_autoscalers_v1_status_owns_the_annotation_that_follows_from_it() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let admin = &apiserver.admin;
    let autoscalers = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers";

    let spec =
        json!({"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
    let mut autoscaler = admin
        .ok(&format!("POST {autoscalers}?fieldManager=one"), json!({"metadata": {"name": "a"}, "spec": spec}))
        .await;
    autoscaler["status"]["currentCPUUtilizationPercentage"] = 5.into();
    let written = admin.ok(&format!("PUT {autoscalers}/a/status?fieldManager=two"), autoscaler).await;

    let owned = json!({
        "f:metadata": {"f:annotations": {".": {}, "f:autoscaling.alpha.kubernetes.io/current-metrics": {}}},
        "f:status": {"f:currentCPUUtilizationPercentage": {}},
    });
    assert_eq!(managers(&written), ["one", "two"]);
    assert_eq!(written["metadata"]["managedFields"][1]["fieldsV1"], owned);
}
