//! The verbs, on both stores.

use serde_json::{Value, json};

use crate::client::{Client, JSON, names, version};
use crate::programs::{Site, Store, eventually};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

async fn on_both_stores(test: impl AsyncFn(&Client)) {
    for store in [Store::Embedded, Store::Etcd] {
        let site = Site::new(store).await;
        test(&site.apiserver(&[]).await.admin).await;
    }
}

async fn create(client: &Client, name: &str, labels: Value) -> Value {
    client
        .ok(
            &format!("POST {MAPS}"),
            json!({"metadata": {"name": name, "labels": labels}, "data": {"count": "0"}}),
        )
        .await
}

#[tokio::test]
async fn bad_input_gets_a_status_and_changes_nothing() {
    on_both_stores(async |client| {
        let stored = create(client, "a", json!({})).await;
        let deep = "[".repeat(100_000);
        let huge = "x".repeat(4 << 20);
        let cases = [
            (
                "POST ",
                JSON,
                r#"{"metadata":{"name":"a"}}"#,
                409,
                "AlreadyExists",
            ),
            (
                "POST ",
                JSON,
                r#"{"metadata":{"name":"B"}}"#,
                422,
                "Invalid",
            ),
            (
                "POST ",
                JSON,
                r#"{"metadata":{"name":"b","namespace":"other"}}"#,
                400,
                "BadRequest",
            ),
            (
                "POST ?fieldValidation=Strict",
                JSON,
                r#"{"metadata":{"name":"b"},"Data":{}}"#,
                400,
                "BadRequest",
            ),
            ("POST ", JSON, "null", 422, "Invalid"),
            ("POST ", JSON, &deep, 400, "BadRequest"),
            ("POST ", "application/yaml", &deep, 400, "BadRequest"),
            ("POST ", JSON, &huge, 413, "RequestEntityTooLarge"),
            (
                "POST ",
                "application/vnd.kubernetes.protobuf",
                "k8s\0\x12\x7f",
                400,
                "BadRequest",
            ),
            ("POST ", "text/plain", "{}", 415, "UnsupportedMediaType"),
            ("POST /a", JSON, "{}", 405, "MethodNotAllowed"),
            (
                "PUT /a",
                JSON,
                r#"{"metadata":{"name":"a","resourceVersion":"1"}}"#,
                409,
                "Conflict",
            ),
            (
                "PUT /a",
                JSON,
                r#"{"metadata":{"name":"a","uid":"other"}}"#,
                409,
                "Conflict",
            ),
            (
                "PUT /b",
                JSON,
                r#"{"metadata":{"name":"b"}}"#,
                404,
                "NotFound",
            ),
            (
                "PATCH /a",
                "application/json-patch+json",
                r#"[{"op":"replace","path":"","value":7}]"#,
                422,
                "Invalid",
            ),
            (
                "PATCH /a",
                "application/merge-patch+json",
                r#"{"metadata":7}"#,
                422,
                "Invalid",
            ),
            (
                "PATCH /a",
                "application/strategic-merge-patch+json",
                "[]",
                400,
                "BadRequest",
            ),
            (
                "PATCH /a",
                "application/apply-patch+yaml",
                "{}",
                422,
                "Invalid",
            ),
            (
                "DELETE /a",
                JSON,
                r#"{"preconditions":{"uid":"other"}}"#,
                409,
                "Conflict",
            ),
            ("DELETE /a", JSON, "[]", 400, "BadRequest"),
            ("GET ?labelSelector=a+b", JSON, "", 400, "BadRequest"),
            ("GET ?fieldSelector=data=a", JSON, "", 400, "BadRequest"),
            ("GET ?continue=e30", JSON, "", 400, "BadRequest"),
            ("GET /%2e%2e", JSON, "", 400, "BadRequest"),
        ];
        for (request, content_type, body, code, reason) in cases {
            let response = client
                .raw(
                    &request.replace(' ', &format!(" {MAPS}")),
                    content_type,
                    JSON,
                    body.into(),
                )
                .await;
            let status: Value = serde_json::from_slice(response.body()).unwrap();
            assert_eq!(
                (response.status().as_u16(), status["reason"].as_str()),
                (code, Some(reason)),
                "{request} {body:.80}: {status}"
            );
        }
        assert_eq!(client.get(&format!("{MAPS}/a")).await, stored);
        assert_eq!(names(&client.get(MAPS).await), ["a"]);
    })
    .await;
}

