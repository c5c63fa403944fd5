//! A reset between tests.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::Api;
use kube::runtime::wait::{await_condition, conditions};
use serde_json::json;
use skiff_cluster::{Cluster, Options};

use crate::config_map;

#[tokio::test]
async fn a_restore_resets_a_cluster_and_a_snapshot_starts_another() {
    let cluster = Cluster::start(Options::default()).await.unwrap();
    let maps = Api::<ConfigMap>::default_namespaced(cluster.client());
    let pods = Api::<Pod>::default_namespaced(cluster.client());
    let kept = maps
        .create(&Default::default(), &config_map("kept"))
        .await
        .unwrap();
    let clean = cluster.snapshot().await.unwrap();
    let pod = json!({"metadata": {"name": "web"}, "spec": {"containers": [{"name": "web", "image": "nginx"}]}});
    // Each round would fail on what the one before has left.
    for _ in 0..3 {
        maps.delete("kept", &Default::default()).await.unwrap();
        pods.create(
            &Default::default(),
            &serde_json::from_value(pod.clone()).unwrap(),
        )
        .await
        .unwrap();
        let running = await_condition(pods.clone(), "web", conditions::is_pod_running());
        tokio::time::timeout(Duration::from_secs(60), running)
            .await
            .unwrap()
            .unwrap();
        cluster.restore(&clean).await.unwrap();
    }

    let mut options = Options::default();
    options.snapshot = Some(clean);
    let other = Cluster::start(options).await.unwrap();
    let found = Api::<ConfigMap>::default_namespaced(other.client())
        .get("kept")
        .await
        .unwrap();
    assert_eq!(found.metadata.uid, kept.metadata.uid);
}
