//! Runs the pods that are bound to this kubelet's nodes, and reports on them.

mod access;
mod admission;
mod claims;
mod command;
mod container;
mod eviction;
mod handlers;
mod model;
mod patch;
mod plan;
mod pressure;
mod progress;
mod reported;
mod resources;
mod restart;
mod spec;
mod status;
mod steps;
#[cfg(test)]
mod tests;
mod watched;
mod wiring;
mod worker;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use skiff_chance::HashMap;
use skiff_runtime::{ApiError, Event, Informer, Key, Next, Queue, Term, Text, Time, if_found};

pub(crate) use self::access::{HttpError, Pods};
pub(crate) use self::command::Command;
pub(crate) use self::container::{Amounts, Container, PullPolicy, Role};
pub(crate) use self::model::Pod;
use self::pressure::Pressure;
use self::reported::Reason;
pub(crate) use self::restart::Restart;
pub(crate) use self::spec::{Spec, amount};
use self::watched::Watched;
pub(crate) use self::wiring::start;
use self::worker::{AdmittedPod, Dependencies, PodWorker, SyncResult};
use crate::clock::Moment;
use crate::nodes::{Membership, Node, NodeSet};
use crate::runtime::{Runtime, RuntimeError};

/// While the runtime is away, or a resize waits for room.
const RETRY: Duration = Duration::from_secs(2);

/// How long a node's pods wait for its `podCIDR` once no node has come or got one.
const POD_RANGE_PATIENCE: Duration = Duration::from_secs(5);

struct Kubelet<R> {
    node_set: NodeSet,
    dependencies: Arc<Dependencies<R>>,
    pods: Informer<Watched<R>>,
    nodes: Informer<Node>,
    /// Of uids.
    queue: Queue<Text>,
    /// By uid, from when a pod is seen until nothing is left of it.
    records: Mutex<HashMap<Text, Record>>,
    pressure: Pressure,
    pod_ranges: Mutex<PodRanges>,
    /// How often a node has come or gone, or a pod has changed that is not a Job's. It begins at
    /// random, so that a restart counts too.
    changes: AtomicU64,
}

/// What is known of the controller that gives nodes their `podCIDR`.
#[derive(Default)]
struct PodRanges {
    are_expected: bool,
    /// When one of this kubelet's nodes last came or got its range.
    changed: Moment,
}

struct Record {
    pod: Arc<Pod>,
    is_gone: bool,
    /// Once its node has admitted it: when, and the spec whose resources it holds.
    allocation: Option<(Time, Arc<Spec>)>,
    worker: Option<Box<PodWorker>>,
    /// Why its node evicts it.
    eviction: Option<Box<Reason>>,
}

impl<R: Runtime> Kubelet<R> {
    async fn reconcile(&self, uid: Text) -> Result<Next, ApiError> {
        self.pods.caught_up().await?;
        let record = self
            .records
            .lock()
            .get(&uid)
            .map(|record| (record.pod.clone(), record.is_gone));
        let Some((pod, is_gone)) = record else {
            return Ok(Next::OnChange);
        };

        let key = Key::cluster(pod.node.clone());
        match (self.node_set.member(&key.name), self.nodes.get(&key)) {
            (_, node) if is_gone => {
                return self.sync_pod(pod, &node.unwrap_or_default(), true).await;
            }
            (Some(Membership::Wanted(_)), Some(node)) if self.node_set.manages(&node) => {
                if let Some(left) = self.wait_for_range(&pod, &node) {
                    return Ok(Next::After(left));
                }
                return self.sync_pod(pod, &node, false).await;
            }
            // The server confirms it, because the name may just have gone to a real node.
            (Some(Membership::Surplus), None)
                if if_found(self.nodes.api().get_metadata(&key).await)?.is_none() =>
            {
                self.finish_deletion(&pod).await?;
            }
            _ => self.dependencies.runtime.note_lost(&pod),
        }

        Ok(Next::OnChange)
    }

