//! Times kube-scheduler and skiff's scheduler, each with its own apiserver, on pods that claim devices.
#![allow(clippy::print_stdout)]

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use skiff_runtime::resources::{NODES, PODS, SERVICE_ACCOUNTS};
use skiff_runtime::{Api, Connection, MetadataOnly, Resource, SharedInformer, View};
use tokio::process::Command;
use tokio::sync::mpsc;

use crate::parity::server::{Purpose, Server};
use crate::signals::Signals;
use crate::{plane, targets};

const DEVICES_A_NODE: usize = 8;
const DEVICES_A_POD: usize = 2;
const TARGET_FACTOR: f64 = 15.0;
/// Without a binding for this long, the run has failed.
const PATIENCE: Duration = Duration::from_secs(120);

const CLASSES: Resource = Resource::new("resource.k8s.io/v1", "DeviceClass", "deviceclasses");
const SLICES: Resource = Resource::new("resource.k8s.io/v1", "ResourceSlice", "resourceslices");
const CLAIMS: Resource = Resource::new("resource.k8s.io/v1", "ResourceClaim", "resourceclaims");

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The skiff binary.
    #[arg(long, default_value = "target/release/skiff")]
    skiff: PathBuf,
    /// Each has eight devices.
    #[arg(long, default_value_t = 500)]
    nodes: usize,
    /// Each claims two.
    #[arg(long, default_value_t = 2000)]
    pods: usize,
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let room = options.nodes * DEVICES_A_NODE / DEVICES_A_POD;
    ensure!(
        (2..=room).contains(&options.pods),
        "--pods must be from 2 to {room} for that many nodes"
    );
    let mut signals = Signals::catch()?;

    let mut scheduler = Command::new("kube-scheduler");
    scheduler.args(["--kube-api-qps=10000", "--kube-api-burst=10000"]);
    let server = signals.unless(Server::kubernetes(Purpose::Load)).await?;
    let theirs = signals.unless(measure(options, server, scheduler)).await?;

    let mut scheduler = Command::new(&options.skiff);
    scheduler.arg("scheduler");
    let server = signals
        .unless(Server::skiff(&options.skiff, Purpose::Load))
        .await?;
    let ours = signals.unless(measure(options, server, scheduler)).await?;

    for (name, seconds) in [("Kubernetes", theirs), ("skiff", ours)] {
        println!(
            "{name:10} {seconds:8.2} s  {:8.0} pods a second",
            options.pods as f64 / seconds
        );
    }
    println!("skiff is {:.1} times as fast", theirs / ours);

    let what = format!("skiff's time in percent of Kubernetes' ({TARGET_FACTOR} times as fast)");
    targets::judge(&[(what, 100.0 * ours / theirs, 100.0 / TARGET_FACTOR)])
}

/// The seconds from the first binding to the last, so that the scheduler's start does not count.
async fn measure(options: &Options, server: Server, mut scheduler: Command) -> Result<f64> {
    let admin = plane::connect(&server.kubeconfig()).await?;
    populate(&admin, options).await?;

    let (sender, mut bindings) = mpsc::channel(options.pods);
    let mut bound =
        SharedInformer::<MetadataOnly>::new(&admin, PODS, View::Fields("spec.nodeName!="));
    bound.on_change(move |old, _| {
        if old.is_none() {
            let _ = sender.try_send(Instant::now());
        }
    });

    scheduler
        .args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"])
        .arg(server.kubeconfig());
    let _scheduler = scheduler.stderr(Stdio::null()).kill_on_drop(true).spawn()?;

    let mut times = Vec::new();
    let all_bound = async {
        while times.len() < options.pods {
            let next = tokio::time::timeout(PATIENCE, bindings.recv())
                .await
                .ok()
                .flatten();
            times.push(next.with_context(|| format!("only {} pods were bound", times.len()))?);
        }
        anyhow::Ok(())
    };
    tokio::select! {
        outcome = all_bound => outcome?,
        () = bound.run() => {}
    }

    check_allocations(&admin, options.pods).await?;
    let (first, last) = times
        .first()
        .zip(times.last())
        .context("no pod was bound")?;
    Ok((*last - *first).as_secs_f64())
}

