//! Makes and deletes pods for their owners, and records that in Events.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use skiff_runtime::{ApiError, Event, Informer, Recorder, if_found};

use crate::manager::{Manager, Watched};
use crate::model::{Pod, Template};
use crate::writes;

/// The most pods made or deleted in one sync, so that a huge owner heeds changes to its spec on the
/// way.
pub(crate) const BURST: usize = 500;
const PAUSE_PER_POD: Duration = Duration::from_micros(10);

pub(crate) struct PodControl {
    pub(crate) cache: Informer<Pod>,
    recorder: Recorder,
}

impl PodControl {
    /// `component` is the source of the Events.
    pub(crate) fn new(manager: &mut Manager, component: &'static str) -> Self {
        Self {
            cache: manager.informer(),
            recorder: manager.recorder.named(component),
        }
    }

    pub(crate) async fn create<O: Watched>(
        &self,
        owner: &O,
        pods: &[impl std::borrow::Borrow<Value> + Sync],
    ) -> Result<(), ApiError> {
        let creates = pods
            .iter()
            .map(|pod| self.create_one(owner, pod.borrow()))
            .collect();
        match writes::slow_start(creates).await {
            Err(error) if error.is_namespace_terminating() => Ok(()),
            outcome => outcome,
        }
    }

    async fn create_one<O: Watched>(&self, owner: &O, pod: &Value) -> Result<(), ApiError> {
        let outcome = self.cache.api().create(&owner.meta().namespace, pod).await;
        self.report(owner, outcome, |outcome| match outcome {
            Ok(pod) => Event::normal("SuccessfulCreate", format!("Created pod: {}", pod.name)),
            Err(error) => Event::warning("FailedCreate", format!("Error creating: {error}")),
        })
    }

    pub(crate) async fn delete<O: Watched>(
        &self,
        owner: &O,
        pods: &[Arc<Pod>],
    ) -> Result<(), ApiError> {
        writes::all(pods.iter().map(|pod| self.delete_one(owner, pod)).collect()).await
    }

    async fn delete_one<O: Watched>(&self, owner: &O, pod: &Pod) -> Result<(), ApiError> {
        let Some(outcome) =
            if_found(self.cache.api().delete(&pod.metadata, json!({})).await).transpose()
        else {
            return Ok(());
        };

        self.report(owner, outcome, |outcome| match outcome {
            Ok(_) => Event::normal(
                "SuccessfulDelete",
                format!("Deleted pod: {}", pod.metadata.name),
            ),
            Err(error) => Event::warning("FailedDelete", format!("Error deleting: {error}")),
        })
    }

    /// Records the outcome of a write, unless the failure says nothing about the owner.
    pub(crate) fn report<O: Watched, T>(
        &self,
        owner: &O,
        outcome: Result<T, ApiError>,
        event: impl FnOnce(&Result<T, ApiError>) -> Event,
    ) -> Result<(), ApiError> {
        if !outcome
            .as_ref()
            .is_err_and(|error| error.is_outage() || error.is_namespace_terminating())
        {
            self.record(owner, event(&outcome));
        }
        outcome.map(drop)
    }

    pub(crate) fn record<O: Watched>(&self, owner: &O, event: Event) {
        self.recorder.record(&O::RESOURCE, owner.meta(), event);
    }
}

/// The manifest of a pod that `owner` controls.
pub(crate) fn pod_from_template<O: Watched>(owner: &O, template: &Template) -> Value {
    let template = template.to_value();
    let name = &owner.meta().name;
    let metadata = json!({
        "generateName": if name.len() < 253 { format!("{name}-") } else { name.to_string() },
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        "finalizers": template["metadata"]["finalizers"],
        "ownerReferences": [owner.meta().as_controller(&O::RESOURCE)],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
}

/// The items of a list in a manifest, which is left without them.
pub(crate) fn take_list(list: &mut Value) -> Vec<Value> {
    if let Value::Array(items) = list.take() {
        items
    } else {
        Vec::new()
    }
}

/// A sync visits every pod of its owner. Pausing in proportion lets one sync cover many events of a
/// large one.
pub(crate) async fn throttle(pods: usize) {
    if pods > BURST / 2 {
        skiff_clock::sleep(PAUSE_PER_POD.saturating_mul(pods as u32)).await;
    }
}
