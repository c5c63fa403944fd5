//! The latency of short calls beside a flood of lists, and beside watchers that never read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use skiff_runtime::Connection;
use tokio::time::Instant;

use super::{JSON, Row, call, send};
use crate::plane::{Plane, connect};
use crate::scale::population::template;

pub(super) const PODS: &str = "/api/v1/namespaces/default/pods";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const MAX_P99_MILLISECONDS: f64 = 100.0;
const MAX_KILOBYTES_A_WATCHER: f64 = 500.0;
/// Of each kind, one every 20 ms.
const PROBES: u32 = 500;
const FLOOD_CONNECTIONS: usize = 20;
const LISTS_A_CONNECTION: usize = 25;
const WATCHERS: usize = 1000;
const FORMATS: [(&str, &str); 4] = [
    ("protobuf", "application/vnd.kubernetes.protobuf"),
    ("JSON", JSON),
    ("tables", "application/json;as=Table;g=meta.k8s.io;v=v1"),
    ("YAML", "application/yaml"),
];

pub(super) async fn flood(plane: &Plane) -> Result<Vec<Row>> {
    fill(&plane.admin, 10_000).await?;
    let role = json!({"metadata": {"name": "flood"}, "subjects": [{"kind": "User", "name": "flood"}],
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}});
    call(
        &plane.admin,
        "POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
        JSON,
        &role.to_string(),
    )
    .await?;
    let leader = leader(plane).await?;

    let mut rows = Vec::new();
    for (name, accept) in FORMATS {
        let kubeconfig = plane.kubeconfig("");
        let counts = Arc::<[AtomicUsize; 2]>::default();
        let counted = counts.clone();
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();

        // On a thread of its own, or reading the lists would delay the probes.
        let flood = std::thread::spawn(move || {
            crate::block_on(async {
                let links =
                    try_join_all((0..FLOOD_CONNECTIONS).map(|_| connect(&kubeconfig))).await?;
                let links = links
                    .iter()
                    .cycle()
                    .take(FLOOD_CONNECTIONS * LISTS_A_CONNECTION);
                tokio::select! {
                    ended = try_join_all(links.map(|link| list_for_ever(link, accept, &counted))) => ended.map(drop),
                    _ = stopped => Ok(()),
                }
            })
        });

        let figures = probe(&leader).await;
        drop(stop);
        flood.join().map_err(|_| anyhow!("the flood crashed"))??;

        let [bytes, refused] = counts.each_ref().map(|count| count.load(Ordering::Relaxed));
        ensure!(refused > 0, "no list was refused, so this was no flood");
        let beside = format!(
            "beside lists as {name} ({} MB sent, {refused} refused)",
            bytes >> 20
        );
        rows.extend(figures?.map(|(what, p99)| {
            (
                format!("p99 of {what} {beside} (ms)"),
                p99,
                MAX_P99_MILLISECONDS,
            )
        }));
    }

    rows.push((
        "Most memory during the floods (MB)".into(),
        plane.apiserver().peak_megabytes()?,
        300.0,
    ));
    Ok(rows)
}

/// Counts bytes and refusals.
async fn list_for_ever(link: &Connection, accept: &str, counts: &[AtomicUsize; 2]) -> Result<()> {
    loop {
        let response = send(
            link,
            &format!("GET {PODS}"),
            &[("accept", accept), ("impersonate-user", "flood")],
            "",
        )
        .await?;
        if response.status() == 429 {
            ensure!(
                response.headers().contains_key("retry-after"),
                "a 429 has no Retry-After"
            );
            counts[1].fetch_add(1, Ordering::Relaxed);
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        }

        ensure!(response.status() == 200, "a list got {}", response.status());
        let mut body = response.into_body();
        while let Some(chunk) = body.chunk().await? {
            counts[0].fetch_add(chunk.len(), Ordering::Relaxed);
        }
    }
}

