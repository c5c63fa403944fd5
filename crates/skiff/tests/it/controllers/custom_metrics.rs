//! Autoscalers with custom and external metrics, which a small server gives through APIServices.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};

use super::either::{MANAGERS, until_event};
use super::{add_pod, until};
use crate::client::Client;
use crate::peers::Peer;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const AUTOSCALERS: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";
const FLAGS: &str = "--controllers=horizontalpodautoscaling --horizontal-pod-autoscaler-sync-period=300ms \
    --horizontal-pod-autoscaler-downscale-stabilization=0s";

/// Knows only the exact requests that Kubernetes makes.
fn answer(request: &Request<Bytes>, queue_length: u32) -> Response<String> {
    let path = request.uri().path().replace("%2A", "*");
    let parts: Vec<_> = path.splitn(5, '/').collect();
    let version = parts.get(2..4).unwrap_or_default().join("/");
    let mut query: Vec<_> = request.uri().query().unwrap_or("").split('&').collect();
    query.retain(|it| it.contains("Selector"));

    let of = |name: &str, value: &str| json!({"describedObject": {"name": name}, "value": value});
    let items = match (parts.get(4).copied(), &*query.join("&")) {
        (None, _) => {
            let list = json!({"kind": "APIResourceList", "groupVersion": version, "resources": []});
            return Response::new(list.to_string());
        }
        (Some("namespaces/default/pods/*/load"), "labelSelector=app%3Dweb") => {
            json!([of("one", "10"), of("two", "20")])
        }
        (
            Some("namespaces/default/ingresses.networking.k8s.io/front/hits"),
            "metricLabelSelector=verb%3DGET",
        ) => {
            json!([of("front", "90")])
        }
        (Some("namespaces/default/metrics/users"), "") => json!([of("default", "1500m")]),
        (Some("namespaces/default/queue"), "labelSelector=name%3Djobs") => {
            json!([{"value": queue_length.to_string()}, {"value": queue_length.to_string()}])
        }
        _ => return Response::builder().status(404).body("{}".into()).unwrap(),
    };

    let kind = match version.starts_with("external") {
        true => "ExternalMetricValueList",
        false => "MetricValueList",
    };
    Response::new(json!({"apiVersion": version, "kind": kind, "items": items}).to_string())
}

async fn metrics_server(queue_length: Arc<AtomicU32>) -> (Peer, String) {
    let peer = Peer::start("metrics.default.svc", move |request| {
        let mut response = answer(&request, queue_length.load(Relaxed));
        let json = "application/json".parse().unwrap();
        response.headers_mut().insert("content-type", json);
        std::future::ready(response)
    })
    .await;

    let route = format!("--service-route=default/metrics=127.0.0.1:{}", peer.port);
    (peer, route)
}

async fn register(admin: &Client, peer: &Peer, name: &str) {
    let services = "/apis/apiregistration.k8s.io/v1/apiservices";
    let (version, group) = name.split_once('.').unwrap();
    let spec = json!({
        "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 1,
        "service": {"namespace": "default", "name": "metrics"}, "caBundle": peer.ca_bundle,
    });

    let service = json!({"metadata": {"name": name}, "spec": spec});
    admin.ok(&format!("POST {services}"), service).await;
    let url = format!("{services}/{name}");
    until(admin, &url, "/status/conditions/0/status", json!("True")).await;
}

/// A Deployment with two ready pods, and its autoscaler.
async fn add_web(admin: &Client, min_replicas: u32, metrics: Value) {
    let labels = json!({"app": "web"});
    let pod = json!({"containers": [{"name": "main", "image": "app"}]});
    let spec = json!({
        "replicas": 2,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    let deployment = json!({"metadata": {"name": "web"}, "spec": spec});
    admin.ok(&format!("POST {DEPLOYMENTS}"), deployment).await;
    let status = json!({"status": {"replicas": 2}});
    admin
        .ok(&format!("PATCH {DEPLOYMENTS}/web/status"), status)
        .await;
    for name in ["one", "two"] {
        add_pod(admin, name, json!({}), "Running").await;
    }

    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "minReplicas": min_replicas, "maxReplicas": 20, "metrics": metrics,
    });
    let autoscaler = json!({"metadata": {"name": "web"}, "spec": spec});
    admin.ok(&format!("POST {AUTOSCALERS}"), autoscaler).await;
}

async fn until_replicas(admin: &Client, replicas: u32) {
    let deployment = format!("{DEPLOYMENTS}/web");
    until(admin, &deployment, "/spec/replicas", json!(replicas)).await;
}

