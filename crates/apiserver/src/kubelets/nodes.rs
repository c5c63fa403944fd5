//! The kubelets of a cluster, and which of them report what their pods use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::RwLock;
use skiff_callout::Address;

use super::KubeletClient;
use crate::cache::Cache;
use crate::extensions::Extensions;
use crate::storage;
use crate::web::relay::Relay;

/// Either marks a node as one of skiff's kubelet.
const LABELS: [&str; 2] = ["skiff/simulated", "skiff/kubelet"];

pub(crate) struct Kubelets {
    pub(super) client: KubeletClient,
    pub(super) relay: Relay,
    /// Where skiff's own kubelets listen, by the name of each of their nodes.
    metrics_sources: RwLock<BTreeMap<Box<str>, Address>>,
}

impl Kubelets {
    pub(crate) fn new(client: KubeletClient, relay: Relay) -> Self {
        Self {
            client,
            relay,
            metrics_sources: RwLock::default(),
        }
    }

    /// Keeps the sources of metrics in step with the cache. With the first and the last of them, discovery changes.
    pub(crate) fn follow_nodes(self: &Arc<Self>, cache: &Cache, extensions: &Arc<Extensions>) {
        let this = self.clone();
        let extensions = extensions.clone();

        cache.follow("", "nodes", move |_, name, node| {
            let own = node.filter(|node| {
                LABELS
                    .iter()
                    .any(|label| node.object.label(label).is_some())
            });
            let address = own.and_then(|node| this.client.address(&storage::parse(node)).ok());

            let mut sources = this.metrics_sources.write();
            let was_empty = sources.is_empty();
            match (address, sources.get_mut(name)) {
                (Some(address), Some(known)) => *known = address,
                (Some(address), None) => drop(sources.insert(name.into(), address)),
                (None, _) => drop(sources.remove(name)),
            }
            if sources.is_empty() != was_empty {
                extensions.invalidate_discovery();
            }
        });
    }

    /// Whether `metrics.k8s.io` exists.
    pub(crate) fn serves_metrics(&self) -> bool {
        !self.metrics_sources.read().is_empty()
    }

    pub(super) fn metrics_sources(&self) -> BTreeSet<Address> {
        self.metrics_sources.read().values().cloned().collect()
    }
}
