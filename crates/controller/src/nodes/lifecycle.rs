//! Notices nodes that fall silent, and keeps each node's taints in step with its conditions.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_runtime::resources::{LEASES, NODES, PODS};
use skiff_runtime::{
    ApiError, Condition, Event, Informer, Key, Meta, Next, NoAnnotations, Recorder, Term, Text,
    Time, Truth, View, if_found,
};
use tokio::time::Instant;

use super::{mark_pod, taints, zones};
use crate::manager::{DONE, Manager, Outcome, Reconcile, watched};
use crate::model::{Node, Pod};
use crate::{NodeMonitoring, writes};

#[derive(Deserialize)]
struct Lease {
    metadata: Meta,
}

watched!(Lease, NoAnnotations, LEASES, view: View::Fields("metadata.namespace=kube-node-lease"));

/// Verdicts fall on common ticks, so that nodes which fail together are judged together.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    start: Instant,
    period: Duration,
}

impl Clock {
    pub(super) fn until_tick_after(self, time: Instant) -> Duration {
        let into_period = (time - self.start).as_nanos() % self.period.as_nanos().max(1);
        let rest = self
            .period
            .saturating_sub(Duration::from_nanos(into_period as u64));
        time.saturating_duration_since(Instant::now())
            .saturating_add(rest)
    }
}

pub(crate) fn start(manager: &mut Manager) {
    let settings = manager.options.nodes;
    let controller = Arc::new(Controller {
        nodes: manager.informer(),
        leases: manager.informer(),
        pods: manager.informer(),
        recorder: manager.recorder.named("node-controller"),
        clock: Clock {
            start: Instant::now(),
            period: settings.period,
        },
        settings,
        heard: Mutex::default(),
    });
    let listener = controller.clone();
    manager
        .feed::<Node>()
        .on_change(move |old, new| listener.observe(old.map(|it| &**it), new.map(|it| &**it)));
    let listener = controller.clone();
    manager.feed::<Lease>().on_change(move |_, new| {
        // Only notes the time: a heartbeat costs no turn.
        new.and_then(|lease| {
            listener
                .heard
                .lock()
                .get_mut(&lease.metadata.name)
                .map(|last| *last = Instant::now())
        });
    });
    zones::start(manager, controller.clock);
    let queue = manager.queue_of::<Node>();
    manager.work("node", 32, queue, controller);
}

struct Controller {
    nodes: Informer<Node>,
    leases: Informer<Lease>,
    pods: Informer<Pod>,
    recorder: Recorder,
    clock: Clock,
    settings: NodeMonitoring,
    /// By this process's clock, so that the clocks of nodes do not matter.
    heard: Mutex<HashMap<Text, Instant>>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.nodes.caught_up().await?;
        let Some(node) = self.nodes.get(&key) else {
            return DONE;
        };
        if let Some(patch) = corrections(&node) {
            return writes::patch(self.nodes.api(), &node.metadata, patch)
                .await
                .and(DONE);
        }
        if node
            .ready()
            .is_some_and(|ready| ready.status == Truth::Unknown)
        {
            self.pods.caught_up().await?;
            let pods = self.pods.find(&Term::Node(key.name.clone()));
            writes::all(
                pods.iter()
                    .filter(|pod| pod.is_ready())
                    .map(|pod| self.mark_unready(pod))
                    .collect(),
            )
            .await?;
        }
        let Some(conditions) = when_silent(&node, Time::now()) else {
            return DONE;
        };
        let grace = if node.ready().is_some() {
            self.settings.grace
        } else {
            self.settings.startup_grace
        };
        let heard = self
            .heard
            .lock()
            .get(&key.name)
            .copied()
            .unwrap_or_else(Instant::now);
        match heard.checked_add(grace) {
            Some(due) if due > Instant::now() => {
                return Ok(Next::After(self.clock.until_tick_after(due)));
            }
            Some(_) => {}
            None => return DONE,
        }
        // It may be the watch that is silent.
        let lease = Key::new("kube-node-lease", key.name);
        let current = if_found(self.leases.api().get_metadata(&lease).await)?
            .map(|lease| lease.resource_version);
        if current.is_some()
            && current
                != self
                    .leases
                    .get(&lease)
                    .map(|lease| lease.metadata.resource_version.clone())
        {
            return Err(ApiError::Stale);
        }
        if self
            .heard
            .lock()
            .get(&lease.name)
            .is_some_and(|last| *last != heard)
        {
            return Ok(Next::After(Duration::ZERO));
        }
        self.nodes
            .api()
            .merge_status(
                &node.metadata.key(),
                &writes::guarded(
                    &node.metadata,
                    json!({"status": {"conditions": conditions}}),
                ),
            )
            .await?;
        if node.is_ready() {
            self.recorder.record(
                &NODES,
                &node.metadata,
                Event::normal(
                    "NodeNotReady",
                    format!("Node {} status is now: NodeNotReady", lease.name),
                ),
            );
        }
        DONE
    }
}

