//! Runs the operator against an in-process cluster, through the real kubectl.

use std::process::Stdio;

use skiff_cluster::{Cluster, Options};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

#[tokio::test(flavor = "multi_thread")]
async fn a_website_gets_pods_and_a_status_and_leaves_nothing_behind() {
    let folder = tempfile::TempDir::new().unwrap();
    let cluster = Cluster::start(Options::default()).await.unwrap();
    let command = |program: &str| {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", folder.path()).kill_on_drop(true);
        command
    };
    let mut operator = command(env!("CARGO_BIN_EXE_website-operator")).stdout(Stdio::piped()).spawn().unwrap();
    let first_line = BufReader::new(operator.stdout.take().unwrap()).lines().next_line().await.unwrap();
    assert_eq!(first_line.as_deref(), Some("watching Websites"));
    let kubectl = async |arguments: &str| {
        let output = command("kubectl").args(arguments.split(' ')).output().await.expect("kubectl must be on PATH");
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };

    kubectl("apply -f website.yaml").await;
    kubectl("wait website/blog --for=jsonpath={.status.readyReplicas}=2 --timeout=90s").await;
    assert_eq!(kubectl("get websites").await, "NAME   READY\nblog   2\n");
    assert_eq!(kubectl("get configmap/websites -o jsonpath={.data.blog}").await, "nginx:1.29");
    kubectl(r#"patch website/blog --type=merge -p {"spec":{"replicas":3}}"#).await;
    kubectl("wait website/blog --for=jsonpath={.status.readyReplicas}=3 --timeout=90s").await;

    kubectl("delete website/blog --timeout=90s").await;
    assert_eq!(kubectl("get configmap/websites -o jsonpath={.data}").await, "");
    kubectl("wait deployment/blog --for=delete --timeout=90s").await;
    cluster.stop().await;
}
