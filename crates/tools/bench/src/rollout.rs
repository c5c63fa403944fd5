//! The `rollout` workload: from applying a Deployment until all its pods are Ready.

use std::collections::HashMap;

use serde_json::{Value, json};
use skiff_runtime::resources::{DEPLOYMENTS, NODES, PODS};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::answer::{List, Object, Partial, Pod};
use crate::client::Client;
use crate::driver::{Slot, Span, Worker};
use crate::objects::stamped;
use crate::statistics::Failure;
use crate::watch::Watch;

#[derive(Clone)]
pub(crate) struct RolloutWorker {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    pub(crate) template: Value,
    pub(crate) replicas: usize,
    pub(crate) stop: CancellationToken,
}

/// Whether each pod of a Deployment is Ready, by name.
type Pods = HashMap<String, bool>;

impl RolloutWorker {
    /// Finds out, with one pod, whether rollouts can finish here at all.
    pub(crate) async fn try_out(&self) -> Result<(), Error> {
        let unfit = |why| {
            Error::Unfit(format!(
                "rollout needs controllers, a scheduler and nodes, but {why}"
            ))
        };

        // A user who may not list nodes may still be able to roll out.
        let nodes = self
            .client
            .get(&format!("{}?limit=1", NODES.collection_path("")))
            .await;
        if nodes
            .and_then(|nodes| List::read(self.client.format, &nodes.body))
            .is_ok_and(|nodes| nodes.items.is_empty())
        {
            return Err(unfit("the target has no nodes".into()));
        }

        match self.roll_out(0, 1).await {
            _ if self.stop.is_cancelled() => Err(Error::Interrupted),
            Err(failure) if failure.is("unready") => {
                Err(unfit(format!("in a trial {}", failure.detail)))
            }
            other => other
                .map(drop)
                .map_err(|failure| Error::SetUp("roll out a Deployment", failure.to_string())),
        }
    }

    async fn roll_out(&self, number: u64, replicas: usize) -> Result<Span, Failure> {
        let name = format!("rollout-{number}");
        let mut deployment = stamped(&self.template, &name, number);
        deployment["spec"]["replicas"] = json!(replicas);
        deployment["spec"]["selector"] = json!({"matchLabels": {"rollout": name}});
        deployment["spec"]["template"]["metadata"] = json!({"labels": {"rollout": name}});
        let path = format!("{}/{name}", DEPLOYMENTS.collection_path(&self.namespace));

        // From version 0, the watch need not wait for the server's cache. No pod of this name exists yet.
        let query = format!("resourceVersion=0&labelSelector=rollout%3D{name}");
        let mut watch =
            Watch::open(&self.client, &PODS.collection_path(&self.namespace), &query).await?;
        let mut pods = Pods::new();

        let result = async {
            let applied = self.client.apply(&path, &deployment).await?;
            Object::read(self.client.format, &applied.body)?.check(&name, Some(number))?;
            let answered = self
                .follow(&mut watch, &mut pods, |pods| ready(pods) >= replicas)
                .await?;
            Ok(Span {
                sent: applied.span.sent,
                answered,
            })
        }
        .await;

        // Untimed, and only to make room for the next one: the clean-up takes whatever remains.
        if self.client.retrying_refusals().delete(&path).await.is_ok() && result.is_ok() {
            _ = self.follow(&mut watch, &mut pods, Pods::is_empty).await;
        }
        result
    }

    /// Returns when the event came that made `done` true.
    async fn follow(
        &self,
        watch: &mut Watch,
        pods: &mut Pods,
        done: impl Fn(&Pods) -> bool,
    ) -> Result<Instant, Failure> {
        let read = async {
            while let Some(event) = watch.next::<Pod>().await? {
                let is_ready = event.object.is_ready();
                if event.deleted {
                    pods.remove(&event.object.metadata.name);
                } else {
                    pods.insert(event.object.metadata.name, is_ready);
                }

                if done(pods) {
                    return Ok(event.received);
                }
            }
            Err(Failure::new(
                "broken",
                "the server ended the watch of the pods",
            ))
        };

        let timeout = self.client.timeout;
        if let Some(Ok(result)) = self
            .stop
            .run_until_cancelled(tokio::time::timeout(timeout, read))
            .await
        {
            return result;
        }

        let detail = match pods.len() {
            0 => format!("no controller made a pod within {timeout:?}"),
            made => format!(
                "{} of the {made} pods made were Ready after {timeout:?}",
                ready(pods)
            ),
        };
        Err(Failure::new("unready", detail))
    }
}

impl Worker for RolloutWorker {
    async fn step(&mut self, slot: Slot) -> Result<Span, Failure> {
        self.roll_out(slot.number, self.replicas).await
    }
}

fn ready(pods: &Pods) -> usize {
    pods.values().filter(|ready| **ready).count()
}
