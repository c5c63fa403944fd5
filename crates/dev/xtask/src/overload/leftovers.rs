//! The memory that an apiserver still has once what needed it is gone.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::crowd::{PODS, fill};
use super::{JSON, Row, call, send};
use crate::plane::{Plane, connect};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const MERGE: &str = "application/merge-patch+json";
/// Long enough for a history to become idle, and for the allocator to notice.
const SETTLING: Duration = Duration::from_secs(35);

pub(super) async fn measure(plane: &Plane) -> Result<Vec<Row>> {
    Ok(vec![
        added(
            plane,
            "after 40 deleted definitions",
            20.0,
            definitions(plane),
        )
        .await?,
        added(plane, "after 50,000 deleted Pods", 40.0, pods(plane)).await?,
        added(
            plane,
            "by 12 stalled watchers and 12 stalled lists of 50 MB that changes",
            200.0,
            stall(plane),
        )
        .await?,
    ])
}

/// What `work` returns is kept until the memory has been read.
async fn added<T>(
    plane: &Plane,
    what: &str,
    most: f64,
    work: impl Future<Output = Result<T>>,
) -> Result<Row> {
    let before = plane.apiserver().allocated_megabytes()?;
    let _kept = work.await?;
    sleep(SETTLING).await;
    Ok((
        format!("Memory added {what} (MB)"),
        plane.apiserver().allocated_megabytes()? - before,
        most,
    ))
}

async fn definitions(plane: &Plane) -> Result<()> {
    let admin = &plane.admin;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    for number in 0..40 {
        let kind = format!("Kind{number}");
        let plural = format!("kind{number}s");
        let definition = json!({"metadata": {"name": format!("{plural}.example.com")}, "spec": {
            "group": "example.com", "scope": "Cluster", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}});
        call(
            admin,
            &format!("POST {DEFINITIONS}"),
            JSON,
            &definition.to_string(),
        )
        .await?;

        let objects = format!("/apis/example.com/v1/{plural}");
        let start = Instant::now();
        while call(admin, &format!("GET {objects}"), JSON, "")
            .await
            .is_err()
        {
            ensure!(start.elapsed() < SETTLING, "{plural} are not served");
            sleep(Duration::from_millis(10)).await;
        }

        let object = json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "a"}, "text": "x".repeat(20_000)});
        call(admin, &format!("POST {objects}"), JSON, &object.to_string()).await?;
        for change in 0..300 {
            call(
                admin,
                &format!("PATCH {objects}/a"),
                MERGE,
                &json!({"change": change}).to_string(),
            )
            .await?;
        }
        call(
            admin,
            &format!("DELETE {DEFINITIONS}/{plural}.example.com"),
            JSON,
            "",
        )
        .await?;
    }
    Ok(())
}

async fn pods(plane: &Plane) -> Result<()> {
    fill(&plane.admin, 50_000).await?;
    call(
        &plane.admin,
        &format!("DELETE {PODS}?gracePeriodSeconds=0"),
        JSON,
        "",
    )
    .await
}

/// The 50 MB themselves count too.
async fn stall(plane: &Plane) -> Result<impl Sized> {
    for number in 0..50 {
        let map = json!({"metadata": {"name": format!("m{number}")}, "data": {"a": "x".repeat(1_000_000)}});
        call(
            &plane.admin,
            &format!("POST {MAPS}"),
            JSON,
            &map.to_string(),
        )
        .await?;
    }

    let mut stalled = Vec::new();
    for round in 0..12 {
        for query in ["", "?watch=1"] {
            let link = connect(&plane.kubeconfig("")).await?;
            let response = send(&link, &format!("GET {MAPS}{query}"), &[], "").await?;
            ensure!(
                response.status() == 200,
                "a reader got {}",
                response.status()
            );
            stalled.push((response, link));
        }

        let patch = json!({"metadata": {"labels": {"round": round.to_string()}}}).to_string();
        for number in 0..50 {
            call(
                &plane.admin,
                &format!("PATCH {MAPS}/m{number}"),
                MERGE,
                &patch,
            )
            .await?;
        }
    }
    Ok(stalled)
}