    /// How long a new simulated pod still waits for its node's `podCIDR`, if one is on its way.
    fn wait_for_range(&self, pod: &Pod, node: &Node) -> Option<Duration> {
        let is_new = pod.status.start_time.is_none() && !pod.metadata.is_deleting();
        if R::REAL || !node.spec.pod_ranges.is_empty() || !is_new || pod.spec.host_network {
            return None;
        }

        let ranges = self.pod_ranges.lock();
        let left = (self.dependencies.clock)().until(ranges.changed + POD_RANGE_PATIENCE);
        (ranges.are_expected && !left.is_zero()).then_some(left)
    }

    /// Admits the pod if it is new, takes the steps that are due, and writes its status.
    async fn sync_pod(&self, pod: Arc<Pod>, node: &Node, is_gone: bool) -> Result<Next, ApiError> {
        let uid = &pod.metadata.uid;
        let now = Time::now();
        let is_leaving = is_gone || pod.metadata.is_deleting() || pod.has_ended();

        let (allocation, eviction) = self
            .records
            .lock()
            .get(uid)
            .map(|record| (record.allocation.clone(), record.eviction.clone()))
            .unwrap_or_default();
        if allocation.is_none() && !is_leaving && !self.admit_or_reject(&pod, node, now).await? {
            return Ok(Next::OnChange);
        }

        let (start_time, allocated) = allocation.unwrap_or_else(|| (now, pod.spec.clone()));
        let mut admitted = AdmittedPod {
            pod: pod.clone(),
            start_time,
            allocated,
            resize_refusal: None,
            is_resized: false,
            host_address: node.address(),
            pod_range: node.pod_range(),
            is_gone,
            eviction,
        };
        let result = match self.run_worker(&mut admitted, node, is_leaving).await {
            Ok(result) => result,
            Err(error) => {
                tracing::debug!("pod {}: {error}", pod.metadata.key());
                return Ok(Next::After(RETRY));
            }
        };

        // Set before the writes, so that probes and restarts go on while those fail.
        let waits_for_room = admitted
            .resize_refusal
            .is_some_and(|refusal| &*refusal.reason == "Deferred");

        let delays = result
            .resync_after
            .into_iter()
            .chain(waits_for_room.then_some(RETRY));
        for delay in delays {
            self.queue.add_after(uid.clone(), delay);
        }

        if let Some(status) = result.patch {
            self.report(&pod, status).await?;
        }

        if self.dependencies.runtime.has_set_memory(&pod) {
            self.pressure.queue.add(Key::cluster(pod.node.clone()));
        }

        match (result.is_removed, is_gone) {
            (true, true) => {
                self.records.lock().remove(uid);
                self.dependencies.sources.forget(&pod);
            }
            (true, false) => self.finish_deletion(&pod).await?,
            (false, _) => {}
        }
        Ok(Next::OnChange)
    }

    /// Returns whether the pod is admitted. One that is not is marked as failed.
    async fn admit_or_reject(&self, pod: &Pod, node: &Node, now: Time) -> Result<bool, ApiError> {
        if self.admit(pod, node, now).is_none() {
            return Ok(true);
        }

        // The cache may be behind a label or a size that the scheduler has already seen.
        let node = self.nodes.api().get(&node.metadata.key()).await?;
        let Some(refusal) = self.admit(pod, &node, now) else {
            return Ok(true);
        };

        self.report(pod, patch::of_refusal(pod, &refusal, now))
            .await?;

        let event = Event::warning(event_reason(&refusal), refusal.message);
        self.dependencies.record_event(pod, None, event);
        Ok(false)
    }

    async fn run_worker(
        &self,
        admitted: &mut AdmittedPod,
        node: &Node,
        is_leaving: bool,
    ) -> Result<SyncResult, RuntimeError> {
        let mut worker = self
            .records
            .lock()
            .get_mut(&admitted.pod.metadata.uid)
            .and_then(|record| record.worker.take())
            .unwrap_or_default();

        let sync = async {
            if !is_leaving {
                self.reallocate(admitted, node, &mut worker).await?;
            }
            worker.sync(&self.dependencies, admitted).await
        };
        let result = sync.await;

        // A simulated pod that just runs needs no worker, which saves memory for each of very many
        // pods.
        let is_needed = R::REAL || is_leaving && !admitted.pod.has_ended() || !worker.is_at_rest();
        if let Some(record) = self.records.lock().get_mut(&admitted.pod.metadata.uid) {
            record.worker = is_needed.then_some(worker);
        }

        result
    }

