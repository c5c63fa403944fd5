//! Notices nodes that fall silent, and keeps each node's taints in step with its conditions.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_chance::HashMap;
use skiff_clock::Instant;
use skiff_meta::well_known::NODE_LEASE_DURATION;
use skiff_runtime::resources::{LEASES, NODES, PODS};
use skiff_runtime::{
    ApiError, Condition, ConditionStatus, Event, Informer, Key, Meta, Next, NoAnnotations,
    Recorder, Term, Text, Time, View, if_found,
};

use super::ticks::Ticks;
use super::{set_pod_condition, taints, zones};
use crate::manager::{DONE, Manager, Outcome, RangeHook, Reconcile, watched};
use crate::model::{Node, Pod};
use crate::{NodeMonitoring, writes};

const LEASE_NAMESPACE: &str = "kube-node-lease";

#[derive(Deserialize)]
struct Lease {
    metadata: Meta,
    #[serde(default)]
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    lease_duration_seconds: u32,
}

impl Lease {
    /// Kubernetes goes by its own grace period alone. But while a clock is advanced, a simulated node renews once for the whole span.
    fn extension(&self) -> Duration {
        let duration = Duration::from_secs(self.spec.lease_duration_seconds.into());
        if skiff_clock::is_enabled() {
            duration.saturating_sub(NODE_LEASE_DURATION)
        } else {
            Duration::ZERO
        }
    }
}

watched!(Lease, NoAnnotations, LEASES, view: View::Fields("metadata.namespace=kube-node-lease"));

pub(crate) fn start(manager: &mut Manager, settings: NodeMonitoring) {
    let controller = Arc::new(Controller {
        nodes: manager.informer(),
        leases: manager.informer(),
        pods: manager.informer(),
        recorder: manager.recorder.named("node-controller"),
        ticks: Ticks {
            start: Instant::now(),
            period: settings.period,
        },
        settings,
        ranges_for: manager.ranges_for.take(),
        last_heartbeat: Mutex::default(),
    });

    let listener = controller.clone();
    manager
        .shared_informer::<Node>()
        .on_change(move |old, new| listener.observe(old.map(|it| &**it), new.map(|it| &**it)));

    let queue = manager.queue_for::<Node>();
    let wake = queue.clone();
    let listener = controller.clone();
    manager
        .shared_informer::<Lease>()
        .on_change(move |old, new| {
            let Some(lease) = new else {
                return;
            };

            // Only notes the time: a heartbeat costs no sync, unless it cuts an extended Lease short.
            let name = &lease.metadata.name;
            if let Some(last) = listener.last_heartbeat.lock().get_mut(name) {
                *last = Instant::now();
            }
            if old.is_some_and(|old| old.extension() > lease.extension()) {
                wake.add(Key::new("", name.clone()));
            }
        });

    zones::start(manager, settings, controller.ticks);
    manager.run_workers("node", 32, queue, controller);
}

struct Controller {
    nodes: Informer<Node>,
    leases: Informer<Lease>,
    pods: Informer<Pod>,
    recorder: Recorder,
    ticks: Ticks,
    settings: NodeMonitoring,
    ranges_for: Option<RangeHook>,
    /// By this process's clock, so that the clocks of nodes do not matter.
    last_heartbeat: Mutex<HashMap<Text, Instant>>,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.nodes.caught_up().await?;
        let Some(node) = self.nodes.get(&key) else {
            return DONE;
        };

        if let Some(mut patch) = corrections(&node) {
            // Nearly every new node needs both, and so takes one write and not two.
            if let Some(ranges) = self.ranges_for.as_ref().and_then(|allocate| allocate(&key)) {
                patch["spec"]["podCIDR"] = json!(ranges[0]);
                patch["spec"]["podCIDRs"] = json!(ranges);
            }

            return writes::patch(self.nodes.api(), &node.metadata, patch)
                .await
                .and(DONE);
        }

        if node
            .ready()
            .is_some_and(|ready| ready.status == ConditionStatus::Unknown)
        {
            self.mark_pods_unready(&key.name).await?;
        }

        // The rest marks the node unknown once it has been silent for its grace period.
        let Some(conditions) = unknown_conditions(&node, Time::now()) else {
            return DONE;
        };

