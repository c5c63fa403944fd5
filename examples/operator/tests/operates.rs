//! Runs the operator against an in-process cluster, through the real kubectl and under injected faults.

use std::process::Stdio;
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::Patch;
use kube::runtime::wait::await_condition;
use serde_json::json;
use skiff_cluster::{Cluster, Effect, Fault, Options};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use website_operator::{Website, WebsiteSpec};

const OPERATOR: &str = "website-operator";
const PATIENCE: Duration = Duration::from_secs(90);

#[tokio::test(flavor = "multi_thread")]
async fn a_website_gets_pods_and_a_status_and_leaves_nothing_behind() {
    let folder = tempfile::TempDir::new().unwrap();
    let cluster = Cluster::start(Options::default()).await.unwrap();
    let command = |program: &str| {
        let mut command = Command::new(program);
        command
            .env("KUBECONFIG", cluster.kubeconfig())
            .env("HOME", folder.path())
            .kill_on_drop(true);
        command
    };
    let mut operator = command(env!("CARGO_BIN_EXE_website-operator"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let first_line = BufReader::new(operator.stdout.take().unwrap())
        .lines()
        .next_line()
        .await
        .unwrap();
    assert_eq!(first_line.as_deref(), Some("watching Websites"));
    let kubectl = async |arguments: &str| {
        let output = command("kubectl")
            .args(arguments.split(' '))
            .output()
            .await
            .expect("kubectl must be on PATH");
        assert!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    };

    kubectl("apply -f website.yaml").await;
    kubectl("wait website/blog --for=jsonpath={.status.readyReplicas}=2 --timeout=90s").await;
    assert_eq!(kubectl("get websites").await, "NAME   READY\nblog   2\n");
    assert_eq!(
        kubectl("get configmap/websites -o jsonpath={.data.blog}").await,
        "nginx:1.29"
    );
    kubectl(r#"patch website/blog --type=merge -p {"spec":{"replicas":3}}"#).await;
    kubectl("wait website/blog --for=jsonpath={.status.readyReplicas}=3 --timeout=90s").await;

    kubectl("delete website/blog --timeout=90s").await;
    assert_eq!(
        kubectl("get configmap/websites -o jsonpath={.data}").await,
        ""
    );
    kubectl("wait deployment/blog --for=delete --timeout=90s").await;
    cluster.stop().await;
}

#[tokio::test]
async fn it_survives_conflicts() {
    lives_through(Effect::Conflict).await;
}

#[tokio::test]
async fn it_survives_lost_replies() {
    lives_through(Effect::LoseReply).await;
}

#[tokio::test]
async fn it_catches_up_after_its_watches_expire() {
    let (cluster, websites) = start().await;
    create(&websites).await;
    // Every watch ends at once, so the operator can learn of the change only by listing again.
    for resource in ["websites", "deployments"] {
        cluster
            .add_fault(
                Fault::new(Effect::ExpireWatch)
                    .user(OPERATOR)
                    .resource(resource),
            )
            .await
            .unwrap();
    }
    websites
        .patch(
            "blog",
            &Default::default(),
            &Patch::Merge(json!({"spec": {"replicas": 3}})),
        )
        .await
        .unwrap();
    until_ready(&websites, 3).await;
    assert!(fired(&cluster).await.iter().all(|times| *times > 0));
}

/// Each kind of write that the operator makes goes wrong once, as the Website comes and again as it goes.
async fn lives_through(effect: Effect) {
    let (cluster, websites) = start().await;
    let inject = async |resources: &[&str]| {
        for resource in resources {
            cluster
                .add_fault(
                    Fault::new(effect)
                        .user(OPERATOR)
                        .resource(resource)
                        .times(1),
                )
                .await
                .unwrap();
        }
    };
    let directory = async || {
        let directory = Api::<ConfigMap>::default_namespaced(cluster.client())
            .get("websites")
            .await
            .unwrap();
        json!(directory.data.unwrap_or_default())
    };
    inject(&["websites", "configmaps", "deployments", "websites/status"]).await;
    create(&websites).await;
    assert_eq!(
        (fired(&cluster).await, directory().await),
        (vec![1; 4], json!({"blog": "nginx"}))
    );

    inject(&["configmaps", "websites"]).await;
    websites.delete("blog", &Default::default()).await.unwrap();
    let deployments = Api::<Deployment>::default_namespaced(cluster.client());
    let collected = await_condition(deployments, "blog", |deployment: Option<&Deployment>| {
        deployment.is_none()
    });
    tokio::time::timeout(PATIENCE, collected)
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        (fired(&cluster).await, directory().await),
        (vec![1; 6], json!({}))
    );
}

/// The operator runs under a name of its own, so that faults meet it alone.
async fn start() -> (Cluster, Api<Website>) {
    let mut options = Options::default();
    options.enable_faults = true;
    let cluster = Cluster::start(options).await.unwrap();
    website_operator::install(cluster.client()).await.unwrap();
    tokio::spawn(website_operator::run(
        cluster.client_as(OPERATOR, &["system:masters"]).unwrap(),
    ));
    let websites = Api::default_namespaced(cluster.client());
    (cluster, websites)
}

async fn create(websites: &Api<Website>) {
    let blog = Website::new(
        "blog",
        WebsiteSpec {
            image: "nginx".into(),
            replicas: 2,
        },
    );
    websites.create(&Default::default(), &blog).await.unwrap();
    until_ready(websites, 2).await;
}

async fn until_ready(websites: &Api<Website>, pods: i32) {
    let is_ready = |website: Option<&Website>| {
        website.and_then(|it| Some(it.status.as_ref()?.ready_replicas)) == Some(pods)
    };
    tokio::time::timeout(
        PATIENCE,
        await_condition(websites.clone(), "blog", is_ready),
    )
    .await
    .unwrap()
    .unwrap();
}

async fn fired(cluster: &Cluster) -> Vec<u64> {
    cluster
        .faults()
        .await
        .unwrap()
        .iter()
        .map(|fault| fault.fired)
        .collect()
}