#[tokio::test]
async fn concurrent_writers_lose_no_update() {
    on_both_stores(async |client| {
        create(client, "a", json!({})).await;
        let url = format!("{MAPS}/a");
        let writer = async |writer: usize| {
            client
                .ok(
                    &format!("PATCH {url}"),
                    json!({"data": {format!("writer-{writer}"): ""}}),
                )
                .await;
            loop {
                let mut map = client.get(&url).await;
                map["data"]["count"] = (map["data"]["count"]
                    .as_str()
                    .unwrap()
                    .parse::<u32>()
                    .unwrap()
                    + 1)
                .to_string()
                .into();
                match client.call(&format!("PUT {url}"), map).await.0 {
                    200 => break,
                    code => assert_eq!(code, 409),
                }
            }
        };
        futures::future::join_all((0..12).map(writer)).await;
        let data = client.get(&url).await["data"].take();
        assert_eq!(
            (data["count"].as_str(), data.as_object().unwrap().len()),
            (Some("12"), 13)
        );
    })
    .await;
}

#[tokio::test]
async fn pages_are_one_snapshot_and_a_watch_goes_on_from_it() {
    on_both_stores(async |client| {
        for name in ["a", "b", "c"] {
            create(client, name, json!({"in": "yes"})).await;
        }
        let first = client.get(&format!("{MAPS}?limit=1")).await;
        client.ok(&format!("DELETE {MAPS}/b"), Value::Null).await;
        client.ok(&format!("PATCH {MAPS}/a"), json!({"data": {"count": "0"}})).await;
        client.ok(&format!("PATCH {MAPS}/c"), json!({"metadata": {"labels": null}})).await;
        create(client, "d", json!({})).await;
        client.ok(&format!("PATCH {MAPS}/d"), json!({"metadata": {"labels": {"in": "yes"}}})).await;

        let rest = client.get(&format!("{MAPS}?limit=5&continue={}", first["metadata"]["continue"].as_str().unwrap())).await;
        assert_eq!((names(&first), names(&rest), version(&rest)), (vec!["a"], vec!["b", "c"], version(&first)));
        let mut watch = client.watch(&format!("{MAPS}?watch=1&labelSelector=in=yes&resourceVersion={}", version(&first))).await;
        for wanted in [["DELETED", "b"], ["DELETED", "c"], ["ADDED", "d"]] {
            let event = watch.next().await;
            assert_eq!(json!([event["type"], event["object"]["metadata"]["name"]]), json!(wanted));
        }

        let streamed = "watch=1&labelSelector=in&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
        let mut watch = client.watch(&format!("{MAPS}?{streamed}")).await;
        let events = [watch.next().await, watch.next().await, watch.next().await];
        assert_eq!(events.each_ref().map(|event| event["type"].as_str().unwrap()), ["ADDED", "ADDED", "BOOKMARK"]);
        assert_eq!(events[2]["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"], "true");
    })
    .await;
}

#[tokio::test]
async fn after_a_restart_objects_are_whole_and_old_watches_get_410() {
    for store in [Store::Embedded, Store::Etcd] {
        let site = Site::new(store).await;
        let mut first = site.apiserver(&[]).await;
        let old = create(&first.admin, "a", json!({})).await;
        // As JSON this is larger than etcd takes.
        let quotes = first
            .admin
            .ok(
                &format!("POST {MAPS}"),
                json!({"metadata": {"name": "b"}, "data": {"k": "\"".repeat(1_000_000)}}),
            )
            .await;
        first.process.kill().await.unwrap();

        let client = site.apiserver(&[]).await;
        assert!(client.admin.get(&format!("{MAPS}/b")).await == quotes);
        let event = client
            .admin
            .watch(&format!("{MAPS}?watch=1&resourceVersion={}", version(&old)))
            .await
            .next()
            .await;
        assert_eq!(
            json!([event["type"], event["object"]["code"]]),
            json!(["ERROR", 410])
        );
    }
}