async fn populate(admin: &Connection, options: &Options) -> Result<()> {
    let selectors = |expression: &str| json!([{"cel": {"expression": expression}}]);
    let named = |name: String, spec: Value| json!({"metadata": {"name": name}, "spec": spec});

    let class = |_| {
        named(
            "gpu".into(),
            json!({"selectors": selectors("device.driver == 'gpu.example.com'")}),
        )
    };
    create(admin, CLASSES, "", 1, class).await?;
    create(
        admin,
        SERVICE_ACCOUNTS,
        "default",
        1,
        |_| json!({"metadata": {"name": "default"}}),
    )
    .await?;

    let size = json!({"cpu": "64", "memory": "512Gi", "pods": "110"});
    let node = |index| json!({"metadata": {"name": format!("node-{index}")}, "status": {"capacity": size}});
    create(admin, NODES, "", options.nodes, node).await?;

    let device = |index| {
        let attributes = json!({"model": {"string": "a100"}, "index": {"int": index}});
        json!({"name": format!("gpu-{index}"), "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}})
    };
    let devices: Vec<_> = (0..DEVICES_A_NODE).map(device).collect();
    let slice = |index| {
        let node = format!("node-{index}");
        let pool = json!({"name": node, "resourceSliceCount": 1});
        named(
            node.clone(),
            json!({"driver": "gpu.example.com", "nodeName": node, "pool": pool, "devices": devices}),
        )
    };
    create(admin, SLICES, "", options.nodes, slice).await?;

    let model = selectors("device.attributes['gpu.example.com'].model == 'a100'");
    let request = json!({"name": "gpus", "exactly": {"deviceClassName": "gpu", "count": DEVICES_A_POD, "selectors": model}});
    let claim = |index| {
        named(
            format!("job-{index}"),
            json!({"devices": {"requests": [request]}}),
        )
    };
    create(admin, CLAIMS, "default", options.pods, claim).await?;

    // No controller runs that would lift the taint of a new node.
    let resources =
        json!({"requests": {"cpu": "4", "memory": "16Gi"}, "claims": [{"name": "gpus"}]});
    let pod = |index| {
        let spec = json!({
            "containers": [{"name": "main", "image": "app", "resources": resources}],
            "resourceClaims": [{"name": "gpus", "resourceClaimName": format!("job-{index}")}],
            "tolerations": [{"operator": "Exists"}],
        });
        named(format!("job-{index}"), spec)
    };
    create(admin, PODS, "default", options.pods, pod).await
}

async fn create(
    admin: &Connection,
    resource: Resource,
    namespace: &str,
    count: usize,
    object: impl Fn(usize) -> Value,
) -> Result<()> {
    let api = Api::new(admin, resource);
    let api = &api;
    let create = |index| {
        let object = object(index);
        async move { api.create(namespace, &object).await.map(drop) }
    };
    Ok(stream::iter(0..count)
        .map(create)
        .buffer_unordered(32)
        .try_collect()
        .await?)
}

async fn check_allocations(admin: &Connection, pods: usize) -> Result<()> {
    let claims: Vec<Value> = Api::new(admin, CLAIMS).list("default", "").await?;
    let results = claims
        .iter()
        .filter_map(|it| it["status"]["allocation"]["devices"]["results"].as_array());

    let devices: BTreeSet<_> = results
        .flatten()
        .map(|it| (it["pool"].as_str(), it["device"].as_str()))
        .collect();
    ensure!(
        devices.len() == pods * DEVICES_A_POD,
        "{pods} pods have {} distinct devices",
        devices.len()
    );
    Ok(())
}
