//! A simulated cluster does the same each time.

use std::time::Duration;

use serde_json::{Value, json};
use skiff_cluster::{Options, simulate};
use skiff_runtime::{Api, Connection, Key, Resource};

async fn create(connection: &Connection, resource: Resource, spec: Value) {
    let object = json!({"metadata": {"name": "web"}, "spec": spec});
    let api = Api::new(connection, resource);
    api.create("default", &object).await.unwrap();
}

/// More pods than fit, a Service, a schedule and an autoscaler, and then a node is lost.
async fn an_eventful_hour(connection: Connection) -> Vec<Value> {
    let labels = json!({"app": "web"});
    let container = json!({"name": "main", "image": "a", "resources": {"requests": {"cpu": "3"}}});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let task =
        json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "a"}]}});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});

    let objects = [
        (
            "apps/v1",
            "Deployment",
            "deployments",
            json!({"replicas": 45, "selector": {"matchLabels": labels}, "template": pod}),
        ),
        (
            "apps/v1",
            "StatefulSet",
            "statefulsets",
            json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": pod}),
        ),
        (
            "v1",
            "Service",
            "services",
            json!({"selector": labels, "ports": [{"port": 80}]}),
        ),
        (
            "batch/v1",
            "CronJob",
            "cronjobs",
            json!({"schedule": "*/10 * * * *", "jobTemplate": {"spec": {"template": task}}}),
        ),
        (
            "autoscaling/v1",
            "HorizontalPodAutoscaler",
            "horizontalpodautoscalers",
            json!({"scaleTargetRef": target, "minReplicas": 35, "maxReplicas": 50}),
        ),
    ];
    for (version, kind, plural, spec) in objects {
        create(&connection, Resource::new(version, kind, plural), spec).await;
    }
    skiff_clock::advance(Duration::from_mins(20)).await;

    let nodes = Api::new(&connection, skiff_runtime::resources::NODES);
    let silence = json!({"metadata": {"annotations": {"skiff/simulate": "silent"}}});
    nodes
        .patch(&Key::new("", "node-2"), &silence)
        .await
        .unwrap();
    skiff_clock::advance(Duration::from_mins(40)).await;

    let mut lists = Vec::new();
    for path in [
        "/api/v1/pods",
        "/api/v1/nodes",
        "/api/v1/events",
        "/api/v1/endpoints",
    ] {
        lists.push(connection.get_json(path).await.unwrap());
    }
    lists
}

fn objects(lists: &[Value]) -> impl Iterator<Item = &Value> {
    lists
        .iter()
        .flat_map(|list| list["items"].as_array().unwrap())
}

#[test]
fn the_same_seed_gives_the_same_objects_and_another_seed_others() {
    let run = |seed| {
        let mut options = Options::default();
        options.nodes = 4;
        simulate(options, seed, an_eventful_hour).unwrap()
    };

    let first = run(1);
    let pods = first[0]["items"].as_array().unwrap();
    assert!(pods.iter().any(|pod| pod["status"]["phase"] == "Pending"));
    assert!(pods.iter().any(|pod| pod["status"]["phase"] == "Succeeded"));

    let again = run(1);
    for (first, again) in objects(&first).zip(objects(&again)) {
        assert_eq!(first.to_string(), again.to_string());
    }
    assert!(again == first, "one run has more objects");
    assert!(run(2)[0] != first[0]);
}
