//! Renews each node's Lease.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use skiff_chance::HashSet;
use skiff_meta::time;
use skiff_meta::well_known::NODE_LEASE_DURATION;
use skiff_runtime::resources::{LEASES, NODES};
use skiff_runtime::{
    Api, ApiError, Connection, Informer, Key, Next, OwnerReference, Queue, SharedInformer, Tasks,
    Text, if_found,
};

use super::{Node, NodeSet};

const NAMESPACE: &str = "kube-node-lease";
/// How long before the end of an advance the usual Lease is back.
const LAST_RENEWAL: Duration = Duration::from_secs(2);

pub(super) fn start(
    connection: &Connection,
    node_set: &NodeSet,
    nodes: &mut SharedInformer<Node>,
    tasks: &mut Tasks,
) {
    let queue = Queue::default();
    let wake = queue.clone();
    let own = node_set.clone();
    nodes.on_change(move |old, new| {
        if let Some(new) = new
            && old.is_none_or(|old| !own.manages(old) || new.is_silent())
        {
            wake.add(new.metadata.key());
        }
    });

    let controller = LeaseController {
        node_set: node_set.clone(),
        nodes: nodes.informer(),
        leases: Api::new(connection, LEASES),
        extended: Mutex::default(),
    };

    tasks.spawn(async move {
        queue
            .work("Lease of node", 16, |key| controller.renew(key))
            .await
    });
}

struct LeaseController {
    node_set: NodeSet,
    nodes: Informer<Node>,
    leases: Api,
    /// The nodes whose Lease lasts to the end of an advance of the clock.
    extended: Mutex<HashSet<Text>>,
}

impl LeaseController {
    async fn renew(&self, key: Key) -> Result<Next, ApiError> {
        let Some(node) = self.nodes.get(&key) else {
            self.extended.lock().remove(&key.name);
            return Ok(Next::OnChange);
        };

        if !self.node_set.manages(&node) {
            // A node that falls silent during an advance has been alive until now, and no longer.
            if self.extended.lock().contains(&key.name) {
                self.write(&node, NODE_LEASE_DURATION).await?;
                self.extended.lock().remove(&key.name);
            }
            return Ok(Next::OnChange);
        }

        // One Lease covers all the time that the clock is skipping.
        let skipping = skiff_clock::skipping();
        if skipping > NODE_LEASE_DURATION {
            self.extended.lock().insert(key.name);
            self.write(&node, skipping + NODE_LEASE_DURATION).await?;
            return Ok(Next::After(
                skiff_clock::skipping().saturating_sub(LAST_RENEWAL),
            ));
        }

        self.write(&node, NODE_LEASE_DURATION).await?;
        self.extended.lock().remove(&key.name);

        // About a quarter of the lease; the spread lets nodes that started together drift apart.
        Ok(Next::After(Duration::from_millis(fastrand::u64(
            9_000..11_000,
        ))))
    }

    async fn write(&self, node: &Node, duration: Duration) -> Result<(), ApiError> {
        let name = &node.metadata.name;
        let owner = OwnerReference {
            controller: None,
            block_owner_deletion: None,
            ..node.metadata.as_controller(&NODES)
        };
        let renewed = time::format_micro(skiff_clock::now());
        let lease = json!({
            "metadata": {"name": name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": duration.as_secs(), "renewTime": renewed},
        });

        let key = Key::new(NAMESPACE, name.clone());
        if if_found(self.leases.patch(&key, &lease).await)?.is_none() {
            self.leases.create(NAMESPACE, &lease).await?;
        }
        Ok(())
    }
}
