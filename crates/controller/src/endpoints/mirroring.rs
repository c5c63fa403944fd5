//! Copies hand-written Endpoints into EndpointSlices.

use serde_json::json;
use skiff_runtime::{Informer, Key};

use super::TRIGGER_TIME;
use super::model::{Conditions, Endpoint, Endpoints, Family, MIRRORING_CONTROLLER, Service, Slice};
use super::reconciler::{Groups, SliceMetadata, SliceReconciler};
use crate::manager::{DONE, Manager, Outcome, Reconcile, Watched};

/// For each subset; addresses beyond it are not mirrored.
const CAPACITY: usize = 1000;

pub(crate) fn start(manager: &mut Manager) {
    let queue = manager.queue_for::<Endpoints>();
    manager.watch(&queue, |service: &Service| Some(service.metadata.key()));
    manager.watch(&queue, |slice: &Slice| slice.service(MIRRORING_CONTROLLER));

    let reconciler = SliceReconciler {
        slices: manager.informer(),
        manager: MIRRORING_CONTROLLER,
        capacity: CAPACITY,
    };
    let controller = Controller {
        services: manager.informer(),
        endpoints: manager.informer(),
        reconciler,
    };
    manager.run_workers("mirror of Endpoints", 4, queue, controller);
}

struct Controller {
    services: Informer<Service>,
    endpoints: Informer<Endpoints>,
    reconciler: SliceReconciler,
}

impl Reconcile for Controller {
    async fn reconcile(&self, key: Key) -> Outcome {
        self.services.synced().await;
        self.endpoints.synced().await;
        self.reconciler.slices.caught_up().await?;

        let is_manual = self
            .services
            .get(&key)
            .is_some_and(|service| !service.has_selector());
        let Some(source) = self
            .endpoints
            .get(&key)
            .filter(|source| is_manual && is_mirrored(source))
        else {
            return self.reconciler.clear(&key).await.and(DONE);
        };

        let mut annotations = source.metadata.annotations.clone();
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");

        let wanted_meta = SliceMetadata {
            owner: source.metadata.as_controller(&Endpoints::RESOURCE),
            may_grow: !source.metadata.is_deleting(),
            labels: source
                .metadata
                .labels
                .iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            trigger_time: json!({TRIGGER_TIME: annotations.remove(TRIGGER_TIME)}),
            annotations: Some(annotations),
        };

        self.reconciler
            .write(&key, wanted_meta, groups(&source))
            .await
            .and(DONE)
    }
}

/// Endpoints that serve as a leader election lock change all the time, and stand for no addresses.
fn is_mirrored(Endpoints { metadata, .. }: &Endpoints) -> bool {
    metadata
        .labels
        .get("endpointslice.kubernetes.io/skip-mirror")
        != Some("true")
        && !metadata
            .annotations
            .contains_key("control-plane.alpha.kubernetes.io/leader")
}

fn groups(source: &Endpoints) -> Groups {
    let mut groups = Groups::new();
    for subset in &source.subsets {
        let ready = subset.addresses.iter().map(|address| (address, true));
        let unready = subset
            .not_ready_addresses
            .iter()
            .map(|address| (address, false));

        for (address, ready) in ready.chain(unready).take(CAPACITY) {
            groups
                .entry((Family::of(&address.ip), subset.ports.clone()))
                .or_default()
                .push(Endpoint {
                    addresses: [address.ip.clone()].into(),
                    conditions: Conditions {
                        ready: Some(ready),
                        ..Conditions::default()
                    },
                    hostname: address.hostname.clone(),
                    node_name: address.node_name.clone(),
                    target_ref: address.target_ref.clone(),
                    ..Endpoint::default()
                });
        }
    }

    groups
}
