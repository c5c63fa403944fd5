//! Tells each kubelet for how long it may cache Secrets and ConfigMaps: the larger the cluster, the
//! longer.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;
use skiff_runtime::{Informer, Key, Queue, if_found};

use crate::manager::{DONE, Manager, Outcome, Reconcile, keys};
use crate::model::Node;

/// The fewest nodes, the most, and the seconds. They overlap, so that a cluster on a border does
/// not flap.
const TIERS: [(usize, usize, &str); 5] = [
    (0, 100, "0"),
    (90, 500, "15"),
    (450, 1000, "30"),
    (900, 2000, "60"),
    (1800, usize::MAX, "300"),
];

pub(crate) fn start(manager: &mut Manager) {
    let controller = Arc::new(Controller {
        nodes: manager.informer(),
        tier: AtomicUsize::new(0),
    });
    let queue = Queue::default();
    let counter = controller.clone();
    manager.watch(&queue, move |node: &Node| {
        let count = counter.nodes.count(&Node::ANY);
        let old = counter.tier.load(Relaxed);
        let fitting =
            (0..TIERS.len()).filter(|tier| (TIERS[*tier].0..=TIERS[*tier].1).contains(&count));
        let new = fitting.min_by_key(|tier| tier.abs_diff(old)).unwrap_or(old);
        counter.tier.store(new, Relaxed);
        if new == old {
            vec![node.metadata.key()]
        } else {
            keys(counter.nodes.all())
        }
    });

    manager.run_workers("cache time of node", 4, queue, controller);
}

struct Controller {
    nodes: Informer<Node>,
    tier: AtomicUsize,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        let (.., seconds) = TIERS[self.tier.load(Relaxed)];
        if self
            .nodes
            .get(&key)
            .is_some_and(|node| node.metadata.annotations.cache_ttl.as_deref() != Some(seconds))
        {
            let annotations = json!({"node.alpha.kubernetes.io/ttl": seconds});
            let patch = json!({"metadata": {"annotations": annotations}});
            if_found(self.nodes.api().patch(&key, &patch).await)?;
        }
        DONE
    }
}
