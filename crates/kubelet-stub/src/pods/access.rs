//! What the kubelet's port may ask about pods: their runs, logs and use.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use skiff_runtime::{Event, Key, Term};

use super::reported::State;
use super::{Kubelet, Pod};
use crate::nodes::Node;
use crate::runtime::{Log, LogOptions, Run, Runtime};
use crate::sharing::fingerprint;

/// The pods of this process's nodes.
pub(crate) struct Pods<R>(pub(super) Arc<Kubelet<R>>);

impl<R> Clone for Pods<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Why there is no such run, as an HTTP answer.
#[derive(Debug)]
pub(crate) struct HttpError {
    pub(crate) code: u16,
    pub(crate) message: String,
}

impl<R: Runtime> Pods<R> {
    pub(crate) fn runtime(&self) -> &Arc<R> {
        &self.0.dependencies.runtime
    }

    pub(crate) fn record_event(&self, pod: &Pod, event: Event) {
        self.0.dependencies.record_event(pod, None, event);
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<Pod>> {
        self.0
            .pods
            .get(key)
            .filter(|pod| self.0.node_set.member(&pod.node).is_some())
            .map(|pod| pod.0.clone())
    }

    pub(crate) fn picked(&self, picks: impl Fn(&Pod) -> bool) -> Vec<Arc<Pod>> {
        self.0
            .records
            .lock()
            .values()
            .filter(|record| !record.is_gone && picks(&record.pod))
            .map(|record| record.pod.clone())
            .collect()
    }

    /// The run that the pod's status shows as current or as last.
    pub(crate) async fn run(
        &self,
        key: &Key,
        container: &str,
        previous: bool,
    ) -> Result<(Arc<Pod>, Run), HttpError> {
        let http_error = |code, message| HttpError { code, message };

        // A client may have seen a status that the cache has not.
        self.0
            .pods
            .caught_up()
            .await
            .map_err(|error| http_error(503, error.to_string()))?;

        let pod = self
            .get(key)
            .ok_or_else(|| http_error(404, format!("pod {:?} does not exist", key.name)))?;
        if !self.is_node_reporting(&pod) {
            return Err(http_error(
                503,
                format!(
                    "node {} is silent; remove its skiff/simulate annotation",
                    pod.node
                ),
            ));
        }

        let named = format!("container {container:?} in pod {:?}", key.name);
        let reported = pod
            .status
            .container(container)
            .ok_or_else(|| http_error(400, format!("{named} is not available")))?;

        let id = match (&reported.state, &reported.last_state.terminated) {
            (_, None) if previous => {
                return Err(http_error(
                    400,
                    format!("previous terminated {named} not found"),
                ));
            }
            (
                State {
                    waiting: Some(waiting),
                    ..
                },
                None,
            ) => {
                let reason = match &*waiting.reason {
                    "ErrImagePull" => "image can't be pulled",
                    "ImagePullBackOff" => "trying and failing to pull image",
                    other => other,
                };

                let message = format!("{named} is waiting to start: {reason}");
                return Err(http_error(400, message));
            }

            (_, Some(last)) if previous => &last.container_id,
            _ => &reported.container_id,
        };

        let sandbox = self
            .runtime()
            .inspect(&pod)
            .await
            .map_err(|error| http_error(500, error.to_string()))?;
        let run = sandbox
            .into_iter()
            .flat_map(|sandbox| sandbox.runs)
            .find(|run| run.id == *id);

        let run = run.ok_or_else(|| http_error(400, format!("{named} is terminated")))?;
        Ok((pod, run))
    }

    pub(crate) async fn logs(
        &self,
        key: &Key,
        container: &str,
        previous: bool,
        options: LogOptions,
    ) -> Result<Log, HttpError> {
        let (pod, run) = self.run(key, container, previous).await?;
        self.runtime()
            .logs(&pod, &run, options)
            .await
            .map_err(|error| HttpError {
                code: 500,
                message: error.to_string(),
            })
    }

    /// See [`skiff_meta::well_known::USAGE_EPOCH_HEADER`].
    pub(crate) fn usage_epoch(&self) -> Option<u64> {
        let changes = self.0.changes.load(Ordering::Relaxed);
        Some(fingerprint((changes, self.runtime().load_fingerprint()?)))
    }

    /// Whether its node is there, and not silent.
    pub(crate) fn is_node_reporting(&self, pod: &Pod) -> bool {
        self.0
            .nodes
            .get(&Key::cluster(pod.node.clone()))
            .is_some_and(|node| self.0.node_set.manages(&node))
    }

    /// Each picked node that is not silent, with its pods.
    pub(crate) fn by_node(&self, picks: impl Fn(&Node) -> bool) -> Vec<(Arc<Node>, Vec<Arc<Pod>>)> {
        let nodes = self
            .0
            .nodes
            .all()
            .into_iter()
            .filter(|node| self.0.node_set.manages(node) && picks(node));

        let pods = |node: &Node| self.0.pods.find(&Term::Node(node.metadata.name.clone()));
        nodes
            .map(|node| {
                (
                    node.clone(),
                    pods(&node).iter().map(|pod| pod.0.clone()).collect(),
                )
            })
            .collect()
    }
}