#[tokio::test]
async fn two_apiservers_on_one_etcd_answer_as_one() {
    let site = Site::new(Store::Etcd).await;
    let servers = [site.apiserver(&[]).await, site.apiserver(&[]).await];
    for round in 0..30 {
        let one = &servers[round % 2].admin;
        let other = &servers[1 - round % 2].admin;
        let url = format!("{MAPS}/map-{round}");
        create(one, &format!("map-{round}"), json!({})).await;
        other
            .ok(&format!("PATCH {url}"), json!({"data": {"count": "1"}}))
            .await;
        // Against a stale cache this would look like a write that changes nothing.
        one.ok(&format!("PATCH {url}"), json!({"data": {"count": "0"}}))
            .await;
        assert_eq!(other.get(&url).await["data"]["count"], "0");
    }
}

#[tokio::test]
async fn an_event_is_one_object_under_two_apis_until_it_expires() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&["--event-ttl=2s"]).await;
    let mut watch = apiserver
        .admin
        .watch("/apis/events.k8s.io/v1/events?watch=1")
        .await;
    let event = json!({"metadata": {"name": "a"}, "involvedObject": {"namespace": "default"}, "message": "seen"});
    apiserver
        .admin
        .ok("POST /api/v1/namespaces/default/events", event)
        .await;
    for kind in ["ADDED", "DELETED"] {
        let event = watch.next().await;
        assert_eq!(
            json!([event["type"], event["object"]["note"]]),
            json!([kind, "seen"])
        );
    }
}

#[tokio::test]
async fn the_kubernetes_service_lists_every_live_apiserver() {
    let site = Site::new(Store::Etcd).await;
    // These addresses are only written down.
    let servers = [
        site.apiserver(&["--advertise-address=192.0.2.1"]).await,
        site.apiserver(&["--advertise-address=192.0.2.2"]).await,
    ];
    eventually(async || {
        let (_, endpoints) = servers[0]
            .admin
            .call(
                "GET /api/v1/namespaces/default/endpoints/kubernetes",
                Value::Null,
            )
            .await;
        let both = endpoints["subsets"][0]["addresses"]
            == json!([{"ip": "192.0.2.1"}, {"ip": "192.0.2.2"}]);
        both.then_some(()).ok_or(endpoints.to_string())
    })
    .await;
}