        let grace = if node.ready().is_some() {
            self.settings.grace
        } else {
            self.settings.startup_grace
        };
        let last_heartbeat = self
            .last_heartbeat
            .lock()
            .get(&key.name)
            .copied()
            .unwrap_or_else(Instant::now);

        let lease = self
            .leases
            .get(&Key::new(LEASE_NAMESPACE, key.name.clone()));
        let extension = lease.map_or(Duration::ZERO, |lease| lease.extension());

        match last_heartbeat.checked_add(grace.saturating_add(extension)) {
            Some(due) if due > Instant::now() => {
                return Ok(Next::After(self.ticks.until_tick_after(due)));
            }
            Some(_) => {}
            None => return DONE,
        }

        self.confirm_lease_is_current(&key.name).await?;
        if self
            .last_heartbeat
            .lock()
            .get(&key.name)
            .is_some_and(|last| *last != last_heartbeat)
        {
            return Ok(Next::After(Duration::ZERO));
        }

        self.mark_unknown(&node, conditions).await?;
        DONE
    }
}

impl Controller {
    fn observe(&self, old: Option<&Node>, new: Option<&Node>) {
        let Some(Node { metadata, .. }) = new.or(old) else {
            return;
        };

        let name = &metadata.name;
        let heartbeat = |node: &Node| {
            node.ready()
                .map(|ready| (ready.status, ready.last_heartbeat_time))
        };
        if new.is_none() {
            self.last_heartbeat.lock().remove(name);
            self.recorder.record(
                &NODES,
                metadata,
                Event::normal(
                    "RemovingNode",
                    format!("Node {name} event: Removing Node {name} from Controller"),
                ),
            );
        } else if old.map(heartbeat) != new.map(heartbeat) {
            self.last_heartbeat
                .lock()
                .insert(name.clone(), Instant::now());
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

    /// It may be the watch that is silent and not the node, so the server is asked for the Lease.
    async fn confirm_lease_is_current(&self, node: &Text) -> Result<(), ApiError> {
        let key = Key::new(LEASE_NAMESPACE, node.clone());
        let Some(stored) = if_found(self.leases.api().get_metadata(&key).await)? else {
            return Ok(());
        };

        match self.leases.get(&key) {
            Some(cached) if cached.metadata.resource_version == stored.resource_version => Ok(()),
            _ => Err(ApiError::Stale),
        }
    }

    async fn mark_unknown(&self, node: &Node, conditions: Vec<Condition>) -> Result<(), ApiError> {
        let patch = json!({"status": {"conditions": conditions}});
        let patch = writes::guarded(&node.metadata, patch);
        self.nodes
            .api()
            .merge_status(&node.metadata.key(), &patch)
            .await?;

        if node.is_ready() {
            let message = format!("Node {} status is now: NodeNotReady", node.metadata.name);
            self.recorder.record(
                &NODES,
                &node.metadata,
                Event::normal("NodeNotReady", message),
            );
        }

        Ok(())
    }

    /// The kubelet of a silent node cannot do this itself, and Services must stop sending traffic
    /// there.
    async fn mark_pods_unready(&self, node: &Text) -> Result<(), ApiError> {
        self.pods.caught_up().await?;
        let pods = self.pods.find(&Term::Node(node.clone()));
        let ready = pods.iter().filter(|pod| pod.is_ready());
        writes::all(ready.map(|pod| self.mark_unready(pod)).collect()).await
    }

    async fn mark_unready(&self, pod: &Pod) -> Result<(), ApiError> {
        set_pod_condition(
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
pub(super) fn corrections(node: &Node) -> Option<Value> {
    let mut patch = Value::Null;
    let labels = &node.metadata.labels;
    if let Some(taints) = taints::corrected(node, taints::has_eviction_taint(node), Time::now()) {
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
fn unknown_conditions(node: &Node, now: Time) -> Option<Vec<Condition>> {
    let unknown = |kind| {
        let (reason, message, last_heartbeat_time) =
            match Condition::find(&node.status.conditions, kind) {
                Some(old) if old.status == ConditionStatus::Unknown => return None,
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
            ..Condition::new(kind, ConditionStatus::Unknown, reason, message).following(&[], now)
        })
    };

    let changed: Vec<_> = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"]
        .into_iter()
        .filter_map(unknown)
        .collect();
    Some(changed).filter(|changed| !changed.is_empty())
}