pub(super) async fn stall(plane: &Plane) -> Result<Vec<Row>> {
    let leader = leader(plane).await?;
    let watch = format!("GET {PODS}?watch=1");

    let rewrite = async || {
        fill(&plane.admin, 10_000).await?;
        call(
            &plane.admin,
            &format!("DELETE {PODS}?gracePeriodSeconds=0"),
            JSON,
            "",
        )
        .await
    };

    // History is full after this, so what comes on top is the watchers'.
    rewrite().await?;
    rewrite().await?;
    let before = plane.apiserver().peak_megabytes()?;

    let mut stalled = Vec::new();
    for _ in 0..WATCHERS / 10 {
        let link = connect(&plane.kubeconfig("")).await?;
        stalled.push((
            try_join_all((0..10).map(|_| send(&link, &watch, &[], ""))).await?,
            link,
        ));
    }
    ensure!(
        stalled
            .iter()
            .flat_map(|it| &it.0)
            .all(|watch| watch.status() == 200),
        "a watch was refused"
    );

    let (figures, (), ()) =
        tokio::try_join!(probe(&leader), follow(&plane.admin, 20_000), async {
            rewrite().await?;
            rewrite().await
        })?;

    let each = (plane.apiserver().peak_megabytes()? - before) * 1024.0 / WATCHERS as f64;
    let beside = |(what, p99)| {
        (
            format!("p99 of {what} beside stalled watchers (ms)"),
            p99,
            MAX_P99_MILLISECONDS,
        )
    };
    let memory = (
        "Memory for each stalled watcher (KB)".into(),
        each,
        MAX_KILOBYTES_A_WATCHER,
    );
    Ok(figures.map(beside).into_iter().chain([memory]).collect())
}

/// Fails unless a watcher that does read hears of this many deletions.
async fn follow(admin: &Connection, deletions: usize) -> Result<()> {
    let mut body = send(
        admin,
        &format!("GET {PODS}?watch=1&timeoutSeconds=300"),
        &[],
        "",
    )
    .await?
    .into_body();
    let mut seen = 0;
    let mut rest = Vec::new();

    while seen < deletions {
        rest.extend(
            body.chunk()
                .await?
                .ok_or_else(|| anyhow!("a watch ended after {seen} deletions"))?,
        );
        let whole = rest
            .iter()
            .rposition(|byte| *byte == b'\n')
            .map_or(0, |end| end + 1);
        seen += str::from_utf8(&rest[..whole])?
            .lines()
            .filter(|line| line.starts_with(r#"{"type":"DELETED""#))
            .count();
        rest.drain(..whole);
    }
    Ok(())
}

pub(super) async fn fill(admin: &Connection, pods: usize) -> Result<()> {
    let mut pod = template("web");
    pod["metadata"]["generateName"] = json!("web-");
    let request = format!("POST {PODS}");
    let pod = pod.to_string();
    stream::iter(0..pods)
        .map(Ok)
        .try_for_each_concurrent(32, |_| call(admin, &request, JSON, &pod))
        .await
}

/// The controller manager, with its lease.
async fn leader(plane: &Plane) -> Result<Connection> {
    let leader = connect(&plane.kubeconfig("controller")).await?;
    call(
        &leader,
        &format!("POST {LEASES}"),
        JSON,
        r#"{"metadata": {"name": "kube-controller-manager"}}"#,
    )
    .await?;
    Ok(leader)
}

/// The p99 of each kind of call in milliseconds.
async fn probe(leader: &Connection) -> Result<[(&'static str, f64); 2]> {
    let start = Instant::now();
    let renew = format!("PUT {LEASES}/kube-controller-manager");

    let p99 = async |is_lease: bool| {
        let mut latencies = Vec::new();
        for number in 1..=PROBES {
            tokio::time::sleep_until(start + Duration::from_millis(20) * number).await;
            let sent = Instant::now();
            if is_lease {
                let leases = skiff_runtime::Api::new(leader, skiff_runtime::resources::LEASES);
                let key = skiff_runtime::Key::new("kube-system", "kube-controller-manager");
                let mut lease: serde_json::Value = leases.get(&key).await?;
                lease["spec"]["leaseTransitions"] = json!(number);
                call(leader, &renew, JSON, &lease.to_string()).await?;
            } else {
                call(leader, "GET /readyz", JSON, "").await?;
            }
            latencies.push(sent.elapsed());
        }

        latencies.sort();
        anyhow::Ok(latencies[latencies.len() * 99 / 100].as_secs_f64() * 1e3)
    };

    let (lease, health) = tokio::try_join!(p99(true), p99(false))?;
    Ok([("renewing a lease", lease), ("/readyz", health)])
}