    /// Admits the pod, or says why not.
    fn admit(&self, pod: &Pod, node: &Node, now: Time) -> Option<Reason> {
        let unsupported = self
            .dependencies
            .runtime
            .unsupported(pod)
            .map(|what| Reason::new("Unsupported", what));
        unsupported.or_else(|| {
            self.allocate(pod, now, |others| {
                admission::refusal(pod, node, others, self.node_set.release)
            })
        })
    }

    /// Follows a change in the resources that the pod asks for.
    async fn reallocate(
        &self,
        admitted: &mut AdmittedPod,
        node: &Node,
        worker: &mut PodWorker,
    ) -> Result<(), RuntimeError> {
        let AdmittedPod {
            pod,
            start_time,
            allocated,
            resize_refusal,
            is_resized,
            ..
        } = admitted;

        let mut pairs = pod.spec.containers.iter().zip(&allocated.containers);
        if pod.spec.resources == allocated.resources
            && pairs.all(|(new, old)| new.resources == old.resources)
        {
            return Ok(());
        }

        *resize_refusal = self.allocate(pod, *start_time, |others| {
            admission::resize_refusal(pod, node, others)
        });

        if resize_refusal.is_none() {
            *is_resized = true;
            let old = std::mem::replace(allocated, pod.spec.clone());
            worker
                .resize(&*self.dependencies.runtime, pod, &old)
                .await?;
        }

        Ok(())
    }

    /// Gives the pod its resources, unless `refusal` objects in view of the node's other pods.
    fn allocate(
        &self,
        pod: &Pod,
        start_time: Time,
        refusal: impl FnOnce(&[&Spec]) -> Option<Reason>,
    ) -> Option<Reason> {
        let neighbours = self.pods.find(&Term::Node(pod.node.clone()));
        let mut records = self.records.lock();

        let allocated = |other: &Pod| {
            let (_, spec) = records.get(&other.metadata.uid)?.allocation.as_ref()?;
            Some(&**spec)
        };
        let others: Vec<_> = neighbours
            .iter()
            .filter(|other| !other.has_ended() && other.metadata.uid != pod.metadata.uid)
            .filter_map(|other| allocated(other))
            .collect();

        let refusal = refusal(&others);
        if let Some(record) = records
            .get_mut(&pod.metadata.uid)
            .filter(|_| refusal.is_none())
        {
            record.allocation = Some((start_time, pod.spec.clone()));
        }

        refusal
    }

    async fn report(&self, pod: &Pod, status: patch::StatusPatch) -> Result<(), ApiError> {
        let patch = patch::body(pod, &status);
        if_found(
            self.pods
                .api()
                .merge_status(&pod.metadata.key(), &patch)
                .await,
        )
        .map(drop)
    }

    async fn finish_deletion(&self, pod: &Pod) -> Result<(), ApiError> {
        // At zero and without finalizers, an apiserver has stopped between the two writes of a
        // deletion.
        if pod.metadata.deletion_grace_period_seconds != Some(0)
            || pod.metadata.finalizers.is_empty()
        {
            if_found(
                self.pods
                    .api()
                    .delete(&pod.metadata, json!({"gracePeriodSeconds": 0}))
                    .await,
            )?;
        }

        Ok(())
    }
}

/// An Event's reason is one of a fixed set, which a resource's name is not.
fn event_reason(refusal: &Reason) -> &'static str {
    let known = "OutOfpods OutOfcpu OutOfmemory OutOfephemeral-storage NodeAffinity NodePorts TaintToleration PodOSNotSupported Unsupported Evicted";
    known
        .split(' ')
        .find(|known| **known == *refusal.reason)
        .unwrap_or("OutOfResource")
}
