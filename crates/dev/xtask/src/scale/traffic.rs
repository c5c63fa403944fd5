//! The requests that are measured: bursts for their cost, and a steady trickle for their latency.

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::json;
use skiff_runtime::resources::PODS;
use skiff_runtime::{Api, Connection, Key, Meta};
use tokio::time::Instant;

use super::population::{REPLICAS, namespace_of, template};

/// Where the measured pods are created.
pub(super) const NAMESPACE: &str = "measured";
const IN_FLIGHT: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Call {
    Get,
    Patch,
    Create,
    /// What `Create` made.
    Delete,
    /// One Deployment's pods, by label.
    List,
}

pub(super) struct Traffic<'p> {
    admin: Connection,
    api: Api,
    /// Running pods, which stay.
    pods: &'p [Meta],
}

impl Call {
    pub(super) const ALL: [Self; 5] = [
        Self::Get,
        Self::Patch,
        Self::Create,
        Self::Delete,
        Self::List,
    ];

    pub(super) fn name(self) -> &'static str {
        [
            "get a Pod",
            "patch a Pod",
            "create a Pod",
            "delete a Pod",
            "list 100 Pods by label",
        ][self as usize]
    }

    /// Enough for a second or so of CPU time, which is counted in hundredths.
    pub(super) fn burst_size(self) -> usize {
        if matches!(self, Self::Get) {
            30_000
        } else {
            3000
        }
    }
}

impl<'p> Traffic<'p> {
    pub(super) fn new(admin: &Connection, pods: &'p [Meta]) -> Self {
        Self {
            admin: admin.clone(),
            api: Api::new(admin, PODS),
            pods,
        }
    }

    pub(super) async fn burst(&self, call: Call) -> Result<()> {
        stream::iter(0..call.burst_size())
            .map(Ok)
            .try_for_each_concurrent(IN_FLIGHT, |n| self.send(call, n))
            .await
    }

    /// Deletes `victims` at `rate` a second, and after each sends a get, a patch, a create and a delete.
    /// Returns every latency, in order. A round's first counts from when it was due.
    pub(super) async fn churn(&self, victims: &[Meta], rate: u32) -> Result<Vec<Duration>> {
        let start = Instant::now();

        let round = async |(number, due): (usize, Instant)| {
            self.api.delete(&victims[number], json!({})).await?;
            let mut latencies = vec![due.elapsed()];
            for call in [Call::Get, Call::Patch, Call::Create, Call::Delete] {
                let sent = Instant::now();
                self.send(call, number).await?;
                latencies.push(sent.elapsed());
            }
            anyhow::Ok(latencies)
        };

        let ticks = stream::iter(0..victims.len()).then(async |number| {
            let due = start + Duration::from_secs(number as u64) / rate;
            tokio::time::sleep_until(due).await;
            (number, due)
        });

        let mut latencies: Vec<_> = ticks
            .map(round)
            .buffer_unordered(victims.len())
            .try_concat()
            .await?;
        latencies.sort();
        Ok(latencies)
    }

    async fn send(&self, call: Call, number: usize) -> Result<()> {
        let running = self.pods[number % self.pods.len()].key();
        let own = Key::new(NAMESPACE, format!("pod-{number}"));
        match call {
            Call::Get => _ = self.api.get::<IgnoredAny>(&running).await?,
            Call::Patch => {
                let patch = json!({"metadata": {"annotations": {"measured": fastrand::u64(..).to_string()}}});
                self.api.patch(&running, &patch).await?;
            }
            Call::Create => {
                let mut pod = template(NAMESPACE);
                pod["metadata"]["name"] = json!(own.name);
                pod["spec"]["schedulerName"] = json!("nobody");
                self.api.create(NAMESPACE, &pod).await?;
            }
            Call::Delete => {
                let path = format!("{}/{}", PODS.collection_path(NAMESPACE), own.name);
                let response = self
                    .admin
                    .raw(http::Request::delete(&path).body(Default::default())?)
                    .await?;
                anyhow::ensure!(
                    response.status().is_success(),
                    "deleting {path}: {}",
                    response.status()
                );
                response.into_body().read_all().await?;
            }
            Call::List => {
                let deployment = number % self.pods.len().div_ceil(REPLICAS);
                let namespace = namespace_of(deployment);
                let selector = format!("app=web-{deployment}");
                let listed = self.api.list::<IgnoredAny>(&namespace, &selector).await?;
                anyhow::ensure!(
                    listed.len() == REPLICAS,
                    "{selector} selects {} pods",
                    listed.len()
                );
            }
        }
        Ok(())
    }
}
