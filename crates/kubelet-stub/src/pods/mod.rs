//! Runs the pods that are bound to this kubelet's nodes, and reports on them.

mod lifecycle;
mod model;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use skiff_runtime::resources::PODS;
use skiff_runtime::{
    ApiError, Connection, Event, Feed, Informer, Key, Next, Queue, Recorder, Tasks, Term, Time, if_found,
};

pub(crate) use self::model::{Container, Pod};
use crate::addresses;
use crate::nodes::{Fleet, Member, Node};
use crate::runtime::Runtime;

const SANDBOX_RETRY: Duration = Duration::from_secs(10);

pub(crate) fn start(
    connection: &Connection,
    fleet: &Fleet,
    runtime: impl Runtime,
    recorder: Recorder,
    pods: &mut Feed<Pod>,
    nodes: &mut Feed<Node>,
    tasks: &mut Tasks,
) {
    let (queue, fleet) = (Queue::default(), fleet.clone());
    let kubelet = Arc::new(Kubelet { fleet, runtime, recorder, pods: pods.informer(), nodes: nodes.informer(), queue });
    kubelet.queue.measure(connection.metrics(), "pod_worker");
    let running = connection
        .metrics()
        .gauge("kubelet_running_pods", "Pods on this kubelet's nodes that have not ended.", "")
        .with(&[]);
    let observer = Arc::downgrade(&kubelet);
    connection.metrics().on_scrape(move || {
        let Some(kubelet) = observer.upgrade() else { return };
        let is_running = |pod: &&Arc<Pod>| kubelet.fleet.member(&pod.spec.node_name).is_some() && !pod.has_ended();
        running.set(kubelet.pods.all().iter().filter(is_running).count() as i64);
    });
    let observer = kubelet.clone();
    pods.on_change(move |old, new| match (old, new) {
        (_, Some(pod)) if observer.fleet.member(&pod.spec.node_name).is_some() => {
            observer.queue.add(pod.metadata.key())
        }
        (Some(pod), None) => observer.runtime.remove(&pod.metadata.uid),
        _ => {}
    });
    let observer = kubelet.clone();
    nodes.on_change(move |old, new| {
        let came_or_went = old.xor(new).map(|node| Term::Node(node.metadata.name.clone()));
        let pods = came_or_went.into_iter().flat_map(|node| observer.pods.find(&node));
        pods.for_each(|pod| observer.queue.add(pod.metadata.key()));
    });
    tasks.spawn(async move {
        tokio::join!(kubelet.pods.synced(), kubelet.nodes.synced());
        // Every address in use is known before the first is handed out, those on other kubelets' nodes too.
        kubelet.pods.all().iter().for_each(|pod| kubelet.runtime.adopt(pod));
        kubelet.queue.work("pod", 64, |key| kubelet.reconcile(key)).await;
    });
}

struct Kubelet<R> {
    fleet: Fleet,
    runtime: R,
    recorder: Recorder,
    pods: Informer<Pod>,
    nodes: Informer<Node>,
    queue: Queue,
}

impl<R: Runtime> Kubelet<R> {
    async fn reconcile(&self, key: Key) -> Result<Next, ApiError> {
        self.pods.caught_up().await?;
        let Some(pod) = self.pods.get(&key) else { return Ok(Next::OnChange) };
        let node = Key::cluster(pod.spec.node_name.clone());
        match (self.fleet.member(&node.name), self.nodes.get(&node)) {
            (Some(Member::Wanted(number)), Some(node)) if self.fleet.made(&node) => {
                return self.run(&pod, number).await;
            }
            // The server confirms it, because the name may just have gone to a real node.
            (Some(Member::Surplus), None) if if_found(self.nodes.api().get_metadata(&node).await)?.is_none() => {
                self.finish_deletion(&pod).await?;
            }
            _ => {}
        }
        Ok(Next::OnChange)
    }

    async fn run(&self, pod: &Pod, node_number: usize) -> Result<Next, ApiError> {
        let (now, key, uid) = (Time::now(), pod.metadata.key(), &pod.metadata.uid);
        let record = |event| self.recorder.record(&PODS, &pod.metadata, event);
        let advanced = lifecycle::advance(pod, &self.runtime, now, record).await;
        if self.pods.get(&key).is_none_or(|current| current.metadata.uid != *uid) {
            // It left while its sandbox was being made.
            self.runtime.remove(uid);
            return Ok(Next::OnChange);
        }
        let sandbox = match advanced {
            Ok(sandbox) => sandbox,
            Err(error) => {
                record(Event::warning("FailedCreatePodSandBox", format!("Failed to create pod sandbox: {error}")));
                return Ok(Next::After(SANDBOX_RETRY));
            }
        };
        if let Some(status) = status::update(pod, sandbox.as_ref(), addresses::of_node(node_number), now) {
            let patch = json!({"metadata": {"uid": uid}, "status": status::patch(&status)});
            if_found(self.pods.api().merge_status(&key, &patch).await)?;
        }
        if pod.metadata.is_deleting() {
            self.finish_deletion(pod).await?;
        }
        Ok(Next::OnChange)
    }

    async fn finish_deletion(&self, pod: &Pod) -> Result<(), ApiError> {
        // At zero, only finalizers hold it.
        if pod.metadata.deletion_grace_period_seconds != Some(0) {
            if_found(self.pods.api().delete(&pod.metadata, json!({"gracePeriodSeconds": 0})).await)?;
        }
        Ok(())
    }
}
