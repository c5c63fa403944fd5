//! Gives each node a range of pod addresses of its own, as `spec.podCIDRs`.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use skiff_runtime::{Event, Informer, Key, Queue, Recorder, if_found};

use super::cidrs::{Allocator, NodeCidrs};
use super::lifecycle::corrections;
use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched};
use crate::model::Node;

/// For so long, a node is left to the lifecycle controller if that has to write to it anyway.
const SHARED_WRITE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn start(manager: &mut Manager, settings: &NodeCidrs, has_lifecycle: bool) {
    if settings.cluster.is_empty() {
        return;
    }

    let controller = Arc::new(Controller {
        nodes: manager.informer(),
        allocator: Mutex::new(Allocator::new(settings)),
        recorder: manager.recorder.named("cidrAllocator"),
        queue: Queue::default(),
        has_lifecycle,
    });

    let allocator = controller.clone();
    manager.ranges_for = Some(Box::new(move |key| allocator.allocate(key)?.1));

    let observer = controller.clone();
    manager
        .shared_informer::<Node>()
        .on_change(move |old, new| match (old, new) {
            (Some(old), Some(new))
                if old.spec.pod_cidrs == new.spec.pod_cidrs && !needs_ranges(new) => {}
            (_, Some(new)) => observer.observe(new),
            (Some(old), None) => observer.release(old),
            (None, None) => {}
        });

    let queue = controller.queue.clone();
    manager.run_workers("address range of node", 32, queue, controller);
}

struct Controller {
    nodes: Informer<Node>,
    allocator: Mutex<Allocator>,
    recorder: Recorder,
    queue: Queue,
    has_lifecycle: bool,
}

fn needs_ranges(node: &Node) -> bool {
    node.spec.pod_cidrs.is_empty() && !node.metadata.is_deleting()
}

impl Controller {
    fn observe(&self, node: &Node) {
        if node.spec.pod_cidrs.is_empty() {
            let key = node.metadata.key();
            return match self.has_lifecycle && corrections(node).is_some() {
                true => self.queue.add_after(key, SHARED_WRITE_TIMEOUT),
                false => self.queue.add(key),
            };
        }

        let ranges = node.spec.pod_cidrs.iter().filter_map(|it| it.parse().ok());
        let mut allocator = self.allocator.lock();
        allocator.occupy(&node.metadata.uid, ranges.collect());
    }

    fn release(&self, node: &Node) {
        let mut allocator = self.allocator.lock();
        let were_nodes_refused = allocator.is_exhausted();
        allocator.release(&node.metadata.uid);

        if were_nodes_refused {
            let mut waiting = self.nodes.all();
            waiting.retain(|node| needs_ranges(node));
            waiting.sort_by_key(|node| (node.metadata.creation_timestamp, node.metadata.key()));
            for node in waiting {
                self.queue.add(node.metadata.key());
            }
        }
    }

    /// The node if it needs ranges, with those ranges unless none is left. The nodes must be synced.
    fn allocate(&self, key: &Key) -> Option<(Arc<Node>, Option<Vec<String>>)> {
        // Under the lock, so that a node that is deleted meanwhile leaves no range behind.
        let mut allocator = self.allocator.lock();
        let node = self.nodes.get(key).filter(|node| needs_ranges(node))?;

        let ranges = allocator.allocate(&node.metadata.uid);
        Some((
            node,
            ranges.map(|all| all.iter().map(ToString::to_string).collect()),
        ))
    }

    fn report(&self, node: &Node, reason: &'static str) {
        let message = format!("Node {} status is now: {reason}", node.metadata.name);
        let event = Event::normal(reason, message);
        self.recorder.record(&Node::RESOURCE, &node.metadata, event);
    }
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        // The first list shows which ranges are taken.
        self.nodes.synced().await;

        let Some((node, ranges)) = self.allocate(&key) else {
            return DONE;
        };
        let Some(ranges) = ranges else {
            self.report(&node, "CIDRNotAvailable");
            return DONE;
        };

        let patch = json!({
            "metadata": {"uid": node.metadata.uid},
            "spec": {"podCIDR": ranges[0], "podCIDRs": ranges},
        });
        let written = if_found(self.nodes.api().patch(&key, &patch).await);
        if written.as_ref().is_err_and(|error| !error.is_routine()) {
            self.report(&node, "CIDRAssignmentFailed");
        }
        written.and(DONE)
    }
}
