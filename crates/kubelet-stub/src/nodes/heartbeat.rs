//! Renews each node's Lease.

use std::time::Duration;

use serde_json::json;
use skiff_meta::time::{self, Timestamp};
use skiff_runtime::resources::{LEASES, NODES};
use skiff_runtime::{
    Api, ApiError, Connection, Informer, Key, Next, OwnerReference, Queue, SharedInformer, Tasks,
    if_found,
};

use super::{Node, NodeSet};

const NAMESPACE: &str = "kube-node-lease";
const LEASE_SECONDS: u32 = 40;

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
            && old.is_none_or(|old| !own.manages(old))
        {
            wake.add(new.metadata.key());
        }
    });

    let controller = LeaseController {
        node_set: node_set.clone(),
        nodes: nodes.informer(),
        leases: Api::new(connection, LEASES),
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
}

impl LeaseController {
    async fn renew(&self, key: Key) -> Result<Next, ApiError> {
        let Some(node) = self
            .nodes
            .get(&key)
            .filter(|node| self.node_set.manages(node))
        else {
            return Ok(Next::OnChange);
        };

        let owner = OwnerReference {
            controller: None,
            block_owner_deletion: None,
            ..node.metadata.as_controller(&NODES)
        };
        let renewed = time::format_micro(Timestamp::now());
        let lease = json!({
            "metadata": {"name": key.name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": key.name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": renewed},
        });

        let lease_key = Key::new(NAMESPACE, key.name);
        if if_found(self.leases.patch(&lease_key, &lease).await)?.is_none() {
            self.leases.create(NAMESPACE, &lease).await?;
        }

        // About a quarter of the lease; the spread lets nodes that started together drift apart.
        Ok(Next::After(Duration::from_millis(fastrand::u64(
            9_000..11_000,
        ))))
    }
}
