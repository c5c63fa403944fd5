//! Clusters start side by side, and go when they are dropped.

use std::process::Command;

use k8s_openapi::api::core::v1::{ComponentStatus, ConfigMap};
use kube::Api;
use skiff_cluster::{Cluster, Options};

use crate::{bare, config_map};

#[tokio::test]
async fn clusters_keep_apart_and_answer_while_the_test_blocks() {
    let (one, other) =
        tokio::try_join!(Cluster::start(Options::default()), Cluster::start(bare())).unwrap();
    let maps = |cluster: &Cluster| Api::<ConfigMap>::default_namespaced(cluster.client());
    maps(&one)
        .create(&Default::default(), &config_map("a"))
        .await
        .unwrap();
    assert_eq!(maps(&other).get_opt("a").await.unwrap(), None);

    let home = tempfile::tempdir().unwrap();
    let mut kubectl = Command::new("kubectl");
    kubectl
        .args(["get", "nodes", "-o=name"])
        .env("KUBECONFIG", one.kubeconfig())
        .env("HOME", home.path());
    assert_eq!(
        String::from_utf8(kubectl.output().unwrap().stdout).unwrap(),
        "node/node-1\nnode/node-2\nnode/node-3\n"
    );

    let stranger = Api::<ConfigMap>::default_namespaced(one.client_as("alice", &[]).unwrap());
    let refusal = stranger.get("a").await.unwrap_err().to_string();
    assert!(refusal.contains(r#"User "alice" cannot get"#), "{refusal}");
}

#[tokio::test]
async fn a_dropped_cluster_frees_its_folder_for_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let mut options = bare();
    options.data_dir = Some(folder.path().into());
    let first = Cluster::start(options.clone()).await.unwrap();
    Api::default_namespaced(first.client())
        .create(&Default::default(), &config_map("a"))
        .await
        .unwrap();
    drop(first);
    let second = Cluster::start(options).await.unwrap();
    Api::<ConfigMap>::default_namespaced(second.client())
        .get("a")
        .await
        .unwrap();
}

#[tokio::test]
async fn a_started_cluster_reports_its_components_as_healthy() {
    let cluster = Cluster::start(bare()).await.unwrap();

    for name in ["controller-manager", "etcd-0", "scheduler"] {
        let component = Api::<ComponentStatus>::all(cluster.client())
            .get(name)
            .await
            .unwrap();
        assert_eq!(component.conditions.unwrap()[0].status, "True", "{name}");
    }
}
