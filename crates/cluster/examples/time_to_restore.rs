//! Prints how long it takes to save and to restore a live cluster, on a file and in memory.

use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube::runtime::wait::await_condition;
use serde_json::json;
use skiff_cluster::{Cluster, Options};

const ROUNDS: usize = 11;

#[tokio::main]
#[allow(clippy::print_stdout)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    for (pods, on_file) in [(0, true), (0, false), (1000, true), (1000, false)] {
        let folder = tempfile::tempdir()?;
        let mut options = Options::default();
        options.data_dir = on_file.then(|| folder.path().into());
        options.nodes = 10;
        let cluster = Cluster::start(options).await?;
        let deployments = Api::<Deployment>::default_namespaced(cluster.client());
        let labels = json!({"app": "web"});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "nginx"}]}});
        let spec =
            json!({"replicas": pods, "selector": {"matchLabels": labels}, "template": template});
        let web = serde_json::from_value(json!({"metadata": {"name": "web"}, "spec": spec}))?;
        deployments.create(&Default::default(), &web).await?;
        let ready = |web: Option<&Deployment>| {
            web.and_then(|web| web.status.as_ref()?.ready_replicas)
                .unwrap_or(0)
                == pods
        };
        await_condition(deployments, "web", ready).await?;

        let mut saves = Vec::new();
        let mut restores = Vec::new();
        let mut objects = 0;
        for _ in 0..ROUNDS {
            let start = Instant::now();
            let snapshot = cluster.snapshot().await?;
            let saved = Instant::now();
            cluster.restore(&snapshot).await?;
            saves.push(saved - start);
            restores.push(saved.elapsed());
            objects = snapshot.object_count();
        }
        let store = if on_file { "file" } else { "memory" };
        println!(
            "{store}, {pods} pods, {objects} objects: save {:.0?}, restore {:.0?}",
            median(saves),
            median(restores)
        );
    }
    Ok(())
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