#[tokio::test]
async fn a_field_applied_under_one_version_goes_when_it_is_left_out_under_another() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    for (version, least, want) in [
        ("v2", Some(2), 2),
        ("v1", None, 1),
        ("v1", Some(3), 3),
        ("v2", None, 1),
    ] {
        let mut spec = json!({"maxReplicas": 5, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
        least
            .into_iter()
            .for_each(|least| spec["minReplicas"] = least.into());
        let body = json!({"apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec});
        let request = format!(
            "PATCH /apis/autoscaling/{version}/namespaces/default/horizontalpodautoscalers/a?fieldManager=one"
        );
        let response = apiserver
            .admin
            .raw(
                &request,
                "application/apply-patch+yaml",
                JSON,
                body.to_string().into(),
            )
            .await;
        let applied: Value = serde_json::from_slice(response.body()).unwrap();
        assert_eq!(applied["spec"]["minReplicas"], want, "{applied}");
    }
}

#[tokio::test]
async fn a_status_write_through_another_version_leaves_the_spec_alone() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let url = |version| {
        format!("/apis/autoscaling/{version}/namespaces/default/horizontalpodautoscalers")
    };
    let metrics = ["cpu", "memory"].map(|name| json!({"type": "Resource", "resource": {"name": name, "target": {"type": "Utilization", "averageUtilization": 50}}}));
    let spec = json!({"maxReplicas": 5, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}, "metrics": metrics});
    let created = apiserver
        .admin
        .ok(
            &format!("POST {}", url("v2")),
            json!({"metadata": {"name": "a"}, "spec": spec}),
        )
        .await;
    apiserver
        .admin
        .ok(
            &format!("PATCH {}/a/status", url("v1")),
            json!({"status": {"currentReplicas": 2}}),
        )
        .await;
    let stored = apiserver.admin.get(&format!("{}/a", url("v2"))).await;
    assert_eq!(
        (&stored["spec"], &stored["status"]["currentReplicas"]),
        (&created["spec"], &json!(2))
    );
}

#[tokio::test]
async fn an_empty_list_or_map_raises_the_generation_of_a_network_policy() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let client = &apiserver.admin;
    let policies = "/apis/networking.k8s.io/v1/namespaces/default/networkpolicies";

    let cases = [
        (json!({"egress": []}), 3),
        (json!({"podSelector": {"matchLabels": {}}}), 3),
        (json!({"ingress": [{"ports": []}]}), 3),
        (json!({"policyTypes": []}), 1),
        (json!({"ingress": null}), 1),
    ];
    for (number, (spec, generation)) in cases.into_iter().enumerate() {
        let policy =
            json!({"metadata": {"name": format!("p{number}"), "finalizers": []}, "spec": spec});
        let created = client.ok(&format!("POST {policies}"), policy.clone()).await;
        client
            .ok(&format!("PUT {policies}/p{number}"), policy.clone())
            .await;
        let patched = client
            .ok(&format!("PATCH {policies}/p{number}"), policy)
            .await;

        assert_eq!(patched["metadata"]["generation"], generation, "{spec}");
        assert_eq!(patched["spec"], created["spec"]);
    }
}

#[tokio::test]
async fn a_huge_quantity_is_judged_by_all_its_digits_and_stored_as_kubernetes_does() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let create = async |request: &str, limit: &str| {
        let resources = json!({"requests": {"memory": request}, "limits": {"memory": limit}});
        let spec = json!({"containers": [{"name": "a", "image": "a", "resources": resources}]});
        let template = json!({"metadata": {"generateName": "a"}, "template": {"spec": spec}});
        let (code, answer) = apiserver
            .admin
            .call("POST /api/v1/namespaces/default/podtemplates", template)
            .await;
        (
            code,
            answer["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"].clone(),
        )
    };
    let long = |last: u8| format!("1{}{last}", "0".repeat(39));

    assert_eq!(create("2", "1000E").await, (201, json!("1")));
    assert_eq!(create("1000E", "2").await.0, 422);
    assert_eq!(create(&long(1), &long(2)).await, (201, json!(long(2))));
    assert_eq!(create(&long(2), &long(1)).await.0, 422);
}

#[tokio::test]
async fn an_unchanged_write_through_autoscaling_v1_stores_its_round_trip() {
    let site = Site::new(Store::Embedded).await;
    let apiserver = site.apiserver(&[]).await;
    let client = &apiserver.admin;
    let [v1, v2] = ["v1", "v2"]
        .map(|it| format!("/apis/autoscaling/{it}/namespaces/default/horizontalpodautoscalers"));
    let current = async || {
        client.get(&format!("{v2}/a")).await["status"]["currentMetrics"][0]["resource"]["current"]
            .clone()
    };

    let spec = json!({"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
    client
        .ok(
            &format!("POST {v1}"),
            json!({"metadata": {"name": "a"}, "spec": spec}),
        )
        .await;
    let measured = json!({"status": {"currentCPUUtilizationPercentage": 3}});
    let seen = client.ok(&format!("PATCH {v1}/a/status"), measured).await;
    assert_eq!(client.ok(&format!("PUT {v1}/a"), seen.clone()).await, seen);
    assert_eq!(current().await, json!({"averageUtilization": 3}));

    let written = client.ok(&format!("PUT {v1}/a/status"), seen).await;
    assert_eq!(
        current().await,
        json!({"averageUtilization": 3, "averageValue": "0"})
    );
    assert_eq!(
        client
            .ok(&format!("PUT {v1}/a/status"), written.clone())
            .await,
        written
    );
}
