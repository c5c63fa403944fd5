//! Connects the state machine to the watches that wake it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use skiff_runtime::resources::PODS;
use skiff_runtime::{Connection, Queue, Recorder, SharedInformer, Tasks, Term, Text, View};

use super::worker::Dependencies;
use super::{Kubelet, Pod, PodRanges, Pods, Pressure, RETRY, Record, Watched};
use crate::clock::Moment;
use crate::nodes::{Node, NodeSet};
use crate::runtime::{Runtime, Waker};
use crate::sources::Sources;
use crate::stand_ins::StandIns;

pub(crate) fn start<R: Runtime>(
    connection: &Connection,
    node_set: &NodeSet,
    runtime: Arc<R>,
    recorder: Recorder,
    stand_ins: impl FnOnce(Waker) -> Option<StandIns>,
    nodes: &mut SharedInformer<Node>,
    tasks: &mut Tasks,
) -> Pods<R> {
    let mut shared_informer = SharedInformer::<Watched<R>>::new(
        connection,
        PODS,
        node_set.view("spec.nodeName", View::Fields("spec.nodeName!=")),
    );
    let queue = Queue::<Text>::default();

    let pods = shared_informer.informer();
    let wake_all = {
        let queue = queue.clone();
        let pods = pods.clone();
        move |term: Term| {
            pods.find(&term)
                .iter()
                .for_each(|pod| queue.add(pod.metadata.uid.clone()))
        }
    };

    let mut sources = Sources::by_name(connection, nodes.informer(), node_set.release);
    if !R::REAL {
        sources.watch(wake_all.clone(), tasks);
    }

    let woken = queue.clone();
    let wake: Waker = Arc::new(move |uid: &Text, delay: Duration| {
        if delay.is_zero() {
            woken.add(uid.clone())
        } else {
            woken.add_after(uid.clone(), delay)
        }
    });

    let pressure = Pressure::new(recorder.clone());
    let dependencies = Arc::new(Dependencies {
        release: node_set.release,
        runtime,
        sources,
        record: Box::new(move |pod, event| recorder.record(&PODS, &pod.metadata, event)),
        stand_ins: stand_ins(wake.clone()),
        wake,
        clock: Moment::now,
    });

    let pod_ranges = PodRanges {
        are_expected: node_set.expects_pod_ranges,
        changed: Moment::now(),
    };
    let node_set = node_set.clone();
    let records = Default::default();
    let kubelet = Arc::new(Kubelet {
        node_set,
        dependencies,
        pods,
        nodes: nodes.informer(),
        queue,
        records,
        pressure,
        pod_ranges: pod_ranges.into(),
        changes: fastrand::u64(..).into(),
    });

    measure(&kubelet, connection);

    let observer = kubelet.clone();
    shared_informer
        .on_change(move |old, new| observer.observe(old.map(|old| &old.0), new.map(|new| &new.0)));

    let observer = kubelet.clone();
    nodes.on_change(move |old, new| {
        let old = old.map(|old| &**old);
        let new = new.map(|new| &**new);
        new.inspect(|new| observer.observe_node(old, new));

        let for_pods = |node: &Node| {
            (
                observer.node_set.manages(node),
                node.address(),
                node.spec.pod_ranges.len(),
            )
        };
        if let Some(node) = old
            .or(new)
            .filter(|_| old.map(for_pods) != new.map(for_pods))
        {
            observer.changes.fetch_add(1, Ordering::Relaxed);
            wake_all(Term::Node(node.metadata.name.clone()));
        }
    });

    tasks.spawn(shared_informer.run());
    let runner = kubelet.clone();
    tasks.spawn(async move {
        let work = async {
            tokio::join!(runner.pods.synced(), runner.nodes.synced());
            runner.adopt().await;

            let pods = runner.queue.work("pod", 64, |uid| runner.reconcile(uid));
            let nodes = runner
                .pressure
                .queue
                .work("memory of node", 4, |key| runner.check_memory(key));
            tokio::join!(pods, nodes);
        };

        tokio::join!(
            runner
                .dependencies
                .runtime
                .watch(runner.dependencies.wake.clone()),
            work
        );
    });

    Pods(kubelet)
}

fn measure<R: Runtime>(kubelet: &Arc<Kubelet<R>>, connection: &Connection) {
    let metrics = connection.metrics();
    kubelet.queue.measure(metrics, "pod_worker");

    let running = metrics
        .gauge(
            "kubelet_running_pods",
            "Pods on this kubelet's nodes that have not ended.",
            "",
        )
        .with(&[]);

    metrics.sample(kubelet, move |kubelet| {
        running.set(
            kubelet
                .records
                .lock()
                .values()
                .filter(|record| !record.pod.has_ended())
                .count() as i64,
        );
    });
}

impl<R: Runtime> Kubelet<R> {
    fn observe_node(&self, old: Option<&Node>, new: &Node) {
        if R::REAL || !self.node_set.manages(new) {
            return;
        }

        if old.is_none_or(|old| old.spec.pod_ranges != new.spec.pod_ranges) {
            let mut ranges = self.pod_ranges.lock();
            ranges.changed = (self.dependencies.clock)();

            // An imported node has brought its range along.
            let is_imported = self.node_set.imported.contains(&new.metadata.name);
            ranges.are_expected |= !new.spec.pod_ranges.is_empty() && !is_imported;
        }

        let is_resized = old.is_some_and(|old| old.status.allocatable != new.status.allocatable);
        if new.has_memory_pressure() || is_resized {
            self.pressure.queue.add(new.metadata.key());
        }
    }

    fn observe(&self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let Some(pod) = new.or(old) else { return };
        if self.node_set.member(&pod.node).is_none() {
            let address = |pod: Option<&Arc<Pod>>| pod?.status.pod_address;
            return self
                .dependencies
                .runtime
                .note_foreign(address(old), address(new));
        }

        if let Some(stand_ins) = &self.dependencies.stand_ins {
            stand_ins.observe(pod, new.is_none());
        }

        let mut records = self.records.lock();
        let record = records.entry(pod.metadata.uid.clone()).or_insert_with(|| {
            // One that was admitted before a restart is not admitted again.
            let allocation = pod
                .status
                .start_time
                .map(|start_time| (start_time, pod.spec.clone()));
            Record {
                pod: pod.clone(),
                is_gone: false,
                allocation,
                worker: None,
                eviction: None,
            }
        });

        record.pod = pod.clone();
        record.is_gone = new.is_none();
        drop(records);

        if &*pod.owner_kind != "Job" {
            self.changes.fetch_add(1, Ordering::Relaxed);
        }
        self.queue.add(pod.metadata.uid.clone());
    }

    async fn adopt(&self) {
        for attempt in 0_u64.. {
            let pods: Vec<_> = self
                .records
                .lock()
                .values()
                .map(|record| record.pod.clone())
                .collect();

            match self
                .dependencies
                .runtime
                .adopt(&pods.iter().map(|pod| &**pod).collect::<Vec<_>>())
                .await
            {
                Ok(()) => return,
                Err(error) if attempt == 0 => {
                    tracing::warn!("cannot take over what runs: {error}; still trying")
                }
                Err(_) => {}
            }

            skiff_clock::sleep(RETRY).await;
        }
    }
}