impl Controller {
    fn observe(&self, old: Option<&Node>, new: Option<&Node>) {
        let Some(Node { metadata, .. }) = new.or(old) else {
            return;
        };
        let name = &metadata.name;
        let beat = |node: &Node| {
            node.ready()
                .map(|ready| (ready.status, ready.last_heartbeat_time))
        };
        if new.is_none() {
            self.heard.lock().remove(name);
            self.recorder.record(
                &NODES,
                metadata,
                Event::normal(
                    "RemovingNode",
                    format!("Node {name} event: Removing Node {name} from Controller"),
                ),
            );
        } else if old.map(beat) != new.map(beat) {
            self.heard.lock().insert(name.clone(), Instant::now());
        }
        if old.is_none() {
            self.recorder.record(
                &NODES,
                metadata,
                Event::normal(
                    "RegisteredNode",
                    format!("Node {name} event: Registered Node {name} in Controller"),
                ),
            );
        }
    }

    async fn mark_unready(&self, pod: &Pod) -> Result<(), ApiError> {
        mark_pod(
            self.pods.api(),
            pod,
            Condition::new("Ready", false, "", ""),
            Value::Null,
        )
        .await?;
        self.recorder.record(
            &PODS,
            &pod.metadata,
            Event::warning("NodeNotReady", "Node is not ready"),
        );
        Ok(())
    }
}

/// The patch that puts right its taints, and the older labels for its system and architecture.
fn corrections(node: &Node) -> Option<Value> {
    let mut patch = Value::Null;
    let labels = &node.metadata.labels;
    if let Some(taints) = taints::corrected(node, taints::is_evacuated(node), Time::now()) {
        patch["spec"]["taints"] = json!(taints);
    }
    for (label, older) in [
        ("kubernetes.io/os", "beta.kubernetes.io/os"),
        ("kubernetes.io/arch", "beta.kubernetes.io/arch"),
    ] {
        if let Some(value) = labels
            .get(label)
            .filter(|value| labels.get(older) != Some(value))
        {
            patch["metadata"]["labels"][older] = json!(value);
        }
    }
    Some(patch).filter(|patch| !patch.is_null())
}

/// The conditions that change if the node is silent; `None` if they all say so already.
fn when_silent(node: &Node, now: Time) -> Option<Vec<Condition>> {
    let silenced = |kind| {
        let (reason, message, last_heartbeat_time) =
            match Condition::find(&node.status.conditions, kind) {
                Some(old) if old.status == Truth::Unknown => return None,
                Some(old) => (
                    "NodeStatusUnknown",
                    "Kubelet stopped posting node status.",
                    old.last_heartbeat_time,
                ),
                None => (
                    "NodeStatusNeverUpdated",
                    "Kubelet never posted node status.",
                    node.metadata.creation_timestamp,
                ),
            };
        Some(Condition {
            last_heartbeat_time,
            ..Condition::new(kind, Truth::Unknown, reason, message).following(&[], now)
        })
    };
    let changed: Vec<_> = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"]
        .into_iter()
        .filter_map(silenced)
        .collect();
    Some(changed).filter(|changed| !changed.is_empty())
}
