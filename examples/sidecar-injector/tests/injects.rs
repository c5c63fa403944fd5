//! Runs the injector against an in-process cluster, through the real kubectl.

use std::process::Stdio;

use skiff_cluster::{Cluster, Options};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

#[tokio::test(flavor = "multi_thread")]
async fn only_labelled_pods_get_the_sidecar() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sidecar-injector"));
    let mut injector = command
        .arg("0")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let configuration = BufReader::new(injector.stdout.take().unwrap())
        .lines()
        .next_line()
        .await
        .unwrap()
        .unwrap();
    let advice = BufReader::new(injector.stderr.take().unwrap())
        .lines()
        .next_line()
        .await
        .unwrap()
        .unwrap();

    let folder = tempfile::TempDir::new().unwrap();
    std::fs::write(folder.path().join("webhook.json"), configuration).unwrap();
    let mut options = Options::default();
    let port = advice.rsplit(':').next().unwrap().parse().unwrap();
    options.service_routes.insert(
        "default/sidecar-injector".into(),
        ("127.0.0.1".into(), port),
    );
    let cluster = Cluster::start(options).await.unwrap();
    let kubectl = async |arguments: &str| {
        let mut command = Command::new("kubectl");
        command
            .args(arguments.split(' '))
            .current_dir(&folder)
            .env("KUBECONFIG", cluster.kubeconfig())
            .env("HOME", folder.path());
        let output = command
            .output()
            .await
            .expect("kubectl must be on PATH; `make test` sees to it");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    };

    kubectl("apply -f webhook.json").await;
    assert_eq!(
        kubectl("run a --image=a --labels=sidecar=proxy -o jsonpath={.spec.containers[*].name}")
            .await,
        "a proxy"
    );
    assert_eq!(
        kubectl("run b --image=b -o jsonpath={.spec.containers[*].name}").await,
        "b"
    );
    cluster.stop().await;
}
