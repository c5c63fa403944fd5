//! In a process of its own, because it counts that process's threads and files.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use skiff_cluster::{Cluster, Options};

#[tokio::test]
async fn a_dropped_cluster_leaves_no_port_thread_task_or_file() {
    let held = || {
        let [threads, files] = ["task", "fd"].map(|part| {
            std::fs::read_dir(format!("/proc/self/{part}"))
                .unwrap()
                .count()
        });
        (
            threads,
            files,
            tokio::runtime::Handle::current()
                .metrics()
                .num_alive_tasks(),
        )
    };
    let before = held();
    let cluster = Cluster::start(Options::default()).await.unwrap();
    let address = cluster.address();
    let kubeconfig = cluster.kubeconfig().to_owned();
    let pods = kube::Api::<Pod>::all(cluster.client());
    let watch = pods.watch(&Default::default(), "0").await.unwrap();
    assert!(kubeconfig.exists() && held() > before);
    drop(cluster);
    assert!(!kubeconfig.exists());
    drop(std::net::TcpListener::bind(address).unwrap());

    // The test's own end of each connection closes on the test's runtime.
    drop(watch);
    drop(pods);
    let deadline = Instant::now() + Duration::from_secs(60);
    while held() != before {
        assert!(Instant::now() < deadline, "{:?} after {before:?}", held());
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