fn queue() -> Value {
    json!({"type": "External", "external": {"metric": {"name": "Queue", "selector": {"matchLabels": {"name": "jobs"}}}}})
}

/// The metric with a `target`, and with the `current` value that its status should show.
fn with(mut metric: Value, target: &str, wanted: &str, current: &str) -> [Value; 2] {
    let source = metric["type"].as_str().unwrap().to_lowercase();
    let field = if target == "Value" {
        "value"
    } else {
        "averageValue"
    };

    let mut status = metric.clone();
    status[&source]["current"] = json!({field: current});
    metric[&source]["target"] = json!({"type": target, field: wanted});
    [metric, status]
}

#[tokio::test]
async fn each_type_of_metric_and_target_gives_its_replicas_and_its_status() {
    let pods = json!({"type": "Pods", "pods": {"metric": {"name": "load"}}});
    let ingress = json!({"type": "Object", "object": {
        "describedObject": {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "name": "front"},
        "metric": {"name": "hits", "selector": {"matchLabels": {"verb": "GET"}}},
    }});
    let namespace = json!({"type": "Object", "object": {
        "describedObject": {"apiVersion": "v1", "kind": "Namespace", "name": "other"},
        "metric": {"name": "users"},
    }});
    let cases = [
        (with(pods.clone(), "AverageValue", "10", "15"), 3),
        (with(ingress.clone(), "Value", "40", "90"), 5),
        (with(ingress, "AverageValue", "10", "45"), 9),
        (with(namespace, "Value", "500m", "1500m"), 6),
        (with(queue(), "Value", "4", "14"), 7),
        (with(queue(), "AverageValue", "4", "7"), 4),
    ];

    for (manager, version) in MANAGERS.into_iter().zip(["v1beta2", "v1beta1", "v1beta2"]) {
        let (peer, route) = metrics_server(Arc::new(7.into())).await;
        let (site, apiserver) = manager.cluster(&[&route]).await;
        let admin = &apiserver.admin;
        register(admin, &peer, &format!("{version}.custom.metrics.k8s.io")).await;
        register(admin, &peer, "v1beta1.external.metrics.k8s.io").await;
        let _controller = manager.start(&site, FLAGS);

        let mut unknown = with(pods.clone(), "AverageValue", "1", "")[0].clone();
        unknown["pods"]["metric"]["name"] = json!("unknown");
        add_web(admin, 1, json!([unknown])).await;
        let autoscaler = format!("{AUTOSCALERS}/web");
        let reason = "FailedGetPodsMetric";
        until(
            admin,
            &autoscaler,
            "/status/conditions/1/reason",
            json!(reason),
        )
        .await;
        until_event(admin, "web", reason, "unable to get metric unknown").await;
        until_event(admin, "web", "FailedComputeMetricsReplicas", "unknown").await;

        for ([metric, status], replicas) in cases.clone() {
            let patch = json!({"spec": {"metrics": [metric]}});
            admin.ok(&format!("PATCH {autoscaler}"), patch).await;
            until(
                admin,
                &autoscaler,
                "/status/currentMetrics",
                json!([status]),
            )
            .await;
            until_replicas(admin, replicas).await;
        }
        let scaled = "New size: 3; reason: pods metric load above target";
        until_event(admin, "web", "SuccessfulRescale", scaled).await;
    }
}

#[tokio::test]
async fn an_external_metric_scales_to_zero_and_back() {
    let gate = "--feature-gates=HPAScaleToZero=true";
    for manager in MANAGERS {
        let length = Arc::new(AtomicU32::new(0));
        let (peer, route) = metrics_server(length.clone()).await;
        let (site, apiserver) = manager.cluster(&[&route, gate]).await;
        let admin = &apiserver.admin;
        register(admin, &peer, "v1beta1.external.metrics.k8s.io").await;
        let _controller = manager.start(&site, &format!("{FLAGS} {gate}"));

        let autoscaler = format!("{AUTOSCALERS}/web");
        let has_condition = &*manager.release() >= "1.36";
        let until_condition = async |reason: &str| {
            let expected = json!(has_condition.then_some(reason));
            until(admin, &autoscaler, "/status/conditions/3/reason", expected).await;
        };

        let [metric, _] = with(queue(), "Value", "4", "");
        add_web(admin, 0, json!([metric])).await;
        until_replicas(admin, 0).await;
        until_condition("ScaledToZero").await;

        length.store(2, Relaxed);
        until_replicas(admin, 1).await;
        until_condition("NotScaledToZero").await;
    }
}
